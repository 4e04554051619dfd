//! Turns GUIDs and symbol names into the names that `probes` shows, demangled if that is asked for.

use std::borrow::Cow;
use std::collections::HashMap;
use std::fmt::{self, Write};
use std::rc::Rc;

use probelf::probes::Probes;
use probelf::{Guid, ProbeKind};
use serde::Serialize;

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

/// Demangles a Rust or C++ name. `None` if it is neither, or if the result is too long.
fn demangled(name: &str) -> Option<String> {
    let mut text = Bounded(String::new());
    // A name in Rust's older mangling is valid C++ too. What sets it apart is the hash at its end:
    // `17h`, 16 digits, and `E`.
    let has_hash =
        name.rsplit_once("17h").is_some_and(|parts| parts.1.as_bytes().get(16) == Some(&b'E'));
    match rustc_demangle::try_demangle(name) {
        Ok(rust) if has_hash || name.starts_with("_R") => write!(text, "{rust:#}").ok()?,
        // The C++ demangler also takes bare types, and would turn a C function `f` into `float`.
        _ if !name.starts_with("_Z") => return None,
        _ => cpp_demangle::Symbol::new(name)
            .ok()?
            .structured_demangle(&mut text, &Default::default())
            .ok()?,
    }
    Some(text.0)
}

/// A string that refuses more text once it is past 64 KiB. Back-references let a short mangled name
/// expand to an exponentially long one.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() > 1 << 16 { Err(fmt::Error) } else { self.0.write_str(text) }
    }
}
