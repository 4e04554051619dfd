//! Pieces, against the same objects with every offset counted, and the mistakes that they allow.

use crate::spec_errors::message;
use crate::spec_forms::all_the_same;
use crate::support::{Sandbox, assert_contains};

const FUNCTION: &str = "[[item]]\nkind = 'function'\nname = 'f'\n";
const DATA: &str = "[[item]]\nkind = 'data'\nname = 'd'\n";

#[test]
fn code_in_pieces_is_code_with_counted_offsets() {
    let pieces = "code = [{ probe = 1 }, 'nop', { label = 'l', binding = 'weak', size = 2 }, \
                  { probe = 2, type = 'direct-call' }, { call = 'g', addend = 1 }, '''\n50 # push\n58''', \
                  { probe = 3, function = 'f', inlined-at = ['f:2'] }, { align = 4 }, { return = -2 }, 'trap']";
    let counted = "code = '90 e800000000 5058 b8feffffff c3 0f0b'\n\
                   symbols = [{ name = 'l', offset = 1, binding = 'weak', size = 2 }]\n\
                   relocations = [{ offset = 2, type = 'R_X86_64_PLT32', symbol = 'g', addend = -3 }]\n\
                   probes = [{ index = 1, offset = 0 }, { index = 2, offset = 1, type = 'direct-call' }, \
                   { index = 3, offset = 8, function = 'f', inlined-at = ['f:2'] }]";
    all_the_same(&format!("{FUNCTION}cfg-hash = 1\n@"), &[pieces, counted]);
    all_the_same(&format!("{FUNCTION}code = @"), &["'c3'", "'ret'", "['ret']", "'c3 # ret'"]);
    all_the_same(&format!("{FUNCTION}code = @"), &["['ret', { align = 4 }]", "'c3 909090'"]);
}

#[test]
fn data_in_pieces_is_data_with_counted_offsets() {
    let pieces = "bytes = [{ string = 'é' }, { align = 8 }, { address = 'g', addend = 3 }, { zeros = 5000 }, '01', { zeros = 5000 }]";
    let zeros = "00".repeat(5000);
    let counted = format!(
        "bytes = 'c3a900 0000000000 0000000000000000 {zeros} 01 {zeros}'\nalign = 8\n\
         relocations = [{{ offset = 8, type = 'R_X86_64_64', symbol = 'g', addend = 3 }}]"
    );
    all_the_same(&format!("{DATA}@"), &[pieces, &counted]);
}

#[test]
fn a_list_too_long_to_hold_means_the_same() {
    let many = |piece: &str| piece.repeat(3000);
    let probes: String =
        (0..3000).map(|at| format!("[[item.probes]]\nindex = 1\noffset = {at}\n")).collect();
    let pieces = format!("code = [{}]", many("{ probe = 1 }, 'nop',\n"));
    let counted = format!("code = '{}'\n{probes}", many("90"));
    all_the_same(&format!("{FUNCTION}cfg-hash = 1\n@"), &[&pieces, &counted]);

    let bad = format!(
        "target = 'arm'\n{FUNCTION}code = [\n{}{{ prob = 1 }}]",
        many("  { zeros = 1 },\n")
    );
    assert_eq!(
        message("a.toml", bad),
        "3006:3: item[0].code[3000].prob: unknown key `prob`; did you mean `probe`?"
    );
}

#[test]
fn a_long_list_in_json_means_the_same_and_has_its_mistakes_found() {
    use probelf::spec::{Format, Spec};
    let built = |code: &str, last: &str| {
        let item = |name, code| format!(r#"{{"kind":"function","name":"{name}","code":{code}}}"#);
        let items = [item("a", r#"["ret"]"#), item("b", code), item("c", last)].join(",\n");
        let text = format!(r#"{{"target":"x86_64","item":[{items}]}}"#);
        Spec::new(text.as_bytes(), Format::Json).build().map(|it| it.to_bytes().unwrap())
    };
    let (long, hex) = (format!("{:?}", ["nop"; 300]), format!("{:?}", "90".repeat(300)));
    assert!(built(&long, &long).unwrap() == built(&hex, &hex).unwrap());
    let error = built(&long, &long.replace(']', r#", {"cal": "a"}]"#)).unwrap_err();
    assert_eq!((error.line(), error.key()), (3, "item[2].code[300].cal"));
}

#[test]
fn a_second_thread_gives_the_same_object_or_the_same_first_mistake() {
    use probelf::spec::{Format, Spec};
    // Each item takes four lines. Three of the specs have a top-level key after the items.
    let with_headings = "[[item]]\nkind = 'function'\nname = 'f#'\ncode = [{ jump = 'f0' }]\n";
    let inline = "{\nkind = 'function',\nname = 'f#',\ncode = [{ jump = 'f0' }] },\n";
    let json = "{\n'kind': 'function',\n'name': 'f#',\n'code': [{ 'jump': 'f0' }] },\n";
    let last = "{ 'kind': 'symbol', 'name': 's' }], 'e-flags': 0 }";
    for (format, start, item, id, end) in [
        (Format::Toml, "target = 'arm'\n", with_headings, "\nid = 'g'", ""),
        (
            Format::Toml,
            "target = 'arm'\n",
            with_headings,
            "\nid = 'g'",
            "[override]\ne-version = 2",
        ),
        (Format::Toml, "target = 'arm'\nitem = [", inline, ", id = 'g'", "]\ne-flags = 0"),
        (Format::Toml, "target = 'arm'\nitem = [", inline, ", id = 'g'", "]"),
        (Format::Json, "{ 'target': 'arm',\n'item': [", json, ", 'id': 'g'", last),
    ] {
        let items = (0..3000).map(|number| item.replace('#', &number.to_string()));
        let good = format!("{start}{}{end}", String::from_iter(items));
        let early = good.replace("'f1500'", "'f1'");
        let late = |text: &str| text.replace("'f1501'", "]");
        let reads_twice = good.replace("'f2000'", &format!("'f'{id}"));
        // A key after an inline list could excuse a bad item, so its syntax is checked first.
        let first = if item == with_headings { 6004 } else { 6008 };
        for (text, line) in
            [(late(&early), first), (late(&good), 6008), (reads_twice, 0), (good, 0)]
        {
            let text = text.replace('\'', "\"");
            let [one, two] = [1, 2].map(|threads| {
                Spec::new(text.as_bytes(), format)
                    .threads(threads.try_into().unwrap())
                    .build()
                    .map(|it| it.to_bytes().unwrap())
            });
            assert!(one == two);
            let error = one.err();
            assert_eq!(error.as_ref().map_or(0, |it| it.line()), line, "{error:?}");
        }
    }
}

#[test]
fn the_order_of_items_does_not_matter_to_a_reference() {
    let items = [
        "{ kind = 'symbol', name = 'a', alias-of = 'b' }",
        "{ kind = 'symbol', name = 'b', alias-of = 'inner' }",
        "{ kind = 'function', name = 'f', section = 's', code = [{ jump = 'a' }, { label = 'l', id = 'inner' }] }",
        "{ kind = 'section', name = '.mine', id = 's', flags = 'ax' }",
        "{ kind = 'section', name = '.about', link = 'f', bytes = [{ address = 'inner' }] }",
    ];
    let sandbox = Sandbox::new();
    let mut meanings = (0..20).map(|seed| {
        let mut items = items;
        fastrand::Rng::with_seed(seed).shuffle(&mut items);
        sandbox.emit("a", &format!("target = 'x86_64'\nitem = [{}]", items.join(", ")));
        crate::support::snapshot::of(
            &sandbox.read("a.o"),
            crate::support::snapshot::Identify::ByName,
        )
    });
    let first = meanings.next().unwrap();
    assert_contains(&first, "`a` [0].mine+5");
    meanings.for_each(|other| assert_eq!(other, first));
}

#[test]
fn keys_that_follow_the_items_count() {
    let sandbox = Sandbox::new();
    let item =
        r#""item": [{"kind": "function", "name": "f", "code": [{"probe": 1}, {"jump": "g"}]}]"#;
    let (target, others) =
        (r#""target": "arm""#, r#""require-descriptors": false, "relocation-format": "rela""#);
    let objects =
        [[target, others, item], [target, item, others], [item, others, target]].map(|keys| {
            sandbox.write("a.json", format!("{{{}}}", keys.join(", ")));
            sandbox.run("probelf emit a.json -o a.o");
            sandbox.read("a.o")
        });
    assert!(objects[0] == objects[1] && objects[0] == objects[2]);

    let (function, probe) = (
        format!("{FUNCTION}code = 'c3'\ncfg-hash = 1\n"),
        "[[item.probes]]\nindex = 1\noffset = 0\n",
    );
    let significant = "[[address-significant]]\nsymbol = 'f'\n";
    let orders = [
        [significant, &function, probe],
        [&function, significant, probe],
        [&function, probe, significant],
    ];
    all_the_same("@", &orders.map(|parts| parts.concat()).each_ref().map(String::as_str));
}

#[test]
fn mistakes_in_pieces() {
    for (keys, expected) in [
        (
            "code = [{ cal = 'g' }]",
            "5:11: item[0].code[0].cal: unknown key `cal`; did you mean `call`?",
        ),
        (
            "code = [{ addend = 1 }]",
            "5:9: item[0].code[0]: a piece needs one of the keys call, jump, return, probe, label, address, string, zeros, align, relocation, address-of, u8, u16, u32, u64, uleb128, sleb128",
        ),
        (
            "code = [{ call = 'g', jump = 'g' }]",
            "5:23: item[0].code[0].jump: a `call` piece takes no `jump`",
        ),
        (
            "code = ['nop', 'rte']",
            "5:16: item[0].code[1]: unknown instruction or hex `rte`; did you mean `ret`?",
        ),
        (
            "code = 'nop ret'",
            "5:8: item[0].code: `nop` must be a string by itself, as in [\"90\", \"nop\"]",
        ),
        (
            "code = [195]",
            "5:9: item[0].code[0]: invalid type: integer, expected a string of hex digits, or a table",
        ),
        (
            "code = [{ return = 5000 }]",
            "5:11: item[0].code[0].return: it must be between -2048 and 2047",
        ),
        (
            "code = [{ probe = 1, type = 'call' }]",
            "5:29: item[0].code[0].type: unknown value `call`; did you mean `direct-call`?",
        ),
        (
            "code = [{ label = 'l' }, { label = 'l' }]",
            "5:28: item[0].code[1].label: function `f`: `l` is already defined",
        ),
        (
            "code = [{ jump = '.text.f' }]",
            "5:11: item[0].code[0].jump: `.text.f` is a section; put a label in it, and refer to that",
        ),
        (
            "code = [{ zeros = 0xffff_ffff_ffff }]",
            "5:11: item[0].code[0].zeros: it takes the object past the limit of 134217728 bytes of padding and stored zeros",
        ),
        (
            "code = ''\npadding = [{ probe = 1 }]",
            "6:14: item[0].padding[0].probe: only a function's `code` has probes in place",
        ),
        (
            "code = [{ call = 'g' }]\nrelocations = [{ offset = 9, type = 1, symbol = 'g' }]",
            "6:18: item[0].relocations[0].offset: function `f`: a relocation at offset 9 reaches outside its 5 bytes",
        ),
        (
            "code = ['nop', { probe = 1 }]",
            "5:16: item[0].code[1]: function `f` has probes of `f`, which has no descriptor; give that a `cfg-hash` or a descriptor item, or set `require-descriptors = false`",
        ),
        (
            "code = ''\n[[item]]\nkind = 'symbol'\nname = 'a'\nalias-of = 'a'",
            "9:1: item[1].alias-of: it leads to aliases that name one another",
        ),
        (
            "code = ''\nsection = 's'\n[[item]]\nkind = 'section'\nname = 'x'\nid = 's'\nflags = 'z'",
            "11:1: item[1].flags: unknown flag `z`; the letters are awxMSoGTRe",
        ),
    ] {
        assert_eq!(message("bad.toml", format!("target = 'x86_64'\n{FUNCTION}{keys}\n")), expected);
    }
}

#[test]
fn integers_and_relocations_in_place_are_counted_ones() {
    let pieces = "bytes = [{ u16 = -2 }, { relocation = 'R_X86_64_32', section = 'd', addend = 1 }, { u32 = 0 }, \
                  { label = 'a-1' }, { uleb128 = 'b - a-1' }, { zeros = 127 }, { label = 'b' }, { sleb128 = 'd-b', addend = 1 }]";
    let counted = format!(
        "bytes = 'feff 00000000 8101 {} fa7e'\n\
         symbols = [{{ name = 'a-1', offset = 6 }}, {{ name = 'b', offset = 135 }}]\n\
         relocations = [{{ offset = 2, type = 'R_X86_64_32', section = 'd', addend = 1 }}]",
        "00".repeat(127)
    );
    all_the_same(&format!("{DATA}@"), &[pieces, &counted]);
}

#[test]
fn a_listed_offset_counts_the_real_size_of_a_distance() {
    let rest = "symbols = [{ name = 'end', offset = 202 }]";
    let forms = ["[{ uleb128 = 'end - d' }, { zeros = 200 }]", "['ca01', { zeros = 200 }]"];
    all_the_same(&format!("{DATA}{rest}\nbytes = @"), &forms);
}

#[test]
fn distances_that_keep_making_one_another_grow_are_refused() {
    // Each spans the next field and 126 zeros. The last is too long for one byte from the start.
    let chain = |count: usize| {
        let link = |at| {
            format!(
                "{{ uleb128 = 'l{} - l{at}' }}, {{ label = 'l{at}' }}, {{ zeros = 126 }}, ",
                at + 1
            )
        };
        let links = String::from_iter((0..count).map(link));
        format!("target = 'x86_64'\n{DATA}bytes = [{links}{{ u16 = 0 }}, {{ label = 'l{count}' }}]")
    };
    Sandbox::new().emit("short", &chain(15));
    assert_contains(
        &message("long.toml", chain(16)),
        "bytes[0].uleb128: its size still changes after the limit of 16 rounds",
    );
}

#[test]
fn mistakes_in_integers_addresses_and_unwind_entries() {
    let other = "\n[[item]]\nkind = 'data'\nname = 'd'\nsize = 1";
    for (keys, expected) in [
        ("code = [{ u8 = 256 }]", "5:11: item[0].code[0].u8: 256 does not fit in u8"),
        ("code = [{ uleb128 = -1 }]", "5:11: item[0].code[0].uleb128: -1 does not fit in uleb128"),
        (
            "code = [{ u32 = 'end – f' }]",
            "5:17: item[0].code[0].u32: `end – f` is neither a number nor two names with one `-` between them, as in \"end - start\"",
        ),
        (
            "code = [{ u32 = 'end - f' }]",
            "5:11: item[0].code[0].u32: the distance from `f` to `end` is not known, since no section of this object defines `end`",
        ),
        (
            &format!("code = [{{ u8 = 'd - f' }}]{other}"),
            "5:11: item[0].code[0].u8: the distance from `f` to `d` is not known, since they are in different sections",
        ),
        (
            "code = [{ u8 = 'e - f' }, { zeros = 255 }, { label = 'e' }]",
            "5:11: item[0].code[0].u8: the distance from `f` to `e` is 256, which does not fit in u8",
        ),
        (
            "code = [{ uleb128 = 'f - e' }, { label = 'e' }]",
            "5:11: item[0].code[0].uleb128: the distance from `e` to `f` is -1, which does not fit in uleb128",
        ),
        (
            "code = [{ relocation = 'R_X86_64_PC3', symbol = 'g' }]",
            "5:11: item[0].code[0].relocation: unknown relocation type `R_X86_64_PC3`; did you mean `R_X86_64_PC32`?",
        ),
        (
            "code = [{ relocation = 'R_X86_64_64', symbol = 'g' }, { u32 = 0 }]",
            "5:11: item[0].code[0].relocation: function `f`: a relocation at offset 0 reaches outside its 4 bytes",
        ),
        (
            "code = [{ address-of = 'g', via = 'got', addend = 1 }]",
            "5:11: item[0].code[0].address-of: an access through the global offset table takes no addend",
        ),
        (
            "code = [{ call = 'g', via = 'got' }]",
            "5:23: item[0].code[0].via: a `call` piece takes no `via`",
        ),
        (
            "code = 'ret'\nunwind = { lsda = 't' }",
            "6:12: item[0].unwind.lsda: function `f`: it needs `t` to be defined in this object, by a data item or a label",
        ),
        (
            "code = 'ret'\nunwind.personalty = 'p'",
            "6:8: item[0].unwind.personalty: unknown key `personalty`; did you mean `personality`?",
        ),
    ] {
        assert_eq!(message("bad.toml", format!("target = 'x86_64'\n{FUNCTION}{keys}\n")), expected);
    }
    assert_eq!(
        message("bad.toml", "target = 'x86_64'\nproperties = ['ibt', 'bti']"),
        "2:22: properties[1]: the property `bti` is only for AArch64"
    );
    let relaxed = |keys| message("bad.toml", format!("target = 'riscv64'\n{FUNCTION}{keys}"));
    assert_contains(
        &relaxed("code = [{ call = 'f', relax = true }]\nunwind.rules = '41'"),
        "item[0].unwind.rules: function `f`: its unwind rules would be wrong once",
    );
    assert_contains(
        &relaxed(
            "code = [{ call = 'f', relax = true }, { label = 'a' }, { align = 8 }, { label = 'b' }, { sleb128 = 'a - b' }]",
        ),
        "may change its sign when the linker shortens the code",
    );
}

#[test]
fn mistakes_in_overrides() {
    for (keys, expected) in [
        (
            "override.sh_link = 1",
            "6:10: item[0].override.sh_link: unknown key `sh_link`; did you mean `sh-link`?",
        ),
        (
            "override.sh-link = 1\noverride.st-info = 256",
            "7:10: item[0].override.st-info: 0x100 does not fit in the field's 8 bits",
        ),
        (
            "override.sh-link = 1\noverride.sh-link = 2",
            "7:1: invalid TOML: duplicate key `override`",
        ),
        (
            "override.group-flags = 3",
            "6:10: item[0].override.group-flags: there is no `group` section here",
        ),
        (
            "[item.override.probes]\nsh-link = 0",
            "7:1: item[0].override.probes.sh-link: there is no `probes` section here",
        ),
        (
            "override = { e-type = 1 }",
            "6:14: item[0].override.e-type: this belongs in the top-level `override`",
        ),
        (
            "symbols = [{ name = 'l', override.sh-type = 1 }]",
            "6:35: item[0].symbols[0].override.sh-type: `sh-type` is a field of a section's header, and this is not one",
        ),
        (
            "[override]\nsh-link = 1",
            "7:1: override.sh-link: this belongs in the `override` of an item",
        ),
    ] {
        assert_eq!(
            message("bad.toml", format!("target = 'x86_64'\n{FUNCTION}code = 'ret'\n{keys}\n")),
            expected
        );
    }
}

#[test]
fn mistakes_in_an_exact_spec() {
    let section = "[[item]]\nkind = 'section'\nname = ";
    for (rest, expected) in [
        (FUNCTION.to_owned(), "4:1: item[0].kind: an exact spec has only section items"),
        (
            format!("{section}'.a'\nlink = '.b'"),
            "6:1: item[0].link: unknown section `.b`; did you mean `.a`?",
        ),
        (
            format!("{section}'.a'\nbytes = [{{ call = 'f' }}]"),
            "6:12: item[0].bytes[0].call: an exact spec has only hex, numbers, `string`, `zeros` and `align`",
        ),
        (
            format!("{section}'.a'\nsize = 0x1_0000_0000"),
            "6:1: item[0].size: it takes the object past the limit of 134217728 bytes of padding and stored zeros",
        ),
        (
            format!("{section}'.rel.a'\nrelocations = [{{ offset = 0, type = 256 }}]"),
            "6:30: item[0].relocations[0].type: 0x100 does not fit in the field's 8 bits",
        ),
    ] {
        assert_eq!(message("bad.toml", format!("target = 'i686'\nexact = true\n{rest}")), expected);
    }
    assert_eq!(
        message("a.toml", "target = 'elf32-big'\nexact = true"),
        "1:1: missing key `e-machine`"
    );
}
