//! Ways to write a spec that must all mean the same.

use crate::support::{Sandbox, repository};

fn emitted(name: &str, spec: impl AsRef<[u8]>) -> Vec<u8> {
    let sandbox = Sandbox::new();
    sandbox.write(name, spec);
    sandbox.run(&format!("probelf emit {name} -o out.o"));
    sandbox.read("out.o")
}

#[test]
fn as_editors_save_it() {
    for name in ["comdat-pair.toml", "plain-group.json"] {
        let clean = std::fs::read_to_string(repository("golden").join(name)).unwrap();
        let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
        let utf16 =
            |unit: fn(u16) -> [u8; 2]| windows.encode_utf16().flat_map(unit).collect::<Vec<_>>();
        for variant in [
            windows.clone().into(),
            utf16(u16::to_le_bytes),
            utf16(u16::to_be_bytes),
            clean.trim_end().into(),
        ] {
            assert!(emitted(&name.to_uppercase(), variant) == emitted(name, &clean));
        }
    }
}

#[test]
fn a_line_break_in_a_string_is_a_line_feed_however_it_is_saved() {
    let spellings = [
        r#""a\n\nb\n""#,
        "'''a\n\nb\n'''",
        "'''\r\na\r\n\r\nb\r\n'''",
        "\"\"\"\\u0061\r\n\r\nb\r\n\"\"\"",
    ];
    let item = "[[item]]\nkind = 'data'\nname = 'd'\nbytes = ";
    all_the_same(&format!("{item}[{{ string = @ }}]"), &spellings);
    all_the_same(&format!("{item}@"), &[r#"[{ string = """\r\n""" }]"#, "'0d 0a 00'"]);
}

#[track_caller]
pub fn all_the_same(template: &str, spellings: &[&str]) {
    let object = |spelling: &str| {
        emitted("a.toml", format!("target = 'x86_64'\n{}", template.replace('@', spelling)))
    };
    for spelling in &spellings[1..] {
        assert!(object(spelling) == object(spellings[0]), "{spelling}");
    }
}

const FUNCTION: &str = "[[item]]\nkind = 'function'\nname = 'f'\n";

#[test]
fn numbers_and_hex() {
    let hashes =
        ["-2", "'-2'", "'18446744073709551614'", "'0xFFFF_ffff_ffff_fffe'", "18446744073709551614"];
    all_the_same(&format!("{FUNCTION}code = ''\ncfg-hash = @"), &hashes);
    all_the_same(
        &format!("{FUNCTION}code = @"),
        &["'0fabC3'", "' 0f AB\tc3 '", "'''\n0fab\n  c3\n'''", "'0x0f 0xab 0xc3'"],
    );
}

#[test]
fn section_types() {
    all_the_same(
        "[[item]]\nkind = 'section'\nname = 's'\ntype = @",
        &["'SHT_NOBITS'", "'nobits'", "8", "'0x8'"],
    );
}

#[test]
fn thread_local_data() {
    let data = "[[item]]\nkind = 'data'\nname = 'd'\nsize = 4\n@";
    all_the_same(data, &["section = '.tbss.d'", "type = 'tls'"]);
}

#[test]
fn counters_of_a_function_with_an_id() {
    let keys = "id = 'g'\nbinding = 'local'\ncode = 'c3'\ncfg-hash = 1\ncounters = 1";
    let template =
        format!("{FUNCTION}{keys}\nrelocations = [{{ offset = 0, type = 0, symbol = '@' }}]");
    all_the_same(&template, &["__profc_f", "__profc_g"]);
    let endless = "__profc_".repeat(100_000);
    assert!(
        emitted("a.toml", format!("target = 'x86_64'\n{}", template.replace('@', &endless))).len()
            > endless.len()
    );
}

#[test]
fn references() {
    let relocation =
        format!("{FUNCTION}id = 'first'\ncode = '00000000'\nrelocations = [{{ offset = 0, @ }}]");
    all_the_same(
        &relocation,
        &["type = 2, symbol = 'f'", "type = 'R_X86_64_PC32', symbol = 'first', addend = 0"],
    );
    all_the_same(
        &relocation,
        &[
            "type = 2, section = 'f'",
            "type = 2, section = 'first'",
            "type = 2, section = '.text.f'",
        ],
    );
    let probe =
        format!("{FUNCTION}code = 'c3'\ncfg-hash = 1\nprobes = [{{ index = 1, offset = 0@ }}]");
    let by_guid = format!(", function = '#{}'", probelf::Guid::of("f"));
    all_the_same(
        &probe,
        &["", ", function = 'f', inlined-at = [], discriminator = 0, type = 'block'", &by_guid],
    );
}

#[test]
fn items_that_spell_out_what_is_implied() {
    let text = "[[item]]\nkind = 'section'\nname = '.text'\nalign = 4\n";
    let descriptor = "[[item]]\nkind = 'descriptor'\nname = 'f'\ncfg-hash = 1\n";
    let stack = "[[item]]\nkind = 'section'\nname = '.note.GNU-stack'\n";
    let groups = |items: &str| {
        let sandbox = Sandbox::new();
        sandbox.emit(
            "a",
            &format!(
                "target = 'x86_64'\n{FUNCTION}code = 'c3'\nsection = '.text'\ncfg-hash = 1\n{items}"
            ),
        );
        sandbox.run("probelf lift a.o")
    };
    assert_eq!(groups(""), groups(&[text, descriptor, stack].concat()));
}

#[test]
fn a_long_spec_whose_strings_look_like_headings() {
    let items = |quote: fn(usize) -> String| {
        let item =
            |number| format!("[[item]]\nkind = 'data'\nsize = 1\nname = {}\n", quote(number));
        (0..1000).map(item).collect::<String>()
    };
    let escaped = items(|number| format!("\"a\\n[[item]]\\n{number}\""));
    all_the_same("@", &[&escaped, &items(|number| format!("'''a\n[[item]]\n{number}'''"))]);
}

#[test]
fn toml_in_any_shape() {
    let tables =
        format!("{FUNCTION}code = 'c3'\ncfg-hash = 1\n[[item.probes]]\nindex = 1\noffset = 0\n");
    let inline = "item = [{ kind = 'function', name = 'f', code = 'c3', cfg-hash = 1, probes = [{ index = 1, offset = 0 }] }]";
    all_the_same(
        "@",
        &[&tables, inline, &tables.replace("[[item]]", "  [[ \"item\" ]] # [[item]]")],
    );
}

/// Stored profiles hold these names, so they must come out the same in every release.
#[test]
fn the_default_unit_name_never_changes() {
    let sandbox = Sandbox::new();
    let local = r#"{ kind = "function", name = "a", binding = "local", code = "c3", cfg-hash = 1, counters = 1 }"#;
    let globals = r#"{ kind = "function", name = "b", code = "c3" }, { kind = "function", name = "c", code = "c3" }"#;
    for (others, name) in [(globals, "unit-eada62f947bea530:a"), ("", "unit-ee88464e5ae972ae:a")] {
        sandbox.emit("unit", &format!("target = 'x86_64'\nitem = [{local}, {others}]"));
        assert!(String::from_utf8_lossy(&sandbox.read("unit.o")).contains(name), "{name}");
    }
}
