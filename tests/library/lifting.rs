//! Whatever `emit` writes, `lift` takes back, with every defect that it has.

use fastrand::Rng;
use probelf::lift::Lifted;
use probelf::spec::{Format, Spec};
use serde_json::{Value, json};

use crate::support::{assert_contains, repository, snapshot};

fn emitted(spec: &[u8], format: Format) -> Vec<u8> {
    Spec::new(spec, format).build().unwrap().into_bytes().unwrap()
}

fn lifted(object: &[u8]) -> String {
    let mut spec = Vec::new();
    Lifted::new(object).unwrap().write(Format::Toml, &mut spec).unwrap();
    String::from_utf8(spec).unwrap()
}

fn pick<T: Clone>(random: &mut Rng, among: &[T]) -> T {
    among[random.usize(..among.len())].clone()
}

const NAMES: [&str; 8] = ["a", "b", "c", "d", "e", "f", "g", "é\n\""];

fn random_pieces(random: &mut Rng, is_code: bool) -> Value {
    let piece = |random: &mut Rng| match random.u8(if is_code { 0..8 } else { 3..8 }) {
        0 => json!({"probe": random.u8(1..9)}),
        1 => json!({"probe": 1, "function": pick(random, &NAMES), "inlined-at": ["a:2"]}),
        2 => json!({pick(random, &["call", "jump"]): pick(random, &NAMES)}),
        3 => json!({"address": pick(random, &NAMES)}),
        4 => json!({"string": pick(random, &["", "abc", "tab\tand é☃"])}),
        5 => json!({"zeros": pick(random, &[4, 40, 5000])}),
        6 => json!({"label": "l", "id": random.u64(..).to_string()}),
        _ => json!(pick(random, &["nop", "ret", "00112233"])),
    };
    (0..random.usize(..6)).map(|_| piece(random)).collect()
}

/// Sets each key with a chance of one in `rarity`.
fn sprinkle(random: &mut Rng, table: &mut Value, rarity: u8, keys: Value) {
    for (key, values) in keys.as_object().unwrap() {
        if random.u8(..rarity) == 0 {
            table[key] = pick(random, values.as_array().unwrap());
        }
    }
}

fn random_item(random: &mut Rng, name: &str, is_sound: bool) -> Value {
    let linkage = json!({"binding": ["local", "weak", "unique"], "visibility": ["hidden"], "comdat": [true, "k"]});
    let mut item = match random.u8(if is_sound { 0..5 } else { 0..8 }) {
        0..3 => {
            let mut item = json!({"kind": "function", "code": random_pieces(random, true)});
            sprinkle(
                random,
                &mut item,
                3,
                json!({"cfg-hash": [7], "unwind": [true], "section": [".text"]}),
            );
            sprinkle(random, &mut item, 3, linkage);
            item
        }
        3 => {
            let mut item = json!({"kind": "data", "bytes": random_pieces(random, false)});
            sprinkle(
                random,
                &mut item,
                3,
                json!({"section": [".rodata", ".tdata"], "retain": [true]}),
            );
            sprinkle(random, &mut item, 3, linkage);
            item
        }
        4 => pick(
            random,
            &[json!({"kind": "symbol", "value": 1}), json!({"kind": "symbol", "common": true})],
        ),
        5 => {
            json!({"kind": "section", "signature": pick(random, &["", "k", "a"]), "members": pick(random, &[json!([]), json!(["a"]), json!([2, 99])])})
        }
        6 => {
            let probes = json!([{"symbol": "a", "index": 1, "offset": random.u8(..9)}]);
            let mut item = json!({"kind": "section", "name": ".pseudo_probe", "probes": probes});
            sprinkle(
                random,
                &mut item,
                2,
                json!({"link": ["a"], "flags": ["o", "G"], "comdat": ["a"]}),
            );
            item
        }
        _ => {
            let relocation = json!({"offset": 900, "type": 1, "symbol": "a", "unchecked": true});
            json!({"kind": "section", "flags": "aG", "bytes": random_pieces(random, false), "relocations": [relocation]})
        }
    };
    item["name"] = item.get("name").cloned().unwrap_or(name.into());
    if !is_sound && random.u8(..4) == 0 {
        let fields: &[&str] = match item["kind"].as_str() {
            Some("symbol") => &["st-name", "st-info", "st-shndx"],
            _ => &[
                "sh-name",
                "sh-type",
                "sh-flags",
                "sh-addr",
                "sh-size",
                "sh-link",
                "sh-info",
                "sh-addralign",
            ],
        };
        item["override"] = json!({pick(random, fields): pick(random, &[0, 1, 2, 3, 17, 250])});
    }
    item
}

fn random_spec(random: &mut Rng) -> Value {
    const TARGETS: [&str; 8] = [
        "x86_64",
        "i686",
        "aarch64_be",
        "armeb",
        "thumbv7m-none-eabi",
        "riscv32",
        "s390x",
        "ppc64le",
    ];
    let is_sound = random.bool();
    let first = json!({"kind": "function", "name": "a", "comdat": true, "code": "ret"});
    let others =
        NAMES[1..random.usize(1..=8)].iter().map(|name| random_item(random, name, is_sound));
    let items: Vec<_> = [first].into_iter().chain(others).collect();
    let mut spec =
        json!({"target": pick(random, &TARGETS), "require-descriptors": false, "item": items});
    let options = json!({
        "relocation-format": ["rela", "crel"], "probe-naming": ["suffixed"], "gnu-stack": [false],
        "group-descriptors": [false], "address-significant": [[{"symbol": "a"}]], "mapping-symbols": [false],
    });
    sprinkle(random, &mut spec, 4, options);
    spec
}

#[test]
fn whatever_emit_writes_lift_takes_back() {
    // How many came back as ordinary items, with raw profile data, and listed exactly.
    let mut counts = [0; 3];
    for seed in 0..1000 {
        let spec = random_spec(&mut Rng::with_seed(seed)).to_string();
        let Ok(object) = Spec::new(spec.as_bytes(), Format::Json).build() else { continue };
        println!("{spec}");
        let object = object.into_bytes().unwrap();
        let lifted = Lifted::new(&object).unwrap();
        snapshot::assert_lifts(&object, &lifted);
        counts[lifted.notes().first().map_or(0, |it| 1 + usize::from(it.contains("exactly")))] += 1;
    }
    assert!(counts.iter().all(|&count| count > 20), "{counts:?}");
}

#[test]
fn a_spec_with_a_background_gives_the_same_bytes() {
    let mut count = 0;
    for seed in 0..1000 {
        let random = &mut Rng::with_seed(seed);
        let spec = random_spec(random).to_string();
        let Ok(object) = Spec::new(spec.as_bytes(), Format::Json).build() else { continue };
        let mut object = object.into_bytes().unwrap();
        for _ in 0..random.usize(..6) {
            let end = pick(random, &[64, object.len(), object.len()]);
            object[random.usize(18..end)] = pick(random, &[0, 0, 1, 3, 64, 255]);
        }
        object.push(1);
        if Lifted::new(&object).is_ok() {
            assert!(emitted(lifted(&object).as_bytes(), Format::Toml) == object, "seed {seed}");
            count += 1;
        }
    }
    assert!(count > 250, "{count}");
}

#[test]
fn a_second_thread_gives_the_same_spec_and_stops_when_writing_fails() {
    let item = |number| json!({"kind": "function", "name": format!("f{number}"), "cfg-hash": 1, "unwind": true, "code": [{"probe": 1}, {"jump": "f0"}]});
    let spec = json!({"target": "x86_64", "item": Value::from_iter((0..1000).map(item))});
    let object = emitted(spec.to_string().as_bytes(), Format::Json);
    let (threaded, mut text) =
        (Lifted::with_threads(&object, 2.try_into().unwrap()).unwrap(), Vec::new());
    threaded.write(Format::Toml, &mut text).unwrap();
    assert!(object.len() > 200_000 && text == lifted(&object).as_bytes());
    let full = threaded.write(Format::Json, &mut [0; 100][..]).unwrap_err();
    assert_eq!(full.kind(), std::io::ErrorKind::WriteZero);
}

#[test]
fn every_broken_layout_stays_broken() {
    let specs = repository("tests/programs/broken").read_dir().unwrap();
    let specs = specs.map(|entry| entry.unwrap().path());
    for path in specs.filter(|path| path.extension().is_some_and(|it| it == "toml")) {
        println!("{}", path.display());
        let text = std::fs::read(&path).unwrap();
        for named in Spec::new(&text, Format::Toml).build_all().unwrap() {
            let object = named.object.into_bytes().unwrap();
            snapshot::assert_lifts(&object, &Lifted::new(&object).unwrap());
        }
    }
}

#[test]
fn strings_and_runs_of_zeros_become_pieces() {
    let spec = "target = 'x86_64'\n[[item]]\nkind = 'data'\nname = 'd'\n\
                bytes = ['01ff', { string = 'one \"é\"' }, '6100', { zeros = 1_000_000 }, '02']";
    let expected = r#"bytes = [
  "01ff",
  { string = "one \"é\"" },
  "61",
  { zeros = 1000001 },
  "02",
]"#;
    assert_contains(&lifted(&emitted(spec.as_bytes(), Format::Toml)), expected);
}

#[test]
fn probes_stay_readable_in_a_section_that_has_lost_its_link() {
    let spec = "target = 'x86_64'\n[[item]]\nkind = 'function'\nname = 'f'\ncfg-hash = 1\n\
                code = [{ probe = 1 }, 'ret']\noverride.probes.sh-link = 0";
    let text = lifted(&emitted(spec.as_bytes(), Format::Toml));
    assert!(text.starts_with("# probes and descriptors are kept as raw sections: section ["));
    assert_contains(&text, "probes with no link to their code\n");
    assert_contains(&text, "kind = \"function\"");
    assert_contains(
        &text,
        "flags = \"o\"\nprobes = [\n  { index = 1, offset = 0, symbol = \"f\" },",
    );
}

#[test]
fn an_exact_spec_has_extended_section_indices() {
    let mut object = probelf::Object::new(probelf::Target::X86_64);
    for number in 0..33_000 {
        let mut data = probelf::Data::new(object.symbol(&format!("d{number}")).unwrap());
        object.add_data(data.comdat().bytes(&[1])).unwrap();
    }
    let mut original = object.into_bytes().unwrap();
    original[8] = 1; // `EI_ABIVERSION`, which only an exact spec can keep.
    let (lifted, mut spec) = (Lifted::new(&original).unwrap(), Vec::new());
    lifted.write(Format::Json, &mut spec).unwrap();
    assert_eq!(String::from_utf8_lossy(&spec).matches("override").count(), 1);
    snapshot::assert_lifted(&original, &emitted(&spec, Format::Json), lifted.notes());
}

#[test]
fn odd_headers_of_the_symbol_and_string_tables_are_kept() {
    let merged_strings = 0x30;
    for (table, field, value) in [
        (2, "sh-flags", merged_strings),
        (3, "sh-flags", merged_strings),
        (3, "sh-link", 1),
        (3, "sh-info", 1),
    ] {
        let mut spec = json!({"target": "x86_64", "exact": true, "item": [
            {"kind": "section", "name": ".text", "bytes": "c3"},
            {"kind": "section", "name": ".symtab", "symbols": [{"name": "f", "section": ".text", "size": 1}]},
            {"kind": "section", "name": ".strtab"},
        ]});
        spec["item"][table - 1]["override"] = json!({field: value});
        let object = emitted(spec.to_string().as_bytes(), Format::Json);
        let copy = emitted(lifted(&object).as_bytes(), Format::Toml);
        assert!(copy == object, "{field} of section {table}");
    }
}
