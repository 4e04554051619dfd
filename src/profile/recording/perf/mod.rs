//! Samples from `perf record`, in its own file or as `perf script` prints them.

mod container;
mod contents;
pub(super) mod data;
mod events;
mod processes;
mod samples;
pub(super) mod script;
mod script_line;
mod symbols;
