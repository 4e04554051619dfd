//! The two ends of the scale: a million functions, and yaml2obj, which is too slow for many.

use std::fs::File;

use anyhow::ensure;
use xshell::cmd;

use super::meter;
use super::setting::Bench;
use super::workload::Workload;
use crate::tools::{self, Tool};

pub fn report(bench: &Bench) -> anyhow::Result<()> {
    tools::ensure(bench.shell, &[Tool::Llvm("ld.lld", "lld-22")])?;
    against_yaml2obj(bench)?;
    a_million_functions(bench)
}

fn against_yaml2obj(bench: &Bench) -> anyhow::Result<()> {
    let (shell, llvm, probelf) = (bench.shell, tools::llvm_bin(), &bench.probelf);
    let [_, toml] = Workload::new(1_000).specs();
    shell.write_file("spec.toml", toml)?;
    let ours = meter::time(cmd!(shell, "{probelf} emit spec.toml -o ours.o"), 5)?;
    cmd!(shell, "{llvm}/obj2yaml ours.o -o spec.yaml").quiet().run()?;
    let theirs = meter::time(cmd!(shell, "{llvm}/yaml2obj --max-size=0 spec.yaml -o theirs.o"), 3)?;
    let speed_up = theirs / ours;
    println!(
        "1,000 functions: emit from TOML is {speed_up:.0} times as fast as yaml2obj ({theirs:.2} s)"
    );
    Ok(())
}

fn a_million_functions(bench: &Bench) -> anyhow::Result<()> {
    const FUNCTIONS: usize = 1_000_000;
    let (shell, llvm, probelf) = (bench.shell, tools::llvm_bin(), &bench.probelf);
    let (workload, file) =
        (Workload::new(FUNCTIONS), File::create(shell.current_dir().join("ours.o"))?);
    let written = meter::sample(|| Ok(workload.with_probelf()?.write(&file)?))?;

    let groups = cmd!(shell, "{llvm}/llvm-readelf -g ours.o").read()?;
    ensure!(groups.matches("contains 3 sections").count() == FUNCTIONS, "groups are missing");
    cmd!(shell, "{llvm}/ld.lld -shared -Bsymbolic ours.o -o ours.so").quiet().run()?;
    let summary = cmd!(shell, "{probelf} probes --summary ours.so").read()?;
    ensure!(summary.contains("8000000 in 1000000 symbols"), "probes are missing:\n{summary}");
    println!(
        "1,000,000 functions: {} MB streamed to a file in {:.1} s; llvm-readelf lists every group, \
         lld links it, and all 8,000,000 probes decode",
        file.metadata()?.len() / 1_000_000,
        written.seconds,
    );
    Ok(())
}
