//! A finished module, to which debug sections can still be added.

use std::io;

use cranelift_module::{DataId, FuncId, FuncOrDataId, ModuleResult};

use super::error::{Problem, backend};
use super::items::{Defined, Items};
use crate::write::{Object, Relocation, SectionRef, SymbolId};

/// The object that an [`ObjectModule`](super::ObjectModule) has built, ready to be written.
///
/// A method that takes a `FuncId` or `DataId` fails if that is from another module.
pub struct ObjectProduct {
    pub(super) object: Object,
    pub(super) items: Items,
    /// The result of finishing the module. An error is held back until the object is written.
    pub(super) outcome: ModuleResult<()>,
}

impl ObjectProduct {
    /// The object, for adding sections of your own.
    pub fn object_mut(&mut self) -> &mut Object {
        &mut self.object
    }

    /// A function's symbol. Debug sections need [`code_address`](Self::code_address) instead.
    pub fn function_symbol(&self, function: FuncId) -> ModuleResult<SymbolId> {
        Ok(self.items.function(function)?.symbol)
    }

    /// A data object's symbol.
    pub fn data_symbol(&self, data: DataId) -> ModuleResult<SymbolId> {
        Ok(self.items.get(FuncOrDataId::Data(data))?.symbol)
    }

    /// The size of a function's code, in bytes.
    ///
    /// # Errors
    ///
    /// If the function is not defined.
    pub fn code_size(&self, function: FuncId) -> ModuleResult<u64> {
        Ok(self.definition(function)?.size)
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
        let addend = self.definition(function)?.offset + u64::from(offset);
        let section = SectionRef::of(self.function_symbol(function)?);
        let kind = self.object.target().pointer_relocation();
        Ok(Relocation::new(at, kind, section, addend as i64))
    }

    fn definition(&self, function: FuncId) -> ModuleResult<Defined> {
        let undefined = || self.items.blame(FuncOrDataId::Func(function), Problem::NotDefined);
        self.items.function(function)?.definition.ok_or_else(undefined)
    }

    /// The object's bytes.
    ///
    /// # Errors
    ///
    /// If the module left undefined something that it must define.
    pub fn emit(self) -> ModuleResult<Vec<u8>> {
        self.outcome?;
        self.object.into_bytes().map_err(backend)
    }

    /// Streams the object to `writer`, which needs no buffer of its own.
    ///
    /// # Errors
    ///
    /// As for [`emit`](Self::emit), before any byte is written; or if writing fails.
    pub fn write(self, writer: impl io::Write) -> ModuleResult<()> {
        self.outcome?;
        self.object.write(writer).map_err(backend)
    }
}
