//! [`Users`]: the instructions that use each value.

use std::iter;

use super::prelude::*;

/// A pass fills it as it goes backwards through a function, and so has all users of a value by the
/// time it comes to the definition. The lists are linked, which saves an allocation for each value.
#[derive(Default)]
pub(super) struct Users {
    latest: SecondaryMap<Value, Option<u32>>,
    /// Each use, with the position of the one before it of the same value.
    uses: Vec<(Inst, Option<u32>)>,
}

impl Users {
    pub fn add(&mut self, dfg: &ir::DataFlowGraph, user: Inst) {
        dfg.inst_values(user).for_each(|value| self.add_one(value, user));
    }

    pub fn add_one(&mut self, value: Value, user: Inst) {
        let before = self.latest[value].replace(self.uses.len() as u32);
        self.uses.push((user, before));
    }

    pub fn of(&self, value: Value) -> impl Iterator<Item = Inst> {
        let at = |position: Option<u32>| position.map(|it| self.uses[it as usize]);
        iter::successors(at(self.latest[value]), move |it| at(it.1)).map(|it| it.0)
    }
}
