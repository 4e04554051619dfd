//! Lifts symbols and their attributes.

use object::elf;

use super::keys::Keys;
use super::survey::{Role, Survey};
use super::{unless, unrepresentable};
use crate::read::ReadError;
use crate::read::elf::Symbol;
use crate::spec::model::scalars::{Bits, NameOrNumber, Number};
use crate::spec::model::{Item, Kind, Label};
use crate::spec::vocabulary::SYMBOL_TYPES;
use crate::write::defaults;
use crate::write::{Binding, SymbolKind, Visibility};

pub(super) fn binding(number: u8) -> Option<Binding> {
    use Binding::*;
    [Local, Global, Weak, Unique].into_iter().find(|&known| known as u8 == number)
}

/// The visibility in `st_other`.
pub(super) fn visibility(other: u8) -> Visibility {
    use Visibility::*;
    [Default, Internal, Hidden, Protected][usize::from(other & 3)]
}

/// A symbol as a label, with only the attributes that differ from these defaults.
pub(super) fn label<'a>(
    symbol: &Symbol,
    keys: &Keys<'a>,
    default_binding: Binding,
    default_kind: SymbolKind,
) -> Result<Label<'a>, ReadError> {
    let (info, other) = (symbol.sym.st_info, symbol.sym.st_other);
    let binding = binding(info.st_bind().0)
        .ok_or_else(|| unrepresentable(symbol, format_args!("binding {}", info.st_bind().0)))?;
    let kind = SYMBOL_TYPES.into_iter().find(|known| known.1 as u8 == info.st_type().0);
    let kind = kind
        .ok_or_else(|| unrepresentable(symbol, format_args!("type {} here", info.st_type().0)))?;
    if symbol.name.is_empty() && binding != Binding::Local {
        return Err(unrepresentable(symbol, "a symbol without a name that is not local"));
    }
    Ok(Label {
        name: keys.name(symbol).into(),
        id: keys.id(symbol),
        section: None,
        overrides: None,
        offset: None,
        size: unless(0, symbol.sym.st_size).map(Number),
        elf_type: (kind.1 != default_kind).then(|| NameOrNumber::Name(kind.0.into())),
        binding: unless(default_binding, binding),
        visibility: unless(Visibility::Default, visibility(other.0)),
        other: unless(0, other.with_visibility(elf::STV_DEFAULT).0).map(Number),
    })
}

/// Makes an item of `kind` that has the name and symbol attributes of `label`.
pub(super) fn item(kind: Kind, label: Label) -> Item {
    let Label { name, id, size, elf_type, binding, visibility, other, .. } = label;
    Item { kind, name, id, size, elf_type, binding, visibility, other, ..Item::default() }
}

/// Makes items for the undefined, absolute and common symbols.
///
/// An undefined symbol with default attributes gets no item if something refers to it, because that
/// reference is enough to recreate it.
pub(super) fn sectionless<'a>(
    survey: &Survey,
    keys: &Keys<'a>,
) -> Result<Vec<Item<'a>>, ReadError> {
    let mut items = Vec::new();
    for symbol in survey.symbols.iter().skip(1) {
        if let Some(section) = symbol.sym.section {
            check_has_a_place(survey, symbol, section)?;
            continue;
        }
        let is_common = symbol.sym.st_shndx == elf::SHN_COMMON;
        let is_undefined = symbol.sym.st_shndx == elf::SHN_UNDEF;
        let default_kind = match is_undefined && survey.is_used_as_tls[symbol.index as usize] {
            true => SymbolKind::Tls,
            false => defaults::sectionless_kind(is_common),
        };
        let mut item =
            item(Kind::Symbol, label(symbol, keys, defaults::SECTIONLESS_BINDING, default_kind)?);
        match symbol.sym.st_shndx {
            index if index != elf::SHN_ABS && symbol.kind() == elf::STT_FILE => {
                return Err(unrepresentable(symbol, "a file symbol that is not absolute"));
            }
            elf::SHN_UNDEF if symbol.sym.st_value == 0 => {
                let is_plain = item.size.is_none()
                    && item.elf_type.is_none()
                    && item.binding.is_none()
                    && symbol.sym.st_other.0 == 0
                    && !keys.has_namesake(symbol);
                if is_plain && survey.is_referenced(symbol) {
                    continue;
                }
            }
            elf::SHN_ABS if symbol.kind() == elf::STT_FILE && symbol.sym.st_value == 0 => {}
            elf::SHN_ABS => item.value = Some(Bits(symbol.sym.st_value)),
            elf::SHN_COMMON => {
                (item.common, item.align) = (Some(true), Some(Number(symbol.sym.st_value)))
            }
            special => {
                let what = format_args!(
                    "section index {:#x} with value {}",
                    special.0, symbol.sym.st_value
                );
                return Err(unrepresentable(symbol, what));
            }
        }
        items.push(item);
    }
    Ok(items)
}

/// Refuses a symbol in a section that is not lifted as contents, such as a probe section, because
/// the spec has nowhere to put it.
///
/// Some can be dropped safely if they are local and unreferenced: section symbols, `$d` mapping
/// symbols, and the signature of a group.
fn check_has_a_place(survey: &Survey, symbol: &Symbol, section: u32) -> Result<(), ReadError> {
    let role = survey.roles[section as usize];
    let is_mapping = matches!(symbol.name, b"$d" | [b'$', b'd', b'.', ..]);
    let is_signature =
        role == Role::Group && survey.sections[section as usize].header.sh_info == symbol.index;
    let is_incidental = symbol.is_local()
        && !survey.is_referenced(symbol)
        && (symbol.kind() == elf::STT_SECTION || is_mapping || is_signature);
    if role == Role::Contents || is_incidental {
        return Ok(());
    }
    Err(unrepresentable(symbol, format_args!("a symbol in {}", survey.sections[section as usize])))
}
