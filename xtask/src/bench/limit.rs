//! What no writer can avoid: hashing the names, and filling a buffer of the object's size.

#[allow(dead_code, reason = "the limit makes its own batches")]
#[path = "../../../src/format/probe/guids.rs"]
mod guids;
#[allow(dead_code, reason = "the limit has no growing vectors")]
#[path = "../../../src/util/pages.rs"]
mod pages;

use std::hint::black_box;

use probelf::Guid;

/// One name at a time, and a page at a time.
pub fn plain(names: &[String], output_size: usize) -> Vec<u8> {
    names.iter().for_each(|name| _ = black_box(Guid::of(name)));
    vec![black_box(1); output_size]
}

/// With the writer's own code for vector MD5 and huge pages.
pub fn with_tricks(names: &[String], output_size: usize) -> Vec<u8> {
    let (batches, rest) = names.as_chunks();
    for batch in batches {
        black_box(guids::of_all(&batch.each_ref().map(String::as_bytes)));
    }
    rest.iter().for_each(|name| _ = black_box(Guid::of(name)));
    let mut bytes = Vec::with_capacity(output_size);
    pages::will_fill(&mut bytes);
    bytes.resize(output_size, black_box(1));
    bytes
}
