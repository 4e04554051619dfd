//! The decoder's time and memory per probe, on the workload linked into a shared library.

use anyhow::ensure;
use probelf::probes::Probes;
use xshell::cmd;

use super::meter::{self, Sample};
use super::setting::Bench;
use super::table::{print_table, row};
use super::workload::Workload;
use crate::tools::{self, Tool};

const PROBES_PER_FUNCTION: usize = 8;

pub fn measure(functions: usize) -> anyhow::Result<Sample> {
    let file = std::fs::read("ours.so")?;
    meter::sample(|| {
        let probes = Probes::decode(&file)?;
        ensure!(probes.iter().len() == functions * PROBES_PER_FUNCTION, "probes are missing");
        Ok(probes)
    })
}

pub fn report(bench: &Bench) -> anyhow::Result<()> {
    let (shell, llvm) = (bench.shell, tools::llvm_bin());
    tools::ensure(shell, &[Tool::Llvm("ld.lld", "lld-22")])?;
    let column = |functions| {
        shell.write_file("ours.o", Workload::new(functions).with_probelf()?.to_bytes()?)?;
        cmd!(shell, "{llvm}/ld.lld -shared -Bsymbolic ours.o -o ours.so").quiet().run()?;
        let [sample] = meter::fastest(shell, ["decode"], 11, functions, 0)?;
        anyhow::Ok(((functions * PROBES_PER_FUNCTION) as f64, sample))
    };
    let columns = [column(1_000)?, column(10_000)?, column(100_000)?];
    print_table(&[
        row("probes", &columns, |(probes, _)| probes.to_string()),
        row("time per probe, ns", &columns, |(probes, it)| {
            format!("{:.0}", it.seconds * 1e9 / probes)
        }),
        row("peak bytes per probe, beyond the file", &columns, |(probes, it)| {
            format!("{:.1}", it.peak_bytes / probes)
        }),
    ]);
    Ok(())
}
