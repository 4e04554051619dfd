//! Real section indices that collide with the reserved ones, from 0xff00 to 0xffff.

use probelf::{CfgHash, Data, Function, Object, Probe, Relocation, Section, SectionRef, Target};

use crate::support::{Sandbox, assert_contains};

/// An object of exactly `count` sections, not counting `.symtab_shndx`. Its last few hold a
/// program that exits with 42 only if every symbol is found in its own section.
fn program(count: usize) -> Vec<u8> {
    const OTHER_SECTIONS: usize = 19;
    let target = Target::X86_64;
    let (pc32, plt32) =
        (probelf::RelocationType::X86_64_PC32, probelf::RelocationType::X86_64_PLT32);
    let mut object = Object::new(target);
    for _ in 0..count - OTHER_SECTIONS {
        object.add_section(Section::new(".rodata.filler").bytes(&[1])).unwrap();
    }
    let [main, add, forty, two] =
        ["main", "add", "forty", "two"].map(|name| object.symbol(name).unwrap());
    object.add_data(Data::new(forty).bytes(&[40, 0, 0, 0])).unwrap();
    object.add_data(Data::new(two).bytes(&[2, 0, 0, 0])).unwrap();

    let mut function = Function::new(main);
    function.comdat().cfg_hash(CfgHash(1)).probe(Probe::block(1, 0));
    function.code(&[0x8b, 0x05, 0, 0, 0, 0]).relocation(Relocation::new(2, pc32, forty, -4));
    function.code(&[0xe9, 0, 0, 0, 0]).relocation(Relocation::new(7, plt32, add, -4));
    object.add_function(&function).unwrap();
    function.reset(add).comdat().cfg_hash(CfgHash(2)).probe(Probe::block(1, 0));
    function.code(&[0x03, 0x05, 0, 0, 0, 0, 0xc3]).relocation(Relocation::new(
        2,
        pc32,
        SectionRef::of(two),
        -4,
    ));
    object.add_function(&function).unwrap();
    object.add_section(&Section::new(".note.GNU-stack")).unwrap();
    object.to_bytes().unwrap()
}

/// Slides the program over `boundary`, so that each of its sections has that index once.
fn sweep(boundary: usize) {
    let sandbox = Sandbox::new();
    for count in boundary - 2..boundary + 18 {
        sandbox.write("many.o", program(count));
        let header = sandbox.run("llvm-readelf -h many.o");
        let counted =
            header.lines().find(|line| line.contains("Number of section headers")).unwrap();
        assert!(
            [count, count + 1].iter().any(|count| counted.contains(&count.to_string())),
            "{count}: {counted}"
        );
        assert_eq!(sandbox.run("probelf groups many.o"), sandbox.run("llvm-readelf -g many.o"));

        for linker in if count % 4 == 0 { &["lld", "bfd"][..] } else { &["lld"] } {
            sandbox.run(&format!("clang -fuse-ld={linker} many.o -o many"));
            assert_eq!(sandbox.attempt("./many").code, Some(42), "{count} sections, {linker}");
        }
        assert_contains(&crate::ledger::profgen_listing(&sandbox, "many"), "FUNC: add Index: 1");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn across_the_first_reserved_index() {
    sweep(0xff00);
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn across_the_index_of_absolute_symbols() {
    sweep(0xfff1);
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn across_the_escape_index() {
    sweep(0xffff);
}
