//! The plain build of a unit, and the optimized ones that must do the same.

use fastrand::Rng;
use probelf::cranelift::ObjectModule;
use probelf::cranelift::codegen::Context;
use probelf::cranelift::codegen::cursor::{Cursor, FuncCursor};
use probelf::cranelift::codegen::ir::InstBuilder;
use probelf::cranelift::module::Module;
use probelf::cranelift::optimize::{FinishError, Pass, Settings, Summary, Treatment};
use probelf::profile::Profile;

use super::tables::Tables;
use crate::harness::*;
use crate::optimizer::generated::{eager, random_profile};
use crate::optimizer::unit::{Unit, settings};

/// One way to optimize a unit. Each is named for its profile.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Variant {
    True,
    /// The true profile from before an edit, with the default settings.
    Stale,
    /// Some functions also get a treatment at random.
    Random,
    /// No profile.
    Guessed,
    /// Random counts of up to 64 bits, with one pass left out.
    Huge,
}

impl Variant {
    /// Whether the optimizer may change the order of the functions.
    pub fn reorders(self) -> bool {
        matches!(self, Self::Guessed | Self::Huge)
    }

    fn profile(self, unit: &Unit, truth: &Profile, random: &mut Rng) -> Option<Profile> {
        match self {
            Self::True | Self::Stale => Some(truth.clone()),
            Self::Random => Some(random_profile(unit, random.u64(..), 16)),
            Self::Huge => Some(random_profile(unit, random.u64(..), 64)),
            Self::Guessed => None,
        }
    }

    fn settings(self, random: &mut Rng) -> Settings {
        let mut chosen = match self {
            Self::True | Self::Random => eager(),
            Self::Stale => Settings::default(),
            Self::Guessed => settings(|it| it.growth_percent = 60),
            Self::Huge => settings(|it| it.skipped.extend(random.choice(Pass::ALL))),
        };
        (chosen.verify_passes, chosen.reorder_functions) = (true, self.reorders());
        chosen
    }
}

/// What the plain build of a unit and the optimized ones have in common.
#[derive(Clone, Copy)]
pub struct Build {
    pub architecture: &'static str,
    /// Cranelift's `opt_level`.
    pub level: &'static str,
    /// Whether to try the huge variant too, and to take snapshots of the true one after each pass.
    pub is_thorough: bool,
}

impl Build {
    fn module(self, verifies: &str) -> ObjectModule {
        let mut flags = vec![("opt_level", self.level), ("enable_verifier", verifies)];
        flags.push(("enable_multi_ret_implicit_sret", "true"));
        if self.architecture == HOST {
            let needed = ["enable_llvm_abi_extensions", "has_cmpxchg16b", "has_ssse3", "has_sse41"];
            flags.extend(needed.map(|flag| (flag, "true")));
        }
        ObjectModule::new(builder(isa(self.architecture, &flags), "unit"))
    }

    /// The object that a front end gets without the wrapper.
    pub fn plain(self, unit: &Unit) -> Vec<u8> {
        let (mut module, mut tables) = (self.module("true"), Tables::default());
        unit.declare(&mut module);
        for (id, function) in unit.bodies() {
            let mut context = Context::for_function(function.clone());
            let defined = module.define_function(id, &mut context);
            defined.unwrap_or_else(|error| panic!("plain {}: {error:?}", function.name));
            tables.add(&mut module, id, context.compiled_code().unwrap()).unwrap();
        }
        tables.finish(module, unit)
    }

    pub fn variants(self) -> impl Iterator<Item = Variant> {
        let usual = [Variant::True, Variant::Stale, Variant::Random, Variant::Guessed];
        usual.into_iter().chain(self.is_thorough.then_some(Variant::Huge))
    }

    pub fn optimized(
        self,
        unit: &Unit,
        variant: Variant,
        truth: &Profile,
        random: &mut Rng,
    ) -> Result<(Vec<u8>, Summary), FinishError> {
        // `verify_passes` runs the verifier. Cranelift need not also do so between its own passes.
        let inner = self.module("false");
        let profile = variant.profile(unit, truth, random);
        let mut module = unit.wrapped(inner, profile.as_ref(), variant.settings(random));
        for (id, _) in unit.bodies() {
            match (variant, random.u8(..10)) {
                (Variant::True, _) if self.is_thorough => module.dump_passes(id),
                (Variant::Random, 0) => module.set_treatment(id, Treatment::NeverInline),
                (Variant::Random, 1) => module.set_treatment(id, Treatment::LeaveAlone),
                (Variant::Random, 2 | 3) => module.set_treatment(id, Treatment::AlwaysInline),
                _ => {}
            }
        }
        let mut tables = Tables::default();
        let (module, summary) =
            module.finish_with(|module, id, _, code| tables.add(module, id, code))?;
        Ok((tables.finish(module, unit), summary))
    }
}

/// The unit after an edit that changes the control flow of a third of its functions, and nothing
/// that they do.
pub fn edited(unit: &Unit, random: &mut Rng) -> Unit {
    let mut functions = unit.0.clone();
    for function in functions.iter_mut().skip(random.usize(..3)).step_by(3) {
        let Some(entry) = function.layout.entry_block() else { continue };
        let (rest, first) = (function.dfg.make_block(), function.layout.first_inst(entry).unwrap());
        function.layout.split_block(rest, first);
        FuncCursor::new(function).at_bottom(entry).ins().jump(rest, &[]);
    }
    Unit(functions)
}
