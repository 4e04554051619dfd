//! What the stages of the pipeline hand to each other, and what they all read.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::passes::BlockCounts;
use super::passes::hazards::Facts;
use super::passes::size;
use super::prelude::*;
use super::settings::Wishes;
use super::{Obstacle, Settings, Summary, host};
use crate::profile::StaleProfile;
use cranelift::ObjectModule;
use cranelift::flags::{self, EARLY_OPTIMIZATION, LOWERING_ONLY};
use cranelift::marks::Marks;
use cranelift::probes::ProbeSites;
use cranelift::sources::Numbered;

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
    /// As the front end built it, without its marks.
    pub original: ir::Function,
    pub numbered: Numbered,
    /// An estimate, in instructions.
    pub size: u64,
    pub evidence: Evidence,
    pub state: State,
}

/// What is known of whether a function runs.
pub(super) enum Evidence {
    Counted,
    Guessed,
    NeverRan,
    NotInProfile,
    Stale(StaleProfile),
}

pub(super) enum State {
    /// There is no reason so far to optimize it.
    Plain,
    /// There is a reason, but something stands in the way.
    LeftAlone(Obstacle),
    Warm(Box<Warm>),
}

/// A function that is to be optimized.
pub(super) struct Warm {
    /// It has been simplified, and its marks are in its debug tags.
    pub body: Body,
    pub facts: Facts,
    /// The names of the functions that each indirect call reached, and how often.
    pub targets: BTreeMap<Inst, Vec<(String, u64)>>,
    /// What has been done to it so far.
    pub summary: Summary,
}

impl Prepared {
    pub fn warm(&self) -> Option<&Warm> {
        match &self.state {
            State::Warm(warm) => Some(warm),
            State::Plain | State::LeftAlone(_) => None,
        }
    }

    pub fn set_state(&mut self, state: State) {
        self.state = state;
        self.size = self.warm().map_or(self.size, |warm| size::of_function(&warm.body.function));
    }

    /// Whether its counts mean something. Otherwise it is warm only for the sake of a function that
    /// is always inlined.
    pub fn runs(&self) -> bool {
        matches!(self.evidence, Evidence::Counted | Evidence::Guessed)
    }
}

/// A warm function, for all that compile it or a copy of it.
pub(super) struct Source {
    pub id: FuncId,
    pub original: ir::Function,
    /// Those of `original`.
    pub marks: Marks,
    pub warm: Box<Warm>,
    /// The bytes of stack that `original` compiles to, once someone has needed to know.
    pub plain_frame: OnceLock<u64>,
}

/// What stays the same while the pipeline runs.
pub(super) struct Setup<'a> {
    pub settings: &'a Settings,
    pub wishes: &'a Wishes,
    pub targets: Targets,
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
    /// The inner module, if it is probelf's.
    pub own: Option<&'a ObjectModule>,
    pub settings: &'a Settings,
    pub wishes: &'a Wishes,
    pub targets: &'a Targets,
}

impl<'a> Shared<'a> {
    pub fn new(module: &'a (impl Module + 'static), setup: &'a Setup) -> Self {
        let Setup { settings, wishes, targets } = setup;
        Self {
            declarations: module.declarations(),
            own: host::own(module),
            settings,
            wishes,
            targets,
        }
    }

    /// The name by which the profile knows this unit's local functions.
    pub fn unit_name(&self) -> &'a str {
        self.own.map_or(&self.settings.unit_name, |own| own.config.unit_name())
    }

    /// Compiles the function in `context` as the inner module would without the wrapper.
    pub fn compile_plainly(
        &self,
        context: &mut Context,
        marks: &Marks,
    ) -> ModuleResult<ProbeSites> {
        let control_plane = &mut ControlPlane::default();
        if let Some(own) = self.own {
            return own.generate_code(context, control_plane, marks);
        }
        context.compile(&*self.targets.whole, control_plane)?;
        Ok(ProbeSites::default())
    }

    /// Whether the wrapper hands over machine code, rather than a function to compile.
    pub fn generates_code(&self) -> bool {
        self.own.is_some() || self.settings.define_as_bytes
    }
}
