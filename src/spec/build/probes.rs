//! Converts a spec's probes, which give functions by name, to the builder's, which use GUIDs.

use crate::format::probe::{Guid, Inlinee, Probe};
use crate::spec::fault::Fault;
use crate::spec::model::{self, list};
use crate::util::escape::Quoted;
use crate::util::hash::Map;

#[derive(Default)]
pub(super) struct ProbeReader<'s> {
    /// The GUIDs of the names seen so far, so that each is hashed only once.
    guids: Map<&'s str, Guid>,
    /// The inline stack of the probe that was read last.
    stack: Vec<Inlinee>,
}

/// Splits `caller:index` at its last colon, since the caller's name may have others.
pub(super) fn call_site(frame: &str) -> Result<(&str, u32), String> {
    let parts = frame.rsplit_once(':').filter(|parts| !parts.0.is_empty());
    parts.and_then(|(caller, index)| Some((caller, index.trim().parse().ok()?))).ok_or_else(|| {
        format!(
            "{} is not a caller, a colon and a 32-bit call-site index, as in `foo:2`",
            Quoted(frame)
        )
    })
}

impl<'s> ProbeReader<'s> {
    /// The GUID of a function that is given by name or as `#<GUID>`.
    pub fn guid(&mut self, name: &'s str) -> Guid {
        Guid::from_literal(name)
            .unwrap_or_else(|| *self.guids.entry(name).or_insert_with(|| Guid::of(name)))
    }

    /// Converts `probe`, and leaves its inline stack in [`Self::stack`].
    ///
    /// It also returns the name of the root of the probe's tree, if the probe gives one: that is
    /// its outermost caller, or its `function` if it is not inlined. `source` supplies the function
    /// of an inlined probe that has no `function` key.
    #[inline]
    pub fn read(
        &mut self,
        probe: &'s model::Probe,
        source: impl FnOnce(&mut Self) -> Guid,
    ) -> Result<(Probe, Option<&'s str>), Fault> {
        let mut root = probe.function.as_deref();
        self.stack.clear();
        for (position, frame) in list(&probe.inlined_at).iter().enumerate() {
            let (caller, call_site) = call_site(frame)
                .map_err(|message| Fault::new(message).in_list("inlined-at", position))?;
            // A spec pairs each call site with its caller, but an `Inlinee` pairs it with its
            // callee. So this frame's caller completes the previous `Inlinee`, and the probe's own
            // function completes the last one.
            match position.checked_sub(1) {
                Some(previous) => self.stack[previous].function = self.guid(caller),
                None => root = Some(caller),
            }
            self.stack.push(Inlinee { function: Guid(0), call_site });
        }
        if let Some(last) = self.stack.len().checked_sub(1) {
            self.stack[last].function = match probe.function.as_deref() {
                Some(function) => self.guid(function),
                None => source(self),
            };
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

    /// The inline stack of the probe that was read last, without its root.
    pub fn stack(&self) -> &[Inlinee] {
        &self.stack
    }
}
