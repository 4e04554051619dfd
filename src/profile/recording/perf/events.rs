//! Gives the event that a sample was taken at one name, whether `perf.data` numbers it or
//! `perf script` spells it out.

use std::borrow::Cow;

/// Stands for both of the kernel's timers, and for an event that the text does not name.
pub(super) const TIMER: &[u8] = b"cpu-clock";
pub(super) const CYCLES: &[u8] = b"cycles";

const HARDWARE: u32 = 0;
const SOFTWARE: u32 = 1;

/// The kernel's type and number of each event that all machines share, and perf's names for it.
const COMMON: [(u32, u64, &[&[u8]]); 19] = [
    (SOFTWARE, 0, &[TIMER]),
    (SOFTWARE, 1, &[TIMER, b"task-clock"]),
    (HARDWARE, 0, &[CYCLES, b"cpu-cycles"]),
    (HARDWARE, 1, &[b"instructions"]),
    (HARDWARE, 2, &[b"cache-references"]),
    (HARDWARE, 3, &[b"cache-misses"]),
    (HARDWARE, 4, &[b"branches", b"branch-instructions"]),
    (HARDWARE, 5, &[b"branch-misses"]),
    (HARDWARE, 6, &[b"bus-cycles"]),
    (HARDWARE, 7, &[b"stalled-cycles-frontend", b"idle-cycles-frontend"]),
    (HARDWARE, 8, &[b"stalled-cycles-backend", b"idle-cycles-backend"]),
    (HARDWARE, 9, &[b"ref-cycles"]),
    (SOFTWARE, 2, &[b"page-faults", b"faults"]),
    (SOFTWARE, 3, &[b"context-switches", b"cs"]),
    (SOFTWARE, 4, &[b"cpu-migrations", b"migrations"]),
    (SOFTWARE, 5, &[b"minor-faults"]),
    (SOFTWARE, 6, &[b"major-faults"]),
    (SOFTWARE, 7, &[b"alignment-faults"]),
    (SOFTWARE, 8, &[b"emulation-faults"]),
];

pub(super) fn of_numbers(kind: u32, config: u64) -> Cow<'static, [u8]> {
    // On a CPU with two kinds of core, the high half says which kind counts.
    let number = if kind == HARDWARE { config & u64::from(u32::MAX) } else { config };
    match COMMON.iter().find(|event| (event.0, event.1) == (kind, number)) {
        Some((.., names)) => names[0].into(),
        None => format!("{kind}/config={config:#x}/").into_bytes().into(),
    }
}

/// Drops the options from a name such as `cycles:ppu` or `cpu_core/cycles,period=9/`.
pub(super) fn of_text(name: &[u8]) -> &[u8] {
    let mut parts = name.split(|byte| b":/,".contains(byte));
    let common = parts.find_map(|part| COMMON.iter().find(|event| event.2.contains(&part)));
    common.map_or(name, |(.., names)| names[0])
}
