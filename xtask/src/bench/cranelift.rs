//! The Cranelift module against `cranelift-object`.

use std::time::Instant;

use anyhow::Result;
use probelf::cranelift::codegen::ir::{self, ExternalName, UserExternalName};
use probelf::cranelift::codegen::isa::{self, OwnedTargetIsa};
use probelf::cranelift::codegen::settings::{self, Configurable};
use probelf::cranelift::module::{Linkage, Module, default_libcall_names};
use probelf::cranelift::{ObjectBuilder, ObjectModule};

use super::setting::Bench;
use super::table::{print_table, row};

const FUNCTIONS: u32 = 10_000;
const ROUNDS: usize = 11;

/// Three blocks and a call, so four probes and a relocation.
const SMALL_FUNCTION: &str = "function %small(i64) -> i64 system_v {
    fn0 = colocated u0:0(i64) -> i64 system_v
block0(v0: i64):
    brif v0, block1, block2
block1:
    v1 = imul.i64 v0, v0
    v2 = call fn0(v1)
    return v2
block2:
    return v0
}";

#[derive(Clone, Copy)]
struct Times {
    define: f64,
    finish_and_write: f64,
    bytes: usize,
}

pub fn report(_: &Bench) -> Result<()> {
    let mut flags = settings::builder();
    flags.set("opt_level", "speed")?;
    flags.set("enable_verifier", "false")?;
    let isa =
        isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(settings::Flags::new(flags))?;
    let function = cranelift_reader::parse_functions(SMALL_FUNCTION)?.remove(0);

    // The cases take turns, so that noise hits all alike.
    let mut best = [[Times { define: f64::MAX, finish_and_write: f64::MAX, bytes: 0 }; 2]; 2];
    for _ in 0..ROUNDS {
        for (unwind_info, best) in [false, true].into_iter().zip(&mut best) {
            let times =
                [ours(&isa, unwind_info, &function)?, theirs(&isa, unwind_info, &function)?];
            for (best, times) in best.iter_mut().zip(times) {
                let finish_and_write = best.finish_and_write.min(times.finish_and_write);
                *best = Times { define: best.define.min(times.define), finish_and_write, ..times };
            }
        }
    }

    println!("{FUNCTIONS} functions, a section each: probelf with probes / cranelift-object\n");
    let ratio = |title, milliseconds: fn(&Times) -> f64| {
        row(title, &best, |times| {
            let [ours, theirs] = times.each_ref().map(|times| 1e3 * milliseconds(times));
            format!("{:.2} ({ours:.1} / {theirs:.1} ms)", ours / theirs)
        })
    };
    print_table(&[
        row("", &["without .eh_frame", "with .eh_frame"], ToString::to_string),
        ratio("finish and write", |times| times.finish_and_write),
        ratio("compile, finish and write", |times| times.define + times.finish_and_write),
        row("size", &best, |[ours, theirs]| {
            format!("{:.2}", ours.bytes as f64 / theirs.bytes as f64)
        }),
    ]);
    Ok(())
}

fn ours(isa: &OwnedTargetIsa, unwind_info: bool, function: &ir::Function) -> Result<Times> {
    let mut builder = ObjectBuilder::new(isa.clone(), "unit", default_libcall_names())?;
    builder.unwind_info(unwind_info);
    time(ObjectModule::new(builder), function, |module| Ok(module.finish().emit()?))
}

fn theirs(isa: &OwnedTargetIsa, unwind_info: bool, function: &ir::Function) -> Result<Times> {
    let mut builder =
        cranelift_object::ObjectBuilder::new(isa.clone(), "unit", default_libcall_names())?;
    builder.per_function_section(true).unwind_info(unwind_info);
    time(cranelift_object::ObjectModule::new(builder), function, |module| {
        Ok(module.finish().emit()?)
    })
}

/// Each function calls the one before it.
fn time<M: Module>(
    mut module: M,
    function: &ir::Function,
    finish: fn(M) -> Result<Vec<u8>>,
) -> Result<Times> {
    let mut context = module.make_context();
    let start = Instant::now();
    for number in 0..FUNCTIONS {
        let name = format!("_ZN7example6module8function{number}E");
        let id = module.declare_function(&name, Linkage::Export, &function.signature)?;
        module.clear_context(&mut context);
        context.func.clone_from(function);
        let callee = UserExternalName::new(0, number.saturating_sub(1));
        let callee = ExternalName::user(context.func.declare_imported_user_function(callee));
        context.func.dfg.ext_funcs[ir::FuncRef::from_u32(0)].name = callee;
        module.define_function(id, &mut context)?;
    }
    let (define, start) = (start.elapsed().as_secs_f64(), Instant::now());
    let object = finish(module)?;
    Ok(Times { define, finish_and_write: start.elapsed().as_secs_f64(), bytes: object.len() })
}
