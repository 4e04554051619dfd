//! `Profiler`, on processes that change the memory that the demo program's code is in.

use crate::profile_perf::{PATH, loaded_at, of_samples};
use crate::profile_recordings::{profile, text};
use crate::support::synthetic::perf_data::PerfData;
use crate::support::synthetic::program::{CODE, DEMO, Demo, PIE};

/// It has no `_start`, so it could be unloaded.
const LIBRARY: Demo = PIE;
const HUGE_PAGE: u64 = 2 << 20;

/// One run, as `perf.data` and as text. Addresses count from the start of the code.
#[derive(Default)]
struct Run {
    data: PerfData,
    script: String,
    time: u64,
}

impl Run {
    /// Process 7 has loaded the program.
    fn new() -> Self {
        Self::default().map(7, 0, 0x1000, PATH)
    }

    fn line(mut self, line: String) -> Self {
        self.script += &format!("{line}\n");
        self.time += 1;
        self
    }

    fn map(mut self, pid: u64, start: i64, length: u64, path: &str) -> Self {
        let [start, offset] = [CODE, 0x1000].map(|base| base.wrapping_add_signed(start));
        self.data.map([pid, self.time], [start, length, offset], path);
        self.line(format!("PERF_RECORD_MMAP2 {pid}/{pid}: [{start:#x}({length:#x}) @ {offset:#x} 00:00 0 0]: r-xp {path}"))
    }

    fn fork(mut self, pid: u64, parent: u64) -> Self {
        self.data.fork([pid, self.time], parent);
        self.line(format!("PERF_RECORD_FORK({pid}:{pid}):({parent}:{parent})"))
    }

    fn exec(mut self, pid: u64) -> Self {
        self.data.exec([pid, self.time]);
        self.line(format!("PERF_RECORD_COMM exec: other:{pid}/{pid}"))
    }

    fn samples(self, pid: u64, offsets: &[u64]) -> Self {
        offsets.iter().fold(self, |mut run, offset| {
            run.data.sample([pid, run.time], CODE + offset, &[]);
            run.line(format!("{pid} {:16x}", CODE + offset))
        })
    }

    #[track_caller]
    fn assert_counts(&self, demo: Demo, offsets: &[u64]) {
        for recording in [self.data.as_file(), self.script.clone().into()] {
            assert_eq!(text(demo, recording), of_samples(DEMO, offsets), "{}", self.script);
        }
    }
}

/// One in each of three blocks.
const SPREAD: [u64; 3] = [4, 0x14, 0x47];

#[test]
fn a_change_of_protection_changes_nothing_however_often_it_comes() {
    let toggle = |run: Run, _| run.map(7, 0x10, 0x20, PATH).map(7, 0, 0x1000, PATH);
    let run = (0..5000).fold(Run::new(), toggle).map(7, 0x10, 0x20, PATH).samples(7, &SPREAD);
    run.assert_counts(LIBRARY, &SPREAD);
}

#[test]
fn another_file_takes_only_the_part_that_it_covers() {
    for (start, length, left) in
        [(0x10, 0x20, &[4, 0x47][..]), (-0x10, 0x20, &[0x14, 0x47]), (0x40, 0x9000, &[4, 0x14])]
    {
        let run = Run::new().map(7, start, length, "/absent/libother.so").fork(8, 7);
        // Anonymous memory there does not bring it back. 9 is a thread, of which nothing is known.
        let run = run.map(7, start, length, "//anon");
        let run = [7, 8, 9].into_iter().fold(run, |run, pid| run.samples(pid, &SPREAD));
        run.assert_counts(DEMO, &left.repeat(3));
    }
}

#[test]
fn code_that_is_moved_to_other_memory_is_still_the_program() {
    let names = [
        "//anon",
        "[anon:text]",
        "/anon_hugepage (deleted)",
        "/memfd:text (deleted)",
        "/dev/zero (deleted)",
        "/dev/hugepages/text",
        "/mnt/pages/libhugetlbfs.tmp.a1B2c3 (deleted)",
    ];
    let moves = [
        (DEMO, 0x10, 0x20),
        (DEMO, -0x1000, 0x3000),
        (LIBRARY, 0, 0x1000),
        (LIBRARY, -0x1000, HUGE_PAGE),
    ];
    for (name, (demo, start, length)) in names.iter().flat_map(|name| moves.map(|it| (name, it))) {
        let run = Run::new().map(7, start, length, name).map(7, 0x10, 0x10, name);
        let run = run.samples(7, &SPREAD).fork(8, 7).samples(8, &SPREAD);
        // After an exec, or in another process, the same memory is a JIT compiler's.
        let run = run.exec(8).map(8, start, length, name).samples(8, &SPREAD);
        let run = run.map(9, start, length, name).samples(9, &SPREAD);
        run.assert_counts(demo, &SPREAD.repeat(2));
    }
}

#[test]
fn a_jit_compiler_may_take_the_place_of_a_library() {
    for (start, length) in [(0x10, 0x20), (0, 0x20), (-0x4000, 0x10000)] {
        let run = Run::new().samples(7, &[0x38]).map(7, start, length, "//anon");
        run.samples(7, &SPREAD).samples(9, &SPREAD).assert_counts(LIBRARY, &[0x38]);
    }
}

#[test]
fn code_that_was_moved_before_perf_attached_is_found_beside_the_rest() {
    for [first, second] in [[PATH, "//anon"], ["//anon", PATH]] {
        let run = Run::default().map(7, 0, 0x10, first).map(7, 0x10, 0xff0, second);
        run.samples(7, &SPREAD).assert_counts(DEMO, &SPREAD);
    }
}

#[test]
fn a_child_that_maps_more_keeps_the_program_in_text_without_forks() {
    for name in ["//anon", "/absent/libplugin.so.1"] {
        let run = Run::new().map(8, 0x9000, 0x1000, name).samples(8, &SPREAD);
        let run = run.map(9, 0x9000, 0x1000, "/absent/other").samples(9, &SPREAD);
        assert_eq!(text(LIBRARY, run.script), of_samples(DEMO, &SPREAD));
    }
}

#[test]
fn the_kernel_is_not_taken_for_a_program() {
    let mut run = PerfData::default();
    run.map([u64::MAX, 0], [CODE, 0x1000, CODE], "[kernel.kallsyms]_text");
    run.map([7, 1], loaded_at(0x7000), PATH).sample([7, 2], 0x7004, &[]).sample([7, 2], CODE, &[]);
    let (_, coverage) = profile(PIE, run.as_file()).unwrap();
    assert_eq!((coverage.used, coverage.outside_program), (1, 1));
}
