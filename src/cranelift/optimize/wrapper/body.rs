//! What the stages of the pipeline hand to each other.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use super::passes::BlockCounts;
use super::passes::hazards::Facts;
use super::prelude::*;
use super::summary::{Obstacle, Summary};
use crate::format::probe::CfgHash;
use crate::profile::StaleProfile;
use cranelift::counts::Flow;
use cranelift::locations::Locations;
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
    /// Whether its counts say how often it runs. Otherwise they serve only its own passes.
    pub runs: bool,
    pub state: State,
    /// What `original` compiles to, if at all, once someone has needed to know its frame.
    pub plain_code: OnceLock<Option<Box<Code>>>,
}

/// What the profile says of a function.
pub(super) enum Evidence {
    Counted(Box<Measured>),
    NeverRan,
    NotInProfile,
    Stale(StaleProfile),
}

/// What the profile says of a function that ran.
pub(super) struct Measured {
    pub flow: Flow,
    pub seems_sampled: bool,
    /// The names of the functions that each indirect call reached, and how often.
    pub targets: BTreeMap<Inst, Vec<(String, u64)>>,
}

/// What the profile tells of the module as a whole.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coverage {
    Nothing,
    Sampled,
    Exact,
}

impl Coverage {
    pub fn of(functions: &[Prepared]) -> Self {
        let measured = || functions.iter().filter_map(Prepared::measured);
        match measured().count() {
            0 => Self::Nothing,
            // A function that exits or unwinds seems sampled, and one without a branch never does.
            all if measured().filter(|it| it.seems_sampled).count() * 4 > all => Self::Sampled,
            _ => Self::Exact,
        }
    }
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
    /// Its exact counts, if those of `body` have been raised by a guess.
    pub exact_counts: Option<BlockCounts>,
    pub facts: Facts,
    /// The bytes that its plain frame surely has beyond its slots.
    pub least_for_calls: u64,
    /// What has been done to it so far.
    pub summary: Summary,
}

impl Warm {
    /// How often a call is made, without what a guess has added to exact counts.
    pub fn real_count(&self, call: Inst) -> u64 {
        self.exact_counts.as_ref().unwrap_or(&self.body.counts).of(&self.body.function, call)
    }
}

impl Prepared {
    pub fn warm(&self) -> Option<&Warm> {
        match &self.state {
            State::Warm(warm) => Some(warm),
            State::Plain | State::LeftAlone(_) => None,
        }
    }

    /// [`warm`](Self::warm), for a function that the plan optimizes or copies.
    pub fn planned(&self) -> &Warm {
        self.warm().expect("the plan has only warm functions")
    }

    pub fn measured(&self) -> Option<&Measured> {
        match &self.evidence {
            Evidence::Counted(measured) => Some(measured),
            _ => None,
        }
    }
}

/// A compiled function.
#[derive(Clone)]
pub(super) struct Code {
    pub hash: CfgHash,
    pub function: ir::Function,
    pub machine_code: CompiledCode,
    pub probes: ProbeSites,
    pub locations: Locations,
}

/// What the inner module is given of a function.
#[expect(clippy::large_enum_variant, reason = "a module's functions are all of one variant")]
pub(super) enum Output {
    Code(Code),
    Body { function: ir::Function, wants_disassembly: bool },
}

/// Makes `function` all that `context` holds.
pub(super) fn put_function(context: &mut Context, function: ir::Function, wants_disassembly: bool) {
    context.clear();
    context.func = function;
    context.set_disasm(wants_disassembly);
}

pub(super) fn take_function(context: &mut Context) -> ir::Function {
    std::mem::replace(&mut context.func, ir::Function::new())
}
