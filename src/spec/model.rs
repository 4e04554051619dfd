//! The keys of a spec, as types that serde reads and writes.
//!
//! The doc comments on the tables and their keys become the descriptions in the JSON Schema, so
//! they are written for the authors of specs.

use serde::{Deserialize, Serialize};

use super::scalars::{Bits, Hash, Hex, NameOrNumber, Number, Signature, Text};
use crate::format::probe::ProbeKind;
use crate::format::target::RelocationFormat;
use crate::write::{Binding, CounterKey, CounterLinkage, DescriptorKey, ProbeNaming, Visibility};

/// The newest format version. Every older one must keep opening.
pub(crate) const VERSION: u32 = 1;

/// Declares a table with kebab-case keys. The fields before `..` are required. Those after it are
/// wrapped in `Option`, and are not written when unset.
macro_rules! table {
    (
        $(#[$meta:meta])*
        struct $name:ident {
            $($(#[$required_meta:meta])* $required:ident: $required_type:ty,)*
            ..
            $($(#[$optional_meta:meta])* $optional:ident: $optional_type:ty,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default, Deserialize, Serialize)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
        #[serde(rename_all = "kebab-case", deny_unknown_fields, bound(deserialize = "'de: 'a"))]
        #[serde(expecting = "a table")]
        pub(crate) struct $name<'a> {
            $($(#[$required_meta])* pub $required: $required_type,)*
            $(
                $(#[$optional_meta])*
                #[serde(skip_serializing_if = "Option::is_none")]
                pub $optional: Option<$optional_type>,
            )*
        }
    };
}

table! {
    /// A relocatable ELF object, for `probelf emit`.
    struct Document {
        /// An architecture, such as `x86_64`, or a triple.
        target: Text<'a>,
        ..
        /// Where an editor finds the JSON Schema. Ignored.
        #[serde(rename = "$schema")]
        schema: Text<'a>,
        /// The version of the spec format. The default is 1.
        version: u32,
        /// Overrides `e_flags`.
        e_flags: Number<u32>,
        /// Overrides `EI_OSABI`.
        os_abi: Number<u8>,
        /// Overrides the target's choice between REL and RELA.
        relocation_format: RelocationFormat,
        /// What grouped probe sections are called. The default is `unique`.
        probe_naming: ProbeNaming,
        /// How the groups of descriptors are named. The default is `name`.
        descriptor_key: DescriptorKey,
        /// Whether each descriptor gets a COMDAT group of its own. A descriptor item can override
        /// this with `comdat`. The default is true.
        group_descriptors: bool,
        /// Whether a probe whose function has no descriptor is an error. The default is true.
        require_descriptors: bool,
        /// Whether descriptors are marked `SHF_GNU_RETAIN`. The default is true.
        retain_descriptors: bool,
        /// Whether to add `.note.GNU-stack`. The default is true.
        gnu_stack: bool,
        /// Whether ARM and AArch64 code gets the mapping symbols that it lacks. The default is
        /// true.
        mapping_symbols: bool,
        /// Which copies of a comdat function share their counters. The default is `name`.
        counter_key: CounterKey,
        /// Whether to define `__llvm_profile_counter_bias`, which code must add to the address of
        /// each counter in continuous mode. The default is false.
        counter_bias: bool,
        /// Where counters go. The default is `comdat`.
        counter_linkage: CounterLinkage,
        /// The prefix that local functions get in counter profiles, as in `<unit>:<function>`. The
        /// default is the name of the `file` symbol, or else a hash that tells this spec from
        /// others.
        unit_name: Text<'a>,
        /// The symbols and sections whose addresses matter, which `--icf=safe` must not fold. They
        /// are written to `.llvm_addrsig`.
        address_significant: Vec<Significant<'a>>,
        /// What the object holds, in the order of its sections.
        item: Vec<Item<'a>>,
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

/// Declares [`Item`], and records which kinds of item take each key.
///
/// `Item` is one flat struct and not an enum tagged by `kind`. serde would have to buffer each item
/// to read such an enum, which is slower and loses the position of an error.
macro_rules! item {
    ($($(#[$meta:meta])* $field:ident $key:literal: $type:ty = $($kind:ident)|+,)*) => {
        table! {
            /// A function, data item, descriptor, raw section or symbol.
            struct Item {
                /// What it is.
                kind: Kind,
                /// The name of its symbol, source function or section.
                name: Text<'a>,
                ..
                $($(#[$meta])* #[serde(rename = $key)] $field: $type,)*
            }
        }

        impl Item<'_> {
            /// Each optional key, with the kinds that take it.
            pub const KEYS: &'static [(&'static str, &'static [Kind])] = &[$(($key, &[$(Kind::$kind),+])),*];

            /// A key that is set, though this kind of item does not take it.
            pub fn misplaced_key(&self) -> Option<&'static str> {
                $(if self.$field.is_some() && !matches!(self.kind, $(Kind::$kind)|+) {
                    return Some($key);
                })*
                None
            }
        }
    };
}

item! {
    /// A unique name by which other items can refer to this one, if several share its `name`. It is
    /// not written to the object.
    id "id": Text<'a> = Function | Data | Descriptor | Section | Symbol,
    /// A section's `SHT_` name or number, or a symbol's type, such as `ifunc`.
    elf_type "type": NameOrNumber<'a> = Function | Data | Section | Symbol,
    /// The section's flags, as assembler letters out of `awxMSoGTRe` or as a number.
    flags "flags": NameOrNumber<'a> = Section,
    /// The size of each entry in the section (`sh_entsize`).
    entry_size "entry-size": Number<u64> = Section,
    /// What the section's `sh_link` points to: the section of another item, or `.symtab`.
    link "link": Text<'a> = Section,
    /// The signature of a hand-written `SHT_GROUP` section.
    signature "signature": Text<'a> = Section,
    /// The items whose sections a hand-written `SHT_GROUP` section lists.
    members "members": Vec<Text<'a>> = Section,
    /// Puts the item in a COMDAT group. Give the group's signature, or true to use the item's name.
    comdat "comdat": Signature<'a> = Function | Data | Descriptor | Section,
    /// Puts the item in a group that is not COMDAT. Give the group's signature, or true to use the
    /// item's name.
    group "group": Signature<'a> = Function | Data | Section,
    /// The symbol's binding. The default is `weak` in a COMDAT group, and otherwise `global`.
    binding "binding": Binding = Function | Data | Symbol,
    /// Whether it is seen outside the linked module.
    visibility "visibility": Visibility = Function | Data | Symbol,
    /// The bits of `st_other` above the visibility.
    other "other": Number<u8> = Function | Data | Symbol,
    /// The name of its section, or the id of an earlier section item.
    section "section": Text<'a> = Function | Data,
    /// The item's offset in a section that it shares. The default is the next aligned offset.
    offset "offset": Number<u64> = Function | Data,
    /// Its alignment in bytes.
    align "align": Number<u64> = Function | Data | Section | Symbol,
    /// Whether `--gc-sections` must keep its section.
    retain "retain": bool = Function | Data,
    /// Whether its section's symbol is written even if nothing refers to it.
    section_symbol "section-symbol": bool = Function | Data | Section,
    /// Whether it is ARM Thumb code. The default is true only if the target is a Thumb triple.
    thumb "thumb": bool = Function,
    /// The source function that its probes describe. The default is its name.
    source "source": Text<'a> = Function,
    /// The checksum in the source function's descriptor.
    cfg_hash "cfg-hash": Hash = Function | Descriptor,
    /// How many profile counters it has. Its code reaches them through `__profc_<name>`.
    counters "counters": Number<u32> = Function,
    /// The value of an absolute symbol.
    value "value": Bits = Symbol,
    /// Whether it is a common symbol.
    common "common": bool = Symbol,
    /// The symbol that it is another name for.
    alias_of "alias-of": Text<'a> = Symbol,
    /// For data or a section, the total size, which is filled with zeros after `bytes`. For a
    /// function or a symbol, the size of the symbol.
    size "size": Number<u64> = Function | Data | Section | Symbol,
    /// Machine code, in hex.
    code "code": Hex = Function,
    /// Bytes after the code that its symbol does not cover, in hex.
    padding "padding": Hex = Function,
    /// Its contents, in hex.
    bytes "bytes": Hex = Data | Section,
    /// Extra symbols that are defined at offsets inside the item.
    symbols "symbols": Vec<Label<'a>> = Function | Data | Section,
    /// Overrides the object's choice between REL and RELA.
    relocation_format "relocation-format": RelocationFormat = Section,
    /// The places that the linker fills in.
    relocations "relocations": Vec<Relocation<'a>> = Function | Data | Section,
    /// A function's probes, or those that make up a hand-written probe section.
    probes "probes": Vec<Probe<'a>> = Function | Section,
}

table! {
    /// A block or call of a source function, and its place in the code.
    struct Probe {
        /// Its number within its source function.
        index: Number<u32>,
        /// Its distance in bytes from the function symbol.
        offset: Number<u32>,
        ..
        /// What the probe marks. The default is `block`.
        #[serde(rename = "type")]
        kind: ProbeKind,
        /// Distinguishes the copies of a block that was duplicated. The default is 0.
        discriminator: Number<u32>,
        /// Sets the attribute bit that has no meaning yet.
        reserved: bool,
        /// In a hand-written probe section, the function symbol that the offset counts from.
        symbol: Text<'a>,
        /// The source function that the probe belongs to, by name or as `#<GUID>`. The default is
        /// the item's source.
        function: Text<'a>,
        /// The calls through which its function was inlined, outermost first. Each is the caller's
        /// name, a colon and the index of the call's probe, as in `foo:2`.
        inlined_at: Vec<Text<'a>>,
    }
}

table! {
    /// A place that the linker fills in.
    struct Relocation {
        /// Its distance in bytes from the start of the item.
        offset: Number<u32>,
        /// An ELF name, such as `R_X86_64_PC32`, or a number.
        #[serde(rename = "type")]
        kind: NameOrNumber<'a>,
        ..
        /// The symbol it points to. One that no item defines is undefined and global.
        symbol: Text<'a>,
        /// Points to the start of a section instead of a symbol. Give an item in that section, or
        /// the section's name.
        section: Text<'a>,
        /// The default is 0.
        addend: Bits,
    }
}

table! {
    /// A symbol inside an item.
    struct Label {
        /// Its name.
        name: Text<'a>,
        ..
        /// A unique name by which items can refer to this symbol, if several share its `name`.
        id: Text<'a>,
        /// Its distance in bytes from the start of the item. The default is 0.
        offset: Number<u64>,
        /// The default is 0.
        size: Number<u64>,
        /// Such as `func` or `object`. The default is `notype`, or `tls` in thread-local data.
        #[serde(rename = "type")]
        elf_type: NameOrNumber<'a>,
        /// The default is `local`.
        binding: Binding,
        /// Whether it is seen outside the linked module.
        visibility: Visibility,
        /// The bits of `st_other` above the visibility.
        other: Number<u8>,
    }
}

table! {
    /// A symbol or section whose address matters to the program.
    struct Significant {
        ..
        /// The symbol.
        symbol: Text<'a>,
        /// The item whose section is meant, in place of a symbol.
        section: Text<'a>,
    }
}

/// The elements of an optional list. An absent list counts as empty.
pub(crate) fn list<T>(list: &Option<Vec<T>>) -> &[T] {
    list.as_deref().unwrap_or_default()
}
