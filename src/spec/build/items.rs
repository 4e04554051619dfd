//! Turns each kind of spec item into calls to the builder.

use super::assembly::{Assembly, Holder};
use super::patch::{MemberIndices, Patch, Subject};
use super::references::symbol_with_attributes;
use super::site::Site;
use super::{Builder, blame, only_exact, placement};
use crate::format::probe::{CfgHash, Guid};
use crate::spec::fault::Fault;
use crate::spec::model::scalars::{Member, Number, Signature};
use crate::spec::model::{Item, Kind, each};
use crate::spec::vocabulary;
use crate::write::{
    Binding, Data, Definition, Function, Group, Section, SectionRef, SectionType, Symbol, SymbolId,
    SymbolKind,
};

/// Applies the keys that functions and data share. It is a macro because the two types have setters
/// of the same names but no common trait.
macro_rules! set_placement {
    ($builder:expr, $item:expr, $target:expr) => {
        if let Some(name) = $item.section.as_deref() {
            match $builder.names.section_item(name) {
                Some((section, _)) => $target.in_section(section),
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

impl<'s> Builder<'_, 's> {
    /// Adds the item at `position` in the spec. The caller adds that position to any fault.
    pub(super) fn add(&mut self, position: usize, item: &Item<'s>) -> Result<(), Fault> {
        if let Some((key, kinds)) = item.misplaced_key(item.kind) {
            let kinds: Vec<_> = kinds.iter().map(|kind| kind.name()).collect();
            let (kinds, kind) = (kinds.join(", "), item.kind.name());
            return Err(Fault::at(
                key,
                format!("`{key}` is a key of {kinds} items, not of {kind} items"),
            ));
        }
        if self.object.target().is_xcoff() {
            super::xcoff::check_item(item)?;
        }
        let of_symbol = |symbol| (SectionRef::of(symbol), Some(symbol));
        let (section, symbol) = match item.kind {
            Kind::Function => of_symbol(self.add_function(position, item)?),
            Kind::Data => of_symbol(self.add_data(position, item)?),
            Kind::Section => (self.add_section(position, item)?, None),
            Kind::Descriptor => return self.add_descriptor(item),
            Kind::Symbol => return self.add_symbol(position, item),
        };
        if item.section_symbol == Some(true) {
            self.object.keep_section_symbol(section).map_err(Fault::new)?;
        }
        self.patch_item(position, item, Subject::Item(Some(section), symbol));
        Ok(())
    }

    fn patch_item(&mut self, position: usize, item: &Item, subject: Subject) {
        if let Some(overrides) = item.overrides.clone() {
            self.patches.push(Patch { subject, overrides, site: Site::of_item(position) });
        }
    }

    fn add_function(&mut self, position: usize, item: &Item<'s>) -> Result<SymbolId, Fault> {
        item.code.as_ref().ok_or_else(|| Fault::missing("code"))?;
        if self.is_elf_v1 {
            self.check_is_only_code(item)?;
        }
        let (id, symbol) = self.own_symbol(item)?;
        let mut function = self.spare_function.take().unwrap_or_else(|| Function::new(symbol));
        function.reset(symbol).contents_mut().group = self.group(item, Some(id))?;

        self.probes.start_function(item);
        let holder = Holder::Function(&mut function);
        let mut assembly = Assembly::new(holder, item, position, self.object.target());
        self.assemble(&mut assembly, "code", &item.code)?;
        let code_size = assembly.offset();
        self.assemble(&mut assembly, "padding", &item.padding)?;
        let contents = self.finish_contents(assembly)?;
        function.set_size(item.size.map_or(code_size, |size| size.0));

        set_placement!(self, item, function);
        match item.thumb {
            Some(true) => function.thumb(),
            Some(false) => function.arm(),
            None => &mut function,
        };
        if let Some(Number(count)) = item.counters {
            if item.binding == Some(Binding::Local) {
                let unit_name = self.object.options().unit_name.as_ref();
                let spent = self.repeats.spend(unit_name.map_or(0, String::len) as u64);
                spent.map_err(|cause| Fault::at("counters", cause))?;
            }
            function.counters(self.names.counters(id, count, &mut self.object)?);
        }
        self.set_source(item, &mut function)?;
        each(&item.probes, "probes", |_, probe| {
            let offset = contents.growth.moved_u32(probe.offset.0);
            self.probes.add_to(&mut function, probe, offset, item)
        })?;
        if let Some(unwind) = self.unwind(item, code_size).map_err(|it| it.under("unwind"))? {
            function.unwind(unwind);
        }

        let added = self.object.add_function(&function);
        added.map_err(|error| blame::in_item(&error, item, &contents.counts))?;
        self.patch_relocations(contents, SectionRef::of(id));
        self.spare_function = Some(function);
        Ok(id)
    }

    /// In ELFv1, a pointer to a function leads to an entry of `.opd`, which we do not write. So a
    /// function item can only stand for the code that such an entry points to.
    fn check_is_only_code(&mut self, item: &Item) -> Result<(), Fault> {
        if item.name.starts_with('.')
            || (item.binding == Some(Binding::Local)
                && self.names.has_section(".opd", &mut self.object)?)
        {
            return Ok(());
        }
        let message = "the target's ABI is ELFv1, where a call through a pointer to this symbol \
                       would crash; use `ppc64` for ELFv2, or put a dot before the name and write \
                       its entry of `.opd` as a data item";
        Err(Fault::at("name", message))
    }

    /// Applies the keys `source` and `cfg-hash`.
    fn set_source(&mut self, item: &Item, function: &mut Function) -> Result<(), Fault> {
        // A source that is given as `#<GUID>` has no name for the builder to hash, so its probes
        // are added with that GUID as an explicit root.
        let is_unnamed = item.source.as_deref().and_then(Guid::from_literal).is_some();
        if let Some(name) = item.source.as_deref().filter(|_| !is_unnamed) {
            if name.is_empty() {
                return Err(Fault::at("source", "the name is empty"));
            }
            function.source(self.object.symbol(name).map_err(|error| Fault::at("source", error))?);
        }
        if let Some(hash) = item.cfg_hash {
            if is_unnamed {
                let message = "a descriptor needs the source function's name, not a GUID";
                return Err(Fault::at("cfg-hash", message));
            }
            function.cfg_hash(CfgHash(hash.0.0));
        }
        Ok(())
    }

    fn add_data(&mut self, position: usize, item: &Item<'s>) -> Result<SymbolId, Fault> {
        if item.bytes.is_none() && item.size.is_none() {
            return Err(Fault::new("missing key `bytes` or `size`"));
        }
        let (id, symbol) = self.own_symbol(item)?;
        let mut data = Data::new(symbol);
        data.contents_mut().group = self.group(item, Some(id))?;
        let holder = Holder::Data(data.contents_mut());
        let mut assembly = Assembly::new(holder, item, position, self.object.target());
        self.assemble(&mut assembly, "bytes", &item.bytes)?;
        let zeros = zeros_after(assembly.offset(), item.size)?;
        let contents = self.finish_contents(assembly)?;
        self.place_as_table(item, &mut data)?;
        set_placement!(self, item, data);
        let added = self.object.add_data(data.zeros(zeros));
        added.map_err(|error| blame::in_item(&error, item, &contents.counts))?;
        self.patch_relocations(contents, SectionRef::of(id));
        Ok(id)
    }

    fn add_section(&mut self, position: usize, item: &Item<'s>) -> Result<SectionRef, Fault> {
        if item.info.is_some() {
            return Err(only_exact("info"));
        }
        let target = self.object.target();
        let handle = self.names.section_handle(position, &mut self.object)?;
        let mut section = Section::new(&*item.name);
        match (&item.signature, &item.members) {
            (None, None) => section.contents_mut().group = self.group(item, None)?,
            _ => self.set_group_table(item, handle.into(), &mut section)?,
        }
        let usual_align = section.id(handle).contents_mut().align;
        if let Some(flags) = &item.flags {
            section.flags(vocabulary::flags(flags)?);
        }

        let holder = if section.is_executable() { Holder::Code } else { Holder::Data };
        let holder = holder(section.contents_mut());
        let mut assembly = Assembly::new(holder, item, position, target);
        self.assemble(&mut assembly, "bytes", &item.bytes)?;
        let contents = self.finish_contents(assembly)?;
        let whole = section.contents_mut();
        self.probes.encode(&item.probes, target.byte_order(), &mut whole.bytes)?;
        whole.zeros = zeros_after(whole.bytes.len() as u64, item.size)?;
        whole.align = whole.align.or(usual_align);

        if let Some(kind) = &item.elf_type {
            section.kind(vocabulary::section_type(target.machine(), kind)?);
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
        let added = self.object.add_section(&section);
        added.map_err(|error| blame::in_item(&error, item, &contents.counts))?;
        self.patch_relocations(contents, handle.into());
        Ok(handle.into())
    }

    /// Makes `section`, whose handle is `own`, a hand-written group, from the keys `signature`,
    /// `comdat` and `members`.
    fn set_group_table(
        &mut self,
        item: &Item<'s>,
        own: SectionRef,
        section: &mut Section,
    ) -> Result<(), Fault> {
        let signature = item.signature.as_deref().ok_or_else(|| Fault::missing("signature"))?;
        let signature = self.names.symbol(signature, &mut self.object);
        let signature = signature.map_err(|fault| fault.under("signature"))?;
        let is_comdat = is_comdat_table(item)?;
        if item.elf_type.as_ref().is_some_and(|kind| {
            let kind = vocabulary::section_type(self.object.target().machine(), kind);
            !matches!(kind, Ok(SectionType::GROUP))
        }) {
            return Err(Fault::at("type", "a section with a `signature` is of type SHT_GROUP"));
        }
        let (mut members, mut indices) = (Vec::new(), Vec::new());
        each(&item.members, "members", |listed, member| {
            members.push(match *member {
                Member::Item(ref name) => self.names.section(name, &mut self.object)?,
                // The group lists itself until the index is patched in.
                Member::Index(index) => {
                    indices.push((listed as u32, index));
                    own
                }
            });
            Ok(())
        })?;
        if !indices.is_empty() {
            self.member_indices.push(MemberIndices { group: own, indices });
        }
        let group = if is_comdat { Group::Comdat(signature) } else { Group::Plain(signature) };
        section.group_table(group, members);
        Ok(())
    }

    fn add_descriptor(&mut self, item: &Item) -> Result<(), Fault> {
        let hash = item.cfg_hash.ok_or_else(|| Fault::missing("cfg-hash"))?;
        let placement = match item.comdat {
            None => placement(self.document.group_descriptors),
            Some(Signature::Own(grouped)) => placement(Some(grouped)),
            Some(Signature::Named(_)) => {
                let message = "a descriptor's group is its own, so this is true or false";
                return Err(Fault::at("comdat", message));
            }
        };
        let added = self.object.add_descriptor_in(&item.name, CfgHash(hash.0.0), placement);
        added.map_err(|error| blame::in_item(&error, item, &Default::default()))
    }

    fn add_symbol(&mut self, position: usize, item: &Item) -> Result<(), Fault> {
        let common = item.common == Some(true);
        if item.align.is_some() && !common {
            return Err(Fault::at("align", "only a common symbol has an alignment"));
        }
        let definition = match (item.value, common, item.alias_of.is_some()) {
            (None, false, false) => None,
            (Some(value), false, false) => Some(Definition::Absolute(value.0)),
            (None, true, false) => {
                Some(Definition::Common { align: item.align.map_or(1, |align| align.0) })
            }
            (None, false, true) => {
                self.aliases.push(position);
                return Ok(());
            }
            _ => {
                let message = "a symbol takes only one of `value`, `common` and `alias-of`";
                return Err(Fault::new(message));
            }
        };
        self.define_symbol(position, item, definition)
    }

    /// Adds a symbol item. Without a definition it is undefined, unless it names the source file.
    pub(super) fn define_symbol(
        &mut self,
        position: usize,
        item: &Item,
        definition: Option<Definition>,
    ) -> Result<(), Fault> {
        let (id, symbol) = self.own_symbol(item)?;
        let symbol = item.size.map_or(symbol, |size| symbol.size(size.0));
        let definition = definition.unwrap_or(match symbol.kind {
            Some(SymbolKind::File) => Definition::Absolute(0),
            _ => Definition::Undefined,
        });
        self.patch_item(position, item, Subject::Item(None, Some(id)));
        let added = self.object.add_symbol(symbol, definition);
        added.map_err(|error| blame::in_item(&error, item, &Default::default()))
    }

    /// The symbol that the item itself defines, as a handle and with its attributes.
    pub(super) fn own_symbol(&mut self, item: &Item) -> Result<(SymbolId, Symbol), Fault> {
        let id = self.names.defined(&item.name, item.id.as_deref(), &mut self.object);
        let id = id.map_err(|error| Fault::at("name", error))?;
        let Item { elf_type, binding, visibility, other, .. } = item;
        Ok((id, symbol_with_attributes(id, elf_type.as_ref(), *binding, *visibility, *other)?))
    }
}

/// Whether a hand-written group is COMDAT.
pub(super) fn is_comdat_table(item: &Item) -> Result<bool, Fault> {
    let not_here = "a hand-written group takes `signature`, and `comdat` as true or false";
    match (&item.comdat, &item.group) {
        (_, Some(_)) => Err(Fault::at("group", not_here)),
        (Some(Signature::Named(_)), _) => Err(Fault::at("comdat", not_here)),
        (comdat, _) => Ok(!matches!(comdat, Some(Signature::Own(false)))),
    }
}

/// How many zeros must follow `length` bytes to make up the item's `size`.
pub(super) fn zeros_after(length: u64, size: Option<Number<u64>>) -> Result<u64, Fault> {
    let Some(Number(size)) = size else { return Ok(0) };
    let too_small = || Fault::at("size", format!("{size} is less than its {length} bytes"));
    size.checked_sub(length).ok_or_else(too_small)
}
