//! Exact counts, from `valgrind --tool=callgrind`.

mod counts;
mod parse;

use std::io::Read;
use std::ops::Range;

pub use counts::CallgrindCounts;

use super::error::{RecordingError, RecordingErrorKind};
use super::identity::Recognizer;
use super::program::Program;
use super::report::RecordingKind;
use super::tally::Recorder;
use crate::util::escape::Quoted;
use crate::util::hash::{Map, Set};

pub(super) fn read<'a>(
    program: &'a Program<'a>,
    text: &mut dyn Read,
    recognizer: &mut Recognizer,
) -> Result<Recorder<'a>, RecordingError> {
    let probed = program.functions.iter().filter(|function| function.has_probes);
    let stems = probed.map(|function| stem(function.name)).collect();
    let mut by_name = Map::default();
    for function in program.functions.iter().filter(|function| function.has_probes) {
        by_name
            .entry(function.name)
            .and_modify(|it| *it = None)
            .or_insert(Some(&function.addresses));
    }
    let names = NameCheck { stems, current: None, checked: 0, misfits: 0, example: &[] };
    let mut listener = Listener {
        recorder: Recorder::new(program, RecordingKind::Instructions),
        recognizer,
        names,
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

struct Listener<'a, 'r, 'i> {
    recorder: Recorder<'a>,
    recognizer: &'r mut Recognizer<'i>,
    names: NameCheck<'a>,
    /// Where each function with probes is. `None` if several have the name.
    by_name: Map<&'a [u8], Option<&'a Range<u64>>>,
    /// How far the program was moved when it was loaded, once that is known.
    bias: Option<u64>,
}

impl parse::Listener for Listener<'_, '_, '_> {
    fn chooses(&mut self, path: &[u8]) -> Result<bool, RecordingError> {
        self.recognizer.is_program(path, None)
    }

    /// A function is first mentioned by its start, and a loader moves it by whole pages.
    fn locate(&mut self, function: &[u8], address: u64) -> Option<u64> {
        const PAGE: u64 = 4096;
        let addresses = (*self.by_name.get(function)?)?;
        let distance = Some(address.wrapping_sub(addresses.start));
        self.bias = self.bias.or(distance.filter(|distance| distance.is_multiple_of(PAGE)));
        Some(address.wrapping_sub(self.bias?)).filter(|linked| addresses.contains(linked))
    }

    fn function(&mut self, name: &[u8]) {
        self.names.current = self.names.stems.get(stem(name)).copied();
    }

    fn instruction(&mut self, address: u64, count: u64) {
        self.names.check(self.recorder.program, address);
        self.recorder.range(address, address, count);
    }

    fn jump(&mut self, from: u64, to: u64, count: u64) {
        // Callgrind runs an instruction with a `rep` prefix as a loop of its own.
        if from == to {
            self.recorder.take_back(from, count);
        } else {
            self.recorder.branch(from, to, count);
        }
    }

    /// Callgrind tells calls from jumps by where they lead. To it, a tail call may be a jump, and
    /// the loop of a `rep` that starts a function is a call.
    fn call(&mut self, from: u64, to: u64, count: u64) {
        self.jump(from, to, count);
    }

    fn elsewhere(&mut self, count: u64) {
        self.recorder.outside_program(count);
    }
}

/// Callgrind records no build ID, so a program that was rebuilt in place looks like the one that
/// ran. But it does record which function each instruction was in, and that shows if code has
/// moved.
struct NameCheck<'a> {
    /// Those of the functions that have probes.
    stems: Set<&'a [u8]>,
    /// That of the function that callgrind is listing, if the program has it under that name.
    current: Option<&'a [u8]>,
    checked: u64,
    misfits: u64,
    example: &'a [u8],
}

/// `foo` for `foo.cold`. After a jump between the two, callgrind goes on under the name it had.
fn stem(name: &[u8]) -> &[u8] {
    name.split(|byte| b".@".contains(byte)).next().unwrap_or(name)
}

impl NameCheck<'_> {
    fn check(&mut self, program: &Program, address: u64) {
        let Some(current) = self.current else { return };
        let mut names = program.function_at(address).into_iter().flat_map(|at| program.aliases(at));
        self.checked += 1;
        if !names.any(|name| stem(name) == current) {
            (self.misfits, self.example) = (self.misfits + 1, current);
        }
    }

    /// A few misfits are allowed, since hand-written code may jump into the middle of other code.
    fn verdict(&self) -> Result<(), RecordingError> {
        if self.misfits <= self.checked / 100 {
            return Ok(());
        }
        let name = Quoted(self.example);
        let cause =
            format_args!("it is a recording of another build: {name} was at other addresses");
        Err(RecordingError::new(RecordingErrorKind::OtherBuild, cause))
    }
}
