//! Pieces, unwind entries, overrides and CREL, as LLVM's tools and the linkers see them.

mod alignment;
mod arm;
mod differential;
mod instructions;
mod memory;
mod overrides;
mod scenarios;
