//! Finds the bytes of the files that a linker names.
//!
//! An archive can hold several members of one name, as when `a/util.c` and `b/util.c` go into one
//! library. The linker then prints `lib.a(util.o)` for either. It loaded the one that defines a symbol
//! which the files before it still needed.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::path::{Path, PathBuf};

use anyhow::Context;
use bstr::ByteSlice;
use object::read::archive::ArchiveFile;
use object::{Object, ObjectKind, ObjectSymbol};

use super::trace::Named;
use super::words::Words;
use crate::cli::escape::shown;
use crate::cli::files::{self, Bytes};
use crate::cli::folders::is_bitcode;

/// A file that is part of the link.
pub struct Loaded {
    /// For findings.
    pub name: PathBuf,
    pub source: Source,
}

impl Loaded {
    /// Named as the linker spells it.
    pub fn new(named: &Named, source: Source) -> Self {
        Self { name: named.spelled().to_path_lossy().into(), source }
    }
}

#[derive(Clone, PartialEq, Eq, Hash)]
pub enum Source {
    File(PathBuf),
    /// A part of the archive at this path.
    Member(PathBuf, Range<usize>),
}

/// Each archive is opened once, however often the linker comes back to it.
#[derive(Default)]
pub struct Archives(HashMap<PathBuf, Archive>);

struct Archive {
    bytes: Bytes,
    /// The members of each name, in order.
    members: HashMap<Vec<u8>, Vec<Source>>,
}

impl Archive {
    fn open(path: &Path) -> anyhow::Result<Self> {
        let (bytes, mut members) = (files::mapped(path)?, HashMap::<_, Vec<_>>::new());
        for member in ArchiveFile::parse(&bytes[..])?.members() {
            let member = member?;
            let (start, size) = member.file_range();
            let source = match member.is_thin() {
                true => Source::File(path.with_file_name(&*member.name().to_path_lossy())),
                false => {
                    Source::Member(path.into(), start as usize..start.saturating_add(size) as usize)
                }
            };
            members.entry(member.name().to_vec()).or_default().push(source);
        }
        Ok(Self { bytes, members })
    }
}

/// Whether it holds LLVM's or GCC's code for link-time optimization, and no machine code.
pub fn is_lto(bytes: &[u8]) -> bool {
    let is_slim = |file: object::File| file.symbol_by_name("__gnu_lto_slim").is_some();
    is_bitcode(bytes) || object::File::parse(bytes).is_ok_and(is_slim)
}

impl Archives {
    /// All that a line can stand for. GNU ld also lists archives and scripts, which stand for nothing.
    pub fn candidates(&mut self, named: &Named) -> anyhow::Result<Vec<Source>> {
        let Some(member) = &named.member else {
            let is_input = |bytes: Bytes| match object::File::parse(&bytes[..]) {
                // A program is there only for its addresses, through `--just-symbols`.
                Ok(file) => file.kind() != ObjectKind::Executable,
                Err(_) => is_bitcode(&bytes) || bytes.starts_with(b"\x7fELF"),
            };
            let is_input = !named.path.exists() || is_input(files::mapped(&named.path)?);
            return Ok(Vec::from_iter(is_input.then(|| Source::File(named.path.clone()))));
        };
        if !self.0.contains_key(&named.path) {
            let archive =
                Archive::open(&named.path).with_context(|| shown(&named.path).to_string())?;
            self.0.insert(named.path.clone(), archive);
        }
        // For a thin archive, gold and mold print the member's own path.
        let by_path = || vec![Source::File(member.to_path_lossy().into())];
        Ok(self.0[&named.path].members.get(member).cloned().unwrap_or_else(by_path))
    }

    /// `None` if the file is no longer there.
    pub fn with_bytes<T>(
        &self,
        source: &Source,
        read: impl FnOnce(&[u8]) -> T,
    ) -> anyhow::Result<Option<T>> {
        Ok(match source {
            Source::File(path) if !path.exists() => None,
            Source::File(path) => Some(read(&files::mapped(path)?)),
            Source::Member(path, range) => self.0[path].bytes.get(range.clone()).map(read),
        })
    }

    /// Calls `visit` on each symbol that other files can see.
    pub fn each_global(
        &self,
        source: &Source,
        mut visit: impl FnMut(&[u8], &object::Symbol),
    ) -> anyhow::Result<()> {
        let read = |bytes: &[u8]| {
            let Ok(file) = object::File::parse(bytes) else { return };
            for symbol in file.symbols().chain(file.dynamic_symbols()).filter(|it| it.is_global()) {
                visit(symbol.name_bytes().unwrap_or_default(), &symbol);
            }
        };
        self.with_bytes(source, read).map(drop)
    }

    /// The files behind a trace that lists only what was loaded.
    pub fn loaded(&mut self, trace: &[Named], words: &Words) -> anyhow::Result<Vec<Loaded>> {
        let lines = trace.iter().map(|named| self.candidates(named));
        let lines = lines.collect::<anyhow::Result<Vec<_>>>()?;
        let mut needs = Needs::of_namesakes(self, &lines, words)?;
        // For each name of several members, those that are not loaded yet.
        let mut left = HashMap::new();
        let mut loaded = Vec::new();
        for (named, candidates) in trace.iter().zip(&lines).filter(|line| !line.1.is_empty()) {
            let mut source = candidates[0].clone();
            if candidates.len() > 1 {
                let left: &mut Vec<_> = left.entry(named.spelled()).or_default();
                if left.is_empty() {
                    left.clone_from(candidates);
                }
                let is_in_order = words.takes_whole(&named.path);
                source =
                    left.remove(if is_in_order { 0 } else { needs.first_to_help(self, left)? });
            }
            needs.load(self, &source)?;
            loaded.push(Loaded::new(named, source));
        }
        Ok(loaded)
    }
}

/// How far the link is with each symbol that one of several same-named members defines.
struct Needs(HashMap<Vec<u8>, Need>);

#[derive(Clone, Copy, PartialEq)]
enum Need {
    Unseen,
    Open,
    Met,
}

impl Needs {
    fn of_namesakes(
        archives: &Archives,
        lines: &[Vec<Source>],
        words: &Words,
    ) -> anyhow::Result<Self> {
        let mut needs = HashMap::new();
        let mut namesakes = Vec::from_iter(lines.iter().filter(|candidates| candidates.len() > 1));
        let mut seen = HashSet::new();
        namesakes.retain(|candidates| seen.insert(&candidates[0]));
        for source in namesakes.into_iter().flatten() {
            archives.each_global(source, |name, symbol| {
                needs.extend((!symbol.is_undefined()).then(|| (name.to_vec(), Need::Unseen)));
            })?;
        }
        // An option can ask for a symbol too: `-u name`, `-uname` or `--entry=name`.
        for word in words.iter() {
            let name = word.strip_prefix(b"-u").or(word.rsplit_str("=").next()).unwrap_or(word);
            needs.get_mut(name).into_iter().for_each(|need| *need = Need::Open);
        }
        Ok(Self(needs))
    }

    fn load(&mut self, archives: &Archives, source: &Source) -> anyhow::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        archives.each_global(source, |name, symbol| match self.0.get_mut(name) {
            Some(need) if !symbol.is_undefined() && !symbol.is_common() => *need = Need::Met,
            Some(need @ Need::Unseen) if !symbol.is_weak() => *need = Need::Open,
            _ => {}
        })
    }

    /// The position of the first candidate that defines what is needed, or else 0.
    fn first_to_help(&self, archives: &Archives, candidates: &[Source]) -> anyhow::Result<usize> {
        for (position, source) in candidates.iter().enumerate() {
            let mut helps = false;
            archives.each_global(source, |name, symbol| {
                helps |= !symbol.is_undefined() && self.0.get(name) == Some(&Need::Open);
            })?;
            if helps {
                return Ok(position);
            }
        }
        Ok(0)
    }
}
