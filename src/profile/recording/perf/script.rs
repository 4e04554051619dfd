//! Reads the output of `perf script`.
//!
//! A sample is one line, unless it was recorded with `-g`. Then it is a heading, a line for each
//! frame of the call chain, perhaps a branch stack, and a blank line. Only the first frame is where
//! the program was, and perf prints its address as an offset in its file.

use std::io::Read;

use bstr::ByteSlice;

use super::processes::{Event, Pid, Processes, Time, bias};
use super::samples::{Branch, OUTSIDE, Samples};
use super::script_line::{Fields, Report, branch_stack, is_indented_as_frame};
use super::symbols::Symbols;
use crate::profile::recording::error::RecordingError;
use crate::profile::recording::identity::Recognizer;
use crate::profile::recording::lines::{self, expected};
use crate::profile::recording::program::Program;
use crate::profile::recording::sniff::unrecognized;
use crate::profile::recording::tally::Recorder;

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
        symbols: None,
        time: 0,
        stack: Vec::new(),
        state: State::Between,
        has_times: false,
        has_bare_frames: false,
        skipped_lines: 0,
    };
    lines::for_each(text, |line| reader.line(line))?;
    reader.end_sample();
    reader.finish()
}

struct Reader<'a, 'r, 'i> {
    program: &'a Program<'a>,
    recognizer: &'r mut Recognizer<'i>,
    processes: Processes,
    samples: Samples<'a>,
    /// Made when the first symbol comes.
    symbols: Option<Symbols<'a>>,
    /// The lines are in order of time, so their number will do.
    time: Time,
    stack: Vec<Branch>,
    state: State,
    /// Whether samples start with a time stamp.
    has_times: bool,
    /// Whether a call chain gave an offset without its file.
    has_bare_frames: bool,
    skipped_lines: u64,
}

/// What the lines of the current sample have been so far.
#[derive(Clone, Copy)]
enum State {
    Between,
    /// One with this linker's address. If frames follow, that was really an ID or a period.
    Address(u64),
    /// A heading with this ID.
    Heading(Option<Pid>),
    /// Frames of inlined functions at this offset. They name no file; the next frame should.
    Inlined(Option<Pid>, u64),
    /// The first frame, so that any others are its callers.
    Callers(Option<Pid>),
}

impl State {
    fn id(self) -> Option<Pid> {
        match self {
            Self::Between | Self::Address(_) => None,
            Self::Heading(id) | Self::Inlined(id, _) | Self::Callers(id) => id,
        }
    }
}

impl<'a> Reader<'a, '_, '_> {
    fn line(&mut self, line: &[u8]) -> Result<(), RecordingError> {
        self.time += 1;
        if line.is_empty() {
            // Time stamps show where samples start, whatever blank lines an editor has added.
            if !self.has_times {
                self.end_sample();
            }
            return Ok(());
        } else if line.starts_with(b"#") {
            return Ok(());
        }
        let before = branch_stack(line, &mut self.stack);
        if before.contains(&b'P')
            && let Some((_, report)) = before.split_once_str("PERF_RECORD_")
        {
            return self.report(report);
        } else if !self.stack.is_empty() {
            self.add_stack(before);
            return Ok(());
        }

        if is_indented_as_frame(line) {
            return self.frame(line);
        }
        let fields = Fields::parse(line);
        if self.has_times && !fields.has_time {
            // Its indentation was changed, or else it is a source line or some other addition.
            return self.frame(line);
        }
        self.has_times |= fields.has_time;
        self.end_sample();
        match fields.address {
            Some(address) => self.state = State::Address(self.translate(address, &fields, false)?),
            None if fields.has_time || fields.id.is_some() => {
                self.state = State::Heading(fields.id)
            }
            None => self.skipped_lines += 1,
        }
        Ok(())
    }

    fn end_sample(&mut self) {
        match std::mem::replace(&mut self.state, State::Between) {
            State::Address(linked) => self.samples.add_address(linked),
            State::Inlined(..) => self.samples.add_address(OUTSIDE),
            State::Between | State::Heading(_) | State::Callers(_) => {}
        }
    }

    fn frame(&mut self, line: &[u8]) -> Result<(), RecordingError> {
        let (id, fields) = (self.state.id(), Fields::of_frame(line));
        let lacks_heading =
            self.has_times && matches!(self.state, State::Between | State::Address(_));
        let Some(offset) = fields.address.filter(|_| !lacks_heading) else {
            self.skipped_lines += 1;
            return Ok(());
        };
        let linked = match self.state {
            State::Callers(_) => return Ok(()),
            State::Inlined(_, first) if first != offset => OUTSIDE,
            _ if line.ends_with(b" (inlined)") => {
                self.state = State::Inlined(id, offset);
                return Ok(());
            }
            _ => self.translate(offset, &Fields { id, ..fields }, true)?,
        };
        self.samples.add_address(linked);
        self.state = State::Callers(id);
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
        // Usually that is only the address, which need not be taken apart.
        let has_fields = lines::words(before).nth(1).is_some();
        let id = has_fields.then(|| Fields::parse(before).id).flatten().or(self.state.id());
        self.end_sample();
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

    /// The linker's address for a printed one, or `OUTSIDE`.
    fn translate(
        &mut self,
        address: u64,
        fields: &Fields,
        is_frame: bool,
    ) -> Result<u64, RecordingError> {
        let in_program =
            fields.file.map(|file| self.recognizer.is_program(file, None)).transpose()?;
        if in_program == Some(false) {
            return Ok(OUTSIDE);
        }
        let image = &self.program.image;
        let mapped =
            self.processes.mappings(fields.id, self.time).find_map(|it| it.translate(address));
        let is_fixed = self.processes.is_empty() && !image.is_position_independent;
        let mut linked = mapped.or((is_fixed && image.has_code_at(address)).then_some(address));
        if in_program.is_none() {
            self.has_bare_frames |= is_frame;
            return Ok(linked.unwrap_or(OUTSIDE));
        }
        linked = linked.or_else(|| image.address_of_offset(address).filter(|_| is_frame));
        if let Some(symbol) = fields.symbol {
            let symbols = self.symbols.get_or_insert_with(|| Symbols::new(self.program));
            linked = linked.or_else(|| symbols.translate(address, symbol));
            symbols.check(address, linked, symbol)?;
        }
        Ok(linked.unwrap_or(OUTSIDE))
    }

    fn finish(self) -> Result<Recorder<'a>, RecordingError> {
        let mut recorder = self.samples.finish();
        recorder.coverage.skipped_lines = self.skipped_lines;
        if recorder.coverage.total() == 0 && self.processes.is_empty() {
            let is_empty = self.time == 0;
            return Err(unrecognized(if is_empty {
                "it is empty"
            } else {
                "no line of it is a sample"
            }));
        } else if recorder.coverage.used > 0 || self.recognizer.explain_absence().is_some() {
            return Ok(recorder);
        }
        let (what, option) = if self.has_bare_frames {
            ("which file each frame of a call chain is in", "--hide-call-graph")
        } else if self.processes.is_empty() && self.program.image.is_position_independent {
            ("where the program was loaded", "--show-mmap-events")
        } else {
            return Ok(recorder);
        };
        let cause = format_args!("it does not say {what}; print it with `perf script {option}`");
        Err(RecordingError::unsupported(cause))
    }
}
