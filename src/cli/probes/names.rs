//! Turns GUIDs and symbol names into the names that `probes` shows, demangled if that is asked for.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use probelf::probes::Probes;
use probelf::{Guid, ProbeKind};
use serde::Serialize;

use crate::cli::demangle::demangled;

pub struct Names<'a> {
    pub probes: &'a Probes<'a>,
    demangle: bool,
    /// A cache of function names, since a few functions are inlined everywhere and demangling is
    /// slow. It is emptied when it reaches `RECENT` entries.
    recent: HashMap<Guid, Rc<str>>,
}

impl<'a> Names<'a> {
    const RECENT: usize = 1 << 12;

    pub fn new(probes: &'a Probes<'a>, demangle: bool) -> Self {
        Self { probes, demangle, recent: HashMap::new() }
    }

    pub fn symbol<'n>(&self, name: &'n [u8]) -> Cow<'n, str> {
        let name = String::from_utf8_lossy(name);
        self.demangle.then(|| demangled(&name)).flatten().map_or(name, Cow::Owned)
    }

    /// The name in a function's descriptor, or `#<GUID>` if it has none.
    pub fn function(&mut self, guid: Guid) -> Rc<str> {
        if let Some(name) = self.recent.get(&guid) {
            return name.clone();
        } else if self.recent.len() >= Self::RECENT {
            self.recent.clear();
        }
        let name: Rc<str> = match self.probes.descriptor(guid) {
            Some(descriptor) => self.symbol(descriptor.name).into(),
            None => guid.literal().to_string().into(),
        };
        self.recent.insert(guid, name.clone());
        name
    }
}

/// The name that specs and JSON give a kind of probe.
pub fn kind(kind: ProbeKind) -> impl fmt::Display {
    fmt::from_fn(move |f| kind.serialize(f))
}
