//! Reads the output of `perf script`.

use std::io::Read;

use bstr::ByteSlice;

use super::processes::{Event, Pid, Processes, Time, bias};
use super::samples::{Branch, OUTSIDE, Samples};
use super::script_line::{Fields, Report, branch_stack};
use crate::profile::recording::error::RecordingError;
use crate::profile::recording::identity::Recognizer;
use crate::profile::recording::lines::{self, expected};
use crate::profile::recording::program::Program;
use crate::profile::recording::sniff::unrecognized;
use crate::profile::recording::tally::Recorder;
use crate::util::hash::Map;

pub fn read<'a>(
    program: &'a Program<'a>,
    text: &mut dyn Read,
    recognizer: &mut Recognizer,
) -> Result<Recorder<'a>, RecordingError> {
    let mut reader = Reader {
        program,
        recognizer,
        processes: Processes::default(),
        samples: Samples::new(program),
        time: 0,
        stack: Vec::new(),
        chain: Chain::Outside,
        by_name: None,
        last_bias: None,
        skipped_lines: 0,
    };
    lines::for_each(text, |line| reader.line(line))?;

    let mut recorder = reader.samples.finish();
    recorder.coverage.skipped_lines = reader.skipped_lines;
    if recorder.coverage.total() == 0 && reader.processes.is_empty() {
        return Err(unrecognized(if reader.skipped_lines == 0 {
            "it is empty"
        } else {
            "no line of it is a sample"
        }));
    } else if recorder.coverage.used == 0
        && reader.processes.is_empty()
        && program.image.is_position_independent
        && reader.recognizer.explain_absence().is_none()
    {
        let cause = "it does not say where the program was loaded; print it with `perf script --show-mmap-events`";
        return Err(RecordingError::unsupported(cause));
    }
    Ok(recorder)
}

struct Reader<'a, 'r, 'i> {
    program: &'a Program<'a>,
    recognizer: &'r mut Recognizer<'i>,
    processes: Processes,
    samples: Samples<'a>,
    /// The lines are in order of time, so their number will do.
    time: Time,
    stack: Vec<Branch>,
    chain: Chain,
    /// The start of each function whose name is its alone. It is made when first needed.
    by_name: Option<Map<&'a [u8], Option<u64>>>,
    /// Where the program was loaded, as the last sample with a known symbol showed.
    last_bias: Option<u64>,
    skipped_lines: u64,
}

/// After `perf record -g`, a sample's address is the first of the indented lines below its heading.
/// The others are its callers, and a blank line ends them.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Chain {
    Outside,
    /// After a heading with this ID.
    Started(Option<Pid>),
    /// Among the callers.
    Callers(Option<Pid>),
}

impl Reader<'_, '_, '_> {
    fn line(&mut self, line: &[u8]) -> Result<(), RecordingError> {
        self.time += 1;
        if line.is_empty() {
            self.chain = Chain::Outside;
            return Ok(());
        } else if line.starts_with(b"#") {
            return Ok(());
        }
        let before = branch_stack(line, &mut self.stack);
        if let Some((_, report)) = before.split_once_str("PERF_RECORD_") {
            return self.report(report);
        } else if !self.stack.is_empty() {
            self.add_stack(before);
            return Ok(());
        }

        let fields = Fields::parse(line);
        let is_frame = line.starts_with(b"\t") && !fields.has_heading;
        match (fields.address, self.chain) {
            (None, _) if fields.has_heading || fields.id.is_some() => {
                self.chain = Chain::Started(fields.id)
            }
            (None, _) => self.skipped_lines += 1,
            (Some(_), Chain::Callers(_)) if is_frame => {}
            (Some(address), Chain::Started(id)) => {
                self.chain = Chain::Callers(id);
                self.add_address(address, Fields { id: fields.id.or(id), ..fields }, is_frame)?;
            }
            (Some(address), _) => {
                self.chain = if is_frame { Chain::Callers(None) } else { Chain::Outside };
                self.add_address(address, fields, is_frame)?;
            }
        }
        Ok(())
    }

    fn report(&mut self, text: &[u8]) -> Result<(), RecordingError> {
        let (pid, event) =
            match Report::parse(text).ok_or_else(|| expected("one of perf's events", text))? {
                Report::Map { pid, addresses, offset, build_id, path } => {
                    let is_program = self.recognizer.is_program(path, build_id.as_deref())?;
                    let bias = bias(&self.program.image, &addresses, offset).filter(|_| is_program);
                    (pid, Event::Map { addresses, bias })
                }
                Report::Fork { pid, parent } => (pid, Event::Fork { parent }),
                Report::Exec { pid } => (pid, Event::Exec),
                Report::Other => return Ok(()),
            };
        self.processes.apply(pid, self.time, event)
    }

    /// `before` is the text on the line before the stack.
    fn add_stack(&mut self, before: &[u8]) {
        let id = match std::mem::replace(&mut self.chain, Chain::Outside) {
            Chain::Outside => Fields::parse(before).id,
            Chain::Started(id) | Chain::Callers(id) => id,
        };
        let (mappings, image) = (self.processes.mappings(id, self.time), &self.program.image);
        // As llvm-profgen does, take addresses for the linker's if nothing says otherwise.
        let is_untranslated = self.processes.is_empty();
        let translate = |address| match is_untranslated {
            true if image.has_code_at(address) => address,
            _ => mappings.clone().find_map(|it| it.translate(address)).unwrap_or(OUTSIDE),
        };
        self.stack
            .iter_mut()
            .for_each(|(from, to)| (*from, *to) = (translate(*from), translate(*to)));
        self.samples.add_stack(&self.stack);
    }

    fn add_address(
        &mut self,
        address: u64,
        fields: Fields,
        is_frame: bool,
    ) -> Result<(), RecordingError> {
        let in_program =
            fields.file.map(|file| self.recognizer.is_program(file, None)).transpose()?;
        let mapped =
            self.processes.mappings(fields.id, self.time).find_map(|it| it.translate(address));
        let linked = match (in_program, mapped) {
            (Some(false), _) => None,
            (_, Some(_)) => mapped,
            (Some(true), None) if is_frame => {
                self.at_file_offset(address).or_else(|| self.by_symbol(address, &fields))
            }
            _ if !self.processes.is_empty() => None,
            (Some(true), None) if self.program.image.is_position_independent => {
                self.by_symbol(address, &fields)
            }
            (_, None) if is_frame && self.program.image.is_position_independent => None,
            (_, None) => Some(address),
        };
        self.samples.add_address(linked.unwrap_or(OUTSIDE));
        Ok(())
    }

    /// In a call chain, perf prints an offset in the file in place of the address.
    fn at_file_offset(&self, offset: u64) -> Option<u64> {
        self.program.image.code.iter().find_map(|segment| {
            let address =
                segment.addresses.start.checked_add(offset.checked_sub(segment.offset?)?)?;
            segment.addresses.contains(&address).then_some(address)
        })
    }

    /// By default, perf prints no mappings, but does print the symbol. That shows where the program
    /// was loaded, which then also serves for symbols that perf has demangled.
    fn by_symbol(&mut self, address: u64, fields: &Fields) -> Option<u64> {
        let by_name = self.by_name.get_or_insert_with(|| {
            let mut by_name = Map::default();
            for function in &self.program.functions {
                by_name
                    .entry(function.name)
                    .and_modify(|start| *start = None)
                    .or_insert(Some(function.addresses.start));
            }
            by_name
        });
        let linked =
            fields.symbol.and_then(|(name, offset)| (*by_name.get(name)?)?.checked_add(offset));
        self.last_bias = linked.map(|linked| address.wrapping_sub(linked)).or(self.last_bias);
        Some(address.wrapping_sub(self.last_bias?))
    }
}
