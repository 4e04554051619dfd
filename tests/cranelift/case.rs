//! A random program, the ways to compile it, and the check of its profile.

use std::borrow::Cow;
use std::collections::BTreeMap;

use probelf::cranelift::codegen::inline::{Inline, InlineCommand};
use probelf::cranelift::codegen::{Context, ir};
use probelf::cranelift::module::{FuncId, Linkage, Module};
use probelf::cranelift::{Numbering, ObjectModule};
use probelf::profile::{Profile, ProfileKind};

use crate::harness::*;
use crate::random::{Program, Truth};
use crate::support::Sandbox;

/// How often `random_main.c` calls `run`.
const ROUNDS: usize = 10;

pub struct Case {
    pub program: Program,
    pub functions: Vec<ir::Function>,
    pub truth: Truth,
    /// What the program prints.
    pub result: String,
}

impl Case {
    pub fn new(seed: u64, clusters: usize) -> Self {
        let program = Program::random(seed, clusters);
        let mut functions = Vec::from_iter(program.clif().iter().map(|clif| parse(clif)));
        // As after a profile, some blocks are out of line.
        for function in &mut functions {
            let cold = Vec::from_iter(function.layout.blocks().skip(2).step_by(5));
            cold.into_iter().for_each(|block| function.layout.set_cold(block));
        }
        let (result, truth) = program.interpret(ROUNDS);
        Self { program, functions, truth, result: format!("{result}\n") }
    }

    fn declare(&self, module: &mut impl Module) -> Vec<FuncId> {
        self.functions.iter().map(|function| declare(module, Linkage::Hidden, function)).collect()
    }

    /// Returns each function's code.
    pub fn define(&self, module: &mut impl Module) -> Vec<Vec<u8>> {
        let definitions = self.declare(module).into_iter().zip(self.functions.clone());
        let contexts = definitions.map(|(id, function)| define(module, id, function));
        contexts.map(|context| context.compiled_code().unwrap().code_buffer().to_vec()).collect()
    }

    /// Like [`define`](Self::define), but inlines about half of the direct calls, at any depth.
    pub fn define_inlined(&self, module: &mut ObjectModule) {
        let (ids, mut bodies) = (self.declare(module), self.functions.clone());
        for (&id, body) in ids.iter().zip(&mut bodies) {
            module.set_numbering(id, body, &Numbering::of(body)).unwrap();
        }
        let mut inliner = CoinToss { bodies: &bodies, random: fastrand::Rng::with_seed(7) };
        for (&id, body) in ids.iter().zip(&bodies) {
            let mut context = Context::for_function(body.clone());
            if Some(&id) != ids.last() {
                context.inline(&mut inliner).unwrap();
            }
            module.define_function(id, &mut context).unwrap();
        }
    }

    /// Checks every count that the profile has, and returns the share of the blocks that ran whose
    /// count it has. It must have that of every call that ran and was not inlined.
    pub fn check(&self, profile: &Profile, is_inlined: bool) -> f64 {
        let mut module = host_module("again");
        let mut known = 0;
        for (at, id) in self.declare(&mut module).into_iter().enumerate().take(self.program.0.len())
        {
            let (function, numbering) = (&self.functions[at], Numbering::of(&self.functions[at]));
            let counts = module.counts(id, &numbering, profile).unwrap().unwrap();
            let mut site = 0;
            for (position, block) in function.layout.blocks().enumerate() {
                let truth = self.truth.blocks.get(&(at, position)).copied().unwrap_or(0);
                let is_due =
                    truth > 0 && !is_inlined && self.program.0[at][position].must_have_code();
                if is_due || counts.block(block).is_some() {
                    assert_eq!(counts.block(block), Some(truth), "{block} of {function}");
                    known += usize::from(truth > 0);
                }

                let is_call = |&inst: &ir::Inst| function.dfg.insts[inst].opcode().is_call();
                for call in function.layout.block_insts(block).filter(is_call) {
                    let callees = self.truth.calls.get(&(at, site));
                    let callees = callees.filter(|_| profile.kind() == ProfileKind::Samples);
                    let callees = callees.into_iter().flatten();
                    let callees =
                        BTreeMap::from_iter(callees.map(|(at, &n)| (format!("f{at}"), n)));
                    if (truth > 0 && !is_inlined) || counts.call(call).is_some() {
                        let targets = counts.call_targets(call).into_iter();
                        let targets =
                            BTreeMap::from_iter(targets.map(|(name, n)| (name.into(), n)));
                        let found = (counts.call(call), targets);
                        assert_eq!(
                            found,
                            (Some(truth), callees),
                            "a call in {block} of {function}"
                        );
                    }
                    site += 1;
                }
            }
        }
        known as f64 / self.truth.blocks.len() as f64
    }
}

pub fn with_main(object: Vec<u8>) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.copy_program("cranelift/random_main.c");
    sandbox.write("random.o", object);
    sandbox
}

struct CoinToss<'a> {
    bodies: &'a [ir::Function],
    random: fastrand::Rng,
}

impl Inline for CoinToss<'_> {
    fn inline(
        &mut self,
        caller: &ir::Function,
        _: ir::Inst,
        _: ir::Opcode,
        callee: ir::FuncRef,
        _: &[ir::Value],
    ) -> InlineCommand<'_> {
        match caller.dfg.ext_funcs[callee].name {
            ir::ExternalName::User(name) if self.random.bool() => {
                let callee = &self.bodies[caller.params.user_named_funcs()[name].index as usize];
                InlineCommand::Inline { callee: Cow::Borrowed(callee), visit_callee: true }
            }
            _ => InlineCommand::KeepCall,
        }
    }
}
