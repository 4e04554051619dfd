//! A callgrind file's counts by address, for tools that do not go through probes.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};

use bstr::ByteSlice;

use super::parse::{self, Fact, Listener};
use crate::profile::function::add;
use crate::profile::recording::error::RecordingError;
use crate::profile::recording::lines;
use crate::util::escape::shown;

/// What callgrind saw of one program or library, whether or not that has probes.
///
/// It serves to measure what a profile gained, and to give llvm-profgen the same run.
#[derive(Clone, Debug, Default)]
pub struct CallgrindCounts {
    /// The name of the file whose counts these are.
    object: Option<PathBuf>,
    executions: BTreeMap<u64, u64>,
    /// The jumps and the calls, by where they came from and went to.
    branches: BTreeMap<(u64, u64), u64>,
    jumps: u64,
}

impl CallgrindCounts {
    /// Reads the counts of the file that has the same name as `object`, or else of the program that
    /// was run.
    ///
    /// # Errors
    ///
    /// If the file is damaged, has no addresses or no jumps, or has nothing of that object.
    pub fn read(file: impl Read, object: Option<&Path>) -> Result<Self, RecordingError> {
        let mut counts =
            Self { object: object.and_then(Path::file_name).map(Into::into), ..Self::default() };
        if !parse::read(&mut lines::as_text(file), &mut counts)? {
            return Err(parse::no_jumps());
        } else if counts.executions.is_empty() {
            let name = shown(counts.object.as_deref().unwrap_or("the program".as_ref()));
            return Err(RecordingError::no_samples(format_args!("nothing ran in {name}")));
        }
        Ok(counts)
    }

    /// How many instructions ran.
    pub fn instructions(&self) -> u64 {
        self.executions.values().copied().fold(0, u64::saturating_add)
    }

    /// How many jumps ran, and conditional branches that did not fall through. Calls and returns do
    /// not count.
    pub fn taken_branches(&self) -> u64 {
        self.jumps
    }

    /// Writes the input of `llvm-profgen --unsymbolized-profile --use-offset=0`, with a range for
    /// each instruction.
    ///
    /// # Errors
    ///
    /// If writing fails.
    pub fn write_unsymbolized(&self, out: impl Write) -> io::Result<()> {
        let mut out = io::BufWriter::new(out);
        writeln!(out, "{}", self.executions.len())?;
        for (address, count) in &self.executions {
            writeln!(out, "{address:x}-{address:x}:{count}")?;
        }
        writeln!(out, "{}", self.branches.len())?;
        for ((from, to), count) in &self.branches {
            writeln!(out, "{from:x}->{to:x}:{count}")?;
        }
        out.flush()
    }
}

impl Listener for CallgrindCounts {
    fn command(&mut self, line: &[u8]) {
        let program = lines::words(line).next().map(|word| word.to_path_lossy());
        let name = program.as_deref().and_then(Path::file_name);
        self.object = self.object.take().or(name.map(Into::into));
    }

    fn chooses(&mut self, path: &[u8]) -> Result<bool, RecordingError> {
        Ok(self.object.as_ref().is_some_and(|name| path.to_path_lossy().ends_with(name)))
    }

    fn fact(&mut self, address: Option<u64>, fact: Fact) {
        let Some(at) = address else { return };
        match fact {
            Fact::Ran(count) => add(self.executions.entry(at).or_default(), count),
            Fact::Jumped { distance, count } => {
                add(self.branches.entry((at, at.wrapping_add(distance))).or_default(), count);
                add(&mut self.jumps, count);
            }
            Fact::Called { to, count } => add(self.branches.entry((at, to)).or_default(), count),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The call at 0x406 goes through the PLT and is bound lazily. The one at 0x410 is reached both
    /// by falling through and by a jump, and so is listed twice.
    const RUN: &str = "\
cmd:  ./demo 7
positions: instr line
events: Ir
ob=(1) /lib/libc.so.6
0x1000 0 9
cob=(2) /some where/demo
calls=1 0x400 0
* 0 99
ob=(2)
0x400 0 1
+4 0 10
jcnd=6/10 +12 0
* 0
+2 0 4
cob=(1)
calls=4 0x2000 0
* 0 400
cob=(3) /lib/ld.so
calls=1 0x3000 0
* 0 600
* 0 8
+10 0 4
calls=4 0x500 0
* 0 4
* 0 6
calls=6 0x500 0
* 0 6
0x500 0 10
totals: 52
";

    #[test]
    fn it_keeps_what_ran_in_the_program() {
        let (counts, mut text) = (CallgrindCounts::read(RUN.as_bytes(), None).unwrap(), Vec::new());
        counts.write_unsymbolized(&mut text).unwrap();
        let expected =
            "5 400-400:1 404-404:10 406-406:4 410-410:10 500-500:10 2 404->410:6 410->500:10 ";
        assert_eq!(text.replace("\n", " ").as_bstr(), expected);
        assert_eq!((counts.instructions(), counts.taken_branches()), (35, 6));
    }

    #[test]
    fn it_says_what_is_wrong_with_a_file() {
        for (good, bad, message) in [
            ("instr line", "line", "line 5: it does not count instructions by address; record it"),
            ("jcnd=", "other=", "it has no jumps; record it with"),
            ("totals: 52", "", "it is cut off"),
            ("./demo", "./other", "nothing ran in other"),
            ("+4 0 10", "+4 0 ten", "line 11: expected a count, found `ten`"),
        ] {
            let error = CallgrindCounts::read(RUN.replace(good, bad).as_bytes(), None).unwrap_err();
            assert!(error.to_string().starts_with(message), "{error}");
        }
    }
}
