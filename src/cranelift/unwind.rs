//! Collects an unwind entry for each function, for `.eh_frame`.
//!
//! All functions share the section, and it is in no group. Linkers take it apart, and drop the
//! entry of each function whose code they drop. The entries are written last, because the front end
//! may bring its own for some or all functions, and no linker accepts two for one.

use std::borrow::Cow;
use std::sync::Arc;

use gimli::write::{CommonInformationEntry, FrameDescriptionEntry, FrameTable};
use indexmap::{IndexMap, IndexSet};

use super::addresses::function_address;
use super::error::{Problem, backend};
use super::flags;
use super::items::Items;
use super::prelude::*;
use crate::format::{ByteOrder, frames};
use crate::write::dwarf::{self, PC_RELATIVE};
use crate::write::{Error, Finisher, Object, SymbolId};
use codegen::isa::unwind::systemv;

/// Like `PC_RELATIVE`, but it leads to a word that holds the real address.
const INDIRECT: gimli::DwEhPe = gimli::DwEhPe(PC_RELATIVE.0 | gimli::DW_EH_PE_indirect.0);

const B_KEY: &str = "sign_return_address_with_bkey";

pub(super) struct UnwindTable {
    /// What the entries of all functions have in common (the CIE). `None` if the target has none.
    common: Option<CommonInformationEntry>,
    uses_b_key: bool,
    entries: IndexMap<FuncId, Entry>,
    /// The entries in the form for ELF, once the module is finished.
    pub for_elf: Arc<ElfFrames>,
}

/// Entries that wait until the object is written, and are then added for code that has no other.
#[derive(Debug, Default)]
pub(super) struct ElfFrames {
    common: Vec<CommonInformationEntry>,
    /// Each function, the position of its common entry, and its own entry.
    entries: Vec<(SymbolId, usize, FrameDescriptionEntry)>,
    /// Whether the code signs return addresses with AArch64's B key.
    uses_b_key: bool,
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
        Self { common, uses_b_key, entries: IndexMap::new(), for_elf: Arc::default() }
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

    /// Makes `for_elf`, and adds the data that its entries point to.
    pub fn prepare_for_elf(&mut self, items: &Items, object: &mut Object) -> ModuleResult<()> {
        let Some(mut plain) = self.common.clone() else { return Ok(()) };
        plain.fde_address_encoding = PC_RELATIVE;
        plain.signal_trampoline = self.uses_b_key; // See `name_b_key`.

        // A personality is named in the common entry. So there is one for each personality, and a
        // plain one for functions that have none.
        let mut frames = ElfFrames {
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
                    let pointer = object.personality_pointer(items.functions[personality].symbol);
                    let pointer = pointer.map_err(backend)?;
                    let mut entry = plain.clone();
                    entry.personality = Some((INDIRECT, dwarf::address(pointer, 0)));
                    entry.lsda_encoding = Some(PC_RELATIVE);
                    frames.common.push(entry);
                }
                (frame.lsda, common) = (Some(dwarf::address(table, 0)), number + 1);
            }
            frames.entries.push((symbol, common, frame));
        }
        self.for_elf = Arc::new(frames);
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

impl ElfFrames {
    /// Adds the entries of the functions that have none in `object` yet.
    pub fn add_missing(&self, object: &mut Object) -> Result<(), Error> {
        if self.entries.is_empty() {
            return Ok(());
        }
        let mut table = FrameTable::default();
        let common = Vec::from_iter(self.common.iter().map(|entry| table.add_cie(entry.clone())));
        let is_covered = object.unwind_coverage();
        for (_, position, entry) in self.entries.iter().filter(move |it| !is_covered(it.0)) {
            table.add_fde(common[*position], entry.clone());
        }
        let mut section = object.serialize_frames(&table)?;
        if self.uses_b_key {
            name_b_key(&mut section.bytes);
        }
        object.add_serialized(&[section])
    }
}

/// A caller of `object_mut` can write the object without the product, and must get the entries too.
impl Finisher for Arc<ElfFrames> {
    fn file(&self, object: &Object) -> Result<Cow<'_, [u8]>, Error> {
        let mut copy = object.duplicate();
        self.add_missing(&mut copy)?;
        copy.into_bytes().map(Cow::Owned)
    }
}

/// Says in each common entry that return addresses are signed with the B key. gimli cannot write the
/// letter for that, so the entries must end with the one for a signal handler in its place.
fn name_b_key(table: &mut [u8]) {
    let common = frames::records(table, ByteOrder::Little).filter(frames::Record::is_common);
    for record in Vec::from_iter(common) {
        let mut letters = table[record.rest()].iter_mut().skip(1).take_while(|it| **it != 0);
        if let Some(letter) = letters.find(|letter| **letter == b'S') {
            *letter = b'B';
        }
    }
}
