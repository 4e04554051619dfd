//! Profiles of real programs, judged by qemu's list of instructions and by LLVM's tools.

mod branches;
mod exact;
mod files;
mod memory;
mod names;
mod perf;
mod processes;
mod raw;
mod trace;

use probelf::profile::{FunctionProfile, Profile};

use crate::support::synthetic::without_unit;
use crate::support::{Sandbox, repository};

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

/// The counts that `probelf profile` writes. It saves the profile as `profile`.
#[track_caller]
fn profile(sandbox: &Sandbox, arguments: &str) -> String {
    sandbox.run(&format!("probelf profile {arguments} -o profile"));
    without_unit(&sandbox.read_text("profile")).into()
}

/// Each `perf script` command of the manual.
fn recipes() -> Vec<String> {
    let manual = std::fs::read_to_string(repository("docs/profiles.md")).unwrap();
    let options = manual.split("perf script").skip(1);
    let options = options.map(|rest| rest.split(['`', '>', '\n']).next().unwrap());
    let recipes = Vec::from_iter(options.map(|options| format!("perf script -i data {options}")));
    assert!(!recipes.is_empty());
    recipes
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
