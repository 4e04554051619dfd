//! Remembers how each function is numbered, so that inlined copies of it can be profiled.
//!
//! A *source* is a function as its front end built it, before inlining. Its blocks can end up in
//! the code of other functions, and it may never be compiled by itself. The marks on those blocks
//! (see `marks`) give only its id and their indices. The rest is kept here: the checksum for its
//! descriptor, and the list of blocks that decides which counter each one increments.
//!
//! For example, if `g` is inlined into `f` and never defined, then compiling `f` looks `g` up here,
//! to write its descriptor and declare its counters.
//!
//! All copies of a function must agree, so a numbering cannot change once it is in use.

use std::collections::{BTreeMap, BTreeSet};

use super::error::Problem;
use super::items::Items;
use super::marks::Marks;
use super::numbering::Numbering;
use super::prelude::*;
use super::symbol_check::{self, SymbolUses};
use crate::format::probe::{CfgHash, Guid};
use crate::write::Counters;

/// The functions passed to `set_numbering`, those that the optimizer may inline and, with counters
/// on, all others.
#[derive(Default)]
pub(super) struct Sources(BTreeMap<FuncId, Source>);

/// A function as its front end built it.
pub(super) struct Source {
    pub hash: CfgHash,
    /// The indices of its blocks, ascending.
    pub blocks: Vec<u32>,
    /// Whether `set_numbering` was called for it, so that marks may refer to this numbering.
    is_marked: bool,
    /// Whether the object has a copy of it that is not inlined.
    pub is_compiled: bool,
    /// Its GUID, set when the first inlined probe of it causes its descriptor to be added.
    pub guid: Option<Guid>,
    /// Its counters, declared when some code first needs them.
    pub counters: Option<Counters>,
    /// What its global values meant when `set_numbering` was called.
    symbol_uses: SymbolUses,
}

/// What a function's probes and counters are made from.
pub(super) struct Numbered {
    pub marks: Marks,
    pub numbering: Numbering,
    /// Whether the numbering is the one that `set_numbering` was given.
    pub was_marked: bool,
}

impl Source {
    /// Notes that `set_numbering` has been given this body.
    pub fn set_marked(&mut self, function: &ir::Function) {
        self.is_marked = true;
        self.symbol_uses = SymbolUses::of(function);
    }

    /// The position in this function's counters of the one for the block with this probe index.
    pub fn counter_of(&self, block_index: u32) -> Option<usize> {
        self.blocks.binary_search(&block_index).ok()
    }
}

impl Sources {
    pub fn get(&self, id: FuncId) -> Option<&Source> {
        self.0.get(&id)
    }

    pub fn get_mut(&mut self, id: FuncId) -> Option<&mut Source> {
        self.0.get_mut(&id)
    }

    pub fn iter(&self) -> impl Iterator<Item = (FuncId, &Source)> {
        self.0.iter().map(|(&id, source)| (id, source))
    }

    /// Takes the marks out of a function that is about to be compiled. If the function itself was
    /// never marked, it is numbered as it stands.
    pub fn take_marks(&self, id: FuncId, function: &mut ir::Function) -> Numbered {
        let mut marks = Marks::take(function, id, |it| self.get(it).is_some());
        if let Some(source) = self.get(id).filter(|_| marks.has_whole_stack()) {
            let numbering = marks.numbering(function, source.hash);
            return Numbered { marks, numbering, was_marked: true };
        }
        let numbering = Numbering::of(function);
        marks.add(id, &numbering);
        Numbered { marks, numbering, was_marked: false }
    }

    /// Records the numbering of the function `id`. If an earlier one is in use, the two must agree.
    /// One that nothing uses, such as one left by a failed compile, is replaced.
    pub fn number(&mut self, id: FuncId, numbering: &Numbering) -> Result<&mut Source, Problem> {
        let (hash, blocks) = (numbering.cfg_hash(), numbering.block_indices());
        match self.0.get(&id).filter(|old| old.is_marked || old.is_compiled) {
            Some(old) if (old.hash, &old.blocks) != (hash, &blocks) => {
                return Err(Problem::Renumbered { first: old.hash, second: hash });
            }
            Some(_) => {}
            None => _ = self.0.remove(&id),
        }
        let source = Source {
            hash,
            blocks,
            is_marked: false,
            is_compiled: false,
            guid: None,
            counters: None,
            symbol_uses: SymbolUses::default(),
        };
        Ok(self.0.entry(id).or_insert(source))
    }

    /// Fails if the body of `id`, whose marks these are, has a symbol that is surely not the one
    /// that was meant.
    pub fn check_symbols(
        &self,
        id: FuncId,
        function: &ir::Function,
        marks: &Marks,
        items: &Items,
    ) -> ModuleResult<()> {
        let uses = |id| self.get(id).map(|source| &source.symbol_uses);
        let inlined = marks.blocks().map(|(_, frame)| frame.function).filter(|&it| it != id);
        let callees = BTreeSet::from_iter(inlined).into_iter().filter_map(uses);
        if symbol_check::is_mixed_up(function, items, uses(id), callees) {
            return Err(items.blame(FuncOrDataId::Func(id), Problem::MixedUpSymbols));
        }
        Ok(())
    }
}
