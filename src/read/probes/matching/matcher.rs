//! The records and symbols being matched, with what has been decided so far.

use super::link::Link;
use super::text::Text;
use crate::format::probe::ProbeKind;
use crate::format::probe::walk::{Step, Walker};
use crate::read::ReadError;
use crate::read::elf::File;
use crate::read::probes::Reason;
use crate::read::probes::code::{Candidate, Code};
use crate::read::probes::record::{Basis, Fate, Record};
use crate::read::probes::sections::ProbeSection;
use crate::util::hash::Map;

/// The most records or symbols of one name that are searched for each of the other kind. Without a
/// limit, a much-used name would take quadratic time.
pub(super) const WIDEST_SEARCH: usize = 256;

/// Records of one name, and the symbols that they could belong to. Both lists ascend.
#[derive(Default)]
pub(super) struct Namesakes {
    pub records: Vec<u32>,
    pub symbols: Vec<u32>,
}

pub(super) struct Matcher<'a> {
    pub file: &'a File<'a>,
    pub sections: &'a [ProbeSection<'a>],
    pub code: &'a Code,
    pub text: Text<'a>,
    pub link: Link,
    pub records: &'a mut [Record],
    /// The offsets at which a symbol must have calls for a record to fit it. `by_fit` fills this
    /// in.
    pub required_calls: Map<u32, Vec<u32>>,
}

impl<'a> Matcher<'a> {
    pub fn new(
        file: &'a File<'a>,
        sections: &'a [ProbeSection<'a>],
        code: &'a Code,
        records: &'a mut [Record],
    ) -> Result<Self, ReadError> {
        let (link, text) = (Link::of(file, sections)?, Text::of(file)?);
        Ok(Self { file, sections, code, text, link, records, required_calls: Map::default() })
    }

    pub fn record(&self, at: u32) -> &Record {
        &self.records[at as usize]
    }

    pub fn symbol(&self, at: u32) -> &'a Candidate {
        &self.code.candidates[at as usize]
    }

    pub fn bytes(&self, record: u32) -> &'a [u8] {
        self.record(record).bytes(self.sections)
    }

    pub fn place(&mut self, record: u32, symbol: u32, basis: Basis) {
        let record = &mut self.records[record as usize];
        (record.fate, record.basis) = (Fate::Placed(symbol), basis);
    }

    pub fn discard(&mut self, record: u32, reason: Reason) {
        self.records[record as usize].fate = Fate::Discarded(reason);
    }

    /// The record's symbol, if that is sure enough to be evidence for other records.
    pub fn sure_symbol(&self, record: &Record) -> Option<&'a Candidate> {
        match (record.fate, record.basis) {
            (Fate::Placed(symbol), Basis::Sure) => Some(self.symbol(symbol)),
            _ => None,
        }
    }

    /// Every sure record, with its symbol.
    pub fn sure_records(&self) -> impl Iterator<Item = (u32, &'a Candidate)> {
        (0..).zip(&*self.records).filter_map(|(at, record)| Some((at, self.sure_symbol(record)?)))
    }

    /// Whether the record's probes suit the symbol's code.
    pub fn fits(&self, record: u32, symbol: u32) -> bool {
        let (symbol, calls) = (self.symbol(symbol), self.required_calls.get(&record));
        symbol.reaches(self.record(record).extent.into())
            && calls.is_none_or(|calls| self.text.has_calls(symbol, calls))
    }

    /// The offsets of the record's first call probes, to compare with the code.
    pub fn first_calls(&self, record: u32) -> Vec<u32> {
        /// More would rarely tell more.
        const COMPARED: usize = 16;
        let mut walker = Walker::new(self.bytes(record), self.file.probe_encoding());
        let calls = std::iter::from_fn(|| walker.next().ok()?).filter_map(|step| match step {
            Step::Probe { probe, offset, .. } if probe.kind != ProbeKind::Block => {
                offset.try_into().ok()
            }
            _ => None,
        });
        calls.take(COMPARED).collect()
    }

    /// Whether the call probes of these records are on calls, going by a sample. A hand-written
    /// file need not put them there, and then they are no evidence. `None` if the sample has none.
    pub fn are_call_probes_on_calls(
        &self,
        placed: impl Iterator<Item = (u32, &'a Candidate)>,
    ) -> Option<bool> {
        const SAMPLE: usize = 64;
        let (mut good, mut bad) = (0, 0);
        for (record, symbol) in placed.take(SAMPLE) {
            match self.first_calls(record) {
                calls if calls.is_empty() => {}
                calls if self.text.has_calls(symbol, &calls) => good += 1,
                _ => bad += 1,
            }
        }
        // A few may differ, such as a call that the linker rewrote to reach a thread-local.
        (good + bad > 0).then_some(good >= 8 * bad)
    }
}
