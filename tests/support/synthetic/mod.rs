//! Programs, recordings and raw profiles that are made without any tool.

#![allow(dead_code, reason = "each test program uses a different part")]

pub mod perf_data;
pub mod program;
pub mod raw;
