//! A unit of several functions, the ways to compile it, and made-up profiles of it.

use std::fmt::Write;

use probelf::cranelift::codegen::ir;
use probelf::cranelift::module::{FuncId, FuncOrDataId, Linkage, Module};
use probelf::cranelift::optimize::{OptimizingModule, Settings, Summary};
use probelf::cranelift::{Numbering, ObjectBuilder, ObjectModule};
use probelf::profile::Profile;

use crate::comdat::clean_up_table;
use crate::harness::*;
use crate::support::Sandbox;

/// Functions, of which `u0:N` is the one at position N. One without blocks is an import, and names
/// that start with `local_` or `weak_` give that linkage.
///
/// `u1:0`, `u1:1` and `u1:2` are the imports `first`, `second` and the thread-local `per_thread`.
pub struct Unit(pub Vec<ir::Function>);

pub fn name_of(function: &ir::Function) -> String {
    function.name.to_string()[1..].to_owned()
}

pub fn id_of(module: &impl Module, name: &str) -> FuncId {
    let Some(FuncOrDataId::Func(id)) = module.get_name(name) else { panic!("no {name}") };
    id
}

pub fn settings(change: impl FnOnce(&mut Settings)) -> Settings {
    let mut settings = Settings::default();
    settings.reorder_functions = true;
    change(&mut settings);
    settings
}

/// With these and no profile, the wrapper only compiles.
pub fn unguessed() -> Settings {
    settings(|it| it.guess_counts = false)
}

impl Unit {
    #[track_caller]
    pub fn parse(clif: &str) -> Self {
        Self(cranelift_reader::parse_functions(clif).unwrap_or_else(|it| panic!("{it}\n{clif}")))
    }

    pub fn bodies(&self) -> impl Iterator<Item = (FuncId, &ir::Function)> {
        let all = (0..).map(FuncId::from_u32).zip(&self.0);
        all.filter(|(_, function)| function.layout.entry_block().is_some())
    }

    pub fn declare(&self, module: &mut impl Module) {
        for function in &self.0 {
            let linkage = match name_of(function).split('_').next() {
                _ if function.layout.entry_block().is_none() => Linkage::Import,
                Some("local") => Linkage::Local,
                Some("weak") => Linkage::Preemptible,
                _ => Linkage::Export,
            };
            declare(module, linkage, function);
        }
        // The JIT refuses even to declare a thread-local.
        let mut globals = self.0.iter().flat_map(|function| function.global_values.values());
        let has_tls = globals.any(|it| matches!(it, ir::GlobalValueData::Symbol { tls: true, .. }));
        for name in ["first", "second"].into_iter().chain(has_tls.then_some("per_thread")) {
            module.declare_data(name, Linkage::Import, true, name == "per_thread").unwrap();
        }
    }

    pub fn define(&self, module: &mut impl Module) {
        self.declare(module);
        self.bodies().for_each(|(id, function)| _ = define(module, id, function.clone()));
    }

    /// A wrapper round `inner` that has been given every function.
    pub fn wrapped<M: Module + 'static>(
        &self,
        inner: M,
        profile: Option<&Profile>,
        mut settings: Settings,
    ) -> OptimizingModule<M> {
        settings.verify_passes = true;
        let mut module = OptimizingModule::new(inner).with_settings(settings);
        if let Some(profile) = profile {
            module = module.with_profile(profile.clone());
        }
        self.define(&mut module);
        module
    }

    /// The object, with an exception table for each function that has handlers.
    #[track_caller]
    pub fn compile(
        &self,
        builder: ObjectBuilder,
        profile: Option<&Profile>,
        settings: Settings,
    ) -> (Vec<u8>, Summary) {
        let mut module = self.wrapped(ObjectModule::new(builder), profile, settings);
        let personality = import(&mut module, "__gcc_personality_v0", "()");
        let finished = module.finish_with(|module, id, _, code| {
            if code.buffer.call_sites().any(|site| !site.exception_handlers.is_empty()) {
                module.define_exception_table(id, personality, &clean_up_table(code))?;
            }
            Ok(())
        });
        let (module, summary) = finished.unwrap_or_else(|error| panic!("{error:#?}"));
        (module.finish().emit().unwrap(), summary)
    }

    /// The object for this machine.
    #[track_caller]
    pub fn optimize(&self, profile: &Profile, settings: Settings) -> (Vec<u8>, Summary) {
        self.compile(builder(isa(HOST, &[]), "unit"), Some(profile), settings)
    }

    /// The text of a profile. `count` gets a function's name and a block's number, and `targets`
    /// gives what follows the count of an indirect call, such as `f:9 g:1`.
    pub fn profile_text(
        &self,
        mut count: impl FnMut(&str, u32) -> Option<u64>,
        mut targets: impl FnMut(FuncId) -> String,
    ) -> String {
        let mut text = String::new();
        for (id, function) in self.bodies() {
            let (name, numbering) = (name_of(function), Numbering::of(function));
            let mut lines = String::new();
            for block in function.layout.blocks() {
                let Some(count) = count(&name, block.as_u32()) else { continue };
                writeln!(lines, " {}: {count}", numbering.block(block).unwrap()).unwrap();
                for inst in function.layout.block_insts(block) {
                    let Some(index) = numbering.call(inst) else { continue };
                    let opcode = function.dfg.insts[inst].opcode().to_string();
                    let targets =
                        if opcode.ends_with("indirect") { targets(id) } else { "".into() };
                    writeln!(lines, "{}", format!(" {index}: {count} {targets}").trim_end())
                        .unwrap();
                }
            }
            if !lines.is_empty() {
                let hash = numbering.cfg_hash().0;
                writeln!(text, "{name}:1:1\n{lines} !CFGChecksum: {hash}").unwrap();
            }
        }
        text
    }

    pub fn profile(&self, count: impl FnMut(&str, u32) -> Option<u64>) -> Profile {
        Profile::parse(self.profile_text(count, |_| String::new())).unwrap()
    }

    /// A profile in which every block is hot.
    pub fn all_hot(&self) -> Profile {
        self.profile(|_, _| Some(1000))
    }
}

/// Links `object` after the C program `main`, and returns what that prints.
#[track_caller]
pub fn run_with_main(object: &[u8], main: &str) -> String {
    let sandbox = Sandbox::new();
    sandbox.write("unit.o", object);
    sandbox.write("main.c", format!("#include <stdio.h>\n{main}"));
    link(&sandbox, HOST, "gcc", "main.c unit.o");
    run(&sandbox, HOST)
}
