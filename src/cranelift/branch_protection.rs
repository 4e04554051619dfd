//! Tells the linker that AArch64 code is fit for branch target identification (BTI).
//!
//! A program has BTI only if every object in it says so in `.note.gnu.property`. The processor then
//! faults on an indirect branch to anything but a landing pad of the right kind, so the module must
//! not say so of code that lacks one.

use super::flags;
use super::prelude::*;
use crate::format::properties::Property;

/// The features that the settings ask for, less those that some function would break.
#[derive(Clone, Copy)]
pub(super) struct BranchProtection {
    has_landing_pads: bool,
    signs_return_addresses: bool,
}

impl BranchProtection {
    pub fn new(isa: &dyn TargetIsa) -> Self {
        Self {
            has_landing_pads: flags::is_set(isa, "use_bti"),
            signs_return_addresses: flags::is_set(isa, "sign_return_address"),
        }
    }

    /// Whether a tail call in `function` would fault. Cranelift makes one to a far or unknown
    /// callee through a register that a function's landing pad does not accept.
    pub fn is_broken_by(self, function: &ir::Function) -> bool {
        let is_through_register =
            |block| match function.layout.last_inst(block).map(|last| function.dfg.insts[last]) {
                Some(InstructionData::Call {
                    opcode: ir::Opcode::ReturnCall, func_ref, ..
                }) => !function.dfg.ext_funcs[func_ref].colocated,
                last => last.is_some_and(|it| it.opcode() == ir::Opcode::ReturnCallIndirect),
            };
        self.has_landing_pads && function.layout.blocks().any(is_through_register)
    }

    pub fn give_up_landing_pads(&mut self) {
        self.has_landing_pads = false;
    }

    /// Takes note of a function's code, which the front end may have given as bytes.
    pub fn add_function(&mut self, code: &[u8]) {
        /// `bti c`, `bti jc`, `paciasp` and `pacibsp`.
        const LANDING_PADS: [u32; 4] = [0xd503_245f, 0xd503_24df, 0xd503_233f, 0xd503_237f];
        self.has_landing_pads &=
            code.first_chunk().is_none_or(|&it| LANDING_PADS.contains(&u32::from_le_bytes(it)));
    }

    pub fn properties(self) -> Vec<Property> {
        let all =
            [(self.has_landing_pads, Property::Bti), (self.signs_return_addresses, Property::Pac)];
        all.into_iter().filter(|it| it.0).map(|it| it.1).collect()
    }
}
