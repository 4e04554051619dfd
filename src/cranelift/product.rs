//! A finished module, to which debug sections can still be added.

use std::io;

use gimli::write::{Address, RelocationTarget};

use super::addresses::item_of;
use super::builder::ObjectBuilder;
use super::error::{Problem, backend};
use super::file_format::FileFormat;
use super::items::{Defined, Items};
use super::locations::Locations;
use super::other_formats::Recording;
use super::prelude::*;
use super::unwind::UnwindTable;
use crate::write::dwarf;
use crate::write::dwarf::serialize::Serialized;
use crate::write::{Object, Relocation, SectionRef, SymbolId};

/// The object that an [`ObjectModule`](super::ObjectModule) has built, ready to be written.
///
/// A method that takes a `FuncId` or `DataId` fails if that is from another module.
pub struct ObjectProduct {
    pub(super) config: ObjectBuilder,
    pub(super) object: Object,
    pub(super) items: Items,
    /// The result of finishing the module. An error is held back until the object is written.
    pub(super) outcome: ModuleResult<()>,
    pub(super) unwind: UnwindTable,
    pub(super) debug_sections: Vec<Serialized>,
    /// `None` unless inline stacks were kept.
    pub(super) locations: Option<SecondaryMap<FuncId, Locations>>,
    /// `None` for ELF.
    pub(super) recording: Option<Recording>,
}

impl ObjectProduct {
    /// The kind of object file that it is.
    pub fn format(&self) -> FileFormat {
        self.config.format
    }

    /// The size of a function's code, in bytes.
    ///
    /// # Errors
    ///
    /// If the function is not defined.
    pub fn code_size(&self, function: FuncId) -> ModuleResult<u64> {
        Ok(self.definition(FuncOrDataId::Func(function))?.size)
    }

    /// The size of a data object, in bytes.
    ///
    /// # Errors
    ///
    /// If the data is not defined.
    pub fn data_size(&self, data: DataId) -> ModuleResult<u64> {
        Ok(self.definition(FuncOrDataId::Data(data))?.size)
    }

    /// The object's bytes.
    ///
    /// # Errors
    ///
    /// If the module left undefined something that it must define, or has something that its file
    /// format cannot hold.
    pub fn emit(self) -> ModuleResult<Vec<u8>> {
        match self.complete()? {
            Complete::Elf(object) => object.into_bytes().map_err(backend),
            Complete::Other(bytes) => Ok(bytes),
        }
    }

    /// Streams the object to `writer`, which needs no buffer of its own.
    ///
    /// # Errors
    ///
    /// As for [`emit`](Self::emit), before any byte is written; or if writing fails.
    pub fn write(self, mut writer: impl io::Write) -> ModuleResult<()> {
        match self.complete()? {
            Complete::Elf(object) => object.write(writer).map_err(backend),
            Complete::Other(bytes) => {
                writer.write_all(&bytes).and_then(|()| writer.flush()).map_err(backend)
            }
        }
    }

    fn complete(self) -> ModuleResult<Complete> {
        let Self { config, mut object, items, outcome, unwind, debug_sections, recording, .. } =
            self;
        outcome?;
        if let Some(recording) = recording {
            return recording.emit(config, &items, debug_sections, unwind).map(Complete::Other);
        }
        add_debug_sections(debug_sections, &items, &mut object)?;
        unwind.check_tables_are_reached(&items, &object)?;
        object.set_finisher(None);
        unwind.for_elf.add_missing(&mut object).map_err(backend)?;
        Ok(Complete::Elf(Box::new(object)))
    }

    fn definition(&self, item: FuncOrDataId) -> ModuleResult<Defined> {
        self.items.get(item)?.definition.ok_or_else(|| self.items.blame(item, Problem::NotDefined))
    }
}

/// Adds debug sections to an ELF object.
fn add_debug_sections(
    mut sections: Vec<Serialized>,
    items: &Items,
    object: &mut Object,
) -> ModuleResult<()> {
    for relocation in sections.iter_mut().flat_map(|section| &mut section.relocations) {
        if let RelocationTarget::Symbol(number) = &mut relocation.target
            && let Address::Symbol { symbol, .. } =
                dwarf::address(items.get(item_of(*number))?.symbol, 0)
        {
            *number = symbol;
        }
    }
    object.add_serialized(&sections).map_err(backend)
}

enum Complete {
    Elf(Box<Object>),
    Other(Vec<u8>),
}

/// # Sections of your own
///
/// These are only for ELF, and fail for other formats.
impl ObjectProduct {
    /// The object, for adding sections of your own. If the product is not ELF, writing it fails
    /// after this call.
    ///
    /// Write it through [`emit`](Self::emit) or [`write`](Self::write). Only those add what was
    /// given to [`add_dwarf`](Self::add_dwarf) and its kin.
    pub fn object_mut(&mut self) -> &mut Object {
        if self.outcome.is_ok() {
            self.outcome = self.format().require_elf("`object_mut` is");
        }
        self.object.set_finisher(Some(Box::new(self.unwind.for_elf.clone())));
        &mut self.object
    }

    /// A function's symbol. Debug sections need [`code_address`](Self::code_address) instead.
    pub fn function_symbol(&self, function: FuncId) -> ModuleResult<SymbolId> {
        self.symbol(FuncOrDataId::Func(function))
    }

    /// A data object's symbol.
    pub fn data_symbol(&self, data: DataId) -> ModuleResult<SymbolId> {
        self.symbol(FuncOrDataId::Data(data))
    }

    fn symbol(&self, item: FuncOrDataId) -> ModuleResult<SymbolId> {
        self.format().require_elf("the symbols and sections of `probelf::Object` are")?;
        Ok(self.items.get(item)?.symbol)
    }

    /// The section that holds a function or data object, and the item's offset in it.
    ///
    /// # Errors
    ///
    /// If the item is not defined.
    pub fn section_and_offset(&self, item: FuncOrDataId) -> ModuleResult<(SectionRef, u64)> {
        Ok((SectionRef::of(self.symbol(item)?), self.definition(item)?.offset))
    }

    /// Makes a relocation for a section of your own, such as a debug section. It fills the eight
    /// bytes at offset `at` of that section with the address `offset` bytes into `function`.
    ///
    /// The relocation refers to the function's section and not to its symbol, so for a comdat
    /// function it means this object's copy. If the linker drops that copy, it knows that the
    /// address is dead. A symbol would instead resolve to another unit's copy, whose size may
    /// differ.
    ///
    /// ```
    /// use probelf::{Relocation, RelocationType, Section, SectionRef};
    /// # use probelf::cranelift::codegen::{isa, settings};
    /// # use probelf::cranelift::module::{Linkage, Module, default_libcall_names};
    /// # use probelf::cranelift::{ObjectBuilder, ObjectModule};
    /// # let flags = settings::Flags::new(settings::builder());
    /// # let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
    /// # let builder = ObjectBuilder::new(isa, "a.c", default_libcall_names())?;
    /// # let mut module = ObjectModule::new(builder);
    /// # let id = module.declare_function("f", Linkage::Export, &module.make_signature())?;
    ///
    /// module.define_function_bytes(id, 1, &[0x90, 0xc3], &[])?;
    /// let mut product = module.finish();
    /// let second_byte = product.code_address(0, id, 1)?;
    /// let text = SectionRef::of(product.function_symbol(id)?);
    /// assert_eq!(second_byte, Relocation::new(0, RelocationType::X86_64_64, text, 1));
    ///
    /// let mut section = Section::new(".debug_addr");
    /// section.bytes(&[0; 8]).relocation(second_byte);
    /// product.object_mut().add_section(&section)?;
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the function is not defined.
    pub fn code_address(&self, at: u32, function: FuncId, offset: u32) -> ModuleResult<Relocation> {
        let (section, start) = self.section_and_offset(FuncOrDataId::Func(function))?;
        let kind = self.object.target().pointer_relocation();
        Ok(Relocation::new(at, kind, section, (start + u64::from(offset)) as i64))
    }
}
