//! The readers of profiles.

use probelf::profile::{FunctionProfile, Profile, ProfileKind};
use probelf::{CfgHash, Guid, limits};

use crate::support::assert_contains;
use crate::support::synthetic::raw;

const SAMPLES: &str = include_str!("../programs/profiles/samples.profile");

const COUNTERS: &str = include_str!("../programs/profiles/counters.profile");

fn function<'a>(profile: &'a Profile, name: &str, hash: u64) -> &'a FunctionProfile {
    profile.function(name, CfgHash(hash)).unwrap().unwrap()
}

fn counts(function: &FunctionProfile) -> Vec<(u32, u64)> {
    function.counts().collect()
}

#[test]
fn samples_keep_their_nesting() {
    let profile = Profile::parse(SAMPLES).unwrap();
    assert_eq!(profile.kind(), ProfileKind::Samples);
    let [main, step] = profile.records() else { panic!("{profile:?}") };
    assert_eq!(counts(main), [(1, 1), (2, 120), (3, 0), (7, 60)]);
    assert_eq!(main.call_targets(7), [("ns::fast<a, b>", 50), ("slow", 10)]);
    assert_eq!((step.name(), step.cfg_hash()), ("step", Some(CfgHash(2))));

    let (site, inlined_step) = main.inlinees().next().unwrap();
    assert_eq!((site, inlined_step.count(2)), (8, Some(99)));
    let (site, leaf) = inlined_step.inlinees().next().unwrap();
    assert_eq!((site, leaf.name(), leaf.cfg_hash()), (5, "leaf", Some(CfgHash(3))));
}

#[test]
fn a_function_is_the_sum_of_its_copies() {
    let profile = Profile::parse(SAMPLES).unwrap();
    // One copy has no probe 3, so the other's zero says nothing of the whole.
    let step = function(&profile, "step", 2);
    assert_eq!(counts(step), [(1, 110), (2, 103), (5, 110)]);
    assert_eq!(step.call_targets(5), [("leaf", 110)]);
    assert_eq!(function(&profile, "main", 1).call_targets(8), [("step", 100)]);
    assert_eq!(counts(function(&profile, "leaf", 3)), [(1, 100)]);
    assert_eq!(profile.function("absent", CfgHash(1)), Ok(None));
}

#[test]
fn a_copy_that_never_ran_hides_no_count() {
    let (idle, busy) =
        ("f:0:0\n 1: 0\n !CFGChecksum: 1\n", "f:9:4\n 1: 4\n 2: 5\n !CFGChecksum: 1\n");
    for text in [[idle, busy], [busy, idle]] {
        let profile = Profile::parse(text.concat()).unwrap();
        assert_eq!(counts(function(&profile, "f", 1)), [(1, 4), (2, 5)]);
    }
}

#[test]
fn calling_contexts_are_copies_of_their_last_frame() {
    let text = "[main:3 @ f]:5:5\n 1: 5\n !CFGChecksum: 1\n !Attributes: 1\n\
                [f]:2:2\n 1: 2\n !CFGChecksum: 1\n";
    assert_eq!(counts(function(&Profile::parse(text).unwrap(), "f", 1)), [(1, 7)]);
}

#[test]
fn another_checksum_or_none_is_refused() {
    let profile = Profile::parse(format!("{SAMPLES}by_line:5:5\n 1: 5\n")).unwrap();
    let refusal = |name| profile.function(name, CfgHash(0xff)).unwrap_err().to_string();
    assert_eq!(
        refusal("leaf"),
        "function `leaf`: its profile is stale: the CFG checksum was 0x3 and is now 0xff"
    );
    assert!(refusal("by_line").contains("has no CFG checksum"));
}

#[test]
fn counters_are_numbered_from_one() {
    // Front-end profiles have no flag.
    for text in [COUNTERS.to_owned(), COUNTERS.replace(":ir\n", "")] {
        let profile = Profile::parse(text).unwrap();
        assert_eq!(profile.kind(), ProfileKind::Counters);
        assert_eq!(counts(function(&profile, "unit.c;helper", u64::MAX)), [(1, 7), (2, 0)]);
        assert_eq!(counts(function(&profile, "main", 9)), [(1, 1)]);
    }
}

#[test]
fn an_editor_does_not_change_what_a_profile_says() {
    for text in [SAMPLES, COUNTERS] {
        let expected = Profile::parse(text).unwrap();
        for edited in [
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            text.replace('\n', " \t\n\n"),
            format!("\u{feff}{text}"),
            format!("# From Tuesday's run\n{}", text.trim_end()),
        ] {
            assert_eq!(Profile::parse(&edited).unwrap().records(), expected.records(), "{edited}");
        }
    }
}

#[test]
fn errors_give_the_line_and_the_cause() {
    let cases: [(&[u8], &str); 13] = [
        (b"main\n", "line 1: expected `NAME:TOTAL:ENTRY_COUNT`, found `main`"),
        (b"\n 1: 5\n", "line 2: an indented line comes before any function"),
        (b"f:1:1\n   1: 5\n", "line 2: indented by 3, where 1 is the most"),
        (b"f:1:1\n 1 5\n", "line 2: expected `INDEX: COUNT`, found `1 5`"),
        (b"f:1:1\n -1: 5\n", "line 2: expected a probe index (unsigned, 32 bits), found `-1`"),
        (b"f:1:1\n 1: 1,000\n", "line 2: expected a count, or an inlined `NAME:TOTAL`"),
        (b"f:1:1\n 1: 99999999999999999999\n", "line 2: expected a count (unsigned, 64 bits)"),
        (b"f:1:1\n 1: 5 g\x1b\n", "line 2: expected a call target, `NAME:COUNT`, found `g\\u{1b}`"),
        (b"f:1:1\n !CFGChecksum: 1\n !CFGChecksum: 2\n", "line 3: the function has a checksum"),
        (b"f:1:1\n\xffSPROF42\0", "line 2: this is not UTF-8 text; write the profile with"),
        (b":single_byte_coverage\n", "line 1: expected the flag of a profile of counts"),
        (b"f\n1\n4000000000\n5\n", "line 1: the text ends where the record of `f` needs a count"),
        (b"f\n1\n2\n5\ng\n", "line 5: expected a count (unsigned, 64 bits), found `g`"),
    ];
    for (text, message) in cases {
        let error = Profile::parse(text).unwrap_err().to_string();
        assert!(error.starts_with(message), "{error}");
    }
}

#[test]
fn nesting_is_bounded() {
    let nested = |depth: usize| {
        let inlinees = (1..=depth).map(|indent| format!("{:indent$}2: f:1\n", ""));
        Profile::parse("f:1:1\n".to_owned() + &String::from_iter(inlinees))
    };
    let deepest = nested(limits::INLINE_DEPTH).unwrap();
    assert_eq!(deepest.clone().records(), deepest.records());
    assert_eq!(nested(limits::INLINE_DEPTH + 1).unwrap_err().line(), limits::INLINE_DEPTH + 2);
}

#[test]
fn a_context_that_is_duplicated_into_its_base_counts_once() {
    let profile = |attributes: u32| {
        let inlined = format!(" 2: f:5\n  1: 5\n  !CFGChecksum: 2\n  !Attributes: {attributes}\n");
        let text =
            format!("main:6:1\n 1: 1\n{inlined} !CFGChecksum: 1\nf:7:7\n 1: 7\n !CFGChecksum: 2\n");
        Profile::parse(text).unwrap()
    };
    assert_eq!(counts(function(&profile(2), "f", 2)), [(1, 12)]);
    assert_eq!(counts(function(&profile(6), "f", 2)), [(1, 7)]);
    assert_eq!(function(&profile(6), "main", 1).call_targets(2), [("f", 5)]);
}

#[test]
fn a_name_is_found_by_its_md5() {
    let profile = Profile::parse(SAMPLES.replace("\nstep:", &format!("\n{}:", Guid::of("step").0)));
    assert_eq!(function(&profile.unwrap(), "step", 2).count(1), Some(110));
}

#[test]
fn an_empty_profile_is_refused() {
    for bytes in [&b""[..], b"\n# Nothing\n", b":ir\n", &raw::profile(10, false, &[])] {
        assert_contains(&Profile::parse(bytes).unwrap_err().to_string(), "the profile is empty");
    }
}

const FUNCTIONS: &[(&str, &[u64])] = &[("main", &[1, 20]), ("leaf", &[7])];

#[test]
fn raw_profiles_are_read_in_either_byte_order_and_one_after_another() {
    for is_big_endian in [false, true] {
        let profile = Profile::parse(raw::profile(10, is_big_endian, FUNCTIONS).repeat(2)).unwrap();
        assert_eq!(profile.kind(), ProfileKind::Counters);
        assert_eq!(counts(function(&profile, "main", 1)), [(1, 2), (2, 40)]);
        assert_eq!(counts(function(&profile, "leaf", 2)), [(1, 14)]);
    }
}

#[test]
fn other_raw_profiles_are_refused_by_name() {
    for (version, message) in
        [(8, "of version 8, and"), (11, "of version 11, and"), (10 | 1 << 60, "single-byte")]
    {
        let error = Profile::parse(raw::profile(version, false, FUNCTIONS)).unwrap_err();
        assert_contains(&error.to_string(), message);
    }
    let whole = raw::profile(10, false, FUNCTIONS);
    for size in 8..whole.len() {
        assert_contains(&Profile::parse(&whole[..size]).unwrap_err().to_string(), "cut off");
    }
}

#[test]
fn counters_are_found_by_a_checksum_that_has_llvm_s_flag_bit() {
    let flagged = probelf::CfgHash(1 << 60 | 7);
    let counters = Profile::parse("f\n7\n1\n5\n").unwrap();
    assert_eq!(counters.function("f", flagged).unwrap().unwrap().count(1), Some(5));
    // A sampled profile keeps every bit, so there the checksums really differ.
    let samples = Profile::parse("f:5:5\n 1: 5\n !CFGChecksum: 7").unwrap();
    assert!(samples.function("f", flagged).is_err());
}

#[test]
fn only_local_functions_of_one_name_are_namesakes() {
    let functions: [(&str, &[u64]); 4] =
        [("weak", &[1]), ("weak", &[2]), ("unit:local", &[3]), ("unit:local", &[4])];
    let mut bytes = raw::profile(10, false, &functions);
    // Gives each record, after the header of 16 words, the same checksum.
    (0..4).for_each(|record| bytes[128 + 64 * record + 8] = 1);
    assert_eq!(Vec::from_iter(Profile::parse(bytes).unwrap().namesakes()), ["unit:local"]);
}
