//! Profiles of real programs, judged by qemu's list of instructions and by LLVM's tools.

mod branches;
mod exact;
mod files;
mod names;
mod perf;
mod raw;
mod trace;

use probelf::profile::{FunctionProfile, Profile};

use crate::support::Sandbox;

const LINKERS: [&str; 4] = ["lld", "bfd", "gold", "mold"];
/// Valgrind 3.19 cannot read clang's DWARF 5.
const CLANG: &str = "clang -O2 -gdwarf-4 -fpseudo-probe-for-profiling";

/// Builds a C file of `tests/programs` as `program`.
fn build(source: &str, flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_program(source);
    sandbox.run(&format!("{CLANG} {flags} {source} -o program"));
    sandbox
}

/// Records a command into `callgrind`.
fn callgrind(sandbox: &Sandbox, command: &str) {
    let options = "--dump-instr=yes --collect-jumps=yes --callgrind-out-file=callgrind";
    sandbox.run(&format!("valgrind --tool=callgrind {options} {command}"));
}

/// The text that `probelf profile` writes, which it also saves as `profile`.
#[track_caller]
fn profile(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.run(&format!("probelf profile {arguments} -o profile"));
    sandbox.read_text("profile")
}

/// A sample profile as llvm-profdata understands it.
#[track_caller]
fn through_profdata(sandbox: &Sandbox, file: &str) -> String {
    sandbox.run(&format!("llvm-profdata merge --sample --text {file} -o -"))
}

#[track_caller]
fn function(text: &str, name: &str) -> FunctionProfile {
    let profile = Profile::parse(text).unwrap();
    let found = profile.functions().find(|function| function.name() == name);
    found.unwrap_or_else(|| panic!("{name} is not in\n{text}")).clone()
}
