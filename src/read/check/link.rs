//! The rules that look across all the files of a link.
//!
//! Some faults cannot be seen in any one file:
//!
//! - `missing-descriptor`: `a.o` has probes of `f` but no descriptor. That is fine if `b.o` has
//!   one, so it is a finding only if no file does.
//! - `conflicting-cfg-hash`: `a.o` and `b.o` describe `f` with different hashes.
//! - `weak-duplicate`: `a.o` defines `f` as weak outside a COMDAT group, and `b.o` defines it too.
//!   The linker picks one symbol, but keeps the probes of both copies.
//!
//! Files are checked one at a time and are not kept. So each leaves in [`Link`] the few facts that
//! these rules need, keyed by GUID, and [`Link::finish`] makes the findings at the end.

use super::functions::Function;
use super::{Finding, Rule, and_others};
use crate::format::probe::decode::WireDescriptor;
use crate::format::probe::{CfgHash, Guid};
use crate::util::escape::Quoted;
use crate::util::hash::Map;

/// A position in [`Link::files`].
type FileIndex = usize;

/// The facts gathered from the files so far. The methods that record a fact attribute it to the
/// file most recently passed to [`Self::start_file`].
#[derive(Debug, Default)]
pub(super) struct Link {
    files: Vec<ProbedFile>,
    /// The hash in the first descriptor of each function, and the file that it is in.
    described: Map<Guid, (CfgHash, FileIndex)>,
    /// For each function, the first descriptor whose hash differs from that in `described`.
    conflicts: Map<Guid, Conflict>,
    /// Each definition of a function that is not local, and whether it is weak. Only those of the
    /// functions in `loose` are ever looked at, so they are not indexed.
    definitions: Vec<(Guid, FileIndex, bool)>,
    /// For each function that has one, its first weak definition outside a COMDAT group.
    loose: Map<Guid, Loose>,
}

#[derive(Debug)]
struct ProbedFile {
    name: String,
    /// The functions in its probes that had no descriptor when it was read. Each has its name, if a
    /// symbol gave it one.
    wanted: Map<Guid, Option<Box<[u8]>>>,
}

#[derive(Debug)]
struct Conflict {
    hash: CfgHash,
    file: FileIndex,
    name: Box<[u8]>,
}

/// The rivals of a [`Loose`] definition.
#[derive(Clone, Copy, Default)]
struct Definitions {
    /// The first other file that defines the function.
    other: Option<FileIndex>,
    /// How many of all its definitions are weak.
    weak: usize,
}

/// A weak definition outside a COMDAT group. If it loses, its code and probes stay in the link.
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

    /// Records a descriptor.
    pub fn describe(&mut self, descriptor: &WireDescriptor) {
        let (&WireDescriptor { guid, hash, name }, file) = (descriptor, self.current());
        if self.described.entry(guid).or_insert((hash, file)).0 != hash && !is_compiler_made(name) {
            self.conflicts.entry(guid).or_insert_with(|| Conflict {
                hash,
                file,
                name: name.into(),
            });
        }
    }

    /// Records that the file has probes of `guid`, so that some file must describe it.
    pub fn want_descriptor(&mut self, guid: Guid) {
        let file = self.current();
        if !self.described.contains_key(&guid) {
            self.files[file].wanted.entry(guid).or_default();
        }
    }

    /// Takes names from the file's symbols for the functions that still lack a descriptor, so that
    /// a finding can show a name and not just a GUID.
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

    /// Records the definition of a function that is not local. `is_tied` says whether its probes
    /// cannot be taken for another copy's, and `is_probed` whether any count from its symbol.
    pub fn define(&mut self, function: &Function, is_tied: bool, is_probed: bool) {
        let (file, symbol) = (self.current(), function.symbol);
        self.definitions.push((function.guid, file, symbol.is_weak()));
        if symbol.is_weak() && !is_tied && !is_compiler_made(symbol.name) {
            let new = || Loose { name: symbol.name.into(), file, is_probed };
            self.loose.entry(function.guid).or_insert_with(new);
        }
    }

    pub fn finish(&self, findings: &mut Vec<Finding>) {
        let path = |file: FileIndex| &self.files[file].name;
        let mut report = |rule, file: &String, name: &[u8], problem: String| {
            findings.push(Finding::new(
                rule,
                file,
                format_args!("function {}", Quoted(name)),
                problem,
            ));
        };
        for file in &self.files {
            let missing =
                || file.wanted.iter().filter(|(guid, _)| !self.described.contains_key(*guid));
            // One finding stands for the whole file. If it can, it shows a function with a name.
            if let Some((guid, name)) = missing().min_by_key(|(_, name)| name.is_none()) {
                let name =
                    name.clone().unwrap_or_else(|| guid.literal().to_string().into_bytes().into());
                let problem =
                    format!("has probes but no descriptor{}", and_others(missing().count() - 1));
                report(Rule::MissingDescriptor, &file.name, &name, problem);
            }
        }
        for (guid, Conflict { hash, file, name }) in &self.conflicts {
            let (first_hash, first_file) = self.described[guid];
            let problem = format!("has CFG hash {hash}, but {first_hash} in {}", path(first_file));
            report(Rule::ConflictingCfgHash, path(*file), name, problem);
        }
        let mut rivals = vec![Definitions::default(); self.loose.len()];
        for (guid, file, is_weak) in &self.definitions {
            if let Some((position, _, loose)) = self.loose.get_full(guid) {
                let Definitions { other, weak } = &mut rivals[position];
                *other = other.or((*file != loose.file).then_some(*file));
                *weak += usize::from(*is_weak);
            }
        }
        for (loose, Definitions { other, weak }) in self.loose.values().zip(rivals) {
            // It is common for a strong definition to override a single weak default. That is
            // harmless unless the default has probes, which would stay behind.
            if let Some(other) = other.filter(|_| weak > 1 || loose.is_probed) {
                let problem =
                    format!("is weak outside a COMDAT group, and also defined in {}", path(other));
                report(Rule::WeakDuplicate, path(loose.file), &loose.name, problem);
            }
        }
    }
}

/// Whether this is a name that compilers give to a function of their own making, in every file
/// alike. Such functions differ from file to file, and no user can rename them.
pub(super) fn is_compiler_made(name: &[u8]) -> bool {
    let starts = [
        "__cxx_global_var_init",
        "__cxx_global_array_dtor",
        "__clang_call_terminate",
        "__dtor_",
        "__tls_init",
        "_GLOBAL__",
        // The wrapper and the initialiser of a thread-local variable.
        "_ZTW",
        "_ZTH",
        "__llvm_gcov_",
        "__omp_",
        ".omp",
        "asan.module_",
        "hwasan.module_",
        "msan.module_",
        "tsan.module_",
        "sancov.module_",
    ];
    starts.iter().any(|start| name.starts_with(start.as_bytes()))
}
