//! The profile-guided optimizer.

#![allow(clippy::result_large_err, reason = "the type is Cranelift's")]

mod clif;
mod comdats;
mod control;
mod generated;
mod generator;
mod hazards;
mod inference;
mod interposition;
mod jit;
mod large;
mod machine_code;
mod modules;
mod passes;
mod profiling;
mod stack;
mod symbols;
mod unit;
