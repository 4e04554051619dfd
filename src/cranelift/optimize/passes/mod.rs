//! The passes. Each is a plain function over a function's body and its [`BlockCounts`].
//!
//! They know nothing of probes. A numbered function carries those in debug tags, which the passes
//! copy along with the instructions. None may change a function that has anything not [`understood`].
//! The public ones check that themselves, and the wrapper does for the others.

pub(super) mod block_counts;
pub(super) mod chains;
mod copy;
mod edit;
mod frontiers;
pub(super) mod fusion;
pub(super) mod guess;
pub(super) mod hazards;
pub(super) mod inline;
mod known;
pub(super) mod layout;
pub(super) mod liveness;
pub(super) mod loads;
pub(super) mod merging;
mod order;
pub(super) mod parameters;
pub(super) mod promote;
mod shape;
pub(super) mod sinking;
pub(super) mod size;
pub(super) mod spilling;
mod ssa;
pub(super) mod stores;
pub(super) mod switch;
pub(super) mod threading;
pub(super) mod understood;
mod users;
mod values;
pub(super) mod waiting;

pub use block_counts::BlockCounts;
pub use hazards::Hazard;
pub use inline::inline_call;
pub use layout::lay_out;
pub use order::{CallGraphNode, order_functions};
pub use promote::promote_call;
pub use sinking::sink_to_rare_uses;
pub use switch::test_dominant_cases;
pub use threading::thread_jumps;

use super::prelude;
