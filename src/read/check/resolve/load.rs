//! Replays a link as one linker does it: which objects it loads, and which groups it discards.
//!
//! Every linker loads the plain objects, and those archive members that define a symbol that is
//! needed. They differ in the order, which decides the winners:
//!
//! - GNU ld and gold go through an archive when they reach it, as often as it helps, and never come
//!   back to it.
//! - lld remembers every member, and loads one the moment that something needs it.
//! - mold first settles which members it needs, and then takes all files in the order given.
//!
//! They also differ on a common symbol, such as C's `int table;` with `-fcommon`. GNU ld loads a member
//! that defines it as a strong variable, and mold one that has any real definition. lld and gold
//! load none.

use std::collections::BTreeSet;

use super::ids::{CopyId, NameId};
use super::inputs::{Global, Inputs};
use super::symbols::Clash;
use crate::read::check::Linker;

pub(super) struct Replay {
    pub linker: Linker,
    /// The loaded objects, in the order of loading.
    pub order: Vec<usize>,
    /// For each object.
    pub is_loaded: Vec<bool>,
    /// For each copy that is discarded, the one that is kept in its place.
    pub beaten_by: Vec<Option<CopyId>>,
}

impl Replay {
    pub fn of(inputs: &Inputs, linker: Linker) -> Self {
        if inputs.objects.iter().all(|object| object.archive.is_none()) {
            return Self::of_all(inputs, linker);
        }
        let (mut loader, root) = (Loader::new(inputs, linker), Root::of(inputs));
        match linker {
            Linker::Lld => loader.load_on_demand(root),
            Linker::Bfd | Linker::Gold => loader.load_in_one_pass(root),
            Linker::Mold => loader.load_all_at_once(root),
        }
        loader.replay
    }

    /// A link that loads every object and archive member, in the order given.
    pub fn of_all(inputs: &Inputs, linker: Linker) -> Self {
        let mut loader = Loader::new(inputs, linker);
        (0..inputs.objects.len()).for_each(|object| loader.claim_groups(object));
        loader.replay
    }

    /// Whether a section of `object` that is in the group `copy`, or in none, is in the output.
    pub fn keeps(&self, object: usize, copy: Option<CopyId>) -> bool {
        self.is_loaded[object] && copy.is_none_or(|copy| self.beaten_by[copy as usize].is_none())
    }
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    Needed,
    /// This archive member defines it, and is not loaded yet.
    Offered(u32),
    /// It has a definition that another can replace.
    Weak,
    /// It is a common symbol, for which GNU ld still looks for a variable.
    Common,
    Defined,
}

/// An archive member's definition.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    member: usize,
    name: NameId,
    is_strong_variable: bool,
}

impl Offer {
    fn is_wanted(self, states: &[State]) -> bool {
        let state = states[self.name.index()];
        state == State::Needed || (state == State::Common && self.is_strong_variable)
    }
}

/// What a link needs although none of the files that were given asks for it.
#[derive(Clone, Copy)]
enum Root {
    /// The C runtime, which comes before all of them, calls `main`.
    Main(NameId),
    /// Without that runtime, the linker itself looks for `_start`.
    Entry(NameId),
}

impl Root {
    fn of(inputs: &Inputs) -> Option<Self> {
        let definers = |name: &[u8]| {
            let name = inputs.names.find(name);
            inputs.globals.iter().filter(move |it| Some(it.name) == name && it.is_defined)
        };
        let is_plain = |it: &Global| inputs.objects[it.object as usize].archive.is_none();
        let has_runtime = !definers(b"_start").any(is_plain);
        let main = definers(b"main").next().filter(|_| has_runtime).map(|it| Self::Main(it.name));
        main.or_else(|| definers(b"_start").next().map(|it| Self::Entry(it.name)))
    }

    fn name(self) -> NameId {
        let (Self::Main(name) | Self::Entry(name)) = self;
        name
    }
}

struct Loader<'a> {
    inputs: &'a Inputs,
    replay: Replay,
    /// For each signature, the first copy that was loaded.
    winners: Vec<Option<CopyId>>,
    /// For each symbol's name.
    states: Vec<State>,
}

impl<'a> Loader<'a> {
    fn new(inputs: &'a Inputs, linker: Linker) -> Self {
        Self {
            inputs,
            replay: Replay {
                linker,
                order: Vec::new(),
                is_loaded: vec![false; inputs.objects.len()],
                beaten_by: vec![None; inputs.copies.len()],
            },
            winners: vec![None; inputs.names.len()],
            states: vec![State::Unseen; inputs.names.len()],
        }
    }

    fn definitions(&self, object: usize) -> impl Iterator<Item = &'a Global> + use<'a> {
        self.inputs.globals_of(object).iter().filter(|global| global.is_defined)
    }

    /// The names for which an object has an archive member loaded. A weak reference does not.
    fn needs(&self, object: usize) -> impl Iterator<Item = NameId> + use<'a> {
        let globals = self.inputs.globals_of(object).iter();
        globals.filter(|global| !global.is_defined && !global.is_weak).map(|global| global.name)
    }

    /// Loads an object's groups.
    fn claim_groups(&mut self, object: usize) {
        let Replay { linker, order, is_loaded, beaten_by } = &mut self.replay;
        order.push(object);
        is_loaded[object] = true;
        for position in self.inputs.objects[object].copies.clone() {
            let copy = &self.inputs.copies[position];
            if !copy.is_comdat {
                continue;
            }
            let winner = *self.winners[copy.key(*linker).index()].get_or_insert(position as u32);
            // mold gives a signature to a file, and so keeps all of that file's groups that have it.
            let is_shared = *linker == Linker::Mold
                && self.inputs.copies[winner as usize].object == copy.object;
            if winner as usize != position && !is_shared {
                beaten_by[position] = Some(winner);
            }
        }
    }

    fn load_on_demand(&mut self, root: Option<Root>) {
        if let Some(Root::Main(name)) = root {
            self.states[name.index()] = State::Needed;
        }
        for object in 0..self.inputs.objects.len() {
            let mut is_wanted = self.inputs.objects[object].archive.is_none();
            for global in self.definitions(object) {
                let state = &mut self.states[global.name.index()];
                is_wanted |= *state == State::Needed;
                if *state == State::Unseen {
                    *state = State::Offered(object as u32);
                }
            }
            if is_wanted {
                self.load_with_needs(object);
            }
        }
        if let Some(State::Offered(member)) = root.map(|it| self.states[it.name().index()]) {
            self.load_with_needs(member as usize);
        }
    }

    /// Loads an object as lld does, and at once each member that it needs and lld has seen.
    fn load_with_needs(&mut self, object: usize) {
        // Each entry is what a loaded object still needs, with the latest object on top.
        let (mut pending, mut next) = (Vec::new(), Some(object));
        loop {
            if let Some(object) = next.take() {
                self.claim_groups(object);
                for global in self.definitions(object) {
                    self.states[global.name.index()] = State::Defined;
                }
                pending.push(self.needs(object));
            }
            let Some(needs) = pending.last_mut() else { break };
            match needs.next().map(|name| &mut self.states[name.index()]) {
                Some(State::Offered(member)) => next = Some(*member as usize),
                Some(state @ State::Unseen) => *state = State::Needed,
                Some(_) => {}
                None => drop(pending.pop()),
            }
        }
    }

    fn load_in_one_pass(&mut self, root: Option<Root>) {
        if let Some(root) = root {
            self.states[root.name().index()] = State::Needed;
        }
        for objects in self.inputs.files.iter().filter(|objects| !objects.is_empty()) {
            match self.inputs.objects[objects.start].archive {
                Some(_) => self.search_archive(objects.clone()),
                None => drop(self.load_in_turn(objects.start)),
            }
        }
    }

    /// Loads members in their order, starting over until none is needed. A set of the members worth
    /// looking at stands in for the repeated passes, which could take quadratic time.
    fn search_archive(&mut self, members: std::ops::Range<usize>) {
        let offers_of = |member| {
            self.definitions(member).map(move |it| Offer {
                member,
                name: it.name,
                is_strong_variable: it.clash != Clash::Never && !it.is_function,
            })
        };
        let mut offers: Vec<_> = members.flat_map(offers_of).collect();
        let mut useful: BTreeSet<_> =
            offers.iter().copied().filter(|offer| offer.is_wanted(&self.states)).collect();
        offers.sort_unstable_by_key(|offer| offer.name);
        let mut cursor = None;
        while let Some(&offer) =
            cursor.and_then(|cursor| useful.range(cursor..).next()).or(useful.first())
        {
            useful.remove(&offer);
            cursor = Some(offer);
            if self.replay.is_loaded[offer.member] || !offer.is_wanted(&self.states) {
                continue;
            }
            for needed in self.load_in_turn(offer.member) {
                let rest = &offers[offers.partition_point(|offer| offer.name < needed)..];
                useful.extend(rest.iter().take_while(|offer| offer.name == needed));
            }
        }
    }

    /// Loads an object as GNU ld or gold does, and returns the names that it is the first to look for.
    fn load_in_turn(&mut self, object: usize) -> Vec<NameId> {
        self.claim_groups(object);
        let is_bfd = self.replay.linker == Linker::Bfd;
        let (mut needs, mut commons) = (Vec::from_iter(self.needs(object)), Vec::new());
        for global in self.definitions(object) {
            // gold looks further for what a discarded group defines. GNU ld gives up on it.
            if !is_bfd && !self.replay.keeps(object, global.copy) {
                needs.extend((!global.is_weak).then_some(global.name));
                continue;
            }
            let state = &mut self.states[global.name.index()];
            *state = match *state {
                _ if global.clash != Clash::Never => State::Defined,
                settled @ (State::Defined | State::Common) => settled,
                _ if global.is_common && is_bfd => {
                    commons.push(global.name);
                    State::Common
                }
                _ => State::Weak,
            };
        }
        needs.retain(|name| self.states[name.index()] == State::Unseen);
        needs.iter().for_each(|name| self.states[name.index()] = State::Needed);
        [needs, commons].concat()
    }

    fn load_all_at_once(&mut self, root: Option<Root>) {
        let objects = &self.inputs.objects;
        // Each name goes to its best definition: a real one, then one in a plain object, then a strong
        // one, then the first.
        let mut owners = vec![None; self.inputs.names.len()];
        for (position, object) in objects.iter().enumerate() {
            for global in self.definitions(position) {
                let rank = (global.is_common, object.archive.is_some(), global.is_weak, position);
                let owner = owners[global.name.index()].get_or_insert(rank);
                *owner = rank.min(*owner);
            }
        }
        let owner = |name: NameId| owners[name.index()];
        let mut is_wanted = vec![false; objects.len()];
        let mut pending: Vec<_> =
            (0..objects.len()).filter(|&at| objects[at].archive.is_none()).collect();
        pending.extend(root.and_then(|root| owner(root.name())).map(|(.., object)| object));
        while let Some(object) = pending.pop() {
            if !std::mem::replace(&mut is_wanted[object], true) {
                let commons = self.definitions(object).filter(|global| global.is_common);
                let real =
                    commons.filter_map(|it| owner(it.name)).filter(|(is_common, ..)| !is_common);
                let needed = self.needs(object).filter_map(owner);
                pending.extend(needed.chain(real).map(|(.., owner)| owner));
            }
        }
        (0..objects.len()).filter(|&at| is_wanted[at]).for_each(|at| self.claim_groups(at));
    }
}
