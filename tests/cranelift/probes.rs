//! On random control-flow graphs, every probe counts what its block or call really did.

use std::borrow::Cow;
use std::collections::BTreeMap;

use probelf::cranelift::codegen::inline::{Inline, InlineCommand};
use probelf::cranelift::codegen::{Context, ir};
use probelf::cranelift::module::{FuncId, Linkage, Module};
use probelf::cranelift::{Numbering, ObjectModule};
use probelf::profile::Profile;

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
        let functions = program.clif().iter().map(|clif| parse(clif)).collect();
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
    fn check(&self, profile: &Profile, is_inlined: bool) -> f64 {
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
                    let callees = self.truth.calls.get(&(at, site)).into_iter().flatten();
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

    /// Links and runs the object, and leaves llvm-profgen's input in `counts`.
    fn run_under_callgrind(&self, object: Vec<u8>, options: &str) -> Sandbox {
        let sandbox = with_main(object);
        link(&sandbox, HOST, "gcc", &format!("{options} random_main.c random.o"));
        assert_eq!(count_instructions(&sandbox), self.result);
        sandbox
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

#[test]
#[ignore = "needs valgrind and LLVM; run `cargo xtask test`"]
fn llvm_profgen_gives_every_probe_its_true_count() {
    let ways: [(&[_], _, _); 3] = [
        (&[], true, "-pie"),
        (&[("opt_level", "none")], true, "-pie"),
        (&[("is_pic", "false")], false, "-no-pie"),
    ];
    for (seed, (settings, per_function_section, options)) in (1..).zip(ways) {
        let case = Case::new(seed, 25);
        let mut builder = builder(isa(HOST, settings), "random");
        builder.per_function_section(per_function_section);
        let mut module = ObjectModule::new(builder);
        case.define(&mut module);
        let sandbox = case.run_under_callgrind(module.finish().emit().unwrap(), options);
        let known = case.check(&sample_profile(&sandbox), false);
        println!("{known:.3} of {} blocks known with {settings:?}", case.truth.blocks.len());
        assert!(known > 0.8);
    }
}

#[test]
#[ignore = "needs valgrind and LLVM; run `cargo xtask test`"]
fn inlined_probes_add_up_to_the_true_counts() {
    let case = Case::new(4, 25);
    let mut module = host_module("random");
    case.define_inlined(&mut module);
    let profile = sample_profile(&case.run_under_callgrind(module.finish().emit().unwrap(), ""));
    let known = case.check(&profile, true);
    println!("{known:.3} of {} blocks known", case.truth.blocks.len());
    assert!(known > 0.7);

    let mut inlinees = profile.records().iter().flat_map(|record| record.inlinees());
    assert!(inlinees.any(|(_, inlinee)| inlinee.inlinees().next().is_some()));
}

#[test]
fn without_probes_the_code_is_that_of_cranelift_object() {
    let case = Case::new(5, 3);
    for architecture in ARCHITECTURES {
        let mut builder = builder(isa(architecture, &[]), "random");
        builder.probes(false);
        let expected = case.define(&mut reference_module(isa(architecture, &[]), "random"));
        assert!(case.define(&mut ObjectModule::new(builder)) == expected, "{architecture}");
    }
}

#[test]
#[ignore = "needs valgrind; run `cargo xtask test`"]
fn probes_cost_under_two_percent_in_executed_instructions() {
    let case = Case::new(6, 50);
    let (mut ours, mut theirs) =
        (host_module("random"), reference_module(isa(HOST, &[]), "random"));
    let sizes = [case.define(&mut ours), case.define(&mut theirs)].map(|code| code.concat().len());
    let objects = [ours.finish().emit().unwrap(), theirs.finish().emit().unwrap()];
    let [with, without] = objects.map(|object| {
        let counts = case.run_under_callgrind(object, "").read_text("counts");
        let ranges = counts.lines().filter(|line| !line.contains("->"));
        ranges.filter_map(|line| line.split_once(':')?.1.parse::<u64>().ok()).sum::<u64>()
    });
    println!("with and without probes: {with} and {without} instructions, {sizes:?} bytes");
    assert!(with.abs_diff(without) * 50 <= without);
}

#[test]
fn the_same_calls_give_the_same_bytes() {
    let case = Case::new(7, 2);
    let [first, second] = [(); 2].map(|()| {
        let mut module = host_module("random");
        case.define_inlined(&mut module);
        module.finish().emit().unwrap()
    });
    assert!(first == second);
}
