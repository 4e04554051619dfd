//! Seeded damage to good inputs: the quick companion of `cargo xtask fuzz`.

#[path = "../support/exercise.rs"]
mod exercise;

use fastrand::Rng;
use probelf::spec::{Format, Spec};

use crate::support::repository;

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
    match parser {
        "spec" => specs.map(|spec| spec.1).collect(),
        "profile" => samples(&["profile"]).into_iter().map(|profile| profile.1).collect(),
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
            dumps.flat_map(forms).map(String::into_bytes).collect()
        }
        _ => specs
            .map(|(format, text)| Spec::new(&text, format).build().unwrap().to_bytes().unwrap())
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
