//! `probelf profile`: makes, merges and shows profiles.

mod show;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use probelf::ReadErrorKind;
use probelf::profile::{Coverage, Profile, Profiler, RecordingError, RecordingErrorKind};

use super::diagnose;
use super::escape::{Quoted, shown};
use super::files::{self, Input, Stream};

/// Make a profile from recordings by perf or callgrind
#[derive(clap::Args)]
#[command(
    override_usage = "\
probelf profile PROGRAM RECORDING... -o OUT [--debug-file FILE]
       probelf profile --merge PROFILE... -o OUT
       probelf profile --show PROFILE [--top N]",
    after_help = "\
A recording is a callgrind file, perf.data, perf's text, or llvm-profgen's unsymbolized counts.
A profile is LLVM's text, or a .profraw file. Counts in different units are not added up.

Example:
  perf record -e cpu-clock:u ./server
  probelf profile server perf.data -o server.profile
  probelf profile --show server.profile"
)]
pub struct Args {
    /// The program or shared library and then its recordings; with --merge or --show, profiles
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Where to write the profile
    #[arg(short, long, value_name = "OUT", required_unless_present = "show")]
    output: Option<PathBuf>,
    /// The file with the symbols of a stripped PROGRAM, if its .gnu_debuglink does not lead there
    #[arg(long, value_name = "FILE", conflicts_with_all = ["merge", "show"])]
    debug_file: Option<PathBuf>,
    /// Add up profiles
    #[arg(long)]
    merge: bool,
    /// List the hottest functions and calls of a profile
    #[arg(long, conflicts_with_all = ["merge", "output"])]
    show: bool,
    /// How many functions and calls --show lists
    #[arg(long, value_name = "N", default_value_t = 20, conflicts_with = "output")]
    top: usize,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let Some(output) = &args.output else {
        let profile = merged(&args.files)?;
        files::print(|out| show::write(&profile, args.top, out))?;
        return Ok(ExitCode::SUCCESS);
    };
    for input in &args.files {
        files::check_differ(input, output)?;
    }
    if args.merge {
        write(&merged(&args.files)?, output)?;
        return Ok(ExitCode::SUCCESS);
    }

    let (program, recordings) = args.files.split_first().context("name the PROGRAM")?;
    ensure!(!recordings.is_empty(), "name a RECORDING after the PROGRAM, or give --show");
    let program = ProgramFiles::open(program, args.debug_file.as_deref(), output)?;
    let mut profiler = program.profiler()?;
    files::check_writable(output)?;
    for path in recordings {
        let (name, coverage) = add_recording(&mut profiler, path)?;
        match coverage {
            Ok(coverage) => diagnose("note", format_args!("{name}: {coverage}")),
            Err(error) if error.kind() == RecordingErrorKind::Profile => {
                bail!("{name}: {error}; use --merge or --show")
            }
            Err(error) => bail!("{name}: {error}"),
        }
    }
    program.finish(profiler, output)?;
    Ok(ExitCode::SUCCESS)
}

/// The program to profile, and its debug file if it needs one.
pub struct ProgramFiles {
    program: Input,
    debug: Option<Input>,
}

impl ProgramFiles {
    pub fn open(path: &Path, debug: Option<&Path>, output: &Path) -> anyhow::Result<Self> {
        let program = Input::open(path)?;
        program.check_is_not(output)?;
        // Asking for no function is the quickest way to learn whether it can be decoded alone.
        let is_stripped = || {
            let decoded = probelf::probes::Probes::decode_functions(&program, &[]);
            decoded.is_err_and(|error| error.kind() == ReadErrorKind::Stripped)
        };
        let found = || Profiler::find_debug_file(path, &program).filter(|_| is_stripped());
        let debug =
            debug.map(Into::into).or_else(found).map(|path| Input::open(&path)).transpose()?;
        debug.iter().try_for_each(|debug| debug.check_is_not(output))?;
        Ok(Self { program, debug })
    }

    pub fn profiler(&self) -> anyhow::Result<Profiler<'_>> {
        let program = &self.program;
        match &self.debug {
            Some(debug) => Profiler::with_debug_file(&program.path, program, debug)
                .with_context(|| format!("{program}, with {debug}")),
            None => Profiler::new(&program.path, program).map_err(|error| {
                let advice = if error.kind() == ReadErrorKind::Stripped {
                    "; name its --debug-file"
                } else {
                    ""
                };
                anyhow::anyhow!("{program}: {error}{advice}")
            }),
        }
    }

    pub fn finish(&self, profiler: Profiler, output: &Path) -> anyhow::Result<()> {
        let (profile, caveats) = profiler.finish().with_context(|| self.program.to_string())?;
        write(&profile, output)?;
        for caveat in caveats {
            diagnose("warning", format_args!("{}: {caveat}", self.program));
        }
        Ok(())
    }
}

/// Returns the recording's name for messages, and what came of it. A terminal shows the progress.
pub fn add_recording(
    profiler: &mut Profiler,
    path: &Path,
) -> anyhow::Result<(String, Result<Coverage, RecordingError>)> {
    let Stream { name, size, file } = Stream::open(path)?;
    let (bar, template) = match size {
        Some(size) => (ProgressBar::new(size), "{msg} [{bar:30}] {bytes} of {total_bytes}"),
        None => (ProgressBar::no_length(), "{msg} {bytes}"),
    };
    let bar = bar.with_style(ProgressStyle::with_template(template)?.progress_chars("=> "));
    bar.set_message(name.clone());
    let coverage = profiler.add(bar.wrap_read(file));
    bar.finish_and_clear();
    Ok((name, coverage))
}

fn merged(paths: &[PathBuf]) -> anyhow::Result<Profile> {
    let (mut sum, mut without_unit) = (None::<Profile>, Vec::new());
    for path in paths {
        let input = Input::open(path)?;
        let profile = Profile::parse(&*input).with_context(|| input.to_string())?;
        if let Some(example) = profile.namesakes().next() {
            let (count, example) = (profile.namesakes().count(), Quoted(example));
            diagnose(
                "warning",
                format_args!(
                    "{input}: added up different local functions that have one name: {count} in all, such as {example}; give each unit its own name"
                ),
            );
        }
        without_unit.extend(profile.unit().is_none().then(|| input.to_string()));
        let periods =
            sum.as_ref().filter(|sum| sum.unit() == profile.unit()).and_then(Profile::period);
        if let Some((first, own)) = periods.zip(profile.period()).filter(|it| it.0 != it.1) {
            let change = format_args!("scaled its counts from a period of {own} to one of {first}");
            diagnose("note", format_args!("{input}: {change}, to give them the same unit"));
        }
        match &mut sum {
            Some(sum) => sum.merge(profile).with_context(|| input.to_string())?,
            None => sum = Some(profile),
        }
    }
    let sum = sum.context("name a PROFILE")?;
    if let Some(unit) = sum.unit() {
        for name in without_unit {
            diagnose(
                "warning",
                format_args!("{name}: it states no unit, and was taken for {unit}"),
            );
        }
    }
    Ok(sum)
}

fn write(profile: &Profile, output: &Path) -> anyhow::Result<()> {
    let mut omissions = Vec::new();
    files::write(output, |out| profile.write(out).map(|left_out| omissions = left_out))?;
    for omission in omissions {
        diagnose("warning", format_args!("{}: {omission}", shown(output)));
    }
    Ok(())
}
