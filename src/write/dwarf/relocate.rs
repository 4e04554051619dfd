//! Turns gimli's sections and relocations into ELF's.

use gimli::write::RelocationTarget;

use super::corrections::correct_rules;
use super::failure;
use super::serialize::{Base, Serialized};
use super::thread_locals::offset_relocation;
use crate::format::target::{Architecture, RelocationType};
use crate::util::escape::Quoted;
use crate::write::builder::Builder;
use crate::write::{
    Binding, Error, Reference, Relocation, Section, SectionFlags, SectionId, SectionRef, SymbolKind,
};

impl Builder {
    /// `handles` has the handle that each of `all` is to get.
    pub(super) fn translate_sections(
        &self,
        all: &[Serialized],
        handles: &[(gimli::SectionId, SectionId)],
    ) -> Result<Vec<Section>, Error> {
        let mut sections = Vec::new();
        for (serialized, &(id, handle)) in
            all.iter().zip(handles).filter(|it| !it.0.bytes.is_empty())
        {
            let mut section = Section::new(id.name());
            section.id(handle).bytes(&serialized.bytes);
            if matches!(id, gimli::SectionId::EhFrame | gimli::SectionId::DebugFrame) {
                correct_rules(self.target, &mut section.contents.bytes);
            }
            let frames = serialized.frame_layout(self.target.byte_order());
            if id == gimli::SectionId::EhFrame {
                section.align(self.target.pointer_size() as u64);
            }
            for relocation in &serialized.relocations {
                let is_personality = frames.is_personality(relocation.offset);
                let translated = self.translate(id, relocation, is_personality, handles);
                section.relocation(translated.map_err(|why| failure(id.name(), why))?);
            }
            sections.push(section);
        }
        Ok(sections)
    }

    /// A personality function, or the word that points to it, goes by its symbol. Any copy of it
    /// will do, and ours may be dropped. Linkers also tell common entries apart by that symbol
    /// alone, so two that name one section, as they may after `ld -r`, would be merged.
    fn translate(
        &self,
        within: gimli::SectionId,
        relocation: &gimli::write::Relocation,
        is_personality: bool,
        sections: &[(gimli::SectionId, SectionId)],
    ) -> Result<Relocation, String> {
        let &gimli::write::Relocation { offset, addend, target, .. } = relocation;
        let at = u32::try_from(offset).map_err(|_| "it is larger than 4 GiB")?;
        let (to, start): (Reference, u64) = match target {
            RelocationTarget::Section(id) => {
                let found = sections.iter().find(|section| section.0 == id);
                (
                    found
                        .ok_or_else(|| format!("it refers to {}, which is empty", id.name()))?
                        .1
                        .into(),
                    0,
                )
            }
            RelocationTarget::Symbol(position) => {
                let unknown = || {
                    format!("the address at offset {offset} is not one of this object's symbols")
                };
                let (symbol, entry, name) =
                    self.symbols.at_position(position).ok_or_else(unknown)?;
                if entry.kind == SymbolKind::Tls {
                    let (kind, addend) = offset_relocation(self.target, within, relocation)
                        .map_err(|why| format!("{} is thread-local, and {why}", Quoted(name)))?;
                    return Ok(Relocation::new(at, kind, symbol, addend));
                }
                // Whichever copy of a variable the linker keeps is the variable. But a description
                // of code fits only the copy that it was made for.
                let section = entry.section.map(|index| self.sections.get(index));
                let is_code = section.is_some_and(|it| {
                    self.sections.header(it).flags.contains(SectionFlags::EXECUTE)
                });
                let is_local = section.is_some() && entry.binding == Binding::Local;
                if (is_local || is_code) && !is_personality {
                    (
                        SectionRef::of(symbol).into(),
                        entry.value & !u64::from(is_code && self.is_thumb_capable()),
                    )
                } else {
                    (symbol.into(), 0)
                }
            }
        };
        Ok(Relocation::new(
            at,
            self.relocation_for(relocation)?,
            to,
            addend.wrapping_add(start as i64),
        ))
    }

    /// On 32-bit ARM the lowest bit of a function's symbol marks Thumb code, and is not part of its
    /// address.
    fn is_thumb_capable(&self) -> bool {
        self.target.architecture() == Architecture::Arm
    }

    fn relocation_for(
        &self,
        relocation: &gimli::write::Relocation,
    ) -> Result<RelocationType, String> {
        let target = self.target;
        match (Base::of(relocation)?, usize::from(relocation.size)) {
            (Base::Absolute, size) if size == target.pointer_size() => {
                Ok(target.pointer_relocation())
            }
            (Base::Absolute, 4) => Ok(target.absolute32_relocation()),
            (Base::PcRelative, 4) => Ok(target.relative32_relocation()),
            (_, size) => Err(format!(
                "the field at offset {} has {size} bytes; use 4, or the size of a pointer for an absolute address",
                relocation.offset
            )),
        }
    }
}
