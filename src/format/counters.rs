//! The sections through which LLVM's profile runtime finds a program's counters.
//!
//! There are three: one holds the counters, one holds a record per function that says where its
//! counters are, and one holds the functions' names. At exit the runtime copies all three into a
//! `.profraw` file.

use super::ByteOrder;
use super::probe::{CfgHash, Guid, encode};

pub(crate) const COUNTER_SECTION: &str = "__llvm_prf_cnts";
pub(crate) const RECORD_SECTION: &str = "__llvm_prf_data";
pub(crate) const NAME_SECTION: &str = "__llvm_prf_names";

/// A function's counters have the symbol `__profc_<name>`, and its record has `__profd_<name>`.
pub(crate) const COUNTER_PREFIX: &str = "__profc_";
pub(crate) const RECORD_PREFIX: &str = "__profd_";

/// The variable that holds, in continuous mode, the distance from the counters to the copy of them
/// that is mapped to the profile file. It is 0 otherwise.
pub(crate) const BIAS: &str = "__llvm_profile_counter_bias";
/// The bit of a record's hash that marks the counts of a context-sensitive pass.
pub(crate) const CONTEXT_SENSITIVE: u64 = 1 << 60;

pub(crate) const COUNTER_SIZE: u64 = 8;
/// The offset in a record of the pointer to its counters, which follows the two 8-byte hashes.
pub(crate) const POINTER_OFFSET: u32 = 16;
/// The byte between the names in one block of the name section.
pub(crate) const NAME_SEPARATOR: u8 = 1;

/// What a record says of a function, apart from where its counters are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Record {
    /// The hash of the name under which the profile lists the function.
    pub name: Guid,
    pub hash: CfgHash,
    /// The number of counters.
    pub counters: u32,
}

/// A record as the runtime wrote it out.
pub(crate) struct StoredRecord {
    pub record: Record,
    /// How far its counters were from it in memory. It wraps around if they came first.
    pub distance: u64,
    pub has_values: bool,
    pub has_bitmap: bool,
}

/// Where the number of counters is. Three more pointers come between it and the pointer to the
/// counters. After it come three 16-bit numbers of value sites, padding, and the size of a bitmap.
/// Only other kinds of profiling use any of those.
const fn count_offset(pointer_size: usize) -> usize {
    POINTER_OFFSET as usize + 4 * pointer_size
}

impl StoredRecord {
    /// `bytes` are [`Record::size`] long.
    pub fn decode(bytes: &[u8], byte_order: ByteOrder, pointer_size: usize) -> Self {
        let field = |offset: usize, size: usize| byte_order.read(&bytes[offset..offset + size]);
        let count_offset = count_offset(pointer_size);
        let counters = field(count_offset, 4) as u32;
        Self {
            record: Record { name: Guid(field(0, 8)), hash: CfgHash(field(8, 8)), counters },
            distance: field(POINTER_OFFSET as usize, pointer_size),
            has_values: field(count_offset + 4, 6) != 0,
            has_bitmap: field(count_offset + 12, 4) != 0,
        }
    }
}

impl Record {
    pub const fn size(pointer_size: usize) -> usize {
        count_offset(pointer_size) + 16
    }

    /// Replaces `bytes` with the record. The pointer to the counters is left for a relocation.
    pub fn encode(self, byte_order: ByteOrder, pointer_size: usize, bytes: &mut Vec<u8>) {
        let count_offset = count_offset(pointer_size);
        bytes.clear();
        bytes.resize(Self::size(pointer_size), 0);
        byte_order.write(self.name.0, &mut bytes[..8]);
        byte_order.write(self.hash.0, &mut bytes[8..16]);
        byte_order.write(self.counters.into(), &mut bytes[count_offset..count_offset + 4]);
    }
}

/// Replaces `bytes` with a block of the name section that holds just this name.
pub(crate) fn encode_name(name: &str, bytes: &mut Vec<u8>) {
    const NOT_COMPRESSED: u8 = 0;
    bytes.clear();
    encode::unsigned(bytes, name.len() as u64);
    bytes.push(NOT_COMPRESSED);
    bytes.extend_from_slice(name.as_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    const RECORD: Record = Record { name: Guid(0x0102), hash: CfgHash(0x0304), counters: 5 };

    #[test]
    fn a_record_has_the_runtimes_size_and_field_offsets() {
        let mut bytes = Vec::new();
        RECORD.encode(ByteOrder::Little, 8, &mut bytes);
        assert_eq!(
            (bytes.len(), &bytes[..2], &bytes[8..10], bytes[48]),
            (64, &[2, 1][..], &[4, 3][..], 5)
        );
        RECORD.encode(ByteOrder::Big, 4, &mut bytes);
        assert_eq!(
            (bytes.len(), &bytes[6..8], &bytes[14..16], bytes[35]),
            (48, &[1, 2][..], &[3, 4][..], 5)
        );
    }

    #[test]
    fn a_record_reads_back() {
        let mut bytes = Vec::new();
        RECORD.encode(ByteOrder::Big, 4, &mut bytes);
        assert_eq!(StoredRecord::decode(&bytes, ByteOrder::Big, 4).record, RECORD);
    }

    #[test]
    fn a_name_follows_its_length_and_a_compressed_length_of_zero() {
        let mut bytes = Vec::new();
        encode_name("foo", &mut bytes);
        assert_eq!(bytes, b"\x03\x00foo");
    }
}
