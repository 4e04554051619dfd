//! What a profile calls a function.

use std::borrow::Cow;

use twox_hash::XxHash3_64;

use super::module::{FuncId, ModuleDeclarations};

/// The name of a function's symbol in a module with probes or counters. With `is_unique`, it has a
/// suffix that no other unit's function has.
pub(super) fn of_symbol<'a>(
    declarations: &'a ModuleDeclarations,
    id: FuncId,
    unit: &str,
    is_unique: bool,
) -> Cow<'a, str> {
    // LLVM's tools and demanglers recognise the suffix `.__uniq.` followed by decimal digits.
    let unique =
        |name: &str| format!("{name}.__uniq.{}", XxHash3_64::oneshot(unit.as_bytes())).into();
    match &declarations.get_function_decl(id).name {
        Some(name) if is_unique => unique(name),
        Some(name) => name.into(),
        // Cranelift gives an anonymous function a `.L` name, which linkers drop. A profiler needs
        // the symbol to find the function's probes.
        None => unique(&format!("anonymous.{}", id.as_u32())),
    }
}

/// The name of a local function's counters, given that of its symbol.
pub(super) fn of_local_counters(unit: &str, symbol: &str) -> String {
    format!("{unit}:{symbol}")
}
