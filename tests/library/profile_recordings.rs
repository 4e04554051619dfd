//! `Profiler`, on callgrind files and unsymbolized counts of the demo program.

use std::io::Cursor;

use probelf::profile::RecordingErrorKind::*;
use probelf::profile::{CaveatKind, Coverage, Profile, Profiler, RecordingError, RecordingKind};
use probelf::{CfgHash, limits};

use crate::support::assert_contains;
use crate::support::synthetic::program::{DEMO, Demo, PIE};
use crate::support::synthetic::without_unit;

const CALLGRIND: &str = include_str!("../programs/profiles/demo.callgrind");
const COUNTS: &str = include_str!("../programs/profiles/demo.counts");

/// Of the run that both files record.
const EXPECTED: &str = "\
main:23:1
 1: 1
 2: 10
 3: 1
 4: 10 leaf:10
 5: helper:1
  1: 1
  !CFGChecksum: 3
 !CFGChecksum: 1
leaf:10:10
 1: 10
 2: 0
 !CFGChecksum: 2
";

pub fn profile(
    demo: Demo,
    recording: impl AsRef<[u8]>,
) -> Result<(Profile, Coverage), RecordingError> {
    let program = demo.bytes();
    let mut profiler = Profiler::new("demo".as_ref(), &program).unwrap();
    let coverage = profiler.add(Cursor::new(recording))?;
    Ok((profiler.finish()?.0, coverage))
}

/// The counts of a recording's profile, as text.
#[track_caller]
pub fn text(demo: Demo, recording: impl AsRef<[u8]>) -> String {
    let mut text = Vec::new();
    profile(demo, recording).unwrap().0.write(&mut text).unwrap();
    without_unit(str::from_utf8(&text).unwrap()).into()
}

#[test]
fn callgrind_gives_exact_counts_and_the_share_that_was_unused() {
    assert_eq!(text(PIE, CALLGRIND), EXPECTED);
    let (_, coverage) = profile(PIE, CALLGRIND).unwrap();
    assert_eq!((coverage.kind, coverage.used), (RecordingKind::Instructions, 53));
    assert_eq!(
        coverage.to_string(),
        "100 instructions, 47.0% of them unused: 40.0% outside the program, 7.0% in code without probes"
    );
}

#[test]
fn the_turns_of_a_rep_instruction_are_not_executions() {
    for turns in ["jcnd=90/100 * 0\n* 0", "cfn=(9) leaf'2\ncalls=90 * 0\n* 0 500"] {
        let run = CALLGRIND.replace("0x401040 0 10\n", &format!("0x401040 0 100\n{turns}\n"));
        assert_eq!(text(DEMO, run), EXPECTED);
    }
}

#[test]
fn code_that_callgrind_lists_under_the_wrong_function_or_object_is_placed_by_its_source() {
    // `leaf` is listed under `puts`, partly in a header. The library's code is under `main`, at an
    // address that the program has too. Sources 3 and 4 are not explained until later.
    let run = "\
positions: instr line\nevents: Ir
ob=(1) /absent/libc.so.6\nfl=(1) puts.c\nfn=(1) puts
fi=(3) demo.c\n0x401040 0 4\nfi=(2) inline.h\n0x401040 0 6\n+7 0 10\nfe=(1)\n0x401010 0 33
ob=(2) /absent/demo\nfl=(3)\nfn=(2) main
0x401000 0 1\nfi=(2)\n+4 0 1\nfe=(3)\n+12 0 10\n+4 0 10
cfn=(3) leaf\ncalls=10 0x401040 0\n* 0 20\n+28 0 1\n+8 0 1
fi=(1)\n0x401010 0 5\nfi=(4) vfork.S\n0x401048 0 5\nfe=(3)
ob=(1)\nfl=(4)\nfn=(4) vfork\n0x401044 0 1
totals: 88\n";
    assert_eq!(text(PIE, run), EXPECTED);
    assert_eq!(profile(PIE, run).unwrap().1.outside_program, 44);
}

#[test]
fn a_share_is_never_rounded_to_all_or_nothing() {
    for (library, message) in [
        ("4000000", ">99.9% of them unused: >99.9% outside the program, <0.1% in code"),
        ("0", "11.7% of them unused: 11.7% in code"),
    ] {
        let run = CALLGRIND.replace("0x401000 0 40", &format!("0x401000 0 {library}"));
        assert_contains(&profile(PIE, run).unwrap().1.to_string(), message);
    }
}

#[test]
fn unsymbolized_counts_may_be_addresses_or_offsets() {
    let in_context = format!("[main:4 @ leaf]\n{COUNTS}[main]\n0\n0\n");
    for counts in [COUNTS, &COUNTS.replace("4010", ""), &in_context] {
        assert_eq!(text(PIE, counts), EXPECTED);
    }
}

#[test]
fn an_editor_does_not_change_what_a_recording_says() {
    let plain = include_str!("../programs/profiles/plain.script");
    let chains = include_str!("../programs/profiles/chains.script");
    let branches = include_str!("../programs/profiles/branches.script");
    for original in [CALLGRIND, COUNTS, plain, chains, branches] {
        let utf_16 = format!("\u{feff}{original}");
        let utf_16 = Vec::from_iter(utf_16.encode_utf16().flat_map(u16::to_le_bytes));
        let edits = [
            original.replace('\n', "\r\n"),
            original.replace('\n', "\r"),
            original.replace('\n', " \n\n"),
            original.replace('\t', "        "),
            original.replace("        ", "\t"),
            format!("\u{feff}# From Tuesday's run\n{}", original.trim_end()),
        ];
        for edited in edits.map(String::into_bytes).into_iter().chain([utf_16]) {
            assert_eq!(text(PIE, &edited), text(PIE, original), "{}", edited.escape_ascii());
        }
    }
}

#[test]
fn recordings_add_up_and_a_refused_one_adds_nothing() {
    let program = DEMO.bytes();
    let mut profiler = Profiler::new("demo".as_ref(), &program).unwrap();
    profiler.add(Cursor::new(CALLGRIND)).unwrap();
    profiler.add(Cursor::new(CALLGRIND.replace("totals: 100", ""))).unwrap_err();
    profiler.add(Cursor::new(COUNTS)).unwrap();
    let (profile, caveats) = profiler.finish().unwrap();
    let main = profile.function("main", CfgHash(1)).unwrap().unwrap();
    assert_eq!(Vec::from_iter(main.counts()), [(1, 2), (2, 20), (3, 2), (4, 20), (5, 2)]);
    assert_eq!((main.call_targets(4), caveats), (vec![("leaf", 20)], vec![]));
}

#[test]
fn a_name_that_is_not_utf_8_is_reported() {
    let program = Demo { names: [b"main", b"le\xffaf", b"helper"], ..DEMO }.bytes();
    let mut profiler = Profiler::new("demo".as_ref(), &program).unwrap();
    profiler.add(Cursor::new(COUNTS)).unwrap();
    let [caveat] = &profiler.finish().unwrap().1[..] else { panic!() };
    assert_eq!((caveat.kind, &*caveat.example), (CaveatKind::NotUtf8, "le\u{fffd}af"));
}

#[test]
fn each_refusal_has_its_kind_and_cause() {
    let cases = [
        (String::new(), Unrecognized, "it is empty"),
        ("Dear reader,\nhello.\n".into(), Unrecognized, "no line of it is a sample"),
        ("\x7fELF\0".into(), Unrecognized, "it is an ELF file"),
        (EXPECTED.into(), Profile, "a profile already"),
        (":ir\nf\n1\n1\n1\n".into(), Profile, "a profile already"),
        ("add\n24\n1\n1\n".into(), Profile, "a profile already"),
        (CALLGRIND.replace("instr line", "line"), Unsupported, "--dump-instr=yes"),
        (CALLGRIND.replace("totals: 100", ""), Malformed, "cut off"),
        (CALLGRIND.replace("+16 0 10", "+16 0 1,0"), Malformed, "line 10: expected a count"),
        (CALLGRIND.replace("0x401040 0 10", "0x401020 0 10"), OtherBuild, "`leaf` was at other"),
        (CALLGRIND.replace("/demo", "/other"), NoSamples, "what it recorded is `/absent/other`"),
        (COUNTS.replace("2\n401014", "3\n401014"), Malformed, "cut off"),
        (COUNTS.replace("401030-", "401030 "), Malformed, "line 4: expected `FROM-TO:COUNT`"),
        ("1\n401060-401068:5\n0\n".into(), NoSamples, "100.0% in code without probes"),
        ("x".repeat(limits::RECORDING_LINE), LimitExceeded, "line 1: a line must be under"),
    ];
    for (recording, kind, message) in cases {
        let error = profile(DEMO, recording).unwrap_err();
        assert_contains(&error.to_string(), message);
        assert_eq!(error.kind(), kind, "{error}");
    }
}
