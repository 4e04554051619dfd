//! Collects an unwind entry for each function, for `.eh_frame`.
//!
//! All functions share the section, and it is in no group. Linkers take it apart, and drop the
//! entry of each function whose code they drop. The entries are written last, because the front end
//! may bring its own for some or all functions, and no linker accepts two for one.

use gimli::write::{CommonInformationEntry, FrameTable};
use indexmap::{IndexMap, IndexSet};

use super::debug_info::function_address;
use super::error::{Problem, backend};
use super::flags;
use super::items::Items;
use super::prelude::*;
use super::profile_names::{self, LocalNames};
use crate::write::dwarf::fallback::FallbackFrames;
use crate::write::dwarf::{self, PC_RELATIVE};
use crate::write::{Binding, Data, DataKind, Object, Relocation, Symbol, SymbolId};
use codegen::isa::unwind::systemv;

/// Like `PC_RELATIVE`, but it leads to a word that holds the real address.
const INDIRECT: gimli::DwEhPe = gimli::DwEhPe(PC_RELATIVE.0 | gimli::DW_EH_PE_indirect.0);

const B_KEY: &str = "sign_return_address_with_bkey";

pub(super) struct UnwindTable {
    /// What the entries of all functions have in common (the CIE). `None` if the target has none.
    common: Option<CommonInformationEntry>,
    uses_b_key: bool,
    entries: IndexMap<FuncId, Entry>,
}

struct Entry {
    info: systemv::UnwindInfo,
    exceptions: Option<ExceptionTable>,
}

#[derive(Clone, Copy)]
pub(super) struct ExceptionTable {
    pub table: SymbolId,
    /// The function that reads it.
    pub personality: FuncId,
}

impl UnwindTable {
    pub fn new(isa: &dyn TargetIsa) -> Self {
        // Cranelift panics on making a common entry for the B key, which differs only by a letter.
        let uses_b_key = flags::is_set(isa, "sign_return_address") && flags::is_set(isa, B_KEY);
        let common = if uses_b_key {
            flags::without(isa, B_KEY).create_systemv_cie()
        } else {
            isa.create_systemv_cie()
        };
        Self { common, uses_b_key, entries: IndexMap::new() }
    }

    pub fn add_function(&mut self, id: FuncId, info: UnwindInfo) {
        if let UnwindInfo::SystemV(info) = info {
            self.entries.insert(id, Entry { info, exceptions: None });
        }
    }

    /// Checks that a function can be given an exception table: it has an entry, and no table yet.
    pub fn check_lacks_table(&self, id: FuncId) -> Result<(), Problem> {
        match self.entries.get(&id) {
            None => Err(Problem::NoUnwindEntry),
            Some(Entry { exceptions: Some(_), .. }) => Err(Problem::SecondExceptionTable),
            Some(_) => Ok(()),
        }
    }

    pub fn set_table(&mut self, id: FuncId, table: ExceptionTable) {
        self.entries[&id].exceptions = Some(table);
    }

    /// Fails if the front end has added an entry for a function that has an exception table. Its
    /// entry would take the place of ours, and cannot know of the table.
    pub fn check_tables_are_reached(&self, items: &Items, object: &Object) -> ModuleResult<()> {
        let is_covered = object.unwind_coverage();
        let mut with_table = self.entries.iter().filter(|(_, entry)| entry.exceptions.is_some());
        match with_table.find(|(id, _)| is_covered(items.functions[**id].symbol)) {
            Some((&id, _)) => Err(items.blame(FuncOrDataId::Func(id), Problem::SecondUnwindEntry)),
            None => Ok(()),
        }
    }

    /// Gives the entries to an ELF object, which writes those that it then needs.
    pub fn add_to_elf(&self, items: &Items, unit: &str, object: &mut Object) -> ModuleResult<()> {
        let Some(mut plain) = self.common.clone() else { return Ok(()) };
        plain.fde_address_encoding = PC_RELATIVE;

        // A personality is named in the common entry. So there is one for each personality, and a
        // plain one for functions that have none.
        let mut frames = FallbackFrames {
            common: vec![plain.clone()],
            entries: Vec::new(),
            uses_b_key: self.uses_b_key,
        };
        let mut personalities = IndexSet::new();
        for (&id, Entry { info, exceptions }) in &self.entries {
            let symbol = items.functions[id].symbol;
            let (mut frame, mut common) = (info.to_fde(dwarf::address(symbol, 0)), 0);
            if let &Some(ExceptionTable { table, personality }) = exceptions {
                let (number, is_new) = personalities.insert_full(personality);
                if is_new {
                    let pointer = add_pointer(personality, items, unit, object)?;
                    let mut entry = plain.clone();
                    entry.personality = Some((INDIRECT, dwarf::address(pointer, 0)));
                    entry.lsda_encoding = Some(PC_RELATIVE);
                    frames.common.push(entry);
                }
                (frame.lsda, common) = (Some(dwarf::address(table, 0)), number + 1);
            }
            frames.entries.push((symbol, common, frame));
        }
        object.fallback_frames = frames;
        Ok(())
    }

    /// The entries with addresses in this `encoding`, except those of functions that `is_covered`.
    pub fn for_other_formats(
        self,
        encoding: gimli::DwEhPe,
        is_covered: impl Fn(FuncId) -> bool,
    ) -> FrameTable {
        let mut table = FrameTable::default();
        if let Some(mut common) = self.common {
            common.fde_address_encoding = encoding;
            let common = table.add_cie(common);
            for (&id, entry) in self.entries.iter().filter(|(id, _)| !is_covered(**id)) {
                table.add_fde(common, entry.info.to_fde(function_address(id, 0)));
            }
        }
        table
    }
}

/// Adds a data word that holds the address of a personality function. The function may be in a
/// shared library, which a PC-relative pointer cannot reach, so `.eh_frame` points to this word.
///
/// gold takes two common entries for the same if the names of their words are. So the name must
/// tell which function it is, in any unit.
fn add_pointer(
    personality: FuncId,
    items: &Items,
    unit: &str,
    object: &mut Object,
) -> ModuleResult<SymbolId> {
    let naming = if items.is_local(personality) { LocalNames::Unique } else { LocalNames::Plain };
    let name = profile_names::of_function(&items.declarations, personality, unit, naming);
    let symbol = object.distinct_symbol(&format!("DW.ref.{name}")).map_err(backend)?;
    let personality = items.functions[personality].symbol;
    let mut pointer = Data::new(Symbol::new(symbol).binding(Binding::Local));
    pointer.kind(DataKind::RelocatedReadOnly).zeros(8).align(8);
    pointer.relocation(Relocation::new(0, object.target().pointer_relocation(), personality, 0));
    object.add_data(&pointer).map_err(backend)?;
    Ok(symbol)
}
