//! `probelf record`: runs a program under perf or callgrind, and writes its profile.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitCode, ExitStatus, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{env, fs, io, thread};

use anyhow::{Context, anyhow, bail};
use probelf::profile::{Coverage, Profiler, RecordingErrorKind};
use signal_hook::consts::SIGINT;

use super::diagnose;
use super::escape::{Escaped, shown};
use super::files;
use super::profile::{ProgramFiles, add_recording};

/// Run a program under perf or callgrind, and write its profile
#[derive(clap::Args)]
#[command(after_help = "\
Ctrl-C stops the program, and the profile is still written. The exit status is 1 if the program
failed but gave a profile.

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
    let folder = tempfile::tempdir().context("cannot make a temporary folder")?;

    let mut tool =
        if args.exact { callgrind(folder.path())? } else { perf(folder.path(), args.frequency)? };
    let status = run_to_its_end(tool.arg("--").args(&args.command), |child| match args.exact {
        true => wait_keeping_dumps(child, folder.path()),
        false => child.wait(),
    })?;
    let coverage = add_recordings(&mut profiler, folder.path(), args.exact);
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

/// What the names of a tool's recordings start with. Its log is in the same folder.
const RECORDING: &str = "recording";

fn callgrind(folder: &Path) -> anyhow::Result<Command> {
    let advice =
        "valgrind is not installed, or not on the PATH; on Debian, run `apt install valgrind`";
    let mut valgrind = Command::new(which::which("valgrind").map_err(|_| anyhow!(advice))?);
    // Valgrind reads `%p` as the process's ID, and `%%` as `%`.
    let folder =
        folder.to_str().context("the temporary folder's name is not UTF-8")?.replace('%', "%%");
    valgrind.args([
        "--tool=callgrind",
        "--dump-instr=yes",
        "--collect-jumps=yes",
        "--demangle=no",
        "--trace-children=yes",
        "--quiet",
    ]);
    valgrind.args([
        format!("--callgrind-out-file={folder}/{RECORDING}.%p"),
        format!("--log-file={folder}/log.%p"),
    ]);
    // A child starts with a copy of its parent's counts, and loses its own when it runs another
    // program. Writing them out first counts each instruction once.
    for function in ["fork", "vfork", "posix_spawn*", "execve", "execveat", "fexecve"] {
        valgrind.arg(format!("--dump-before={function}"));
    }
    Ok(valgrind)
}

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

/// Ctrl-C reaches the tool as well, which then completes its recording. So we wait for that.
fn run_to_its_end(
    tool: &mut Command,
    wait: impl FnOnce(&mut Child) -> io::Result<ExitStatus>,
) -> anyhow::Result<ExitStatus> {
    let is_over = Arc::new(AtomicBool::new(false));
    signal_hook::flag::register_conditional_default(SIGINT, is_over.clone())?;
    let status = tool.spawn().and_then(|mut child| wait(&mut child));
    is_over.store(true, Ordering::SeqCst);
    status.with_context(|| format!("cannot run {}", shown(tool.get_program().as_ref())))
}

/// Callgrind names the dumps of a process `recording.PID.1` and so on, and counts from 1 again
/// after an `exec`. Each is renamed before it can be overwritten, for which there is as much time
/// as valgrind takes to start.
fn wait_keeping_dumps(valgrind: &mut Child, folder: &Path) -> io::Result<ExitStatus> {
    let mut kept = 0_u64;
    loop {
        if let Some(status) = valgrind.try_wait()? {
            return Ok(status);
        }
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            if entry.file_name().to_string_lossy().split('.').count() == 3 {
                kept += 1;
                // One that stays under its name is read from there.
                _ = fs::rename(entry.path(), folder.join(format!("{RECORDING}.dump-{kept}")));
            }
        }
        thread::sleep(Duration::from_millis(10));
    }
}

/// Callgrind writes a file for each process, and not every process runs the program.
fn add_recordings(
    profiler: &mut Profiler,
    folder: &Path,
    is_exact: bool,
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
        match (add_recording(profiler, path)?.1, &mut total) {
            (Ok(coverage), Some(total)) => total.add(&coverage),
            (Ok(coverage), None) => total = Some(coverage),
            (Err(error), _) if error.kind() == RecordingErrorKind::NoSamples => {
                refusal = Some(error)
            }
            (Err(error), _) => return Err(error.into()),
        }
    }
    total.ok_or_else(|| match refusal {
        Some(error) if is_exact => error.into(),
        Some(error) => anyhow!("{error}; a run that is too short to sample needs --exact"),
        None => {
            let logs =
                Vec::from_iter(starting("log").flat_map(|log| fs::read(log).unwrap_or_default()));
            anyhow!("nothing was recorded{}", indented(&logs))
        }
    })
}
