//! `probelf diff` on what the two readelfs really print.

mod guard;

use crate::support::{Sandbox, assert_contains};

/// Groups whose names the two readelfs print differently, or that could be taken for syntax.
fn with_odd_object() -> Sandbox {
    let long = "x".repeat(240) + &"é".repeat(9);
    let mut source = format!(
        ".section .a,\"aG\",@progbits,.a,comdat
         .section \".text.é ü\",\"axG\",@progbits,\" é [ü] contains 2 sections: \",comdat
         .section \".t\\001b \",\"aG\",@progbits,\"it's [0]\"
         .section \".pseudo_probe.{long}\",\"G\",@progbits,\"{long}\",comdat\n"
    )
    .into_bytes();
    source.extend(b".section \".caf\xe9\",\"aG\",@progbits,\"caf\xe9\",comdat\n");
    let sandbox = Sandbox::new();
    sandbox.write("odd.s", source);
    sandbox.run("as odd.s -o odd.o");
    sandbox
}

#[test]
#[ignore = "needs LLVM 22 and g++; run `cargo xtask test`"]
fn every_readelfs_dump_equals_its_file_and_no_other() {
    let sandbox = with_odd_object();
    sandbox.copy_program("freestanding.cpp");
    sandbox.run("g++ -c freestanding.cpp -o gcc.o");
    sandbox.run("clang++ -fpseudo-probe-for-profiling -c freestanding.cpp -o clang.o");
    sandbox.run("as /dev/null -o none.o");
    sandbox.run("ar rc lib.a gcc.o odd.s none.o odd.o");
    sandbox.run("ar rcT thin.a clang.o odd.o");

    let files = ["odd.o", "gcc.o", "clang.o", "none.o", "lib.a", "thin.a"];
    for (position, file) in files.into_iter().enumerate() {
        let save = |command: &str, name: &str| {
            sandbox.write(
                name,
                sandbox.command(&format!("{command} {file}")).output().unwrap().stdout,
            );
        };
        save("llvm-readelf -g", "clean.groups");
        for command in
            ["llvm-readelf -g", "llvm-readelf -a", "readelf -g", "readelf -aW", "readelf -gts"]
        {
            println!("{command} {file}");
            save(command, "dump.txt");
            for flags in ["", "--ignore-naming"] {
                assert_eq!(sandbox.run(&format!("probelf diff {flags} dump.txt {file}")), "");
            }
            assert_eq!(sandbox.run("probelf diff clean.groups dump.txt"), "");
            let other = files[(position + 1) % files.len()];
            assert_eq!(sandbox.attempt(&format!("probelf diff dump.txt {other}")).code, Some(1));
        }
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_blessed_dump_is_llvm_readelfs() {
    let sandbox = with_odd_object();
    sandbox.run("ar rc lib.a odd.o");
    for file in ["odd.o", "lib.a"] {
        sandbox.write("golden.groups", "There are no section groups in this file.\n");
        assert_contains(
            &sandbox.attempt(&format!("probelf diff golden.groups {file}")).stdout,
            "`caf\\xe9`",
        );
        sandbox.run(&format!("probelf diff --bless golden.groups {file}"));
        let llvm = sandbox.command(&format!("llvm-readelf -g {file}")).output().unwrap();
        assert!(sandbox.read("golden.groups") == llvm.stdout);
    }
}
