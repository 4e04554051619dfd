//! `cargo xtask bench`: every figure is a ratio between things measured in the same run.

mod commands;
mod cranelift;
mod decoder;
mod emitter;
mod extremes;
mod limit;
mod links;
mod measure;
mod meter;
mod optimizer;
mod profiles;
mod setting;
mod table;
mod units;
mod workload;

use std::path::Path;

use anyhow::ensure;
use xshell::{Shell, cmd};

pub use measure::Measure;
use setting::Bench;

use crate::tools;

type Suite = fn(&Bench) -> anyhow::Result<()>;

const SUITES: &[(&str, Suite)] = &[
    ("emitter", emitter::report),
    ("decoder", decoder::report),
    ("commands", commands::report),
    ("links", links::report),
    ("extremes", extremes::report),
    ("profiles", profiles::report),
    ("cranelift", cranelift::report),
    ("optimizer", optimizer::report),
];

pub fn run(
    shell: &Shell,
    chosen: &[String],
    programs: Option<&Path>,
    is_brief: bool,
) -> anyhow::Result<()> {
    let names: Vec<_> = SUITES.iter().map(|suite| suite.0).collect();
    ensure!(
        chosen.iter().all(|name| names.contains(&&**name)),
        "the suites are {}",
        names.join(", ")
    );
    let programs = programs.map(std::path::absolute).transpose()?;
    if let Some(folder) = &programs {
        ensure!(folder.is_dir(), "{} is not a folder", folder.display());
    }
    tools::ensure(shell, tools::LLVM)?;
    cmd!(shell, "cargo build --release --quiet --bin probelf").run()?;
    let probelf = std::env::current_exe()?.with_file_name("probelf");

    let scratch = shell.create_temp_dir()?;
    shell.change_dir(scratch.path());
    for (name, suite) in SUITES {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            println!("\n## {name}\n");
            suite(&Bench {
                shell,
                probelf: probelf.clone(),
                programs: programs.as_deref(),
                is_brief,
            })?;
        }
    }
    Ok(())
}
