//! Converts the parts of an item that name symbols: its group, labels and relocations.

use super::patch::{Patch, Subject};
use super::site::Site;
use super::{Builder, only_exact};
use crate::spec::fault::Fault;
use crate::spec::model::scalars::{NameOrNumber, Number, Signature};
use crate::spec::model::{self, Item, Label};
use crate::spec::vocabulary;
use crate::util::escape::Quoted;
use crate::write::{Binding, Group, Reference, Relocation, Symbol, SymbolId, Visibility};

impl Builder<'_, '_> {
    /// The symbol of the label at `site`.
    pub(super) fn label(&mut self, label: &Label, site: Site) -> Result<Symbol, Fault> {
        let Label { elf_type, binding, visibility, other, .. } = label;
        if label.section.is_some() {
            return Err(only_exact("section"));
        } else if label.id.is_some() {
            self.names.outline()?;
        }
        let id = self.names.defined(&label.name, label.id.as_deref(), &mut self.object);
        let id = id.map_err(|error| Fault::at(site.name_key(), error))?;
        if let Some(overrides) = label.overrides.clone() {
            let subject = Subject::Item(None, Some(id));
            self.patches.push(Patch { subject, overrides, site });
        }
        let symbol = symbol_with_attributes(id, elf_type.as_ref(), *binding, *visibility, *other)?;
        Ok(symbol.size(label.size.unwrap_or_default().0))
    }

    /// The group that the key `comdat` or `group` asks for. `own` is the item's symbol, which is
    /// the signature if the value is `true`. A section item has none, and uses its name.
    pub(super) fn group(
        &mut self,
        item: &Item,
        own: Option<SymbolId>,
    ) -> Result<Option<Group>, Fault> {
        let mut signature = |value: &Option<Signature>| match (value, own) {
            (None | Some(Signature::Own(false)), _) => Ok(None),
            (Some(Signature::Own(true)), Some(own)) => Ok(Some(own)),
            (Some(Signature::Own(true)), None) => {
                self.names.symbol(&item.name, &mut self.object).map(Some)
            }
            (Some(Signature::Named(name)), _) => {
                if matches!(&**name, "true" | "false") && !self.names.is_defined(name)? {
                    let name = &**name;
                    return Err(Fault::new(format!(
                        "this would name a group `{name}`; leave out the quotes"
                    )));
                }
                self.names.symbol(name, &mut self.object).map(Some)
            }
        };
        let comdat = signature(&item.comdat).map_err(|fault| fault.under("comdat"))?;
        match (comdat, signature(&item.group).map_err(|fault| fault.under("group"))?) {
            (Some(_), Some(_)) => {
                Err(Fault::at("group", "an item takes `comdat` or `group`, not both"))
            }
            (comdat, plain) => Ok(comdat.map(Group::Comdat).or(plain.map(Group::Plain))),
        }
    }

    pub(super) fn relocation(
        &mut self,
        relocation: &model::Relocation,
        offset: u32,
    ) -> Result<Relocation, Fault> {
        let model::Relocation { symbol, section, addend, .. } = relocation;
        let target = self.object.target();
        let kind = vocabulary::relocation_type(target.relocation_names(), &relocation.kind)?;
        if symbol.is_none() && section.is_none() && target.relocated_size(kind) > 0 {
            let message = "missing key `symbol` or `section`; `symbol = \"\"` means none";
            return Err(Fault::new(message));
        }
        let to = self.reference(symbol.as_deref(), section.as_deref())?;
        let addend = addend.map_or(0, |bits| bits.0 as i64);
        let made = Relocation::new(offset, kind, to, addend);
        Ok(made.unchecked(relocation.unchecked == Some(true)))
    }

    /// Resolves the keys `symbol` and `section` of a relocation or an address-significant entry.
    pub(super) fn reference(
        &mut self,
        symbol: Option<&str>,
        section: Option<&str>,
    ) -> Result<Reference, Fault> {
        match (symbol, section) {
            (None | Some(""), None) => Ok(Reference::None),
            (Some(name), None) => {
                let symbol = self.checked_symbol(name, "refer to it with `section`");
                symbol.map(Into::into).map_err(|fault| fault.under("symbol"))
            }
            (None, Some(name)) => {
                let section = self.names.section(name, &mut self.object);
                section.map(Into::into).map_err(|fault| fault.under("section"))
            }
            (Some(_), Some(_)) => Err(Fault::at("section", "give `symbol` or `section`, not both")),
        }
    }

    /// The symbol that a piece refers to.
    pub(super) fn symbol_not_section(&mut self, name: &str) -> Result<SymbolId, Fault> {
        if name.is_empty() {
            return Err(Fault::new("the name is empty"));
        }
        self.checked_symbol(name, "put a label in it, and refer to that")
    }

    /// Refuses a name that is clearly a section's, which would silently become an undefined symbol.
    fn checked_symbol(&mut self, name: &str, advice: &str) -> Result<SymbolId, Fault> {
        if self.names.is_only_a_section(name, &mut self.object)? {
            return Err(Fault::new(format!("{} is a section; {advice}", Quoted(name))));
        }
        self.names.symbol(name, &mut self.object)
    }
}

pub(super) fn symbol_with_attributes(
    id: SymbolId,
    kind: Option<&NameOrNumber>,
    binding: Option<Binding>,
    visibility: Option<Visibility>,
    other: Option<Number<u8>>,
) -> Result<Symbol, Fault> {
    let kind = kind.map(vocabulary::symbol_type).transpose()?;
    let mut symbol = Symbol { kind, binding, ..Symbol::new(id) };
    symbol.other = vocabulary::symbol_other(visibility, other)?;
    Ok(symbol)
}
