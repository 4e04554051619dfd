//! Writes a `.profraw` file with 64-bit pointers.

use probelf::Guid;

/// Each function has a name and counts. Its checksum is its position, from 1.
pub fn profile(version: u64, is_big_endian: bool, functions: &[(&str, &[u64])]) -> Vec<u8> {
    let names = Vec::from_iter(functions.iter().map(|function| function.0)).join("\u{1}");
    let names = [&[names.len() as u8, 0], names.as_bytes()].concat();
    let counts = Vec::from_iter(functions.iter().flat_map(|function| function.1).copied());

    let magic = u64::from_be_bytes(*b"\xfflprofr\x81");
    let [records, counters, name_bytes] =
        [functions.len(), counts.len(), names.len()].map(|size| size as u64);
    let mut words = vec![magic, version, 0, records, 0, counters, 0, 0, 0, name_bytes];
    words.extend([0, 0, 0, 0, 0, 2]);
    let mut start = 0_u64;
    for (&(name, counts), position) in functions.iter().zip(0..) {
        // The number of counters is the first half of a word.
        let size = (counts.len() as u64) << if is_big_endian { 32 } else { 0 };
        let distance = start.wrapping_sub(64 * position);
        words.extend([Guid::of(name).0, position + 1, distance, 0, 0, 0, size, 0]);
        start += 8 * counts.len() as u64;
    }
    let encode = if is_big_endian { u64::to_be_bytes } else { u64::to_le_bytes };
    let mut bytes = Vec::from_iter(words.into_iter().chain(counts).flat_map(encode).chain(names));
    bytes.resize(bytes.len().next_multiple_of(8), 0);
    bytes
}
