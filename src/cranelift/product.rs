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

    /// A relocation that fills the eight bytes `at` an offset of your section with the address
    /// `offset` bytes into a function.
    ///
    /// It means this object's copy of a comdat function. If that is dropped, the linker can tell,
    /// and does not take the address for one in another unit's code of a different size.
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
