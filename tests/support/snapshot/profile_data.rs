//! Decodes probes and descriptors. Panics on data that is cut off.

use object::{Endian, Endianness};

const SENTINEL: u8 = 0x20;
const DISCRIMINATOR: u8 = 0x40;
const DELTA: u8 = 0x80;

/// A top-level node and all below it.
pub struct Tree<'a> {
    pub bytes: &'a [u8],
    pub probes: Vec<Probe>,
}

pub struct Probe {
    /// The GUID of the name of the symbol that `offset` counts from.
    pub symbol: u64,
    /// The GUIDs from the root to its own function, with the call sites between them.
    pub stack: String,
    pub index: u64,
    /// The type and attributes, without the bits that only announce a field.
    pub kind: u8,
    pub offset: i64,
    pub discriminator: u64,
}

pub fn guid(name: &[u8]) -> u64 {
    u64::from_le_bytes(*md5::compute(name).first_chunk().unwrap())
}

pub fn trees(section: &[u8], endian: Endianness) -> Vec<Tree<'_>> {
    let (mut cursor, mut trees) = (Cursor { rest: section, endian }, Vec::new());
    while !cursor.rest.is_empty() {
        let start = cursor.rest;
        let probes = tree(&mut cursor);
        trees.push(Tree { bytes: &start[..start.len() - cursor.rest.len()], probes });
    }
    trees
}

fn tree(cursor: &mut Cursor) -> Vec<Probe> {
    let (mut symbol, mut offset) = (cursor.word(), 0_i64);
    let mut stack = format!("{symbol:x}");
    let mut probes = Vec::new();
    // The stacks of the nodes that have an inlinee still to come, once for each.
    let mut parents = Vec::new();
    loop {
        let (count, inlinees) = (cursor.number(), cursor.number());
        for _ in 0..count {
            let (index, info) = (cursor.number(), cursor.take(1)[0]);
            if info & DELTA != 0 {
                offset = offset.wrapping_add(leb128::read::signed(&mut cursor.rest).unwrap());
            } else {
                assert!(info & SENTINEL != 0, "a probe has an absolute address");
                (symbol, offset) = (cursor.word(), 0);
            }
            let discriminator = if info & DISCRIMINATOR != 0 { cursor.number() } else { 0 };
            if info & DELTA != 0 {
                let (stack, kind) = (stack.clone(), info & !(DELTA | DISCRIMINATOR));
                probes.push(Probe { symbol, stack, index, kind, offset, discriminator });
            }
        }
        parents.extend(std::iter::repeat_n(stack, inlinees as usize));
        let Some(parent) = parents.pop() else { return probes };
        stack = format!("{parent}:{} {:x}", cursor.number(), cursor.word());
    }
}

/// One line for each.
pub fn descriptors(section: &[u8], endian: Endianness) -> Vec<String> {
    let (mut cursor, mut lines) = (Cursor { rest: section, endian }, Vec::new());
    while !cursor.rest.is_empty() {
        let (guid, hash, length) = (cursor.word(), cursor.word(), cursor.number());
        let name = cursor.take(length as usize).escape_ascii();
        lines.push(format!("descriptor `{name}` guid {guid:x} hash {hash:x}"));
    }
    lines
}

struct Cursor<'a> {
    rest: &'a [u8],
    endian: Endianness,
}

impl<'a> Cursor<'a> {
    fn take(&mut self, length: usize) -> &'a [u8] {
        self.rest.split_off(..length).unwrap()
    }

    fn word(&mut self) -> u64 {
        let bytes = self.take(8).try_into().unwrap();
        if self.endian.is_big_endian() {
            u64::from_be_bytes(bytes)
        } else {
            u64::from_le_bytes(bytes)
        }
    }

    fn number(&mut self) -> u64 {
        leb128::read::unsigned(&mut self.rest).unwrap()
    }
}
