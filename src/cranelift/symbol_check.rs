//! Refuses a function in which Cranelift's inliner has mixed up the symbols.
//!
//! A function refers to a symbol by its number in the function's own table of names. Cranelift's
//! inliner copies those numbers into the caller, where they mean other symbols, and the program
//! then reads the wrong variable. We can tell that this has happened in three cases:
//!
//! - A number is past the end of the caller's table.
//! - The code and the declaration disagree on whether the symbol is thread-local.
//! - The callee went through `set_numbering`, so we know which symbols each of its blocks meant.

use std::collections::BTreeMap;

use super::codegen::ir::{self, Block, ExternalName, GlobalValueData, InstructionData};
use super::codegen::ir::{UserExternalName, UserExternalNameRef};
use super::error::Problem;
use super::marks::{Frame, Marks};
use super::module::{FuncId, FuncOrDataId, ModuleResult};
use super::references::item_named;
use super::{Numbering, ObjectModule};

/// The symbols that each block of a function uses, in order, by the block's probe index.
#[derive(Default)]
pub(super) struct SymbolUses(BTreeMap<u32, Vec<(UserExternalNameRef, Option<UserExternalName>)>>);

impl SymbolUses {
    pub fn of(function: &ir::Function, numbering: &Numbering) -> Self {
        let names = function.params.user_named_funcs();
        let uses = numbering.blocks.iter().map(|(&block, &index)| {
            (
                index,
                Vec::from_iter(
                    symbols_in(function, block).map(|(it, _)| (it, names.get(it).cloned())),
                ),
            )
        });
        Self(uses.filter(|(_, uses)| !uses.is_empty()).collect())
    }
}

impl ObjectModule {
    /// Fails if the body of `id`, whose marks these are, has a symbol that is surely not the one
    /// that was meant.
    pub(super) fn check_symbols(
        &self,
        id: FuncId,
        function: &ir::Function,
        marks: &Marks,
    ) -> ModuleResult<()> {
        if function.global_values.is_empty() {
            return Ok(());
        }
        let names = function.params.user_named_funcs();
        let is_impossible = |(number, is_thread_local)| match names.get(number).map(item_named) {
            None => true,
            Some(Some(item)) => {
                is_thread_local && self.items.get(item).is_ok() && !self.items.is_thread_local(item)
            }
            Some(None) => false,
        };
        let mut all = function.layout.blocks().flat_map(|block| symbols_in(function, block));

        // A copy that has the callee's very numbers, with another meaning, was not translated.
        let is_untranslated = |(block, frame): (Block, Frame)| {
            let source = self.sources.get(frame.function).filter(|_| frame.function != id);
            let Some(meant) = source.and_then(|it| it.symbol_uses.0.get(&frame.index)) else {
                return false;
            };
            let found = Vec::from_iter(symbols_in(function, block).map(|(number, _)| number));
            meant.iter().map(|it| it.0).take(found.len()).eq(found.iter().copied())
                && found
                    .iter()
                    .zip(meant)
                    .any(|(&number, (_, name))| names.get(number) != name.as_ref())
        };
        if all.any(is_impossible) || marks.blocks().any(is_untranslated) {
            return Err(self.items.blame(FuncOrDataId::Func(id), Problem::MixedUpSymbols));
        }
        Ok(())
    }
}

/// The symbols whose addresses a block takes, each with whether it takes it for thread-local.
fn symbols_in(
    function: &ir::Function,
    block: Block,
) -> impl Iterator<Item = (UserExternalNameRef, bool)> {
    function.layout.block_insts(block).filter_map(|inst| {
        let InstructionData::UnaryGlobalValue { global_value, .. } = function.dfg.insts[inst]
        else {
            return None;
        };
        match *function.global_values.get(global_value)? {
            GlobalValueData::Symbol { name: ExternalName::User(number), tls, .. } => {
                Some((number, tls))
            }
            _ => None,
        }
    })
}
