//! The rules that look across all the files of a link.

use super::functions::Function;
use super::{Finding, Rule, and_others};
use crate::format::probe::decode::WireDescriptor;
use crate::format::probe::{CfgHash, Guid};
use crate::util::escape::Quoted;
use crate::util::hash::Map;

/// A position among the files.
type FileIndex = usize;

/// What is remembered of files that are no longer at hand. Facts are about the latest file.
#[derive(Debug, Default)]
pub(super) struct Link {
    files: Vec<ProbedFile>,
    /// The first descriptor of each function.
    described: Map<Guid, (CfgHash, FileIndex)>,
    /// The first descriptor that disagrees with it, and the function's name.
    conflicts: Map<Guid, (CfgHash, FileIndex, Box<[u8]>)>,
    /// The files of the first two definitions of each symbol that is not local.
    definitions: Map<Guid, Definitions>,
    /// The first weak definition outside a COMDAT group, of each symbol that has one.
    loose: Map<Guid, Loose>,
}

#[derive(Debug)]
struct ProbedFile {
    name: String,
    /// The functions in its probes that had no descriptor yet, and their names where known.
    wanted: Map<Guid, Option<Box<[u8]>>>,
}

#[derive(Debug)]
struct Definitions {
    first: FileIndex,
    second: Option<FileIndex>,
    weak: usize,
}

#[derive(Debug)]
struct Loose {
    name: Box<[u8]>,
    file: FileIndex,
    is_probed: bool,
}

impl Link {
    pub fn start_file(&mut self, name: &str) {
        self.files.push(ProbedFile { name: name.to_owned(), wanted: Map::default() });
    }

    fn current(&self) -> FileIndex {
        self.files.len() - 1
    }

    pub fn describe(&mut self, descriptor: &WireDescriptor) {
        let (&WireDescriptor { guid, hash, name }, file) = (descriptor, self.current());
        if self.described.entry(guid).or_insert((hash, file)).0 != hash {
            self.conflicts.entry(guid).or_insert_with(|| (hash, file, name.into()));
        }
    }

    pub fn want_descriptor(&mut self, guid: Guid) {
        let file = self.current();
        if !self.described.contains_key(&guid) {
            self.files[file].wanted.entry(guid).or_default();
        }
    }

    /// Without a descriptor, only a symbol can give a GUID its name.
    pub fn name_probed_functions(&mut self, functions: &[Function]) {
        let file = self.current();
        let wanted = &mut self.files[file].wanted;
        wanted.retain(|guid, _| !self.described.contains_key(guid));
        for function in functions {
            if let Some(name) = wanted.get_mut(&function.guid) {
                *name = Some(function.symbol.name.into());
            }
        }
    }

    pub fn define(&mut self, function: &Function, is_grouped: bool, is_probed: bool) {
        let (file, symbol) = (self.current(), function.symbol);
        let definitions = self.definitions.entry(function.guid);
        let definitions = definitions.or_insert(Definitions { first: file, second: None, weak: 0 });
        if definitions.first != file {
            definitions.second.get_or_insert(file);
        }
        definitions.weak += usize::from(symbol.is_weak());
        if symbol.is_weak() && !is_grouped {
            let new = || Loose { name: symbol.name.into(), file, is_probed };
            self.loose.entry(function.guid).or_insert_with(new);
        }
    }

    pub fn finish(&self, findings: &mut Vec<Finding>) {
        let path = |file: FileIndex| &self.files[file].name;
        let mut report = |rule, file: &String, name: &[u8], problem| {
            let culprit = format!("function {}", Quoted(name));
            findings.push(Finding { rule, file: file.clone(), culprit, problem });
        };
        for file in &self.files {
            let missing =
                || file.wanted.iter().filter(|(guid, _)| !self.described.contains_key(*guid));
            if let Some((guid, name)) = missing().min_by_key(|(_, name)| name.is_none()) {
                let name =
                    name.clone().unwrap_or_else(|| guid.literal().to_string().into_bytes().into());
                let problem =
                    format!("has probes but no descriptor{}", and_others(missing().count() - 1));
                report(Rule::MissingDescriptor, &file.name, &name, problem);
            }
        }
        for (guid, (hash, file, name)) in &self.conflicts {
            let (first_hash, first_file) = self.described[guid];
            let problem = format!("has CFG hash {hash}, but {first_hash} in {}", path(first_file));
            report(Rule::ConflictingCfgHash, path(*file), name, problem);
        }
        for (guid, loose) in &self.loose {
            let Definitions { first, second, weak } = self.definitions[guid];
            let other = if first == loose.file { second } else { Some(first) };
            // Overriding a weak default is ordinary, and harmless if it leaves no probes behind.
            if let Some(other) = other.filter(|_| weak > 1 || loose.is_probed) {
                let problem =
                    format!("is weak outside a COMDAT group, and also defined in {}", path(other));
                report(Rule::WeakDuplicate, path(loose.file), &loose.name, problem);
            }
        }
    }
}
