//! `define_functions` does on any number of threads what `define_function` does on one.

#![allow(clippy::result_large_err, reason = "the error type is Cranelift's")]

use std::num::NonZeroUsize;

use probelf::cranelift::module::{Linkage, Module, ModuleError};
use probelf::cranelift::{ObjectModule, codegen::ir};

use crate::harness::*;
use crate::random::Program;

fn threads(count: usize) -> NonZeroUsize {
    count.try_into().unwrap()
}

/// Without a number of threads, the functions are defined one by one.
fn compile(
    bodies: &[ir::Function],
    [probes, counters]: [bool; 2],
    count: Option<usize>,
) -> Vec<u8> {
    let mut builder = builder(isa(HOST, &[]), "unit");
    builder.probes(probes).counters(counters);
    let mut module = ObjectModule::new(builder);
    let ids = Vec::from_iter(bodies.iter().map(|body| declare(&mut module, Linkage::Export, body)));
    if let Some(count) = count {
        let defined = module.define_functions(&ids, threads(count), |id, context| {
            context.func.clone_from(&bodies[id.as_u32() as usize]);
            Ok(())
        });
        defined.unwrap();
    } else {
        ids.iter().zip(bodies).for_each(|(&id, body)| _ = define(&mut module, id, body.clone()));
    }
    module.finish().emit().unwrap()
}

#[test]
fn the_bytes_are_those_of_defining_one_by_one() {
    let bodies = Vec::from_iter(Program::random(1, 2).clif().iter().map(|clif| parse(clif)));
    for options in [[true, false], [false, false], [true, true]] {
        let expected = compile(&bodies, options, None);
        for count in [1, 2, 5] {
            assert!(compile(&bodies, options, Some(count)) == expected, "{options:?}, {count}");
        }
    }
}

#[test]
fn the_first_failure_is_reported_and_ends_the_defining() {
    let body = parse("function %f() system_v { block0: return }");
    for count in [1, 3] {
        let mut module = host_module("unit");
        let ids = ["a", "b", "c", "d"]
            .map(|name| module.declare_function(name, Linkage::Export, &body.signature).unwrap());
        let error = module.define_functions(&ids, threads(count), |id, context| {
            context.func.clone_from(&body);
            if [ids[1], ids[3]].contains(&id) {
                return Err(ModuleError::Undeclared(id.to_string()));
            }
            Ok(())
        });
        assert!(matches!(error, Err(ModuleError::Undeclared(id)) if id == ids[1].to_string()));
        assert!(module.define_function_bytes(ids[0], 1, &[0], &[]).is_err());
        module.define_function_bytes(ids[2], 1, &[0], &[]).unwrap();
    }
}
