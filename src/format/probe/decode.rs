//! Reads the wire format as a stream of records, without recursion and without trusting a count.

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
    pub fn is_past_limit(&self) -> bool {
        self.problem == Problem::TooDeep
    }
}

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Record {
    /// Opens a node. The probes up to the next node are its own. A root has depth 0.
    Node {
        function: Guid,
        call_site: u32,
        depth: usize,
    },
    /// Names, by its hash, the symbol that the following addresses count from.
    Sentinel(Guid),
    Probe(WireProbe),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct WireProbe {
    pub index: u32,
    pub kind: ProbeKind,
    pub reserved: bool,
    pub discriminator: u32,
    pub address: Address,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Address {
    Delta(i64),
    /// Written by LLVM up to 15 and by BOLT.
    Absolute(u64),
}

/// Reads one probe section.
pub(crate) struct ProbeReader<'a> {
    cursor: Cursor<'a>,
    pointer_size: usize,
    probes_left: u64,
    /// For each open node, the children not yet read.
    children_left: Vec<u64>,
}

impl<'a> ProbeReader<'a> {
    const SMALLEST_PROBE: u64 = 3;
    const SMALLEST_CHILD: u64 = 11;

    pub fn new(data: &'a [u8], byte_order: ByteOrder, pointer_size: usize) -> Self {
        let cursor = Cursor::new(data, byte_order);
        Self { cursor, pointer_size, probes_left: 0, children_left: Vec::new() }
    }

    /// Where the next record starts.
    pub fn offset(&self) -> usize {
        self.cursor.offset()
    }

    /// The next record, or `None` at the end of the section.
    #[inline]
    pub fn next(&mut self) -> Result<Option<Record>, Malformed> {
        if self.probes_left > 0 {
            self.probes_left -= 1;
            return self.probe().map(Some);
        }
        while self.children_left.pop_if(|left| *left == 0).is_some() {}
        let depth = self.children_left.len();
        if depth > limits::INLINE_DEPTH {
            return Err(Malformed { offset: self.offset(), problem: Problem::TooDeep });
        }
        let call_site = match self.children_left.last_mut() {
            Some(left) => {
                *left -= 1;
                self.cursor.u32("a call site")?
            }
            None if self.cursor.rest.is_empty() => return Ok(None),
            None => 0,
        };
        let function = Guid(self.cursor.fixed(8, "a GUID")?);
        self.probes_left = self.cursor.count("a probe count", Self::SMALLEST_PROBE)?;
        self.children_left.push(self.cursor.count("an inlinee count", Self::SMALLEST_CHILD)?);
        Ok(Some(Record::Node { function, call_site, depth }))
    }

    /// Reads data that starts with a probe instead of a node.
    #[inline]
    pub fn lone_probe(mut self) -> Option<WireProbe> {
        match self.probe() {
            Ok(Record::Probe(probe)) => Some(probe),
            _ => None,
        }
    }

    #[inline]
    fn probe(&mut self) -> Result<Record, Malformed> {
        let cursor = &mut self.cursor;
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
            Address::Absolute(cursor.fixed(self.pointer_size, "an address")?)
        };
        let has_discriminator = info & info::DISCRIMINATOR != 0;
        let discriminator = if has_discriminator { cursor.u32("a discriminator")? } else { 0 };
        let reserved = info & info::RESERVED != 0;
        let probe = WireProbe { index, kind, reserved, discriminator, address };
        Ok(sentinel.map_or(Record::Probe(probe), Record::Sentinel))
    }
}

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
    while !cursor.rest.is_empty() {
        let guid = Guid(cursor.fixed(8, "a GUID")?);
        let hash = CfgHash(cursor.fixed(8, "a CFG hash")?);
        let length = cursor.count("a name length", 1)?;
        let name = cursor.take(length as usize, "a name")?;
        descriptors.push(WireDescriptor { guid, hash, name });
    }
    Ok(descriptors)
}

struct Cursor<'a> {
    rest: &'a [u8],
    size: usize,
    byte_order: ByteOrder,
}

impl<'a> Cursor<'a> {
    fn new(data: &'a [u8], byte_order: ByteOrder) -> Self {
        Self { rest: data, size: data.len(), byte_order }
    }

    fn offset(&self) -> usize {
        self.size - self.rest.len()
    }

    #[inline]
    fn take(&mut self, length: usize, what: &'static str) -> Result<&'a [u8], Malformed> {
        let offset = self.offset();
        self.rest.split_off(..length).ok_or(Malformed { offset, problem: Problem::CutOff(what) })
    }

    #[inline]
    fn fixed(&mut self, length: usize, what: &'static str) -> Result<u64, Malformed> {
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

    #[inline]
    fn u32(&mut self, what: &'static str) -> Result<u32, Malformed> {
        let offset = self.offset();
        u32::try_from(self.leb(what, leb128::read::unsigned)?)
            .map_err(|_| Malformed { offset, problem: Problem::Beyond32Bits(what) })
    }

    /// Reads a count of things that each take at least `smallest` bytes.
    fn count(&mut self, what: &'static str, smallest: u64) -> Result<u64, Malformed> {
        let offset = self.offset();
        let count = self.leb(what, leb128::read::unsigned)?;
        if count > self.rest.len() as u64 / smallest {
            return Err(Malformed { offset, problem: Problem::HugeCount(what, count) });
        }
        Ok(count)
    }
}
