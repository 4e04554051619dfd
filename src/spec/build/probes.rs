//! Converts a spec's probes, which give functions by name, to the builder's, which use GUIDs.

use crate::format::ByteOrder;
use crate::format::probe::encode::{Context, ProbeList, TreeEncoder};
use crate::format::probe::{Guid, Inlinee, Probe};
use crate::spec::fault::Fault;
use crate::spec::model::{self, Item, List, each};
use crate::util::escape::Quoted;
use crate::util::hash::Map;
use crate::util::limits;
use crate::write::{Cause, Function};

#[derive(Default)]
pub(crate) struct ProbeReader {
    /// The GUIDs of the names seen so far, so that each is hashed only once.
    guids: Map<Box<str>, Guid>,
    /// The inline stack of the probe that was read last, without its root.
    stack: Vec<Inlinee>,
    /// The GUID that the current function's `source` spells out, if it does.
    unnamed_source: Option<Guid>,
    /// The GUID of its source, once that is known. A long name must not be hashed for each probe.
    source: Option<Guid>,
}

/// Splits `caller:index` at its last colon, since the caller's name may have others.
pub(super) fn call_site(frame: &str) -> Result<(&str, u32), Fault> {
    let colon = frame.bytes().rposition(|byte| byte == b':').filter(|&colon| colon > 0);
    let parts = colon.and_then(|at| Some((&frame[..at], frame[at + 1..].trim().parse().ok()?)));
    parts.ok_or_else(|| {
        let form = "a caller, a colon and a 32-bit call-site index, as in `foo:2`";
        Fault::new(format!("{} is not {form}", Quoted(frame)))
    })
}

impl ProbeReader {
    /// The GUID of a function that is given by name or as `#<GUID>`.
    fn guid(&mut self, name: &str) -> Guid {
        Guid::from_literal(name)
            .or_else(|| self.guids.get(name).copied())
            .unwrap_or_else(|| *self.guids.entry(name.into()).or_insert(Guid::of(name)))
    }

    /// Must come before the probes of `item`.
    pub(super) fn start_function(&mut self, item: &Item) {
        self.unnamed_source = item.source.as_deref().and_then(Guid::from_literal);
        self.source = self.unnamed_source;
    }

    /// Adds a probe of `item` to its function, at `offset` whatever its own key says.
    pub(super) fn add_to(
        &mut self,
        function: &mut Function,
        probe: &model::Probe,
        offset: u32,
        item: &Item,
    ) -> Result<(), Fault> {
        if probe.symbol.is_some() {
            return Err(Fault::at("symbol", "a function's probes count from its own symbol"));
        }
        let source = item.source.as_deref().unwrap_or(&item.name);
        let mut known = self.source;
        let source_guid = || *known.get_or_insert_with(|| Guid::of(source));
        let (probe, root) = self.read(probe, source, source_guid)?;
        let probe = Probe { offset, ..probe };
        self.source = known;
        match root.or(self.unnamed_source) {
            Some(root) => function.rooted_probe(root, probe, &self.stack),
            None => function.inlined_probe(probe, &self.stack),
        };
        Ok(())
    }

    /// Encodes the `probes` of a section item as its contents. Consecutive probes with the same
    /// `symbol` are encoded together. Nothing checks them against any code.
    pub fn encode<'s>(
        &mut self,
        probes: &Option<List<'s, model::Probe<'s>>>,
        order: ByteOrder,
        out: &mut Vec<u8>,
    ) -> Result<(), Fault> {
        let (mut encoder, mut pending) = (TreeEncoder::default(), ProbeList::default());
        let mut flush = |pending: &mut ProbeList, symbol| {
            encoder.encode(pending, &Context::plain(symbol, order), out);
            pending.clear();
        };
        let (mut name, mut symbol) = (None, Guid(0));
        each(probes, "probes", |_, probe| {
            let missing = "missing key `symbol`: a section's `probes` are its contents, and code \
                           that has probes is a function item";
            let next = probe.symbol.as_ref().ok_or_else(|| Fault::new(missing))?;
            if name.as_deref() != Some(&**next) {
                flush(&mut pending, symbol);
                (name, symbol) = (Some(next.clone()), self.guid(next));
            }
            let (read, root) = self.read(probe, next, || symbol)?;
            if self.stack.len() > limits::INLINE_DEPTH {
                return Err(Fault::at("inlined-at", Cause::InlinedTooDeep { position: 0 }));
            }
            pending.push(read, root, &self.stack);
            Ok(())
        })?;
        flush(&mut pending, symbol);
        Ok(())
    }

    /// Converts `probe`, and leaves its inline stack in `self.stack`.
    ///
    /// It also returns the root of the probe's tree, if that is not the function called `source`.
    /// The root is its outermost caller, or its `function` if it is not inlined.
    fn read(
        &mut self,
        probe: &model::Probe,
        source: &str,
        source_guid: impl FnOnce() -> Guid,
    ) -> Result<(Probe, Option<Guid>), Fault> {
        let root_named = |this: &mut Self, name: &str| {
            (name != source || Guid::from_literal(name).is_some()).then(|| this.guid(name))
        };
        let mut root = None;
        self.stack.clear();
        each(&probe.inlined_at, "inlined-at", |position, frame| {
            let (caller, call_site) = call_site(frame)?;
            // A spec pairs each call site with its caller, but an `Inlinee` pairs it with its
            // callee. So this frame's caller completes the previous `Inlinee`, and the probe's own
            // function completes the last one.
            match position.checked_sub(1) {
                // The stack is too deep already, and will be refused.
                Some(previous) if previous > limits::INLINE_DEPTH => return Ok(()),
                Some(previous) => self.stack[previous].function = self.guid(caller),
                None => root = root_named(self, caller),
            }
            self.stack.push(Inlinee { function: Guid(0), call_site });
            Ok(())
        })?;
        match (self.stack.len().checked_sub(1), probe.function.as_deref()) {
            (Some(last), Some(function)) => self.stack[last].function = self.guid(function),
            (Some(last), None) => self.stack[last].function = source_guid(),
            (None, Some(function)) => root = root_named(self, function),
            (None, None) => {}
        }
        let read = Probe {
            index: probe.index.0,
            offset: probe.offset.0,
            kind: probe.kind.unwrap_or_default(),
            discriminator: probe.discriminator.unwrap_or_default().0,
            reserved: probe.reserved.unwrap_or_default(),
        };
        Ok((read, root))
    }
}
