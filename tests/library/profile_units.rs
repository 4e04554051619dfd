//! Counts in different units are kept apart, in recordings and in profiles.

use std::io::Cursor;

use probelf::CfgHash;
use probelf::profile::{Profile, Profiler, RecordingError, RecordingErrorKind, Unit};

use crate::profile_perf::{PATH, loaded_at, of_samples};
use crate::profile_recordings::{profile, text};
use crate::support::assert_contains;
use crate::support::synthetic::perf_data::PerfData;
use crate::support::synthetic::program::{CODE, DEMO};

const CALLGRIND: &str = include_str!("../programs/profiles/demo.callgrind");
const COUNTS: &str = include_str!("../programs/profiles/demo.counts");
const STACK: &str = "  401019 0x401047/0x401019/P/-/-/0  0x401014/0x401040/P/-/-/0\n";

fn sample(event: &str, period: u64, offset: u64) -> String {
    format!("demo 7 1.5: {period} {event}: {:x}\n", CODE + offset)
}

fn sum(recordings: &[&str]) -> Result<Profile, RecordingError> {
    let program = DEMO.bytes();
    let mut profiler = Profiler::new("demo".as_ref(), &program).unwrap();
    recordings.iter().try_for_each(|it| profiler.add(Cursor::new(it)).map(drop))?;
    Ok(profiler.finish()?.0)
}

fn written(profile: &Profile) -> String {
    let mut text = Vec::new();
    profile.write(&mut text).unwrap();
    String::from_utf8(text).unwrap()
}

/// The profile of a recording, after it has been through a file.
fn stored(recording: &str) -> Profile {
    Profile::parse(written(&sum(&[recording]).unwrap())).unwrap()
}

#[test]
fn only_recordings_and_profiles_of_one_unit_add_up() {
    let recordings = [
        (CALLGRIND.to_owned(), Unit::Exact),
        (STACK.to_owned(), Unit::BranchStacks),
        (sample("cpu-clock:u", 9, 4), Unit::Timer),
        (sample("task-clock", 9, 4), Unit::Timer),
        (sample("cycles:ppu", 9, 4), Unit::Event("cycles".into())),
        (sample("cpu_atom/cpu-cycles/", 9, 4), Unit::Event("cycles".into())),
        (sample("l2_misses", 9, 4), Unit::Event("l2_misses".into())),
    ];
    for (first, unit) in &recordings {
        for (second, other_unit) in &recordings {
            let (added, mut merged) = (sum(&[first, second]), stored(first));
            assert_eq!(merged.merge(stored(second)).is_ok(), unit == other_unit);
            assert_eq!(merged.unit(), Some(unit));
            if unit == other_unit {
                assert_eq!(written(&added.unwrap()), written(&merged));
            } else {
                assert_eq!(added.unwrap_err().kind(), RecordingErrorKind::OtherUnit);
                assert_eq!(written(&merged), written(&stored(first)));
            }
        }
    }
}

#[test]
fn unsymbolized_counts_go_with_either_way_of_counting_runs_but_not_with_both() {
    assert_eq!(sum(&[COUNTS, CALLGRIND]).unwrap().unit(), Some(&Unit::Exact));
    assert_eq!(sum(&[STACK, COUNTS]).unwrap().unit(), Some(&Unit::BranchStacks));
    for recordings in [&[CALLGRIND, COUNTS, STACK][..], &[COUNTS, &sample("cpu-clock", 9, 4)]] {
        assert_eq!(sum(recordings).unwrap_err().kind(), RecordingErrorKind::OtherUnit);
    }
}

#[test]
fn an_event_has_one_name_in_perf_data_and_in_text() {
    let mut run = PerfData { event: 2, ..PerfData::default() };
    run.map([7, 1], loaded_at(0x7000), PATH).sample([7, 2], 0x7004, &[]);
    let expected = written(&stored(&sample("page-faults:u", 1000, 4)));
    assert!(expected.ends_with("# probelf unit: samples of page-faults, period 1000\n"));
    assert_eq!(written(&profile(DEMO, run.as_file()).unwrap().0), expected);
}

#[test]
fn of_several_units_in_one_recording_the_best_is_used_and_the_rest_reported() {
    let [faults, cycles, timer] = [("page-faults", 4), ("cycles", 0x10), ("cpu-clock", 0x47)]
        .map(|(event, offset)| sample(event, 9, offset));
    let mut recording = faults.repeat(3);
    for (better, others) in [(&*cycles, 3), (&timer, 4), (STACK, 5)] {
        recording += better;
        assert_eq!(text(DEMO, &recording), text(DEMO, better));
        let note = profile(DEMO, &recording).unwrap().1.to_string();
        assert_contains(&note, &format!("left out {others} samples in other units"));
    }
}

#[test]
fn a_sample_weighs_as_much_as_its_period() {
    let (fast, slow) = (sample("cpu-clock", 1000, 4).repeat(8), sample("cpu-clock", 4000, 0x47));
    let mut merged = stored(&fast);
    merged.merge(stored(&slow)).unwrap();
    assert_contains(&written(&merged), &of_samples(DEMO, &[&[4; 8][..], &[0x47; 4]].concat()));

    // The first block of `main` had twice the time of `leaf`'s, and is twice as long.
    for recordings in [&[&*fast, &slow][..], &[&(fast.clone() + &slow)]] {
        let sum = sum(recordings).unwrap();
        let entries = |name, hash| sum.function(name, CfgHash(hash)).unwrap().unwrap().count(1);
        assert_eq!((entries("main", 1), entries("leaf", 2)), (Some(384), Some(384)));
    }
}

#[test]
fn a_profile_that_states_no_unit_merges_with_any() {
    let old = || Profile::parse(text(DEMO, CALLGRIND)).unwrap();
    assert_eq!(old().unit(), None);
    for [mut first, second] in [[old(), stored(CALLGRIND)], [stored(CALLGRIND), old()]] {
        first.merge(second).unwrap();
        assert_eq!(written(&first), written(&sum(&[CALLGRIND, CALLGRIND]).unwrap()));
    }
}

#[test]
fn text_with_two_units_or_an_unknown_one_is_refused() {
    let exact = written(&stored(CALLGRIND));
    assert_eq!(Profile::parse(exact.repeat(2)).unwrap().unit(), Some(&Unit::Exact));
    for (text, message) in [
        (exact.clone() + &written(&stored(STACK)), "it mixes the units `exact counts` and"),
        (exact.replace("exact", "rough"), "line 14: expected a unit, found `rough counts`"),
    ] {
        assert_contains(&Profile::parse(text).unwrap_err().to_string(), message);
    }
}
