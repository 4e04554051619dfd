//! GNU properties and LLVM's section types, as LLVM writes and reads them.

use crate::support::{Sandbox, assert_contains};

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn properties_are_clangs_and_lift_again() {
    let sandbox = Sandbox::new();
    sandbox.write("one.c", "int one(void) { return 1; }");
    for (target, flag, properties) in [
        ("x86_64", "-fcf-protection=full", r#""ibt", "shstk""#),
        ("x86_64", "-fcf-protection=return", r#""shstk""#),
        ("i686", "-fcf-protection=branch", r#""ibt""#),
        ("aarch64", "-mbranch-protection=standard", r#""bti", "pac", "gcs""#),
        ("aarch64_be", "-mbranch-protection=pac-ret", r#""pac""#),
    ] {
        sandbox.run(&format!("clang --target={target}-linux {flag} -c one.c"));
        sandbox.emit("ours", &format!("target = '{target}'\nproperties = [{properties}]"));
        let [ours, clangs] = ["ours.o", "one.o"].map(|object| {
            let headers = sandbox.run(&format!("llvm-readelf -S {object}"));
            let header = headers.lines().find(|it| it.contains(".note.gnu.property")).unwrap();
            let mut fields = Vec::from_iter(header.split_whitespace().map(str::to_owned));
            fields.remove(5); // Its offset in the file.
            (fields, sandbox.run(&format!("llvm-readelf -x .note.gnu.property {object}")))
        });
        assert_eq!(ours, clangs, "{target} {flag}");
        let lifted = super::lifted(&sandbox, "one.o").replace("\n  ", "").replace(",\"", ", \"");
        assert_contains(&lifted, &format!("properties = [{properties},"));
        assert!(!lifted.contains(".note.gnu.property"), "{lifted}");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn every_llvm_section_type_that_llvm_readelf_names_has_that_name() {
    let sandbox = Sandbox::new();
    let spec = |types: &[String]| {
        let item = |kind| format!("{{ kind = 'section', name = '.s', type = '{kind}' }}");
        format!("target = 'x86_64'\nitem = [{}]", Vec::from_iter(types.iter().map(item)).join(", "))
    };
    let names = |object: &str| {
        let listing = sandbox.run(&format!("llvm-readelf -SW {object}"));
        let words = listing.split_whitespace().filter(|it| it.starts_with("LLVM_"));
        Vec::from_iter(words.map(|it| format!("SHT_{it}")))
    };
    sandbox.emit(
        "numbers",
        &spec(&Vec::from_iter((0x6fff_4c00..0x6fff_4c40).map(|it| it.to_string()))),
    );
    let known = names("numbers.o");
    sandbox.emit("names", &spec(&known));
    assert_eq!((known.len(), &known), (14, &names("names.o")));
    let lifted = super::lifted(&sandbox, "names.o");
    known.iter().for_each(|name| assert_contains(&lifted, &format!("\"{name}\"")));
}
