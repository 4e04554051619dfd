//! Exact counts, from `valgrind --tool=callgrind`.

mod counts;
mod names;
mod owners;
mod parse;

use std::io::Read;
use std::ops::Range;

pub use counts::CallgrindCounts;
use names::NameCheck;
use parse::Fact;

use super::error::RecordingError;
use super::identity::Recognizer;
use super::program::{PAGE, Program};
use super::report::RecordingKind;
use super::tally::Recorder;
use crate::util::hash::Map;

pub(super) fn read<'a>(
    program: &'a Program<'a>,
    text: &mut dyn Read,
    recognizer: &mut Recognizer<'a>,
) -> Result<Recorder<'a>, RecordingError> {
    let mut by_name = Map::default();
    for function in program.functions.iter().filter(|function| function.has_probes) {
        by_name
            .entry(function.name)
            .and_modify(|it| *it = None)
            .or_insert(Some(&function.addresses));
    }
    let mut listener = Listener {
        recorder: Recorder::new(program, RecordingKind::Instructions),
        recognizer,
        names: NameCheck::new(program),
        by_name,
        bias: None,
    };
    parse::read(text, &mut listener)?;
    // Some other program may have had a function of the same name.
    if let Some(error) = listener.recognizer.explain_absence() {
        return Err(error);
    }
    listener.names.verdict()?;
    Ok(listener.recorder)
}

struct Listener<'a, 'r> {
    recorder: Recorder<'a>,
    recognizer: &'r mut Recognizer<'a>,
    names: NameCheck<'a>,
    /// Where each function with probes is. `None` if several have the name.
    by_name: Map<&'a [u8], Option<&'a Range<u64>>>,
    /// How far the program was moved when it was loaded, once that is known.
    bias: Option<u64>,
}

impl parse::Listener for Listener<'_, '_> {
    fn chooses(&mut self, path: &[u8]) -> Result<bool, RecordingError> {
        self.recognizer.is_program(path, None)
    }

    /// A loader moves code by whole pages. A function is first mentioned by its start, unless it was
    /// running when the counts began; then only one of a page or less shows how far it was moved.
    fn locate(&mut self, function: &[u8], address: u64) -> Option<u64> {
        self.bias = self.bias.or_else(|| {
            let addresses = (*self.by_name.get(function)?)?;
            let (distance, size) =
                (address.wrapping_sub(addresses.start), addresses.end - addresses.start);
            let offset = distance % PAGE;
            (offset == 0 || (offset < size && size <= PAGE)).then_some(distance - offset)
        });
        let linked = address.wrapping_sub(self.bias?);
        self.recorder.program.function_at(linked)?.has_probes.then_some(linked)
    }

    fn function(&mut self, name: &[u8]) {
        self.names.function(name);
    }

    fn called(&mut self, function: &[u8], address: u64) {
        self.names.called(function, address);
    }

    fn fact(&mut self, address: Option<u64>, fact: Fact) {
        match (address, fact) {
            (Some(at), Fact::Ran(count)) => {
                self.names.instruction(at);
                self.recorder.range(at, at, count);
            }
            // Callgrind runs an instruction with a `rep` prefix as a loop of its own. It tells calls
            // from jumps by where they lead, so the loop of one that starts a function is a call.
            (Some(at), Fact::Jumped { distance: 0, count }) => self.recorder.take_back(at, count),
            (Some(at), Fact::Called { to, count }) if to == at => {
                self.recorder.take_back(at, count)
            }
            // A tail call may be a jump.
            (Some(at), Fact::Jumped { distance, count }) => {
                self.recorder.branch(at, at.wrapping_add(distance), count)
            }
            (Some(at), Fact::Called { to, count }) => self.recorder.branch(at, to, count),
            (None, Fact::Ran(count)) => self.recorder.outside_program(count),
            (None, _) => {}
        }
    }
}
