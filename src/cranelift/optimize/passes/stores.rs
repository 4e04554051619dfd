//! Keeps Cranelift's optimizer from removing a store that is still needed.
//!
//! From 0.135 on, it removes a store if a later one to the same place always follows. But it forgets
//! that a call on the way may read the place:
//!
//! ```text
//! block1: store v1, v0                 this one is removed
//!         brif v2, block2, block3
//! block2: call fn0()                   although this reads it
//!         jump block1
//! block3: store v3, v0
//! ```
//!
//! A front end's code seldom has that shape. Inlining, or an earlier round of that same optimizer,
//! can make it. Within one block the optimizer is right.

use super::prelude::*;
use differences::MemoryFlags;

/// Puts a load after the last store of each block, which makes that store seem to be read. Nothing
/// uses the load, so the optimizer then drops it.
pub(crate) fn protect_from(isa: &dyn TargetIsa, function: &mut ir::Function) {
    if isa.flags().opt_level() == codegen::settings::OptLevel::None {
        return;
    }
    let flags = MemoryFlags::new().with_notrap().with_readonly().with_can_move();
    let mut cursor = FuncCursor::new(function);
    while let Some(block) = cursor.next_block() {
        let mut backwards = cursor.func.layout.block_insts(block).rev();
        let last_store = backwards.find_map(|inst| match cursor.func.dfg.insts[inst] {
            InstructionData::Store { args: [_, address], offset, .. } => {
                Some((inst, address, offset))
            }
            _ => None,
        });
        if let Some((store, address, offset)) = last_store {
            cursor.goto_after_inst(store);
            cursor.ins().load(types::I8, flags, address, offset);
        }
    }
}
