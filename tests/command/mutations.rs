//! Seeded damage to good inputs: the quick companion of `cargo xtask fuzz`.

#[path = "../support/exercise.rs"]
mod exercise;

use fastrand::Rng;
use probelf::spec::{Format, Spec};

use crate::support::synthetic::{perf_data, raw};
use crate::support::{repository, snapshot};

const ROUNDS: usize = 3000;

fn samples(extensions: &[&str]) -> Vec<(Format, Vec<u8>)> {
    let files = |folder| repository(folder).read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = ["golden", "tests/programs/broken", "tests/programs/profiles"]
        .into_iter()
        .flat_map(files)
        .collect();
    paths.sort();
    paths.retain(|path| extensions.iter().any(|&extension| path.extension().unwrap() == extension));
    paths.iter().map(|path| (Format::of_path(path), std::fs::read(path).unwrap())).collect()
}

fn seeds(parser: &str) -> Vec<Vec<u8>> {
    let specs = samples(&["toml", "json"]).into_iter();
    let files = |extension| samples(&[extension]).into_iter().map(|file| file.1).collect();
    match parser {
        "spec" => specs.map(|spec| spec.1).collect(),
        "profile" => files("profile"),
        "callgrind" => files("callgrind"),
        "perf-script" => files("script"),
        "unsymbolized" => files("counts"),
        "perf-data" => perf_data::seeds(),
        "profraw" => [false, true]
            .map(|is_big| raw::profile(10, is_big, &[("main", &[1, 20]), ("leaf", &[7])]))
            .into(),
        "dump" => {
            let dumps =
                samples(&["groups"]).into_iter().map(|dump| String::from_utf8(dump.1).unwrap());
            let forms = |dump: String| {
                [
                    format!("File: a(b){dump}File: a(c){dump}"),
                    dump.replace("\n ", "\r\n# CHECK: "),
                    dump,
                ]
            };
            let objects = seeds("check");
            let sorted = |object: &Vec<u8>| {
                let dump = probelf::groups::Dump::of_binary("a.o".as_ref(), object).unwrap();
                let options = probelf::diff::Options::default().attributes(true);
                probelf::diff::bless_with("a.groups".as_ref(), b"", &dump, options).unwrap()
            };
            let texts = dumps.flat_map(forms).map(String::into_bytes);
            texts.chain(objects.iter().filter_map(sorted)).chain(objects.clone()).collect()
        }
        _ => specs
            .flat_map(|(format, text)| Spec::new(&text, format).build_all().unwrap())
            .map(|named| named.object.into_bytes().unwrap())
            .collect(),
    }
}

fn damage(input: &mut Vec<u8>, rng: &mut Rng) {
    let at = rng.usize(..input.len());
    let end = input.len().min(at + rng.usize(1..9));
    match rng.u8(..10) {
        0 => drop(input.drain(at..end)),
        1 => drop(input.splice(
            at..at,
            input[rng.usize(..=at)..at].iter().copied().take(60).collect::<Vec<_>>(),
        )),
        2 => input[at..end].fill(rng.choice([0, 0xff, 0x80, b'9']).unwrap()),
        3..6 => input[at] = input[at].wrapping_add(rng.choice([1, 2, 0xff]).unwrap()),
        _ => input[at] = input[rng.usize(..input.len())],
    }
}

#[test]
fn no_damage_makes_a_parser_panic() {
    for &(parser, exercise) in exercise::ALL {
        let (seeds, rng) = (seeds(parser), &mut Rng::with_seed(1));

        let mut accepted = 0;
        for seed in seeds.iter().cycle().take(ROUNDS) {
            let mut input = seed.clone();
            (0..rng.u8(1..4)).for_each(|_| damage(&mut input, rng));
            accepted += usize::from(exercise(&input));
        }
        // Damage that is always refused, or never, would reach too little.
        assert!((ROUNDS / 20..ROUNDS * 19 / 20).contains(&accepted), "{parser}: {accepted}");
    }
}

const ORIGINAL: &str = r#"
target = "x86_64"
require-descriptors = false
address-significant = [{ symbol = "f" }]

[[item]]
kind = "function"
name = "f"
comdat = true
code = "e8 00 00 00 00 c3"
cfg-hash = 7
symbols = [{ name = "inner", offset = 5 }]
relocations = [
  { offset = 1, type = "R_X86_64_PLT32", symbol = "f", addend = -4 },
  { offset = 1, type = "R_X86_64_NONE", symbol = "f" },
]
probes = [
  { index = 1, offset = 0 },
  { index = 2, offset = 0, type = "direct-call" },
  { index = 3, offset = 5, function = "g", inlined-at = ["f:4"], discriminator = 6 },
]

[[item]]
kind = "data"
name = "d"
bytes = "01 02"
align = 2
"#;

fn object_of(spec: &str) -> Vec<u8> {
    Spec::new(spec.as_bytes(), Format::Toml).build().unwrap().to_bytes().unwrap()
}

fn is_same(original: &str, emitted: &str, notes: &[String]) -> bool {
    let [before, after] =
        snapshot::before_and_after(&object_of(original), &object_of(emitted), notes);
    before == after
}

#[test]
fn the_judge_of_lift_sees_each_loss_and_change() {
    let line = |part| ORIGINAL.lines().find(|line| line.contains(part)).unwrap();
    let (call, none) = (line("PLT32"), line("NONE"));
    let (in_turn, swapped) = (format!("{call}\n{none}"), format!("{none}\n{call}"));
    let losses = ["index = 1", "index = 3", "NONE", "inner", "cfg-hash", "significant", "comdat"];
    let changes = [
        ("index = 2", "index = 9"),
        ("index = 3, offset = 5", "index = 3, offset = 4"),
        ("direct-call", "indirect-call"),
        ("index = 1,", "index = 1, reserved = true,"),
        ("discriminator = 6", "discriminator = 5"),
        ("function = \"g\"", "function = \"h\""),
        ("f:4", "f:5"),
        ("cfg-hash = 7", "cfg-hash = 8"),
        ("offset = 1", "offset = 2"),
        ("PLT32", "PC32"),
        ("\"f\", addend", "\"d\", addend"),
        ("-4", "-3"),
        (&in_turn, &swapped),
        ("inner", "other"),
        ("offset = 5 }", "offset = 4 }"),
        ("offset = 5 }", "offset = 5, binding = 'weak' }"),
        ("00 c3", "00 cc"),
        ("01 02", "01"),
        ("align = 2", "align = 4"),
        ("align = 2", "align = 2\nretain = true"),
        ("comdat = true", "group = true\nbinding = 'weak'"),
        ("target =", "e-flags = 1\ntarget ="),
        ("target =", "probe-naming = 'suffixed'\ntarget ="),
    ];
    assert!(is_same(ORIGINAL, ORIGINAL, &[]));
    for (old, new) in losses.map(|part| (line(part), "")).into_iter().chain(changes) {
        assert!(!is_same(ORIGINAL, &ORIGINAL.replacen(old, new, 1), &[]), "{old} -> {new}");
    }
}

#[test]
fn the_judge_of_lift_allows_other_encodings_but_no_repair() {
    let function = "target = 'x86_64'\nrequire-descriptors = false\n\
                    [[item]]\nkind = 'function'\nname = 'foo'\ncode = 'c3'\n";
    let emitted = format!("{function}probes = [{{ index = 1, offset = 0 }}]");
    // The index is padded to two bytes.
    let unlinked = format!(
        "{function}[[item]]\nkind = 'section'\nname = '.pseudo_probe'\n\
         bytes = 'acbd18db4cc2f85c 01 00 8100 80 00'"
    );
    assert!(is_same(&format!("{unlinked}\nlink = 'foo'"), &emitted, &[]));
    assert!(!is_same(&unlinked, &emitted, &[]));
    for note in ["kept as raw sections", "every section is listed exactly"] {
        assert!(is_same(&unlinked, &unlinked, &[note.to_owned()]));
        assert!(!is_same(&unlinked, &unlinked.replace("8100", "01"), &[note.to_owned()]));
    }
}
