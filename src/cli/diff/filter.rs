//! Chooses groups by `--only` and `--ignore`.

use std::collections::HashMap;

use glob::Pattern;

use crate::cli::demangle::qualified_names;

pub const DESCRIPTOR_PREFIX: &str = ".pseudo_probe_desc_";

pub struct Filter<'a> {
    only: &'a [Pattern],
    ignore: &'a [Pattern],
    demangles: bool,
    /// Most signatures come up in many objects, and demangling is slow.
    known: HashMap<Vec<u8>, bool>,
}

impl<'a> Filter<'a> {
    /// `None` if there is no glob.
    pub fn new(only: &'a [Pattern], ignore: &'a [Pattern], demangles: bool) -> Option<Self> {
        let has_globs = !only.is_empty() || !ignore.is_empty();
        has_globs.then(|| Self { only, ignore, demangles, known: HashMap::new() })
    }

    pub fn selects(&mut self, signature: &[u8]) -> bool {
        if let Some(&known) = self.known.get(signature) {
            return known;
        }
        let names = self.names(&String::from_utf8_lossy(signature));
        let matches = |glob: &Pattern| names.iter().any(|name| glob.matches(name));
        let is_selected = (self.only.is_empty() || self.only.iter().any(matches))
            && !self.ignore.iter().any(matches);
        self.known.insert(signature.to_vec(), is_selected);
        is_selected
    }

    /// All that a glob may match for this signature.
    fn names(&self, signature: &str) -> Vec<String> {
        let mut names = vec![signature.to_owned()];
        if self.demangles {
            names.extend(signature.strip_prefix(DESCRIPTOR_PREFIX).map(str::to_owned));
            names.extend(qualified_names(signature));
        }
        names
    }
}
