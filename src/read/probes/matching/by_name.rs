//! Decides the records whose name leaves no choice, and deals with code that has several names.
//!
//! A name that no symbol has is dead. A name with one record and one symbol is placed, if the
//! record fits. Every other name is left to the later steps, as a set of [`Namesakes`].

use super::matcher::{Matcher, Namesakes};
use crate::read::probes::Reason;
use crate::read::probes::record::{Basis, Fate};
use crate::util::hash::Set;

impl Matcher<'_> {
    /// Settles each name that has no symbol, or one symbol and one record. Returns the others.
    pub(super) fn settle_by_name(&mut self) -> Vec<Namesakes> {
        let open = (0..).zip(&*self.records).filter(|(_, record)| record.fate == Fate::Open);
        let mut open: Vec<_> = open.map(|(at, record)| (record.owner, at)).collect();
        open.sort_unstable();
        let mut shared = Vec::new();
        for of_name in open.chunk_by(|a, b| a.0 == b.0) {
            let (name, first) = of_name[0];
            let records = of_name.iter().map(|it| it.1);
            let symbols = self.code.named(name);
            let symbols = symbols.start as u32..symbols.end as u32;
            match (records.len(), symbols.len()) {
                (_, 0) => records.for_each(|record| self.discard(record, Reason::Dead)),
                (1, 1) if self.fits(first, symbols.start) => {
                    self.place(first, symbols.start, Basis::Sure)
                }
                (1, 1) => self.discard(first, Reason::Misfit),
                _ => shared
                    .push(Namesakes { records: records.collect(), symbols: symbols.collect() }),
            }
        }
        shared
    }

    /// Where a name has more symbols than records, leaves out those that are only further names for
    /// some code. Symbol versions make such names, and so does lld when it folds functions.
    pub(super) fn drop_aliases(&self, shared: &mut [Namesakes]) {
        let mut taken: Option<Set<_>> = None;
        for Namesakes { records, symbols } in shared {
            if symbols.len() > records.len() {
                let mut seen = Set::default();
                symbols.sort_by_key(|&at| self.symbol(at).is_versioned);
                symbols.retain(|&at| seen.insert(self.symbol(at).place()));
                symbols.sort_unstable();
            }
            // `api@V0` is often an alias of `old_api`, which has a record of its own. Some linkers
            // leave the version out of the symbol table, so any exported symbol may be one.
            let may_be_alias = |at: u32| self.symbol(at).is_versioned || !self.symbol(at).is_local;
            if symbols.len() > records.len() && symbols.iter().any(|&at| may_be_alias(at)) {
                let taken = taken
                    .get_or_insert_with(|| self.sure_records().map(|it| it.1.place()).collect());
                let mut rest = symbols.clone();
                rest.retain(|&at| !may_be_alias(at) || !taken.contains(&self.symbol(at).place()));
                if rest.len() >= records.len() {
                    *symbols = rest;
                }
            }
        }
    }

    /// Keeps only the first of the records that were placed at one address. When gold and mold fold
    /// identical functions into one, they keep the symbols and probes of them all.
    pub(super) fn discard_folded(&mut self) {
        let mut taken = Set::default();
        for record in self.records.iter_mut() {
            if let Fate::Placed(symbol) = record.fate {
                let symbol = &self.code.candidates[symbol as usize];
                if symbol.size > 0 && !taken.insert(symbol.place()) {
                    record.fate = Fate::Discarded(Reason::Folded);
                }
            }
        }
    }
}
