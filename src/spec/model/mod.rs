//! The keys of a spec, as types that can be read and written.
//!
//! The doc comments on the tables and their keys become the descriptions in the JSON Schema, so
//! they are written for the authors of specs.
//!
//! [`Item`] and [`PieceTable`] are flat structs and not enums, since the key that gives the kind may
//! come last. `kinds.rs` says which kinds take which keys. Strings borrow from the spec's text, for
//! which serde needs `borrow` on one field of each struct.

mod kinds;
mod list;
mod overrides;
mod pieces;
pub(crate) mod scalars;
mod unwinding;

pub(crate) use list::{List, each};
pub(crate) use overrides::{Override, Overrides, Part};
pub(crate) use pieces::{Piece, PieceKind, PieceTable, Pieces, Via};
use scalars::{
    Bits, Hash, Member, NameOrNumber, Number, Signature, Text, Word, optional_word, word,
};
use serde::{Deserialize, Serialize};
use serde_with::skip_serializing_none;
pub(crate) use unwinding::{UnwindKeys, Unwinding};

use crate::format::probe::ProbeKind;
use crate::format::properties::Property;
use crate::format::target::RelocationFormat;
use crate::spec::fault::Fault;
use crate::write::{Binding, CounterKey, CounterLinkage, DescriptorKey, ProbeNaming, Visibility};

/// The newest format version. Every older one must keep opening.
pub(crate) const VERSION: u32 = 1;

/// A relocatable object for `probelf emit`, or several.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Document<'a> {
    /// A remark, for JSON, which has no comments. Ignored.
    #[serde(borrow, rename = "$comment")]
    pub comment: Option<Text<'a>>,
    /// An architecture, such as `x86_64`, or a triple. It may be left to `--target`.
    pub target: Option<Text<'a>>,
    /// Where an editor finds the JSON Schema. Ignored.
    #[serde(rename = "$schema")]
    pub schema: Option<Text<'a>>,
    /// The version of the spec format. The default is 1.
    pub version: Option<Number<u32>>,
    /// With `exact`, overrides `e_machine`: a name such as `EM_MIPS`, or a number.
    pub e_machine: Option<NameOrNumber<'a>>,
    /// Overrides `e_flags`.
    pub e_flags: Option<Number<u32>>,
    /// Overrides `EI_OSABI`.
    pub os_abi: Option<Number<u8>>,
    /// Overrides the target's choice among REL, RELA and CREL.
    #[serde(default, deserialize_with = "optional_word")]
    pub relocation_format: Option<RelocationFormat>,
    /// What grouped probe sections are called. The default is `unique`.
    #[serde(default, deserialize_with = "optional_word")]
    pub probe_naming: Option<ProbeNaming>,
    /// How the groups of descriptors are named. The default is `name`.
    #[serde(default, deserialize_with = "optional_word")]
    pub descriptor_key: Option<DescriptorKey>,
    /// Whether each descriptor gets a COMDAT group of its own. A descriptor item can override
    /// this with `comdat`. The default is true.
    pub group_descriptors: Option<bool>,
    /// Whether a probe whose function has no descriptor is an error. The default is true.
    pub require_descriptors: Option<bool>,
    /// Whether descriptors are marked `SHF_GNU_RETAIN`. The default is true.
    pub retain_descriptors: Option<bool>,
    /// Whether to add `.note.GNU-stack`. The default is true.
    pub gnu_stack: Option<bool>,
    /// Whether ARM and AArch64 code gets the mapping symbols that it lacks. The default is
    /// true.
    pub mapping_symbols: Option<bool>,
    /// Which copies of a comdat function share their counters. The default is
    /// `name-hash-and-count`.
    #[serde(default, deserialize_with = "optional_word")]
    pub counter_key: Option<CounterKey>,
    /// Whether to define `__llvm_profile_counter_bias`, which code must add to the address of
    /// each counter in continuous mode. The default is false.
    pub counter_bias: Option<bool>,
    /// Where counters go. The default is `comdat`.
    #[serde(default, deserialize_with = "optional_word")]
    pub counter_linkage: Option<CounterLinkage>,
    /// The prefix that local functions get in counter profiles, as in `<unit>:<function>`. The
    /// default is the name of the `file` symbol, or else a hash that tells this spec from
    /// others.
    pub unit_name: Option<Text<'a>>,
    /// The symbols and sections whose addresses matter, which `--icf=safe` must not fold. They
    /// are written to `.llvm_addrsig`.
    pub address_significant: Option<List<'a, Significant<'a>>>,
    /// The features that all of the object's code is fit for, which go in `.note.gnu.property`.
    pub properties: Option<List<'a, Word<Property>>>,
    /// Whether the file has just the sections that its items list, with nothing implied. The
    /// default is false.
    pub exact: Option<bool>,
    /// With `exact`, the string table that holds the names of sections. The default is
    /// `.shstrtab`, or else `.strtab`.
    pub section_names: Option<Text<'a>>,
    /// Values for the fields of the file's header, and for those of the headers of
    /// `null-section`, `symtab` and `strtab`. Nothing checks them.
    #[serde(rename = "override")]
    pub overrides: Option<Overrides>,
    /// The name of one of several objects. Its file is `<name>.o`.
    pub name: Option<Text<'a>>,
    /// What the object holds, in the order of its sections.
    pub item: Option<List<'a, Item<'a>>>,
    /// Several objects, each with a `name` and its own `item` list. They inherit the other
    /// top-level keys, and may set those anew.
    pub object: Option<List<'a, Document<'a>>>,
    /// With `exact`, the bytes of the whole file. The headers and each section's contents are
    /// written over them, at the offsets that the headers give.
    pub background: Option<Pieces<'a>>,
}

impl Document<'_> {
    /// Gives this object each key of `top` that it can inherit and does not set itself. Returns
    /// those keys.
    pub fn inherit(&mut self, top: &Self) -> Vec<&'static str> {
        fn fill<'k, T: Clone>(
            key: &'k str,
            own: &mut Option<T>,
            top: &Option<T>,
        ) -> Option<&'k str> {
            own.is_none().then(|| own.clone_from(top)).map(|()| key)
        }
        let filled = [
            fill("target", &mut self.target, &top.target),
            fill("version", &mut self.version, &top.version),
            fill("e-machine", &mut self.e_machine, &top.e_machine),
            fill("e-flags", &mut self.e_flags, &top.e_flags),
            fill("os-abi", &mut self.os_abi, &top.os_abi),
            fill("relocation-format", &mut self.relocation_format, &top.relocation_format),
            fill("probe-naming", &mut self.probe_naming, &top.probe_naming),
            fill("descriptor-key", &mut self.descriptor_key, &top.descriptor_key),
            fill("group-descriptors", &mut self.group_descriptors, &top.group_descriptors),
            fill("require-descriptors", &mut self.require_descriptors, &top.require_descriptors),
            fill("retain-descriptors", &mut self.retain_descriptors, &top.retain_descriptors),
            fill("gnu-stack", &mut self.gnu_stack, &top.gnu_stack),
            fill("mapping-symbols", &mut self.mapping_symbols, &top.mapping_symbols),
            fill("counter-key", &mut self.counter_key, &top.counter_key),
            fill("counter-bias", &mut self.counter_bias, &top.counter_bias),
            fill("counter-linkage", &mut self.counter_linkage, &top.counter_linkage),
            fill("unit-name", &mut self.unit_name, &top.unit_name),
            fill("address-significant", &mut self.address_significant, &top.address_significant),
            fill("properties", &mut self.properties, &top.properties),
            fill("exact", &mut self.exact, &top.exact),
            fill("section-names", &mut self.section_names, &top.section_names),
            fill("override", &mut self.overrides, &top.overrides),
        ];
        filled.into_iter().flatten().collect()
    }
}

/// What an item is.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Kind {
    /// Code, with its relocations and probes.
    #[default]
    Function,
    /// A variable or constant.
    Data,
    /// The descriptor of a source function.
    Descriptor,
    /// Any other section, byte for byte.
    Section,
    /// An undefined, absolute or common symbol, or an alias.
    Symbol,
}

impl Kind {
    #[cfg(feature = "schema")]
    pub const ALL: [Self; 5] =
        [Self::Function, Self::Data, Self::Descriptor, Self::Section, Self::Symbol];

    pub fn name(self) -> &'static str {
        ["function", "data", "descriptor", "section", "symbol"][self as usize]
    }
}

/// A function, data item, descriptor, raw section or symbol.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Item<'a> {
    /// What it is.
    #[serde(deserialize_with = "word")]
    pub kind: Kind,
    /// The name of its symbol, source function or section.
    #[serde(borrow)]
    pub name: Text<'a>,
    /// A remark, for JSON, which has no comments. Ignored.
    #[serde(rename = "$comment")]
    pub comment: Option<Text<'a>>,
    /// A unique name by which other items can refer to this one, if several share its `name`. It is
    /// not written to the object.
    pub id: Option<Text<'a>>,
    /// A section's `SHT_` name or number, or a symbol's type, such as `ifunc`.
    #[serde(rename = "type")]
    pub elf_type: Option<NameOrNumber<'a>>,
    /// The section's flags, as assembler letters out of `awxMSoGTRe` or as a number.
    pub flags: Option<NameOrNumber<'a>>,
    /// The size of each entry in the section (`sh_entsize`).
    pub entry_size: Option<Number<u64>>,
    /// What the section's `sh_link` points to: the section of another item, or `.symtab`.
    pub link: Option<Text<'a>>,
    /// With `exact`, the section that `sh_info` points to.
    pub info: Option<Text<'a>>,
    /// The signature of a hand-written `SHT_GROUP` section.
    pub signature: Option<Text<'a>>,
    /// The items whose sections a hand-written `SHT_GROUP` section lists, or the indices
    /// of sections.
    pub members: Option<List<'a, Member<'a>>>,
    /// Puts the item in a COMDAT group. Give the group's signature, or true to use the item's name.
    pub comdat: Option<Signature<'a>>,
    /// Puts the item in a group that is not COMDAT. Give the group's signature, or true to use the
    /// item's name.
    pub group: Option<Signature<'a>>,
    /// The symbol's binding. The default is `weak` in a COMDAT group, and otherwise `global`.
    #[serde(default, deserialize_with = "optional_word")]
    pub binding: Option<Binding>,
    /// Whether it is seen outside the linked module.
    #[serde(default, deserialize_with = "optional_word")]
    pub visibility: Option<Visibility>,
    /// The bits of `st_other` above the visibility.
    pub other: Option<Number<u8>>,
    /// The name of its section, or the id of a section item.
    pub section: Option<Text<'a>>,
    /// The item's offset in a section that it shares. The default is the next aligned offset.
    pub offset: Option<Number<u64>>,
    /// Its alignment in bytes.
    pub align: Option<Number<u64>>,
    /// Whether `--gc-sections` must keep its section.
    pub retain: Option<bool>,
    /// Whether its section's symbol is written even if nothing refers to it.
    pub section_symbol: Option<bool>,
    /// Whether it is ARM Thumb code. The default is true only if the target is a Thumb triple.
    pub thumb: Option<bool>,
    /// Whether it gets an entry in `.eh_frame`, as a function that leaves the stack alone. A table
    /// gives that entry a personality function, an exception table or rules.
    pub unwind: Option<Unwinding<'a>>,
    /// The source function that its probes describe. The default is its name.
    pub source: Option<Text<'a>>,
    /// The checksum in the source function's descriptor.
    pub cfg_hash: Option<Hash>,
    /// How many profile counters it has. Its code reaches them through `__profc_<name>`.
    pub counters: Option<Number<u32>>,
    /// The value of an absolute symbol.
    pub value: Option<Bits>,
    /// Whether it is a common symbol.
    pub common: Option<bool>,
    /// The symbol that it is another name for.
    pub alias_of: Option<Text<'a>>,
    /// For data or a section, the total size, which is filled with zeros after `bytes`. For a
    /// function or a symbol, the size of the symbol.
    pub size: Option<Number<u64>>,
    /// Machine code: hex, or a list of pieces.
    pub code: Option<Pieces<'a>>,
    /// Bytes after the code that its symbol does not cover: hex, or a list of pieces.
    pub padding: Option<Pieces<'a>>,
    /// Its contents: hex, or a list of pieces.
    pub bytes: Option<Pieces<'a>>,
    /// Extra symbols that are defined at offsets inside the item.
    pub symbols: Option<List<'a, Label<'a>>>,
    /// Overrides the object's choice among REL, RELA and CREL.
    #[serde(default, deserialize_with = "optional_word")]
    pub relocation_format: Option<RelocationFormat>,
    /// The places that the linker fills in.
    pub relocations: Option<List<'a, Relocation<'a>>>,
    /// A function's probes, or those that make up a hand-written probe section.
    pub probes: Option<List<'a, Probe<'a>>>,
    /// Values for the fields of its section's header and of its symbol, and for those of the
    /// headers of its `relocations`, `probes` and `group`. Nothing checks them.
    #[serde(rename = "override")]
    pub overrides: Option<Overrides>,
}

impl<'a> Item<'a> {
    /// Visits its `symbols` and then its `label` pieces, each with its list's key and its position.
    pub fn each_label(
        &self,
        mut visit: impl FnMut(&'static str, usize, &Label<'a>),
    ) -> Result<(), Fault> {
        each(&self.symbols, "symbols", |position, label| {
            visit("symbols", position, label);
            Ok(())
        })?;
        for (key, pieces) in self.contents() {
            Pieces::each(pieces, key, |position, piece| {
                if let Piece::Table(table) = piece
                    && let Some(label) = table.to_label()
                {
                    visit(key, position, &label);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The keys that hold pieces.
    pub fn contents(&self) -> [(&'static str, &Option<Pieces<'a>>); 3] {
        [("code", &self.code), ("padding", &self.padding), ("bytes", &self.bytes)]
    }
}

/// A block or call of a source function, and its place in the code.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Probe<'a> {
    /// Its number within its source function.
    pub index: Number<u32>,
    /// Its distance in bytes from the function symbol.
    pub offset: Number<u32>,
    /// What the probe marks. The default is `block`.
    #[serde(rename = "type", default, deserialize_with = "optional_word")]
    pub kind: Option<ProbeKind>,
    /// Distinguishes the copies of a block that was duplicated. The default is 0.
    pub discriminator: Option<Number<u32>>,
    /// Sets the attribute bit that has no meaning yet.
    pub reserved: Option<bool>,
    /// In a hand-written probe section, the function symbol that the offset counts from.
    #[serde(borrow)]
    pub symbol: Option<Text<'a>>,
    /// The source function that the probe belongs to, by name or as `#<GUID>`. The default is
    /// the item's source.
    pub function: Option<Text<'a>>,
    /// The calls through which its function was inlined, outermost first. Each is the caller's
    /// name, a colon and the index of the call's probe, as in `foo:2`.
    pub inlined_at: Option<List<'a, Text<'a>>>,
}

/// A place that the linker fills in.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Relocation<'a> {
    /// Its distance in bytes from the start of the item.
    pub offset: Number<u32>,
    /// An ELF name, such as `R_X86_64_PC32`, or a number.
    #[serde(borrow, rename = "type")]
    pub kind: NameOrNumber<'a>,
    /// The symbol it points to. One that no item defines is undefined and global.
    pub symbol: Option<Text<'a>>,
    /// Points to the start of a section instead of a symbol. Give an item in that section, or
    /// the section's name.
    pub section: Option<Text<'a>>,
    /// The default is 0.
    pub addend: Option<Bits>,
    /// Whether it may lie outside the item. The default is false.
    pub unchecked: Option<bool>,
    /// Values for its fields, which nothing checks.
    #[serde(rename = "override")]
    pub overrides: Option<Overrides>,
}

/// A symbol inside an item.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Label<'a> {
    /// Its name.
    #[serde(borrow)]
    pub name: Text<'a>,
    /// A unique name by which items can refer to this symbol, if several share its `name`.
    pub id: Option<Text<'a>>,
    /// With `exact`, the section that defines it. The default is none.
    pub section: Option<Text<'a>>,
    /// Its distance in bytes from the start of the item. The default is 0.
    pub offset: Option<Number<u64>>,
    /// The default is 0.
    pub size: Option<Number<u64>>,
    /// Such as `func` or `object`. The default is `notype`, or `tls` in thread-local data.
    #[serde(rename = "type")]
    pub elf_type: Option<NameOrNumber<'a>>,
    /// The default is `local`.
    #[serde(default, deserialize_with = "optional_word")]
    pub binding: Option<Binding>,
    /// Whether it is seen outside the linked module.
    #[serde(default, deserialize_with = "optional_word")]
    pub visibility: Option<Visibility>,
    /// The bits of `st_other` above the visibility.
    pub other: Option<Number<u8>>,
    /// Values for the fields of its symbol, which nothing checks.
    #[serde(rename = "override")]
    pub overrides: Option<Overrides>,
}

/// A symbol or section whose address matters to the program.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct Significant<'a> {
    /// The symbol.
    #[serde(borrow)]
    pub symbol: Option<Text<'a>>,
    /// The item whose section is meant, in place of a symbol.
    pub section: Option<Text<'a>>,
}
