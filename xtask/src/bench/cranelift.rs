//! The Cranelift module against `cranelift-object`.

use std::num::NonZeroUsize;
use std::time::Instant;

use anyhow::{Result, bail, ensure};
use probelf::cranelift::codegen::isa::{self, OwnedTargetIsa};
use probelf::cranelift::codegen::settings::{self, Configurable};
use probelf::cranelift::module::{Module, default_libcall_names};
use probelf::cranelift::{ObjectBuilder, ObjectModule};

use super::meter::{self, Sample};
use super::optimizer::programs;
use super::setting::Bench;
use super::table::{print_table, row};
use super::units::Unit;
use crate::tools::{self, Tool};

const CASES: [&str; 4] = ["cranelift-object", "no-probes", "probes", "two-threads"];

/// How many small functions have their instructions counted.
const COUNTED: usize = 2_000;

/// Compiles a unit and writes it to memory, with a section for each function.
struct Job<'a> {
    isa: OwnedTargetIsa,
    unit: &'a Unit,
    unwind_info: bool,
}

struct Column {
    title: String,
    /// The seconds of each case in each round.
    rounds: Vec<[f64; 4]>,
    size_ratio: f64,
}

impl<'a> Job<'a> {
    fn new(unit: &'a Unit, unwind_info: bool) -> Result<Self> {
        let mut flags = settings::builder();
        flags.set("opt_level", "speed")?;
        flags.set("enable_verifier", "false")?;
        let machine = isa::lookup_by_name("x86_64-unknown-linux-gnu")?;
        Ok(Self { isa: machine.finish(settings::Flags::new(flags))?, unit, unwind_info })
    }

    fn run(&self, case: &str) -> Result<Vec<u8>> {
        let (isa, libcalls) = (self.isa.clone(), default_libcall_names());
        if case == "cranelift-object" {
            let mut builder = cranelift_object::ObjectBuilder::new(isa, "unit", libcalls)?;
            builder.per_function_section(true).unwind_info(self.unwind_info);
            let mut module = cranelift_object::ObjectModule::new(builder);
            self.define_one_by_one(&mut module)?;
            return Ok(module.finish().emit()?);
        }
        let mut builder = ObjectBuilder::new(isa, "unit", libcalls)?;
        builder.unwind_info(self.unwind_info).probes(case != "no-probes");
        let mut module = ObjectModule::new(builder);
        match case {
            "no-probes" | "probes" => self.define_one_by_one(&mut module)?,
            "two-threads" => {
                let (ids, unit) = (self.unit.declare(&mut module)?, self.unit);
                #[allow(clippy::result_large_err, reason = "the error type is Cranelift's")]
                module.define_functions(&ids, NonZeroUsize::try_from(2)?, |id, context| {
                    unit.build(id, &mut context.func);
                    Ok(())
                })?;
            }
            _ => bail!("no case {case}"),
        }
        Ok(module.finish().emit()?)
    }

    fn define_one_by_one(&self, module: &mut impl Module) -> Result<()> {
        let mut context = module.make_context();
        for id in self.unit.declare(module)? {
            module.clear_context(&mut context);
            self.unit.build(id, &mut context.func);
            module.define_function(id, &mut context)?;
        }
        Ok(())
    }

    /// The cases take turns, so that noise hits all alike.
    fn column(&self, count: usize) -> Result<Column> {
        let (mut rounds, mut objects) = (vec![[0.0; 4]; count], <[Vec<u8>; 4]>::default());
        for round in &mut rounds {
            for ((case, seconds), object) in CASES.iter().zip(round).zip(&mut objects) {
                let start = Instant::now();
                let bytes = self.run(case)?;
                (*seconds, *object) = (start.elapsed().as_secs_f64(), bytes);
            }
        }
        let [theirs, _, ours, threaded] = objects;
        ensure!(ours == threaded, "two threads wrote other bytes than one");
        let title = self.unit.title.clone() + if self.unwind_info { ", .eh_frame" } else { "" };
        Ok(Column { title, rounds, size_ratio: ours.len() as f64 / theirs.len() as f64 })
    }
}

pub fn measure(case: &str, functions: usize) -> Result<Sample> {
    let unit = Unit::synthetic(functions)?;
    let job = Job::new(&unit, false)?;
    meter::sample(|| job.run(case))
}

pub fn report(bench: &Bench) -> Result<()> {
    let shell = bench.shell;
    tools::ensure(shell, &[Tool::Program("valgrind", "valgrind")])?;
    let mut columns = Vec::new();
    for (functions, unwind_info, rounds) in
        [(10_000, false, 9), (10_000, true, 9), (100_000, false, 3)]
    {
        columns.push(Job::new(&Unit::synthetic(functions)?, unwind_info)?.column(rounds)?);
    }
    let programs = bench.programs.map(|folder| programs::in_folder(shell, folder)).transpose()?;
    for program in programs.into_iter().flatten() {
        let unit = Unit::parse(program.name, &shell.read_file(program.clif)?)?;
        columns.push(Job::new(&unit, false)?.column(7)?);
    }

    let line = |title, value: fn(&[f64; 4]) -> f64| {
        row(title, &columns, |it| format!("{:.2}", meter::median(it.rounds.iter().map(value))))
    };
    print_table(&[
        row("compile and write, over cranelift-object", &columns, |it| it.title.clone()),
        line("cranelift-object, ms", |seconds| seconds[0] * 1e3),
        line("without probes", |seconds| seconds[1] / seconds[0]),
        line("with probes", |seconds| seconds[2] / seconds[0]),
        line("with probes, on two threads", |seconds| seconds[3] / seconds[0]),
        row("size with probes", &columns, |it| format!("{:.2}", it.size_ratio)),
    ]);
    println!();
    for case in &CASES[..3] {
        let count = meter::instructions(shell, &format!("compile-{case}"), COUNTED)?;
        println!("{case}: {:.0} instructions per small function", count / COUNTED as f64);
    }
    Ok(())
}
