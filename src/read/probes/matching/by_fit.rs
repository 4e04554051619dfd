//! Decides the namesakes that fit together in only one way, whatever the order of the file.
//!
//! Take three symbols called `helper`, of 16, 32 and 64 bytes, and three records whose furthest
//! probes are at offsets 20, 50 and 10. The second record fits only the last symbol. With that one
//! taken, the first fits only the second symbol, and the third gets what is left.
//!
//! In a linked file, a record's call probes must also be on calls. And records with the same bytes
//! need no choice, since any of them gives the same probes.

use super::matcher::{Matcher, Namesakes, WIDEST_SEARCH};
use crate::read::probes::Reason;
use crate::read::probes::record::{Basis, Fate};

impl Matcher<'_> {
    /// Places the records that can belong to only one symbol. Returns whether that settles all.
    pub(super) fn settle_by_fit(&mut self, namesakes: &Namesakes, trusts_calls: bool) -> bool {
        let Namesakes { records, symbols } = namesakes;
        let are_all_alike = records.len() > 1
            && records.len() >= symbols.len()
            && records.iter().all(|&at| self.bytes(at) == self.bytes(records[0]))
            && symbols.iter().all(|&symbol| self.fits(records[0], symbol));
        if are_all_alike {
            records.iter().for_each(|&record| self.discard(record, Reason::Duplicate));
            for (&record, &symbol) in records.iter().zip(symbols) {
                self.place(record, symbol, Basis::Interchangeable);
            }
            return true;
        } else if !self.can_search(namesakes) {
            return false;
        }
        if trusts_calls {
            self.require_calls(namesakes);
        }
        self.eliminate(namesakes, Basis::Sure)
    }

    /// Whether what looks like one record may be the records of several symbols.
    pub(super) fn count_misleads(&self, Namesakes { records, symbols }: &Namesakes) -> bool {
        records.len() < symbols.len() && records.iter().any(|&at| self.record(at).may_be_several)
    }

    pub(super) fn can_search(&self, namesakes: &Namesakes) -> bool {
        // Every record is tried on every symbol, and each try may read code.
        const MOST_PAIRS: usize = 4096;
        namesakes.records.len().max(namesakes.symbols.len()) <= WIDEST_SEARCH
            && namesakes.records.len() * namesakes.symbols.len() <= MOST_PAIRS
            && !self.count_misleads(namesakes)
    }

    /// Makes the call probes part of what must fit, unless they would leave a record or a symbol
    /// without the partner that it must have. Some call is then of a kind that we do not know.
    fn require_calls(&mut self, Namesakes { records, symbols }: &Namesakes) {
        for &record in records {
            self.required_calls.insert(record, self.first_calls(record));
        }
        let is_possible = if records.len() <= symbols.len() {
            records.iter().all(|&record| symbols.iter().any(|&symbol| self.fits(record, symbol)))
        } else {
            symbols.iter().all(|&symbol| records.iter().any(|&record| self.fits(record, symbol)))
        };
        if !is_possible {
            records.iter().for_each(|record| _ = self.required_calls.swap_remove(record));
        }
    }

    /// Places each open record that has only one possible symbol, and the reverse, until no more
    /// follow. Returns whether that settles all.
    ///
    /// Unless `basis` is [`Basis::Sure`], a symbol also takes any one of several records that
    /// have the same bytes. Such a record's position says nothing, so it is no evidence.
    pub(super) fn eliminate(&mut self, namesakes: &Namesakes, basis: Basis) -> bool {
        let (mut records, mut symbols) = (namesakes.records.clone(), namesakes.symbols.clone());
        records.retain(|&record| match self.record(record).fate {
            Fate::Placed(taken) => {
                symbols.retain(|&symbol| symbol != taken);
                false
            }
            _ => true,
        });
        let fitting = |&record: &u32| {
            let fitting = symbols.iter().copied().filter(|&symbol| self.fits(record, symbol));
            (record, fitting.collect::<Vec<_>>())
        };
        let mut open: Vec<_> = records.iter().map(fitting).collect();
        // A few rounds settle any real name, and a limit keeps the time quadratic.
        for _ in 0..8 {
            let pairs = self.forced_pairs(&open, &symbols, basis != Basis::Sure);
            if pairs.is_empty() {
                break;
            }
            pairs.iter().for_each(|&(record, symbol)| self.place(record, symbol, basis));
            let is_free = |symbol: &u32| pairs.iter().all(|pair| pair.1 != *symbol);
            symbols.retain(is_free);
            open.retain(|open| pairs.iter().all(|pair| pair.0 != open.0));
            open.iter_mut().for_each(|open| open.1.retain(|it| symbols.binary_search(it).is_ok()));
        }
        if symbols.is_empty() {
            let reason =
                if namesakes.symbols.is_empty() { Reason::Dead } else { Reason::Duplicate };
            open.iter().for_each(|open| self.discard(open.0, reason));
        }
        open.is_empty() || symbols.is_empty()
    }

    /// The pairs that have no alternative. `open` lists each record with the symbols that it fits,
    /// in ascending order.
    fn forced_pairs(
        &self,
        open: &[(u32, Vec<u32>)],
        symbols: &[u32],
        takes_twins: bool,
    ) -> Vec<(u32, u32)> {
        let mut pairs: Vec<(u32, u32)> = Vec::new();
        // Only the less numerous kind must all have partners.
        if open.len() <= symbols.len() {
            pairs.extend(open.iter().filter(|it| it.1.len() == 1).map(|it| (it.0, it.1[0])));
            let is_disputed = |(at, pair): (usize, &(u32, u32))| {
                pairs[..at].iter().any(|earlier| earlier.1 == pair.1)
            };
            if pairs.iter().enumerate().any(is_disputed) {
                return Vec::new();
            }
        }
        if pairs.is_empty() && open.len() >= symbols.len() {
            for &symbol in symbols {
                let rivals = open.iter().filter(|it| it.1.binary_search(&symbol).is_ok());
                let rivals: Vec<_> = rivals.map(|it| it.0).collect();
                let is_twin = |&at: &u32| takes_twins && self.bytes(at) == self.bytes(rivals[0]);
                if rivals.is_empty() || !rivals[1..].iter().all(is_twin) {
                    continue;
                }
                match rivals.iter().find(|&&at| pairs.iter().all(|pair| pair.0 != at)) {
                    Some(&record) => pairs.push((record, symbol)),
                    None => return Vec::new(),
                }
            }
        }
        pairs
    }
}
