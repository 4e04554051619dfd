//! Turns a drawn layout into objects that link into a program without any library.

use object::elf::*;
use probelf::Guid;

use super::elf::{File, Info, Link, Relocation, Section, Symbol, SymbolRef, put};
use super::layout::Oddity::*;
use super::layout::{GroupCopy, Unit};

/// The instruction that starts the function `name`, by which its code can be found in a program.
pub fn marker(name: &str) -> Vec<u8> {
    [&[0x48, 0xb8][..], &Guid::of(name).0.to_le_bytes()].concat()
}

#[derive(Default)]
pub struct Builder {
    file: File,
    /// For each unwind entry, what it points at and the size of its code.
    unwound: Vec<(SymbolRef, usize)>,
    /// The names in the markers of its functions.
    pub functions: Vec<String>,
}

struct Function<'a> {
    name: &'a str,
    /// Copies of one function have the same identity, and different functions do not.
    identity: &'a str,
    binding: SymbolBind,
    flags: u64,
    calls: Vec<SymbolRef>,
}

fn named(name: &str) -> SymbolRef {
    SymbolRef::Named(name.to_owned())
}

fn section(name: &str, flags: u64, bytes: Vec<u8>) -> Section {
    Section { name: name.to_owned(), kind: SHT_PROGBITS.0, flags, bytes, ..Section::default() }
}

const RETURN: &[u8] = &[0xc3];
/// `exit(0)` as a system call.
const EXIT: &[u8] = &[0xb8, 60, 0, 0, 0, 0x31, 0xff, 0x0f, 0x05];

impl Builder {
    pub fn entry(units: &[Unit]) -> Self {
        let called = (0..units.len()).filter(|&at| units[at].is_called);
        let mut this = Self::default();
        this.add_plain("_start", called.map(|at| named(&format!("unit{at}"))).collect(), EXIT);
        this
    }

    pub fn unit(number: usize, unit: &Unit) -> Self {
        let mut this = Self::default();
        let mut calls: Vec<_> = unit.calls.iter().map(|name| named(name)).collect();
        for copy in &unit.copies {
            this.add_copy(number, copy, &mut calls);
        }
        this.add_plain(&format!("unit{number}"), calls, RETURN);
        this.add_plain(&format!("leaf{number}"), Vec::new(), RETURN);
        this
    }

    fn add_plain(&mut self, name: &str, calls: Vec<SymbolRef>, end: &[u8]) {
        self.add_function(
            Function { name, identity: name, binding: STB_GLOBAL, flags: 0, calls },
            end,
        );
    }

    /// Returns the indices of its code and relocations.
    fn add_function(&mut self, function: Function, end: &[u8]) -> Vec<usize> {
        let Function { name, identity, binding, flags, calls } = function;
        let (mut code, mut relocations) = (marker(identity), Vec::new());
        for target in calls {
            relocations.push(Relocation {
                offset: code.len() + 1,
                target,
                addend: -4,
                is_absolute: false,
            });
            code.extend([0xe8, 0, 0, 0, 0]);
        }
        code.extend(end);
        let (size, flags) = (code.len(), flags | SHF_ALLOC.0 | SHF_EXECINSTR.0);
        let added =
            self.file.add_relocated(section(&format!(".text.{name}"), flags, code), relocations);
        self.file.symbols.push(Symbol {
            id: named(name),
            binding,
            kind: STT_FUNC,
            section: added[0],
        });
        self.unwound.push((SymbolRef::OfSection(added[0]), size));
        self.functions.push(identity.to_owned());
        added
    }

    fn add_group(&mut self) -> usize {
        let group = Section {
            kind: SHT_GROUP.0,
            link: Link::Symbols,
            entry_size: 4,
            ..section(".group", 0, Vec::new())
        };
        self.file.add(group)
    }

    /// Fills in a group. A signature that names no function gets a local symbol.
    fn fill_group(&mut self, group: usize, id: SymbolRef, flags: u32, members: &[usize]) {
        if matches!(id, SymbolRef::Named(_)) && self.file.symbols.iter().all(|it| it.id != id) {
            let id = id.clone();
            self.file.symbols.push(Symbol {
                id,
                binding: STB_LOCAL,
                kind: STT_NOTYPE,
                section: group,
            });
        }
        let words = [flags].into_iter().chain(members.iter().map(|&index| index as u32));
        self.file.section(group).bytes = words.flat_map(u32::to_le_bytes).collect();
        self.file.section(group).info = Info::Symbol(id);
    }

    /// Adds a copy of a group, and to `calls` what the unit's own function calls of it.
    fn add_copy(&mut self, unit: usize, copy: &GroupCopy, calls: &mut Vec<SymbolRef>) {
        let is = |oddity| copy.oddity == Some(oddity);
        let [name, helper, extra] = ["f", "h", "x"].map(|it| format!("{it}{}", copy.group));
        let early = (!is(AfterItsMembers) && !is(Ungrouped)).then(|| self.add_group());
        let binding = if copy.is_weak != is(OtherBinding) { STB_WEAK } else { STB_GLOBAL };
        let flags = if is(Ungrouped) { 0 } else { SHF_GROUP.0 };
        let leaf = |name| Function { name, identity: name, binding, flags, calls: Vec::new() };

        let helpers = Vec::from_iter((!is(LacksHelper)).then(|| named(&helper)));
        let own = format!("{name} of {unit}");
        let mut members = self.add_function(
            match is(LocalFunction) {
                true => Function { identity: &own, binding: STB_LOCAL, ..leaf(&name) },
                false => Function { calls: helpers.clone(), ..leaf(&name) },
            },
            RETURN,
        );
        let (code, entry) = (members[0], self.unwound.len() - 1);
        calls.push(if is(CalledBySection) { SymbolRef::OfSection(code) } else { named(&name) });
        if !is(LacksHelper) {
            members.extend(self.add_function(leaf(&helper), RETURN));
            calls.extend(helpers.into_iter().filter(|_| unit.is_multiple_of(2)));
        }
        if is(HasExtraSymbol) || is(HasUnusedExtraSymbol) {
            members.extend(self.add_function(leaf(&extra), RETURN));
            calls.extend(is(HasExtraSymbol).then(|| named(&extra)));
        }
        let Some(group) = early.or_else(|| is(AfterItsMembers).then(|| self.add_group())) else {
            return;
        };

        let (mut signature, mut group_flags) = (named(&name), GRP_COMDAT.0);
        match copy.oddity {
            Some(OtherSignature) => signature = named(&format!("other{}", copy.group)),
            Some(SignedBySection) => signature = SymbolRef::OfSection(code),
            Some(EmptySignature) => signature = named(""),
            Some(Plain) => group_flags = 0,
            Some(UnknownFlags) => group_flags |= 0x10_0000,
            Some(UnlistedMember) => drop(members.pop()),
            Some(RelocationsOutside) => self.file.section(members.remove(1)).flags = 0,
            Some(MemberListedTwice) => members.push(code),
            Some(MissingMember) => members.push(99),
            Some(MemberWithoutFlag) => self.file.section(code).flags &= !SHF_GROUP.0,
            Some(UnwindEntryBySymbol) => self.unwound[entry].0 = named(&name),
            Some(TwoUnwindEntries) => self.unwound.push(self.unwound[entry].clone()),
            _ => {}
        }
        self.fill_group(group, signature.clone(), group_flags, &members);
        let header = self.file.section(group);
        match copy.oddity {
            Some(NoWords) => header.bytes.clear(),
            Some(PartOfWord) => header.bytes.extend([0, 0]),
            Some(WrongEntrySize) => header.entry_size = 0,
            Some(WrongSymbolTable) => header.link = Link::None,
            Some(MissingSignature) => header.info = Info::Number(99),
            Some(FlaggedAsMember) => header.flags = SHF_GROUP.0,
            Some(BesideEmptyGroup) => {
                let empty = self.add_group();
                self.fill_group(empty, named("gone"), GRP_COMDAT.0, &[]);
            }
            Some(SharesSignatureInObject) => {
                let twin = self.add_group();
                let members = self.add_function(leaf(&extra), RETURN);
                self.fill_group(twin, signature, GRP_COMDAT.0, &members);
                calls.extend(unit.is_multiple_of(2).then(|| named(&extra)));
            }
            Some(LinkedFromOutside) => {
                let linked = section("entries", SHF_ALLOC.0 | SHF_LINK_ORDER.0, vec![0; 8]);
                self.file.add(Section { link: Link::Section(code), ..linked });
            }
            _ => {}
        }
        // Debug info refers to every copy from outside its group, which is sound.
        let name = if is(NamedInUnloadedSection) { ".sizes" } else { ".debug_frame" };
        let reference = Relocation {
            offset: 0,
            target: SymbolRef::OfSection(code),
            addend: 0,
            is_absolute: true,
        };
        self.file.add_relocated(section(name, 0, vec![0; 4]), vec![reference]);
    }

    pub fn into_bytes(mut self) -> Vec<u8> {
        // A CIE that says that addresses are relative and have 32 bits.
        let mut frames =
            b"\x14\0\0\0\0\0\0\0\x01zR\0\x01\x78\x10\x01\x1b\x0c\x07\x08\x90\x01\0\0".to_vec();
        let mut relocations = Vec::new();
        for (target, size) in self.unwound {
            let start = frames.len();
            relocations.push(Relocation {
                offset: start + 8,
                target,
                addend: 0,
                is_absolute: false,
            });
            put(&mut frames, &[(20, 4), (start as u64 + 4, 4), (0, 4), (size as u64, 4), (0, 8)]);
        }
        self.file.add_relocated(section(".eh_frame", SHF_ALLOC.0, frames), relocations);
        self.file.add(section(".note.GNU-stack", 0, Vec::new()));
        self.file.into_bytes()
    }
}
