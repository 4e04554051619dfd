//! Lifting our own objects.

use probelf::ProbeNaming;
use serde_json::json;

use crate::support::{Sandbox, assert_contains, objects_of, repository, snapshot};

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

/// Requires a faithful copy of `a.o`, and returns what `lift` says of it.
#[track_caller]
fn assert_keeps_its_meaning(sandbox: &Sandbox) -> String {
    let note = sandbox.attempt("probelf lift a.o -o b.toml").stderr;
    sandbox.run("probelf emit b.toml -o b.o");
    snapshot::assert_lifted(
        &sandbox.read("a.o"),
        &sandbox.read("b.o"),
        std::slice::from_ref(&note),
    );
    // The spec says the same in a comment.
    assert!(sandbox.read_text("b.toml").starts_with(&note.replace("note: a.o:", "#")));
    note
}

#[test]
fn every_golden_in_both_namings() {
    let sandbox = Sandbox::new();
    let files = repository("golden").read_dir().unwrap().map(|entry| entry.unwrap().path());
    for spec in files.filter(|path| path.extension().unwrap() != "groups") {
        for naming in [ProbeNaming::Unique, ProbeNaming::Suffixed] {
            for object in objects_of(&spec, naming) {
                sandbox.write("a.o", object);
                assert_lifts(&sandbox);
            }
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
    assert_contains(&assert_keeps_its_meaning(&sandbox), "a signature that is null");
}

#[test]
fn a_broken_layout_is_kept_and_named() {
    let function = "[[item]]\nkind = 'function'\nname = 'f'\ncomdat = true\ncode = 'c3'\n[[item]]\nkind = 'section'\n";
    let probes = |offset| {
        format!(
            "name = '.pseudo_probe'\nlink = 'f'\nprobes = [{{ symbol = 'f', index = 1, offset = {offset} }}]"
        )
    };
    for (section, expected) in [
        (
            probes(0),
            "`.pseudo_probe`: ordinary items cannot express probes of `f` outside the group of their code",
        ),
        (
            probes(2) + "\ncomdat = 'f'",
            "function `f`: a probe at offset 2 is outside its 1 bytes of code",
        ),
        (
            "name = '.pseudo_probe'\nlink = 'f'\nbytes = '00'".to_owned(),
            "`.pseudo_probe`, offset 0x0: the data is cut off in a GUID",
        ),
        (
            "name = '.group'\nsignature = 'g'\nmembers = ['f']".to_owned(),
            "`.text.f`: ordinary items cannot express a section that is in a group twice",
        ),
        (
            format!(
                "name = '.pseudo_probe_desc'\nbytes = '{}'",
                "acbd18db4cc2f85c 0100000000000000 03 666f6f ".repeat(2)
            ),
            "two descriptors of one function",
        ),
        (
            format!("name = '.pseudo_probe_desc'\nbytes = '{}0166'", "00".repeat(16)),
            "a GUID that is not the hash of the name",
        ),
    ] {
        let sandbox = Sandbox::new();
        sandbox.emit("a", &format!("target = 'x86_64'\n{function}{section}"));
        assert_contains(&assert_keeps_its_meaning(&sandbox), expected);
    }
}

/// Has each kind of section and symbol that the tests below alter.
const ALTERED: &str = r#"
target = "x86_64"
address-significant = [{ symbol = "f" }]

[[item]]
kind = "function"
name = "f"
comdat = true
code = "00 00 00 00"
cfg-hash = 1
relocations = [{ offset = 0, type = 0, section = "f" }, { offset = 0, type = 0, symbol = "g" }]
probes = [{ index = 1, offset = 0 }]
"#;

/// Emits `spec` as `a.o`, and overwrites bytes at an offset from the start of a `section NAME`'s
/// header, the `contents NAME` of one, or a `symbol NAME`.
fn emit_altered(spec: &str, part: &str, offset: usize, new: &[u8]) -> Sandbox {
    use object::LittleEndian as LE;
    use object::read::elf::{FileHeader, SectionHeader};

    let sandbox = Sandbox::new();
    sandbox.emit("a", spec);
    let mut bytes = sandbox.read("a.o");
    let header = object::elf::FileHeader64::<LE>::parse(&*bytes).unwrap();
    let sections = header.sections(LE, &*bytes).unwrap();
    let section = |name: &str| sections.section_by_name(LE, name.as_bytes()).unwrap();
    let start = match part.split_once(' ').unwrap() {
        ("section", name) => header.e_shoff(LE) as usize + 64 * section(name).0.0,
        ("contents", name) => section(name).1.sh_offset(LE) as usize,
        (_, name) => {
            let symbols = sections.symbols(LE, &*bytes, object::elf::SHT_SYMTAB).unwrap();
            let is_it = |symbol| symbols.symbol_name(LE, symbol).unwrap() == name.as_bytes();
            let index = 1 + symbols.iter().skip(1).position(is_it).unwrap();
            section(".symtab").1.sh_offset(LE) as usize + 24 * index
        }
    };
    bytes[start + offset..][..new.len()].copy_from_slice(new);
    sandbox.write("a.o", bytes);
    sandbox
}

#[test]
fn what_the_writer_would_change_is_kept() {
    let (sh_type, sh_flags, sh_link, sh_addralign, sh_entsize) = (4, 8, 40, 48, 56);
    let (st_name, st_info, st_value, probe_info) = (0, 4, 8, 11);
    for (part, offset, new, expected) in [
        ("section .group", sh_flags, &[2_u8][..], "a table with these flags"),
        ("section .group", sh_entsize, &[0], "alignment or entry size"),
        ("section .symtab", sh_link + 4, &[1], "local symbols that are not just the first"),
        ("section .rela.text.f", 0, &[1], "not named after their section"),
        ("section .rela.text.f", sh_flags + 3, &[0x80], "a table with these flags"),
        ("section .llvm_addrsig", sh_flags + 3, &[0], "a table with these flags"),
        ("section .note.GNU-stack", sh_type, &[18], "indices that are not those of `.symtab`"),
        ("section .pseudo_probe", sh_addralign, &[8], "an alignment or an entry size"),
        ("section .pseudo_probe_desc", sh_entsize, &[8], "an alignment or an entry size"),
        ("section .pseudo_probe", sh_flags, &[0], "`sh_link` without `SHF_LINK_ORDER`"),
        ("section .pseudo_probe_desc", sh_link, &[2], "`sh_link` without `SHF_LINK_ORDER`"),
        ("contents .pseudo_probe", probe_info, &[0xa0], "a sentinel with an address"),
        ("symbol ", st_value, &[2], "a section symbol with attributes"),
        ("symbol g", st_name, &[0; 4], "a symbol without a name that is not local"),
        ("symbol g", st_info, &[0x14], "a file symbol that is not absolute"),
    ] {
        let sandbox = emit_altered(ALTERED, part, offset, new);
        assert_contains(&assert_keeps_its_meaning(&sandbox), expected);
    }
}

#[test]
fn two_global_symbols_of_one_name_are_kept() {
    let sandbox = Sandbox::new();
    sandbox.emit("a", ALTERED);
    let mut bytes = sandbox.read("a.o");
    let name = bytes.windows(3).position(|window| window == b"\0g\0").unwrap();
    bytes[name + 1] = b'f';
    sandbox.write("a.o", bytes);
    assert_contains(&assert_keeps_its_meaning(&sandbox), "two global symbols of one name");
}

#[test]
fn a_named_signature_does_not_become_a_section_symbol() {
    let spec = |signature| {
        format!(
            "target = 'x86_64'\n[[item]]\nkind = 'section'\nname = 'ab'\ncomdat = '{signature}'"
        )
    };
    let named_section_symbol = emit_altered(&spec("ab"), "symbol ", 0, &[1]);
    let namesake = Sandbox::new();
    namesake.emit("a", &spec("ac"));
    let mut bytes = namesake.read("a.o");
    let name = bytes.windows(3).position(|window| window == b"ac\0").unwrap();
    bytes[name + 1] = b'b';
    namesake.write("a.o", bytes);
    for sandbox in [named_section_symbol, namesake] {
        assert_contains(&assert_keeps_its_meaning(&sandbox), "signature that stands for a section");
    }
}

#[test]
fn an_undefined_symbol_is_not_taken_for_its_local_namesake() {
    let sandbox = Sandbox::new();
    let items = json!([
        {"kind": "symbol", "name": "g"},
        {"kind": "data", "name": "g", "id": "mine", "binding": "local", "bytes": "00",
         "relocations": [{"offset": 0, "type": 0, "symbol": "g"}]},
    ]);
    sandbox.write("a.json", json!({"target": "x86_64", "item": items}).to_string());
    sandbox.run("probelf emit a.json -o a.o");
    assert_keeps_its_meaning(&sandbox);
}

#[test]
fn an_empty_signature_is_not_made_up() {
    let sandbox = Sandbox::new();
    sandbox.run_with(
        "probelf emit -o a.o",
        [repository("tests/programs/broken/empty-signature.toml")],
    );
    assert_contains(&assert_keeps_its_meaning(&sandbox), "its group signature is empty");
}

#[test]
fn the_os_abi_survives_a_gnu_flag_that_is_left_behind() {
    let spec = "target = 'x86_64'\nos-abi = 3";
    let sandbox = emit_altered(spec, "section .strtab", 10, &[0x20]);
    assert_keeps_its_meaning(&sandbox);
    assert_eq!(sandbox.read("b.o")[7], 3);
}

#[test]
fn no_control_character_is_written_raw() {
    let controls = "\x07\x1b\x7f\u{85}\u{9b}\u{61c}\u{200f}\u{2028}\u{202e}\u{2066}\u{feff}";
    let name = format!("a{controls}z");
    let text = json!({"string": "left \u{202e}right\u{2069}"});
    let mut item = json!({"kind": "data", "name": name, "comdat": true, "bytes": [text]});
    // The note about the second object quotes the name.
    for overrides in [json!({}), json!({"sh-addr": 1})] {
        item["override"] = overrides;
        let sandbox = Sandbox::new();
        sandbox.write("a.json", json!({"target": "x86_64", "item": [item]}).to_string());
        sandbox.run("probelf emit a.json -o a.o");
        for spec in ["b.toml", "b.json"] {
            let note = sandbox.attempt(&format!("probelf lift a.o -o {spec}")).stderr;
            let written = note + &sandbox.read_text(spec);
            assert!(written.is_ascii() && !written.contains(|c| controls.contains(c)), "{written}");
            sandbox.run(&format!("probelf emit {spec} -o b.o"));
            assert_contains(&sandbox.run("probelf groups b.o"), &name);
        }
    }
}

#[test]
fn a_file_whose_layout_matters_comes_back_byte_for_byte() {
    let (sh_offset, sh_size) = (24, 32);
    let altered = |part, offset, new: &[u8]| emit_altered(ALTERED, part, offset, new).read("a.o");
    let sound = altered("section .text", 0, &[]);
    let with_byte = |at: usize| [&sound[..at], &[1], &sound[at + 1..]].concat();
    for (object, expected) in [
        (altered("section .text", sh_offset, &[0, 0, 1]), "section [2] is not within the file"),
        (altered("section .rela.text.f", sh_size, &[0, 24]), "is not within the file"),
        (altered("section .symtab", sh_offset, &[1]), "a table at a misaligned offset"),
        (altered("section .text.f", sh_offset, &[0]), "overlap at offset 0x0"),
        ([&sound[..], b"signed"].concat(), "is in no section"),
        (with_byte(12), "the byte at offset 0xc is in no section"),
        (altered("section ", sh_size, &[0, 0, 1]), "its first section is not null"),
        (with_byte(56), "it has program headers"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("a.o", &object);
        for spec in ["b.toml", "b.json"] {
            assert_contains(
                &sandbox.attempt(&format!("probelf lift a.o -o {spec}")).stderr,
                expected,
            );
            sandbox.run(&format!("probelf emit {spec} -o b.o"));
            assert!(sandbox.read("b.o") == object, "{expected}");
        }
    }
}

#[test]
fn a_background_must_have_room_for_the_rest() {
    let top = "target = 'x86_64'\nexact = true\nbackground = [{ zeros = 66 }]\n";
    for (rest, expected) in [
        (
            "",
            "3:1: background: a background of 66 bytes has no room for the section headers: 64 at 64",
        ),
        (
            "item = [{ kind = 'section', name = 's', bytes = '010203' }]",
            "4:9: item[0]: a background of 66 bytes has no room for its contents: 3 at 64",
        ),
    ] {
        assert_eq!(crate::spec_errors::message("a.toml", format!("{top}{rest}")), expected);
    }
}
