//! Reads the output of `perf script`.
//!
//! A sample is one line, unless it was recorded with `-g`. Then it is a heading, a line for each
//! frame of the call chain, perhaps a branch stack, and a blank line. Only the first frame is where
//! the program was, and perf prints its address as an offset in its file:
//!
//! ```text
//! demo 7 1.5: 250000 cpu-clock:u:  55501047 leaf+0x7 (/bin/demo)    one sample in `leaf`
//! demo 7 1.6: 250000 cpu-clock:u:                                   and another, with `-g`
//!                 1047 leaf+0x7 (/bin/demo)
//!                 1019 main+0x19 (/bin/demo)
//! ```
//!
//! Tools that prepare the text for llvm-profgen merge equal samples, and put how many there were on
//! a line before the one that they keep.

use std::io::Read;

use bstr::ByteSlice;

use super::contents::{Contents, is_anonymous, is_library};
use super::events;
use super::processes::{Event, Pid, Processes, Time};
use super::samples::{Branch, OUTSIDE, Samples};
use super::script_line::{Fields, Report, branch_stack, is_indented_as_frame};
use super::symbols::Symbols;
use crate::profile::recording::error::RecordingError;
use crate::profile::recording::identity::Recognizer;
use crate::profile::recording::lines::{self, decimal, expected};
use crate::profile::recording::program::Program;
use crate::profile::recording::tally::Recorder;

/// The command whose text has all that `perf.data` has, with or without branch stacks.
pub(super) const RECIPE: &str = "perf script -F +brstack --hide-call-graph --show-mmap-events --show-task-events --show-lost-events";

pub fn read<'a>(
    program: &'a Program<'a>,
    text: &mut dyn Read,
    recognizer: &mut Recognizer<'a>,
) -> Result<Recorder<'a>, RecordingError> {
    let mut reader = Reader {
        program,
        recognizer,
        processes: Processes::new(program),
        samples: Samples::new(program),
        symbols: None,
        time: 0,
        state: State::Between,
        event: events::TIMER.into(),
        period: None,
        repeats: Repeats::ONE,
        number: None,
        has_times: false,
        has_tasks: false,
        has_bare_frames: false,
        skipped_lines: 0,
    };
    lines::for_each(text, |line| reader.line(line))?;
    reader.settle_number(None)?;
    reader.end_sample();
    reader.finish()
}

struct Reader<'a, 'r> {
    program: &'a Program<'a>,
    recognizer: &'r mut Recognizer<'a>,
    processes: Processes<'a>,
    samples: Samples<'a>,
    /// Made when the first symbol comes.
    symbols: Option<Symbols<'a>>,
    /// The lines are in order of time, so their number will do.
    time: Time,
    state: State,
    /// Those of the current sample, and how many samples it stands for.
    event: Vec<u8>,
    period: Option<u64>,
    repeats: Repeats,
    /// The last line, if it was a number that may be a repeat count. The next line decides.
    number: Option<Vec<u8>>,
    /// Whether samples start with a time stamp.
    has_times: bool,
    /// Whether the text reports forks and execs.
    has_tasks: bool,
    /// Whether a call chain gave an offset without its file.
    has_bare_frames: bool,
    skipped_lines: u64,
}

/// How many times a sample counts, as a plain one and by its branch stack.
#[derive(Clone, Copy)]
struct Repeats {
    plain: u64,
    stack: u64,
}

impl Repeats {
    const ONE: Self = Self { plain: 1, stack: 1 };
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
    /// The first frame, at this linker's address, so that any others are its callers.
    Callers(Option<Pid>, u64),
}

impl State {
    fn id(self) -> Option<Pid> {
        match self {
            Self::Between | Self::Address(_) => None,
            Self::Heading(id) | Self::Inlined(id, _) | Self::Callers(id, _) => id,
        }
    }
}

impl<'a> Reader<'a, '_> {
    fn line(&mut self, whole: &[u8]) -> Result<(), RecordingError> {
        self.time += 1;
        let line = whole.trim_ascii_end();
        if line.is_empty() {
            // Time stamps show where samples start, whatever blank lines an editor has added.
            if !self.has_times {
                self.end_sample();
            }
            return Ok(());
        } else if line.starts_with(b"#") {
            return Ok(());
        }
        let repeats = self.settle_number(Some(line))?;
        if decimal(line).is_some() {
            self.number = Some(whole.to_vec());
            return Ok(());
        }
        self.sample_line(line, repeats)
    }

    /// Returns the repeat count of the `next` line, if the line before it was one.
    ///
    /// perf indents a lone address, but a list that was written otherwise may not. perf also starts
    /// a call chain with a lone ID or period when it is asked for no other field, and puts a space
    /// after it.
    fn settle_number(&mut self, next: Option<&[u8]>) -> Result<Option<u64>, RecordingError> {
        let Some(whole) = self.number.take() else { return Ok(None) };
        let (word, next) = (whole.trim_ascii_end(), next.unwrap_or_default());
        let number = decimal(word);
        if is_indented_as_frame(next) {
            self.sample_line(word, None)?;
            self.repeats.stack = number.filter(|_| word == whole).unwrap_or(1);
            return Ok(None);
        }
        let fields = Fields::parse(word);
        let is_address = !next.first().is_some_and(u8::is_ascii_whitespace)
            && match fields.address {
                _ if next.is_empty() => true,
                Some(_) if lines::hex(next).is_some() => true,
                Some(address) => self.translate(address, &fields, false)? != OUTSIDE,
                None => false,
            };
        if is_address {
            return self.sample_line(word, None).map(|()| None);
        }
        self.end_sample();
        Ok(number)
    }

    fn sample_line(&mut self, line: &[u8], repeats: Option<u64>) -> Result<(), RecordingError> {
        let (before, stack) = branch_stack(line);
        if let Some((_, report)) = before.split_once_str("PERF_RECORD_") {
            return self.report(report);
        } else if !stack.is_empty() {
            self.add_stack(before, &stack, repeats);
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
        // Frames that have lost their tabs look like samples, and the stack still follows them.
        let stack = if fields.id.is_none() { self.repeats.stack } else { 1 };
        self.end_sample();
        self.repeats = Repeats { plain: repeats.unwrap_or(1), stack: repeats.unwrap_or(stack) };
        self.event = fields.event.map_or(events::TIMER, events::of_text).into();
        self.period = fields.period;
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
        let repeats = std::mem::replace(&mut self.repeats, Repeats::ONE).plain;
        let linked = match std::mem::replace(&mut self.state, State::Between) {
            State::Address(linked) | State::Callers(_, linked) => linked,
            State::Inlined(..) => OUTSIDE,
            State::Between | State::Heading(_) => return,
        };
        self.samples.add_address(linked, &self.event, self.period, repeats);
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
            State::Callers(..) => return Ok(()),
            State::Inlined(_, first) if first != offset => OUTSIDE,
            _ if line.ends_with(b" (inlined)") => {
                self.state = State::Inlined(id, offset);
                return Ok(());
            }
            _ => self.translate(offset, &Fields { id, ..fields }, true)?,
        };
        self.state = State::Callers(id, linked);
        Ok(())
    }

    fn report(&mut self, text: &[u8]) -> Result<(), RecordingError> {
        let (pid, event) =
            match Report::parse(text).ok_or_else(|| expected("one of perf's events", text))? {
                Report::Map { pid, mapped } => {
                    let contents = mapped.contents(self.program, self.recognizer)?;
                    let is_added_later = contents == Contents::Anonymous || is_library(mapped.path);
                    if is_added_later && !self.has_tasks {
                        self.processes.assume_fork(pid, self.time, &mapped.addresses);
                    }
                    (pid, Event::Map { addresses: mapped.addresses, contents })
                }
                Report::Gap(gap) => {
                    self.samples.add_gap(gap);
                    return Ok(());
                }
                Report::Fork { pid, parent } => (pid, Event::Fork { parent }),
                Report::Exec { pid } => (pid, Event::Exec),
                Report::Other => return Ok(()),
            };
        self.has_tasks |= !matches!(event, Event::Map { .. });
        self.processes.apply(pid, self.time, event)
    }

    /// `before` is the text on the line before the stack.
    fn add_stack(&mut self, before: &[u8], stack: &[Branch], repeats: Option<u64>) {
        let id = Fields::parse(before).id.or(self.state.id());
        // On a line of its own, the stack ends a sample that began with a call chain.
        let ends_chain = before.trim_ascii().is_empty();
        let repeats = repeats.unwrap_or(if ends_chain { self.repeats.stack } else { 1 });
        if ends_chain {
            self.state = State::Between;
        }
        self.end_sample();
        let (translator, image) = (self.processes.translator(id, self.time), &self.program.image);
        // As llvm-profgen does, take addresses for the linker's if nothing says otherwise.
        let is_untranslated = self.processes.is_empty();
        let translate = |address| match is_untranslated {
            true => image.has_code_at(address).then_some(address),
            false => translator(address),
        };
        self.samples.add_stack(stack, translate, repeats);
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
        let image = &self.program.image;
        let mapped = self.processes.translator(fields.id, self.time)(address);
        let has_no_mappings = self.processes.is_empty();
        // A kernel is linked at fixed addresses too, but moves itself. Symbols show how far.
        let has_moved = self.program.identity.is_kernel && fields.symbol.is_some();
        let is_fixed = has_no_mappings && !image.is_position_independent && !has_moved;
        let mut linked = mapped.or((is_fixed && image.has_code_at(address)).then_some(address));
        if in_program == Some(false) {
            // perf no longer knows the file of code that was moved. Earlier samples show its place.
            let earlier =
                self.symbols.as_ref().filter(|_| has_no_mappings && self.program.is_executable);
            let moved =
                mapped.or_else(|| earlier.and_then(|it| linked.or(it.translate_nameless(address))));
            return Ok(moved.filter(|_| fields.file.is_some_and(is_anonymous)).unwrap_or(OUTSIDE));
        }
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
            let why = if self.time == 0 { "it is empty" } else { "no line of it is a sample" };
            return Err(RecordingError::unrecognized(why));
        } else if recorder.coverage.used > 0 || self.recognizer.explain_absence().is_some() {
            return Ok(recorder);
        }
        let what = if self.has_bare_frames {
            "which file each frame of a call chain is in"
        } else if self.processes.is_empty() && self.program.image.is_position_independent {
            "where the program was loaded"
        } else {
            return Ok(recorder);
        };
        let cause = format_args!("it does not say {what}; print it with `{RECIPE}`");
        Err(RecordingError::unsupported(cause))
    }
}
