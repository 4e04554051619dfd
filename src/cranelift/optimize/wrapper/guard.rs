//! The address that the test before a promoted call compares with.
//!
//! It must be that of the very body that is inlined. In an ELF shared library, an exported name may
//! instead lead to a function that the program or `LD_PRELOAD` has put in its place.

use super::host::Host;
use super::prelude::*;
use cranelift::file_format::FileFormat;
use cranelift::references::{BODIES, FUNCTIONS};

#[derive(Clone, Copy)]
pub(super) enum Guard {
    /// The function's own symbol, which nothing can replace.
    Symbol,
    /// A local name for the body.
    Body,
    /// What the global offset table says. This is for a comdat function, whose definitions the front
    /// end has promised to be all alike, and whose body here the linker may drop.
    AnyDefinition,
}

impl Guard {
    /// `None` if the module has no way to name the body.
    pub fn of(host: &Host, id: FuncId) -> Option<Self> {
        let is_exported = host.declarations.get_function_decl(id).linkage == Linkage::Export;
        if !is_exported || !host.isa.flags().is_pic() {
            Some(Self::Symbol)
        } else if host.is_in_group(FuncOrDataId::Func(id)) {
            Some(Self::AnyDefinition)
        } else if FileFormat::of(host.isa) == FileFormat::Elf {
            host.has_body_labels().then_some(Self::Body)
        } else {
            Some(Self::Symbol)
        }
    }

    pub fn import(
        self,
        function: &mut ir::Function,
        id: FuncId,
        signature: &ir::Signature,
    ) -> ir::FuncRef {
        let namespace = if matches!(self, Self::Body) { BODIES } else { FUNCTIONS };
        let name = ir::UserExternalName::new(namespace, id.as_u32());
        let name = ir::ExternalName::user(function.declare_imported_user_function(name));
        let signature = function.import_signature(signature.clone());
        let colocated = !matches!(self, Self::AnyDefinition);
        function.import_function(ir::ExtFuncData { name, signature, colocated, patchable: false })
    }
}
