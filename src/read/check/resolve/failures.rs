//! What goes wrong when the files are linked in the order given.

use super::ids::{CopyId, NameId};
use super::inputs::{Global, Inputs, TieKind};
use super::load::Replay;
use super::symbols::Clash;
use crate::read::check::{Finding, Linker, Rule};
use crate::util::hash::{Map, Set};

/// Symbols are given by their positions in [`Inputs::globals`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
enum Failure {
    /// `user` needs a symbol whose definition, `lost`, is discarded. If `passed_over` is given, that
    /// one is kept, but the linker does not fall back on it.
    Lost { lost: u32, winner: CopyId, user: u32, passed_over: Option<u32> },
    /// The `__start_` or `__stop_` symbol of a discarded section is needed.
    LostBound(LostBound),
    /// `lost` is discarded in favour of `kept`, and just one of the two is thread-local.
    ThreadLocalOnce { lost: u32, kept: u32, winner: CopyId },
    /// Neither definition is weak, and both are kept.
    Duplicate { second: u32, first: u32 },
    /// A group is discarded in favour of one with another signature.
    Collision { loser: CopyId, winner: CopyId },
    /// The group that the tie at this position depends on is discarded.
    BrokenTie { tie: usize, winner: CopyId },
    /// The unwind entry of the tie at this position leads to `winner`, another object's definition.
    StrayEntry { tie: usize, winner: u32 },
}

/// A `__start_` or `__stop_` symbol that is needed, though all its sections are discarded.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct LostBound {
    /// A position in [`Inputs::globals`].
    user: u32,
    section: NameId,
    /// The first group that has such a section, and the copy that is kept in its place.
    loser: CopyId,
    winner: CopyId,
}

/// Each failure, with the linkers that it happens with.
#[derive(Default)]
pub(super) struct Failures {
    linkers: Map<Failure, Vec<Linker>>,
    /// The symbols that an error is about.
    pub names: Set<NameId>,
    /// The ties that an error is about.
    pub ties: Set<usize>,
    /// The groups that collide.
    pub copies: Set<CopyId>,
    /// The definitions that are discarded with no other to take their place.
    pub vanished: Set<u32>,
}

/// The definitions of one name in a replay.
#[derive(Clone, Copy, Default)]
struct Resolution {
    /// The best of those that are kept: the first strong one, or else the first.
    kept: Option<u32>,
    /// The best of all, kept or not.
    best: Option<u32>,
    /// The first of those that are kept and can clash with another.
    exclusive: Option<u32>,
}

impl Failures {
    pub fn of(inputs: &Inputs, replays: &[Replay]) -> Self {
        let mut this = Self::default();
        for replay in replays {
            let resolutions = this.resolve(inputs, replay);
            this.find_stray_entries(inputs, replay, &resolutions);
            if replay.beaten_by.iter().any(Option::is_some) {
                this.find_lost_symbols(inputs, replay, &resolutions);
                if !inputs.is_known_to_link() {
                    this.find_thread_local_mismatches(inputs, replay, &resolutions);
                }
                this.find_collisions(inputs, replay, &resolutions);
                this.find_broken_ties(inputs, replay);
            }
        }
        this.linkers.sort_unstable_keys();
        this
    }

    fn add(&mut self, failure: Failure, replay: &Replay) {
        self.linkers.entry(failure).or_default().push(replay.linker);
    }

    /// Finds each name's definitions, and the duplicates among them.
    fn resolve(&mut self, inputs: &Inputs, replay: &Replay) -> Vec<Resolution> {
        let mut resolutions = vec![Resolution::default(); inputs.names.len()];
        let at = |position: u32| &inputs.globals[position as usize];
        let loaded = replay.order.iter().flat_map(|&object| inputs.objects[object].globals.clone());
        for position in loaded.map(|position| position as u32).filter(|&it| at(it).is_defined) {
            let global = at(position);
            let Resolution { kept, best, exclusive } = &mut resolutions[global.name.index()];
            let beats = |old: Option<u32>| old.is_none_or(|old| at(old).is_weak && !global.is_weak);
            if beats(*best) {
                *best = Some(position);
            }
            if !replay.keeps(global.object as usize, global.copy) {
                continue;
            }
            if beats(*kept) {
                *kept = Some(position);
            }
            if global.clash == Clash::Never {
                continue;
            }
            let first = *exclusive.get_or_insert(position);
            if first != position
                && clash_through_groups(inputs, [at(first), global], replay.linker)
                && !inputs.is_known_to_link()
            {
                self.add(Failure::Duplicate { second: position, first }, replay);
                self.names.insert(global.name);
            }
        }
        resolutions
    }

    fn find_lost_symbols(&mut self, inputs: &Inputs, replay: &Replay, resolutions: &[Resolution]) {
        let winner_over =
            |lost: u32| replay.beaten_by[inputs.globals[lost as usize].copy? as usize];
        let mut reported = Set::default();
        for used in inputs.uses.iter().filter(|used| !used.is_dropped) {
            let user = &inputs.globals[used.global as usize];
            let Resolution { kept, best: Some(lost), .. } = resolutions[user.name.index()] else {
                continue;
            };
            // lld chooses among the definitions before it looks at which are discarded.
            if let Some(winner) = winner_over(lost)
                && (kept.is_none() || replay.linker == Linker::Lld)
                && replay.keeps(user.object as usize, used.from)
                && (user.is_defined || !user.is_weak)
                && reported.insert(user.name)
                && !inputs.is_supplied(user.name)
            {
                let user_object = user.object;
                self.add(
                    Failure::Lost { lost, winner, user: user_object, passed_over: kept },
                    replay,
                );
                self.names.insert(user.name);
            }
        }
        let is_defined =
            |name: NameId| resolutions[name.index()].kept.is_some() || inputs.is_supplied(name);
        for bound in lost_bounds(inputs, replay, is_defined) {
            self.add(Failure::LostBound(bound), replay);
        }
        self.vanished
            .extend(resolutions.iter().filter(|it| it.kept.is_none()).flat_map(|it| it.best));
    }

    /// Linkers compare the types of a discarded definition and of the one that they keep.
    fn find_thread_local_mismatches(
        &mut self,
        inputs: &Inputs,
        replay: &Replay,
        resolutions: &[Resolution],
    ) {
        for (lost, global) in (0..).zip(&inputs.globals) {
            if let Some(winner) = global.copy.and_then(|copy| replay.beaten_by[copy as usize])
                && let Some(kept) = resolutions[global.name.index()].kept
                && inputs.globals[kept as usize].is_thread_local != global.is_thread_local
                && match replay.linker {
                    Linker::Bfd | Linker::Gold => true,
                    Linker::Lld => global.has_type && !global.is_thread_local,
                    _ => false,
                }
            {
                self.add(Failure::ThreadLocalOnce { lost, kept, winner }, replay);
                self.names.insert(global.name);
            }
        }
    }

    /// A collision is harmless if other groups happen to supply all that the loser has.
    fn find_collisions(&mut self, inputs: &Inputs, replay: &Replay, resolutions: &[Resolution]) {
        // For each copy that defines any symbol, whether all of them are kept.
        let mut is_replaced = vec![None; inputs.copies.len()];
        for global in &inputs.globals {
            if let Some(copy) = global.copy {
                *is_replaced[copy as usize].get_or_insert(true) &=
                    resolutions[global.name.index()].kept.is_some();
            }
        }
        for ((loser, copy), winner) in (0..).zip(&inputs.copies).zip(&replay.beaten_by) {
            if let Some(winner) = *winner
                && inputs.copies[winner as usize].signature != copy.signature
                && !is_replaced[loser as usize].unwrap_or(copy.is_empty)
            {
                self.add(Failure::Collision { loser, winner }, replay);
                self.copies.extend([loser, winner]);
            }
        }
    }

    fn find_broken_ties(&mut self, inputs: &Inputs, replay: &Replay) {
        for (position, (object, tie)) in inputs.ties.iter().enumerate() {
            let is_minded = match tie.kind {
                TieKind::Reference => true,
                TieKind::DroppedReference => false,
                TieKind::UnloadedReference => matches!(replay.linker, Linker::Bfd | Linker::Gold),
                TieKind::EscapedMember => replay.linker == Linker::Bfd,
                TieKind::LinkOrder | TieKind::HandlerReference => replay.linker == Linker::Lld,
                TieKind::UnwindEntry(_) => matches!(replay.linker, Linker::Lld | Linker::Bfd),
            };
            if let Some(winner) = replay.beaten_by[inputs.copy_of(*object, tie.to) as usize]
                && is_minded
                && replay.keeps(*object, tie.from.map(|from| inputs.copy_of(*object, from)))
            {
                self.add(Failure::BrokenTie { tie: position, winner }, replay);
                self.ties.insert(position);
            }
        }
    }

    fn find_stray_entries(&mut self, inputs: &Inputs, replay: &Replay, resolutions: &[Resolution]) {
        for (position, (object, tie)) in inputs.ties.iter().enumerate() {
            let TieKind::UnwindEntry(own) = tie.kind else { continue };
            let global = &inputs.globals[own as usize];
            if let Some(winner) = resolutions[global.name.index()].kept.filter(|&kept| kept != own)
                && replay.keeps(*object, global.copy)
            {
                self.add(Failure::StrayEntry { tie: position, winner }, replay);
                self.ties.insert(position);
            }
        }
    }

    /// The groups that have a part in a failure, each with the linker that it happens with.
    pub fn blamed(&self, inputs: &Inputs) -> Set<(CopyId, Linker)> {
        let home = |symbol: u32| inputs.globals[symbol as usize].copy;
        let mut blamed = Set::default();
        for (failure, linkers) in &self.linkers {
            let copies = match *failure {
                Failure::Lost { lost, winner, .. }
                | Failure::ThreadLocalOnce { lost, winner, .. } => [home(lost), Some(winner)],
                Failure::LostBound(bound) => [Some(bound.loser), Some(bound.winner)],
                Failure::Duplicate { second, first } => [home(second), home(first)],
                Failure::Collision { loser, winner } => [Some(loser), Some(winner)],
                Failure::BrokenTie { tie, winner } => {
                    let (object, tie) = &inputs.ties[tie];
                    [Some(inputs.copy_of(*object, tie.to)), Some(winner)]
                }
                Failure::StrayEntry { .. } => continue,
            };
            for copy in copies.into_iter().flatten() {
                blamed.extend(linkers.iter().map(|&linker| (copy, linker)));
            }
        }
        blamed
    }

    pub fn report(&self, inputs: &Inputs, findings: &mut Vec<Finding>) {
        let finding = |(failure, linkers): (&Failure, &Vec<Linker>)| Finding {
            linkers: linkers.clone(),
            ..failure.finding(inputs)
        };
        findings.extend(self.linkers.iter().map(finding));
    }
}

/// The bounds that kept code needs in vain, once for each name of a section. `is_defined` says
/// whether the link has an ordinary definition of a name.
fn lost_bounds(
    inputs: &Inputs,
    replay: &Replay,
    is_defined: impl Fn(NameId) -> bool,
) -> Vec<LostBound> {
    let mut first_users = Map::default();
    for used in inputs.uses.iter().filter(|used| !used.is_dropped) {
        let Some(&section) = inputs.bounds.wanted.get(&used.global) else { continue };
        let user = &inputs.globals[used.global as usize];
        if replay.keeps(user.object as usize, used.from) && !is_defined(user.name) {
            first_users.entry(section).or_insert(used.global);
        }
    }
    let lost = |(section, user)| {
        let places = inputs.bounds.sections.get(&section)?;
        if places.iter().any(|&(object, copy)| replay.keeps(object as usize, copy)) {
            return None;
        }
        let mut copies = places.iter().filter_map(|&(_, copy)| copy);
        copies.find_map(|loser| {
            Some(LostBound { user, section, loser, winner: replay.beaten_by[loser as usize]? })
        })
    };
    first_users.into_iter().filter_map(lost).collect()
}

/// Two plain definitions clash too, but that has nothing to do with groups.
fn clash_through_groups(inputs: &Inputs, [a, b]: [&Global; 2], linker: Linker) -> bool {
    let signature = |it: &Global| it.copy.map(|copy| inputs.copies[copy as usize].signature);
    (a.copy.is_some() || b.copy.is_some())
        && !a.clash.merges_with(signature(b), linker)
        && !b.clash.merges_with(signature(a), linker)
}

impl Failure {
    fn finding(self, inputs: &Inputs) -> Finding {
        let file = |object: u32| &inputs.objects[object as usize].name;
        let group =
            |copy: Option<CopyId>| copy.map_or("no group".to_owned(), |it| inputs.shown(it));
        let symbol = |rule, position: u32, problem: &dyn std::fmt::Display| {
            let global = &inputs.globals[position as usize];
            let culprit = format_args!("symbol {}", inputs.names.quoted(global.name));
            let problem = format_args!("is defined in {}, {problem}", group(global.copy));
            Finding::new(rule, file(global.object), culprit, problem)
        };
        match self {
            Self::Lost { lost, winner, user, passed_over } => {
                let why = match passed_over.map(|kept| &inputs.globals[kept as usize]) {
                    None => "that copy lacks it".to_owned(),
                    Some(kept) => format!("it hides the definition in {}", file(kept.object)),
                };
                let (winner, user) = (inputs.file_of(winner), file(user));
                let problem =
                    format_args!("which loses to the copy in {winner}; {why}, and {user} needs it");
                symbol(Rule::DiscardedDefinition, lost, &problem)
            }
            Self::LostBound(LostBound { user, section, loser, winner }) => {
                let user = &inputs.globals[user as usize];
                let culprit = format_args!("section {}", inputs.names.quoted(section));
                let problem = format_args!(
                    "is in {}, which loses to the copy in {}; that copy lacks it, and {} needs {}",
                    inputs.shown(loser),
                    inputs.file_of(winner),
                    file(user.object),
                    inputs.names.quoted(user.name)
                );
                Finding::new(Rule::DiscardedDefinition, inputs.file_of(loser), culprit, problem)
            }
            Self::ThreadLocalOnce { lost, kept, winner } => {
                let kept = &inputs.globals[kept as usize];
                let problem = format_args!(
                    "which loses to the copy in {}; it is thread-local in {} only",
                    inputs.file_of(winner),
                    file(
                        if kept.is_thread_local { kept } else { &inputs.globals[lost as usize] }
                            .object
                    )
                );
                symbol(Rule::DiscardedDefinition, lost, &problem)
            }
            Self::Duplicate { second, first } => {
                let first = &inputs.globals[first as usize];
                let (home, file) = (group(first.copy), file(first.object));
                let problem = format_args!("and again in {home} of {file}; neither is weak");
                symbol(Rule::DuplicateDefinition, second, &problem)
            }
            Self::Collision { loser, winner } => {
                let problem = format_args!(
                    "is taken for a copy of {} in {}, as neither signature symbol has a name",
                    inputs.shown(winner),
                    inputs.file_of(winner)
                );
                let file = inputs.file_of(loser);
                Finding::new(Rule::SignatureCollision, file, inputs.shown(loser), problem)
            }
            Self::StrayEntry { tie, winner } => {
                let Finding { file: own, culprit, problem, .. } = &inputs.ties[tie].1.warning;
                let winner = file(inputs.globals[winner as usize].object);
                let problem = format_args!("{problem}, and the definition in {winner} wins");
                Finding::new(Rule::DuplicateUnwindEntry, own, culprit, problem)
            }
            Self::BrokenTie { tie, winner } => {
                let tie = &inputs.ties[tie].1;
                let rule = match tie.kind {
                    TieKind::UnwindEntry(_) => Rule::DuplicateUnwindEntry,
                    TieKind::EscapedMember => Rule::DuplicateDefinition,
                    _ => Rule::DiscardedReference,
                };
                let Finding { file, culprit, problem, .. } = &tie.warning;
                let winner = inputs.file_of(winner);
                let problem =
                    format_args!("{problem}, and that group loses to the copy in {winner}");
                Finding::new(rule, file, culprit, problem)
            }
        }
    }
}
