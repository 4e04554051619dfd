//! `probelf check -- COMMAND` on a large real link: a program that uses LLVM's static libraries.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::ensure;
use xshell::cmd;

use super::setting::Bench;
use super::table::{print_table, row};
use crate::tools::{self, Tool};

const TOOLS: &[Tool] = &[
    Tool::Llvm("clang++", "clang-22"),
    Tool::Llvm("ld.lld", "lld-22"),
    Tool::Llvm("../lib/libLLVMCore.a", "llvm-22-dev"),
    Tool::File("/usr/include/zlib.h", "zlib1g-dev"),
    Tool::File("/usr/include/zstd.h", "libzstd-dev"),
    Tool::Program("mold", "mold"),
];

/// It needs every target and every pass, and so most of the libraries.
const PROGRAM: &str = r#"
#include <llvm-c/Core.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
int main() {
    LLVMInitializeAllTargetInfos(), LLVMInitializeAllTargets(), LLVMInitializeAllTargetMCs();
    LLVMInitializeAllAsmParsers(), LLVMInitializeAllAsmPrinters(), LLVMInitializeAllDisassemblers();
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext("empty", LLVMContextCreate());
    return LLVMRunPasses(module, "default<O2>", nullptr, LLVMCreatePassBuilderOptions()) != nullptr;
}
"#;

const LINKERS: [&str; 4] = ["bfd", "gold", "lld", "mold"];
const ROUNDS: usize = 3;

struct Column {
    linker: &'static str,
    link_seconds: f64,
    check_seconds: f64,
    peak_bytes: f64,
}

/// Returns the seconds that a command takes, and the peak resident set of its own process. What the
/// kernel reports at the end would be that of the linker, if that is larger.
fn run(command: xshell::Cmd) -> anyhow::Result<(f64, f64)> {
    let (start, mut peak) = (Instant::now(), 0.0);
    let mut child = Command::from(command).stdout(Stdio::null()).spawn()?;
    loop {
        let status = std::fs::read_to_string(format!("/proc/{}/status", child.id()))?;
        if let Some(line) = status.lines().find_map(|line| line.strip_prefix("VmHWM:")) {
            peak = line.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0;
        }
        if let Some(status) = child.try_wait()? {
            ensure!(status.success(), "a link or its check failed");
            return Ok((start.elapsed().as_secs_f64(), peak));
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}

pub fn report(bench: &Bench) -> anyhow::Result<()> {
    let (shell, probelf, llvm) = (bench.shell, &bench.probelf, &tools::llvm_bin());
    tools::ensure(shell, TOOLS)?;
    let config = |arguments: &str| {
        let printed = shell.cmd(llvm.join("llvm-config")).args(arguments.split(' ')).read()?;
        anyhow::Ok(Vec::from_iter(printed.split_whitespace().map(str::to_owned)))
    };
    let (flags, libraries) =
        (config("--cppflags")?, config("--link-static --libfiles all-targets passes")?);
    let sizes = libraries.iter().map(|path| Ok(std::fs::metadata(path)?.len() as f64));
    let size = sizes.sum::<anyhow::Result<f64>>()?;
    shell.write_file("program.cpp", PROGRAM)?;
    cmd!(shell, "{llvm}/clang++ {flags...} -c program.cpp").quiet().run()?;

    let mut columns = LINKERS.map(|linker| Column {
        linker,
        link_seconds: f64::INFINITY,
        check_seconds: f64::INFINITY,
        peak_bytes: 0.0,
    });
    for _ in 0..ROUNDS {
        for column in &mut columns {
            let start = [format!("-fuse-ld={}", column.linker), "program.o".into()];
            let end = ["-lz", "-lzstd", "-o", "program"].map(String::from);
            let link = &[&start[..], &libraries, &end].concat();
            let (alone, _) = run(cmd!(shell, "{llvm}/clang++ {link...}"))?;
            cmd!(shell, "./program").quiet().run()?;
            shell.remove_path("program")?;
            let (checked, peak) =
                run(cmd!(shell, "{probelf} check --deny warnings -- {llvm}/clang++ {link...}"))?;
            column.link_seconds = column.link_seconds.min(alone);
            column.check_seconds = column.check_seconds.min(checked);
            column.peak_bytes = column.peak_bytes.max(peak);
        }
    }
    println!("{} libraries, of {:.0} MB\n", libraries.len(), size / 1e6);
    let added = |column: &Column| column.check_seconds - column.link_seconds;
    print_table(&[
        row("linker", &columns, |it| it.linker.to_owned()),
        row("the link alone, s", &columns, |it| format!("{:.2}", it.link_seconds)),
        row("added by check, s", &columns, |it| format!("{:.2}", added(it))),
        row("that over GNU ld's link", &columns, |it| {
            format!("{:.2}", added(it) / columns[0].link_seconds)
        }),
        row("peak memory of check over the inputs' size", &columns, |it| {
            format!("{:.2}", it.peak_bytes / size)
        }),
    ]);
    Ok(())
}
