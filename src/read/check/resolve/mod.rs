//! Works out which copy of each group a link keeps, and what then fails or vanishes.
//!
//! Of the COMDAT groups that share a signature, a linker keeps the first that it loads and discards
//! the others whole. It never compares them. That is safe only if all copies offer the same symbols
//! and the rest of the link reaches them through those symbols alone. Otherwise the outcome depends
//! on the order of the files, on which archive members are loaded, and on the linker.
//!
//! For example, `a.o` and `b.o` each have a group `foo`, but only the copy in `b.o` also defines
//! `bar`, which `b.o` calls:
//!
//! ```text
//! link      kept      discarded   outcome
//! a.o b.o   a.o's     b.o's       `bar` is lost, so the link fails: a *failure*
//! b.o a.o   b.o's     a.o's       it links, but only in this order: a *hazard*
//! ```
//!
//! The work has three steps:
//!
//! 1. `inputs` keeps what matters of each object, since the files themselves are not kept.
//!    `symbols` and `bounds` know the symbols that linkers treat specially.
//! 2. `load` replays the link for one linker: which objects it takes, and which groups it drops.
//! 3. `failures` reports as errors what goes wrong in those replays. `hazards` then warns of what
//!    would go wrong in another order. `flaws` decides which findings about invalid ELF are errors.
//!
//! `odr` compares the variables of the copies. If the link really ran, `witness` holds what its output
//! shows, and only that linker is replayed. `explain` shows the same replays for the copies of one group.

mod bounds;
mod explain;
mod failures;
mod flaws;
mod harm;
mod hazards;
mod ids;
mod inputs;
mod load;
mod odr;
mod symbols;
mod witness;

pub use explain::Explanation;
pub(super) use explain::Watch;
pub(super) use harm::{Harm, When};
pub(super) use inputs::{Inputs, Tie, TieKind};
use load::Replay;
pub(super) use odr::Variables;
pub(super) use witness::Witness;

use super::{Finding, Level, Linker, Rule};

impl Inputs {
    fn replays(&self) -> Vec<Replay> {
        self.linkers().iter().map(|&linker| Replay::of(self, linker)).collect()
    }

    pub fn finish(&self, variables: &Variables, findings: &mut Vec<Finding>) {
        let replays = self.replays();
        self.excuse_unused(&replays, findings);
        flaws::judge(self, findings);
        let failures = failures::Failures::of(self, &replays);
        failures.report(self, findings);
        hazards::report(self, &failures, findings);

        let is_no_link = self.has_only_archives();
        let is_loaded = |object: usize| is_no_link || replays.iter().any(|it| it.is_loaded[object]);
        variables.report(self, &Vec::from_iter((0..self.objects.len()).map(is_loaded)), findings);
    }

    /// What linkers reject does not fail this link if they never get to see it: in an archive member
    /// that they do not load, or in a copy that they discard. Archives given without any object are
    /// no link, so nothing in them is excused.
    fn excuse_unused(&self, replays: &[Replay], findings: &mut [Finding]) {
        if self.has_only_archives() {
            return;
        }
        for (position, object) in self.objects.iter().enumerate() {
            for at in object.findings.clone() {
                let (finding, copy) = (&mut findings[at], self.confined.get(&at).copied());
                let is_hit = |replay: &Replay| {
                    // mold reads the groups of every member before it chooses any.
                    let reads_all =
                        replay.linker == Linker::Mold && finding.rule == Rule::RejectedGroup;
                    finding.linkers.contains(&replay.linker)
                        && (reads_all || replay.keeps(position, copy))
                };
                if !finding.linkers.is_empty() && !replays.iter().any(is_hit) {
                    finding.level = Level::Warning;
                }
            }
        }
    }
}
