//! Pieces, unwind entries, overrides and CREL, as LLVM's tools and the linkers see them.

mod addresses;
mod alignment;
mod arm;
mod differential;
mod distances;
mod exceptions;
mod instructions;
mod memory;
mod notes;
mod overrides;
mod pairs;
mod scenarios;

use crate::support::{Sandbox, snapshot};

/// The spec of an object, which must be in the ordinary form and give that object again.
#[track_caller]
fn lifted(sandbox: &Sandbox, object: &str) -> String {
    let bytes = sandbox.read(object);
    let lifted = probelf::lift::Lifted::new(&bytes).unwrap();
    assert!(lifted.notes().is_empty(), "{:?}", lifted.notes());
    snapshot::assert_lifts(&bytes, &lifted);
    sandbox.run(&format!("probelf lift {object} -o -"))
}

/// The bytes of a section, and then its relocations.
fn section(sandbox: &Sandbox, object: &str, name: &str) -> String {
    let relocations = sandbox.run(&format!("llvm-objdump -r {object}"));
    let own = relocations
        .split("RELOCATION RECORDS FOR ")
        .find(|it| it.starts_with(&format!("[{name}]")));
    sandbox.run(&format!("llvm-readelf -x {name} {object}")) + own.unwrap_or_default().trim_end()
}
