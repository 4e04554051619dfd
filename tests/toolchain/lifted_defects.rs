//! lld and llvm-readelf say the same of a damaged object as of its lifted copy.

use fastrand::Rng;
use probelf::lift::Lifted;
use probelf::spec::{Format, Spec};

use crate::support::Sandbox;

const SPEC: &str = r#"
target = "x86_64"
address-significant = [{ symbol = "f" }]
item = [
  { kind = "symbol", name = "unit.c", type = "file" },
  { kind = "function", name = "f", comdat = true, cfg-hash = 1, unwind = true, code = [{ probe = 1 }, { jump = "g" }] },
  { kind = "data", name = "d", binding = "local", bytes = [{ address = "f" }] },
  { kind = "data", name = "z", size = 8 },
]
"#;

fn emitted(spec: &[u8]) -> Vec<u8> {
    Spec::new(spec, Format::Toml).build().unwrap().into_bytes().unwrap()
}

/// Each tool's exit status and complaints. Numbers are left out, since indices and offsets may differ.
fn verdicts(sandbox: &Sandbox, object: &[u8]) -> [(Option<i32>, Vec<String>); 2] {
    sandbox.write("a.o", object);
    ["ld.lld --threads=1 -shared a.o -o /dev/null", "llvm-readelf -a --addrsig a.o"].map(|line| {
        let outcome = sandbox.attempt(line);
        let words = |line: &str| line.replace(|c: char| c.is_ascii_hexdigit(), "");
        let complaints =
            outcome.stderr.lines().filter(|it| it.contains("error:") || it.contains("warning:"));
        let mut complaints = Vec::from_iter(complaints.map(words));
        complaints.sort();
        (outcome.code, complaints)
    })
}

#[test]
#[ignore = "needs LLVM; run `cargo xtask test`"]
fn for_seeded_damage() {
    let (sandbox, sound) = (Sandbox::new(), emitted(SPEC.as_bytes()));
    let sound_verdicts = verdicts(&sandbox, &sound);
    let mut defects = 0;
    for seed in 0..200 {
        let (random, mut object) = (&mut Rng::with_seed(seed), sound.clone());
        // The low bytes of fields matter most.
        let at = random.usize(16..object.len()) & !random.choice([0, 1, 3, 7]).unwrap();
        object[at] =
            [0, 1, 2, 0xff, object[at] ^ 1 << random.u8(..8), random.u8(..)][random.usize(..6)];
        let (Ok(lifted), mut spec) = (Lifted::new(&object), Vec::new()) else { continue };
        lifted.write(Format::Toml, &mut spec).unwrap();
        let copy = emitted(&spec);
        if copy != object {
            let expected = verdicts(&sandbox, &object);
            defects += usize::from(expected != sound_verdicts);
            assert_eq!(
                verdicts(&sandbox, &copy),
                expected,
                "seed {seed}, at {at:#x}: {:?}",
                lifted.notes()
            );
        }
    }
    assert!(defects > 20, "{defects}");
}
