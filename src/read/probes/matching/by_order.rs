//! Decides the namesakes that `by_fit` left open, by the order of the file where that is believed.
//!
//! This is the last step, so every record leaves it placed or discarded. Which order applies is up
//! to `in_object` in an object, to `one_symbol` if there is only one symbol, and else to `trust`.

use super::evidence::Evidence;
use super::in_order::{Outcome, Pairing};
use super::matcher::{Matcher, Namesakes, WIDEST_SEARCH};
use super::readings::Readings;
use super::{one_symbol, trust};
use crate::read::probes::Reason;
use crate::read::probes::record::{Basis, Fate};

impl Matcher<'_> {
    /// Places or discards the records that are still open. An object has no `evidence`.
    pub(super) fn settle_by_order(&mut self, namesakes: &Namesakes, evidence: Option<&Evidence>) {
        let Namesakes { records, symbols } = namesakes;
        let pairing = self.pairing(namesakes, evidence).filter(|it| self.agrees(records, it));
        // Without an order, equal bytes may still settle some.
        if pairing.is_none() && self.can_search(namesakes) {
            self.eliminate(namesakes, Basis::Interchangeable);
        }
        for (at, &record) in records.iter().enumerate() {
            match pairing.as_ref().map(|it| it[at]) {
                _ if self.record(record).fate != Fate::Open => {}
                Some(Outcome::Paired(symbol)) => self.place(record, symbol, Basis::Order),
                Some(Outcome::Spare) => self.discard(record, Reason::Duplicate),
                _ if self.fits_none(record, symbols) => self.discard(record, Reason::Misfit),
                _ => self.discard(record, Reason::Ambiguous),
            }
        }
    }

    fn pairing(&self, namesakes: &Namesakes, evidence: Option<&Evidence>) -> Option<Pairing> {
        let Namesakes { records, symbols } = namesakes;
        let section = |&record: &u32| self.record(record).section;
        let is_in_one_section = records.iter().all(|at| section(at) == section(&records[0]));
        match (evidence, &symbols[..]) {
            _ if !is_in_one_section || self.count_misleads(namesakes) => None,
            (None, _) => self.pair_in_object(namesakes),
            (Some(evidence), &[symbol]) => one_symbol::choose(self, records, symbol, evidence),
            (Some(evidence), _) => trust::believed(&Readings::new(self, namesakes, evidence)),
        }
    }

    /// What `by_fit` has settled stands, so an order that differs from it is wrong.
    fn agrees(&self, records: &[u32], pairing: &Pairing) -> bool {
        records.iter().zip(pairing).all(|(&at, outcome)| match (self.record(at).fate, outcome) {
            (Fate::Placed(own), &Outcome::Paired(other)) => own == other,
            (Fate::Placed(_), Outcome::Spare) => false,
            _ => true,
        })
    }

    /// Whether the record is known to be too long for every one of `symbols`.
    fn fits_none(&self, record: u32, symbols: &[u32]) -> bool {
        let reaches = |&at: &u32| self.symbol(at).reaches(self.record(record).extent.into());
        symbols.len() <= WIDEST_SEARCH && !symbols.iter().any(reaches)
    }
}
