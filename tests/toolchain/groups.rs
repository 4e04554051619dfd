//! `probelf groups` against `llvm-readelf -g`.

use crate::support::Sandbox;

#[test]
#[ignore = "needs LLVM 22 and g++; run `cargo xtask test`"]
fn prints_what_llvm_readelf_prints() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("freestanding.cpp");
    sandbox.run("g++ -c freestanding.cpp -o gcc.o");
    sandbox.run("clang++ -c freestanding.cpp --target=mips-linux-gnu -o mips.o");
    sandbox.run("g++ -shared -fPIC freestanding.cpp -o linked.so");
    sandbox.write(
        "odd.s",
        b".section .a,\"aG\",@progbits,.a,comdat\n.section \"b \xff\",\"aG\",@progbits,\"x y]\"\n",
    );
    sandbox.run("as odd.s -o odd.o");
    sandbox.write(
        "broken.yaml",
        "--- !ELF
FileHeader: { Class: ELFCLASS64, Data: ELFDATA2LSB, Type: ET_REL }
Sections:
  - { Name: .g1, Type: SHT_GROUP, Info: a, Members: [SectionOrType: 3, SectionOrType: .t, SectionOrType: 99] }
  - { Name: .g2, Type: SHT_GROUP, Info: 77, Members: [SectionOrType: 2, SectionOrType: .t, SectionOrType: 0] }
  - { Name: .t, Type: SHT_PROGBITS }
Symbols: [Name: a]
",
    );
    sandbox.run("yaml2obj broken.yaml -o broken.o");
    sandbox.run("cp odd.o a-name-too-long-for-an-archive-header.o");
    sandbox.run("ar rc mixed.a gcc.o odd.s a-name-too-long-for-an-archive-header.o");
    sandbox.run("llvm-ar --format=bsd rc bsd.a gcc.o odd.o");
    sandbox.run("ar rcT thin.a gcc.o odd.o");
    sandbox.run("ar rc empty.a");
    std::fs::copy(sandbox.run("g++ -print-file-name=libstdc++.a").trim(), sandbox.path("real.a"))
        .unwrap();

    let lists = [
        "gcc.o",
        "mips.o",
        "linked.so",
        "odd.o",
        "broken.o",
        "mixed.a",
        "bsd.a",
        "thin.a",
        "empty.a",
        "real.a",
    ];
    for files in lists.into_iter().chain(["gcc.o linked.so", "./odd.o mixed.a empty.a gcc.o"]) {
        let bytes =
            |command: &str| sandbox.command(&format!("{command} {files}")).output().unwrap();
        let (ours, llvm) = (bytes("probelf groups"), bytes("llvm-readelf -g"));
        assert!(ours.status.success() && llvm.status.success(), "{files}");
        assert!(ours.stdout == llvm.stdout, "{files}");
    }
}

/// An object for yaml2obj, in which `-D` can spoil any field that a listing of groups reads.
pub const ONE_GROUP: &str = "--- !ELF
FileHeader:
  Class: [[CLASS=ELFCLASS64]]
  Data: [[DATA=ELFDATA2LSB]]
  Type: ET_REL
  EShStrNdx: [[NAMES=<none>]]
Sections:
  - Name: .group
    Type: SHT_GROUP
    Link: [[LINK=.symtab]]
    Info: [[INFO=k]]
    ShName: [[GROUP_NAME=<none>]]
    ShSize: [[SIZE=8]]
    ShOffset: [[OFFSET=<none>]]
    EntSize: [[ENTRY=4]]
    Members: [SectionOrType: [[FLAGS=1]], SectionOrType: [[MEMBER=.text.k]]]
  - { Name: .text.k, Type: SHT_PROGBITS, Flags: [SHF_GROUP], ShName: [[NAME=<none>]] }
  - Name: .symtab
    Type: SHT_SYMTAB
    Link: [[STRINGS=.strtab]]
    EntSize: [[SYMBOL_SIZE=<none>]]
    ShOffset: [[SYMBOLS_OFFSET=<none>]]
  - { Name: .strtab, Type: SHT_STRTAB, ShSize: [[STRINGS_SIZE=<none>]] }
Symbols:
  - { Name: k, Section: .text.k, StName: [[SYMBOL_NAME=<none>]] }
";

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_damaged_field_is_a_warning_as_it_is_for_llvm_readelf() {
    let sandbox = Sandbox::new();
    sandbox.write("a.yaml", ONE_GROUP);
    let damages = "FLAGS=0x100001 SIZE=0 SIZE=6 OFFSET=0xffff0 ENTRY=8 MEMBER=77 NAME=9999 \
        GROUP_NAME=9999 NAMES=77 NAMES=0 LINK=0 LINK=77 LINK=.strtab INFO=77 STRINGS=77 STRINGS=0 \
        STRINGS=.text.k STRINGS_SIZE=2 STRINGS_SIZE=0 SYMBOL_NAME=9999 SYMBOL_SIZE=7 \
        SYMBOLS_OFFSET=0xffff0";
    for damage in damages.split_whitespace() {
        for class in ["", "-DCLASS=ELFCLASS32 -DDATA=ELFDATA2MSB"] {
            sandbox.run(&format!("yaml2obj -D{damage} {class} a.yaml -o a.o"));
            let [ours, llvm] =
                ["probelf groups a.o", "llvm-readelf -g a.o"].map(|it| sandbox.attempt(it));
            assert_eq!((ours.code, &ours.stdout), (llvm.code, &llvm.stdout), "{damage}");
            assert_eq!(
                ours.stderr.starts_with("warning: a.o: "),
                !llvm.stderr.is_empty(),
                "{damage}"
            );
        }
    }
}
