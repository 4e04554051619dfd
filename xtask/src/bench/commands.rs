//! Each command as a user runs it: how it scales, and how it compares with LLVM's tools.

use xshell::cmd;

use super::emitter;
use super::meter::time;
use super::setting::Bench;
use super::table::print_table;
use super::workload::Workload;
use crate::tools;

/// What a command is compared with.
#[derive(Clone, Copy)]
enum Rival {
    None,
    Assembler,
    Readelf,
}

const COMMANDS: &[(&str, Rival)] = &[
    ("lift ours.o -o lifted.json", Rival::None),
    ("lift ours.o -o lifted.toml", Rival::None),
    ("emit spec.json -o again.o", Rival::Assembler),
    ("emit spec.toml -o again.o", Rival::Assembler),
    ("groups ours.o", Rival::Readelf),
    ("diff ours.o llvm.o", Rival::Readelf),
    ("diff ours.groups ours.o", Rival::Readelf),
    ("check ours.o", Rival::None),
    ("probes ours.o", Rival::None),
    ("probes ours.o --json", Rival::None),
];

/// The seconds of each command, and of its rival.
fn times(
    bench: &Bench,
    functions: usize,
    rounds: usize,
) -> anyhow::Result<Vec<(f64, Option<f64>)>> {
    let (shell, llvm, probelf) = (bench.shell, tools::llvm_bin(), &bench.probelf);
    let workload = Workload::new(functions);
    let assembler = emitter::assemble(bench, &workload, rounds)?;
    for (name, spec) in ["spec.json", "spec.toml"].into_iter().zip(workload.specs()) {
        shell.write_file(name, spec)?;
        cmd!(shell, "{probelf} emit {name} -o again.o").quiet().run()?;
        let dump = |file| cmd!(shell, "{probelf} groups {file}").read();
        anyhow::ensure!(dump("again.o")? == dump("ours.o")?, "{name} is not the workload");
    }

    shell.write_file("ours.groups", cmd!(shell, "{llvm}/llvm-readelf -g ours.o").read()?)?;
    let readelf = time(cmd!(shell, "{llvm}/llvm-readelf -g ours.o"), rounds)?;
    let both = |&(arguments, rival): &(&str, Rival)| {
        let rival = match rival {
            Rival::None => None,
            Rival::Assembler => Some(assembler),
            Rival::Readelf => Some(readelf),
        };
        Ok((time(shell.cmd(probelf).args(arguments.split(' ')), rounds)?, rival))
    };
    COMMANDS.iter().map(both).collect()
}

pub fn report(bench: &Bench) -> anyhow::Result<()> {
    let (small, large) = (times(bench, 10_000, 5)?, times(bench, 100_000, 3)?);
    let titles = [
        "command",
        "10k, ms",
        "100k, ms",
        "100k over 10k",
        "against",
        "speed-up, 10k",
        "speed-up, 100k",
    ];
    let mut rows = vec![titles.map(String::from).to_vec()];
    for ((&(arguments, rival), small), large) in COMMANDS.iter().zip(small).zip(large) {
        let speed_up = |(ours, rival): (f64, Option<f64>)| {
            rival.map_or(String::new(), |rival| format!("{:.1}", rival / ours))
        };
        rows.push(vec![
            arguments.to_owned(),
            format!("{:.1}", small.0 * 1e3),
            format!("{:.1}", large.0 * 1e3),
            format!("{:.1}", large.0 / small.0),
            ["", "llvm-mc", "llvm-readelf -g"][rival as usize].to_owned(),
            speed_up(small),
            speed_up(large),
        ]);
    }
    print_table(&rows);
    Ok(())
}
