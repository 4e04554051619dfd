//! The functions of a linked file in the order of their code, and which of them use which.
//!
//! GNU ld and gold put cold and start-up code ahead of the ordinary code. We call such code
//! *moved*, since it is no longer beside the rest of its input.

use std::ops::Range;

use object::elf;

use super::link::Linker;
use super::matcher::Matcher;
use crate::read::elf::{Budget, File};
use crate::read::probes::code::Candidate;
use crate::util::hash::{Map, Set};

pub(super) struct Layout {
    /// One for each address at which a symbol with a size starts; ascending.
    pub functions: Vec<Function>,
    /// Each use of a local function by another function, as their positions; sorted by user.
    pub uses: Vec<Use>,
    /// The addresses of the ordinary code.
    pub unmoved: Range<u64>,
}

pub(super) struct Function {
    pub symbol: Candidate,
    /// Whether any record has one of its names.
    pub has_record: bool,
    /// Its record, if that is sure.
    pub sure_record: Option<u32>,
    /// Whether it has several names, as after `--icf`. Functions of any input may then use it.
    pub is_shared: bool,
}

/// A call, a jump or the taking of an address.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Use {
    pub user: usize,
    pub used: usize,
    pub is_call: bool,
}

impl Layout {
    pub fn new(matcher: &Matcher) -> Self {
        let names: Set<_> = matcher.records.iter().map(|record| record.owner).collect();
        let sure: Map<_, _> = matcher.sure_records().map(|(at, it)| (it.address, at)).collect();
        let function = |&symbol: &Candidate| Function {
            symbol,
            has_record: names.contains(&symbol.guid),
            sure_record: sure.get(&symbol.address).copied(),
            is_shared: false,
        };
        let sized = matcher.code.candidates.iter().filter(|it| it.size > 0);
        let mut functions: Vec<_> = sized.map(function).collect();
        functions.sort_unstable_by_key(|it| (it.symbol.address, !it.has_record, it.symbol.symbol));
        functions.dedup_by(|other, kept| {
            let is_same = other.symbol.address == kept.symbol.address;
            kept.is_shared |= is_same;
            is_same
        });

        // The C runtime's code is the first in link order.
        let mut unmoved = matcher.text.main_section();
        let runtime = ["_start", "deregister_tm_clones"].map(|name| matcher.code.address_of(name));
        if matches!(matcher.link.linker, Linker::Gnu | Linker::Gold) && runtime[1].is_some() {
            unmoved.start = runtime.into_iter().flatten().min().unwrap_or(0).max(unmoved.start);
        }
        let mut this = Self { functions, uses: Vec::new(), unmoved };
        this.find_uses(matcher);
        this
    }

    fn find_uses(&mut self, matcher: &Matcher) {
        let locals = self.functions.iter().enumerate();
        let locals = locals.filter(|(_, it)| it.symbol.is_local && !it.is_shared);
        let locals: Map<_, _> = locals.map(|(at, it)| (it.symbol.address, at)).collect();
        for (user, Function { symbol, .. }) in self.functions.iter().enumerate() {
            // Overlapping symbols must not make us read the same code again and again.
            let next = self.functions.get(user + 1).map_or(u64::MAX, |it| it.symbol.address);
            for (target, is_call) in matcher.text.targets(symbol.address..symbol.end().min(next)) {
                let used = locals.get(&target).filter(|&&used| used != user);
                self.uses.extend(used.map(|&used| Use { user, used, is_call }));
            }
        }
        self.uses.sort_unstable();
        self.uses.dedup();
    }

    /// The position of the function that starts at the symbol's address.
    pub fn position(&self, symbol: &Candidate) -> Option<usize> {
        self.functions.binary_search_by_key(&symbol.address, |it| it.symbol.address).ok()
    }

    /// The functions just before and just after the one at this position.
    pub fn neighbours(&self, at: usize) -> impl Iterator<Item = &Function> {
        [at.wrapping_sub(1), at + 1].into_iter().filter_map(|at| self.functions.get(at))
    }

    pub fn uses_by(&self, user: usize) -> impl Iterator<Item = Use> {
        let first = self.uses.partition_point(|it| it.user < user);
        self.uses[first..].iter().copied().take_while(move |it| it.user == user)
    }

    /// The addresses of functions that are stored in variables, or in their dynamic relocations.
    pub fn pointers(&self, file: &File) -> Set<u64> {
        let addresses: Set<_> = self.functions.iter().map(|it| it.symbol.address).collect();
        let (mut found, mut budget) = (Set::default(), Budget::for_size(file.size()));
        for section in file.sections().flatten().filter(|it| it.has(elf::SHF_ALLOC)) {
            let is_relevant = section.has(elf::SHF_WRITE) || section.holds_relocations();
            let data = file.data(&section).unwrap_or_default();
            if is_relevant && budget.spend(data.len()).is_ok() {
                let words =
                    data.chunks_exact(file.pointer_size()).map(|word| file.byte_order().read(word));
                found.extend(words.filter(|word| addresses.contains(word)));
            }
        }
        found
    }

    pub fn is_moved(&self, symbol: &Candidate) -> bool {
        !self.unmoved.contains(&symbol.address)
    }
}
