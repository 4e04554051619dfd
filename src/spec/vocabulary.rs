//! Converts between ELF constants and the words that a spec uses for them.

use object::elf;

use super::fault::{Fault, unknown};
use super::model::scalars::{NameOrNumber, Number};
use crate::format::target::{RelocationNames, RelocationType};
use crate::util::escape::Quoted;
use crate::write::{SectionFlags, SectionType, SymbolKind, Visibility};

pub(crate) const SYMBOL_TYPES: [(&str, SymbolKind); 7] = [
    ("notype", SymbolKind::NoType),
    ("object", SymbolKind::Object),
    ("func", SymbolKind::Function),
    ("file", SymbolKind::File),
    ("common", SymbolKind::Common),
    ("tls", SymbolKind::Tls),
    ("ifunc", SymbolKind::IndirectFunction),
];

const FLAG_LETTERS: [(char, SectionFlags); 10] = [
    ('a', SectionFlags::ALLOC),
    ('w', SectionFlags::WRITE),
    ('x', SectionFlags::EXECUTE),
    ('M', SectionFlags::MERGE),
    ('S', SectionFlags::STRINGS),
    ('o', SectionFlags::LINK_ORDER),
    ('G', SectionFlags::GROUP),
    ('T', SectionFlags::TLS),
    ('R', SectionFlags::RETAIN),
    ('e', SectionFlags::EXCLUDE),
];

/// The value of a constant that is given as one of `names` or as a 32-bit number. `what` describes
/// the constant in an error.
fn constant<'n>(
    what: &str,
    value: &NameOrNumber,
    names: impl Iterator<Item = (&'n str, u32)> + Clone,
) -> Result<u32, Fault> {
    match value {
        NameOrNumber::Number(Number(number)) => {
            u32::try_from(*number).map_err(|_| format!("{what} {number} does not fit in 32 bits"))
        }
        NameOrNumber::Name(name) => match names.clone().find(|known| known.0 == &**name) {
            Some(known) => Ok(known.1),
            None => Err(unknown(what, name, names.map(|known| known.0))),
        },
    }
    .map_err(Fault::new)
}

/// Like `constant`, for the key `type`.
fn type_constant<'n>(
    what: &str,
    value: &NameOrNumber,
    names: impl Iterator<Item = (&'n str, u32)> + Clone,
) -> Result<u32, Fault> {
    constant(what, value, names).map_err(|fault| fault.under("type"))
}

fn name_or_number(name: Option<&'static str>, number: u64) -> NameOrNumber<'static> {
    name.map_or(NameOrNumber::Number(Number(number)), |name| NameOrNumber::Name(name.into()))
}

pub(super) fn relocation_type(
    names: &RelocationNames,
    value: &NameOrNumber,
) -> Result<RelocationType, Fault> {
    if let NameOrNumber::Name(name) = value
        && let Some(&kind) = names.get(&**name)
    {
        return Ok(kind);
    }
    let names = names.iter().map(|(&name, kind)| (name, kind.0));
    type_constant("relocation type", value, names).map(RelocationType)
}

/// Spells relocation types by their current names.
pub(crate) struct RelocationSpeller(Vec<Option<&'static str>>);

impl RelocationSpeller {
    pub fn new(names: &RelocationNames) -> Self {
        let count = names.values().map(|kind| kind.0 as usize + 1).max().unwrap_or(0);
        let mut by_number = vec![None; count];
        names.iter().rev().for_each(|(&name, kind)| by_number[kind.0 as usize] = Some(name));
        Self(by_number)
    }

    pub fn spell(&self, kind: u32) -> NameOrNumber<'static> {
        name_or_number(self.0.get(kind as usize).copied().flatten(), kind.into())
    }
}

fn machines() -> impl Iterator<Item = (&'static str, u32)> + Clone {
    const HIGHEST_NAMED: u16 = 300;
    (0..=HIGHEST_NAMED)
        .filter_map(|number| Some((elf::Machine::NAMES.name(elf::Machine(number))?, number.into())))
}

pub(super) fn machine(value: &NameOrNumber) -> Result<elf::Machine, Fault> {
    let narrow = |number| u16::try_from(number).map_err(|_| Fault::new("a machine has 16 bits"));
    let number = constant("machine", value, machines()).and_then(narrow);
    number.map(elf::Machine).map_err(|fault| fault.under("e-machine"))
}

pub(crate) fn machine_name(machine: elf::Machine) -> NameOrNumber<'static> {
    let named = machines().find(|known| known.1 == u32::from(machine.0));
    name_or_number(named.map(|known| known.0), machine.0.into())
}

/// The names and numbers of the section types that the machine knows. The `object` crate gives names
/// by number, so we try the standard, GNU and processor-specific ranges.
fn section_types(machine: elf::Machine) -> impl Iterator<Item = (&'static str, u32)> + Clone {
    let names = elf::machine_names(machine).sht;
    let numbers = (0..0x20).chain(0x6fff_fff0..0x7000_0010);
    let known =
        numbers.filter_map(move |number| Some((names.name(elf::SectionType(number))?, number)));
    known.chain(SectionType::LLVM.iter().map(|&(name, kind)| (name, kind.0)))
}

pub(super) fn section_type(
    machine: elf::Machine,
    value: &NameOrNumber,
) -> Result<SectionType, Fault> {
    // Assemblers spell `SHT_NOBITS` as `nobits`.
    let short = section_types(machine).find(|known| {
        matches!(value, NameOrNumber::Name(name) if known.0["SHT_".len()..].eq_ignore_ascii_case(name))
    });
    short
        .map_or_else(
            || type_constant("section type", value, section_types(machine)),
            |known| Ok(known.1),
        )
        .map(SectionType)
}

pub(crate) fn section_type_name(machine: elf::Machine, kind: SectionType) -> NameOrNumber<'static> {
    name_or_number(
        section_types(machine).find(|known| known.1 == kind.0).map(|known| known.0),
        kind.0.into(),
    )
}

pub(super) fn symbol_type(value: &NameOrNumber) -> Result<SymbolKind, Fault> {
    let names = SYMBOL_TYPES.iter().map(|&(name, kind)| (name, kind as u32));
    let number = type_constant("symbol type", value, names)?;
    let known = SYMBOL_TYPES.iter().find(|known| known.1 as u32 == number);
    let unsupported = || Fault::at("type", format!("symbol type {number} is not supported"));
    known.map(|known| known.1).ok_or_else(unsupported)
}

/// The symbol types that an exact spec has names for.
fn exact_symbol_types() -> impl Iterator<Item = (&'static str, u32)> + Clone {
    let ordinary = SYMBOL_TYPES.iter().map(|&(name, kind)| (name, kind as u32));
    ordinary.chain([("section", elf::STT_SECTION.0.into())])
}

/// A symbol's type in an exact spec, where it may be any number that fits.
pub(super) fn any_symbol_type(value: &NameOrNumber) -> Result<u8, Fault> {
    match type_constant("symbol type", value, exact_symbol_types())? {
        number @ 0..16 => Ok(number as u8),
        number => Err(Fault::at("type", format!("symbol type {number} does not fit in 4 bits"))),
    }
}

pub(crate) fn any_symbol_type_name(kind: u8) -> NameOrNumber<'static> {
    let named = exact_symbol_types().find(|known| known.1 == u32::from(kind));
    name_or_number(named.map(|known| known.0), kind.into())
}

/// `st_other`, from the keys `visibility` and `other`.
pub(super) fn symbol_other(
    visibility: Option<Visibility>,
    other: Option<Number<u8>>,
) -> Result<u8, Fault> {
    match other.unwrap_or_default().0 {
        other if other % 4 == 0 => Ok(other | visibility.unwrap_or_default() as u8),
        _ => Err(Fault::at("other", "its two low bits belong to `visibility`")),
    }
}

pub(super) fn flags(value: &NameOrNumber) -> Result<SectionFlags, Fault> {
    let letters = match value {
        NameOrNumber::Number(Number(bits)) => return Ok(SectionFlags(*bits)),
        NameOrNumber::Name(letters) => letters,
    };
    letters.chars().try_fold(SectionFlags(0), |flags, letter| {
        let Some(known) = FLAG_LETTERS.iter().find(|known| known.0 == letter) else {
            let all: String = FLAG_LETTERS.iter().map(|known| known.0).collect();
            let letter = Quoted(letter.to_string());
            return Err(Fault::at(
                "flags",
                format!("unknown flag {letter}; the letters are {all}"),
            ));
        };
        Ok(flags | known.1)
    })
}

/// Spells flags as assembler letters, or as a number if any of them has no letter.
pub(crate) fn flag_letters(flags: SectionFlags) -> NameOrNumber<'static> {
    let set = || FLAG_LETTERS.iter().filter(|known| flags.contains(known.1));
    if set().fold(SectionFlags(0), |all, known| all | known.1) == flags {
        NameOrNumber::Name(set().map(|known| known.0).collect::<String>().into())
    } else {
        NameOrNumber::Number(Number(flags.0))
    }
}
