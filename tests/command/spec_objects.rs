//! Specs of several objects, and where `emit` puts them.

use crate::spec_errors::message;
use crate::support::{Sandbox, assert_contains};

const ITEM: &str = "kind = 'function'\nname = 'f'\ncode = 'ret'\n";

fn with_two_objects() -> Sandbox {
    let sandbox = Sandbox::new();
    let (a, b) = ("[[object]]\nname = 'a'", "[[object]]\nname = 'b.o'\ntarget = 'arm'");
    let item = format!("[[object.item]]\n{ITEM}");
    sandbox
        .write("two.toml", format!("target = 'i686'\ngnu-stack = false\n{a}\n{item}{b}\n{item}"));
    for target in ["i686", "arm"] {
        sandbox.emit(target, &format!("target = '{target}'\ngnu-stack = false\n[[item]]\n{ITEM}"));
    }
    sandbox
}

#[test]
fn each_object_inherits_the_keys_that_it_does_not_set() {
    let sandbox = with_two_objects();
    sandbox.run("probelf emit two.toml -o new/folder");
    assert!(sandbox.read("new/folder/a.o") == sandbox.read("i686.o"));
    assert!(sandbox.read("new/folder/b.o") == sandbox.read("arm.o"));
    for choice in ["--object b", "--object b.o", "--object a --target arm"] {
        sandbox.run(&format!("probelf emit two.toml {choice} -o one"));
        assert!(sandbox.read("one") == sandbox.read("arm.o"), "{choice}");
    }
}

#[test]
fn an_archive_holds_the_objects_in_order() {
    let sandbox = with_two_objects();
    sandbox.run("probelf emit two.toml -o two.a");
    let bytes = sandbox.read("two.a");
    let archive = object::read::archive::ArchiveFile::parse(&*bytes).unwrap();
    let members = archive.members().map(Result::unwrap);
    let members: Vec<_> =
        members.map(|it| (it.name(), it.data(&*bytes).unwrap().to_vec())).collect();
    assert!(members == [(&b"a.o"[..], sandbox.read("i686.o")), (b"b.o", sandbox.read("arm.o"))]);
    assert_eq!(archive.symbols().unwrap().unwrap().count(), 2);
}

#[test]
fn a_spec_without_a_list_of_objects_makes_no_archive_or_folder() {
    let sandbox = with_two_objects();
    let outcome = sandbox.attempt("probelf emit arm.toml -o one.a");
    assert_contains(&outcome.stderr, "warning: one.a is an object and not an archive");
    assert!(outcome.code == Some(0) && sandbox.read("one.a") == sandbox.read("arm.o"));
    assert_contains(&sandbox.refused("probelf emit arm.toml -o new/"), "new/ is a folder");
}

#[test]
fn nothing_is_written_unless_all_can_be() {
    let sandbox = with_two_objects();
    for (arguments, expected) in [
        ("-o x.o", "two.toml: the spec has 2 objects; choose one with --object"),
        ("-o -", "the spec has 2 objects"),
        ("--object c -o x.o", "object: unknown object `c`; expected one of a, b"),
        ("--target vax -o out", "error: --target: unsupported target `vax`"),
        ("-o arm.toml", "cannot make the folder arm.toml"),
    ] {
        assert_contains(&sandbox.refused(&format!("probelf emit two.toml {arguments}")), expected);
    }
    assert!(!sandbox.path("x.o").exists() && !sandbox.path("out").exists());

    std::fs::create_dir_all(sandbox.path("out/b.o")).unwrap();
    assert_contains(&sandbox.refused("probelf emit two.toml -o out"), "cannot write out/b.o");
    assert!(!sandbox.path("out/a.o").exists());
    assert_contains(
        &sandbox.refused("probelf emit arm.toml --object a -o x.o"),
        "no `object` list",
    );
}

#[test]
fn mistakes_among_objects() {
    for (rest, expected) in [
        ("name = 'a'", "5:1: object[1].name: another object is called `a`"),
        (
            "name = '../b'",
            "5:1: object[1].name: `../b` will not do: it names a file, so it is not empty, and has no slash or control character",
        ),
        ("", "4:1: object[1]: missing key `name`"),
        (
            "name = 'b'\n[[item]]\nkind = 'data'",
            "6:1: item: with several objects, each lists its own items, as `[[object.item]]`",
        ),
        (
            "name = 'b'\n[[object.item]]\nkind = 'data'\nname = 'd'",
            "6:1: object[1].item[0]: missing key `bytes` or `size`",
        ),
    ] {
        let spec = format!("target = 'arm'\n[[object]]\nname = 'a'\n[[object]]\n{rest}");
        assert_eq!(message("a.toml", spec), expected);
    }
    assert_eq!(
        message("a.toml", "\ntarget = 'vax'\n[[object]]\nname = 'a'")
            .split(": ")
            .take(2)
            .collect::<Vec<_>>(),
        ["2:1", "target"]
    );
}

#[test]
fn an_object_with_an_unreadable_name_still_goes_in_an_archive() {
    let sandbox = Sandbox::new();
    let broken = "[[object.item]]\nkind = 'symbol'\nname = 'g'\nvalue = 1\noverride.st-name = 9999";
    sandbox.write(
        "a.toml",
        format!("target = 'arm'\n[[object]]\nname = 'a'\n[[object.item]]\n{ITEM}{broken}"),
    );
    sandbox.run("probelf emit a.toml -o a.a");
    let bytes = sandbox.read("a.a");
    let archive = object::read::archive::ArchiveFile::parse(&*bytes).unwrap();
    let names = archive.symbols().unwrap().unwrap().map(|symbol| symbol.unwrap().name());
    assert_eq!(Vec::from_iter(names), [b"f"]);
}

#[test]
fn the_syntax_of_objects_that_are_not_chosen_is_checked() {
    let sandbox = Sandbox::new();
    let items = format!("[[object.item]]\n{ITEM}").repeat(1000);
    for mistake in ["name = 'again'", "size = 1979-13-45", "size = 01"] {
        let objects = format!("[[object]]\nname = 'a'\n[[object]]\nname = 'b'\n{items}{mistake}");
        sandbox.write("a.toml", format!("target = 'arm'\n{objects}"));
        assert_contains(&sandbox.refused("probelf emit a.toml --object a -o a.o"), "a.toml:4006:");
    }
    let objects =
        format!("[[object]]\nname = 'a'\n[[object]]\nname = 'b'\n[[object.item]]\n{ITEM}");
    sandbox
        .write("a.toml", format!("target = 'arm'\n{objects}[[object.item.probes]]\nindex = = 1"));
    assert_contains(&sandbox.refused("probelf emit a.toml --object a -o a.o"), "a.toml:11:");
}
