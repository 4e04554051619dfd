//! Turns counts by address into a profile's records, nested as the probes' inline stacks are.
//!
//! As in llvm-profgen, only functions that ran get a record, and every probe of such a function
//! gets a count, even if that is 0.
//!
//! Say that `main` has probe 1 at 0x10, and probe 1 of `step`, inlined at its call 6, at 0x20. If
//! 0x10 ran once and 0x20 nine times, the record of `main` has `1: 1`, and under `6: step` it has
//! another with `1: 9`.

use std::cell::OnceCell;
use std::collections::BTreeMap;

use super::program::Program;
use super::report::{Caveat, CaveatKind};
use super::tally::Tally;
use crate::format::probe::{Guid, ProbeKind};
use crate::profile::function::{ENTRY, FunctionProfile, Site};
use crate::read::probes::{CallSite, DecodedProbe, ProbedSymbol, Reason};
use crate::util::hash::{Map, Set};

pub(super) fn records(program: &Program, tally: &Tally) -> (Vec<FunctionProfile>, Vec<Caveat>) {
    let mut assembler = Assembler {
        program,
        counts: tally.counts(program),
        calls: tally.calls.iter().map(|(&call, &count)| (call, count)).collect(),
        sources: Map::default(),
        symbol_names: OnceCell::new(),
        records: Map::default(),
        caveats: BTreeMap::new(),
    };
    let ran = assembler.survey();
    for symbol in program.probes.symbols() {
        assembler.add_symbol(&symbol, ran.contains(&source_of(program, &symbol)));
    }
    assembler.finish()
}

/// With `-enable-fs-discriminator`, the bits above these tell apart the copies that code generation
/// made of a block. The text format cannot announce them, so clang would look for the block's count
/// under the base bits alone, and find only one copy's. The copies are added up instead.
const BASE_DISCRIMINATOR: u32 = 0xff;

struct Assembler<'a> {
    program: &'a Program<'a>,
    /// By point.
    counts: Vec<u64>,
    /// See [`Tally::calls`].
    calls: BTreeMap<(u64, u64), u64>,
    /// The source function of each symbol with probes, by the symbol's address.
    sources: Map<u64, Guid>,
    /// Names for functions that have no descriptor. Hashing them all is put off until one is
    /// needed.
    symbol_names: OnceCell<Map<Guid, &'a [u8]>>,
    records: Map<Guid, FunctionProfile>,
    caveats: BTreeMap<CaveatKind, Set<Guid>>,
}

/// The source function that a symbol's code is, or is a part of: `foo` for `foo.cold`.
fn source_of(program: &Program, symbol: &ProbedSymbol) -> Guid {
    // Without `-g`, clang makes each inlined function a root too. Only one is named like the
    // symbol.
    let mut roots = symbol.probes.iter().map(DecodedProbe::root);
    let first = symbol.probes[0].root();
    if roots.clone().all(|root| root == first) {
        return first;
    }
    let is_named_like_symbol = |&root: &Guid| {
        let suffix =
            program.probes.descriptor(root).and_then(|it| symbol.name.strip_prefix(it.name));
        matches!(suffix, Some([] | [b'.', ..]))
    };
    roots.find(is_named_like_symbol).unwrap_or_else(|| Guid::of(symbol.name))
}

impl<'a> Assembler<'a> {
    /// Notes each symbol's source function, and returns the source functions that ran.
    fn survey(&mut self) -> Set<Guid> {
        let (mut ran, mut names) = (Set::default(), Set::default());
        for symbol in self.program.probes.symbols() {
            let source = source_of(self.program, &symbol);
            self.sources.insert(symbol.address, source);
            if symbol.probes.iter().any(|probe| self.count(probe, &symbol) > Some(0)) {
                ran.insert(source);
                if !names.insert(symbol.name) {
                    self.note(CaveatKind::Namesakes, source);
                }
            }
        }
        for record in &self.program.probes.summary().discarded {
            match record.reason {
                Reason::Ambiguous => self.note(CaveatKind::Ambiguous, record.function),
                Reason::Unnamed => self.note(CaveatKind::NoSymbol, record.function),
                _ => {}
            }
        }
        ran
    }

    /// `None` for the probe of an empty last block. Its address is the next function's.
    fn count(&self, probe: &DecodedProbe, symbol: &ProbedSymbol) -> Option<u64> {
        let is_at_end =
            symbol.size > 0 && probe.address().wrapping_sub(symbol.address) == symbol.size;
        (!is_at_end).then(|| self.counts[self.program.first_point_from(probe.address())])
    }

    /// The oldest branch of a stack may be a call from a function that was not otherwise seen to
    /// run. The counts of its other probes are then unknown.
    fn add_symbol(&mut self, symbol: &ProbedSymbol, was_seen: bool) {
        for probes in symbol.probes.chunk_by(DecodedProbe::is_in_same_node) {
            let mut sites =
                Vec::from_iter(probes.iter().filter_map(|probe| self.site(probe, symbol)));
            sites.retain(|site| was_seen || !site.targets.is_empty());
            if sites.is_empty() && !was_seen {
                continue;
            }
            let (function, context) = (probes[0].function(), probes[0].inline_context());
            let ran = sites.iter().any(|site| site.count > 0);
            if ran && self.program.probes.descriptor(function).is_none() {
                let has_name = self.name(function).is_some();
                self.note(
                    if has_name { CaveatKind::NoChecksum } else { CaveatKind::Unnamed },
                    function,
                );
            }
            if ran && self.name(function).is_some_and(|name| str::from_utf8(name).is_err()) {
                self.note(CaveatKind::NotUtf8, function);
            }
            if let Some(record) = self.record(function, &context) {
                record.sites.extend(sites);
            }
        }
    }

    fn site(&self, probe: &DecodedProbe, symbol: &ProbedSymbol) -> Option<Site> {
        let mut site = Site::new(probe.index(), self.count(probe, symbol)?);
        let kept = if self.program.is_flow_sensitive { BASE_DISCRIMINATOR } else { u32::MAX };
        site.location.discriminator = probe.discriminator() & kept;
        if probe.kind() != ProbeKind::Block {
            let calls = self.calls.range((probe.address(), 0)..=(probe.address(), u64::MAX));
            let target = |(&(_, to), &count)| Some((self.callee(to)?, count));
            site.targets.extend(calls.filter_map(target));
        }
        Some(site)
    }

    /// The name of the source function whose code starts at `address`, or else of its symbol.
    fn callee(&self, address: u64) -> Option<Box<str>> {
        let source = self.sources.get(&address).and_then(|&source| self.name(source));
        let name = source.or_else(|| Some(self.program.function_at(address)?.name))?;
        Some(String::from_utf8_lossy(name).into())
    }

    /// The record of `function` where it was inlined through `context`, made if need be.
    fn record(&mut self, function: Guid, context: &[CallSite]) -> Option<&mut FunctionProfile> {
        // rustc gives some inlined calls the index 0, which names no call. Nor can a record nest
        // under a caller that has no name. Either starts a record of its own.
        let is_broken = |site: &CallSite| site.index == 0 || self.name(site.caller).is_none();
        let context = &context[context.iter().rposition(is_broken).map_or(0, |at| at + 1)..];
        let functions = context.iter().map(|site| site.caller).chain([function]);
        let path =
            functions.map(|guid| Some((guid, self.name(guid)?))).collect::<Option<Vec<_>>>()?;

        let probes = &self.program.probes;
        let new = |(guid, name): (Guid, &[u8])| FunctionProfile {
            cfg_hash: probes.descriptor(guid).map(|descriptor| descriptor.cfg_hash),
            ..FunctionProfile::new(&String::from_utf8_lossy(name))
        };
        let mut record = self.records.entry(path[0].0).or_insert_with(|| new(path[0]));
        for (site, &callee) in context.iter().zip(&path[1..]) {
            let key = (site.index, String::from_utf8_lossy(callee.1));
            let found = record.inlinees.binary_search_by_key(&(key.0, &*key.1), |(at, inlinee)| {
                (at.index, inlinee.name())
            });
            let position = found.unwrap_or_else(|position| {
                record.inlinees.insert(position, (site.index.into(), new(callee)));
                position
            });
            record = &mut record.inlinees[position].1;
        }
        Some(record)
    }

    fn name(&self, function: Guid) -> Option<&'a [u8]> {
        let functions = &self.program.functions;
        self.program.probes.descriptor(function).map(|descriptor| descriptor.name).or_else(|| {
            let hash_all = || functions.iter().map(|it| (Guid::of(it.name), it.name)).collect();
            self.symbol_names.get_or_init(hash_all).get(&function).copied()
        })
    }

    fn note(&mut self, kind: CaveatKind, function: Guid) {
        self.caveats.entry(kind).or_default().insert(function);
    }

    fn finish(self) -> (Vec<FunctionProfile>, Vec<Caveat>) {
        let caveats = self.caveats.iter().map(|(&kind, functions)| {
            let name = self.name(functions[0]).map(|name| String::from_utf8_lossy(name).into());
            let example = name.unwrap_or_else(|| functions[0].literal().to_string());
            Caveat { kind, functions: functions.len(), example }
        });
        let caveats = caveats.collect();
        let mut records = Vec::from_iter(self.records.into_values());
        for record in &mut records {
            sum_up(record);
            record.head = record.count(ENTRY).unwrap_or(0);
        }
        (records, caveats)
    }
}

fn sum_up(record: &mut FunctionProfile) {
    record.inlinees.iter_mut().for_each(|(_, inlinee)| sum_up(inlinee));
    record.sort_sites();
    record.sum_up();
    // The oldest branch of a stack is a call without the range that led to it. As llvm-profgen
    // does, let no call count less than its targets, but leave the total alone.
    for site in &mut record.sites {
        let calls = site.targets.iter().fold(0, |sum, target| target.1.saturating_add(sum));
        site.count = site.count.max(calls);
    }
}
