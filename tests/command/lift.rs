//! Lifting our own objects.

use serde_json::json;

use crate::support::{Sandbox, assert_contains, repository};

/// Lifts `a.o` in both formats, and requires that each gives the object it was lifted from.
#[track_caller]
fn assert_lifts(sandbox: &Sandbox) -> String {
    let lifted = sandbox.run("probelf lift a.o");
    for spec in ["b.toml", "b.json"] {
        sandbox.run(&format!("probelf lift a.o -o {spec}"));
        sandbox.run(&format!("probelf emit {spec} -o b.o"));
        assert_eq!(sandbox.run("probelf groups b.o"), sandbox.run("probelf groups a.o"));
        assert_eq!(sandbox.run("probelf probes b.o"), sandbox.run("probelf probes a.o"));
        let lines = |text: &str| {
            let mut lines: Vec<_> = text.lines().map(str::to_owned).collect();
            lines.sort();
            lines
        };
        assert_eq!(lines(&sandbox.run("probelf lift b.o")), lines(&lifted));
    }
    lifted
}

#[test]
fn every_golden_in_both_namings() {
    let sandbox = Sandbox::new();
    let files = repository("golden").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for spec in files.filter(|path| path.extension().unwrap() != "groups") {
        for naming in ["unique", "suffixed"] {
            sandbox.run_with(&format!("probelf emit -o a.o --probe-naming {naming}"), [&spec]);
            assert_lifts(&sandbox);
        }
    }
}

#[test]
fn a_split_function_reads_as_it_was_written() {
    let sandbox = Sandbox::new();
    sandbox.run_with("probelf emit -o a.o", [repository("golden/split-function.toml")]);
    let expected = r#"
[[item]]
kind = "function"
name = "foo.cold"
comdat = "foo"
binding = "local"
section = ".text.split.foo"
source = "foo"
code = "0f0b"
probes = [
  { index = 2, offset = 0 },
]
"#;
    assert_contains(&assert_lifts(&sandbox), expected);
}

#[test]
fn names_stay_text() {
    let sandbox = Sandbox::new();
    for name in [
        "a\"b\\c",
        "x\n[[item]]\r\t\x1b\x7f\u{85}",
        "'''\"\"\"",
        "#12",
        "a:1",
        "é ☃",
        ".symtab",
        "true",
        ".text",
    ] {
        let guid = format!("#{}", probelf::Guid::of(name));
        let probes = json!([{"index": 1, "offset": 0}, {"index": 2, "offset": 0, "function": guid, "inlined-at": [format!("{guid}:3")]}]);
        let relocations = json!([{"offset": 0, "type": 0, "symbol": name}, {"offset": 0, "type": 0, "section": name}]);
        let function = json!({"kind": "function", "name": name, "comdat": true, "code": "c3", "cfg-hash": 1, "probes": probes, "relocations": relocations});
        let section = json!({"kind": "section", "name": name, "id": "namesake", "comdat": name, "link": "namesake"});
        sandbox
            .write("a.json", json!({"target": "x86_64", "item": [function, section]}).to_string());
        sandbox.run("probelf emit a.json -o a.o");
        assert_lifts(&sandbox);

        let probes = crate::support::decoded(&sandbox, "a.o");
        assert_eq!(
            (&probes[1]["function"], &probes[1]["inlined_at"]),
            (&json!(name), &json!([format!("{name}:3")]))
        );
        assert!(!sandbox.run("probelf probes a.o").contains(['\x1b', '\r', '\x7f']));
    }
}

#[test]
fn a_repeated_descriptor_is_left_out_with_a_note() {
    let sandbox = Sandbox::new();
    let descriptor = "acbd18db4cc2f85c 0100000000000000 03 666f6f ".repeat(2);
    sandbox.emit("a", &format!("target = 'x86_64'\n[[item]]\nkind = 'section'\nname = '.pseudo_probe_desc'\nbytes = '{descriptor}'"));
    let lifted = sandbox.attempt("probelf lift a.o");
    assert_eq!(lifted.stdout.matches("name = \"foo\"").count(), 1);
    assert_eq!(lifted.stderr, "note: a.o: left out 1 exact repeats of descriptors\n");
}

#[test]
fn a_group_whose_signature_is_the_null_symbol() {
    let sandbox = Sandbox::new();
    sandbox.emit(
        "a",
        "target = 'x86_64'\n[[item]]\nkind = 'data'\nname = 'd'\nsize = 1\ncomdat = true",
    );
    let mut bytes = sandbox.read("a.o");
    let headers = u64::from_le_bytes(bytes[0x28..0x30].try_into().unwrap()) as usize;
    let (group, info) = (3, 44);
    bytes[headers + group * 64 + info] = 0;
    sandbox.write("a.o", bytes);
    assert_contains(&sandbox.refused("probelf lift a.o"), "a signature that is null");
}

#[test]
fn broken_layouts_are_refused_by_name() {
    let function = "[[item]]\nkind = 'function'\nname = 'f'\ncomdat = true\ncode = 'c3'\n[[item]]\nkind = 'section'\n";
    let probes = |offset| {
        format!(
            "name = '.pseudo_probe'\nlink = 'f'\nprobes = [{{ symbol = 'f', index = 1, offset = {offset} }}]"
        )
    };
    for (section, expected) in [
        (
            probes(0),
            "`.pseudo_probe`: a spec cannot represent probes of `f` outside the group of their code",
        ),
        (
            probes(2) + "\ncomdat = 'f'",
            "function `f`: a probe at offset 2 is outside its 1 bytes of code",
        ),
        (
            "name = '.pseudo_probe'\nbytes = '00'".to_owned(),
            "`.pseudo_probe`, offset 0x0: the data is cut off in a GUID",
        ),
        (
            "name = '.group'\nsignature = 'g'\nmembers = ['f']".to_owned(),
            "`.text.f`: a spec cannot represent a section that is in a group twice",
        ),
        (
            format!("name = '.pseudo_probe_desc'\nbytes = '{}0166'", "00".repeat(16)),
            "a GUID that is not the hash of the name",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.emit("a", &format!("target = 'x86_64'\n{function}{section}"));
        assert_contains(&sandbox.refused("probelf lift a.o"), expected);
    }
}
