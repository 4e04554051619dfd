//! Reads `.profraw`, the file that an instrumented program writes as it exits.
//!
//! The runtime dumps its memory as it is, in the program's byte order and pointer size:
//!
//! | Part | Holds |
//! |---|---|
//! | header | sixteen 64-bit words, most of them the sizes of the parts below |
//! | build IDs | |
//! | records | one per function, with the distance from the record to its counters in memory |
//! | counters | 64 bits each |
//! | bitmaps | for MC/DC coverage |
//! | names | blocks of names, each perhaps compressed with zlib |
//! | vtables, their names, and value profiles | |
//!
//! Each instrumented shared library of the program appends another such dump.

use super::error::ParseError;
use super::function::{FunctionProfile, Site};
use super::instrumentation::Instrumentation;
use super::merge::Records;
use super::{Profile, ProfileKind};
use crate::format::ByteOrder;
use crate::format::counters::{COUNTER_SIZE, NAME_SEPARATOR, Record, StoredRecord};
use crate::format::probe::Guid;
use crate::read::elf::Budget;
use crate::util::hash::{Map, Set};

/// The raw version of LLVM 19 to 22.
const VERSION: u64 = 10;
const MAGIC_64: u64 = u64::from_be_bytes(*b"\xfflprofr\x81");
const MAGIC_32: u64 = u64::from_be_bytes(*b"\xfflprofR\x81");

/// The byte order and pointer size of the raw profile that `data` starts with, if it does.
pub(super) fn recognize(data: &[u8]) -> Option<(ByteOrder, usize)> {
    [ByteOrder::Little, ByteOrder::Big].into_iter().find_map(|order| {
        match order.read(data.get(..8)?) {
            MAGIC_64 => Some((order, 8)),
            MAGIC_32 => Some((order, 4)),
            _ => None,
        }
    })
}

pub(super) fn parse(data: &[u8]) -> Result<Profile, ParseError> {
    let mut profile = Profile::new(ProfileKind::Counters, Vec::new());
    let mut functions = Vec::new();
    let (mut offset, mut budget) = (0, Budget::for_size(data.len()));
    while offset < data.len() {
        let (order, pointer_size) = recognize(&data[offset..])
            .ok_or_else(|| ParseError::at_offset(offset, "expected the start of a raw profile"))?;
        let mut dump = Dump { data, offset, order, pointer_size, budget: &mut budget };
        dump.read(&mut profile, &mut functions)?;
        let padding = data[dump.offset..].iter().take_while(|&&byte| byte == 0).count();
        offset = dump.offset + padding;
    }
    Ok(Profile { records: Records::new(functions), ..profile })
}

/// Reads the dump of one executable or library.
struct Dump<'a> {
    data: &'a [u8],
    offset: usize,
    order: ByteOrder,
    pointer_size: usize,
    /// Records can share counters and names are compressed, so a small file could be endless.
    budget: &'a mut Budget,
}

impl<'a> Dump<'a> {
    fn read(
        &mut self,
        profile: &mut Profile,
        functions: &mut Vec<FunctionProfile>,
    ) -> Result<(), ParseError> {
        let [_magic, version] = self.words()?;
        profile.instrumentation = profile.instrumentation.union(self.check_version(version)?);
        let [build_ids, record_count, before_counters, counter_count, after_counters] =
            self.words()?;
        let [bitmaps, after_bitmaps, names_size, counters_distance, _, _] = self.words()?;
        let [vtable_count, vtable_names, _] = self.words()?;

        let record_size = Record::size(self.pointer_size);
        self.take(build_ids, "the build IDs")?;
        let records_start = self.offset;
        let records = self.take(record_count.saturating_mul(record_size as u64), "the records")?;
        self.take(before_counters, "padding")?;
        let counters = self.take(counter_count.saturating_mul(COUNTER_SIZE), "the counters")?;
        for size in [after_counters, bitmaps, after_bitmaps] {
            self.take(size, "the bitmaps")?;
        }
        let names = self.names(names_size)?;
        let vtable_size = (12 + self.pointer_size as u64).next_multiple_of(8);
        self.take(vtable_count.saturating_mul(vtable_size), "the vtables")?;
        self.take_padded(vtable_names, "the names of the vtables")?;

        let (mut seen, mut versions) = (Set::default(), Set::default());
        for (position, bytes) in records.chunks_exact(record_size).enumerate() {
            let place = position * record_size;
            let blame = |cause: &str| ParseError::at_offset(records_start + place, cause);
            let stored = StoredRecord::decode(bytes, self.order, self.pointer_size);
            let Record { name, hash, counters: count } = stored.record;
            if stored.has_values {
                self.skip_values()?;
            }
            // In memory, the first counter was `counters_distance` from the first record.
            let start = stored.distance.wrapping_add(place as u64).wrapping_sub(counters_distance);
            let start = start & u64::MAX >> (64 - 8 * self.pointer_size);
            // Both copies of a weak function point to the counters that won. They ran only once.
            if !seen.insert((name, start)) {
                continue;
            }
            let own = usize::try_from(start)
                .ok()
                .filter(|_| count > 0 && start.is_multiple_of(COUNTER_SIZE))
                .and_then(|start| {
                    counters.get(start..)?.get(..count as usize * COUNTER_SIZE as usize)
                })
                .ok_or_else(|| blame("this record's counters are not among the file's"))?;
            let name = names.get(&name).ok_or_else(|| blame("this record's name is missing"))?;
            self.spend(own.len() + name.len())?;

            // Only a local function's name has its unit in front. Others repeat if they are weak.
            if !versions.insert((stored.record.name, hash.0)) && name.contains([':', ';']) {
                profile.namesakes.insert(name.clone());
            }

            let mut function = FunctionProfile::new(name);
            let counts = own.chunks(COUNTER_SIZE as usize).map(|count| self.order.read(count));
            function.sites.extend(counts.zip(1..).map(|(count, index)| Site::new(index, count)));
            function.cfg_hash = Some(hash);
            function.sum_up();
            functions.push(function);
            profile.has_unread_data |= stored.has_values || stored.has_bitmap;
        }
        Ok(())
    }

    fn check_version(&self, field: u64) -> Result<Instrumentation, ParseError> {
        let version = field & u64::from(u32::MAX);
        if version != VERSION {
            return Err(ParseError::of_whole_file(format_args!(
                "this is a raw profile of version {version}, and probelf reads only version \
                 {VERSION}, which LLVM 19 to 22 write; convert it with `llvm-profdata merge --text`"
            )));
        }
        Instrumentation::of_raw_version(field).map_err(|what| {
            ParseError::of_whole_file(format_args!(
                "this raw profile holds {what}, not plain counts"
            ))
        })
    }

    /// The names, by their hashes.
    fn names(&mut self, size: u64) -> Result<Map<Guid, String>, ParseError> {
        let start = self.offset;
        let malformed = || ParseError::at_offset(start, "the names are malformed");
        let (mut rest, mut names) = (self.take_padded(size, "the names")?, Map::default());
        while !rest.is_empty() {
            let mut length = || leb128::read::unsigned(&mut rest).ok()?.try_into().ok();
            let (length, compressed_length) = length().zip(length()).ok_or_else(malformed)?;
            self.spend(length)?;
            let block = match compressed_length {
                0 => rest.split_off(..length).map(<[u8]>::to_vec),
                _ => rest.split_off(..compressed_length).and_then(|zlib| {
                    miniz_oxide::inflate::decompress_to_vec_zlib_with_limit(zlib, length).ok()
                }),
            };
            for name in block.ok_or_else(malformed)?.split(|&byte| byte == NAME_SEPARATOR) {
                names.insert(Guid::of(name), String::from_utf8_lossy(name).into_owned());
            }
            // A linker may pad between the blocks of two objects.
            rest = &rest[rest.iter().take_while(|&&byte| byte == 0).count()..];
        }
        Ok(names)
    }

    /// Skips the value profile of one record, which starts with its own size.
    fn skip_values(&mut self) -> Result<(), ParseError> {
        // In continuous mode the runtime writes none.
        let rest = &self.data[self.offset..];
        if rest.iter().take(8).all(|&byte| byte == 0) || recognize(rest).is_some() {
            return Ok(());
        }
        let size = self.order.read(self.take(4, "a value profile")?);
        self.take(size.wrapping_sub(4), "a value profile").map(drop)
    }

    fn words<const N: usize>(&mut self) -> Result<[u64; N], ParseError> {
        let bytes = self.take(8 * N as u64, "the header")?;
        Ok(std::array::from_fn(|at| self.order.read(&bytes[8 * at..][..8])))
    }

    fn take(&mut self, size: u64, what: &str) -> Result<&'a [u8], ParseError> {
        let part = usize::try_from(size).ok().and_then(|size| self.data[self.offset..].get(..size));
        let cut_off =
            || ParseError::at_offset(self.offset, format_args!("the file is cut off in {what}"));
        let part = part.ok_or_else(cut_off)?;
        self.offset += part.len();
        Ok(part)
    }

    /// Also skips the padding up to a multiple of 8 bytes.
    fn take_padded(&mut self, size: u64, what: &str) -> Result<&'a [u8], ParseError> {
        let part = self.take(size, what)?;
        self.take(size.next_multiple_of(8) - size, what)?;
        Ok(part)
    }

    fn spend(&mut self, bytes: usize) -> Result<(), ParseError> {
        self.budget.spend(bytes).map_err(ParseError::of_whole_file)
    }
}
