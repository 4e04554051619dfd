//! Refuses what has no meaning in XCOFF, and what we cannot write there.

use crate::format::target::{Effect, RelocationFormat, RelocationType, Target};
use crate::write::error::Cause;
use crate::write::model::Model;
use crate::write::options::Options;
use crate::write::sections::{Destination, Link, SectionFlags, SectionType};
use crate::write::symbols::{SymbolKind, SymbolTable, Visibility};

pub(crate) fn refuse<T>(what: &'static str) -> Result<T, Cause> {
    Err(Cause::NotInXcoff { what })
}

/// Refuses the first thing in `list` that is present.
fn refuse_any<const N: usize>(list: [(bool, &'static str); N]) -> Result<(), Cause> {
    list.into_iter().find(|entry| entry.0).map_or(Ok(()), |entry| refuse(entry.1))
}

/// Checks the settings of the whole object. Those that only leave something out are ignored.
pub(super) fn check_options(model: &Model) -> Result<(), Cause> {
    let (Model { target, options, lists, .. }, usual) = (model, Options::default());
    refuse_any([
        (target.flags != 0 || target.os_abi.is_some(), "fields of the ELF header"),
        (target.relocation_format != RelocationFormat::Rela, "a choice of relocation format"),
        (
            (options.probe_naming, options.descriptor_key, options.descriptor_placement)
                != (usual.probe_naming, usual.descriptor_key, usual.descriptor_placement),
            "options for pseudo probes",
        ),
        (lists.address_significant.is_some(), "a list of address-significant symbols"),
        (!lists.kept.is_empty(), "section symbols"),
    ])
}

/// Checks that an item's section can become a csect.
pub(crate) fn check_section(
    destination: &Destination,
    is_retained: bool,
    symbols: &SymbolTable,
) -> Result<(), Cause> {
    use SectionFlags as F;
    let Destination { name, header, group, .. } = destination;
    // Merging is only an optimization, so mergeable data can go without.
    let known = F::ALLOC | F::WRITE | F::EXECUTE | F::MERGE | F::STRINGS;
    refuse_any([
        (header.flags.contains(F::TLS), "thread-local data"),
        (is_retained || header.flags.contains(F::RETAIN), "a retained section"),
        (group.is_some_and(|group| !group.comdat), "a group that is not COMDAT"),
        (
            ![SectionType::PROGBITS, SectionType::NOBITS].contains(&header.kind),
            "a section of a special ELF type, such as `.init_array`, a note or a group",
        ),
        (header.link != Link::None, "a link between sections"),
        (header.relocation_format.is_some(), "a choice of relocation format"),
        (!header.flags.contains(F::ALLOC), "a section that is not loaded, such as debug info"),
        (name.is(".eh_frame", symbols), "ELF's unwind tables"),
        (!known.contains(header.flags), "these ELF section flags"),
    ])
}

/// `other` is the symbol's `st_other`.
pub(crate) fn check_symbol(kind: SymbolKind, other: u8, is_absolute: bool) -> Result<(), Cause> {
    refuse_any([
        (kind == SymbolKind::Tls, "thread-local data"),
        (kind == SymbolKind::IndirectFunction, "an indirect function"),
        (kind == SymbolKind::File && !is_absolute, "a file symbol that is not absolute"),
        (kind != SymbolKind::File && is_absolute, "an absolute symbol"),
        (other != Visibility::of(other) as u8, "bits of `st_other` above the visibility"),
    ])
}

/// Checks a relocation at `offset` of its item. Returns the field at fault, and why.
pub(crate) fn check_relocation(
    target: Target,
    kind: RelocationType,
    offset: u32,
    has_symbol: bool,
) -> Result<(), (&'static str, &'static str)> {
    let unknown = ("type", "has a type that is not one of XCOFF's");
    match target.xcoff_relocation(kind).ok_or(unknown)?.effect {
        _ if !has_symbol => Err(("symbol", "needs a symbol or a section")),
        Effect::Branch if !offset.is_multiple_of(4) => {
            Err(("offset", "must be at the start of an instruction"))
        }
        Effect::Toc | Effect::TocUpper | Effect::TocLower if offset % 4 != 2 => {
            Err(("offset", "must be on the displacement, which is 2 bytes into its instruction"))
        }
        _ => Ok(()),
    }
}
