//! An optimizer for any Cranelift module, guided by a profile or by guesses.
//!
//! Wrap the module in an [`OptimizingModule`], and that applies every [`Pass`]. A compiler with a
//! pipeline of its own can call those that are functions here. The wrapper runs them in this order:
//!
//! 1. [`Counts::infer`](super::Counts::infer) and [`BlockCounts::new`], on the function as the
//!    front end built it.
//! 2. Cranelift's `Context::optimize`, and [`thread_jumps`].
//! 3. [`promote_call`] and [`inline_call`], for the calls that are worth it.
//! 4. [`thread_jumps`] and `Context::optimize` again.
//! 5. [`test_dominant_cases`], [`sink_to_rare_uses`] and [`lay_out`].
//! 6. [`order_functions`], if the settings allow.
//!
//! In a pipeline of your own, leave out the second `Context::optimize`. From Cranelift 0.135 on it
//! can remove a store that is needed, which the wrapper guards against.
//!
//! No pass changes a function that has anything which the passes do not list as understood.

mod passes;
mod wrapper;

pub use passes::{
    BlockCounts, CallGraphNode, Hazard, inline_call, lay_out, order_functions, promote_call,
    sink_to_rare_uses, test_dominant_cases, thread_jumps,
};
pub use wrapper::{
    FinishError, LeftAlone, Obstacle, OptimizingModule, Pass, Settings, Snapshot, Summary,
    Treatment,
};

use super::prelude;
