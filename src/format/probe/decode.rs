//! Reads the fields of probes and descriptors.
//!
//! The input may be damaged, so nothing here recurses, and every count is checked against the bytes
//! that remain.
//!
//! To read a probe section, use the `walk` module, which is built on this one.

use super::{CfgHash, Guid, ProbeKind, info};
use crate::format::ByteOrder;
use crate::util::limits;

/// Probe or descriptor data that cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("offset {offset:#x}: {problem}")]
pub(crate) struct Malformed {
    pub offset: usize,
    pub problem: Problem,
}

impl Malformed {
    /// Whether the data was refused for exceeding one of our limits, and not for being damaged.
    pub fn is_past_limit(&self) -> bool {
        self.problem == Problem::TooDeep
    }
}

/// What is wrong with the data. A string in a variant completes its message.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Problem {
    #[error("the data is cut off in {0}")]
    CutOff(&'static str),
    #[error("{0} is an overlong LEB128 number")]
    Overlong(&'static str),
    #[error("{0} does not fit in 32 bits")]
    Beyond32Bits(&'static str),
    #[error("{0} is {1}, more than the rest of the section can hold")]
    HugeCount(&'static str, u64),
    #[error("functions are inlined more than {} calls deep", limits::INLINE_DEPTH)]
    TooDeep,
    #[error("probe type {0} is unknown")]
    UnknownKind(u8),
    #[error("a sentinel is not the first probe of its tree")]
    LateSentinel,
    #[error("a relocated delta {0}")]
    BadDistance(&'static str),
}

/// What a reader must know of the file that holds the probes.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Encoding {
    pub byte_order: ByteOrder,
    /// The size of an absolute address.
    pub pointer_size: usize,
}

/// What a node's list of probes holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Entry {
    /// Says that the tree's addresses count from the symbol whose name has this GUID.
    Sentinel(Guid),
    Probe(WireProbe),
}

/// A probe as it is stored, before its address has been resolved.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WireProbe {
    pub index: u32,
    pub kind: ProbeKind,
    pub reserved: bool,
    pub discriminator: u32,
    pub address: Address,
    /// It has the sentinel's attribute, though it has a delta.
    pub is_marked_sentinel: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    /// The distance from the previous probe, or from the symbol for the first probe of a tree.
    Delta(i64),
    /// Written by LLVM up to 15 and by BOLT.
    Absolute(u64),
}

impl Entry {
    #[inline]
    pub fn read(cursor: &mut Cursor, pointer_size: usize) -> Result<Self, Malformed> {
        let index = cursor.u32("a probe index")?;
        let info = cursor.fixed(1, "a probe")? as u8;
        let kind = match info & info::KIND {
            0 => ProbeKind::Block,
            1 => ProbeKind::IndirectCall,
            2 => ProbeKind::DirectCall,
            other => {
                let problem = Problem::UnknownKind(other);
                return Err(Malformed { offset: cursor.offset() - 1, problem });
            }
        };
        let mut sentinel = None;
        let address = if info & info::DELTA != 0 {
            Address::Delta(cursor.leb("an address delta", leb128::read::signed)?)
        } else if info & info::SENTINEL != 0 {
            sentinel = Some(Guid(cursor.fixed(8, "a sentinel")?));
            Address::Delta(0)
        } else {
            Address::Absolute(cursor.fixed(pointer_size, "an address")?)
        };
        let has_discriminator = info & info::DISCRIMINATOR != 0;
        let discriminator = if has_discriminator { cursor.u32("a discriminator")? } else { 0 };
        let reserved = info & info::RESERVED != 0;
        let is_marked_sentinel = info & info::SENTINEL != 0;
        let probe = WireProbe { index, kind, reserved, discriminator, address, is_marked_sentinel };
        Ok(sentinel.map_or(Self::Probe(probe), Self::Sentinel))
    }
}

/// A descriptor as it is stored, with its name borrowed from the section.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WireDescriptor<'a> {
    pub guid: Guid,
    pub hash: CfgHash,
    pub name: &'a [u8],
}

/// Reads one descriptor section.
pub(crate) fn descriptors(
    data: &[u8],
    byte_order: ByteOrder,
) -> Result<Vec<WireDescriptor<'_>>, Malformed> {
    let mut cursor = Cursor::new(data, byte_order);
    let mut descriptors = Vec::new();
    while !cursor.is_at_end() {
        let guid = Guid(cursor.fixed(8, "a GUID")?);
        let hash = CfgHash(cursor.fixed(8, "a CFG hash")?);
        let length = cursor.count("a name length", 1)?;
        let name = cursor.take(length as usize, "a name")?;
        descriptors.push(WireDescriptor { guid, hash, name });
    }
    Ok(descriptors)
}

/// A position in a section. Each read takes `what`, the name of the field, for its error message.
pub(super) struct Cursor<'a> {
    rest: &'a [u8],
    size: usize,
    byte_order: ByteOrder,
}

impl<'a> Cursor<'a> {
    pub fn new(data: &'a [u8], byte_order: ByteOrder) -> Self {
        Self { rest: data, size: data.len(), byte_order }
    }

    pub fn is_at_end(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn offset(&self) -> usize {
        self.size - self.rest.len()
    }

    #[inline]
    fn take(&mut self, length: usize, what: &'static str) -> Result<&'a [u8], Malformed> {
        let offset = self.offset();
        self.rest.split_off(..length).ok_or(Malformed { offset, problem: Problem::CutOff(what) })
    }

    /// Reads an integer of `length` bytes in the file's byte order.
    #[inline]
    pub fn fixed(&mut self, length: usize, what: &'static str) -> Result<u64, Malformed> {
        self.take(length, what).map(|bytes| self.byte_order.read(bytes))
    }

    #[inline]
    fn leb<T>(
        &mut self,
        what: &'static str,
        read: impl FnOnce(&mut &'a [u8]) -> Result<T, leb128::read::Error>,
    ) -> Result<T, Malformed> {
        let offset = self.offset();
        read(&mut self.rest).map_err(|error| {
            let problem = match error {
                leb128::read::Error::Overflow => Problem::Overlong(what),
                leb128::read::Error::IoError(_) => Problem::CutOff(what),
            };
            Malformed { offset, problem }
        })
    }

    /// Reads a ULEB128 number that must fit in 32 bits.
    #[inline]
    pub fn u32(&mut self, what: &'static str) -> Result<u32, Malformed> {
        let offset = self.offset();
        u32::try_from(self.leb(what, leb128::read::unsigned)?)
            .map_err(|_| Malformed { offset, problem: Problem::Beyond32Bits(what) })
    }

    /// Reads a count of things that each take at least `smallest` bytes, and refuses it if that
    /// many cannot fit in the rest of the section.
    pub fn count(&mut self, what: &'static str, smallest: u64) -> Result<u64, Malformed> {
        let offset = self.offset();
        let count = self.leb(what, leb128::read::unsigned)?;
        if count > self.rest.len() as u64 / smallest {
            return Err(Malformed { offset, problem: Problem::HugeCount(what, count) });
        }
        Ok(count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::format::probe::test_support::{LITTLE_64, node};
    use crate::format::probe::walk::Walker;

    fn read_probe(data: &[u8], encoding: Encoding) -> WireProbe {
        match Entry::read(&mut Cursor::new(data, encoding.byte_order), encoding.pointer_size) {
            Ok(Entry::Probe(probe)) => probe,
            other => panic!("{other:?}"),
        }
    }

    fn first_error(data: &[u8]) -> (usize, Problem) {
        let mut reader = Walker::new(data, LITTLE_64);
        loop {
            match reader.next() {
                Ok(entry) => assert!(entry.is_some(), "it was read without an error"),
                Err(Malformed { offset, problem }) => return (offset, problem),
            }
        }
    }

    #[test]
    fn a_probe_has_every_field_that_its_info_byte_announces() {
        let probe = read_probe(&[0x81, 0x01, 0xd2, 0x7c, 0x03], LITTLE_64);
        let (kind, address) = (ProbeKind::DirectCall, Address::Delta(-4));
        assert_eq!(
            probe,
            WireProbe {
                index: 129,
                kind,
                reserved: true,
                discriminator: 3,
                address,
                is_marked_sentinel: false
            }
        );
    }

    #[test]
    fn an_absolute_address_has_the_files_size_and_byte_order() {
        let big_32 = Encoding { byte_order: ByteOrder::Big, pointer_size: 4 };
        let probe = read_probe(&[1, 0, 0, 0, 0x12, 0x34], big_32);
        assert_eq!(probe.address, Address::Absolute(0x1234));
    }

    #[test]
    fn each_kind_of_damage_is_found_at_its_offset() {
        let with_probe = |probe: &[u8]| first_error(&node(1, &[probe], &[]));
        assert_eq!(first_error(&[0; 7]), (0, Problem::CutOff("a GUID")));
        assert_eq!(with_probe(&[]), (8, Problem::HugeCount("a probe count", 1)));
        assert_eq!(with_probe(&[1, 0x83, 0]), (11, Problem::UnknownKind(3)));
        assert_eq!(with_probe(&[1, 0x80, 0x80]), (12, Problem::CutOff("an address delta")));
        assert_eq!(
            with_probe(&[&[0xff; 11][..], &[0]].concat()),
            (10, Problem::Overlong("a probe index"))
        );
        assert_eq!(
            with_probe(&[0x80, 0x80, 0x80, 0x80, 0x10, 0x80, 0]),
            (10, Problem::Beyond32Bits("a probe index"))
        );
    }

    #[test]
    fn nesting_past_the_limit_is_refused() {
        let nest = |inner: Vec<u8>, _| node(1, &[], &[&[&[1][..], &inner].concat()]);
        let too_deep = (0..=limits::INLINE_DEPTH).fold(node(1, &[], &[]), nest);
        assert_eq!(first_error(&too_deep).1, Problem::TooDeep);
    }

    #[test]
    fn a_descriptor_is_two_hashes_and_a_counted_name() {
        let data = [&7_u64.to_be_bytes()[..], &9_u64.to_be_bytes(), b"\x03foo"].concat();
        let expected = WireDescriptor { guid: Guid(7), hash: CfgHash(9), name: b"foo" };
        assert_eq!(descriptors(&data, ByteOrder::Big), Ok(vec![expected]));
        assert!(descriptors(&data[..19], ByteOrder::Big).is_err());
    }
}
