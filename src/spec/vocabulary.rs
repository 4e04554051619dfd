//! Converts between ELF constants and the words that a spec uses for them.

use object::elf;

use super::fault::unknown;
use super::scalars::{NameOrNumber, Number};
use crate::format::target::{RelocationType, Target};
use crate::util::escape::Quoted;
use crate::write::{SectionFlags, SectionType, SymbolKind};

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
) -> Result<u32, String> {
    match value {
        NameOrNumber::Number(Number(number)) => {
            u32::try_from(*number).map_err(|_| format!("{what} {number} does not fit in 32 bits"))
        }
        NameOrNumber::Name(name) => match names.clone().find(|known| known.0 == &**name) {
            Some(known) => Ok(known.1),
            None => Err(unknown(what, name, names.map(|known| known.0))),
        },
    }
}

fn name_or_number(name: Option<&'static str>, number: u64) -> NameOrNumber<'static> {
    name.map_or(NameOrNumber::Number(Number(number)), |name| NameOrNumber::Name(name.into()))
}

#[inline]
pub(super) fn relocation_type(
    target: Target,
    value: &NameOrNumber,
) -> Result<RelocationType, String> {
    if let NameOrNumber::Name(name) = value
        && let Some(kind) = target.relocation(name)
    {
        return Ok(kind);
    }
    let names = target.relocation_names().iter().map(|(&name, kind)| (name, kind.0));
    constant("relocation type", value, names).map(RelocationType)
}

pub(crate) fn relocation_name(target: Target, kind: RelocationType) -> NameOrNumber<'static> {
    let named = target.relocation_names().iter().find(|entry| *entry.1 == kind);
    name_or_number(named.map(|entry| *entry.0), kind.0.into())
}

/// The names and numbers of the section types that the target knows. The `object` crate gives names
/// by number, so we try the standard, LLVM, GNU and processor-specific ranges.
fn section_types(target: Target) -> impl Iterator<Item = (&'static str, u32)> + Clone {
    let names = elf::machine_names(target.machine()).sht;
    let llvm = 0x6fff_4c00..0x6fff_4c20;
    let numbers = (0..0x20).chain(llvm).chain(0x6fff_fff0..0x7000_0010);
    numbers.filter_map(move |number| match SectionType(number) {
        SectionType::LLVM_ADDRSIG => Some(("SHT_LLVM_ADDRSIG", number)),
        _ => Some((names.name(elf::SectionType(number))?, number)),
    })
}

pub(super) fn section_type(target: Target, value: &NameOrNumber) -> Result<SectionType, String> {
    // Assemblers spell `SHT_NOBITS` as `nobits`.
    let short = section_types(target).find(|known| {
        matches!(value, NameOrNumber::Name(name) if known.0["SHT_".len()..].eq_ignore_ascii_case(name))
    });
    short
        .map_or_else(|| constant("section type", value, section_types(target)), |known| Ok(known.1))
        .map(SectionType)
}

pub(crate) fn section_type_name(target: Target, kind: SectionType) -> NameOrNumber<'static> {
    name_or_number(
        section_types(target).find(|known| known.1 == kind.0).map(|known| known.0),
        kind.0.into(),
    )
}

pub(super) fn symbol_type(value: &NameOrNumber) -> Result<SymbolKind, String> {
    let names = SYMBOL_TYPES.iter().map(|&(name, kind)| (name, kind as u32));
    let number = constant("symbol type", value, names)?;
    let known = SYMBOL_TYPES.iter().find(|known| known.1 as u32 == number);
    known.map(|known| known.1).ok_or_else(|| format!("symbol type {number} is not supported"))
}

pub(super) fn flags(value: &NameOrNumber) -> Result<SectionFlags, String> {
    match value {
        NameOrNumber::Number(Number(bits)) => Ok(SectionFlags(*bits)),
        NameOrNumber::Name(letters) => {
            letters.chars().try_fold(SectionFlags(0), |flags, letter| {
                let known =
                    FLAG_LETTERS.iter().find(|known| known.0 == letter).ok_or_else(|| {
                        let letters: String = FLAG_LETTERS.iter().map(|known| known.0).collect();
                        format!(
                            "unknown flag {}; the letters are {letters}",
                            Quoted(letter.to_string())
                        )
                    })?;
                Ok(flags | known.1)
            })
        }
    }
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
