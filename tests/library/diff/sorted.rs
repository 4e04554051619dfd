//! The sorted form of golden, and the options that go with it.

use probelf::diff::{Diff, Options, bless, bless_with};
use probelf::groups::Dump;
use probelf::{Function, Object, ProbeNaming, Target};

use super::{compare_texts, loosely, text};
use crate::support::{assert_contains, objects_of, repository};

fn read(bytes: impl AsRef<[u8]>) -> Result<Dump, String> {
    Dump::read("x".as_ref(), bytes.as_ref()).map_err(|error| error.to_string())
}

fn with_attributes() -> Options {
    Options::default().attributes(true)
}

fn blessed(old: &str, actual: &Dump, options: Options) -> Result<Option<String>, String> {
    let new = bless_with("x".as_ref(), old.as_bytes(), actual, options);
    Ok(new.map_err(|error| error.to_string())?.map(|new| String::from_utf8(new).unwrap()))
}

fn golden_of(actual: &Dump) -> String {
    blessed("", actual, with_attributes()).unwrap().unwrap()
}

/// The groups of an object with a comdat function of each name.
fn functions(names: impl IntoIterator<Item: AsRef<str>>) -> Dump {
    let mut object = Object::new(Target::X86_64);
    for name in names {
        let mut function = Function::new(object.symbol(name.as_ref()).unwrap());
        function.comdat().cfg_hash(probelf::CfgHash(1)).code(&[0xc3]);
        object.add_function(function.probe(probelf::ProbeSite::block(1).at(0))).unwrap();
    }
    read(object.to_bytes().unwrap()).unwrap()
}

fn report(golden: &str, actual: &Dump) -> String {
    Diff::new(&read(golden).unwrap(), actual, with_attributes()).to_string()
}

#[test]
fn every_spec_equals_its_sorted_golden_however_that_is_saved() {
    let paths = repository("golden").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let specs = paths.filter(|path| path.extension().unwrap() == "toml");
    let objects = specs.flat_map(|path| {
        objects_of(&path, ProbeNaming::default()).into_iter().map(move |it| (path.clone(), it))
    });
    for (path, object) in objects {
        let actual = read(object).unwrap();
        let golden = golden_of(&actual);
        let utf16 = format!("\u{feff}{golden}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            golden.replace('\n', "\r\n"),
            golden.replace(' ', "\t\u{a0}"),
            golden.replace("\n\n", "\n# a remark\n"),
            format!("\u{feff}Groups of a file\n{golden}Thanks.\n"),
        ];
        for saved in texts.map(String::into_bytes).into_iter().chain([utf16]) {
            assert!(
                Diff::new(&read(saved).unwrap(), &actual, with_attributes()).is_empty(),
                "{path:?}"
            );
        }
        assert_eq!(blessed(&golden, &actual, Options::default()), Ok(None));
    }
}

#[test]
fn blessing_touches_only_the_groups_that_changed() {
    let name = |number: u32| format!("f{}", number * 7919 % 1000);
    let old = golden_of(&functions((0..200).map(name)));
    let actual = functions((8..208).rev().map(name));
    let new = bless("x".as_ref(), old.as_bytes(), &actual).unwrap().unwrap();
    let new = String::from_utf8(new).unwrap();
    let changed = Vec::from_iter((0..8).chain(200..208).map(name));
    let unchanged = |golden: &str| {
        let is_changed =
            |group: &&str| changed.iter().any(|name| group.contains(&format!("{name}\n")));
        Vec::from_iter(golden.split("\n\n").filter(|group| !is_changed(group)).map(str::to_owned))
    };
    assert_ne!(old, new);
    assert_eq!(unchanged(&old), unchanged(&new));
    assert_eq!(unchanged(&new).len(), 2 * 192 + 2);
}

#[test]
fn a_name_may_hold_anything() {
    let names =
        ["end", "a b", "x\ny", "\"\"", "#", "link=x", "\\x41", "é\u{a0}\u{2028}", "probelf-groups"];
    let actual = functions(names);
    assert_eq!(report(&golden_of(&actual), &actual), "");
}

#[test]
fn each_attribute_is_compared_but_only_on_request() {
    let actual = functions(["f"]);
    let golden = golden_of(&actual);
    for (from, to, change) in [
        (
            "=LG",
            "=LG+0x10000",
            "~ flags changed: `.pseudo_probe` in group `f` from LG+0x10000 to LG\n",
        ),
        (
            " link=.text.f",
            "",
            "~ link changed: `.pseudo_probe` in group `f` from none to `.text.f`\n",
        ),
        ("AXG align=16", "AXG align=4", "~ align changed: `.text.f` in group `f` from 4 to 16\n"),
        (
            "f type=PROGBITS",
            "f type=0x70",
            "~ type changed: `.text.f` in group `f` from 0x70 to PROGBITS\n",
        ),
        (
            "\nend",
            "ungrouped\nsection .pseudo_probe type=NOTE flags=none align=1 link=.text\nend",
            "- section missing: `.pseudo_probe`, linked to `.text`\n",
        ),
    ] {
        let golden = golden.replace(from, to);
        assert_eq!(report(&golden, &actual), change);
        assert!(Diff::new(&read(golden).unwrap(), &actual, Options::default()).is_empty());
    }
}

#[test]
fn a_golden_that_is_cut_or_mistyped_is_refused_with_its_line() {
    let golden = golden_of(&functions(["f"]));
    for length in 0..golden.len() - 1 {
        assert!(read(&golden[..length]).is_err(), "{length}");
    }
    for (from, to, message) in [
        ("groups 1", "groups 2", "x:1: expected `probelf-groups 1`"),
        (" attributes", "", "x:4: this has attributes, but the header does not say so"),
        ("comdat f", "comdta f", "x:6: expected `file NAME`"),
        (
            "comdat .pseudo_probe_desc_f\n",
            "",
            "x:3: the line that names this section's group is missing",
        ),
        ("flags=LG", "flags=LQ", "x:7: `LQ` is no value for `flags`"),
        (" flags=LG", "", "x:7: `flags=` is missing"),
        ("end\n", "end\ncomdat g\n", "x:11: this comes after `end`"),
    ] {
        assert_contains(&read(golden.replace(from, to)).unwrap_err(), message);
    }
}

#[test]
fn blessing_converts_a_dump_and_loses_no_text() {
    let (actual, sorted) = (functions(["f"]), Options::default().sorted(true));
    let old = format!("# Title\r\n{}# Footer\r\n", text("g: .text.g").replace('\n', "\r\n"));
    let new = blessed(&old, &actual, sorted).unwrap().unwrap();
    assert!(
        new.starts_with("# Title\r\nprobelf-groups 1\r\n") && new.ends_with("end\r\n# Footer\r\n")
    );
    let remarked = new.replace("comdat f", "# Why\r\ncomdat g");
    assert_contains(&blessed(&remarked, &actual, sorted).unwrap_err(), "x:7: blessing would lose");
    let checked = "# CHECK: There are no section groups in this file.\n";
    assert_contains(&blessed(checked, &actual, sorted).unwrap_err(), "FileCheck");
    let from_text = read(text("g: .text.g")).unwrap();
    assert_contains(&blessed("", &from_text, with_attributes()).unwrap_err(), "attributes");
}

#[test]
fn hashes_can_be_masked_and_a_masked_golden_stays_so() {
    let masking = Options::default().ignore_hashes(true);
    let [old, new] =
        ["1.llvm.2", "34.llvm.56"].map(|it| format!("f.__uniq.{it}: .text.f.__uniq.{it}"));
    assert_eq!(loosely(&old, &new).len(), 2);
    assert_eq!(compare_texts(&text(&old), &text(&new), masking), [""; 0]);
    assert_eq!(
        compare_texts(&text("f: .llvm.addrsig"), &text("f: .llvm.bddrsig"), masking).len(),
        1
    );

    let golden = blessed("", &read(text(&old)).unwrap(), masking.sorted(true)).unwrap().unwrap();
    assert_contains(&golden, "comdat f.__uniq.#.llvm.#\n");
    assert_eq!(blessed(&golden, &read(text(&new)).unwrap(), Options::default()), Ok(None));
}

#[test]
fn a_plain_group_is_called_so() {
    assert_eq!(
        loosely("f: .a; plain g: .b", "plain h: .c"),
        [
            "- group missing: [1] `f`, with `.a`",
            "- plain group missing: [3] `g`, with `.b`",
            "+ plain group added: [1] `h`, with `.c`"
        ]
    );
}
