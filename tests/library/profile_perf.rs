//! `Profiler`, on made-up samples of the demo program, as text and as `perf.data`.

use probelf::profile::RecordingErrorKind::*;
use probelf::profile::RecordingKind;
use probelf::{CfgHash, limits};

use crate::profile_recordings::{profile, text};
use crate::support::assert_contains;
use crate::support::synthetic::perf_data::{ANY_BRANCH, CALL_STACK, INDEXED, PerfData};
use crate::support::synthetic::program::{CODE, DEMO, Demo, PIE};

const PLAIN: &str = include_str!("../programs/profiles/plain.script");
const CHAINS: &str = include_str!("../programs/profiles/chains.script");
const BRANCHES: &str = include_str!("../programs/profiles/branches.script");

pub const PATH: &str = "/absent/demo";

pub fn loaded_at(address: u64) -> [u64; 3] {
    [address, 0x1000, 0x1000]
}

/// The profile of plain samples at these offsets in the code.
pub fn of_samples(demo: Demo, offsets: &[u64]) -> String {
    let lines = offsets.iter().map(|offset| format!("{:16x}\n", CODE + offset));
    text(Demo { is_pie: false, ..demo }, String::from_iter(lines))
}

fn counts_of_main(offsets: impl IntoIterator<Item = u64>) -> [u64; 5] {
    let profile = probelf::profile::Profile::parse(of_samples(DEMO, &Vec::from_iter(offsets)));
    let profile = profile.unwrap();
    let main = profile.function("main", CfgHash(1)).unwrap().unwrap();
    [1, 2, 3, 4, 5].map(|index| main.count(index).unwrap())
}

#[test]
fn a_sample_counts_for_the_block_that_holds_it_and_its_calls() {
    for (offsets, indices) in
        [([0, 0xf], &[1][..]), ([0x10, 0x2f], &[2, 4]), ([0x30, 0x37], &[5]), ([0x38, 0x3f], &[3])]
    {
        for offset in offsets {
            let counts = counts_of_main([offset]);
            let ran = Vec::from_iter((1..=5).filter(|index| counts[index - 1] > 0));
            assert_eq!(ran, indices, "{offset:#x}");
        }
    }
}

#[test]
fn a_long_block_needs_more_samples_for_the_same_count() {
    // The blocks take 16, 32 and 8 bytes.
    let [medium, long, short, ..] = counts_of_main([0, 0x10, 0x38].repeat(100));
    assert!(long < medium && medium < short, "{long} {medium} {short}");
    let [_, tripled, ..] = counts_of_main([0x10].repeat(300));
    assert!(tripled.abs_diff(3 * long) <= 3, "{tripled} {long}");
}

#[test]
fn every_form_of_the_same_samples_gives_one_profile() {
    let expected = of_samples(DEMO, &[4, 0x10, 0x2f, 0x47]);
    let mut run = PerfData::default();
    run.map([7, 1], loaded_at(0x7000), PATH);
    for address in [0x7004, 0x7010, 0x702f, 0x7047, 0x7060, 0x9000] {
        run.sample([7, 2], address, &[]);
    }
    let without_mappings = PLAIN.split_once('\n').unwrap().1;
    let with_instructions = without_mappings.replace(")\n", ") ilen: 3 insn: 48 39 c1\n");
    let with_sources = PLAIN.replace(")\n", ")\n  demo.c:1234\n");
    // A number alone on a line is an ID here, though it could be an address.
    let only_ids = CHAINS.lines().map(|it| if it.starts_with("demo") { "401048" } else { it });
    let only_ids = Vec::from_iter(only_ids).join("\n");
    let texts = [PLAIN, without_mappings, &with_instructions, &with_sources, CHAINS, &only_ids];
    for recording in texts.map(Vec::from).into_iter().chain([run.as_file(), run.as_pipe()]) {
        for demo in [DEMO, PIE] {
            assert_eq!(text(demo, &recording), expected, "{}", recording.escape_ascii());
            let (_, it) = profile(demo, &recording).unwrap();
            assert_eq!((it.used, it.without_probes, it.outside_program), (4, 1, 1));
        }
    }
}

#[test]
fn demangled_symbols_show_where_each_process_had_the_program() {
    let demo = Demo { names: [b"_ZN2ns3runEv", b"_ZN2ns3getIilEEvv", b"helper"], ..PIE };
    let script = "\
        demo 7 1.1: 550000007047 ns::get<int, long>+0x7 (/absent/demo)\n\
        demo 8 1.2: 560000009010 ns::run+0x10 (/absent/demo)\n\
        demo 7 1.3: 550000007004 ns::run+0x4 (/absent/demo)\n";
    assert_eq!(text(demo, script), of_samples(demo, &[0x47, 0x10, 4]));
}

#[test]
fn a_sample_is_placed_by_what_its_process_had_loaded_at_the_time() {
    let mut run = PerfData::default();
    // perf writes one CPU's records after another's, so these come before their mappings.
    run.sample([7, 11], 0x7004, &[]).sample([8, 21], 0x7010, &[]).sample([8, 41], 0x9047, &[]);
    run.map([7, 10], loaded_at(0x7000), PATH).fork([8, 20], 7).exec([8, 30]);
    run.map([8, 40], loaded_at(0x9000), PATH).map([7, 50], loaded_at(0x7000), "/absent/other");
    run.map([9, 10], loaded_at(0x7000), "/absent/other");
    for who in [[7, 9], [8, 31], [7, 51], [9, 11]] {
        run.sample(who, 0x7038, &[]);
    }
    assert_eq!(text(PIE, run.as_file()), of_samples(DEMO, &[4, 0x10, 0x47]));
    assert_eq!(profile(PIE, run.as_file()).unwrap().1.outside_program, 4);
}

#[test]
fn branch_stacks_count_the_code_between_their_branches() {
    let expected = "main:4:0\n 1: 0\n 2: 2\n 3: 0\n 4: 3 leaf:3\n 5: helper:0\n  1: 0\n  \
                    !CFGChecksum: 3\n !CFGChecksum: 1\nleaf:1:1\n 1: 1\n 2: 0\n !CFGChecksum: 2\n";
    let (call, back, again) = ((0x7014, 0x7040), (0x7047, 0x7019), (0x702e, 0x7010));
    let stacks = [[back, call, again], [call, again, back], [again, call, (0x9000, 0x9010)]];
    // The last is as `perf inject --itrace` writes it.
    let forms = [(ANY_BRANCH, false), (ANY_BRANCH, true), (INDEXED, false)];
    let files = forms.map(|(kinds, has_extras)| {
        let mut run = PerfData { has_extras, ..PerfData::with_branches(kinds) };
        run.map([7, 1], loaded_at(0x7000), PATH);
        for stack in stacks {
            run.sample([7, 2], stack[0].1, &stack);
        }
        run.as_file()
    });
    for recording in files.into_iter().chain([BRANCHES.into()]) {
        assert_eq!(text(PIE, &recording), expected);
        let (_, it) = profile(PIE, recording).unwrap();
        assert_eq!(it.kind, RecordingKind::Ranges);
        assert_eq!((it.used, it.impossible, it.outside_program), (4, 1, 1));
    }
}

#[test]
fn the_oldest_branch_counts_as_a_call_though_its_block_is_unknown() {
    let expected =
        "leaf:1:1\n 1: 1\n 2: 0\n !CFGChecksum: 2\nmain:0:0\n 4: 1 leaf:1\n !CFGChecksum: 1\n";
    assert_eq!(text(DEMO, "401019 0x401047/0x401019/P/-/-/0 0x401014/0x401040/P/-/-/0"), expected);
}

#[test]
fn a_stack_of_calls_alone_is_not_read_as_ranges() {
    let mut run = PerfData::with_branches(CALL_STACK);
    run.map([7, 1], loaded_at(0x7000), PATH);
    run.sample([7, 2], 0x7047, &[(0x7014, 0x7040), (0x9000, 0x7000)]);
    assert_eq!(text(PIE, run.as_file()), of_samples(DEMO, &[0x47]));
}

#[test]
fn a_repeat_count_stands_for_that_many_samples() {
    let stack = "0x401047/0x401019/P/-/-/0  0x401014/0x401040/P/-/-/0  0x40102e/0x401010/P/-/-/0";
    let samples = [
        format!("          401019 {stack}\n"),
        format!("{stack}\n"),
        format!("\t          401047\n\t          401019\n {stack}\n\n"),
        format!("          401047\n          401019\n {stack}\n\n"),
        "          401047\n".into(),
        "demo 7 1.5: 250000 cpu-clock:u: \n\t            1047 leaf+0x7 (/absent/demo)\n\n".into(),
    ];
    for sample in samples {
        let aggregated = format!("7\n{sample}{sample}1200\n{sample}");
        assert_eq!(text(DEMO, aggregated), text(DEMO, sample.repeat(1208)), "{sample}");
    }
    let huge = format!("{}\n {stack}\n", u64::MAX).repeat(2);
    assert_contains(&text(DEMO, huge), &format!("leaf:{}\n", u64::MAX));
}

#[test]
fn a_lone_address_or_id_is_no_repeat_count() {
    assert_eq!(
        text(DEMO, "401004\n555555555004\n401047\n401010"),
        of_samples(DEMO, &[4, 0x47, 0x10])
    );
    let chain = "\t          401047\n 0x401047/0x401019/P/-/-/0  0x401014/0x401040/P/-/-/0\n";
    assert_eq!(text(DEMO, format!("12345 \n{chain}")), text(DEMO, chain));
}

#[test]
fn time_stamps_may_be_of_any_clock() {
    for clock in 0..16 {
        let mut run = PerfData { clock: Some(clock), ..PerfData::default() };
        run.map([7, 1], loaded_at(0x7000), PATH).sample([7, 2], 0x7004, &[]);
        for recording in [run.as_file(), run.as_pipe()] {
            assert_eq!(text(PIE, recording), of_samples(DEMO, &[4]));
        }
    }
}

#[test]
fn lost_and_throttled_samples_are_reported() {
    let [lost, throttle, unthrottle, lost_samples] = [2, 5, 6, 13];
    let mut run = PerfData::default();
    run.map([7, 1], loaded_at(0x7000), PATH).sample([7, 2], 0x7004, &[]);
    run.notice([7, 3], lost, &[0, 900]).notice([7, 4], lost_samples, &[20]);
    run.notice([7, 5], throttle, &[5, 0, 0]).notice([7, 6], unthrottle, &[6, 0, 0]);
    // At the end, perf gives the first loss again.
    run.notice([0, 0], lost_samples, &[900]);
    let script = format!("{PLAIN}demo 7 10.1: PERF_RECORD_LOST lost 920\nPERF_RECORD_THROTTLE\n");
    for recording in [run.as_file(), script.into()] {
        let note = profile(PIE, recording).unwrap().1.to_string();
        assert_contains(
            &note,
            "; perf lost 920 more samples; the kernel throttled the sampling 1 time",
        );
    }
}

#[test]
fn a_build_id_decides_which_file_is_the_program() {
    let run = |path: &str, id| {
        let mut run = PerfData { build_ids: vec![(path.into(), [id; 20])], ..PerfData::default() };
        run.map([7, 1], loaded_at(0x7000), path).sample([7, 2], 0x7004, &[]).as_file()
    };
    let demo = Demo { build_id: Some([0xaa; 20]), ..PIE };
    assert_eq!(text(demo, run("/absent/renamed", 0xaa)), of_samples(DEMO, &[4]));
    let script = PLAIN.replace("fe:00 1 0", &format!("<{}>", "bb".repeat(20))).into_bytes();
    for (demo, recording) in [(demo, run(PATH, 0xbb)), (demo, script), (PIE, run(PATH, 0xbb))] {
        let error = profile(demo, recording).unwrap_err();
        assert_contains(&error.to_string(), "another build: /absent/demo has build ID bbbb");
        assert_eq!(error.kind(), OtherBuild);
    }
}

#[test]
fn each_refusal_has_its_kind_and_cause() {
    let mut run = PerfData::default();
    let unfinished = run.as_file();
    let idle = run.map([7, 1], loaded_at(0x7000), PATH).as_file();
    for time in 0..limits::LOADS_PER_PROCESS as u64 {
        run.map([7, time], loaded_at(0x8000 + 0x1000 * time), PATH);
    }
    let moved = PLAIN.replace("leaf+0x7", "leaf+0x17");
    let compressed = [&PerfData::default().as_pipe()[..], &[81, 0, 0, 0, 0, 0, 8, 0]].concat();
    let cases = [
        (unfinished, Malformed, "it is unfinished"),
        (idle[..260].to_vec(), Malformed, "it is cut off"),
        (idle, NoSamples, "it has 0 samples"),
        (compressed, Unsupported, "record without -z"),
        (run.as_file(), LimitExceeded, "more than 4096 loads"),
        (moved.split_once('\n').unwrap().1.into(), OtherBuild, "`leaf` was at other addresses"),
        (moved.into(), OtherBuild, "line 5: it is a recording of another build"),
        ("    555555555004\n".into(), Unsupported, "--show-mmap-events"),
        ("\n\t            1004\n".into(), Unsupported, "--hide-call-graph"),
        (PLAIN.replace("(0x1000)", "").into(), Malformed, "line 1: expected one of perf's events"),
    ];
    for (recording, kind, message) in cases {
        let error = profile(PIE, recording).unwrap_err();
        assert_contains(&error.to_string(), message);
        assert_eq!(error.kind(), kind, "{error}");
    }
}
