//! Adds debug info and unwind tables to an [`Object`].
//!
//! [`SourceLines`] makes line tables and inlined frames. Build all else with [gimli].
//! Wherever gimli wants an address, give it [`address`] of a symbol. [`Object::add_dwarf`] and
//! [`Object::add_frame_table`] then write the sections, with the right relocations for the target.
//!
//! ```
//! use probelf::dwarf::{self, gimli};
//! use probelf::{Function, Object, Target};
//!
//! let mut object = Object::new(Target::X86_64);
//! let name = object.symbol("nothing")?;
//! object.add_function(Function::new(name).comdat().code(&[0xc3]))?;
//!
//! let encoding = gimli::Encoding { format: gimli::Format::Dwarf32, version: 4, address_size: 8 };
//! let mut unit = gimli::write::DwarfUnit::new(encoding);
//! let entry = unit.unit.add(unit.unit.root(), gimli::DW_TAG_subprogram);
//! let start = gimli::write::AttributeValue::Address(dwarf::address(name, 0));
//! unit.unit.get_mut(entry).set(gimli::DW_AT_low_pc, start);
//! object.add_dwarf(&mut unit)?;
//! # Ok::<(), probelf::Error>(())
//! ```
//!
//! The address of a function always means this object's copy. If a linker keeps another object's
//! copy of a comdat function, it marks these entries as dead, where a plain relocation against the
//! symbol would have them describe that other copy.

mod copies;
mod corrections;
mod lines;
mod relocate;
pub(crate) mod serialize;
mod source;
pub(crate) mod thread_locals;

pub use gimli;
pub use lines::SourceLines;
pub use source::{InlinedCall, Position, Row, SourceUnit, Subprogram};
pub use thread_locals::thread_local_location;

use gimli::write::{Address, FrameTable};

use super::{Cause, Error, Object, SymbolId, SymbolKind};
use crate::util::escape::Quoted;
use serialize::{Serialized, Source};

/// The pointer encoding to set as `fde_address_encoding` in a common entry. With gimli's default,
/// which is absolute, most linkers refuse to make a position-independent program.
pub const PC_RELATIVE: gimli::DwEhPe =
    gimli::DwEhPe(gimli::DW_EH_PE_pcrel.0 | gimli::DW_EH_PE_sdata4.0);

/// The address `offset` bytes after a symbol, for the object that the symbol is from. The symbol
/// need not be defined yet.
pub fn address(symbol: SymbolId, offset: i64) -> Address {
    Address::Symbol { symbol: symbol.position(), addend: offset }
}

/// Debug info that gimli can write: a `gimli::write::Dwarf` or a `gimli::write::DwarfUnit`.
pub trait DebugInfo: Source {}

impl DebugInfo for gimli::write::Dwarf {}
impl DebugInfo for gimli::write::DwarfUnit {}

/// # Debug info
impl Object {
    /// Adds the `.debug_*` sections of `info`. Call it once the functions and data that it
    /// describes are in the object. The [`dwarf`](crate::dwarf) module has an example.
    ///
    /// # Errors
    ///
    /// If gimli cannot write it, or it has an address that the target has no relocation for. The
    /// object is then unchanged.
    pub fn add_dwarf(&mut self, info: &mut impl DebugInfo) -> Result<(), Error> {
        let sections = Serialized::of_dwarf(info, self.target().byte_order());
        let mut sections = sections.map_err(|error| failure(".debug_info", error))?;
        let symbol = |position| self.builder.symbols.at_position(position);
        let is_thread_local = |at| symbol(at).is_some_and(|it| it.1.kind == SymbolKind::Tls);
        for section in &mut sections {
            section.make_offsets_constant(is_thread_local).map_err(|at| {
                let name = Quoted(symbol(at).map_or(&[][..], |it| it.2));
                failure(section.id.name(), format!("{name} is thread-local, and so has no address"))
            })?;
        }
        self.add_serialized(&sections)
    }

    /// Adds line tables and subprograms. Call it once the functions are in the object.
    /// [`SourceLines`] has an example.
    ///
    /// # Errors
    ///
    /// As for [`add_dwarf`](Self::add_dwarf). Also if a function is in a section that the linker may
    /// shorten by relaxation, since its lines would not follow.
    pub fn add_source_lines(&mut self, lines: SourceLines) -> Result<(), Error> {
        for &(start, _) in &lines.code {
            if let Address::Symbol { symbol, .. } = start
                && let Some((_, entry, name)) = self.builder.symbols.at_position(symbol)
                && entry.section.is_some_and(|it| self.builder.sections.relaxable.contains(&it))
            {
                let why = "is in relaxable code, whose offsets the linker may change";
                return Err(failure(".debug_line", format!("{} {why}", Quoted(name))));
            }
        }
        self.add_dwarf(&mut lines.into_unit())
    }

    /// Adds the entries of `table` to `.eh_frame`. Call it once the functions are in the object.
    /// Its common entries should have the address encoding [`PC_RELATIVE`].
    ///
    /// # Errors
    ///
    /// As for [`add_dwarf`](Self::add_dwarf).
    pub fn add_frame_table(&mut self, table: &FrameTable) -> Result<(), Error> {
        self.add_serialized(&[self.serialize_frames(table)?])
    }

    pub(crate) fn serialize_frames(&self, table: &FrameTable) -> Result<Serialized, Error> {
        let section = Serialized::of_frames(table, self.target().byte_order());
        section.map_err(|error| failure(".eh_frame", error))
    }

    /// Adds all of these sections or none. Their addresses are [those of symbols](address).
    pub(crate) fn add_serialized(&mut self, all: &[Serialized]) -> Result<(), Error> {
        let handles = all.iter().map(|section| Ok((section.id, self.declare_section()?)));
        let handles = handles.collect::<Result<Vec<_>, Error>>()?;
        let sections = self.builder.translate_sections(all, &handles)?;
        self.builder.add_sections_joining_unwind(&sections)?;
        self.tell_copies_apart(all)
    }
}

fn failure(section: &str, why: impl ToString) -> Error {
    Error::new("section", section, Cause::BadDebugInfo { why: why.to_string() })
}
