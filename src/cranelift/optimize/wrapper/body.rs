//! What the stages of the pipeline hand to each other, and what they all read.

use std::any::Any;
use std::collections::BTreeMap;

use super::Settings;
use super::codegen::ir::{self, Inst};
use super::codegen::isa::{OwnedTargetIsa, TargetIsa};
use super::module::{FuncId, Module, ModuleDeclarations, ModuleResult};
use super::root::ObjectModule;
use super::root::flags::{self, EARLY_OPTIMIZATION, LOWERING_ONLY};
use super::root::optimize::BlockCounts;
use super::root::sources::Numbered;
use crate::profile::StaleProfile;

/// A function and how often its blocks run.
#[derive(Clone)]
pub(super) struct Body {
    pub function: ir::Function,
    pub counts: BlockCounts,
}

/// A function once the profile has been looked at.
pub(super) struct Prepared {
    pub id: FuncId,
    pub wants_disassembly: bool,
    pub numbered: Numbered,
    /// An estimate, in instructions.
    pub size: u64,
    /// Whether the profile has counts that fit it.
    pub is_in_profile: bool,
    pub state: State,
}

pub(super) enum State {
    /// It is compiled as the front end built it.
    Plain(ir::Function, Reason),
    /// It ran, and so is optimized.
    Warm(Warm),
}

/// Why a function is not optimized.
pub(super) enum Reason {
    NotInProfile,
    NeverRan,
    Stale(StaleProfile),
    HiddenControlFlow,
}

pub(super) struct Warm {
    /// It has been optimized once, and its marks are in its debug tags.
    pub body: Body,
    /// The names of the functions that each indirect call reached, and how often.
    pub targets: BTreeMap<Inst, Vec<(String, u64)>>,
    pub threaded_jumps: usize,
}

impl Prepared {
    pub fn warm(&self) -> Option<&Warm> {
        match &self.state {
            State::Warm(warm) => Some(warm),
            State::Plain(..) => None,
        }
    }
}

/// The target, with the settings for each step.
pub(super) struct Targets {
    /// As the front end set it.
    pub whole: OwnedTargetIsa,
    pub early: OwnedTargetIsa,
    pub lowering: OwnedTargetIsa,
}

impl Targets {
    pub fn new(isa: &dyn TargetIsa) -> ModuleResult<Self> {
        Ok(Self {
            whole: flags::changed(isa, &[])?,
            early: flags::changed(isa, EARLY_OPTIMIZATION)?,
            lowering: flags::changed(isa, LOWERING_ONLY)?,
        })
    }
}

/// What the threads may read.
#[derive(Clone, Copy)]
pub(super) struct Shared<'a> {
    pub declarations: &'a ModuleDeclarations,
    /// The inner module if it is probelf's, which has probes and comdat groups.
    pub own: Option<&'a ObjectModule>,
    pub settings: &'a Settings,
    pub targets: &'a Targets,
}

impl<'a> Shared<'a> {
    pub fn new(
        module: &'a (impl Module + 'static),
        settings: &'a Settings,
        targets: &'a Targets,
    ) -> Self {
        let own = (module as &dyn Any).downcast_ref();
        Self { declarations: module.declarations(), own, settings, targets }
    }

    /// The name by which the profile knows this unit's local functions.
    pub fn unit_name(&self) -> &'a str {
        self.own.map_or(&self.settings.unit_name, |own| own.config.unit_name())
    }
}
