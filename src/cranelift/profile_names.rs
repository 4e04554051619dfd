//! What a profile calls a function.

use std::borrow::Cow;

use twox_hash::XxHash3_64;

use super::prelude::*;

/// How a local function `f` is told from those of other units. `<hash>` is that of the unit's name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum LocalNames {
    /// Its symbol is `f`, and its probes have a second one, `f.<hash>`. Of two symbols at one address
    /// gdb shows the later in the alphabet, but leaves out a suffix that is only a number.
    Both,
    /// Its symbol is `f.__uniq.<hash>`, as with clang.
    Unique,
    /// It is not.
    Plain,
}

impl LocalNames {
    /// The ways in which a profiled build may have named it, the most specific first.
    pub const ALL: [Self; 3] = [Self::Both, Self::Unique, Self::Plain];

    /// What follows the name.
    pub fn suffix(self, unit: &str) -> String {
        let hash = XxHash3_64::oneshot(unit.as_bytes());
        match self {
            Self::Both => format!(".{hash}"),
            Self::Unique => format!(".__uniq.{hash}"),
            Self::Plain => String::new(),
        }
    }
}

/// The name of a function in a module with probes or counters.
pub(super) fn of_function<'a>(
    declarations: &'a ModuleDeclarations,
    id: FuncId,
    unit: &str,
    naming: LocalNames,
) -> Cow<'a, str> {
    match &declarations.get_function_decl(id).name {
        Some(name) if naming == LocalNames::Plain => name.into(),
        Some(name) => format!("{name}{}", naming.suffix(unit)).into(),
        // Cranelift gives an anonymous function a `.L` name, which linkers drop. A profiler needs
        // the symbol to find the function's probes.
        None => format!("anonymous.{}{}", id.as_u32(), LocalNames::Unique.suffix(unit)).into(),
    }
}

/// The name of a local function's counters, given that of its symbol.
pub(super) fn of_local_counters(unit: &str, symbol: &str) -> String {
    format!("{unit}:{symbol}")
}
