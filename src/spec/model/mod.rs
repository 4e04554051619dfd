//! The keys of a spec, as types that can be read and written.
//!
//! The doc comments on the tables and their keys become the descriptions in the JSON Schema, so
//! they are written for the authors of specs.

mod list;
mod overrides;
mod pieces;
pub(crate) mod scalars;
pub(crate) mod table;

pub(crate) use list::{List, Place, each};
pub(crate) use overrides::{Override, Overrides, Part};
pub(crate) use pieces::{Piece, PieceKind, PieceTable, Pieces};
use scalars::{Bits, Hash, Member, NameOrNumber, Number, Signature, Text};
use serde::{Deserialize, Serialize};
use table::{table, table_of_kinds};

use crate::format::probe::ProbeKind;
use crate::format::target::RelocationFormat;
use crate::write::{Binding, CounterKey, CounterLinkage, DescriptorKey, ProbeNaming, Visibility};

/// The newest format version. Every older one must keep opening.
pub(crate) const VERSION: u32 = 1;

/// Declares [`Document`], whose keys after `inherited:` pass from the top level to each object.
macro_rules! document {
    (
        $($(#[$own_meta:meta])* $own:ident $own_key:literal: $own_type:ty,)*
        ..inherited:
        $($(#[$meta:meta])* $field:ident $key:literal: $type:ty,)*
    ) => {
        table! {
            /// A relocatable object for `probelf emit`, or several.
            struct Document {
                ..
                $($(#[$meta])* $field $key: $type,)*
                $($(#[$own_meta])* $own $own_key: $own_type,)*
            }
        }

        impl Document<'_> {
            /// Whether `key` is one that this object would inherit.
            pub fn lacks(&self, key: &str) -> bool {
                $((key == $key && self.$field.is_none()))||*
            }

            /// Gives this object each key of `top` that it does not set itself.
            pub fn inherit(&mut self, top: &Self) {
                $(if self.$field.is_none() {
                    self.$field.clone_from(&top.$field);
                })*
            }
        }
    };
}

document! {
    /// The name of one of several objects. Its file is `<name>.o`.
    name "name": Text<'a>,
    /// What the object holds, in the order of its sections.
    item "item": List<'a, Item<'a>>,
    /// Several objects, each with a `name` and its own `item` list. They inherit the other
    /// top-level keys, and may set those anew.
    object "object": List<'a, Document<'a>>,
    /// With `exact`, the bytes of the whole file. The headers and each section's contents are
    /// written over them, at the offsets that the headers give.
    background "background": Pieces<'a>,
    ..inherited:
    /// A remark, for JSON, which has no comments. Ignored.
    comment "$comment": Text<'a>,
    /// An architecture, such as `x86_64`, or a triple. It may be left to `--target`.
    target "target": Text<'a>,
    /// Where an editor finds the JSON Schema. Ignored.
    schema "$schema": Text<'a>,
    /// The version of the spec format. The default is 1.
    version "version": Number<u32>,
    /// With `exact`, overrides `e_machine`: a name such as `EM_MIPS`, or a number.
    e_machine "e-machine": NameOrNumber<'a>,
    /// Overrides `e_flags`.
    e_flags "e-flags": Number<u32>,
    /// Overrides `EI_OSABI`.
    os_abi "os-abi": Number<u8>,
    /// Overrides the target's choice among REL, RELA and CREL.
    relocation_format "relocation-format": RelocationFormat,
    /// What grouped probe sections are called. The default is `unique`.
    probe_naming "probe-naming": ProbeNaming,
    /// How the groups of descriptors are named. The default is `name`.
    descriptor_key "descriptor-key": DescriptorKey,
    /// Whether each descriptor gets a COMDAT group of its own. A descriptor item can override
    /// this with `comdat`. The default is true.
    group_descriptors "group-descriptors": bool,
    /// Whether a probe whose function has no descriptor is an error. The default is true.
    require_descriptors "require-descriptors": bool,
    /// Whether descriptors are marked `SHF_GNU_RETAIN`. The default is true.
    retain_descriptors "retain-descriptors": bool,
    /// Whether to add `.note.GNU-stack`. The default is true.
    gnu_stack "gnu-stack": bool,
    /// Whether ARM and AArch64 code gets the mapping symbols that it lacks. The default is
    /// true.
    mapping_symbols "mapping-symbols": bool,
    /// Which copies of a comdat function share their counters. The default is
    /// `name-hash-and-count`.
    counter_key "counter-key": CounterKey,
    /// Whether to define `__llvm_profile_counter_bias`, which code must add to the address of
    /// each counter in continuous mode. The default is false.
    counter_bias "counter-bias": bool,
    /// Where counters go. The default is `comdat`.
    counter_linkage "counter-linkage": CounterLinkage,
    /// The prefix that local functions get in counter profiles, as in `<unit>:<function>`. The
    /// default is the name of the `file` symbol, or else a hash that tells this spec from
    /// others.
    unit_name "unit-name": Text<'a>,
    /// The symbols and sections whose addresses matter, which `--icf=safe` must not fold. They
    /// are written to `.llvm_addrsig`.
    address_significant "address-significant": List<'a, Significant<'a>>,
    /// Whether the file has just the sections that its items list, with nothing implied. The
    /// default is false.
    exact "exact": bool,
    /// With `exact`, the string table that holds the names of sections. The default is
    /// `.shstrtab`, or else `.strtab`.
    section_names "section-names": Text<'a>,
    /// Values for the fields of the file's header, and for those of the headers of
    /// `null-section`, `symtab` and `strtab`. Nothing checks them.
    overrides "override": Overrides,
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

table_of_kinds! {
    /// A function, data item, descriptor, raw section or symbol.
    struct Item by Kind {
        /// What it is.
        kind "kind": Kind,
        /// The name of its symbol, source function or section.
        name "name": Text<'a>,
        ..
        /// A remark, for JSON, which has no comments. Ignored.
        comment "$comment": Text<'a> = Function | Data | Descriptor | Section | Symbol,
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
        /// With `exact`, the section that `sh_info` points to.
        info "info": Text<'a> = Section,
        /// The signature of a hand-written `SHT_GROUP` section.
        signature "signature": Text<'a> = Section,
        /// The items whose sections a hand-written `SHT_GROUP` section lists, or the indices
        /// of sections.
        members "members": List<'a, Member<'a>> = Section,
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
        /// The name of its section, or the id of a section item.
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
        /// Whether it gets an entry in `.eh_frame`, as a function that leaves the stack alone.
        unwind "unwind": bool = Function,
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
        /// Machine code: hex, or a list of pieces.
        code "code": Pieces<'a> = Function,
        /// Bytes after the code that its symbol does not cover: hex, or a list of pieces.
        padding "padding": Pieces<'a> = Function,
        /// Its contents: hex, or a list of pieces.
        bytes "bytes": Pieces<'a> = Data | Section,
        /// Extra symbols that are defined at offsets inside the item.
        symbols "symbols": List<'a, Label<'a>> = Function | Data | Section,
        /// Overrides the object's choice among REL, RELA and CREL.
        relocation_format "relocation-format": RelocationFormat = Section,
        /// The places that the linker fills in.
        relocations "relocations": List<'a, Relocation<'a>> = Function | Data | Section,
        /// A function's probes, or those that make up a hand-written probe section.
        probes "probes": List<'a, Probe<'a>> = Function | Section,
        /// Values for the fields of its section's header and of its symbol, and for those of the
        /// headers of its `relocations`, `probes` and `group`. Nothing checks them.
        overrides "override": Overrides = Function | Data | Section | Symbol,
    }
}

table! {
    /// A block or call of a source function, and its place in the code.
    struct Probe {
        /// Its number within its source function.
        index "index": Number<u32>,
        /// Its distance in bytes from the function symbol.
        offset "offset": Number<u32>,
        ..
        /// What the probe marks. The default is `block`.
        kind "type": ProbeKind,
        /// Distinguishes the copies of a block that was duplicated. The default is 0.
        discriminator "discriminator": Number<u32>,
        /// Sets the attribute bit that has no meaning yet.
        reserved "reserved": bool,
        /// In a hand-written probe section, the function symbol that the offset counts from.
        symbol "symbol": Text<'a>,
        /// The source function that the probe belongs to, by name or as `#<GUID>`. The default is
        /// the item's source.
        function "function": Text<'a>,
        /// The calls through which its function was inlined, outermost first. Each is the caller's
        /// name, a colon and the index of the call's probe, as in `foo:2`.
        inlined_at "inlined-at": List<'a, Text<'a>>,
    }
}

table! {
    /// A place that the linker fills in.
    struct Relocation {
        /// Its distance in bytes from the start of the item.
        offset "offset": Number<u32>,
        /// An ELF name, such as `R_X86_64_PC32`, or a number.
        kind "type": NameOrNumber<'a>,
        ..
        /// The symbol it points to. One that no item defines is undefined and global.
        symbol "symbol": Text<'a>,
        /// Points to the start of a section instead of a symbol. Give an item in that section, or
        /// the section's name.
        section "section": Text<'a>,
        /// The default is 0.
        addend "addend": Bits,
        /// Whether it may lie outside the item. The default is false.
        unchecked "unchecked": bool,
        /// Values for its fields, which nothing checks.
        overrides "override": Overrides,
    }
}

table! {
    /// A symbol inside an item.
    struct Label {
        /// Its name.
        name "name": Text<'a>,
        ..
        /// A unique name by which items can refer to this symbol, if several share its `name`.
        id "id": Text<'a>,
        /// With `exact`, the section that defines it. The default is none.
        section "section": Text<'a>,
        /// Its distance in bytes from the start of the item. The default is 0.
        offset "offset": Number<u64>,
        /// The default is 0.
        size "size": Number<u64>,
        /// Such as `func` or `object`. The default is `notype`, or `tls` in thread-local data.
        elf_type "type": NameOrNumber<'a>,
        /// The default is `local`.
        binding "binding": Binding,
        /// Whether it is seen outside the linked module.
        visibility "visibility": Visibility,
        /// The bits of `st_other` above the visibility.
        other "other": Number<u8>,
        /// Values for the fields of its symbol, which nothing checks.
        overrides "override": Overrides,
    }
}

table! {
    /// A symbol or section whose address matters to the program.
    struct Significant {
        ..
        /// The symbol.
        symbol "symbol": Text<'a>,
        /// The item whose section is meant, in place of a symbol.
        section "section": Text<'a>,
    }
}
