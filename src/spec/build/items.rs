//! Turns each kind of spec item into calls to the builder.

use super::{Builder, blame, placement};
use crate::format::probe::encode::{ProbeList, TreeEncoder};
use crate::format::probe::{CfgHash, Guid};
use crate::spec::fault::Fault;
use crate::spec::model::{self, Item, Kind, Label, list};
use crate::spec::scalars::{Hex, NameOrNumber, Number, Signature};
use crate::spec::vocabulary;
use crate::util::escape::Quoted;
use crate::util::limits;
use crate::write::{
    Binding, Data, Definition, Function, Group, Reference, Relocation, Section, SectionRef, Symbol,
    SymbolId, Visibility,
};

/// Applies the keys that functions, data and sections share. It is a macro because the three types
/// have setters of the same names but no common trait.
macro_rules! set_contents {
    ($builder:expr, $item:expr, $target:expr, $group:expr) => {
        if let Some(group) = $group {
            $target.group(group);
        }
        if let Some(align) = $item.align {
            $target.align(align.0);
        }
        for (position, label) in list(&$item.symbols).iter().enumerate() {
            let symbol =
                $builder.label(label).map_err(|fault| fault.in_list("symbols", position))?;
            $target.label(label.offset.unwrap_or_default().0, symbol);
        }
        for (position, relocation) in list(&$item.relocations).iter().enumerate() {
            let relocation = $builder.relocation(relocation);
            $target.relocation(relocation.map_err(|fault| fault.in_list("relocations", position))?);
        }
    };
}

/// Applies the keys that functions and data share.
macro_rules! set_placement {
    ($builder:expr, $item:expr, $target:expr) => {
        if let Some(name) = $item.section.as_deref() {
            match $builder.names.section_by_id(name) {
                Some(section) => $target.in_section(section),
                None if name.is_empty() => return Err(Fault::at("section", "the name is empty")),
                None => $target.section(name),
            };
        }
        if let Some(offset) = $item.offset {
            $target.offset(offset.0);
        }
        if $item.retain == Some(true) {
            $target.retain();
        }
    };
}

impl<'s> Builder<'s> {
    /// Adds the item at `position` in the spec. The caller adds that position to any fault.
    pub(super) fn add(&mut self, position: usize, item: &'s Item) -> Result<(), Fault> {
        if let Some(key) = item.misplaced_key() {
            let kinds = Item::KEYS.iter().filter(|entry| entry.0 == key).flat_map(|entry| entry.1);
            let kinds: Vec<_> = kinds.map(|kind| kind.name()).collect();
            let message = format!(
                "`{key}` is a key of {} items, not of {} items",
                kinds.join(", "),
                item.kind.name()
            );
            return Err(Fault::at(key, message));
        }
        let section = match item.kind {
            Kind::Function => SectionRef::of(self.add_function(item)?),
            Kind::Data => SectionRef::of(self.add_data(item)?),
            Kind::Section => self.add_section(position, item)?,
            Kind::Descriptor => return self.add_descriptor(item),
            Kind::Symbol => return self.add_symbol(item),
        };
        if item.section_symbol == Some(true) {
            self.object.keep_section_symbol(section).map_err(Fault::new)?;
        }
        Ok(())
    }

    fn add_function(&mut self, item: &'s Item) -> Result<SymbolId, Fault> {
        let code = item.code.as_ref().ok_or_else(|| Fault::new("missing key `code`"))?;
        let (id, symbol) = self.own_symbol(item)?;
        let symbol = symbol.size(item.size.map_or(code.0.len() as u64, |size| size.0));
        let mut function = self.spare_function.take().unwrap_or_else(|| Function::new(symbol));
        function.reset(symbol).code(&code.0).code(hex(&item.padding));
        set_contents!(self, item, function, self.group(item, Some(id))?);
        set_placement!(self, item, function);
        match item.thumb {
            Some(true) => function.thumb(),
            Some(false) => function.arm(),
            None => &mut function,
        };
        if let Some(Number(count)) = item.counters {
            function.counters(self.names.counters(id, count, &mut self.object)?);
        }
        self.set_probes(item, &mut function)?;
        self.object.add_function(&function).map_err(|error| blame::in_item(&error, item))?;
        self.spare_function = Some(function);
        Ok(id)
    }

    /// Applies the keys `source`, `cfg-hash` and `probes`.
    fn set_probes(&mut self, item: &'s Item, function: &mut Function) -> Result<(), Fault> {
        // A source that is given as `#<GUID>` has no name for the builder to hash, so its probes
        // are added with that GUID as an explicit root.
        let unnamed_source = item.source.as_deref().and_then(Guid::from_literal);
        if let Some(name) = item.source.as_deref().filter(|_| unnamed_source.is_none()) {
            if name.is_empty() {
                return Err(Fault::at("source", "the name is empty"));
            }
            function.source(self.object.symbol(name).map_err(|error| Fault::at("source", error))?);
        }
        if let Some(hash) = item.cfg_hash {
            if unnamed_source.is_some() {
                return Err(Fault::at(
                    "cfg-hash",
                    "a descriptor needs the source function's name, not a GUID",
                ));
            }
            function.cfg_hash(CfgHash(hash.0.0));
        }

        let source = item.source.as_deref().unwrap_or(&item.name);
        for (position, probe) in list(&item.probes).iter().enumerate() {
            let blame = |fault: Fault| fault.in_list("probes", position);
            if probe.symbol.is_some() {
                return Err(blame(Fault::at(
                    "symbol",
                    "a function's probes count from its own symbol",
                )));
            }
            let source_guid = |_: &mut _| unnamed_source.unwrap_or_else(|| Guid::of(source));
            let (probe, root) = self.probes.read(probe, source_guid).map_err(blame)?;
            let other_root =
                root.filter(|&root| root != source || Guid::from_literal(root).is_some());
            match other_root.map(|root| self.probes.guid(root)).or(unnamed_source) {
                Some(root) => function.rooted_probe(root, probe, self.probes.stack()),
                None => function.inlined_probe(probe, self.probes.stack()),
            };
        }
        Ok(())
    }

    fn add_data(&mut self, item: &'s Item) -> Result<SymbolId, Fault> {
        if item.bytes.is_none() && item.size.is_none() {
            return Err(Fault::new("missing key `bytes` or `size`"));
        }
        let (id, symbol) = self.own_symbol(item)?;
        let mut data = Data::new(symbol);
        data.bytes(hex(&item.bytes)).zeros(zeros_after(hex(&item.bytes), item.size)?);
        set_contents!(self, item, data, self.group(item, Some(id))?);
        set_placement!(self, item, data);
        self.object.add_data(&data).map_err(|error| blame::in_item(&error, item))?;
        Ok(id)
    }

    fn add_section(&mut self, position: usize, item: &'s Item) -> Result<SectionRef, Fault> {
        let target = self.object.target();
        let mut section = Section::new(&*item.name);
        let bytes = [hex(&item.bytes), &self.encode_raw_probes(item)?].concat();
        section
            .id(self.names.section_handle(position))
            .bytes(&bytes)
            .zeros(zeros_after(&bytes, item.size)?);

        let group = match (&item.signature, &item.members) {
            (None, None) => self.group(item, None)?,
            _ => self.set_group_table(item, &mut section).map(|()| None)?,
        };
        set_contents!(self, item, section, group);
        if let Some(kind) = &item.elf_type {
            section.kind(
                vocabulary::section_type(target, kind)
                    .map_err(|message| Fault::at("type", message))?,
            );
        }
        if let Some(flags) = &item.flags {
            section.flags(vocabulary::flags(flags).map_err(|message| Fault::at("flags", message))?);
        }
        if let Some(size) = item.entry_size {
            section.entry_size(size.0);
        }
        if let Some(format) = item.relocation_format {
            section.relocation_format(format);
        }
        match item.link.as_deref() {
            Some(".symtab") => section.link_to_symbols(),
            Some(name) => section.link(
                self.names.section(name, &mut self.object).map_err(|fault| fault.under("link"))?,
            ),
            None => &mut section,
        };
        self.object
            .add_section(&section)
            .map(Into::into)
            .map_err(|error| blame::in_item(&error, item))
    }

    /// Makes `section` a hand-written group, from the keys `signature`, `comdat` and `members`.
    fn set_group_table(&mut self, item: &'s Item, section: &mut Section) -> Result<(), Fault> {
        let signature =
            item.signature.as_deref().ok_or_else(|| Fault::new("missing key `signature`"))?;
        let signature = self
            .names
            .symbol(signature, &mut self.object)
            .map_err(|fault| fault.under("signature"))?;
        let not_here = "a hand-written group takes `signature`, and `comdat` as true or false";
        let group = match (&item.comdat, &item.group) {
            (_, Some(_)) => return Err(Fault::at("group", not_here)),
            (Some(Signature::Named(_)), _) => return Err(Fault::at("comdat", not_here)),
            (Some(Signature::Own(false)), _) => Group::Plain(signature),
            _ => Group::Comdat(signature),
        };
        if item.elf_type.as_ref().is_some_and(|kind| {
            vocabulary::section_type(self.object.target(), kind)
                != Ok(crate::write::SectionType::GROUP)
        }) {
            return Err(Fault::at("type", "a section with a `signature` is of type SHT_GROUP"));
        }
        let members = list(&item.members).iter().enumerate().map(|(position, member)| {
            self.names
                .section(member, &mut self.object)
                .map_err(|fault| fault.in_list("members", position))
        });
        section.group_table(group, members.collect::<Result<_, _>>()?);
        Ok(())
    }

    /// Encodes the `probes` of a section item as its contents. Consecutive probes with the same
    /// `symbol` are encoded together. Nothing checks them against any code.
    fn encode_raw_probes(&mut self, item: &'s Item) -> Result<Vec<u8>, Fault> {
        let (mut bytes, mut encoder, mut pending) =
            (Vec::new(), TreeEncoder::default(), ProbeList::default());
        let probes = list(&item.probes);
        for (position, probe) in probes.iter().enumerate() {
            let blame = |fault: Fault| fault.in_list("probes", position);
            let missing = "missing key `symbol`: a section's `probes` are its contents, and code \
                           that has probes is a function item";
            let name = probe.symbol.as_deref().ok_or_else(|| blame(Fault::new(missing)))?;
            let symbol = self.probes.guid(name);
            let (read, root) = self.probes.read(probe, |_| symbol).map_err(blame)?;
            let root = root.map(|root| self.probes.guid(root));
            if self.probes.stack().len() > limits::INLINE_DEPTH {
                return Err(blame(Fault::at(
                    "inlined-at",
                    crate::write::Cause::InlinedTooDeep { position },
                )));
            }
            pending.push(read, root, self.probes.stack());
            if probes.get(position + 1).is_none_or(|next| next.symbol.as_deref() != Some(name)) {
                encoder.encode(
                    &pending,
                    symbol,
                    symbol,
                    self.object.target().byte_order(),
                    &mut bytes,
                );
                pending.clear();
            }
        }
        Ok(bytes)
    }

    fn add_descriptor(&mut self, item: &Item) -> Result<(), Fault> {
        let hash = item.cfg_hash.ok_or_else(|| Fault::new("missing key `cfg-hash`"))?;
        let placement = match item.comdat {
            None => self.descriptor_placement,
            Some(Signature::Own(grouped)) => placement(grouped),
            Some(Signature::Named(_)) => {
                return Err(Fault::at(
                    "comdat",
                    "a descriptor's group is its own, so this is true or false",
                ));
            }
        };
        let added = self.object.add_descriptor_in(&item.name, CfgHash(hash.0.0), placement);
        added.map_err(|error| blame::in_item(&error, item))
    }

    fn add_symbol(&mut self, item: &'s Item) -> Result<(), Fault> {
        let (_, symbol) = self.own_symbol(item)?;
        let symbol = item.size.map_or(symbol, |size| symbol.size(size.0));
        let common = item.common == Some(true);
        if item.align.is_some() && !common {
            return Err(Fault::at("align", "only a common symbol has an alignment"));
        }
        let definition = match (item.value, common, item.alias_of.as_deref()) {
            (None, false, None) if symbol.kind == Some(crate::write::SymbolKind::File) => {
                Definition::Absolute(0)
            }
            (None, false, None) => Definition::Undefined,
            (Some(value), false, None) => Definition::Absolute(value.0),
            (None, true, None) => {
                Definition::Common { align: item.align.map_or(1, |align| align.0) }
            }
            (None, false, Some(original)) => {
                let original = self.names.symbol(original, &mut self.object);
                Definition::Alias(original.map_err(|fault| fault.under("alias-of"))?)
            }
            _ => {
                return Err(Fault::new(
                    "a symbol takes only one of `value`, `common` and `alias-of`",
                ));
            }
        };
        self.object.add_symbol(symbol, definition).map_err(|error| blame::in_item(&error, item))
    }

    /// The symbol that the item itself defines, as a handle and with its attributes.
    fn own_symbol(&mut self, item: &Item) -> Result<(SymbolId, Symbol), Fault> {
        let id = self.names.defined(&item.name, item.id.as_deref(), &mut self.object)?;
        Ok((
            id,
            symbol_with_attributes(
                id,
                item.elf_type.as_ref(),
                item.binding,
                item.visibility,
                item.other,
            )?,
        ))
    }

    fn label(&mut self, label: &Label) -> Result<Symbol, Fault> {
        let id = self.names.defined(&label.name, label.id.as_deref(), &mut self.object)?;
        let symbol = symbol_with_attributes(
            id,
            label.elf_type.as_ref(),
            label.binding,
            label.visibility,
            label.other,
        )?;
        Ok(symbol.size(label.size.unwrap_or_default().0))
    }

    /// The group that the key `comdat` or `group` asks for. `own` is the item's symbol, which is
    /// the signature if the value is `true`. A section item has none, and uses its name.
    fn group(&mut self, item: &Item, own: Option<SymbolId>) -> Result<Option<Group>, Fault> {
        let mut signature = |key, value: &Option<Signature>| {
            match (value, own) {
                (None | Some(Signature::Own(false)), _) => Ok(None),
                (Some(Signature::Own(true)), Some(own)) => Ok(Some(own)),
                (Some(Signature::Own(true)), None) => {
                    self.names.symbol(&item.name, &mut self.object).map(Some)
                }
                (Some(Signature::Named(name)), _)
                    if matches!(&**name, "true" | "false") && !self.names.is_defined(name) =>
                {
                    Err(Fault::new(format!(
                        "this would name a group `{}`; leave out the quotes",
                        &**name
                    )))
                }
                (Some(Signature::Named(name)), _) => {
                    self.names.symbol(name, &mut self.object).map(Some)
                }
            }
            .map_err(|fault| fault.under(key))
        };
        match (signature("comdat", &item.comdat)?, signature("group", &item.group)?) {
            (Some(_), Some(_)) => {
                Err(Fault::at("group", "an item takes `comdat` or `group`, not both"))
            }
            (comdat, plain) => Ok(comdat.map(Group::Comdat).or(plain.map(Group::Plain))),
        }
    }

    #[inline]
    fn relocation(&mut self, relocation: &model::Relocation) -> Result<Relocation, Fault> {
        let kind = vocabulary::relocation_type(self.object.target(), &relocation.kind);
        let kind = kind.map_err(|message| Fault::at("type", message))?;
        if relocation.symbol.is_none()
            && relocation.section.is_none()
            && self.object.target().relocated_size(kind) > 0
        {
            return Err(Fault::new(
                "missing key `symbol` or `section`; `symbol = \"\"` means none",
            ));
        }
        let to = self.reference(relocation.symbol.as_deref(), relocation.section.as_deref())?;
        Ok(Relocation::new(
            relocation.offset.0,
            kind,
            to,
            relocation.addend.map_or(0, |bits| bits.0 as i64),
        ))
    }

    /// Resolves the keys `symbol` and `section` of a relocation or an address-significant entry.
    #[inline]
    pub(super) fn reference(
        &mut self,
        symbol: Option<&str>,
        section: Option<&str>,
    ) -> Result<Reference, Fault> {
        let Self { names, object, .. } = self;
        match (symbol, section) {
            (None | Some(""), None) => Ok(Reference::None),
            (Some(name), None) if names.is_only_a_section(name, object)? => Err(Fault::at(
                "symbol",
                format!("{} is a section; refer to it with `section`", Quoted(name)),
            )),
            (Some(name), None) => {
                names.symbol(name, object).map(Into::into).map_err(|fault| fault.under("symbol"))
            }
            (None, Some(name)) => {
                names.section(name, object).map(Into::into).map_err(|fault| fault.under("section"))
            }
            (Some(_), Some(_)) => Err(Fault::at("section", "give `symbol` or `section`, not both")),
        }
    }
}

fn symbol_with_attributes(
    id: SymbolId,
    kind: Option<&NameOrNumber>,
    binding: Option<Binding>,
    visibility: Option<Visibility>,
    other: Option<Number<u8>>,
) -> Result<Symbol, Fault> {
    let kind = kind
        .map(vocabulary::symbol_type)
        .transpose()
        .map_err(|message| Fault::at("type", message))?;
    let other = other.unwrap_or_default().0;
    let symbol = Symbol::new(id).other(other);
    if symbol.other != other {
        return Err(Fault::at("other", "its two low bits belong to `visibility`"));
    }
    Ok(Symbol { kind, binding, ..symbol.visibility(visibility.unwrap_or_default()) })
}

fn hex(bytes: &Option<Hex>) -> &[u8] {
    bytes.as_ref().map_or(&[], |hex| &hex.0)
}

/// How many zeros must follow `bytes` to make up the item's `size`.
fn zeros_after(bytes: &[u8], size: Option<Number<u64>>) -> Result<u64, Fault> {
    let Some(Number(size)) = size else { return Ok(0) };
    let too_small = || Fault::at("size", format!("{size} is less than its {} bytes", bytes.len()));
    size.checked_sub(bytes.len() as u64).ok_or_else(too_small)
}
