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
use super::processes::{Event, Pid, Processes, bias, too_many};
use super::samples::{Branch, OUTSIDE, Samples};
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
    container.for_each_record(|offset, record| {
        let event = process_event(&record, program, &build_ids, recognizer)?;
        events.extend(event.map(|(pid, event)| (record.timestamp().unwrap_or(offset), pid, event)));
        match events.len() > limits::PROCESS_EVENTS {
            true => Err(too_many(limits::PROCESS_EVENTS, "processes or mappings")),
            false => Ok(()),
        }
    })?;
    events.sort_by_key(|&(time, ..)| time);
    let mut processes = Processes::default();
    events.into_iter().try_for_each(|(time, pid, event)| processes.apply(pid, time, event))?;

    let (mut samples, mut stack) = (Samples::new(program), Vec::new());
    container.for_each_record(|offset, record| {
        if record.record_type != RecordType::SAMPLE {
            return Ok(());
        }
        let (pid, address) = parse_sample::<Order>(&record, &mut stack).map_err(damaged)?;
        // Without time stamps on the other records, they all count as earlier than any sample.
        let mappings = processes.mappings(pid, record.timestamp().unwrap_or(offset));
        let translate =
            |address| mappings.clone().find_map(|it| it.translate(address)).unwrap_or(OUTSIDE);
        stack.iter_mut().for_each(|(from, to)| (*from, *to) = (translate(*from), translate(*to)));
        match address {
            Some(address) if stack.is_empty() => samples.add_address(translate(address)),
            _ => samples.add_stack(&stack),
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
    let kinds = [RecordType::MMAP, RecordType::MMAP2, RecordType::FORK, RecordType::COMM];
    if !kinds.contains(&record.record_type) {
        return Ok(None);
    } else if has_overlong_build_id(record) {
        return Err(RecordingError::malformed("a build ID is too long"));
    }
    let mut map = |pid: i32, start: u64, length, offset, path: RawData, id: Option<&[u8]>| {
        let (addresses, path) = (start..start.saturating_add(length), path.as_slice());
        let is_program =
            recognizer.is_program(&path, id.or(build_ids.get(&*path).map(Vec::as_slice)))?;
        let bias = bias(&program.image, &addresses, offset).filter(|_| is_program);
        Ok(Some((pid.into(), Event::Map { addresses, bias })))
    };
    match record.parse().map_err(damaged)? {
        EventRecord::Mmap(it) if it.is_executable => {
            map(it.pid, it.address, it.length, it.page_offset, it.path, None)
        }
        EventRecord::Mmap2(it) if it.protection & PROT_EXEC != 0 => {
            let id = match &it.file_id {
                Mmap2FileId::BuildId(id) if !id.is_empty() => Some(&id[..]),
                _ => None,
            };
            map(it.pid, it.address, it.length, it.page_offset, it.path, id)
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

/// Returns a sample's process and address, and puts its branch stack in `stack`. The record
/// parser skips branch stacks, so this walks the fields up to that one.
fn parse_sample<Order: ByteOrder>(
    record: &RawEventRecord,
    stack: &mut Vec<Branch>,
) -> io::Result<(Option<Pid>, Option<u64>)> {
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
    stack.clear();
    // A stack of calls alone, as from `--call-graph lbr`, does not show what ran between them.
    if !has(Field::BRANCH_STACK) || !layout.branch_sample_format.contains(BranchSampleFormat::ANY) {
        return Ok((pid.map(Into::into), address));
    }

    let words =
        Field::TIME | Field::ADDR | Field::ID | Field::STREAM_ID | Field::CPU | Field::PERIOD;
    skip_words(&mut data, count(words))?;
    if has(Field::READ) {
        let count =
            |fields: ReadFormat| u64::from((layout.read_format & fields).bits().count_ones());
        let values = if layout.read_format.contains(ReadFormat::GROUP) {
            data.read_u64::<Order>()?
        } else {
            1
        };
        skip_words(
            &mut data,
            count(ReadFormat::TOTAL_TIME_ENABLED | ReadFormat::TOTAL_TIME_RUNNING),
        )?;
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
    skip_words(
        &mut data,
        layout.branch_sample_format.contains(BranchSampleFormat::HW_INDEX).into(),
    )?;
    for _ in 0..branches {
        stack.push((data.read_u64::<Order>()?, data.read_u64::<Order>()?));
        let _flags = data.read_u64::<Order>()?;
    }
    Ok((pid.map(Into::into), address))
}
