//! Builds the C++ program in `tests/programs/ledger`.

use crate::support::Sandbox;

pub const OBJECTS: [&str; 3] = ["main.o", "parse.o", "book.o"];

/// Compiles it with probes, into [`OBJECTS`].
pub fn compile(compiler_and_flags: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_program("ledger");
    sandbox.run(&format!("{compiler_and_flags} -std=c++17 -fpseudo-probe-for-profiling -c main.cpp parse.cpp book.cpp"));
    sandbox
}

#[track_caller]
pub fn assert_runs(sandbox: &Sandbox, program: &str) {
    assert_eq!(sandbox.run(&format!("./{program}")), sandbox.read_text("expected.txt"));
}

/// llvm-profgen's listing: descriptors, and instructions with the probes before them.
pub fn profgen_listing(sandbox: &Sandbox, program: &str) -> String {
    sandbox.run(&format!("llvm-profgen --binary={program} --output=/dev/null --show-disassembly-only --show-pseudo-probe"))
}
