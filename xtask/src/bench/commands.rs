//! Each command as a user runs it: how it scales, and how it compares with LLVM's tools.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use anyhow::{Context, ensure};
use xshell::cmd;

use super::emitter;
use super::setting::Bench;
use super::table::print_table;
use super::workload::Workload;
use crate::tools;

const ASSEMBLER: &str = "llvm-mc -triple=x86_64-linux -filetype=obj llvm.s -o out.o";
const READELF: &str = "llvm-readelf -g ours.o";

/// Each command, and what it is compared with.
const COMMANDS: &[(&str, Option<&str>)] = &[
    ("emit spec.json -o out.o", Some(ASSEMBLER)),
    ("emit spec.toml -o out.o", Some(ASSEMBLER)),
    ("lift ours.o -o out.json", Some(ASSEMBLER)),
    ("lift ours.o -o out.toml", Some(ASSEMBLER)),
    ("groups ours.o", Some(READELF)),
    ("diff ours.o llvm.o", Some(READELF)),
    ("diff ours.groups ours.o", Some(READELF)),
    ("check ours.o", None),
    ("probes ours.o", None),
    ("probes ours.o --json", None),
];

const SIZES: [usize; 2] = [10_000, 100_000];
const ROUNDS: usize = 5;

/// Writes the inputs for this many functions into a folder of their own.
fn prepare(bench: &Bench, functions: usize) -> anyhow::Result<PathBuf> {
    let (shell, llvm, probelf) = (bench.shell, tools::llvm_bin(), &bench.probelf);
    let folder = shell.create_dir(format!("commands-{functions}"))?;
    let _inside = shell.push_dir(&folder);
    let workload = Workload::new(functions);
    emitter::assemble(bench, &workload, 1)?;
    for (name, spec) in ["spec.json", "spec.toml"].into_iter().zip(workload.specs()) {
        shell.write_file(name, spec)?;
        cmd!(shell, "{probelf} emit {name} -o out.o").quiet().run()?;
        let dump = |file| cmd!(shell, "{probelf} groups {file}").read();
        ensure!(dump("out.o")? == dump("ours.o")?, "{name} is not the workload");
    }
    shell.write_file("ours.groups", cmd!(shell, "{llvm}/llvm-readelf -g ours.o").read()?)?;
    // Otherwise the kernel would still be writing the inputs to disk while commands are timed.
    cmd!(shell, "sync").quiet().run()?;
    Ok(folder)
}

/// The program and the arguments of one of our commands, or of a rival.
fn words(bench: &Bench, line: &'static str) -> (PathBuf, Vec<&'static str>) {
    let words = line.split(' ');
    match line.split(' ').next().filter(|first| first.starts_with("llvm-")) {
        Some(tool) => (tools::llvm_bin().join(tool), words.skip(1).collect()),
        None => (bench.probelf.clone(), words.collect()),
    }
}

/// The seconds of one run. Its output is then removed, since replacing a file makes some file
/// systems wait for the disk.
fn run(bench: &Bench, line: &'static str, folder: &Path) -> anyhow::Result<f64> {
    let (program, arguments) = words(bench, line);
    let mut command = Command::new(program);
    command.args(&arguments).current_dir(folder).stdout(Stdio::null());
    let start = Instant::now();
    ensure!(command.status()?.success(), "{command:?} failed");
    let seconds = start.elapsed().as_secs_f64();
    if let [.., "-o", output] = arguments[..] {
        std::fs::remove_file(folder.join(output))?;
    }
    Ok(seconds)
}

/// The instructions that all threads of a command execute.
fn instructions(bench: &Bench, line: &'static str, folder: &Path) -> anyhow::Result<f64> {
    let (shell, (program, arguments)) = (bench.shell, words(bench, line));
    let _inside = shell.push_dir(folder);
    let counted = cmd!(
        shell,
        "valgrind --tool=callgrind --callgrind-out-file=counts {program} {arguments...}"
    );
    counted.quiet().ignore_stdout().ignore_stderr().run()?;
    let counts = shell.read_file("counts")?;
    let total = counts.lines().find_map(|line| line.strip_prefix("totals: "));
    Ok(total.context("callgrind gave no total")?.parse()?)
}

pub fn report(bench: &Bench) -> anyhow::Result<()> {
    tools::ensure(bench.shell, &[tools::Tool::Program("valgrind", "valgrind")])?;
    let folders = [prepare(bench, SIZES[0])?, prepare(bench, SIZES[1])?];
    let lines: Vec<_> = COMMANDS.iter().map(|it| it.0).chain([ASSEMBLER, READELF]).collect();
    // All commands and both sizes take turns, so that a slow spell of the machine hits them alike.
    let mut fastest = vec![[f64::INFINITY; 2]; lines.len()];
    for _ in 0..ROUNDS {
        for (line, times) in lines.iter().zip(&mut fastest) {
            for (folder, time) in folders.iter().zip(times) {
                *time = time.min(run(bench, line, folder)?);
            }
        }
    }

    let titles = "command|10k, ms|100k, ms|100k over 10k|instructions per function|against|speed-up, 10k|speed-up, 100k";
    let mut rows = vec![titles.split('|').map(String::from).collect::<Vec<_>>()];
    for (&(line, rival), ours) in COMMANDS.iter().zip(&fastest) {
        let theirs = lines.iter().position(|&it| Some(it) == rival).map(|at| fastest[at]);
        let speed_up = |size: usize| {
            theirs.map_or(String::new(), |it| format!("{:.1}", it[size] / ours[size]))
        };
        rows.push(vec![
            line.to_owned(),
            format!("{:.1}", ours[0] * 1e3),
            format!("{:.1}", ours[1] * 1e3),
            format!("{:.1}", ours[1] / ours[0]),
            format!("{:.0}", instructions(bench, line, &folders[0])? / SIZES[0] as f64),
            rival.and_then(|it| it.split(' ').next()).unwrap_or_default().to_owned(),
            speed_up(0),
            speed_up(1),
        ]);
    }
    print_table(&rows);
    Ok(())
}
