//! Follows the code with a limited set of registers, and decides what is in them.
//!
//! A variable is loaded when it is needed, and evicts the one that is worth the least. Where paths
//! join, it stays in a register if the paths that lack it are rare enough to load it. Those paths
//! include the ways round a loop, which come later, so the plan is made twice.

use super::demand::{Demand, Need};
use super::prelude::*;
use super::variables::{Action, Event, Variable, Variables};
use super::{BlockCounts, edit};

const ROUNDS: usize = 2;
/// The demand looks no further than the next call, but a preserved variable outlasts that. So it is
/// worth at least this much against others, and at a join.
const PRESERVED_WORTH: f32 = 0.001;
const PRESERVED_WORTH_AT_JOINS: f32 = 0.3;
/// If more than this share of the paths into a join lack a variable, it can as well be loaded after.
const MOST_LACKING: f32 = 0.9;

/// The position of a [`Stay`] in the plan.
pub(super) type StayId = usize;

/// A variable's time in a register, from one way of getting there. It becomes one value.
pub(super) struct Stay {
    pub variable: Variable,
    pub origin: Origin,
    /// How many blocks it lasts to the end of.
    pub blocks: u32,
    /// The stays at joins that it goes on as.
    pub onward: Vec<StayId>,
}

#[derive(Clone, Copy)]
pub(super) enum Origin {
    Written(Value),
    Received(Value),
    /// From another stay, or else from this value, which has no variable.
    Copied(Option<StayId>, Value),
    Loaded,
    Joined(Block),
}

/// Something that happens to a stay at an instruction.
#[derive(Clone, Copy)]
pub(super) struct Step {
    pub inst: Inst,
    /// The [weight](BlockCounts::weight) of its block.
    pub weight: f32,
    pub stay: StayId,
    pub what: What,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum What {
    Begins,
    /// The instruction reads it in place of this value.
    IsRead(Value),
    IsPassed(Value),
    IsEvicted,
    /// The jump gives it to the next parameter of its join.
    Joins,
}

#[derive(Default)]
pub(super) struct Plan {
    pub stays: Vec<Stay>,
    /// Those at one instruction are in the order in which they happen.
    pub steps: Vec<Step>,
    /// Pairs of stays of which the second may well take over the register of the first.
    pub successions: Vec<(StayId, StayId)>,
}

/// A variable in a register.
#[derive(Clone, Copy)]
struct Held {
    variable: Variable,
    stay: StayId,
    need: Option<Need>,
    /// Whether the instruction at hand reads or writes it, so that it cannot make room.
    is_operand: bool,
}

struct Planner<'a> {
    function: &'a ir::Function,
    counts: &'a BlockCounts,
    variables: &'a Variables<'a>,
    demand: &'a Demand,
    preserved: &'a EntitySet<Variable>,
    registers: usize,
    /// What each block ends with. For one that is still to come, it is from the round before.
    at_end: SecondaryMap<Block, Option<Vec<Held>>>,
    plan: Plan,
    /// The instruction at hand, and the weight of its block.
    here: (Inst, f32),
}

pub(super) fn make(
    function: &ir::Function,
    counts: &BlockCounts,
    variables: &Variables,
    demand: &Demand,
    preserved: &EntitySet<Variable>,
    registers: usize,
) -> Plan {
    let ((at_end, plan), here) = (Default::default(), (Inst::from_u32(0), 0.0));
    let mut planner =
        Planner { function, counts, variables, demand, preserved, registers, at_end, plan, here };
    let mut joins = Vec::new();
    for _ in 0..if variables.shape.has_loop { ROUNDS } else { 1 } {
        (planner.plan, joins) = Default::default();
        for &block in &variables.shape.blocks {
            let mut held = if variables.is_join(block) {
                planner.join(block)
            } else {
                planner.carry_over(block)
            };
            joins.extend(variables.is_join(block).then(|| (block, held.clone())));
            planner.walk(block, &mut held);
            planner.at_end[block] = Some(held);
        }
    }
    for (join, wanted) in joins {
        variables.shape.ways_in(join).iter().for_each(|&from| planner.reconcile(from, &wanted));
    }
    planner.plan
}

impl Planner<'_> {
    fn note(&mut self, stay: StayId, what: What) {
        let (inst, weight) = self.here;
        self.plan.steps.push(Step { inst, weight, stay, what });
    }

    fn begin(&mut self, variable: Variable, origin: Origin, need: Option<Need>) -> Held {
        let stay = self.plan.stays.len();
        self.plan.stays.push(Stay { variable, origin, blocks: 0, onward: Vec::new() });
        if !matches!(origin, Origin::Joined(_)) {
            self.note(stay, What::Begins);
        }
        Held { variable, stay, need, is_operand: matches!(origin, Origin::Written(_)) }
    }

    /// What is in registers at the start of a block with at most one way in.
    fn carry_over(&self, block: Block) -> Vec<Held> {
        let Some(&from) = self.variables.shape.ways_in(block).first() else { return Vec::new() };
        let held = self.at_end[from].as_deref().expect("it comes earlier");
        let kept = |&need: &Need| Some(Held { need: Some(need), ..*find(held, need.variable)? });
        self.demand.on_entry[block].iter().filter_map(kept).collect()
    }

    /// Decides what is in registers at the start of a join.
    fn join(&mut self, block: Block) -> Vec<Held> {
        let (ways_in, start) =
            (self.variables.shape.ways_in(block), self.variables.span(block).start);
        let total: f32 = ways_in.iter().map(|&from| self.counts.weight(from)).sum();
        let gain = |&need: &Need| {
            let lacks = |from: &&Block| {
                self.at_end[**from].as_ref().is_some_and(|held| find(held, need.variable).is_none())
            };
            let loads =
                ways_in.iter().filter(lacks).map(|&it| self.counts.weight(it)).sum::<f32>() / total;
            let is_preserved = self.preserved.contains(need.variable);
            let (worth, least) =
                (need.worth_at(start), if is_preserved { PRESERVED_WORTH_AT_JOINS } else { 0.0 });
            (loads <= worth.clamp(least, MOST_LACKING)).then_some((worth - loads, need))
        };
        let mut wanted = Vec::from_iter(self.demand.on_entry[block].iter().filter_map(gain));
        wanted.sort_by(|a, b| b.0.total_cmp(&a.0));
        let best = wanted.into_iter().take(self.registers);
        best.map(|(_, need)| self.begin(need.variable, Origin::Joined(block), Some(need))).collect()
    }

    /// Takes what is in registers from the start of a block to its end.
    fn walk(&mut self, block: Block, held: &mut Vec<Held>) {
        let variables = self.variables;
        // What the instruction at hand has read.
        let mut read = Vec::<(Value, StayId)>::new();
        for event in variables.span(block) {
            let Event { inst, action } = variables.events[event];
            if event == variables.span(block).start || self.here.0 != inst {
                self.here = (inst, self.counts.weight(block));
                read.clear();
                held.iter_mut().for_each(|it| it.is_operand = false);
                // What a call is going to evict anyway would only be in the way of its arguments.
                self.evict(held, |need, is_preserved| need.is_after_call && !is_preserved);
            }
            match action {
                Action::Read(value) => {
                    read.push((value, self.read(held, event, value, What::IsRead)))
                }
                Action::Pass(value) => {
                    read.push((value, self.read(held, event, value, What::IsPassed)))
                }
                Action::Call { preserves } => {
                    self.evict(held, |_, is_preserved| !(preserves && is_preserved))
                }
                Action::Write(value) => {
                    let heirlooms = self.ending_operands(held, event);
                    held.iter_mut()
                        .filter(|it| read.iter().any(|read| read.1 == it.stay))
                        .for_each(|it| it.is_operand = false);
                    self.evict(held, |_, _| false);
                    self.make_room(held, event);
                    let stay = self.write(held, event, value, Origin::Written(value));
                    self.plan.successions.extend(heirlooms.into_iter().map(|it| (it, stay)));
                }
                Action::Receive(value) => {
                    _ = self.write(held, event, value, Origin::Received(value))
                }
                Action::Copy { from, to } => {
                    let source = read.iter().find(|it| it.0 == from).map(|it| it.1);
                    let stay = self.write(held, event, to, Origin::Copied(source, from));
                    self.plan.successions.extend(source.map(|it| (it, stay)));
                }
            }
        }
        held.retain(|it| it.need.is_some());
        held.iter().for_each(|it| self.plan.stays[it.stay].blocks += 1);
    }

    fn read(
        &mut self,
        held: &mut Vec<Held>,
        event: usize,
        value: Value,
        how: fn(Value) -> What,
    ) -> StayId {
        let variable = self.variables.of(value);
        let position = held.iter().position(|it| it.variable == variable).unwrap_or_else(|| {
            self.make_room(held, event);
            held.push(self.begin(variable, Origin::Loaded, None));
            held.len() - 1
        });
        (held[position].need, held[position].is_operand) = (self.demand.after[event], true);
        self.note(held[position].stay, how(value));
        held[position].stay
    }

    fn write(
        &mut self,
        held: &mut Vec<Held>,
        event: usize,
        value: Value,
        origin: Origin,
    ) -> StayId {
        held.retain(|it| it.need.is_some());
        let new = self.begin(self.variables.of(value), origin, self.demand.after[event]);
        held.push(new);
        new.stay
    }

    /// The operands of the instruction at hand whose registers its result may get.
    fn ending_operands(&self, held: &[Held], event: usize) -> Vec<StayId> {
        let opcode = self.function.dfg.insts[self.here.0].opcode();
        let is_alias = matches!(opcode, Opcode::Ireduce | Opcode::Bitcast | Opcode::Uextend);
        // Most instructions overwrite an operand, but `mov` and `lea` can write any register.
        let is_anywhere = opcode.can_load() || opcode == Opcode::Iadd;
        let ends = |it: &&Held| is_alias || it.need.is_none_or(|need| need.worth_at(event) == 0.0);
        let operands = held.iter().filter(|it| it.is_operand && !is_anywhere);
        operands.filter(ends).map(|it| it.stay).collect()
    }

    /// Drops the dead variables, and evicts those that `must_go`, given their need and whether they
    /// are preserved.
    fn evict(&mut self, held: &mut Vec<Held>, must_go: impl Fn(Need, bool) -> bool) {
        held.retain(|it| {
            let Some(need) = it.need else { return false };
            let goes = must_go(need, self.preserved.contains(it.variable));
            if goes {
                self.note(it.stay, What::IsEvicted);
            }
            !goes
        });
    }

    fn make_room(&mut self, held: &mut Vec<Held>, event: usize) {
        while held.len() >= self.registers {
            let worth = |(position, it): (usize, &Held)| {
                let least =
                    if self.preserved.contains(it.variable) { PRESERVED_WORTH } else { 0.0 };
                Some((it.need.filter(|_| !it.is_operand)?.worth_at(event).max(least), position))
            };
            let victims = held.iter().enumerate().filter_map(worth);
            let Some((_, victim)) = victims.min_by(|a, b| a.0.total_cmp(&b.0)) else { return };
            self.note(held.swap_remove(victim).stay, What::IsEvicted);
        }
    }

    /// Brings the registers at the jump that ends `from` to what its join wants.
    fn reconcile(&mut self, from: Block, wanted: &[Held]) {
        self.here = (edit::terminator(self.function, from), self.counts.weight(from));
        let mut held = self.at_end[from].take().expect("a jump has one target");
        self.evict(&mut held, |need, _| find(wanted, need.variable).is_none());
        for &Held { variable, stay: joined, .. } in wanted {
            let own = find(&held, variable).copied();
            let stay = own.unwrap_or_else(|| self.begin(variable, Origin::Loaded, None)).stay;
            self.plan.stays[stay].onward.push(joined);
            self.note(stay, What::Joins);
        }
    }
}

fn find(held: &[Held], variable: Variable) -> Option<&Held> {
    held.iter().find(|it| it.variable == variable)
}
