//! Raw profiles from LLVM's runtime, against llvm-profdata.

use super::build;
use crate::support::{Sandbox, assert_contains, succeed};

fn run(sandbox: &Sandbox, raw: &str) {
    succeed(sandbox.command("./program").env("LLVM_PROFILE_FILE", raw));
}

/// Every function's name, checksum and counts, as llvm-profdata lists them.
fn listing(sandbox: &Sandbox, files: &str) -> Vec<String> {
    sandbox.run(&format!("llvm-profdata merge {files} -o indexed"));
    let listing = sandbox.run("llvm-profdata show --all-functions --counts indexed");
    // Value profiles are not kept.
    listing.lines().filter(|line| !line.contains("Site")).map(String::from).collect()
}

#[track_caller]
fn assert_agrees(sandbox: &Sandbox) -> String {
    run(sandbox, "first");
    run(sandbox, "second");
    let outcome = sandbox.attempt("probelf profile --merge first second -o ours");
    assert_eq!(outcome.code, Some(0), "{}", outcome.stderr);
    assert_eq!(listing(sandbox, "ours"), listing(sandbox, "first second"));
    assert_contains(&sandbox.read_text("ours"), "\n1\n140\n"); // `leaf` runs 70 times.
    outcome.stderr
}

#[test]
#[ignore = "needs LLVM 22 and its profile runtime; run `cargo xtask test`"]
fn raw_profiles_hold_what_llvm_profdata_finds() {
    let plain_names = "-mllvm -enable-name-compression=false";
    for (flags, has_plain_names) in [("", false), (plain_names, true), ("-m32", false)] {
        let sandbox = build("flow.c", &format!("-fprofile-instr-generate {flags}"));
        assert_eq!(assert_agrees(&sandbox), "");
        let raw = String::from_utf8_lossy(&sandbox.read("first")).into_owned();
        assert_eq!(raw.contains("tail_to_library"), has_plain_names);
    }
}

#[test]
#[ignore = "needs LLVM 22 and its profile runtime; run `cargo xtask test`"]
fn value_profiles_are_skipped_and_libraries_are_read() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("flow.c");
    let main = "int run(void); int (*volatile call)(void) = run; int main(void) { call(); }";
    sandbox.write("main.c", main);
    sandbox.run("clang -O2 -fprofile-generate -Dmain=run -shared -fPIC flow.c -o libflow.so");
    sandbox.run("clang -O2 -fprofile-generate main.c -L. -lflow -Wl,-rpath,$ORIGIN -o program");
    assert_contains(&assert_agrees(&sandbox), "left out the value profiles");
    assert_contains(&sandbox.read_text("ours"), "\nmain\n");
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn llvm_s_md5_names_are_found() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("profiles/samples.profile");
    sandbox.run("llvm-profdata merge --sample --extbinary --use-md5 samples.profile -o hashed");
    let text = super::through_profdata(&sandbox, "hashed");
    let profile = probelf::profile::Profile::parse(&text).unwrap();
    let step = profile.function("step", probelf::CfgHash(2)).unwrap().unwrap();
    assert_eq!((step.count(1), text.contains("step")), (Some(110), false));
}
