//! What the writer and the readers both know: encodings, names and machines.

mod byte_order;
pub(crate) mod counters;
pub(crate) mod crel;
pub(crate) mod distance;
pub(crate) mod fields;
pub(crate) mod frame_writer;
pub(crate) mod frames;
pub(crate) mod integer;
pub(crate) mod names;
pub(crate) mod probe;
pub(crate) mod properties;
pub(crate) mod target;

pub use byte_order::ByteOrder;
