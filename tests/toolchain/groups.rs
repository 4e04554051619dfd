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
