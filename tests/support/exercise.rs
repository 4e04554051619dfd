//! Feeds arbitrary bytes to each parser. The fuzzer and the mutation tests both call these.
//!
//! Any answer will do but a panic, and whatever is accepted must hold together afterwards.

use std::io::Cursor;
use std::sync::LazyLock;

use probelf::check::Checker;
use probelf::diff::{Diff, Options, bless};
use probelf::groups::{Dump, Listing};
use probelf::lift::Lifted;
use probelf::probes::Probes;
use probelf::profile::{CallgrindCounts, ParseError, Profile, Profiler};
use probelf::spec::{Format, Spec};

use crate::support::snapshot;
use crate::support::synthetic::program::{DEMO, PIE};

/// Returns whether the input was accepted.
pub type Exercise = fn(&[u8]) -> bool;

pub const ALL: &[(&str, Exercise)] = &[
    ("spec", spec),
    ("lift", lift),
    ("probes", probes),
    ("check", check),
    ("dump", dump),
    ("profile", profile),
    ("profraw", profile),
    ("callgrind", recording),
    ("perf-data", recording),
    ("perf-script", recording),
    ("unsymbolized", recording),
];

fn spec(input: &[u8]) -> bool {
    let format = if input.starts_with(b"{") { Format::Json } else { Format::Toml };
    let Ok(objects) = Spec::new(input, format).build_all() else { return false };
    for object in objects.into_iter().map(|named| named.object) {
        let bytes = object.to_bytes().expect("an object that was built can be written");
        let is_elf = object.target().object_format() == probelf::ObjectFormat::Elf;
        assert!(object.into_bytes().unwrap() == bytes);
        // Only an override of the file's header can make it something that `lift` does not take.
        let says = |word: &[u8]| input.windows(word.len()).any(|it| it == word);
        assert!(!is_elf || says(b"override") || Lifted::new(&bytes).is_ok());
    }
    true
}

fn lift(input: &[u8]) -> bool {
    let Ok(lifted) = Lifted::new(input) else { return false };
    snapshot::assert_lifts(input, &lifted);
    true
}

fn probes(input: &[u8]) -> bool {
    let Ok(probes) = Probes::decode(input) else { return false };
    assert_eq!(
        probes.symbols().map(|symbol| symbol.probes.len()).sum::<usize>(),
        probes.iter().len()
    );
    for probe in probes.iter().take(100) {
        assert!(probes.at(probe.address()).len() > 0 && !probe.symbol().is_empty());
        let root = probe.inline_context().first().map_or(probe.function(), |site| site.caller);
        if probe.index() == 1 {
            assert!(
                Probes::decode_functions(input, &[root]).unwrap().at(probe.address()).len() > 0
            );
        }
    }
    true
}

/// A thin archive would have the parser open whatever files it names.
fn is_thin_archive(input: &[u8]) -> bool {
    input.starts_with(b"!<thin>")
}

fn check(input: &[u8]) -> bool {
    let mut checker = Checker::new();
    let accepted = !is_thin_archive(input) && checker.add("a.o".as_ref(), input).is_ok();
    for finding in checker.finish() {
        assert_eq!(finding.to_string().matches(char::is_control).collect::<String>(), "\n");
    }
    accepted
}

fn dump(input: &[u8]) -> bool {
    if is_thin_archive(input) {
        return false;
    }
    let path = "a.groups".as_ref();
    // With nothing to warn of, the two readers of objects must find the same groups.
    if let (Ok(listing), Ok(whole)) = (Listing::of(path, input), Dump::of_binary(path, input)) {
        let mut listed = Vec::new();
        listing.write(&mut listed).unwrap();
        let count = |text: &str| text.matches(" group section [").count();
        let is_same = count(&String::from_utf8_lossy(&listed)) == count(&whole.to_string());
        assert!(!listing.warnings().is_empty() || is_same);
    }
    let other = Dump::read(path, include_bytes!("../../golden/comdat-pair.groups")).unwrap();
    let is_equal = |a: &Dump, b: &Dump| Diff::new(a, b, Options::default()).to_string().is_empty();
    if let Ok(Some(blessed)) = bless(path, input, &other) {
        assert!(is_equal(&Dump::read(path, &blessed).unwrap(), &other));
    }
    let Ok(dump) = Dump::read(path, input) else { return false };
    assert!(is_equal(&dump, &dump));
    assert_eq!(is_equal(&dump, &other), is_equal(&other, &dump));
    true
}

fn profile(input: &[u8]) -> bool {
    let lines = input.split(|byte| b"\r\n".contains(byte)).count();
    let blamed_on_a_line =
        |error: &_| assert!((1..=lines).contains(&ParseError::line(error)), "{error}");
    let Ok(profile) = Profile::parse(input).inspect_err(blamed_on_a_line) else { return false };
    for record in profile.records() {
        let total = record.cfg_hash().map(|hash| profile.function(record.name(), hash));
        assert!(matches!(total, None | Some(Ok(Some(_)))));
    }
    assert_written_text_is_stable(&profile);
    true
}

/// What was written once has nothing more to leave out.
fn assert_written_text_is_stable(profile: &Profile) {
    let (mut first, mut second) = (Vec::new(), Vec::new());
    if profile.write(&mut first).is_ok() {
        let again = Profile::parse(&first).expect("what is written can be read");
        assert_eq!(again.write(&mut second).unwrap(), []);
        assert_eq!(String::from_utf8(first), String::from_utf8(second));
    }
}

/// The programs have no build ID, so no file that a recording names is opened to look for one.
fn recording(input: &[u8]) -> bool {
    static PROGRAMS: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| [DEMO.bytes(), PIE.bytes()]);
    if let Ok(counts) = CallgrindCounts::read(input, None) {
        counts.write_unsymbolized(Vec::new()).unwrap();
    }
    let accepts = |program: &Vec<u8>| {
        let mut profiler = Profiler::new("demo".as_ref(), program).unwrap();
        match profiler.add(Cursor::new(input)) {
            Ok(coverage) => assert!(coverage.used > 0 && coverage.to_string().contains("unused")),
            Err(error) => assert!(!error.to_string().contains(char::is_control), "{error}"),
        }
        profiler.finish().inspect(|(profile, _)| assert_written_text_is_stable(profile)).is_ok()
    };
    PROGRAMS.each_ref().map(accepts).contains(&true)
}
