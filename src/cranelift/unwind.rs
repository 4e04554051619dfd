//! Collects an unwind entry for each function, for `.eh_frame`.
//!
//! All functions share the section, and it is in no group. Linkers take it apart, and drop the
//! entry of each function whose code they drop. The entries are written last, because the front end
//! may bring its own for some or all functions, and no linker accepts two for one.

use gimli::write::{CommonInformationEntry, FrameTable};
use indexmap::IndexMap;

use super::codegen::isa::TargetIsa;
use super::codegen::isa::unwind::systemv;
use super::codegen::isa::unwind::{UnwindInfo, UnwindInst};
use super::codegen::{CodegenResult, CompiledCode};
use super::debug_info::function_address;
use super::differences::without_unwind_steps;
use super::error::{Problem, backend};
use super::items::Items;
use super::module::{FuncId, FuncOrDataId, ModuleResult};
use crate::write::dwarf::{self, PC_RELATIVE};
use crate::write::{Binding, Data, DataKind, Object, Relocation, Symbol, SymbolId};

/// Like `PC_RELATIVE`, but it leads to a word that holds the real address.
const INDIRECT: gimli::DwEhPe = gimli::DwEhPe(PC_RELATIVE.0 | gimli::DW_EH_PE_indirect.0);

/// A function's unwind info, without a mistake that Cranelift makes on RISC-V.
///
/// A function with a `try_call` of the `tail` convention saves every register, and so saves the
/// frame pointer a second time, after setting it. Cranelift describes that copy as the caller's.
/// An unwinder then finds the same frame again for ever.
pub(super) fn info_of(
    code: &CompiledCode,
    isa: &dyn TargetIsa,
) -> CodegenResult<Option<UnwindInfo>> {
    const FRAME_POINTER: u16 = 8;
    let saves_again = |step: &UnwindInst| match *step {
        UnwindInst::SaveReg { reg, .. } => {
            isa.map_regalloc_reg_to_dwarf(reg.into()) == Ok(FRAME_POINTER)
        }
        _ => false,
    };
    let corrected = (isa.name() == "riscv64").then(|| without_unwind_steps(code, saves_again));
    corrected.flatten().as_ref().unwrap_or(code).create_unwind_info(isa)
}

pub(super) struct UnwindTable {
    /// What the entries of all functions have in common (the CIE). `None` if the target has none.
    common: Option<CommonInformationEntry>,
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
    pub personality: SymbolId,
}

impl UnwindTable {
    pub fn new(isa: &dyn TargetIsa) -> Self {
        Self { common: isa.create_systemv_cie(), entries: IndexMap::new() }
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

    /// Drops the entries of the functions that have one in `object` already.
    fn drop_covered(&mut self, items: &Items, object: &Object) -> ModuleResult<()> {
        let is_covered = object.unwind_coverage();
        let is_covered = |id: FuncId| is_covered(items.functions[id].symbol);
        // The front end's entry cannot know of a table that it gave us.
        if let Some((&id, _)) =
            self.entries.iter().find(|(id, it)| it.exceptions.is_some() && is_covered(**id))
        {
            return Err(items.blame(FuncOrDataId::Func(id), Problem::SecondUnwindEntry));
        }
        self.entries.retain(|&id, _| !is_covered(id));
        Ok(())
    }

    /// Adds the entries to an ELF object.
    pub fn add_to_elf(mut self, items: &Items, object: &mut Object) -> ModuleResult<()> {
        self.drop_covered(items, object)?;
        let Some(mut plain) = self.common.filter(|_| !self.entries.is_empty()) else {
            return Ok(());
        };
        plain.fde_address_encoding = PC_RELATIVE;

        // A personality is named in the common entry. So there is one for each personality, and a
        // plain one for functions that have none.
        let mut table = FrameTable::default();
        let plain_id = table.add_cie(plain.clone());
        let mut with_personality = IndexMap::new();
        for (id, Entry { info, exceptions }) in self.entries {
            let mut frame = info.to_fde(dwarf::address(items.functions[id].symbol, 0));
            let Some(ExceptionTable { table: exceptions, personality }) = exceptions else {
                table.add_fde(plain_id, frame);
                continue;
            };
            if !with_personality.contains_key(&personality) {
                let pointer = add_pointer(personality, with_personality.len(), object)?;
                let mut common = plain.clone();
                common.personality = Some((INDIRECT, dwarf::address(pointer, 0)));
                common.lsda_encoding = Some(PC_RELATIVE);
                with_personality.insert(personality, table.add_cie(common));
            }
            frame.lsda = Some(dwarf::address(exceptions, 0));
            table.add_fde(with_personality[&personality], frame);
        }
        object.add_frame_table(&table).map_err(backend)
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
fn add_pointer(
    personality: SymbolId,
    number: usize,
    object: &mut Object,
) -> ModuleResult<SymbolId> {
    let symbol = object.distinct_symbol(&format!(".Lpersonality{number}")).map_err(backend)?;
    let mut pointer = Data::new(Symbol::new(symbol).binding(Binding::Local));
    pointer.kind(DataKind::RelocatedReadOnly).zeros(8).align(8);
    pointer.relocation(Relocation::new(0, object.target().pointer_relocation(), personality, 0));
    object.add_data(&pointer).map_err(backend)?;
    Ok(symbol)
}
