//! Finds the parts of a `perf.data` file: its event descriptions, its build IDs and its records.
//!
//! `linux-perf-event-reader` parses what is in them. The framing is read here, because the crate
//! above it, `linux-perf-data`, allocates whatever sizes a damaged file claims and aborts, and may
//! hold every record in memory to sort them.
//!
//! A file written to a pipe has no table of its parts. Its descriptions come as records instead.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::marker::PhantomData;
use std::ops::Range;

use byteorder::ByteOrder;
use linux_perf_event_reader::{
    Endianness, PerfEventAttr, PerfEventHeader, RawData, RawEventRecord, ReadFormat,
    RecordParseInfo, RecordType, SamplingPolicy,
};

use super::script::RECIPE;
use crate::profile::recording::error::RecordingError;
use crate::util::hash::Map;
use crate::util::limits;

pub(super) trait Source: Read + Seek {}

impl<T: Read + Seek> Source for T {}

/// The kinds of record that perf itself adds to the kernel's.
mod kind {
    pub const ATTRIBUTE: u32 = 64;
    pub const TRACING_DATA: u32 = 66;
    pub const AUX_TRACE: u32 = 71;
    pub const COMPRESSED: [u32; 2] = [81, 83];
}

const PIPE_HEADER_SIZE: u64 = 16;
const RECORD_HEADER_SIZE: u64 = PerfEventHeader::STRUCT_SIZE as u64;

/// What the file says of an event that was sampled.
#[derive(Clone, Copy)]
pub(super) struct Attribute {
    layout: RecordParseInfo,
    /// The kernel's type of event, and its number among that type.
    pub kind: u32,
    pub config: u64,
    /// That of all its samples, unless it varies.
    pub period: Option<u64>,
}

pub(super) struct Container<'a, Order> {
    file: BufReader<&'a mut dyn Source>,
    size: u64,
    endianness: Endianness,
    records: Range<u64>,
    /// The first event, and each event by its IDs.
    first_attribute: Option<Attribute>,
    attributes: Map<u64, Attribute>,
    /// By path.
    pub build_ids: Map<Vec<u8>, Vec<u8>>,
    /// How much of the tables has been read. Entries can share a list of IDs.
    table_bytes: u64,
    order: PhantomData<Order>,
}

pub(super) fn damaged(error: io::Error) -> RecordingError {
    match error.kind() {
        io::ErrorKind::UnexpectedEof => RecordingError::malformed("it is cut off"),
        io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
            RecordingError::malformed("it is damaged")
        }
        _ => RecordingError::io(error),
    }
}

impl<'a, Order: ByteOrder> Container<'a, Order> {
    pub fn open(file: &'a mut dyn Source, endianness: Endianness) -> Result<Self, RecordingError> {
        let not_a_file = |_| {
            RecordingError::unsupported("perf.data is read twice, so it must be a regular file")
        };
        let size = file.seek(SeekFrom::End(0)).map_err(not_a_file)?;
        let mut this = Self {
            file: BufReader::with_capacity(1 << 16, file),
            size,
            endianness,
            records: PIPE_HEADER_SIZE..size,
            first_attribute: None,
            attributes: Map::default(),
            build_ids: Map::default(),
            table_bytes: 0,
            order: PhantomData,
        };
        let [_magic, header_size] = this.words_at(0)?;
        if header_size != PIPE_HEADER_SIZE {
            this.read_tables()?;
        }
        Ok(this)
    }

    fn read_tables(&mut self) -> Result<(), RecordingError> {
        const HAS_TRACING_DATA: u64 = 1 << 1;
        const HAS_BUILD_IDS: u64 = 1 << 2;
        let [entry_size, table, table_size, records, records_size, _, _, features] =
            self.words_at(PIPE_HEADER_SIZE)?;
        if records_size == 0 {
            return Err(RecordingError::malformed(
                "it is unfinished: perf was killed, or is still running",
            ));
        }
        self.records = self.within(records, records_size)?;

        // Each entry describes an event, and ends with the place of the list of its IDs.
        let table = self.table(table, table_size)?;
        let entry_size = usize::try_from(entry_size).ok().filter(|&size| size > 16);
        for entry in table
            .chunks_exact(entry_size.ok_or_else(|| damaged(io::ErrorKind::InvalidData.into()))?)
        {
            let (attribute, place) = entry.split_at(entry.len() - 16);
            let ids = self.table(Order::read_u64(place), Order::read_u64(&place[8..]))?;
            self.add_event(attribute, Some(&ids))?;
        }

        // The places of the optional parts follow the records, one for each bit that is set.
        if features & HAS_BUILD_IDS != 0 {
            let position = u64::from((features & (HAS_TRACING_DATA | 1)).count_ones());
            let [offset, size] = self.words_at(self.records.end + 16 * position)?;
            let table = self.table(offset, size)?;
            self.add_build_ids(&table).map_err(damaged)?;
        }
        Ok(())
    }

    /// Without `ids`, they follow the description.
    fn add_event(&mut self, bytes: &[u8], ids: Option<&[u8]>) -> Result<(), RecordingError> {
        const KIND: Range<usize> = 0..4;
        const CONFIG: Range<usize> = 8..16;
        const READ_FORMAT: Range<usize> = 32..40;
        const CLOCK: Range<usize> = 92..96;
        let kind = bytes.get(KIND).map_or(0, Order::read_u32);
        let [config, read_format] =
            [CONFIG, READ_FORMAT].map(|field| bytes.get(field).map_or(0, Order::read_u64));
        // The parser refuses the events and clocks that it does not know, though neither changes
        // how a record is laid out.
        let mut plain = bytes.to_vec();
        for field in [KIND, CONFIG, CLOCK] {
            plain.get_mut(field).unwrap_or_default().fill(0);
        }
        let (mut parsed, size) = PerfEventAttr::parse::<_, Order>(&plain[..]).map_err(damaged)?;
        // It drops the bits that it does not know, and those change the size of a sample.
        parsed.read_format = ReadFormat::from_bits_retain(read_format);
        let period = match parsed.sampling_policy {
            SamplingPolicy::Period(period) => Some(period.get()),
            _ => None,
        };
        let layout = RecordParseInfo::new(&parsed, self.endianness);
        let attribute = Attribute { layout, kind, config, period };
        self.first_attribute.get_or_insert(attribute);
        let ids = ids.or(bytes.get(size as usize..)).unwrap_or_default();
        self.attributes.extend(ids.chunks_exact(8).map(|id| (Order::read_u64(id), attribute)));
        Ok(())
    }

    /// Each entry is a record header, a process ID, 24 bytes for the build ID, and a path.
    fn add_build_ids(&mut self, mut table: &[u8]) -> io::Result<()> {
        const HAS_LENGTH: u16 = 1 << 15;
        while !table.is_empty() {
            let header = PerfEventHeader::parse::<_, Order>(&mut table)?;
            let body = usize::from(header.size).checked_sub(PerfEventHeader::STRUCT_SIZE);
            let body =
                body.and_then(|size| table.split_off(..size)?.get(4..)?.split_at_checked(24));
            let (id, path) = body.ok_or(io::ErrorKind::InvalidData)?;
            let length = if header.misc & HAS_LENGTH != 0 { id[20].min(20) } else { 20 };
            let path = path.split(|&byte| byte == 0).next().unwrap_or(path);
            self.build_ids.insert(path.to_vec(), id[..length.into()].to_vec());
        }
        Ok(())
    }

    /// Gives `visit` each of the kernel's records in file order, with its offset and its event.
    pub fn for_each_record(
        &mut self,
        mut visit: impl FnMut(u64, RawEventRecord, Attribute) -> Result<(), RecordingError>,
    ) -> Result<(), RecordingError> {
        let (mut offset, mut body) = (self.records.start, Vec::new());
        self.file.seek(SeekFrom::Start(offset)).map_err(damaged)?;
        while offset < self.records.end {
            let size = self.next_record(&mut body, |record, event| visit(offset, record, event));
            offset += size.map_err(|error| error.at(format_args!("offset {offset:#x}")))?;
        }
        Ok(())
    }

    /// Returns the record's size.
    fn next_record(
        &mut self,
        body: &mut Vec<u8>,
        visit: impl FnOnce(RawEventRecord, Attribute) -> Result<(), RecordingError>,
    ) -> Result<u64, RecordingError> {
        let header = PerfEventHeader::parse::<_, Order>(&mut self.file).map_err(damaged)?;
        let size = u64::from(header.size).checked_sub(RECORD_HEADER_SIZE);
        body.resize(
            size.ok_or_else(|| RecordingError::malformed("a record is too short"))? as usize,
            0,
        );
        self.file.read_exact(body).map_err(damaged)?;

        let mut data = RawData::Single(body);
        // Two kinds are followed by data that their size does not include.
        let trailer = match header.type_ {
            kind::TRACING_DATA => data.read_u32::<Order>().map_err(damaged)?.into(),
            kind::AUX_TRACE => data.read_u64::<Order>().map_err(damaged)?,
            kind::ATTRIBUTE => self.add_event(body, None).map(|()| 0)?,
            other if kind::COMPRESSED.contains(&other) => {
                let cause = format_args!(
                    "it is compressed; record without -z, or print it with `{RECIPE}`"
                );
                return Err(RecordingError::unsupported(cause));
            }
            other if RecordType(other).is_builtin_type() => {
                let first = self
                    .first_attribute
                    .ok_or_else(|| RecordingError::malformed("it describes no event"))?;
                let mut record =
                    RawEventRecord::new(RecordType(other), header.misc, data, first.layout);
                let own = record.id().and_then(|id| self.attributes.get(&id)).unwrap_or(&first);
                record.parse_info = own.layout;
                visit(record, *own).map(|()| 0)?
            }
            _ => 0,
        };
        self.within(0, trailer)?;
        self.file.seek_relative(trailer as i64).map_err(damaged)?;
        Ok(u64::from(header.size) + trailer)
    }

    fn within(&self, offset: u64, size: u64) -> Result<Range<u64>, RecordingError> {
        let end = offset.checked_add(size).filter(|&end| end <= self.size);
        Ok(offset..end.ok_or_else(|| damaged(io::ErrorKind::UnexpectedEof.into()))?)
    }

    fn table(&mut self, offset: u64, size: u64) -> Result<Vec<u8>, RecordingError> {
        self.within(offset, size)?;
        self.table_bytes += size;
        if self.table_bytes > limits::RECORDED_NAMES as u64 {
            return Err(RecordingError::too_many(limits::RECORDED_NAMES, "bytes of tables"));
        }
        let mut bytes = vec![0; size as usize];
        self.file
            .seek(SeekFrom::Start(offset))
            .and_then(|_| self.file.read_exact(&mut bytes))
            .map_err(damaged)?;
        Ok(bytes)
    }

    fn words_at<const N: usize>(&mut self, offset: u64) -> Result<[u64; N], RecordingError> {
        let mut words = [0; N];
        Order::read_u64_into(&self.table(offset, 8 * N as u64)?, &mut words);
        Ok(words)
    }
}
