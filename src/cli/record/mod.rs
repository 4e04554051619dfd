//! `probelf record`: runs a program under perf or callgrind, and writes its profile.

mod callgrind;
mod family;
mod supervise;

use std::ffi::OsString;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::{env, fs, io};

use anyhow::{Context, anyhow, bail};
use probelf::profile::{Coverage, Profiler, RecordingErrorKind};

use self::callgrind::Callgrind;
use self::supervise::Ending;
use super::diagnose;
use super::escape::{Escaped, shown};
use super::files;
use super::profile::{ProgramFiles, add_recording};
use super::signals::Signals;

/// Run a program under perf or callgrind, and write its profile
#[derive(clap::Args)]
#[command(after_help = "\
Ctrl-C or SIGTERM stops the program, and the profile is still written. The exit status is 1 if the
program failed but gave a profile.

Example:
  probelf record -o lua.profile -- ./lua train.lua")]
pub struct Args {
    /// Where to write the profile
    #[arg(short, long, value_name = "OUT")]
    output: PathBuf,
    /// Count every instruction with callgrind, which is about 50 times as slow, instead of sampling
    #[arg(long)]
    exact: bool,
    /// Profile this file instead of PROGRAM: a shared library, or a program that a script runs
    #[arg(long, value_name = "FILE")]
    binary: Option<PathBuf>,
    /// The file with the symbols of a stripped program, if its .gnu_debuglink does not lead there
    #[arg(long, value_name = "FILE")]
    debug_file: Option<PathBuf>,
    /// Samples per second
    #[arg(long, value_name = "HZ", default_value_t = 20_000, conflicts_with = "exact")]
    #[arg(value_parser = clap::value_parser!(u32).range(1..))]
    frequency: u32,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let name = shown(args.command[0].as_ref());
    let runnable = which::which(&args.command[0])
        .map_err(|_| anyhow!("cannot run {name}: there is no such executable file"))?;
    // Whatever can fail does so before a run that may take hours.
    let program = ProgramFiles::open(
        args.binary.as_ref().unwrap_or(&runnable),
        args.debug_file.as_deref(),
        &args.output,
    )?;
    let mut profiler = program.profiler()?;
    let inputs = args.command[1..].iter().map(Path::new).chain([&*runnable]);
    for input in inputs.filter(|input| !files::is_standard_stream(input)) {
        files::check_differ(input, &args.output)?;
    }
    files::check_writable(&args.output)?;
    // No signal may end the command while the folder exists.
    let signals = Signals::catch()?;
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;
    // The program may change its working folder.
    let path = std::path::absolute(folder.path())?;

    let mut callgrind = args.exact.then(|| Callgrind::new(&path)).transpose()?;
    let tool = callgrind.as_ref().map_or_else(|| perf(&path, args.frequency), Callgrind::command);
    signals.check()?;
    let Ending { status, running } =
        supervise::run(tool?.arg("--").args(&args.command), callgrind.as_mut(), &signals)?;
    let mut lost = callgrind.map_or(Ok(0), |callgrind| callgrind.finish(&running))?;
    let coverage = add_recordings(&mut profiler, &path, args.exact, &signals, &mut lost);
    drop((folder, signals));

    warn_of_losses(&name, lost, running.len());
    let coverage =
        coverage.with_context(|| format!("the run of {name}, which ended with {status}"))?;
    diagnose("note", format_args!("{name}: {coverage}"));
    program.finish(profiler, &args.output)?;
    if status.success() {
        return Ok(ExitCode::SUCCESS);
    }
    diagnose(
        "warning",
        format_args!("{name} ended with {status}; the profile covers it up to there"),
    );
    Ok(ExitCode::FAILURE)
}

fn warn_of_losses(name: &impl Display, lost: usize, running: usize) {
    let losses = [
        (lost, "were killed, or ran another program by a raw system call, before writing them"),
        (running, "outlived it and are still running; have the command wait for them"),
    ];
    for (count, cause) in losses.into_iter().filter(|&(count, _)| count > 0) {
        diagnose(
            "warning",
            format_args!("{name}: counts are lost: {count} of its processes {cause}"),
        );
    }
}

/// What the names of a tool's recordings start with, and those of its logs in the same folder.
const RECORDING: &str = "recording";
const LOG: &str = "log";

/// Chooses branch stacks if the CPU has them, and else the timer that every machine has.
fn perf(folder: &Path, frequency: u32) -> anyhow::Result<Command> {
    let advice = "perf is not installed, or not on the PATH; on Debian, run \
                  `apt install linux-perf`, or use --exact";
    let perf = which::which("perf").map_err(|_| anyhow!(advice))?;
    let command = |event: &[&str], name: &str| {
        let mut command = Command::new(&perf);
        command
            .args(["record", "--no-buildid-cache", "--freq", &frequency.to_string()])
            .args(event);
        command.arg("--output").arg(folder.join(name));
        command
    };
    let mut refusal = Vec::new();
    for event in [&["--branch-any", "--event=branches:u"][..], &["--event=cpu-clock:u"]] {
        let mut trial = command(event, "trial");
        trial.arg("--").arg(env::current_exe()?).arg("--version").stdin(Stdio::null());
        let trial = trial.output().context("cannot run perf")?;
        if trial.status.success() {
            let mut command = command(event, RECORDING);
            command.arg("--quiet");
            return Ok(command);
        }
        refusal = trial.stderr;
    }
    bail!(
        "perf cannot record here. It needs `sysctl kernel.perf_event_paranoid=2`, and in a \
         container the capability CAP_PERFMON; --exact needs neither. perf says:{}",
        indented(&refusal)
    )
}

/// The first lines of a tool's complaint, each on a line of its own.
fn indented(text: &[u8]) -> String {
    let lines = text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty());
    lines.take(8).map(|line| format!("\n  {}", Escaped(line))).collect()
}

/// Callgrind writes a file for each process, and not every process runs the program. `lost` goes up
/// for each that was killed while it wrote.
fn add_recordings(
    profiler: &mut Profiler,
    folder: &Path,
    is_exact: bool,
    signals: &Signals,
    lost: &mut usize,
) -> anyhow::Result<Coverage> {
    let mut paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    let starting = |start: &'static str| {
        paths.iter().filter(move |path| path.file_prefix().is_some_and(|it| it == start))
    };

    let (mut total, mut refusal) = (None::<Coverage>, None);
    // A process that was killed outright leaves an empty file.
    for path in starting(RECORDING).filter(|path| path.metadata().is_ok_and(|it| it.len() > 0)) {
        signals.check()?;
        match (add_recording(profiler, path)?.1, &mut total) {
            (Ok(coverage), Some(total)) => total.add(&coverage),
            (Ok(coverage), None) => total = Some(coverage),
            (Err(error), _) if error.kind() == RecordingErrorKind::NoSamples => {
                refusal = Some(error)
            }
            (Err(error), _) if is_exact && error.kind() == RecordingErrorKind::Malformed => {
                (*lost, refusal) = (*lost + 1, Some(error))
            }
            (Err(error), _) => return Err(error.into()),
        }
    }
    total.ok_or_else(|| match refusal {
        Some(error) if is_exact => error.into(),
        Some(error) => anyhow!("{error}; a run that is too short to sample needs --exact"),
        None => {
            let logs = starting(LOG).map(|log| fs::read(log).unwrap_or_default());
            let logs = Vec::from_iter(logs.flat_map(|log| callgrind::without_greetings(&log)));
            anyhow!("nothing was recorded{}", indented(&logs))
        }
    })
}
