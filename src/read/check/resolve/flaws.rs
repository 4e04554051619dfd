//! Decides whether a layout that is not valid ELF harms this link.
//!
//! Linkers put up with most such layouts most of the time. So in a link, the finding is an error only
//! if the replay of some linker meets one of the conditions under which it goes wrong.

use super::failures::Failures;
use super::harm::{Flaw, When};
use super::ids::CopyId;
use super::inputs::Inputs;
use super::load::Replay;
use crate::read::check::{Finding, Level, Linker};
use crate::util::hash::Set;

/// Sets the level and the linkers of each finding about invalid ELF. An object by itself could go into
/// any link, so its findings stay errors.
pub(super) fn judge(inputs: &Inputs, findings: &mut [Finding]) {
    if inputs.flaws.is_empty() || (inputs.objects.len() < 2 && inputs.witness.is_none()) {
        return;
    }
    let replay = if inputs.has_only_archives() { Replay::of_all } else { Replay::of };
    let replays: Vec<_> = inputs.linkers().iter().map(|&linker| replay(inputs, linker)).collect();
    let blamed = Failures::of(inputs, &replays).blamed(inputs);
    let outcomes: Vec<_> = replays.iter().map(|it| Outcome::of(inputs, it, &blamed)).collect();
    for flaw in &inputs.flaws {
        let harmed = outcomes.iter().filter(|outcome| outcome.suffers_from(flaw));
        let finding = &mut findings[flaw.finding];
        finding.linkers = harmed.map(|outcome| outcome.replay.linker).collect();
        finding.level = if finding.linkers.is_empty() { Level::Warning } else { Level::Error };
    }
}

/// What one linker makes of the files.
struct Outcome<'a> {
    inputs: &'a Inputs,
    replay: &'a Replay,
    blamed: &'a Set<(CopyId, Linker)>,
    /// The copies that beat another.
    winners: Set<CopyId>,
    /// For each name, its definitions that are kept.
    definitions: Vec<Definitions>,
}

#[derive(Clone, Copy, Default)]
struct Definitions {
    all: u32,
    strong: u32,
}

impl<'a> Outcome<'a> {
    fn of(inputs: &'a Inputs, replay: &'a Replay, blamed: &'a Set<(CopyId, Linker)>) -> Self {
        let mut definitions = vec![Definitions::default(); inputs.names.len()];
        for global in &inputs.globals {
            if global.is_defined && replay.keeps(global.object as usize, global.copy) {
                let Definitions { all, strong } = &mut definitions[global.name.index()];
                *all += 1;
                *strong += u32::from(!global.is_weak);
            }
        }
        let winners = replay.beaten_by.iter().flatten().copied().collect();
        Self { inputs, replay, blamed, winners, definitions }
    }

    fn suffers_from(&self, flaw: &Flaw) -> bool {
        let mut harms = flaw.harms.iter().filter(|harm| harm.0.contains(&self.replay.linker));
        harms.any(|harm| self.meets(flaw.object, &harm.1))
    }

    fn meets(&self, object: usize, when: &When) -> bool {
        let Self { inputs, replay, .. } = self;
        let copy = |group: u32| inputs.copy_of(object, group);
        let keeps = |group: Option<u32>| replay.keeps(object, group.map(copy));
        let discards = |group: u32| replay.beaten_by[copy(group) as usize].is_some();
        let is_irreplaceable = |&symbol: &u32| {
            let global = &inputs.globals[symbol as usize];
            self.definitions[global.name.index()].all
                == u32::from(replay.keeps(object, global.copy))
        };
        let clashes = |&symbol: &u32| {
            let global = &inputs.globals[symbol as usize];
            !global.is_weak && self.definitions[global.name.index()].strong > 1
        };
        match *when {
            When::Given => true,
            When::Loaded => keeps(None),
            When::Kept(group) => keeps(Some(group)),
            When::Discarded(group) => discards(group),
            When::Alone(group) => keeps(Some(group)) && !self.winners.contains(&copy(group)),
            When::Parted { dropped, kept } => discards(dropped) && keeps(kept),
            When::Lost { dropped, kept, ref symbols } => {
                discards(dropped) && keeps(kept) && symbols.iter().any(is_irreplaceable)
            }
            When::Clashing(ref symbols) => keeps(None) && symbols.iter().any(clashes),
            When::Blamed(group) => self.blamed.contains(&(copy(group), replay.linker)),
        }
    }
}
