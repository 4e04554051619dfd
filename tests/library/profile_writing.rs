//! Merging and writing profiles.

use probelf::profile::{OmissionKind, Profile};

const SAMPLES: &str = include_str!("../programs/profiles/samples.profile");
const COUNTERS: &str = include_str!("../programs/profiles/counters.profile");

fn written(profile: &Profile) -> (String, Vec<(OmissionKind, u64)>) {
    let mut text = Vec::new();
    let omissions = profile.write(&mut text).unwrap();
    (String::from_utf8(text).unwrap(), omissions.iter().map(|it| (it.kind, it.count)).collect())
}

fn merged(texts: [&str; 2]) -> Result<Profile, String> {
    let [mut first, second] = texts.map(|text| Profile::parse(text).unwrap());
    first.merge(second).map(|()| first).map_err(|error| error.to_string())
}

#[test]
fn what_is_written_reads_back_the_same() {
    let contexts = "[main:3 @ f]:5:5\n 1: 5\n !CFGChecksum: 1\n !Attributes: 1\n";
    for text in [SAMPLES, COUNTERS, contexts] {
        let profile = Profile::parse(text).unwrap();
        let again = Profile::parse(written(&profile).0).unwrap();
        assert_eq!(
            (again.kind(), again.records().len()),
            (profile.kind(), profile.records().len())
        );
        assert!(profile.records().iter().all(|record| again.records().contains(record)), "{text}");
    }
}

#[test]
fn leaving_something_out_changes_no_other_record() {
    let kept = "f:100:1\n 1: 1\n";
    let profile = Profile::parse(format!("{kept}g:5:0\n 1: 2\n 65536: 3\n")).unwrap();
    let expected = format!("{kept}g:2:0\n 1: 2\n");
    assert_eq!(written(&profile), (expected, vec![(OmissionKind::LargeIndex, 1)]));
}

#[test]
fn merging_adds_counts_targets_and_inlined_copies() {
    let first = "f:6:1\n 1: 1\n 2: 2 a:2\n 3: g:3\n  1: 3\n  !CFGChecksum: 2\n !CFGChecksum: 1\n";
    let second = "h:1:1\n 1: 1\n !CFGChecksum: 3\n\
                  f:19:0\n 2: 9 a:1 b:8\n 3: g:10\n  1: 10\n  !CFGChecksum: 2\n !CFGChecksum: 1\n";
    let sum = "f:25:1\n 1: 1\n 2: 11 b:8 a:3\n 3: g:13\n  1: 13\n  !CFGChecksum: 2\n !CFGChecksum: 1\n\
               h:1:1\n 1: 1\n !CFGChecksum: 3\n";
    for order in [[first, second], [second, first]] {
        assert_eq!(written(&merged(order).unwrap()), (sum.into(), vec![]));
    }
    let counters = merged([":ir\nf\n9\n2\n1\n2\n", ":ir\nf\n9\n2\n10\n18446744073709551615\n"]);
    assert!(written(&counters.unwrap()).0.ends_with(":ir\nf\n9\n2\n11\n18446744073709551615\n\n"));
}

/// Each sum would take hours if every merge went over all that came before.
#[test]
fn merging_takes_time_in_proportion_to_what_is_merged() {
    const PROFILES: usize = 50_000;
    let sum = |text: fn(usize) -> String| {
        let mut sum = Profile::parse(text(0)).unwrap();
        (1..PROFILES).for_each(|number| sum.merge(Profile::parse(text(number)).unwrap()).unwrap());
        sum
    };
    assert_eq!(sum(|number| format!("f{number}:1:1\n 1: 1\n")).records().len(), PROFILES);

    let one = sum(|number| format!("f:2:0\n 1: 1 g{number}:1\n 2: h{number}:1\n  1: 1\n"));
    let [record] = one.records() else { panic!("one function has several records") };
    assert_eq!(record.count(1), Some(PROFILES as u64));
    assert_eq!([record.call_targets(1).len(), record.inlinees().count()], [PROFILES; 2]);
}

#[test]
fn counts_that_mean_different_things_are_not_added() {
    let refusal = |texts| merged(texts).unwrap_err();
    assert_eq!(
        refusal([SAMPLES, COUNTERS]),
        "a profile of IR counters cannot be merged into one of samples"
    );
    assert!(refusal([COUNTERS, "f\n1\n1\n1\n"]).contains("of front-end counters"));

    let (cold, hot) = ("f:1:1\n 1: 1\n !CFGChecksum: 1\n", "f:5:5\n 1: 5\n !CFGChecksum: 2\n");
    let both = merged([cold, hot]).unwrap();
    assert_eq!(both.records().len(), 2);
    assert_eq!(written(&both), (hot.into(), vec![(OmissionKind::OtherVersion, 1)]));
}

#[test]
fn indices_that_llvm_rejects_are_left_out_and_reported() {
    let text = "f:10:1\n 1: 1\n 65535: 2\n 65536: 3\n 70000: g:4\n  1: 4\n  !CFGChecksum: 2\n !CFGChecksum: 1\n";
    let kept = "g:4:4\n 1: 4\n !CFGChecksum: 2\nf:3:1\n 1: 1\n 65535: 2\n !CFGChecksum: 1\n";
    let omissions = vec![(OmissionKind::LargeIndex, 1), (OmissionKind::InlineContext, 1)];
    assert_eq!(written(&Profile::parse(text).unwrap()), (kept.into(), omissions));
}
