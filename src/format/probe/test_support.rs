//! Spells out probe data for the codec's tests, without the encoder's help.

use super::decode::Encoding;
use crate::format::ByteOrder;

pub const LITTLE_64: Encoding = Encoding { byte_order: ByteOrder::Little, pointer_size: 8 };

/// A little-endian node. Each child starts with its call site.
pub fn node(guid: u64, probes: &[&[u8]], children: &[&[u8]]) -> Vec<u8> {
    let counts = [probes.len() as u8, children.len() as u8];
    [&guid.to_le_bytes()[..], &counts, &probes.concat(), &children.concat()].concat()
}
