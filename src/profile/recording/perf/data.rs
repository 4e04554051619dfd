//! Reads `perf.data`.
//!
//! perf empties one CPU's buffer after another, so a sample can come before the `mmap` that
//! explains it. The file is therefore read twice: first for what each process loaded, then for the
//! samples.

use std::io;

use byteorder::{BigEndian, ByteOrder, LittleEndian};
use linux_perf_event_reader::constants::PERF_RECORD_MISC_MMAP_BUILD_ID;
use linux_perf_event_reader::{
    BranchSampleFormat, Endianness, EventRecord, Mmap2FileId, RawData, RawEventRecord, ReadFormat,
    RecordType, SampleFormat,
};

use super::container::{Container, Source, damaged};
use super::contents::{Contents, Mapped, file_name};
use super::events;
use super::processes::{Event, Pid, Processes};
use super::samples::{Branch, Gap, OUTSIDE, Samples};
use crate::profile::recording::error::RecordingError;
use crate::profile::recording::identity::Recognizer;
use crate::profile::recording::program::Program;
use crate::profile::recording::tally::Recorder;
use crate::util::hash::Map;
use crate::util::limits;

/// The byte order of the `perf.data` file that starts with these bytes, if it is one.
pub fn recognize(start: &[u8]) -> Option<Endianness> {
    match start {
        b"PERFILE2" => Some(Endianness::LittleEndian),
        b"2ELIFREP" => Some(Endianness::BigEndian),
        _ => None,
    }
}

pub fn read<'a>(
    program: &'a Program<'a>,
    file: &mut (impl io::Read + io::Seek),
    endianness: Endianness,
    recognizer: &mut Recognizer,
) -> Result<Recorder<'a>, RecordingError> {
    match endianness {
        Endianness::LittleEndian => read_as::<LittleEndian>(program, file, endianness, recognizer),
        Endianness::BigEndian => read_as::<BigEndian>(program, file, endianness, recognizer),
    }
}

fn read_as<'a, Order: ByteOrder>(
    program: &'a Program<'a>,
    file: &mut dyn Source,
    endianness: Endianness,
    recognizer: &mut Recognizer,
) -> Result<Recorder<'a>, RecordingError> {
    let mut container = Container::<Order>::open(file, endianness)?;
    let build_ids = std::mem::take(&mut container.build_ids);
    let mut events = Vec::new();
    container.for_each_record(|offset, record, _| {
        let event = process_event(&record, program, &build_ids, recognizer)?;
        events.extend(event.map(|(pid, event)| (record.timestamp().unwrap_or(offset), pid, event)));
        match events.len() > limits::PROCESS_EVENTS {
            true => Err(RecordingError::too_many(limits::PROCESS_EVENTS, "processes or mappings")),
            false => Ok(()),
        }
    })?;
    events.sort_by_key(|&(time, ..)| time);
    let mut processes = Processes::new(program);
    events.into_iter().try_for_each(|(time, pid, event)| processes.apply(pid, time, event))?;

    let mut samples = Samples::new(program);
    container.for_each_record(|offset, record, attribute| {
        if record.record_type != RecordType::SAMPLE {
            let gap = parse_gap::<Order>(&record).map_err(damaged)?;
            gap.into_iter().for_each(|gap| samples.add_gap(gap));
            return Ok(());
        }
        let Sample { pid, address, period, stack } =
            parse_sample::<Order>(&record).map_err(damaged)?;
        // Without time stamps on the other records, they all count as earlier than any sample.
        let translate = processes.translator(pid, record.timestamp().unwrap_or(offset));
        match address {
            Some(address) if stack.is_empty() => {
                let event = events::of_numbers(attribute.kind, attribute.config);
                let address = translate(address).unwrap_or(OUTSIDE);
                samples.add_address(address, &event, period.or(attribute.period), 1);
            }
            _ => samples.add_stack(&stack, translate, 1),
        }
        Ok(())
    })?;
    Ok(samples.finish())
}

/// What a record says that a process did to its memory, if anything.
fn process_event(
    record: &RawEventRecord,
    program: &Program,
    build_ids: &Map<Vec<u8>, Vec<u8>>,
    recognizer: &mut Recognizer,
) -> Result<Option<(Pid, Event)>, RecordingError> {
    const PROT_EXEC: u32 = 0x4;
    const MAP_HUGETLB: u32 = 0x4_0000;
    let kinds = [RecordType::MMAP, RecordType::MMAP2, RecordType::FORK, RecordType::COMM];
    if !kinds.contains(&record.record_type) {
        return Ok(None);
    } else if has_overlong_build_id(record) {
        return Err(RecordingError::malformed("a build ID is too long"));
    }
    let mut map =
        |pid: i32, [start, length, offset]: [u64; 3], path: RawData, id: Option<Vec<u8>>, flags| {
            let (addresses, path) = (start..start.saturating_add(length), &*path.as_slice());
            let build_id = id.or_else(|| build_ids.get(file_name(path)).cloned());
            let mapped = Mapped { addresses, offset, path, build_id };
            let contents = match mapped.contents(program, recognizer)? {
                Contents::Other if flags & MAP_HUGETLB != 0 => Contents::Anonymous,
                contents => contents,
            };
            Ok(Some((pid.into(), Event::Map { addresses: mapped.addresses, contents })))
        };
    match record.parse().map_err(damaged)? {
        EventRecord::Mmap(it) if it.is_executable => {
            map(it.pid, [it.address, it.length, it.page_offset], it.path, None, 0)
        }
        // perf gives the kernel's own mapping no protection.
        EventRecord::Mmap2(it) if it.protection & PROT_EXEC != 0 || it.pid == -1 => {
            let id = match it.file_id {
                Mmap2FileId::BuildId(id) if !id.is_empty() => Some(id),
                _ => None,
            };
            map(it.pid, [it.address, it.length, it.page_offset], it.path, id, it.flags)
        }
        // A new thread shares its process's memory.
        EventRecord::Fork(it) if it.pid != it.ppid => {
            Ok(Some((it.pid.into(), Event::Fork { parent: it.ppid.into() })))
        }
        EventRecord::Comm(it) if it.is_execve => Ok(Some((it.pid.into(), Event::Exec))),
        _ => Ok(None),
    }
}

/// The record parser would panic on one.
fn has_overlong_build_id(record: &RawEventRecord) -> bool {
    const LENGTH_OFFSET: usize = 32;
    record.record_type == RecordType::MMAP2
        && record.misc & PERF_RECORD_MISC_MMAP_BUILD_ID != 0
        && record.data.as_slice().get(LENGTH_OFFSET).is_some_and(|&length| length > 20)
}

/// What a record says about samples that are missing, if anything.
fn parse_gap<Order: ByteOrder>(record: &RawEventRecord) -> io::Result<Option<Gap>> {
    /// Marks the samples that the user's own filter dropped.
    const FILTERED: u16 = 1 << 15;
    let mut data = record.data;
    Ok(match record.record_type {
        RecordType::LOST => {
            let _id = data.read_u64::<Order>()?;
            Some(Gap::Overflow(data.read_u64::<Order>()?))
        }
        RecordType::LOST_SAMPLES if record.misc & FILTERED == 0 => {
            // The records that perf makes up itself have no time.
            let gap = if record.timestamp() == Some(0) { Gap::OverflowTotal } else { Gap::Dropped };
            Some(gap(data.read_u64::<Order>()?))
        }
        RecordType::THROTTLE => Some(Gap::Throttle),
        _ => None,
    })
}

/// Whether a stack has every branch that was taken. One of calls alone, as from `--call-graph lbr`,
/// does not show what ran between them. `perf inject --itrace` names no kind of branch at all.
fn has_every_branch(kinds: BranchSampleFormat) -> bool {
    use BranchSampleFormat as Kind;
    let filters = Kind::ANY_CALL
        | Kind::ANY_RETURN
        | Kind::IND_CALL
        | Kind::ABORT_TX
        | Kind::IN_TX
        | Kind::COND
        | Kind::CALL_STACK
        | Kind::IND_JUMP
        | Kind::CALL;
    kinds.contains(Kind::ANY) || !kinds.intersects(filters)
}

struct Sample {
    pid: Option<Pid>,
    address: Option<u64>,
    period: Option<u64>,
    stack: Vec<Branch>,
}

/// The record parser skips branch stacks, so this walks the fields up to that one.
fn parse_sample<Order: ByteOrder>(record: &RawEventRecord) -> io::Result<Sample> {
    use SampleFormat as Field;
    const LOST: ReadFormat = ReadFormat::from_bits_retain(1 << 4);
    let (mut data, layout) = (record.data, record.parse_info);
    let has = |field| layout.sample_format.contains(field);
    let count =
        |fields: SampleFormat| u64::from((layout.sample_format & fields).bits().count_ones());
    let skip_words = |data: &mut RawData, words: u64| {
        data.skip(words.saturating_mul(8).try_into().unwrap_or(usize::MAX))
    };

    skip_words(&mut data, count(Field::IDENTIFIER))?;
    let address = has(Field::IP).then(|| data.read_u64::<Order>()).transpose()?;
    let pid = has(Field::TID).then(|| data.split_off_prefix(8)?.read_i32::<Order>()).transpose()?;
    let words = Field::TIME | Field::ADDR | Field::ID | Field::STREAM_ID | Field::CPU;
    skip_words(&mut data, count(words))?;
    let period = has(Field::PERIOD).then(|| data.read_u64::<Order>()).transpose()?;
    let mut sample = Sample { pid: pid.map(Into::into), address, period, stack: Vec::new() };
    if !has(Field::BRANCH_STACK) || !has_every_branch(layout.branch_sample_format) {
        return Ok(sample);
    }

    if has(Field::READ) {
        let count =
            |fields: ReadFormat| u64::from((layout.read_format & fields).bits().count_ones());
        let is_group = layout.read_format.contains(ReadFormat::GROUP);
        let values = if is_group { data.read_u64::<Order>()? } else { 1 };
        let times = count(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING);
        skip_words(&mut data, times)?;
        skip_words(&mut data, values.saturating_mul(1 + count(ReadFormat::ID | LOST)))?;
    }
    if has(Field::CALLCHAIN) {
        let frames = data.read_u64::<Order>()?;
        skip_words(&mut data, frames)?;
    }
    if has(Field::RAW) {
        let size = data.read_u32::<Order>()?;
        data.skip(size as usize)?;
    }
    let branches = data.read_u64::<Order>()?;
    let has_index = layout.branch_sample_format.contains(BranchSampleFormat::HW_INDEX);
    skip_words(&mut data, has_index.into())?;
    for _ in 0..branches {
        sample.stack.push((data.read_u64::<Order>()?, data.read_u64::<Order>()?));
        let _flags = data.read_u64::<Order>()?;
    }
    Ok(sample)
}
