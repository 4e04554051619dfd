//! Which kinds of item and of piece take which keys.

use super::{Item, Kind, PieceKind, PieceTable};
use crate::format::integer::IntegerKind;

/// An optional key, whether it is set, and the kinds that take it.
type Key<K> = (&'static str, bool, &'static [K]);

fn misplaced<K: PartialEq>(keys: &[Key<K>], kind: K) -> Option<(&'static str, &'static [K])> {
    let found = keys.iter().find(|(_, is_set, kinds)| *is_set && !kinds.contains(&kind));
    found.map(|&(key, _, kinds)| (key, kinds))
}

impl Item<'_> {
    pub fn optional_keys(&self) -> [Key<Kind>; 36] {
        use Kind::*;
        [
            ("$comment", self.comment.is_some(), &[Function, Data, Descriptor, Section, Symbol]),
            ("id", self.id.is_some(), &[Function, Data, Descriptor, Section, Symbol]),
            ("type", self.elf_type.is_some(), &[Function, Data, Section, Symbol]),
            ("flags", self.flags.is_some(), &[Section]),
            ("entry-size", self.entry_size.is_some(), &[Section]),
            ("link", self.link.is_some(), &[Section]),
            ("info", self.info.is_some(), &[Section]),
            ("signature", self.signature.is_some(), &[Section]),
            ("members", self.members.is_some(), &[Section]),
            ("comdat", self.comdat.is_some(), &[Function, Data, Descriptor, Section]),
            ("group", self.group.is_some(), &[Function, Data, Section]),
            ("binding", self.binding.is_some(), &[Function, Data, Symbol]),
            ("visibility", self.visibility.is_some(), &[Function, Data, Symbol]),
            ("other", self.other.is_some(), &[Function, Data, Symbol]),
            ("section", self.section.is_some(), &[Function, Data]),
            ("offset", self.offset.is_some(), &[Function, Data]),
            ("align", self.align.is_some(), &[Function, Data, Section, Symbol]),
            ("retain", self.retain.is_some(), &[Function, Data]),
            ("section-symbol", self.section_symbol.is_some(), &[Function, Data, Section]),
            ("thumb", self.thumb.is_some(), &[Function]),
            ("unwind", self.unwind.is_some(), &[Function]),
            ("source", self.source.is_some(), &[Function]),
            ("cfg-hash", self.cfg_hash.is_some(), &[Function, Descriptor]),
            ("counters", self.counters.is_some(), &[Function]),
            ("value", self.value.is_some(), &[Symbol]),
            ("common", self.common.is_some(), &[Symbol]),
            ("alias-of", self.alias_of.is_some(), &[Symbol]),
            ("size", self.size.is_some(), &[Function, Data, Section, Symbol]),
            ("code", self.code.is_some(), &[Function]),
            ("padding", self.padding.is_some(), &[Function]),
            ("bytes", self.bytes.is_some(), &[Data, Section]),
            ("symbols", self.symbols.is_some(), &[Function, Data, Section]),
            ("relocation-format", self.relocation_format.is_some(), &[Section]),
            ("relocations", self.relocations.is_some(), &[Function, Data, Section]),
            ("probes", self.probes.is_some(), &[Function, Section]),
            ("override", self.overrides.is_some(), &[Function, Data, Section, Symbol]),
        ]
    }

    /// The optional keys that are set.
    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        self.optional_keys().into_iter().filter_map(|(key, is_set, _)| is_set.then_some(key))
    }

    /// A key that is set though `kind` does not take it, with the kinds that do.
    pub fn misplaced_key(&self, kind: Kind) -> Option<(&'static str, &'static [Kind])> {
        misplaced(&self.optional_keys(), kind)
    }
}

impl PieceTable<'_> {
    pub fn optional_keys(&self) -> [Key<PieceKind>; 34] {
        use IntegerKind::*;
        use PieceKind::*;
        const WITH_ADDEND: &[PieceKind] = &[
            Call,
            Jump,
            Address,
            Relocation,
            AddressOf,
            Integer(U8),
            Integer(U16),
            Integer(U32),
            Integer(U64),
            Integer(Uleb128),
            Integer(Sleb128),
        ];
        [
            ("call", self.call.is_some(), &[Call]),
            ("jump", self.jump.is_some(), &[Jump]),
            ("return", self.returned.is_some(), &[Return]),
            ("probe", self.probe.is_some(), &[Probe]),
            ("label", self.label.is_some(), &[Label]),
            ("address", self.address.is_some(), &[Address]),
            ("string", self.string.is_some(), &[String]),
            ("zeros", self.zeros.is_some(), &[Zeros]),
            ("align", self.align.is_some(), &[Align]),
            ("relocation", self.relocation.is_some(), &[Relocation]),
            ("address-of", self.address_of.is_some(), &[AddressOf]),
            ("u8", self.u8.is_some(), &[Integer(U8)]),
            ("u16", self.u16.is_some(), &[Integer(U16)]),
            ("u32", self.u32.is_some(), &[Integer(U32)]),
            ("u64", self.u64.is_some(), &[Integer(U64)]),
            ("uleb128", self.uleb128.is_some(), &[Integer(Uleb128)]),
            ("sleb128", self.sleb128.is_some(), &[Integer(Sleb128)]),
            ("via", self.via.is_some(), &[AddressOf]),
            ("symbol", self.symbol.is_some(), &[Relocation]),
            ("section", self.section.is_some(), &[Relocation]),
            ("unchecked", self.unchecked.is_some(), &[Relocation]),
            ("addend", self.addend.is_some(), WITH_ADDEND),
            ("relax", self.relax.is_some(), &[Call, Jump]),
            ("type", self.kind.is_some(), &[Probe, Label]),
            ("discriminator", self.discriminator.is_some(), &[Probe]),
            ("reserved", self.reserved.is_some(), &[Probe]),
            ("function", self.function.is_some(), &[Probe]),
            ("inlined-at", self.inlined_at.is_some(), &[Probe]),
            ("id", self.id.is_some(), &[Label]),
            ("size", self.size.is_some(), &[Label]),
            ("binding", self.binding.is_some(), &[Label]),
            ("visibility", self.visibility.is_some(), &[Label]),
            ("other", self.other.is_some(), &[Label]),
            ("override", self.overrides.is_some(), &[Label, Relocation]),
        ]
    }

    /// The optional keys that are set.
    pub fn keys(&self) -> impl Iterator<Item = &'static str> {
        self.optional_keys().into_iter().filter_map(|(key, is_set, _)| is_set.then_some(key))
    }

    /// A key that is set though `kind` does not take it, with the kinds that do.
    pub fn misplaced_key(&self, kind: PieceKind) -> Option<(&'static str, &'static [PieceKind])> {
        misplaced(&self.optional_keys(), kind)
    }
}
