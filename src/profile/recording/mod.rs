//! Makes a profile from recordings of a run.
//!
//! A reader for each kind of recording (`callgrind`, `perf`, `unsymbolized`) translates its
//! addresses to the linker's, and reports what ran to a `tally`. `assemble` then looks up the
//! probes at those addresses, and nests their counts into records. None of this needs a
//! disassembler.

mod assemble;
mod callgrind;
mod debug_file;
mod error;
mod identity;
mod index;
mod lines;
mod perf;
mod program;
mod report;
mod sniff;
mod tally;
mod unsymbolized;

use std::fmt;
use std::io::{Read, Seek};
use std::path::{Path, PathBuf};

pub use callgrind::CallgrindCounts;
pub use error::{RecordingError, RecordingErrorKind};
use identity::Recognizer;
use program::Program;
pub use report::{Caveat, CaveatKind, Coverage, RecordingKind};
use sniff::TextFormat;
use tally::{Recorder, Tally};

use super::{Profile, ProfileKind, Unit};
use crate::read::ReadError;

/// Makes a sample profile of one program or shared library, from recordings of its runs.
///
/// It reads callgrind files, `perf.data`, the output of `perf script`, and llvm-profgen's
/// unsymbolized counts. Its memory depends on the size of the program, not of the recordings.
///
/// ```no_run
/// use std::fs::{self, File};
///
/// use probelf::profile::Profiler;
///
/// let program = fs::read("server")?;
/// let mut profiler = Profiler::new("server".as_ref(), &program)?;
/// let coverage = profiler.add(File::open("perf.data")?)?;
/// eprintln!("{coverage}");
///
/// let (profile, caveats) = profiler.finish()?;
/// caveats.iter().for_each(|caveat| eprintln!("warning: {caveat}"));
/// profile.write(File::create("server.profile")?)?;
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Profiler<'a> {
    program: Program<'a>,
    tally: Tally,
    /// The unit of all that was added so far.
    unit: Option<Unit>,
    /// Whether a recording stated it. llvm-profgen's format counts runs of code, but does not say
    /// whether exactly or by samples.
    is_unit_stated: bool,
}

impl<'a> Profiler<'a> {
    /// Starts the profile of the linked file `data`, or of the one that it is the debug file of.
    /// `path` finds it in a recording that has no build IDs.
    ///
    /// # Errors
    ///
    /// If it is not a linked ELF file, is stripped, or has no probes.
    pub fn new(path: &Path, data: &'a [u8]) -> Result<Self, ReadError> {
        Program::read(path, data, None).map(Self::of)
    }

    /// Like [`new`](Self::new), for a stripped file whose symbols are in `debug`. The probes may be
    /// in either.
    ///
    /// # Errors
    ///
    /// As for `new`, or if the two are not of one build.
    pub fn with_debug_file(
        path: &Path,
        data: &'a [u8],
        debug: &'a [u8],
    ) -> Result<Self, ReadError> {
        Program::read(path, data, Some(debug)).map(Self::of)
    }

    fn of(program: Program<'a>) -> Self {
        Self { program, tally: Tally::default(), unit: None, is_unit_stated: false }
    }

    /// The separate debug file of the linked file `data` at `path`, if one is where debuggers look:
    /// under its build ID in `/usr/lib/debug`, or under the name in its `.gnu_debuglink`.
    pub fn find_debug_file(path: &Path, data: &[u8]) -> Option<PathBuf> {
        debug_file::find(path, data)
    }

    /// Adds the counts of a recording, whose kind is told from its contents, and says how much of
    /// it could be used. Only `perf.data` is ever sought in, so the other kinds may come from a
    /// pipe.
    ///
    /// Where a recording names a file but not its build ID, that is read from the file.
    ///
    /// # Errors
    ///
    /// If it cannot be read, is of another build, has no sample in code that has probes, or counts
    /// in another [`Unit`] than those before it. Nothing of it is added then.
    pub fn add(&mut self, mut recording: impl Read + Seek) -> Result<Coverage, RecordingError> {
        let (program, mut recognizer) = (&self.program, Recognizer::new(&self.program.identity));
        let (magic, whole) = sniff::peek(&mut recording, 8)?;
        let Recorder { tally, coverage, states_unit, .. } = match perf::data::recognize(&magic) {
            Some(endianness) => {
                drop(whole);
                perf::data::read(program, &mut recording, endianness, &mut recognizer)?
            }
            None => read_text(program, &mut lines::as_text(whole), &mut recognizer)?,
        };
        if coverage.used == 0 {
            return Err(recognizer.explain_absence().unwrap_or_else(|| {
                RecordingError::no_samples(format_args!(
                    "no sample is in code of the program that has probes; it has {coverage}"
                ))
            }));
        }
        self.agree_on_unit(&coverage.unit, states_unit)?;
        self.tally.merge(tally);
        Ok(coverage)
    }

    fn agree_on_unit(&mut self, added: &Unit, is_stated: bool) -> Result<(), RecordingError> {
        let earlier = self.unit.as_ref().unwrap_or(added);
        let count_runs =
            [earlier, added].iter().all(|it| matches!(it, Unit::Exact | Unit::BranchStacks));
        let are_both_stated = self.is_unit_stated && is_stated;
        if earlier != added && (are_both_stated || !count_runs) {
            let cause = format_args!(
                "its {added} cannot be added to the {earlier} before it, since their units differ"
            );
            return Err(RecordingError::new(RecordingErrorKind::OtherUnit, cause));
        } else if !self.is_unit_stated {
            (self.unit, self.is_unit_stated) = (Some(added.clone()), is_stated);
        }
        Ok(())
    }

    /// The profile of all that was added, and what makes it less than whole.
    ///
    /// # Errors
    ///
    /// If no probe of any function that has a name was seen to run.
    pub fn finish(self) -> Result<(Profile, Vec<Caveat>), RecordingError> {
        let unit = self.unit;
        let period = self.tally.mean_period().or_else(|| unit.as_ref()?.usual_period());
        let (records, caveats) = assemble::records(&self.program, &self.tally);
        if records.is_empty() {
            let cause = "no sample is on a probe of any function that has a name";
            return Err(RecordingError::no_samples(cause));
        }
        Ok((Profile { unit, period, ..Profile::new(ProfileKind::Samples, records) }, caveats))
    }
}

impl fmt::Debug for Profiler<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Profiler")
            .field("probes", self.program.probes.summary())
            .finish_non_exhaustive()
    }
}

fn read_text<'a>(
    program: &'a Program<'a>,
    text: &mut dyn Read,
    recognizer: &mut Recognizer<'a>,
) -> Result<Recorder<'a>, RecordingError> {
    let (start, mut text) = sniff::peek(text, 1 << 16)?;
    match sniff::text_format(&start)? {
        TextFormat::Callgrind => callgrind::read(program, &mut text, recognizer),
        TextFormat::Unsymbolized => unsymbolized::read(program, &mut text),
        TextFormat::PerfScript => perf::script::read(program, &mut text, recognizer),
    }
}
