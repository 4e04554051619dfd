//! Where each field lies in ELF's records, for code that reads or writes them one at a time.
//!
//! For example, `class.get(Field::Link, header)` reads bytes 24 to 28 of a section header in a 32-bit
//! file, and 40 to 44 in a 64-bit one. Overrides and exact specs write through this table, and
//! `lift` and the listing of damaged files read through it.

use std::ops::Range;

use object::elf;
use object::write::elf::Rel;

use super::ByteOrder;

/// The width and byte order of an ELF file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Class {
    pub is_64: bool,
    pub byte_order: ByteOrder,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Record {
    FileHeader,
    SectionHeader,
    Symbol,
    /// The start of a group section's contents.
    Group,
    /// Its fields are packed in ways that depend on the machine, so they have no ranges here.
    Relocation,
}

impl Class {
    pub fn word_size(self) -> usize {
        if self.is_64 { 8 } else { 4 }
    }

    /// The size of a record. A relocation's is without the addend.
    pub fn size_of(self, record: Record) -> usize {
        let sizes = match record {
            Record::FileHeader => [52, 64],
            Record::SectionHeader => [40, 64],
            Record::Symbol => [16, 24],
            Record::Group => [4, 4],
            Record::Relocation => [8, 16],
        };
        sizes[usize::from(self.is_64)]
    }

    /// The fields of the file's header that are the same in every object, with their values.
    pub fn fixed_fields(self) -> [(Field, u64); 8] {
        [
            (Field::IdentVersion, 1),
            (Field::AbiVersion, 0),
            (Field::Version, 1),
            (Field::Entry, 0),
            (Field::SegmentsOffset, 0),
            (Field::SegmentCount, 0),
            (Field::HeaderSize, self.size_of(Record::FileHeader) as u64),
            (Field::SectionHeaderSize, self.size_of(Record::SectionHeader) as u64),
        ]
    }

    pub fn push_word(self, word: u32, out: &mut Vec<u8>) {
        let mut bytes = [0; 4];
        self.byte_order.write(word.into(), &mut bytes);
        out.extend(bytes);
    }

    /// Reads a field of the record that `bytes` starts with.
    #[inline]
    pub fn get(self, field: Field, bytes: &[u8]) -> u64 {
        self.byte_order.read(&bytes[field.range(self)])
    }

    /// Writes a field of the record that `bytes` starts with. The value may be negative. If it
    /// does not fit, the error is the field's width in bits.
    pub fn set(self, field: Field, value: u64, bytes: &mut [u8]) -> Result<(), u32> {
        let bytes = &mut bytes[field.range(self)];
        let bits = 8 * bytes.len() as u32;
        fits(value, bits).then(|| self.byte_order.write(value, bytes)).ok_or(bits)
    }
}

/// Relocations. 64-bit MIPS stores its symbol first and its types in a fixed order, whatever the
/// file's byte order is, so these ask whether the machine is MIPS.
impl Class {
    pub fn relocation_size(self, has_addend: bool) -> usize {
        self.word_size() * (2 + usize::from(has_addend))
    }

    /// The width of a field of a relocation.
    pub fn relocation_bits(self, field: Field) -> u32 {
        match (field, self.is_64) {
            (Field::RelocationSymbol | Field::RelocationType, true) => 32,
            (Field::RelocationSymbol, false) => 24,
            (Field::RelocationType, false) => 8,
            _ => 8 * self.word_size() as u32,
        }
    }

    /// `entry` is one whole relocation, with or without an addend.
    pub fn read_relocation(self, entry: &[u8], is_mips: bool) -> Rel {
        let mut words = entry.chunks(self.word_size()).map(|word| self.byte_order.read(word));
        let [r_offset, info, addend] = [(); 3].map(|()| words.next().unwrap_or(0));
        let (r_sym, kind, r_addend) = match self.is_64 {
            true if self.swaps_info(is_mips) => {
                (info as u32, ((info >> 32) as u32).swap_bytes(), addend as i64)
            }
            true => ((info >> 32) as u32, info as u32, addend as i64),
            false => (info as u32 >> 8, info as u32 & 0xff, (addend as i32).into()),
        };
        Rel { r_offset, r_sym, r_type: elf::RelocationType(kind), r_addend }
    }

    pub fn write_relocation(self, relocation: &Rel, entry: &mut [u8], is_mips: bool) {
        let (symbol, kind) = (u64::from(relocation.r_sym), relocation.r_type.0);
        let info = match self.is_64 {
            true if self.swaps_info(is_mips) => u64::from(kind.swap_bytes()) << 32 | symbol,
            true => symbol << 32 | u64::from(kind),
            false => symbol << 8 | u64::from(kind & 0xff),
        };
        let values = [relocation.r_offset, info, relocation.r_addend as u64];
        for (word, value) in entry.chunks_mut(self.word_size()).zip(values) {
            self.byte_order.write(value, word);
        }
    }

    fn swaps_info(self, is_mips: bool) -> bool {
        is_mips && self.byte_order == ByteOrder::Little
    }
}

/// The fields that give the number of sections and the index of their names, with their values. A
/// number that is too large for the file's header goes in the header of the null section.
pub(crate) fn numbering_fields(count: u64, names: u64) -> [(Field, u64); 4] {
    let split = |value: u64, escape: u16| match value < elf::SHN_LORESERVE.into() {
        true => (value, 0),
        false => (escape.into(), value),
    };
    let (count, names) = (split(count, 0), split(names, elf::SHN_XINDEX.0));
    [
        (Field::SectionCount, count.0),
        (Field::SectionNames, names.0),
        (Field::Size, count.1),
        (Field::Link, names.1),
    ]
}

/// Whether `value` fits in `bits` bits, as an unsigned or as a signed number.
pub(crate) fn fits(value: u64, bits: u32) -> bool {
    value.unbounded_shr(bits) == 0 || (value as i64) >> (bits - 1) == -1
}

macro_rules! fields {
    ($($record:ident { $($name:ident $key:literal $narrow:expr, $wide:expr;)* })*) => {
        /// A field of one of ELF's records.
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub(crate) enum Field {
            $($($name,)*)*
        }

        impl Field {
            pub const ALL: &[Self] = &[$($(Self::$name,)*)*];

            /// Its ELF name, with a hyphen as in a spec's other keys.
            pub fn key(self) -> &'static str {
                [$($($key,)*)*][self as usize]
            }

            pub fn record(self) -> Record {
                match self {
                    $($(Self::$name)|* => Record::$record,)*
                }
            }

            #[inline]
            fn range(self, class: Class) -> Range<usize> {
                match self {
                    $($(Self::$name => if class.is_64 { $wide } else { $narrow },)*)*
                }
            }
        }
    };
}

fields! {
    FileHeader {
        Class "ei-class" 4..5, 4..5;
        Data "ei-data" 5..6, 5..6;
        IdentVersion "ei-version" 6..7, 6..7;
        OsAbi "ei-osabi" 7..8, 7..8;
        AbiVersion "ei-abiversion" 8..9, 8..9;
        FileType "e-type" 16..18, 16..18;
        Machine "e-machine" 18..20, 18..20;
        Version "e-version" 20..24, 20..24;
        Entry "e-entry" 24..28, 24..32;
        SegmentsOffset "e-phoff" 28..32, 32..40;
        SectionsOffset "e-shoff" 32..36, 40..48;
        FileFlags "e-flags" 36..40, 48..52;
        HeaderSize "e-ehsize" 40..42, 52..54;
        SegmentHeaderSize "e-phentsize" 42..44, 54..56;
        SegmentCount "e-phnum" 44..46, 56..58;
        SectionHeaderSize "e-shentsize" 46..48, 58..60;
        SectionCount "e-shnum" 48..50, 60..62;
        SectionNames "e-shstrndx" 50..52, 62..64;
    }
    SectionHeader {
        Name "sh-name" 0..4, 0..4;
        Type "sh-type" 4..8, 4..8;
        Flags "sh-flags" 8..12, 8..16;
        Address "sh-addr" 12..16, 16..24;
        Offset "sh-offset" 16..20, 24..32;
        Size "sh-size" 20..24, 32..40;
        Link "sh-link" 24..28, 40..44;
        Info "sh-info" 28..32, 44..48;
        Align "sh-addralign" 32..36, 48..56;
        EntrySize "sh-entsize" 36..40, 56..64;
    }
    Symbol {
        SymbolName "st-name" 0..4, 0..4;
        SymbolInfo "st-info" 12..13, 4..5;
        SymbolOther "st-other" 13..14, 5..6;
        SymbolSection "st-shndx" 14..16, 6..8;
        SymbolValue "st-value" 4..8, 8..16;
        SymbolSize "st-size" 8..12, 16..24;
    }
    Group {
        GroupFlags "group-flags" 0..4, 0..4;
    }
    Relocation {
        RelocationOffset "r-offset" 0..0, 0..0;
        RelocationSymbol "r-sym" 0..0, 0..0;
        RelocationType "r-type" 0..0, 0..0;
        RelocationAddend "r-addend" 0..0, 0..0;
    }
}
