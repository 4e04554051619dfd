//! Turns GUIDs and symbol names into the names that `probes` shows, demangled if that is asked for.

use std::borrow::Cow;
use std::fmt;

use probelf::probes::Probes;
use probelf::{Guid, ProbeKind};
use serde::Serialize;

use crate::cli::demangle::demangled;

pub struct Names<'a> {
    pub probes: &'a Probes<'a>,
    demangle: bool,
}

impl<'a> Names<'a> {
    pub fn new(probes: &'a Probes<'a>, demangle: bool) -> Self {
        Self { probes, demangle }
    }

    pub fn symbol<'n>(&self, name: &'n [u8]) -> Cow<'n, str> {
        let name = String::from_utf8_lossy(name);
        self.demangle.then(|| demangled(&name)).flatten().map_or(name, Cow::Owned)
    }

    /// The name in a function's descriptor, or `#<GUID>` if it has none.
    pub fn function(&self, guid: Guid) -> Cow<'a, str> {
        match self.probes.descriptor(guid) {
            Some(descriptor) => self.symbol(descriptor.name),
            None => guid.literal().to_string().into(),
        }
    }
}

/// The name that specs and JSON give a kind of probe.
pub fn kind(kind: ProbeKind) -> impl fmt::Display {
    fmt::from_fn(move |f| kind.serialize(f))
}
