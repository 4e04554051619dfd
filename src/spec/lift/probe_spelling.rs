//! Spells a probe as a spec gives it, with functions by name.

use super::unless;
use crate::format::probe::{Guid, Inlinee, Probe, ProbeKind};
use crate::read::{ReadError, ReadErrorKind};
use crate::spec::model;
use crate::spec::model::scalars::{Number, Text};
use crate::util::limits;

/// A function's name if it is known, or else `#<GUID>`.
pub(super) fn name_or_guid(name: Option<&str>, guid: Guid) -> Text<'_> {
    match name {
        // A name that looks like a GUID would be read as one, and a call site needs a caller.
        Some(name) if !name.is_empty() && Guid::from_literal(name).is_none() => name.into(),
        _ => guid.literal().to_string().into(),
    }
}

/// A probe of the tree of `root`, as a spec gives it in an item whose source function is `source`.
pub(super) fn spelled<'a>(
    probe: &Probe,
    root: Guid,
    stack: &[Inlinee],
    source: Guid,
    name: impl Fn(Guid) -> Text<'a>,
) -> model::Probe<'a> {
    let callers = [root].into_iter().chain(stack.iter().map(|frame| frame.function));
    let frames = callers.zip(stack).map(|(caller, frame)| {
        [&name(caller), ":", itoa::Buffer::new().format(frame.call_site)].concat().into()
    });
    model::Probe {
        index: Number(probe.index),
        offset: Number(probe.offset),
        kind: unless(ProbeKind::Block, probe.kind),
        discriminator: unless(0, probe.discriminator).map(Number),
        reserved: unless(false, probe.reserved),
        symbol: None,
        inlined_at: super::non_empty(frames.collect()),
        function: stack.last().map(|frame| frame.function).or(unless(source, root)).map(name),
    }
}

/// Counts the memory that inline stacks take in a spec. It repeats the whole stack for every probe,
/// so a small file could otherwise lift to a huge spec.
#[derive(Default)]
pub(super) struct StackBudget(u64);

impl StackBudget {
    /// An estimate for one frame.
    pub fn cost(name: &str) -> u64 {
        (name.len() + 2 * size_of::<Text>()) as u64
    }

    pub fn spend(&mut self, bytes: u64) -> Result<(), ReadError> {
        self.0 += bytes;
        let limit = limits::LIFTED_STACKS;
        if self.0 > limit {
            let cause = format_args!("its inline stacks would take more than {limit} bytes in all");
            return Err(ReadError::new(ReadErrorKind::LimitExceeded, cause));
        }
        Ok(())
    }
}
