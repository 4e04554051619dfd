//! The keys of a spec, for reading and for writing one.

use serde::{Deserialize, Serialize};

use super::scalars::{Bits, Hash, Hex, NameOrNumber, Number, Signature, Text};
use crate::format::probe::ProbeKind;
use crate::format::target::RelocationFormat;
use crate::write::{Binding, CounterLinkage, DescriptorKey, ProbeNaming, Visibility};

/// The newest format version. Every older one must keep opening.
pub(crate) const VERSION: u32 = 1;

/// Declares a table whose keys are kebab-case, and whose optional keys are not written when unset.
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
        /// What descriptors' groups are called. The default is `name`.
        descriptor_key: DescriptorKey,
        /// Whether each descriptor gets a group, unless its item says otherwise. The default is true.
        group_descriptors: bool,
        /// Whether a probe whose function has no descriptor is an error. The default is true.
        require_descriptors: bool,
        /// Whether descriptors are marked `SHF_GNU_RETAIN`. The default is true.
        retain_descriptors: bool,
        /// Whether to add `.note.GNU-stack`. The default is true.
        gnu_stack: bool,
        /// Where counters go. The default is `comdat`.
        counter_linkage: CounterLinkage,
        /// Qualifies local functions in counter profiles. The default is the name of the `file`
        /// symbol, or else a hash that tells this spec from others.
        unit_name: Text<'a>,
        /// Writes `.llvm_addrsig` with these entries.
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

/// Declares [`Item`], and which kinds take each key. One flat table, unlike a tagged enum, is read
/// without buffering and keeps the position of an error.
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
    /// Tells it from others of the same name in references. It never reaches the file.
    id "id": Text<'a> = Function | Data | Descriptor | Section | Symbol,
    /// A section's `SHT_` name or number, or a symbol's type, such as `ifunc`.
    elf_type "type": NameOrNumber<'a> = Function | Data | Section | Symbol,
    /// Assembler letters out of `awxMSoGTRe`, or a number.
    flags "flags": NameOrNumber<'a> = Section,
    /// `sh_entsize`.
    entry_size "entry-size": Number<u64> = Section,
    /// The item whose section it is linked to, or `.symtab`.
    link "link": Text<'a> = Section,
    /// The signature of a hand-written `SHT_GROUP` section.
    signature "signature": Text<'a> = Section,
    /// The items whose sections a hand-written `SHT_GROUP` section lists.
    members "members": Vec<Text<'a>> = Section,
    /// The signature of its COMDAT group, or true for its own name.
    comdat "comdat": Signature<'a> = Function | Data | Descriptor | Section,
    /// The signature of its group that is not COMDAT, or true for its own name.
    group "group": Signature<'a> = Function | Data | Section,
    /// The default is `weak` in a COMDAT group, and otherwise `global`.
    binding "binding": Binding = Function | Data | Symbol,
    /// Whether it is seen outside the linked module.
    visibility "visibility": Visibility = Function | Data | Symbol,
    /// The bits of `st_other` above the visibility.
    other "other": Number<u8> = Function | Data | Symbol,
    /// The name of its section, or the id of an earlier section item.
    section "section": Text<'a> = Function | Data,
    /// Where it starts in a shared section.
    offset "offset": Number<u64> = Function | Data,
    /// Its alignment in bytes.
    align "align": Number<u64> = Function | Data | Section | Symbol,
    /// Whether its section is kept through `--gc-sections`.
    retain "retain": bool = Function | Data,
    /// Whether its section's symbol is written even if nothing refers to it.
    section_symbol "section-symbol": bool = Function | Data | Section,
    /// Whether it is ARM Thumb code.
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
    /// The size of data or a section, made up with zeros; or the size of a function's or other symbol.
    size "size": Number<u64> = Function | Data | Section | Symbol,
    /// Machine code, in hex.
    code "code": Hex = Function,
    /// Bytes after the code that its symbol does not cover, in hex.
    padding "padding": Hex = Function,
    /// Its contents, in hex.
    bytes "bytes": Hex = Data | Section,
    /// Further symbols that it defines.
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
        /// The default is `block`.
        #[serde(rename = "type")]
        kind: ProbeKind,
        /// Tells copies of one block apart.
        discriminator: Number<u32>,
        /// Sets the attribute bit that has no meaning yet.
        reserved: bool,
        /// In a hand-written probe section, the function symbol that the offset counts from.
        symbol: Text<'a>,
        /// Its source function, or `#` and a GUID. The default is the item's source.
        function: Text<'a>,
        /// Its inline stack as `caller:call-site index`, outermost first.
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
        /// The item whose section it points to, in place of a symbol.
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
        /// Tells it from others of the same name in references.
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

/// An optional list, with none the same as empty.
pub(crate) fn list<T>(list: &Option<Vec<T>>) -> &[T] {
    list.as_deref().unwrap_or_default()
}
