//! Replays a link as one linker does it: which objects it loads, and which groups it discards.
//!
//! Every linker loads the plain objects, and those archive members that define a symbol that is
//! needed. They differ in the order, which decides the winners:
//!
//! - GNU ld and gold go through an archive when they reach it, as often as it helps, and never come
//!   back to it.
//! - lld remembers every member, and loads one the moment that something needs it.
//! - mold first settles which members it needs, and then takes all files in the order given.

use std::collections::BTreeSet;

use super::ids::{CopyId, NameId};
use super::inputs::{Global, Inputs};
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
        let mut loader = Loader::new(inputs, linker);
        match linker {
            Linker::Lld => loader.load_on_demand(),
            Linker::Bfd | Linker::Gold => loader.load_in_one_pass(),
            Linker::Mold => loader.load_all_at_once(),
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
    Defined,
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

    fn load_on_demand(&mut self) {
        for object in 0..self.inputs.objects.len() {
            let mut is_wanted = self.inputs.objects[object].archive.is_none();
            for global in self.definitions(object) {
                let state = &mut self.states[global.name.index()];
                is_wanted |= *state == State::Needed;
                if *state == State::Unseen {
                    *state = State::Offered(object as u32);
                }
            }
            // Each entry is what a loaded object still needs, with the latest object on top.
            let mut pending = Vec::new();
            let mut next = is_wanted.then_some(object);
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
    }

    fn load_in_one_pass(&mut self) {
        let mut start = 0;
        for files in self.inputs.objects.chunk_by(|a, b| a.archive == b.archive) {
            let objects = start..start + files.len();
            start = objects.end;
            match files[0].archive {
                Some(_) => self.search_archive(objects),
                None => objects.for_each(|object| drop(self.load_in_turn(object))),
            }
        }
    }

    /// Loads members in their order, starting over until none is needed. A set of the members worth
    /// looking at stands in for the repeated passes, which could take quadratic time.
    fn search_archive(&mut self, members: std::ops::Range<usize>) {
        let offers_of = |member| self.definitions(member).map(move |it| (it.name, member));
        let mut offers: Vec<_> = members.clone().flat_map(offers_of).collect();
        let is_needed = |states: &[State], name: NameId| states[name.index()] == State::Needed;
        let useful = offers.iter().filter(|offer| is_needed(&self.states, offer.0));
        let mut useful: BTreeSet<_> = useful.map(|&(name, member)| (member, name)).collect();
        offers.sort_unstable();
        let mut cursor = None;
        while let Some(&(member, name)) =
            cursor.and_then(|cursor| useful.range(cursor..).next()).or(useful.first())
        {
            useful.remove(&(member, name));
            cursor = Some((member, name));
            if self.replay.is_loaded[member] || !is_needed(&self.states, name) {
                continue;
            }
            for needed in self.load_in_turn(member) {
                let rest = &offers[offers.partition_point(|offer| offer.0 < needed)..];
                let offered = rest.iter().take_while(|offer| offer.0 == needed);
                useful.extend(offered.map(|&(name, member)| (member, name)));
            }
        }
    }

    /// Loads an object as GNU ld or gold does, and returns the names that it is the first to need.
    fn load_in_turn(&mut self, object: usize) -> Vec<NameId> {
        self.claim_groups(object);
        let mut needs: Vec<_> = self.needs(object).collect();
        for global in self.definitions(object) {
            // gold looks further for what a discarded group defines. GNU ld gives up on it.
            if self.replay.linker == Linker::Bfd || self.replay.keeps(object, global.copy) {
                self.states[global.name.index()] = State::Defined;
            } else if !global.is_weak {
                needs.push(global.name);
            }
        }
        needs.retain(|name| self.states[name.index()] == State::Unseen);
        needs.iter().for_each(|name| self.states[name.index()] = State::Needed);
        needs
    }

    fn load_all_at_once(&mut self) {
        let objects = &self.inputs.objects;
        // Each name goes to its best definition: in a plain object, then strong, then the first.
        let mut owners = vec![None; self.inputs.names.len()];
        for (position, object) in objects.iter().enumerate() {
            for global in self.definitions(position) {
                let rank = (object.archive.is_some(), global.is_weak, position);
                let owner = owners[global.name.index()].get_or_insert(rank);
                *owner = rank.min(*owner);
            }
        }
        let mut is_wanted: Vec<_> = objects.iter().map(|it| it.archive.is_none()).collect();
        let mut pending: Vec<_> = (0..objects.len()).filter(|&object| is_wanted[object]).collect();
        while let Some(object) = pending.pop() {
            for (.., owner) in self.needs(object).filter_map(|name| owners[name.index()]) {
                if !std::mem::replace(&mut is_wanted[owner], true) {
                    pending.push(owner);
                }
            }
        }
        (0..objects.len()).filter(|&at| is_wanted[at]).for_each(|at| self.claim_groups(at));
    }
}
