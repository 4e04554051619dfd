//! What the optimizer does for whole programs, trained on one input and measured on another.

mod builds;
mod comparison;
mod headline;
pub mod programs;
mod translate;
mod variants;

use std::path::Path;

use anyhow::{Context, Result};
use xshell::cmd;

use super::setting::Bench;
use super::table::{print_table, row};
use crate::tools::{self, Tool};
use builds::Builds;
use headline::Baseline;

/// One program's column of a table: each row's title and cell.
#[derive(Default)]
struct Figures(Vec<(String, String)>);

impl Figures {
    fn add(&mut self, title: &str, digits: usize, value: f64) {
        self.0.push((title.to_owned(), cell(digits, value)));
    }
}

/// A value that is not a number could not be measured, and its cell stays empty.
fn cell(digits: usize, value: f64) -> String {
    if value.is_finite() { format!("{value:.digits$}") } else { String::new() }
}

type Column = fn(&Builds, &Baseline) -> Result<Figures>;

const TABLES: &[(&str, Column)] = &[
    ("cost, over plain", headline::costs),
    ("instructions without one pass, over with all", variants::passes),
    ("instructions by other exact counts, over callgrind's", variants::sources),
];

const TOOLS: &[Tool] = &[
    Tool::Program("valgrind", "valgrind"),
    Tool::Program("cc", "gcc"),
    Tool::Llvm("llvm-size", "llvm-22"),
    Tool::Llvm("clang", "clang-22"),
];

const TOOLS_FOR_SOURCES: &[Tool] = &[
    Tool::Program("perf", "linux-perf"),
    Tool::Llvm("../lib/clang/22/lib/linux/libclang_rt.profile-x86_64.a", "libclang-rt-22-dev"),
];

pub fn report(bench: &Bench) -> Result<()> {
    let shell = bench.shell;
    let programs = match bench.programs {
        Some(folder) => programs::in_folder(shell, folder)?,
        None => programs::own(shell)?,
    };
    tools::ensure(shell, TOOLS)?;
    if !bench.is_brief {
        tools::ensure(shell, TOOLS_FOR_SOURCES)?;
    }
    let manifest = Path::new(env!("CARGO_MANIFEST_DIR")).join("../Cargo.toml");
    let cargo = cmd!(shell, "cargo build --release --quiet --manifest-path {manifest}");
    cargo.args(["--features", "cranelift", "--example", "clif"]).quiet().run()?;
    let clif = bench.probelf.with_file_name("examples").join("clif");

    let tables = if bench.is_brief { &TABLES[..1] } else { TABLES };
    let (mut compared, mut columns) =
        (vec![comparison::HEADING.map(String::from).to_vec()], Vec::new());
    for program in &programs {
        let _inside = shell.push_dir(shell.create_dir(format!("{}.builds", program.name))?);
        let mut measure = || {
            let builds = Builds::new(bench, &clif, program)?;
            let baseline = Baseline::new(&builds)?;
            compared.extend(comparison::rows(&builds, &baseline, bench.is_brief)?);
            tables.iter().map(|(_, column)| column(&builds, &baseline)).collect::<Result<Vec<_>>>()
        };
        eprintln!("Measuring {}", program.name);
        columns.push(measure().context(program.name.clone())?);
    }

    print_table(&compared);
    println!();
    for (table, (heading, _)) in tables.iter().enumerate() {
        let mut rows = vec![row(heading, &programs, programs::Program::title)];
        for (line, (title, _)) in columns[0][table].0.iter().enumerate() {
            rows.push(row(title, &columns, |column| column[table].0[line].1.clone()));
        }
        print_table(&rows);
        println!();
    }
    Ok(())
}
