//! Takes measurements.
//!
//! Library calls are measured in a new process each time. Touching fresh memory is a large part of
//! their cost, and an allocator that has been warmed up would hide it.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};

struct Counting;

thread_local! {
    /// Each thread counts its own, since a shared counter would slow the cases that use several.
    static ALLOCATIONS: Cell<u64> = const { Cell::new(0) };
}

#[global_allocator]
static ALLOCATOR: Counting = Counting;

fn count() {
    ALLOCATIONS.set(ALLOCATIONS.get() + 1);
}

// SAFETY: every call goes to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        count();
        unsafe { System.alloc(layout) }
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        count();
        unsafe { System.alloc_zeroed(layout) }
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        count();
        unsafe { System.realloc(pointer, layout, size) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Sample {
    pub seconds: f64,
    /// Growth of the resident set, not counting mapped files such as the program itself.
    pub peak_bytes: f64,
    pub allocations: f64,
}

/// Measures `work`. What it returns is dropped afterwards.
pub fn sample<T>(work: impl FnOnce() -> anyhow::Result<T>) -> anyhow::Result<Sample> {
    let status = |field: &str| -> anyhow::Result<f64> {
        let status = std::fs::read_to_string("/proc/self/status")?;
        let line =
            status.lines().find_map(|line| line.strip_prefix(field)).context("no such field")?;
        Ok(line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
    };
    std::fs::write("/proc/self/clear_refs", "5").context("cannot reset the peak resident set")?;
    let (resident, allocations, start) = (status("RssAnon:")?, ALLOCATIONS.get(), Instant::now());
    let result = measured(work)?;
    let (seconds, allocations) = (start.elapsed().as_secs_f64(), ALLOCATIONS.get() - allocations);
    let peak_bytes = status("VmHWM:")? - status("RssFile:")? - resident;
    drop(result);
    Ok(Sample { seconds, peak_bytes, allocations: allocations as f64 })
}

/// Callgrind counts what happens within this function, which it finds by name.
#[inline(never)]
fn measured<T>(work: impl FnOnce() -> T) -> T {
    std::hint::black_box(work())
}

/// The instructions that one run of a case takes, counted by callgrind.
pub fn instructions(shell: &xshell::Shell, case: &str, functions: usize) -> anyhow::Result<f64> {
    let (xtask, functions) = (std::env::current_exe()?, functions.to_string());
    let options = ["--toggle-collect=*meter::measured*", "--callgrind-out-file=counts"];
    xshell::cmd!(
        shell,
        "valgrind -q --tool=callgrind {options...} {xtask} measure {case} {functions} 0"
    )
    .read()?;
    let counts = shell.read_file("counts")?;
    let total = counts.lines().find_map(|line| line.strip_prefix("totals: "));
    let total = total.context("callgrind gave no total")?.trim().parse()?;
    ensure!(total > 0.0, "callgrind did not find the measured function");
    Ok(total)
}

/// The fastest of `rounds` runs of each case. The cases take turns, so that noise hits all alike.
pub fn fastest<const N: usize>(
    shell: &xshell::Shell,
    cases: [&str; N],
    rounds: usize,
    functions: usize,
    output_size: usize,
) -> anyhow::Result<[Sample; N]> {
    let mut best = [Sample { seconds: f64::INFINITY, ..Sample::default() }; N];
    for _ in 0..rounds {
        for (case, best) in cases.iter().zip(&mut best) {
            let mut command = Command::from(shell.cmd(std::env::current_exe()?));
            command.args(["measure", case, &functions.to_string(), &output_size.to_string()]);
            let printed = String::from_utf8(command.stderr(Stdio::inherit()).output()?.stdout)?;
            let numbers: Vec<f64> =
                printed.split_whitespace().map(str::parse).collect::<Result<_, _>>()?;
            let [seconds, peak_bytes, allocations] = numbers[..] else {
                anyhow::bail!("{case} failed")
            };
            if seconds < best.seconds {
                *best = Sample { seconds, peak_bytes, allocations };
            }
        }
    }
    Ok(best)
}

/// The seconds that the fastest of `rounds` runs of a program takes.
pub fn time(command: xshell::Cmd, rounds: usize) -> anyhow::Result<f64> {
    let mut command = Command::from(command);
    command.stdout(Stdio::null());
    (0..rounds).try_fold(f64::INFINITY, |best, _| {
        let start = Instant::now();
        ensure!(command.status()?.success(), "{command:?} failed");
        Ok(best.min(start.elapsed().as_secs_f64()))
    })
}

/// The seconds that each command took in each round. They take turns, for at least `rounds` rounds
/// and at least `period`.
///
/// A turn is the mean of two runs. Linux tends to start each process on the other of two cores, and
/// those of a virtual machine can differ in speed by half. With one run each, two commands would
/// keep a core apiece.
pub fn time_in_turns<const N: usize>(
    commands: [xshell::Cmd; N],
    rounds: usize,
    period: Duration,
) -> anyhow::Result<Vec<[f64; N]>> {
    let commands = commands.map(|command| command.quiet().ignore_stdout().ignore_stderr());
    let (mut times, begun) = (Vec::new(), Instant::now());
    while times.len() < rounds || begun.elapsed() < period {
        let mut round = [0.0; N];
        for (command, seconds) in commands.iter().zip(&mut round) {
            let start = Instant::now();
            command.run()?;
            command.run()?;
            *seconds = start.elapsed().as_secs_f64() / 2.0;
        }
        times.push(round);
    }
    Ok(times)
}

/// Of no values, it is not a number.
pub fn median(values: impl IntoIterator<Item = f64>) -> f64 {
    let mut values = Vec::from_iter(values);
    values.sort_by(f64::total_cmp);
    values.get(values.len() / 2).copied().unwrap_or(f64::NAN)
}
