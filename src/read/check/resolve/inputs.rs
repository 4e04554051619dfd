//! What the replay of a link needs to know of each object.
//!
//! Groups, symbols and references of all objects are in one list each, and names are numbered. A
//! replay can then keep its state in arrays, which stay fast for the largest links.

use std::ops::Range;

use object::elf;
use twox_hash::XxHash3_64;

use super::bounds::Bounds;
use super::harm::{Flaw, Harm};
use super::ids::{CopyId, NameId, Names};
use super::symbols::{self, Clash};
use super::witness::Witness;
use crate::read::check::subject::{CheckedGroup, Report, Subject};
use crate::read::check::{Finding, Linker};
use crate::read::elf::{Section, Symbol};
use crate::util::escape::Quoted;
use crate::util::hash::{Map, Set};

#[derive(Debug, Default)]
pub(in crate::read::check) struct Inputs {
    pub(super) names: Names,
    pub(super) objects: Vec<Object>,
    /// The objects of each file, in the order given. An archive that is named again is here again.
    pub(super) files: Vec<Range<usize>>,
    pub(super) copies: Vec<GroupCopy>,
    pub(super) globals: Vec<Global>,
    pub(super) uses: Vec<Use>,
    pub(super) ties: Vec<(usize, Tie)>,
    pub(super) flaws: Vec<Flaw>,
    /// Findings that matter only if the symbol at a position in `globals` has another definition.
    pub if_defined_twice: Vec<(u32, Finding)>,
    pub(super) bounds: Bounds,
    /// `None` unless the link really ran.
    pub witness: Option<Witness>,
    /// The positions of the findings that matter only if a copy is kept, each with that copy.
    pub(super) confined: Map<usize, CopyId>,
    /// For each symbol of the latest object, its position in `globals`. A local one has none.
    positions: Vec<Option<u32>>,
    /// For each section of the latest object, whether the real link dropped it. It may be empty.
    is_dropped: Vec<bool>,
}

#[derive(Debug)]
pub(super) struct Object {
    pub name: String,
    /// The same number for all members of one archive.
    pub archive: Option<usize>,
    /// Its parts of the lists of [`Inputs`], and of the checker's findings.
    pub copies: Range<usize>,
    pub globals: Range<usize>,
    pub findings: Range<usize>,
}

/// One group of one object.
#[derive(Debug)]
pub(super) struct GroupCopy {
    pub object: u32,
    /// The index of its section.
    pub index: u32,
    /// For a section symbol, this is the section's name.
    pub signature: NameId,
    /// The signature symbol's own name, which for a section symbol is empty.
    pub symbol: NameId,
    pub is_comdat: bool,
    pub is_empty: bool,
    /// Whether AddressSanitizer made it, to tie one file's variable to the record that describes it.
    pub is_sanitized: bool,
    /// If the signature is a local function, a hash of that function's section.
    pub local_code: Option<u64>,
}

impl GroupCopy {
    /// What a linker tells groups apart by.
    pub fn key(&self, linker: Linker) -> NameId {
        if linker == Linker::Lld { self.symbol } else { self.signature }
    }
}

/// A symbol that is not local, as one object has it.
#[derive(Debug)]
pub(super) struct Global {
    pub object: u32,
    pub name: NameId,
    pub is_defined: bool,
    /// Whether it gives way to another definition or, if undefined, may stay so.
    pub is_weak: bool,
    pub is_exported: bool,
    pub is_thread_local: bool,
    pub has_type: bool,
    pub is_common: bool,
    pub is_function: bool,
    pub clash: Clash,
    /// The group that its definition is in.
    pub copy: Option<CopyId>,
}

/// A relocation against a [`Global`].
#[derive(Debug, PartialEq)]
pub(super) struct Use {
    /// A position in [`Inputs::globals`].
    pub global: u32,
    /// The group of the relocated section.
    pub from: Option<CopyId>,
    /// Whether the real link dropped that section.
    pub is_dropped: bool,
}

/// Something that depends on its own object's copy of a group, and so breaks if that copy loses.
#[derive(Debug)]
pub(in crate::read::check) struct Tie {
    pub kind: TieKind,
    /// Positions in the object's [`Subject::groups`]: the group that depends, and the one that it
    /// depends on.
    pub from: Option<u32>,
    pub to: u32,
    /// The warning for when that copy is kept. Its words also begin the error for when it is not.
    pub warning: Finding,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::read::check) enum TieKind {
    /// A relocation against a local symbol, in a section that is loaded.
    Reference,
    /// The same in a section that is not loaded, which only the GNU linkers mind.
    UnloadedReference,
    /// The same in a section that the real link seems to have dropped.
    DroppedReference,
    /// The same in a table of exception handlers, which only lld minds.
    HandlerReference,
    /// The `sh_link` of a section with `SHF_LINK_ORDER`.
    LinkOrder,
    /// An unwind entry that finds its code through the symbol at this position in the list of
    /// globals. It also breaks if the copy is kept, but another definition of the symbol wins.
    UnwindEntry(u32),
    /// A member with a strong symbol that GNU ld keeps even if it discards the group.
    EscapedMember,
}

impl Inputs {
    /// Records an object's groups and symbols. The methods below then add to this object.
    pub fn start_object(&mut self, name: &str, archive: Option<usize>, subject: &Subject) {
        let object = self.objects.len() as u32;
        let (first_copy, first_global) = (self.copies.len(), self.globals.len());
        // Any number of groups can have one long name for a signature, so each is looked up once.
        let mut numbers = vec![None; subject.symbols.len()];
        let mut number = |names: &mut Names, symbol: &Symbol| {
            *numbers[symbol.index as usize].get_or_insert_with(|| names.number(symbol.name))
        };
        for group in &subject.groups {
            let found = subject.signature_symbol(group);
            let (symbol, signature) = match found {
                Some(found) if !found.name.is_empty() => [number(&mut self.names, found); 2].into(),
                _ => (self.names.number(b""), self.names.number(group.signature)),
            };
            self.copies.push(GroupCopy {
                object,
                index: group.index,
                signature,
                symbol,
                is_comdat: group.table.is_comdat(),
                is_empty: group.table.members().len() == 0,
                is_sanitized: (group.table.members().filter_map(|index| subject.section(index)))
                    .any(|member| member.name.ends_with(b"asan_globals")),
                local_code: local_code(subject, group),
            });
        }
        self.positions.clear();
        let mut versioned = Vec::new();
        for symbol in &subject.symbols {
            let is_global = !symbol.is_local() && !symbol.name.is_empty();
            self.positions.push(is_global.then_some(self.globals.len() as u32));
            if is_global {
                let section = subject.section_of(symbol);
                let position = self.globals.len();
                versioned.extend(symbols::less_default_version(symbol).map(|it| (position, it)));
                self.bounds.note_symbol(&mut self.names, position as u32, symbol);
                self.globals.push(Global {
                    object,
                    name: number(&mut self.names, symbol),
                    is_defined: section.is_some() || symbol.sym.st_shndx != elf::SHN_UNDEF,
                    is_weak: symbols::gives_way(symbol, section),
                    is_exported: symbol.sym.st_other.visibility() != elf::STV_HIDDEN,
                    is_thread_local: symbol.kind() == elf::STT_TLS,
                    has_type: symbol.kind() != elf::STT_NOTYPE,
                    is_common: section.is_none() && symbol.sym.st_shndx == elf::SHN_COMMON,
                    is_function: symbol.is_function(),
                    clash: Clash::of(&mut self.names, symbol, section),
                    copy: subject.home_of(symbol).map(|at| first_copy as u32 + at),
                });
            }
        }
        self.is_dropped = self.witness.iter().flat_map(|it| it.dropped_sections(subject)).collect();
        self.drop_default_versions(first_global, &versioned);
        self.bounds.note_sections(&mut self.names, subject, object, first_copy as u32);
        self.objects.push(Object {
            name: name.to_owned(),
            archive,
            copies: first_copy..self.copies.len(),
            globals: first_global..self.globals.len(),
            findings: 0..0,
        });
    }

    /// Lets `name@@VERSION` stand for `name`, unless its object defines that as well.
    fn drop_default_versions(&mut self, first_global: usize, versioned: &[(usize, &[u8])]) {
        if versioned.is_empty() {
            return;
        }
        let defined = self.globals[first_global..].iter().filter(|global| global.is_defined);
        let defined: Set<_> = defined.map(|global| global.name).collect();
        for &(position, name) in versioned {
            let name = self.names.number(name);
            if !defined.contains(&name) {
                self.globals[position].name = name;
            }
        }
    }

    /// The position in the list of globals of the symbol with this index, unless it is local.
    pub fn global(&self, symbol: u32) -> Option<u32> {
        *self.positions.get(symbol as usize)?
    }

    /// Whether the link really ran, and left this section out.
    pub fn is_dropped(&self, section: &Section) -> bool {
        self.is_dropped.get(section.index as usize) == Some(&true)
    }

    /// Records that a section needs the symbol at this position among the globals.
    pub fn add_use(&mut self, subject: &Subject, section: &Section, global: u32) {
        let from = subject.home(section).map(|from| self.copy_of(self.objects.len() - 1, from));
        let new = Use { global, from, is_dropped: self.is_dropped(section) };
        if self.uses.last() != Some(&new) {
            self.uses.push(new);
        }
    }

    pub fn add_tie(&mut self, tie: Tie) {
        self.ties.push((self.objects.len() - 1, tie));
    }

    /// Records how the latest finding of `report`, which is about invalid ELF, can harm a link.
    pub fn add_flaw(&mut self, report: &Report, harms: Vec<Harm>) {
        let (object, finding) = (self.objects.len() - 1, report.findings.len() - 1);
        self.flaws.push(Flaw { object, finding, harms });
    }

    /// Records that the finding at this position is about something in the group `home`.
    pub fn confine(&mut self, finding: usize, home: Option<u32>) {
        if let Some(home) = home {
            self.confined.insert(finding, self.copy_of(self.objects.len() - 1, home));
        }
    }

    /// Records where the object's own findings are among all findings.
    pub fn end_object(&mut self, findings: Range<usize>) {
        if let Some(object) = self.objects.last_mut() {
            object.findings = findings;
        }
    }

    pub fn object_count(&self) -> usize {
        self.objects.len()
    }

    /// Records that the link's next file holds these objects.
    pub fn add_file(&mut self, objects: Range<usize>) {
        self.files.push(objects);
    }

    /// Whether the link really ran, and succeeded. Options can make a linker accept what it would
    /// otherwise refuse.
    pub(super) fn is_known_to_link(&self) -> bool {
        self.witness.as_ref().is_some_and(Witness::has_succeeded)
    }

    /// Whether the link really ran, and found this name elsewhere than in the objects.
    pub(super) fn is_supplied(&self, name: NameId) -> bool {
        self.witness.as_ref().is_some_and(|it| it.supplies(self.names.quoted(name).0))
    }

    /// The linkers to replay the link for.
    pub(super) fn linkers(&self) -> &[Linker] {
        self.witness.as_ref().map_or(Linker::ALL, |it| std::slice::from_ref(&it.linker))
    }

    pub(super) fn has_only_archives(&self) -> bool {
        self.objects.iter().all(|object| object.archive.is_some())
    }

    /// The copy that is at `position` among the groups of `object`.
    pub(super) fn copy_of(&self, object: usize, position: u32) -> CopyId {
        self.objects[object].copies.start as u32 + position
    }

    pub(super) fn globals_of(&self, object: usize) -> &[Global] {
        &self.globals[self.objects[object].globals.clone()]
    }

    pub(super) fn file_of(&self, copy: CopyId) -> &str {
        &self.objects[self.copies[copy as usize].object as usize].name
    }

    /// A copy as a finding shows it. One group can be in any number of findings, so a signature of
    /// absurd length is cut.
    pub(super) fn shown(&self, copy: CopyId) -> String {
        let copy = &self.copies[copy as usize];
        let Quoted(signature) = self.names.quoted(copy.signature);
        let (start, rest) = signature.split_at(signature.len().min(4096));
        format!(
            "group [{}] {}{}",
            copy.index,
            Quoted(start),
            if rest.is_empty() { "" } else { "..." }
        )
    }
}

fn local_code(subject: &Subject, group: &CheckedGroup) -> Option<u64> {
    /// Many groups could name one large section, so only its size and its start are compared.
    const COMPARED: usize = 256;
    let symbol = subject.signature_symbol(group).filter(|it| it.is_local() && it.is_function())?;
    let code = subject.file.data(subject.section_of(symbol)?).ok()?;
    Some(XxHash3_64::oneshot(&code[..code.len().min(COMPARED)]) ^ code.len() as u64)
}
