//! The fuzz target. `PROBELF_FUZZ` chooses the parser, so that one build serves them all.

#![no_main]

#[path = "../../tests/support"]
mod support {
    pub mod exercise;
    #[allow(dead_code, reason = "the rest is for the toolchain tests")]
    pub mod snapshot;
    pub mod synthetic;
}

use std::sync::LazyLock;

use support::exercise;

static CHOSEN: LazyLock<exercise::Exercise> = LazyLock::new(|| {
    let name = std::env::var("PROBELF_FUZZ").expect("run this through `cargo xtask fuzz`");
    exercise::ALL.iter().find(|entry| entry.0 == name).expect("no such parser").1
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    CHOSEN(input);
});
