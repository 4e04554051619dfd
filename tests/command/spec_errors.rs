//! Each mistake in a spec is reported with its line, column and key.

use crate::support::{Sandbox, assert_contains};

/// The message for a spec, without the file's name.
#[track_caller]
pub fn message(name: &str, spec: impl AsRef<[u8]>) -> String {
    let sandbox = Sandbox::new();
    sandbox.write(name, spec);
    let message = sandbox.refused(&format!("probelf emit {name} -o out.o"));
    assert!(!sandbox.path("out.o").exists());
    message.strip_prefix(&format!("error: {name}:")).unwrap().trim_end().to_owned()
}

/// Lines 1 to 5.
const FUNCTION: &str =
    "target = 'x86_64'\n[[item]]\nkind = 'function'\nname = 'f'\ncode = '90 c3'\n";

#[test]
fn mistakes_in_a_function() {
    for (keys, expected) in [
        ("comdt = true", "6:1: item[0].comdt: unknown key `comdt`; did you mean `comdat`?"),
        ("cfg_hash = 1", "6:1: item[0].cfg_hash: unknown key `cfg_hash`; did you mean `cfg-hash`?"),
        (
            "bytes = '00'",
            "6:1: item[0].bytes: `bytes` is a key of data, section items, not of function items",
        ),
        ("binding = 'week'", "6:11: item[0].binding: unknown value `week`; did you mean `weak`?"),
        ("align = -1", "6:9: item[0].align: -1 is not between 0 and 18446744073709551615"),
        (
            "align = 3",
            "6:1: item[0].align: function `f`: alignment 3 is not a power of two from 1 to 2147483648",
        ),
        ("cfg-hash = '12z'", "6:12: item[0].cfg-hash: `12z` is not a decimal or 0x number"),
        (
            "cfg-hash = 1.5",
            "6:12: item[0].cfg-hash: invalid type: floating point `1.5`, expected a 64-bit integer",
        ),
        ("comdat = ''", "6:1: item[0].comdat: function `f`: its group signature is empty"),
        ("padding = 'c'", "6:11: item[0].padding: `c` has an odd number of hex digits"),
        ("padding = '00 é'", "6:11: item[0].padding: `é` is not hex"),
        ("padding = '0x1234'", "6:11: item[0].padding: `0x1234` must be one byte, or have no 0x"),
        (
            "comdat = 'true'",
            "6:1: item[0].comdat: this would name a group `true`; leave out the quotes",
        ),
        (
            "section = '.data'",
            "6:1: item[0].section: function `f`: section `.data` is, by its name, for other things",
        ),
        (
            "section = '.pseudo_probe'",
            "6:1: item[0].section: function `f`: section `.pseudo_probe` is, by its name, for other things",
        ),
        (
            "relocations = [{ offset = 0, type = 14 }]",
            "6:16: item[0].relocations[0]: missing key `symbol` or `section`; `symbol = \"\"` means none",
        ),
        (
            "relocations = [{ offset = 0, type = 14, symbol = '.text.f' }]",
            "6:41: item[0].relocations[0].symbol: `.text.f` is a section; refer to it with `section`",
        ),
        (
            "counters = 1",
            "6:1: item[0].counters: function `f`: its counters need a CFG hash; add `cfg-hash`",
        ),
        ("probes = [{ index = 1 }]", "6:11: item[0].probes[0]: missing key `offset`"),
        (
            "cfg-hash = 1\nprobes = [\n  { index = 1, offset = 0 },\n  { index = 2, offset = 3 },\n]",
            "9:16: item[0].probes[1].offset: function `f`: a probe at offset 3 is outside its 2 bytes of code",
        ),
        (
            "cfg-hash = 1\nprobes = [{ index = 1, offset = 0, function = 'f', inlined-at = ['f:1', 'g:2'] }]",
            "7:11: item[0].probes[0]: function `f` has probes of `g`, which has no descriptor; give that a \
             `cfg-hash` or a descriptor item, or set `require-descriptors = false`",
        ),
        (
            "probes = [{ index = 1, offset = 0, inlined-at = ['f'] }]",
            "6:50: item[0].probes[0].inlined-at[0]: `f` is not a caller, a colon and a 32-bit call-site index, as in `foo:2`",
        ),
        (
            "relocations = [{ offset = 0, type = 'R_X86_64_PTL32' }]",
            "6:30: item[0].relocations[0].type: unknown relocation type `R_X86_64_PTL32`; did you mean `R_X86_64_PLT32`?",
        ),
        (
            "relocations = [{ offset = 0, type = 0, section = 'ff' }]",
            "6:40: item[0].relocations[0].section: unknown item or section `ff`; did you mean `f`?",
        ),
        (
            "symbols = [{ name = 'l', id = 'a' }, { name = 'l', id = 'b' }]\nrelocations = [{ offset = 0, type = 0, symbol = 'l' }]",
            "7:40: item[0].relocations[0].symbol: several items are called `l`; refer to one by its `id`",
        ),
        (
            "[[item]]\nkind = 'data'\nname = 'f'\nsize = 1",
            "8:1: item[1].name: data `f`: `f` is already defined",
        ),
        ("[[item]]\nkind = 'data'\nname = 'd'", "6:1: item[1]: missing key `bytes` or `size`"),
        (
            "[[item]]\nkind = 'section'\nname = 's'\nflags = 'az'",
            "9:1: item[1].flags: unknown flag `z`; the letters are awxMSoGTRe",
        ),
        (
            "[[item]]\nkind = 'section'\nname = 's'\ntype = 'SHT_NOBIT'",
            "9:1: item[1].type: unknown section type `SHT_NOBIT`; did you mean `SHT_NOBITS`?",
        ),
    ] {
        assert_eq!(message("bad.toml", format!("{FUNCTION}{keys}\n")), expected);
    }
}

#[test]
fn mistakes_in_json() {
    let item = |keys: &str| {
        format!(
            "{{\"target\": \"i686\", \"item\": [\n  {{\"kind\": \"data\", \"name\": \"é\", {keys}}}\n]}}"
        )
    };
    for (spec, expected) in [
        (item(r#""sise": 1"#), "2:33: item[0].sise: unknown key `sise`; did you mean `size`?"),
        (item(r#""size": true"#), "2:33: item[0].size: invalid type: boolean, expected an integer"),
        (
            item(r#""size": "0x100000000""#),
            "2:33: item[0].size: data `é`: its section size, 0x100000000, is too large for ELF32",
        ),
        (item(r#""size": 1, "size": 2"#), "2:3: item[0]: duplicate key `size`"),
        (item(r#""size": 1,"#), "2:43: invalid JSON: trailing comma"),
        (
            item(r#""size": 1, "symbols": [{"name": "a"}, {"name": "b", "binding": "week"}]"#),
            "2:85: item[0].symbols[1].binding: unknown value `week`; did you mean `weak`?",
        ),
        (item(r#""symbols": "a""#), "2:33: item[0].symbols: invalid type: string, expected a list"),
        (
            item(r#""comdat": []"#),
            "2:33: item[0].comdat: invalid type: list, expected true, false or a signature",
        ),
        (
            item(r#""size": 1, "binding": {"weak": null}"#),
            "2:44: item[0].binding: invalid type: table, expected a string",
        ),
        (
            item(r#""size": 1"#).replace(r#""data""#, r#"{"data": null}"#),
            "2:4: item[0].kind: invalid type: table, expected a string",
        ),
        (
            item(r#""size": 1, "relocations": [[0, 0, null, null, null, null, null]]"#),
            "2:60: item[0].relocations[0]: invalid type: list, expected a table",
        ),
        (String::new(), "1:1: invalid JSON: the text ends where a value should be"),
    ] {
        assert_eq!(message("bad.json", spec), expected);
    }
}

#[test]
fn mistakes_in_the_whole() {
    assert_eq!(message("a.toml", ""), "1:1: missing key `target`");
    assert_eq!(
        message("a.toml", "version = 2\nnew-key = 1"),
        "1:1: version: this probelf reads spec version 1, not version 2"
    );
    assert_contains(
        &message("a.toml", "\ntarget = 'vax'"),
        "2:1: target: unsupported target `vax`",
    );
    assert_contains(
        &message("a.toml", "target = 'arm'\ntarget = 'arm'"),
        "2:1: invalid TOML: duplicate key",
    );
    assert_contains(
        &message("a.toml", b"target = 'arm' # caf\xe9"),
        "1:21: this is not UTF-8 text",
    );
    assert_contains(&message("a.toml", "{\"target\": \"arm\"}"), "this looks like JSON");
    assert_contains(&message("a.toml", "\x7fELF"), "this is an ELF file, not a spec");
    assert_contains(
        &message("a.toml", format!("item = [{{ x = {}", "[".repeat(100_000))),
        "invalid TOML",
    );
    assert_contains(
        &message("a.json", format!("{{\"item\": {}", "[".repeat(100_000))),
        "invalid JSON",
    );
}

#[test]
fn nothing_may_be_defined_twice() {
    let long = format!("probes = [{}]\n", "{ index = 1, offset = 0 },".repeat(1000));
    for (keys, line, key) in [
        ("[item.override]\nsh-info = 1\n[item.override]\nsh-link = 1", 8, "override"),
        ("[item.override]\nsh-info = 1\n[[item.override]]\nsh-link = 1", 8, "override"),
        ("override.sh-info = 1\n[item.override]\nsh-link = 1", 7, "override"),
        ("override = { sh-info = 1 }\noverride.sh-link = 1", 7, "override"),
        ("override = { group = {}, group.sh-link = 1 }", 6, "group"),
        ("[override.symtab]\n[[item.symbols]]\nname = 's'\n[override.'symtab']", 9, "symtab"),
        (&format!("{long}[override]\n[[item.symbols]]\nname = 's'\n[[override]]"), 10, "override"),
    ] {
        let message = message("a.toml", format!("{FUNCTION}{keys}"));
        assert!(message.starts_with(&format!("{line}:")), "{message}");
        assert_contains(&message, &format!("invalid TOML: duplicate key `{key}`"));
    }
    for (keys, key) in [
        (r#""e-flags": 1, "e-flags": null"#, "e-flags"),
        (r#""e-flags": null, "e-flags": 1"#, "e-flags"),
        (r#""item": null, "item": []"#, "item"),
        (r#""override": {"e-flags": 1}, "override": {"e-entry": 1}"#, "override"),
        (r#""override": {"symtab": {}, "symtab": {}}"#, "symtab"),
    ] {
        let message = message("a.json", format!(r#"{{"target": "x86_64", {keys}}}"#));
        assert_contains(&message, &format!("duplicate key `{key}`"));
    }
}
