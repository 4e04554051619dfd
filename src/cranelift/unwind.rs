//! Writes `.eh_frame`.
//!
//! All functions share the section, and it is in no group. Linkers take it apart, and drop the
//! entry of each function whose code they drop. They find that code through the entry's relocation,
//! which must therefore name the code's *section*. A comdat function's symbol would resolve to the
//! copy that survives.

use cranelift_codegen::gimli::write::{
    Address, EhFrame, EndianVec, FrameDescriptionEntry, FrameTable, RelocateWriter,
    RelocationTarget,
};
use cranelift_codegen::gimli::{self, DwEhPe, RunTimeEndian};
use cranelift_codegen::ir::Endianness;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::isa::unwind::UnwindInfo;
use cranelift_module::{FuncId, ModuleResult};
use indexmap::IndexMap;

use super::error::{Problem, backend};
use super::items::Item;
use crate::write::{
    Binding, Data, DataKind, Object, Reference, Relocation, Section, SectionRef, Symbol, SymbolId,
};

const NAME: &str = ".eh_frame";

/// The encoding of pointers: 32-bit and PC-relative, so that the loader need not relocate them.
const RELATIVE: DwEhPe = DwEhPe(gimli::DW_EH_PE_pcrel.0 | gimli::DW_EH_PE_sdata4.0);
/// Like `RELATIVE`, but it leads to a word that holds the real address.
const INDIRECT: DwEhPe = DwEhPe(RELATIVE.0 | gimli::DW_EH_PE_indirect.0);

/// Collects the functions' unwind entries until the module is finished.
#[derive(Default)]
pub(super) struct UnwindTable {
    entries: IndexMap<FuncId, Entry>,
    referents: Referents,
}

struct Entry {
    frame: FrameDescriptionEntry,
    /// The function that reads its exception table, if it has one.
    personality: Option<SymbolId>,
}

/// An offset in the section that defines a symbol.
#[derive(Clone, Copy)]
struct Place(SymbolId, u64);

impl UnwindTable {
    pub fn add_function(&mut self, id: FuncId, item: &Item, info: UnwindInfo) {
        if let (UnwindInfo::SystemV(info), Some(defined)) = (info, item.definition) {
            let frame = info.to_fde(self.referents.address(Place(item.symbol, defined.offset)));
            self.entries.insert(id, Entry { frame, personality: None });
        }
    }

    /// Checks that a function can be given an exception table: it has an entry, and no table yet.
    pub fn check_lacks_table(&self, id: FuncId) -> Result<(), Problem> {
        match self.entries.get(&id) {
            None => Err(Problem::NoUnwindEntry),
            Some(Entry { personality: Some(_), .. }) => Err(Problem::SecondExceptionTable),
            Some(_) => Ok(()),
        }
    }

    pub fn set_table(&mut self, id: FuncId, personality: SymbolId, table: SymbolId, offset: u64) {
        let entry = &mut self.entries[&id];
        entry.frame.lsda = Some(self.referents.address(Place(table, offset)));
        entry.personality = Some(personality);
    }

    /// Adds `.eh_frame` to the object, unless there are no entries.
    pub fn finish(self, isa: &dyn TargetIsa, object: &mut Object) -> ModuleResult<()> {
        let (Some(mut plain), false) = (isa.create_systemv_cie(), self.entries.is_empty()) else {
            return Ok(());
        };
        plain.fde_address_encoding = RELATIVE;

        // A personality is named in the common entry (CIE) that functions share. So there is one
        // CIE for each personality, and a plain one for functions that have none.
        let mut table = FrameTable::default();
        let plain_id = table.add_cie(plain.clone());
        let mut with_personality = IndexMap::new();
        let mut referents = self.referents;
        for Entry { frame, personality } in self.entries.into_values() {
            let Some(personality) = personality else {
                table.add_fde(plain_id, frame);
                continue;
            };
            if !with_personality.contains_key(&personality) {
                let pointer = add_pointer(personality, with_personality.len(), object)?;
                let mut common = plain.clone();
                common.personality = Some((INDIRECT, referents.address(pointer)));
                common.lsda_encoding = Some(RELATIVE);
                with_personality.insert(personality, table.add_cie(common));
            }
            table.add_fde(with_personality[&personality], frame);
        }

        let mut written = EhFrame(Recorder::new(isa));
        let blame = |error| Problem::Unwind(error).in_item("section", NAME);
        table.write_eh_frame(&mut written).map_err(blame)?;
        let (mut section, relative) = (Section::new(NAME), object.target().relative32_relocation());
        section.align(8).bytes(written.0.bytes.slice());
        for relocation in &written.0.relocations {
            if let RelocationTarget::Symbol(index) = relocation.target {
                let (offset, to) = (relocation.offset as u32, referents.0[index]);
                section.relocation(Relocation::new(offset, relative, to, relocation.addend));
            }
        }
        object.add_section(&section).map(drop).map_err(backend)
    }
}

/// Adds a data word that holds the address of a personality function. The function may be in a
/// shared library, which a PC-relative pointer cannot reach, so `.eh_frame` points to this word.
fn add_pointer(personality: SymbolId, number: usize, object: &mut Object) -> ModuleResult<Place> {
    let symbol = object.distinct_symbol(&format!(".Lpersonality{number}")).map_err(backend)?;
    let mut pointer = Data::new(Symbol::new(symbol).binding(Binding::Local));
    pointer.kind(DataKind::RelocatedReadOnly).zeros(8).align(8);
    pointer.relocation(Relocation::new(0, object.target().pointer_relocation(), personality, 0));
    Ok(Place(symbol, object.add_data(&pointer).map_err(backend)?))
}

/// The targets of the relocations in `.eh_frame`. gimli knows each by its position in this list.
#[derive(Default)]
struct Referents(Vec<Reference>);

impl Referents {
    fn address(&mut self, Place(symbol, offset): Place) -> Address {
        self.0.push(SectionRef::of(symbol).into());
        Address::Symbol { symbol: self.0.len() - 1, addend: offset as i64 }
    }
}

/// A writer for gimli that collects the section's bytes and its relocations.
struct Recorder {
    bytes: EndianVec<RunTimeEndian>,
    relocations: Vec<gimli::write::Relocation>,
}

impl Recorder {
    fn new(isa: &dyn TargetIsa) -> Self {
        let byte_order = match isa.endianness() {
            Endianness::Little => RunTimeEndian::Little,
            Endianness::Big => RunTimeEndian::Big,
        };
        Self { bytes: EndianVec::new(byte_order), relocations: Vec::new() }
    }
}

impl RelocateWriter for Recorder {
    type Writer = EndianVec<RunTimeEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.bytes
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.bytes
    }

    fn relocate(&mut self, relocation: gimli::write::Relocation) {
        self.relocations.push(relocation);
    }
}
