//! Finds how much it is worth, at each point, that a variable is in a register.
//!
//! Its *worth* is the chance that it is read before the next call. That fades with the distance, since
//! something else could use the register meanwhile.

use super::BlockCounts;
use super::liveness::MOST_STEPS;
use super::prelude::*;
use super::variables::{Action, Variable, Variables};
use codegen::entity::{SparseMap, SparseMapValue};

/// What is left of a worth after each event.
const FADING: f32 = 0.995;
/// What is left after each number of events. `powi` may round differently from host to host.
static FADED: [f32; 1024] = {
    let (mut table, mut events) = ([1.0; 1024], 1);
    while events < table.len() {
        table[events] = table[events - 1] * FADING;
        events += 1;
    }
    table
};
/// An argument has to be moved to its register anyway, and a load does that nearly as well.
const ARGUMENT_WORTH: f32 = 0.25;
/// How many turns of a loop are looked ahead.
const ROUNDS: usize = 2;

/// When a variable is next read.
#[derive(Clone, Copy)]
pub(super) struct Need {
    pub variable: Variable,
    /// The event that reads it, or else the end of the block.
    event: usize,
    /// Its worth at that event.
    worth: f32,
    /// Whether a call in this block comes first.
    pub is_after_call: bool,
}

impl Need {
    fn new(variable: Variable, event: usize, worth: f32) -> Self {
        Self { variable, event, worth, is_after_call: false }
    }

    /// Its worth at an earlier event of its block.
    pub fn worth_at(self, event: usize) -> f32 {
        self.worth * FADED[(self.event - event).min(FADED.len() - 1)]
    }
}

impl SparseMapValue<Variable> for Need {
    fn key(&self) -> Variable {
        self.variable
    }
}

/// What it means for a variable to live across calls.
pub(super) struct Crossing {
    pub variable: Variable,
    /// How often it does.
    pub times: f32,
    /// How many loads that takes, if it is on the stack meanwhile.
    pub loads: f32,
}

impl SparseMapValue<Variable> for Crossing {
    fn key(&self) -> Variable {
        self.variable
    }
}

type Needs = SparseMap<Variable, Need>;

pub(super) struct Demand {
    /// For each block, the needs of the variables that are live into it.
    pub on_entry: SecondaryMap<Block, Vec<Need>>,
    /// For each event, the next need of its variable. `None` if that is dead.
    pub after: Vec<Option<Need>>,
    pub crossings: SparseMap<Variable, Crossing>,
    /// The most variables that are live at once.
    pub most_live: usize,
    steps_left: usize,
}

impl Demand {
    /// `None` if too many variables live across too many calls.
    pub fn find(counts: &BlockCounts, variables: &Variables) -> Option<Self> {
        let (mut on_entry, shape) = (SecondaryMap::<Block, Vec<Need>>::new(), variables.shape);
        for &block in &shape.blocks {
            let unknown = |&variable| Need::new(variable, variables.span(block).start, 0.0);
            on_entry[block].extend(variables.live_in[block].iter().map(unknown));
        }
        let after = vec![None; variables.events.len()];
        let mut demand =
            Self { on_entry, after, crossings: SparseMap::new(), most_live: 0, steps_left: 0 };
        let mut needs = Needs::new();
        for _ in 0..if shape.has_loop { ROUNDS } else { 1 } {
            demand.crossings.clear();
            demand.steps_left = MOST_STEPS * variables.events.len();
            for &block in shape.blocks.iter().rev() {
                demand.find_at_end(counts, variables, block, &mut needs);
                demand.walk_back(counts[block] as f32, variables, block, &mut needs)?;
            }
        }
        Some(demand)
    }

    fn find_at_end(
        &self,
        counts: &BlockCounts,
        variables: &Variables,
        block: Block,
        needs: &mut Needs,
    ) {
        needs.clear();
        let (ways_out, end) = (variables.shape.ways_out(block), variables.span(block).end);
        let total: f32 = ways_out.iter().map(|&to| counts.weight(to)).sum();
        for &to in ways_out {
            let (share, start) = (counts.weight(to) / total, variables.span(to).start);
            for need in &self.on_entry[to] {
                let so_far = needs.get(need.variable).map_or(0.0, |it| it.worth);
                needs.insert(Need::new(need.variable, end, so_far + share * need.worth_at(start)));
            }
        }
    }

    /// Takes `needs` from the end of a block, which runs `count` times, to its start.
    fn walk_back(
        &mut self,
        count: f32,
        variables: &Variables,
        block: Block,
        needs: &mut Needs,
    ) -> Option<()> {
        for event in variables.span(block).rev() {
            self.most_live = self.most_live.max(needs.len());
            self.after[event] = match variables.events[event].action {
                Action::Read(value) => needs.insert(Need::new(variables.of(value), event, 1.0)),
                Action::Pass(value) => {
                    needs.insert(Need::new(variables.of(value), event, ARGUMENT_WORTH))
                }
                Action::Write(value) | Action::Receive(value) | Action::Copy { to: value, .. } => {
                    needs.remove(variables.of(value))
                }
                Action::Call { preserves } => {
                    self.steps_left = self.steps_left.checked_sub(needs.len())?;
                    self.cross(event, if preserves { count } else { 0.0 }, needs);
                    None
                }
            };
        }
        // A parameter that nothing reads has no need.
        self.on_entry[block]
            .retain_mut(|need| needs.get(need.variable).map(|it| *need = *it).is_some());
        Some(())
    }

    /// Takes `needs` back across a call. A preserved register would help there `count` times.
    fn cross(&mut self, call: usize, count: f32, needs: &mut Needs) {
        for position in 0..needs.len() {
            let need @ Need { variable, .. } = needs.as_slice()[position];
            let (times, loads) =
                self.crossings.get(variable).map_or((0.0, 0.0), |it| (it.times, it.loads));
            let loads = loads + count * need.worth_at(call);
            self.crossings.insert(Crossing { variable, times: times + count, loads });
            needs.insert(Need { worth: 0.0, is_after_call: true, ..need });
        }
    }
}
