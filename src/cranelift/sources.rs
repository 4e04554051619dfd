//! Remembers how each function is numbered, for wherever its blocks turn up.

use std::collections::BTreeMap;

use cranelift_codegen::ir;
use cranelift_module::{FuncId, FuncOrDataId, ModuleResult};

use super::error::Problem;
use super::marks::{self, Marks};
use super::{Numbering, ObjectModule};
use crate::format::probe::{CfgHash, Guid};
use crate::write::Counters;

#[derive(Default)]
pub(super) struct Sources(BTreeMap<FuncId, Source>);

/// A function as its front end built it.
pub(super) struct Source {
    pub hash: CfgHash,
    /// The indices of its blocks, ascending.
    pub blocks: Vec<u32>,
    /// Whether some body carries this numbering in its marks.
    is_marked: bool,
    /// Whether the object has a copy of it that is not inlined.
    pub is_compiled: bool,
    /// Set once it has a descriptor for its inlined probes.
    pub guid: Option<Guid>,
    /// Set once some code increments them.
    pub counters: Option<Counters>,
}

impl Source {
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

    /// Only a numbering that nothing uses can be replaced, as after a failed compile.
    fn number(&mut self, id: FuncId, numbering: &Numbering) -> Result<&mut Source, Problem> {
        let (hash, blocks) = (numbering.cfg_hash(), numbering.block_indices());
        match self.0.get(&id).filter(|old| old.is_marked || old.is_compiled) {
            Some(old) if (old.hash, &old.blocks) != (hash, &blocks) => {
                return Err(Problem::Renumbered { first: old.hash, second: hash });
            }
            Some(_) => {}
            None => _ = self.0.remove(&id),
        }
        let (is_marked, is_compiled, guid, counters) = Default::default();
        Ok(self.0.entry(id).or_insert(Source {
            hash,
            blocks,
            is_marked,
            is_compiled,
            guid,
            counters,
        }))
    }
}

impl ObjectModule {
    /// Writes a numbering into the body of the function `id`, so that it survives inlining.
    ///
    /// Call this on callers and callees before `Context::inline`, or to use a
    /// [custom](Numbering::custom) numbering. Otherwise defining the function numbers it. A local
    /// function that is inlined at every call need not be defined. With neither probes nor
    /// counters, the body stays as it is.
    ///
    /// # Errors
    ///
    /// If the numbering is not one of this body, or the function was given another before.
    pub fn set_numbering(
        &mut self,
        id: FuncId,
        function: &mut ir::Function,
        numbering: &Numbering,
    ) -> ModuleResult<()> {
        self.items.function(id)?;
        let source = numbering.check(function).and_then(|()| self.sources.number(id, numbering));
        let source = source.map_err(|problem| self.items.blame(FuncOrDataId::Func(id), problem))?;
        source.is_marked = true;
        if self.config.is_profiled() {
            marks::write(function, id, numbering);
        }
        Ok(())
    }

    /// Takes the marks out of a function that is about to be compiled, and returns them with its
    /// checksum. If it has none of its own, it is numbered as it stands.
    pub(super) fn take_marks(
        &mut self,
        id: FuncId,
        function: &mut ir::Function,
    ) -> ModuleResult<(Marks, CfgHash)> {
        let mut marks = Marks::take(function, id, |it| self.sources.get(it).is_some());
        if let Some(source) = self.sources.get(id).filter(|_| marks.has_whole_stack()) {
            return Ok((marks, source.hash));
        }
        let numbering = Numbering::of(function);
        // Its probes are all in its own code, so only counters need it remembered.
        if self.config.counters {
            let numbered = self.sources.number(id, &numbering);
            numbered.map_err(|problem| self.items.blame(FuncOrDataId::Func(id), problem))?;
        }
        marks.add(id, &numbering);
        Ok((marks, numbering.cfg_hash()))
    }
}
