//! Encodes the sections of an exact spec whose contents are symbols, names, relocations or groups.

use object::elf;
use object::write::elf::Rel;

use super::{Writer, push_record, too_wide};
use crate::format::crel;
use crate::format::fields::{Field, Record, fits};
use crate::spec::build::items::is_comdat_table;
use crate::spec::build::patch::{misplaced, set, set_in_relocation};
use crate::spec::fault::Fault;
use crate::spec::model::scalars::Member;
use crate::spec::model::{Item, Label, Relocation, each};
use crate::spec::vocabulary;
use crate::write::Binding;

impl<'s> Writer<'s> {
    /// Appends the table that the section with this index holds, if any. Returns its `sh_info`.
    pub(super) fn add_table(&mut self, index: usize, item: &Item<'s>) -> Result<u32, Fault> {
        let kind = self.index.sections[index].kind;
        let is_group = item.signature.is_some() || item.members.is_some();
        if usize::from(is_group)
            + usize::from(item.symbols.is_some())
            + usize::from(item.relocations.is_some())
            > 1
        {
            let message = "in an exact spec a section holds `symbols`, `relocations` or `members`, \
                           and only one of them";
            return Err(Fault::new(message));
        } else if is_group {
            return self.add_group(item);
        } else if item.comdat.is_some() {
            return Err(Fault::at("comdat", "in an exact spec a group lists its `members`"));
        } else if item.symbols.is_some() {
            return self.add_symbols(item);
        } else if item.relocations.is_some() {
            self.add_relocations(kind, item)?;
        } else if let Some(strings) = self.index.strings.get(&(index as u32)) {
            self.file.extend_from_slice(&strings.bytes);
        } else if kind == elf::SHT_SYMTAB_SHNDX && item.bytes.is_none() {
            for &section in [0].iter().chain(&self.index.symbol_sections) {
                let word = if is_extended(section) { section } else { 0 };
                self.class.push_word(word, &mut self.file);
            }
        }
        Ok(0)
    }

    /// Returns the index of the signature.
    fn add_group(&mut self, item: &Item<'s>) -> Result<u32, Fault> {
        self.class.push_word(is_comdat_table(item)?.into(), &mut self.file);
        each(&item.members, "members", |_, member| {
            let index = match member {
                Member::Item(name) => self.index.section(name)?,
                Member::Index(index) => *index,
            };
            self.class.push_word(index, &mut self.file);
            Ok(())
        })?;
        let signature = item.signature.as_ref().map_or(Ok(0), |name| self.index.symbol(name));
        signature.map_err(|fault| fault.under("signature"))
    }

    /// Returns the number of local symbols that the table starts with.
    fn add_symbols(&mut self, item: &Item<'s>) -> Result<u32, Fault> {
        push_record(self.class, Record::Symbol, &[], &mut self.file)?;
        let mut locals = 1;
        each(&item.symbols, "symbols", |position, symbol| {
            let is_local = matches!(symbol.binding, None | Some(Binding::Local));
            locals += u32::from(is_local && locals as usize == position + 1);
            self.add_symbol(symbol, self.index.symbol_sections[position])
        })?;
        Ok(locals)
    }

    fn add_symbol(&mut self, symbol: &Label, section: u32) -> Result<(), Fault> {
        let kind = symbol.elf_type.as_ref().map_or(Ok(0), vocabulary::any_symbol_type)?;
        let binding = symbol.binding.unwrap_or(Binding::Local) as u8;
        let other = vocabulary::symbol_other(symbol.visibility, symbol.other)?;
        let section = if is_extended(section) { elf::SHN_XINDEX.0.into() } else { section };
        let values = [
            (Field::SymbolName, "name", self.index.symbol_name_offset(&symbol.name).into()),
            (Field::SymbolInfo, "type", (binding << 4 | kind).into()),
            (Field::SymbolOther, "other", other.into()),
            (Field::SymbolSection, "section", section.into()),
            (Field::SymbolValue, "offset", symbol.offset.unwrap_or_default().0),
            (Field::SymbolSize, "size", symbol.size.unwrap_or_default().0),
        ];
        let record = push_record(self.class, Record::Symbol, &values, &mut self.file)?;
        symbol.overrides.iter().flat_map(|overrides| &overrides.0).try_for_each(|&it| {
            match (it.part, it.field.record()) {
                (None, Record::Symbol) => set(self.class, it, record),
                _ => Err(misplaced(it)),
            }
        })
    }

    fn add_relocations(&mut self, kind: elf::SectionType, item: &Item<'s>) -> Result<(), Fault> {
        if ![elf::SHT_REL, elf::SHT_RELA, elf::SHT_CREL].contains(&kind) {
            let message = "in an exact spec, relocations go in an item of their own, of type \
                           SHT_REL, SHT_RELA or SHT_CREL";
            return Err(Fault::at("relocations", message));
        }
        let (class, has_addend, mut compact) = (self.class, kind != elf::SHT_REL, Vec::new());
        each(&item.relocations, "relocations", |_, relocation| {
            let relocation = self.relocation(relocation, has_addend)?;
            if kind == elf::SHT_CREL {
                compact.push(relocation);
            } else {
                let start = self.file.len();
                self.file.resize(start + class.relocation_size(has_addend), 0);
                let is_mips = self.machine == elf::EM_MIPS;
                class.write_relocation(&relocation, &mut self.file[start..], is_mips);
            }
            Ok(())
        })?;
        if kind == elf::SHT_CREL {
            crel::encode(compact.iter().cloned(), class.is_64, &mut self.file);
        }
        Ok(())
    }

    fn relocation(&self, given: &Relocation, has_addend: bool) -> Result<Rel, Fault> {
        let r_sym = match (given.symbol.as_deref(), given.section.as_deref()) {
            (None | Some(""), None) => 0,
            (Some(name), None) => self.index.symbol(name).map_err(|it| it.under("symbol"))?,
            (None, Some(name)) => {
                self.index.section_symbol(name).map_err(|it| it.under("section"))?
            }
            _ => return Err(Fault::at("section", "give `symbol` or `section`, not both")),
        };
        let kind = vocabulary::relocation_type(&self.relocation_names, &given.kind)?.0;
        let addend = given.addend.map_or(0, |bits| bits.0);
        if addend != 0 && !has_addend {
            let message = "a REL relocation has no addend field; encode it in the section's bytes";
            return Err(Fault::at("addend", message));
        }
        for (field, key, value) in [
            (Field::RelocationSymbol, "symbol", r_sym.into()),
            (Field::RelocationType, "type", kind.into()),
            (Field::RelocationAddend, "addend", addend),
        ] {
            let bits = self.class.relocation_bits(field);
            fits(value, bits).then_some(()).ok_or_else(|| too_wide(key, value, bits))?;
        }
        let (r_offset, r_type) = (given.offset.0.into(), elf::RelocationType(kind));
        let mut relocation = Rel { r_offset, r_sym, r_type, r_addend: addend as i64 };
        if let Some(overrides) = &given.overrides {
            set_in_relocation(self.class, overrides, has_addend, &mut relocation)?;
        }
        Ok(relocation)
    }
}

/// Whether a symbol's section index must go in `.symtab_shndx`.
fn is_extended(section: u32) -> bool {
    section >= elf::SHN_LORESERVE.into()
}
