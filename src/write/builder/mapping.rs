//! Mapping symbols, which mark where code and data start in ARM's and AArch64's executable
//! sections.
//!
//! A linker needs them to find the instructions. Without them `--be8` leaves code in the wrong byte
//! order, and the fixes for processor errata patch nothing.
//!
//! A mapping holds from its symbol to the next one in the section. So, as in assemblers, an item
//! gets a symbol only if the mapping before it is not the one that it needs.

use super::Builder;
use super::contents::Contents;
use crate::format::target::{Architecture, Target};
use crate::write::error::Cause;
use crate::write::index::SectionIndex;
use crate::write::sections::{Destination, SectionFlags, SectionType};
use crate::write::symbols::{Binding, SymbolKind};

/// What the bytes after a mapping symbol are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Mapping {
    Arm,
    Thumb,
    Aarch64,
    Data,
}

impl Mapping {
    /// The mapping of the target's ordinary code, or `None` if it has no mapping symbols.
    #[inline]
    pub fn usual(target: Target) -> Option<Self> {
        match target.architecture() {
            Architecture::Arm if target.is_thumb => Some(Self::Thumb),
            Architecture::Arm => Some(Self::Arm),
            Architecture::Aarch64 => Some(Self::Aarch64),
            _ => None,
        }
    }

    fn name(self) -> &'static str {
        ["$a", "$t", "$x", "$d"][self as usize]
    }

    /// The mapping that a symbol's name stands for. The name may have a suffix, as in `$d.1`.
    fn of_name(name: &[u8]) -> Option<Self> {
        [Self::Arm, Self::Thumb, Self::Aarch64, Self::Data].into_iter().find(|mapping| {
            matches!(name.strip_prefix(mapping.name().as_bytes()), Some([] | [b'.', ..]))
        })
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Mappings {
    /// For each section, the mapping in force at its end. It stays empty on other architectures.
    last: Vec<Option<Mapping>>,
    /// Whether the builder has made a mapping symbol itself.
    pub has_added: bool,
}

impl Mappings {
    pub fn set_last(&mut self, section: SectionIndex, mapping: Mapping) {
        self.last.resize(self.last.len().max(section.get() + 1), None);
        self.last[section.get()] = Some(mapping);
    }
}

impl Builder {
    /// Stages a symbol for `wanted` at `offset`, where the contents staged last start, if they need
    /// one. Returns the mapping in force at their end, if it has changed.
    pub(super) fn stage_mapping(
        &mut self,
        destination: &Destination,
        contents: &Contents,
        offset: u64,
        wanted: Mapping,
    ) -> Result<Option<Mapping>, Cause> {
        let header = destination.header;
        if !self.options.mapping_symbols
            || !header.flags.contains(SectionFlags::EXECUTE)
            || header.kind == SectionType::NOBITS
        {
            return Ok(None);
        }
        let own = contents.labels.iter().filter_map(|&(at, label)| {
            Some((at, Mapping::of_name(self.symbols.name(self.symbols.resolve(label.id).ok()?))?))
        });
        let starts_with_own = own.clone().any(|(at, _)| at == 0);
        let last_own = own.max_by_key(|&(at, _)| at).map(|(_, mapping)| mapping);
        let before = destination.existing.and_then(|at| *self.mappings.last.get(at.get())?);
        if starts_with_own || before == Some(wanted) || contents.size() == 0 {
            return Ok(last_own);
        }
        let symbol = self.symbols.add_distinct(wanted.name())?;
        let symbol = self.symbols.handle(symbol).into();
        self.stage_symbol(symbol, Binding::Local, SymbolKind::NoType, offset, 0)?;
        self.mappings.has_added = true;
        Ok(last_own.or(Some(wanted)))
    }
}
