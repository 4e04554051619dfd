//! The archives that `emit` writes, as archivers and linkers read them.

use serde_json::json;

use crate::support::{Sandbox, assert_contains};

const NAMES: [&str; 10] = [
    "plain",
    "é",
    "größe",
    "目标文件",
    "объект-с-длинным-именем",
    "#a b",
    " a b ",
    "thirteen-long",
    "fourteen--long",
    "Plain",
];

/// Writes `lib.a`, in which each member defines a function. Returns the list of members.
fn emit(sandbox: &Sandbox, target: &str) -> String {
    let object = |(number, name)| {
        let function = json!({"kind": "function", "name": format!("f{number}"), "code": "ret"});
        json!({"name": name, "item": [function]})
    };
    let objects = Vec::from_iter(NAMES.iter().enumerate().map(object));
    sandbox.write("lib.json", json!({"target": target, "object": objects}).to_string());
    sandbox.run("probelf emit lib.json -o lib.a");
    NAMES.map(|name| format!("{name}.o\n")).concat()
}

#[test]
#[ignore = "needs LLVM, binutils and mold; run `cargo xtask test`"]
fn any_member_name_is_listed_and_links() {
    let sandbox = Sandbox::new();
    let members = emit(&sandbox, "x86_64");
    for archiver in ["llvm-ar", "ar"] {
        assert_eq!(sandbox.run(&format!("{archiver} t lib.a")), members);
    }
    let wanted = String::from_iter((0..NAMES.len()).map(|number| format!(" -u f{number}")));
    for linker in ["ld.lld", "ld.bfd", "ld.gold", "mold -m elf_x86_64"] {
        sandbox.run(&format!("{linker} -shared{wanted} lib.a -o lib.so"));
        assert_eq!(sandbox.run("llvm-nm -D lib.so").matches(" T f").count(), NAMES.len());
    }
    assert_contains(&sandbox.run("probelf groups lib.a"), "lib.a(größe.o)");
}

#[test]
#[ignore = "needs LLVM; run `cargo xtask test`"]
fn objects_for_aix_get_its_format() {
    let sandbox = Sandbox::new();
    let members = emit(&sandbox, "powerpc64-ibm-aix");
    assert!(sandbox.read("lib.a").starts_with(b"<bigaf>\n"));
    assert_eq!(sandbox.run("llvm-ar t lib.a"), members);
    assert_contains(&sandbox.run("llvm-nm --print-armap lib.a"), "f2 in größe.o");
    sandbox.run("probelf check lib.a");
}
