//! Addresses in AArch64 code for Windows, which cranelift-object has no relocations for.
//!
//! Cranelift takes an address in two instructions: `adrp` for its page, and then `add` for the rest,
//! or `ldr` from the global offset table. COFF has no such table, and keeps an addend in the
//! instructions, where there is room for one of a megabyte. So an address that is near and in that
//! reach is computed with `add`, and any other is loaded from a pointer that we add to the object.

use indexmap::IndexMap;

use super::prelude::*;
use super::symbol_of;
use cranelift::error::backend;
use cranelift::items::Items;
use cranelift::references::item_named;
use upstream::object::{RelocationFlags, pe, write};

const MOST_ADDEND: i64 = (1 << 20) - 1;

/// An instruction that waits for its relocation.
struct Site {
    function: FuncId,
    offset: u32,
    flags: RelocationFlags,
    to: Destination,
}

enum Destination {
    Item(FuncOrDataId),
    /// By its position in [`Addresses::pointers`].
    Pointer(usize),
}

#[derive(Default)]
pub(super) struct Addresses {
    sites: Vec<Site>,
    /// What each pointer leads to. A target has no other key than its text.
    pointers: IndexMap<(String, i64), ModuleRelocTarget>,
}

impl Addresses {
    /// Takes the relocations of such addresses out of a function's, and adapts their instructions.
    pub fn take(
        &mut self,
        function: FuncId,
        code: &mut [u8],
        all: &mut Vec<ModuleReloc>,
        items: &Items,
    ) {
        all.retain(|relocation| {
            let &ModuleReloc { offset, kind, addend, .. } = relocation;
            let (is_page, is_near) = match kind {
                Reloc::Aarch64AdrPrelPgHi21 => (true, true),
                Reloc::Aarch64AddAbsLo12Nc => (false, true),
                Reloc::Aarch64AdrGotPage21 => (true, false),
                Reloc::Aarch64Ld64GotLo12Nc => (false, false),
                _ => return true,
            };
            let Some(bytes) = code.get_mut(offset as usize..).and_then(<[u8]>::first_chunk_mut)
            else {
                return true;
            };
            let to = self.destination(relocation, is_near, items);
            let old = u32::from_le_bytes(*bytes);
            let (registers, low) = (old & 0x3ff, addend as u32);
            let (new, typ) = match (&to, is_page) {
                (Destination::Pointer(_), true) => (old, pe::IMAGE_REL_ARM64_PAGEBASE_REL21),
                (Destination::Pointer(_), false) => {
                    (0xf940_0000 | registers, pe::IMAGE_REL_ARM64_PAGEOFFSET_12L) // ldr
                }
                (Destination::Item(_), true) => {
                    let addend = (low & 3) << 29 | (low >> 2 & 0x7_ffff) << 5;
                    (old | addend, pe::IMAGE_REL_ARM64_PAGEBASE_REL21)
                }
                (Destination::Item(_), false) => {
                    (
                        0x9100_0000 | (low & 0xfff) << 10 | registers,
                        pe::IMAGE_REL_ARM64_PAGEOFFSET_12A,
                    ) // add
                }
            };
            *bytes = new.to_le_bytes();
            self.sites.push(Site { function, offset, flags: RelocationFlags::Coff { typ }, to });
            false
        });
    }

    fn destination(
        &mut self,
        relocation: &ModuleReloc,
        is_near: bool,
        items: &Items,
    ) -> Destination {
        let ModuleReloc { name, addend, .. } = relocation;
        if let &ModuleRelocTarget::User { namespace, index } = name
            && let Some(item) = item_named(&UserExternalName::new(namespace, index))
            && (is_near || items.get(item).is_ok_and(|it| it.definition.is_some()))
            && (-MOST_ADDEND..=MOST_ADDEND).contains(addend)
        {
            return Destination::Item(item);
        }
        Destination::Pointer(self.pointers.insert_full((name.to_string(), *addend), name.clone()).0)
    }

    /// Ends `module`, with the pointers and the relocations.
    pub fn finish(
        self,
        mut module: upstream::ObjectModule,
    ) -> ModuleResult<upstream::ObjectProduct> {
        let mut pointers = Vec::new();
        for ((_, addend), target) in self.pointers {
            let (id, mut pointer) =
                (module.declare_anonymous_data(false, false)?, DataDescription::new());
            pointer.define(Box::new([0; 8]));
            pointer.set_align(8);
            let target = pointer.import_global_value(target);
            pointer.write_data_addr(0, target, addend);
            module.define_data(id, &pointer)?;
            pointers.push(FuncOrDataId::Data(id));
        }
        let mut product = module.finish();
        for Site { function, offset, flags, to } in self.sites {
            let item = match to {
                Destination::Item(item) => item,
                Destination::Pointer(position) => pointers[position],
            };
            let (symbol, code) = (
                symbol_of(&product, item),
                product.object.symbol(product.function_symbol(function)),
            );
            let section = code.section.id().expect("the function is defined");
            let relocation = write::Relocation {
                offset: code.value + u64::from(offset),
                symbol,
                addend: 0,
                flags,
            };
            product.object.add_relocation(section, relocation).map_err(backend)?;
        }
        Ok(product)
    }
}
