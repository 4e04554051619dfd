//! Shows that a comparison has met what it is meant to test.

use std::collections::BTreeMap;

use probelf::cranelift::optimize::{Pass, Snapshot, Summary};
use probelf::cranelift::{Counts, Numbering};
use probelf::profile::Profile;

use super::Line;
use crate::harness::host_module;
use crate::optimizer::unit::Unit;

/// How often each thing has happened.
#[derive(Debug, Default)]
pub struct Coverage(pub BTreeMap<&'static str, u64>);

impl Coverage {
    fn add(&mut self, name: &'static str, count: u64) {
        *self.0.entry(name).or_default() += count;
    }

    /// Counts what the runtime has seen.
    pub fn add_events(&mut self, line: &Line) {
        let events =
            ["caught", "escaped", "cleaned", "moved", "interposed", "called_back", "trapped"];
        events.into_iter().for_each(|name| self.add(name, line.count(name).unwrap()));
    }

    /// Counts the instructions that ran, of the features that the runtime does not see.
    pub fn add_instructions(&mut self, unit: &Unit, truth: &Profile) {
        let operations = ["tls_value", "atomic_rmw", "atomic_load.i128", "isplit", "vconst"];
        let words = [&operations[..], &["return_call", "sarg", "sret", "vmctx"]].concat();
        let mut module = host_module("unit");
        unit.declare(&mut module);
        for (id, function) in unit.bodies() {
            let numbering = Numbering::of(function);
            let counts = Counts::in_module(&module, "unit", id, &numbering, truth).unwrap();
            let Some(counts) = counts else { continue };
            let (layout, dfg) = (&function.layout, &function.dfg);
            let ran = layout.blocks().filter(|&block| counts.block(block) > Some(0));
            let mut text = String::new();
            for inst in ran.flat_map(|block| layout.block_insts(block)) {
                text += &dfg.display_inst(inst).to_string();
                text.extend(dfg.call_signature(inst).map(|it| dfg.signatures[it].to_string()));
            }
            words.iter().for_each(|word| self.add(word, text.matches(word).count() as u64));
        }
    }

    pub fn add_passes(&mut self, summary: &Summary) {
        self.add("inlining", summary.inlined_calls as u64);
        self.add("promotion", summary.promoted_calls as u64);
        self.add("threading", summary.threaded_jumps as u64);
        self.add("cases", summary.tested_cases as u64);
        self.add("order", summary.hot as u64);
    }

    /// Counts the functions that were changed by the passes for which a summary has no number.
    pub fn add_snapshots(&mut self, summary: &Summary) {
        use Pass::{Fusion, Layout, Loads, Parameters, Sinking, Spilling};
        for name in [Parameters, Loads, Fusion, Sinking, Spilling, Layout].map(Pass::name) {
            let changed = |it: &&[Snapshot]| it[1].after == name && it[0].body != it[1].body;
            self.add(name, summary.snapshots.windows(2).filter(changed).count() as u64);
        }
    }
}
