//! Refuses a function in which Cranelift's inliner has mixed up the symbols.
//!
//! A function refers to a symbol by its number in the function's own table of names. Cranelift's
//! inliner copies those numbers into the caller, where they mean other symbols, and the program
//! then reads the wrong variable. We can tell that this has happened in three cases:
//!
//! - A number is past the end of the caller's table.
//! - The code takes a symbol for thread-local that is not declared so.
//! - The callee went through `set_numbering`, so we know what its global values meant. The inliner
//!   appends those to the caller's, where no optimization moves or removes them. They are mixed up
//!   if we find them there with the callee's numbers, and nowhere with the callee's meaning.

use super::control_flow::instructions;
use super::items::Items;
use super::prelude::*;
use super::references::item_named;
use codegen::ir::{GlobalValue, UserExternalNameRef};

/// The symbol that each of a function's global values is, if it is one.
#[derive(Default)]
pub(super) struct SymbolUses(Vec<Option<Symbol>>);

struct Symbol {
    number: UserExternalNameRef,
    /// `None` if the function has no name with that number.
    meaning: Option<UserExternalName>,
    is_thread_local: bool,
}

impl SymbolUses {
    pub fn of(function: &ir::Function) -> Self {
        let symbol = |data: &GlobalValueData| match *data {
            GlobalValueData::Symbol { name: ExternalName::User(number), tls, .. } => {
                let meaning = function.params.user_named_funcs().get(number).cloned();
                Some(Symbol { number, meaning, is_thread_local: tls })
            }
            _ => None,
        };
        Self(function.global_values.values().map(symbol).collect())
    }

    /// Whether the global values from `first` on hold a wrong copy of `callee`'s that is in use,
    /// and no right one.
    fn mixes_up(&self, callee: &Self, first: usize, used: &EntitySet<GlobalValue>) -> bool {
        let starts = first..(self.0.len() + 1).saturating_sub(callee.0.len());
        let pairs = |start: usize| {
            let meant = (start..).zip(&callee.0);
            meant.filter_map(|(at, meant)| Some((at, self.0[at].as_ref(), meant.as_ref()?)))
        };
        let is_right = |start| {
            pairs(start)
                .all(|(_, found, meant)| found.is_some_and(|it| it.meaning == meant.meaning))
        };
        let is_wrong = |start| {
            pairs(start).all(|(_, found, meant)| found.is_some_and(|it| it.number == meant.number))
                && pairs(start).any(|(at, found, meant)| {
                    used.contains(GlobalValue::from_u32(at as u32))
                        && found.is_some_and(|it| it.meaning != meant.meaning)
                })
        };
        !starts.clone().any(is_right) && starts.into_iter().any(is_wrong)
    }
}

/// Whether `function` has a symbol that is surely not the one that was meant. `own` is what it had
/// before `callees` were inlined into it.
pub(super) fn is_mixed_up<'a>(
    function: &ir::Function,
    items: &Items,
    own: Option<&SymbolUses>,
    mut callees: impl Iterator<Item = &'a SymbolUses>,
) -> bool {
    if function.global_values.is_empty() {
        return false;
    }
    let (symbols, used) = (SymbolUses::of(function), used_globals(function));
    let is_ordinary = |item| items.get(item).is_ok() && !items.is_thread_local(item);
    let is_impossible = |symbol: &Symbol| match &symbol.meaning {
        None => true,
        Some(name) => symbol.is_thread_local && item_named(name).is_some_and(is_ordinary),
    };
    let mut in_use = used.iter().filter_map(|it| symbols.0.get(it.as_u32() as usize)?.as_ref());
    let first_inlined = own.map_or(0, |own| own.0.len());
    in_use.any(is_impossible) || callees.any(|it| symbols.mixes_up(it, first_inlined, &used))
}

/// The global values whose addresses some instruction takes.
fn used_globals(function: &ir::Function) -> EntitySet<GlobalValue> {
    let mut used = EntitySet::new();
    for inst in instructions(function) {
        if let InstructionData::UnaryGlobalValue { global_value, .. } = function.dfg.insts[inst]
            && function.global_values.is_valid(global_value)
        {
            used.insert(global_value);
        }
    }
    used
}
