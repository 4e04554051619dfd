//! `cargo xtask bench`: every figure is a ratio between things measured in the same run.

mod commands;
mod cranelift;
mod decoder;
mod emitter;
mod extremes;
mod meter;
mod workload;

use std::path::PathBuf;

use anyhow::ensure;
use xshell::{Shell, cmd};

pub use meter::Measure;

use crate::tools;

type Suite = fn(&Bench) -> anyhow::Result<()>;

const SUITES: &[(&str, Suite)] = &[
    ("emitter", emitter::report),
    ("decoder", decoder::report),
    ("commands", commands::report),
    ("extremes", extremes::report),
    ("cranelift", cranelift::report),
];

/// What the suites share.
pub struct Bench<'a> {
    /// Its directory is a scratch folder.
    shell: &'a Shell,
    /// The release build of the command.
    probelf: PathBuf,
}

pub fn run(shell: &Shell, chosen: &[String]) -> anyhow::Result<()> {
    let names: Vec<_> = SUITES.iter().map(|suite| suite.0).collect();
    ensure!(
        chosen.iter().all(|name| names.contains(&&**name)),
        "the suites are {}",
        names.join(", ")
    );
    tools::ensure(shell, tools::LLVM)?;
    cmd!(shell, "cargo build --release --quiet --bin probelf").run()?;
    let probelf = std::env::current_exe()?.with_file_name("probelf");

    let scratch = shell.create_temp_dir()?;
    shell.change_dir(scratch.path());
    for (name, suite) in SUITES {
        if chosen.is_empty() || chosen.iter().any(|chosen| chosen == name) {
            println!("\n## {name}\n");
            suite(&Bench { shell, probelf: probelf.clone() })?;
        }
    }
    Ok(())
}

/// Prints a Markdown table.
fn print_table(rows: &[Vec<String>]) {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    for (position, row) in rows.iter().enumerate() {
        let cells =
            row.iter().enumerate().map(|(column, cell)| format!(" {cell:0$} |", width(column)));
        println!("|{}", cells.collect::<String>());
        if position == 0 {
            println!(
                "|{}",
                (0..row.len())
                    .map(|column| "-".repeat(width(column) + 2) + "|")
                    .collect::<String>()
            );
        }
    }
}

fn row<T>(title: &str, columns: &[T], cell: impl Fn(&T) -> String) -> Vec<String> {
    [title.to_owned()].into_iter().chain(columns.iter().map(cell)).collect()
}
