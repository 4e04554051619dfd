//! Makes s390x code position-independent, since Cranelift ignores `is_pic` on that target.
//!
//! It reaches a near symbol relative to the program counter, which a shared library cannot do for one
//! that it exports. So such a symbol is made a far one. And it loads a far symbol's address from a
//! literal in the code, which the loader would have to change. That is replaced, in the same 18 bytes:
//!
//! | Cranelift's | Ours |
//! |---|---|
//! | `bras %r1, .+12` | `lgrl %rN, symbol@GOTENT` |
//! | `.quad symbol + addend` | `algfi %rN, low half`, or a `nop` |
//! | `lg %rN, 0(%r1)` | `aih %rN, high half`, or a `nop` |

use super::error::backend;
use super::object_module::ObjectModule;
use super::prelude::*;
use super::references::item_named;
use crate::format::target::{Access, Architecture};
use crate::write::Function;

impl ObjectModule {
    fn is_s390x_pic(&self) -> bool {
        self.config.target.architecture() == Architecture::S390x && self.config.isa.flags().is_pic()
    }

    /// Has `function` take the address of each exported item as that of a far one. A call stays near,
    /// because the linker can send it through the PLT.
    pub(super) fn distance_exported_items(&self, function: &mut ir::Function) {
        if !self.is_s390x_pic() {
            return;
        }
        let ir::function::FunctionStencil { global_values, dfg, layout, .. } =
            &mut function.stencil;
        let is_exported = |name: &ExternalName| match *name {
            ExternalName::User(name) => {
                let item = function.params.user_named_funcs().get(name).and_then(item_named);
                let is_hidden =
                    |it| matches!(self.items.linkage(it), Linkage::Local | Linkage::Hidden);
                item.is_some_and(|it| self.items.get(it).is_ok() && !is_hidden(it))
            }
            _ => true,
        };
        for value in global_values.values_mut() {
            if let GlobalValueData::Symbol { name, colocated, tls: false, .. } = value {
                *colocated &= !is_exported(name);
            }
        }
        for inst in layout.blocks().flat_map(|block| layout.block_insts(block)) {
            if let InstructionData::FuncAddr { opcode, func_ref } = dfg.insts[inst]
                && dfg.ext_funcs[func_ref].colocated
                && is_exported(&dfg.ext_funcs[func_ref].name)
            {
                let far = ir::ExtFuncData { colocated: false, ..dfg.ext_funcs[func_ref].clone() };
                dfg.insts[inst] =
                    InstructionData::FuncAddr { opcode, func_ref: dfg.ext_funcs.push(far) };
            }
        }
    }

    /// If `relocation` is that of a literal, replaces it with a load from the global offset table, and
    /// returns true.
    pub(super) fn replace_literal(
        &mut self,
        owner: FuncOrDataId,
        relocation: &ModuleReloc,
        function: &mut Function,
    ) -> ModuleResult<bool> {
        const NOP: [u8; 6] = [0xc0, 0x04, 0, 0, 0, 0];
        let is_address = relocation.kind == Reloc::Abs8 && self.is_s390x_pic();
        let Some(start) = relocation.offset.checked_sub(4).filter(|_| is_address) else {
            return Ok(false);
        };
        let code = function.contents_mut().bytes.get_mut(start as usize..);
        let Some(code) = code.and_then(<[u8]>::first_chunk_mut::<18>) else { return Ok(false) };
        let [0xa7, 0x15, 0, 6, .., 0xe3, register, 0x10, 0, 0, 0x04] = *code else {
            return Ok(false);
        };

        let (symbol, addend) = self.relocation_target(owner, relocation)?;
        let add = |opcode: u8, extension: u8, half: u32| {
            let [a, b, c, d] = half.to_be_bytes();
            if half == 0 { NOP } else { [opcode, register | extension, a, b, c, d] }
        };
        let (low, high) = (add(0xc2, 0xa, addend as u32), add(0xcc, 0x8, (addend >> 32) as u32));
        code.copy_from_slice([[0xc4, register | 0x8, 0, 0, 0, 0], low, high].as_flattened());
        let mut assembler = function.assembler(&mut self.object);
        assembler.relocate_access(start, Access::Got, symbol, 0).map_err(backend)?;
        Ok(true)
    }
}
