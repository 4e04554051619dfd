//! Decides by the counts which values leave their registers, and where.
//!
//! Cranelift's register allocator knows no counts. One call on an error path is enough for it to
//! keep an interpreter's program counter on the stack throughout. So we spill first, with ordinary
//! stores and loads, and leave it a function whose values all fit.
//!
//! ```text
//! block1(v1): brif v9, block2, block3      block1(v1): brif v9, block2, block3
//! block2:     call fn0()              →    block2:     store v1, ss0
//!             jump block1(v1)                          call fn0()
//!                                                      v2 = load ss0
//!                                                      jump block1(v2)
//! ```
//!
//! | File | Does |
//! |---|---|
//! | `operands` | makes each instruction name the values that its machine code will read |
//! | `variables` | joins a block parameter and its arguments into a variable, and finds where that is live |
//! | `demand` | finds how soon each variable will be needed |
//! | `preserved` | picks the few that stay in registers across calls |
//! | `plan` | follows the code with a set of registers, and evicts what is needed last |
//! | `stores` | finds the cheapest places for the stores |
//! | `steering` | keeps Cranelift's allocator from undoing the plan |
//! | `rewrite` | changes the function |
//!
//! Whatever the plan, the function computes the same. If it leaves too much in registers, Cranelift
//! spills as it would have.

mod demand;
mod operands;
mod plan;
mod preserved;
mod ranges;
mod rewrite;
mod steering;
mod stores;
mod variables;

use super::prelude::{self, *};
use super::shape::Shape;
use super::users::Users;
use super::{BlockCounts, edit, liveness, parameters, sinking, values};
use demand::Demand;
use variables::Variables;

/// One kind of x86-64's registers, under the System V convention.
struct Registers {
    holds: fn(ir::Type) -> bool,
    all: usize,
    /// How many of them a call leaves alone.
    preserved: usize,
}

const INTEGERS: Registers =
    Registers { holds: |kind| values::mask(kind).is_some(), all: 14, preserved: 5 };
const FLOATS: Registers = Registers {
    holds: |kind| matches!(kind, types::F32 | types::F64) || kind.is_vector() && kind.bits() == 128,
    all: 16,
    preserved: 0,
};

/// Only x86-64 has so few registers that they are worth managing. And a value that is loaded again
/// has no label, so a debugger would lose its variable.
pub(crate) fn applies(isa: &dyn TargetIsa, function: &ir::Function) -> bool {
    isa.name() == "x64"
        && !isa.flags().enable_pinned_reg()
        && function.signature.call_conv != CallConv::WindowsFastcall
        && function.dfg.values_labels.as_ref().is_none_or(|labels| labels.is_empty())
}

/// Leaves `spare` registers of each kind for constants, and for what one instruction needs in
/// passing. Run it after Cranelift's optimizer, which would undo it.
pub(crate) fn spill(function: &mut ir::Function, counts: &mut BlockCounts, spare: usize) {
    edit::resolve_aliases(function);
    counts.separate_edges(function);
    parameters::remove_redundant(function);
    let shape = Shape::of(function);
    let folded = operands::expose(function, counts, &shape);
    // The integers come last, since only they can get new blocks, which outdate the shape.
    for Registers { holds, all, preserved } in [FLOATS, INTEGERS] {
        let is_held = |value| holds(function.dfg.value_type(value)) && !folded.contains(value);
        let Some(variables) = Variables::find(function, counts, &shape, is_held) else { continue };
        let Some(demand) = Demand::find(counts, &variables) else { continue };
        if !shape.has_loop && demand.crossings.is_empty() && demand.most_live <= all - spare {
            continue;
        }
        let preserved = preserved::choose(function, counts, &variables, &demand, preserved);
        let plan = plan::make(function, counts, &variables, &demand, &preserved, all - spare);
        rewrite::carry_out(function, counts, &variables, &preserved, &plan);
    }
}
