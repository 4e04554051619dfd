//! Feeds arbitrary bytes to each parser. The fuzzer and the mutation tests both call these.
//!
//! Any answer will do but a panic, and whatever is accepted must hold together afterwards.

use probelf::groups::Dump;
use probelf::lift::Lifted;
use probelf::probes::Probes;
use probelf::spec::{Format, Spec};

/// Returns whether the input was accepted.
pub type Exercise = fn(&[u8]) -> bool;

pub const ALL: &[(&str, Exercise)] = &[("spec", spec), ("lift", lift), ("probes", probes)];

fn spec(input: &[u8]) -> bool {
    let format = if input.starts_with(b"{") { Format::Json } else { Format::Toml };
    let Ok(object) = Spec::new(input, format).build() else { return false };
    let bytes = object.to_bytes().expect("an object that was built can be written");
    // Hand-written groups may be unreadable on purpose, but the file around them may not.
    if let Err(error) = Dump::of_binary("a.o".as_ref(), &bytes) {
        assert!(
            ["section [", "symbol", "SYMTAB"].iter().any(|it| error.to_string().contains(it)),
            "{error}"
        );
    }
    true
}

fn lift(input: &[u8]) -> bool {
    let Ok(lifted) = Lifted::new(input) else { return false };
    let objects = [Format::Toml, Format::Json].map(|format| {
        let mut text = Vec::new();
        lifted.write(format, &mut text).unwrap();
        Spec::new(&text, format).build().expect("a lifted spec builds").to_bytes().unwrap()
    });
    assert!(objects[0] == objects[1]);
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
