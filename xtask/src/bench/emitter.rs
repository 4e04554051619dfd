//! The library's build and write, against the limit, the `object` crate, faerie and llvm-mc.

use anyhow::ensure;
use xshell::cmd;

use super::limit;
use super::meter::{self, Sample};
use super::setting::Bench;
use super::table::{print_table, row};
use super::workload::Workload;
use crate::tools::{self, Tool};

pub fn measure(case: &str, functions: usize, output_size: usize) -> anyhow::Result<Sample> {
    let workload = Workload::new(functions);
    match case {
        "limit" => meter::sample(|| Ok(limit::plain(&workload.names, output_size))),
        "tricks" => meter::sample(|| Ok(limit::with_tricks(&workload.names, output_size))),
        "faerie" => meter::sample(|| Ok(workload.with_faerie()?.emit()?)),
        "memory" => meter::sample(|| Ok(workload.with_probelf()?.into_bytes()?)),
        "stream" => meter::sample(|| Ok(workload.with_probelf()?.write(std::io::sink())?)),
        "object" => meter::sample(|| Ok(workload.with_object_crate()?.write()?)),
        "object-stream" => meter::sample(|| {
            let sink = std::io::BufWriter::with_capacity(1 << 16, std::io::sink());
            workload
                .with_object_crate()?
                .write_stream(sink)
                .map_err(|error| anyhow::anyhow!("{error}"))
        }),
        _ => anyhow::bail!("no case {case}"),
    }
}

struct Column {
    functions: usize,
    size: f64,
    limit: Sample,
    tricks: Sample,
    memory: Sample,
    stream: Sample,
    object: Sample,
    object_stream: Sample,
    faerie: Sample,
    instructions: f64,
    llvm_seconds: f64,
    llvm_size: f64,
}

/// Writes `ours.o` and `llvm.o`, checks that they agree, and returns llvm-mc's time.
pub fn assemble(bench: &Bench, workload: &Workload, rounds: usize) -> anyhow::Result<f64> {
    let (shell, llvm) = (bench.shell, tools::llvm_bin());
    shell.write_file("ours.o", workload.with_probelf()?.to_bytes()?)?;
    shell.write_file("llvm.s", workload.assembly()?)?;
    let seconds = meter::time(
        cmd!(shell, "{llvm}/llvm-mc -triple=x86_64-linux -filetype=obj llvm.s -o llvm.o"),
        rounds,
    )?;
    let dump = |file| {
        cmd!(shell, "{llvm}/llvm-readelf -g -x .pseudo_probe -x .pseudo_probe_desc {file}").read()
    };
    ensure!(dump("ours.o")? == dump("llvm.o")?, "llvm-mc was given different work");
    Ok(seconds)
}

fn column(bench: &Bench, functions: usize) -> anyhow::Result<Column> {
    let llvm_seconds = assemble(bench, &Workload::new(functions), 3)?;
    let [size, llvm_size] = ["ours.o", "llvm.o"]
        .map(|file| bench.shell.read_binary_file(file).map(|bytes| bytes.len()));
    let (size, llvm_size) = (size?, llvm_size? as f64);
    let [limit, tricks, memory, stream, object, object_stream, faerie] = meter::fastest(
        bench.shell,
        ["limit", "tricks", "memory", "stream", "object", "object-stream", "faerie"],
        11,
        functions,
        size,
    )?;
    Ok(Column {
        functions,
        size: size as f64,
        limit,
        tricks,
        memory,
        stream,
        object,
        object_stream,
        faerie,
        instructions: meter::instructions(bench.shell, "memory", functions)?,
        llvm_seconds,
        llvm_size,
    })
}

pub fn report(bench: &Bench) -> anyhow::Result<()> {
    tools::ensure(bench.shell, &[Tool::Program("valgrind", "valgrind")])?;
    let columns = [column(bench, 1_000)?, column(bench, 10_000)?, column(bench, 100_000)?];
    let line = |title, value: fn(&Column) -> f64| {
        row(title, &columns, |column| format!("{:.2}", value(column)))
    };
    print_table(&[
        row("functions", &columns, |c| c.functions.to_string()),
        line("build and write to memory, ms", |c| c.memory.seconds * 1e3),
        line("the limit, ms", |c| c.limit.seconds * 1e3),
        line("time over the limit", |c| c.memory.seconds / c.limit.seconds),
        line("the limit with vector MD5 and huge pages, ms", |c| c.tricks.seconds * 1e3),
        line("time over that limit", |c| c.memory.seconds / c.tricks.seconds),
        line("instructions per function", |c| c.instructions / c.functions as f64),
        line("speed-up over object::write::Object", |c| c.object.seconds / c.memory.seconds),
        line("the same, both streamed", |c| c.object_stream.seconds / c.stream.seconds),
        line("speed-up over faerie", |c| c.faerie.seconds / c.memory.seconds),
        line("speed-up over llvm-mc", |c| c.llvm_seconds / c.memory.seconds),
        line("peak memory over output size, to memory", |c| c.memory.peak_bytes / c.size),
        line("peak memory over output size, streamed", |c| c.stream.peak_bytes / c.size),
        row("allocations", &columns, |c| c.memory.allocations.to_string()),
        row("object size over llvm-mc's", &columns, |c| format!("{:.4}", c.size / c.llvm_size)),
    ]);
    Ok(())
}
