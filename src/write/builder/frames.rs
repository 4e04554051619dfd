//! Gives functions their entries in `.eh_frame`, with personality functions and exception tables.
//!
//! All functions share that section, and it is in no group. Linkers take it apart, and drop the entry
//! of each function whose code they drop. The entries are written last, since an exception table may
//! be added after its function.

use twox_hash::XxHash3_64;

use super::contents::Distance;
use super::{Builder, Data, Reference, Relocation, Section, SectionRef};
use crate::format::frame_writer::FrameWriter;
use crate::format::integer::IntegerKind;
use crate::format::names;
use crate::write::defaults;
use crate::write::error::{Cause, Error};
use crate::write::index::{SectionIndex, SymbolIndex};
use crate::write::sections::{DataKind, SectionChoice};
use crate::write::symbols::{Binding, Entry, Place, Symbol, SymbolId, Visibility};
use crate::write::xcoff::support;

/// What an unwinder needs to know of a function. The default describes one that leaves the stack
/// pointer and the return address alone.
///
/// ```
/// use probelf::{Data, Function, Object, Target, Unwind};
///
/// let mut object = Object::new(Target::X86_64);
/// let (guarded, table) = (object.symbol("guarded")?, object.distinct_symbol(".Ltable")?);
/// let personality = object.symbol("__gxx_personality_v0")?;
///
/// // After one byte of code, the caller's frame is 16 bytes away.
/// let unwind = Unwind::default().rules(&[0x41, 0x0e, 16]).personality(personality).table(table);
/// let push_pop_ret = [0x50, 0x58, 0xc3];
/// object.add_function(Function::new(guarded).comdat().code(&push_pop_ret).unwind(unwind))?;
/// object.add_data(Data::new(table).exception_table_of(guarded).bytes(&[0xff, 0xff, 1, 0]))?;
/// object.to_bytes()?;
/// # Ok::<(), probelf::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Unwind {
    personality: Option<SymbolId>,
    table: Option<SymbolId>,
    rules: Vec<u8>,
    /// How many of the function's bytes the entry covers. `None` means all.
    pub(crate) size: Option<u32>,
}

impl Unwind {
    /// Names the function that the unwinder asks what to do in this frame. It may be in a shared
    /// library.
    pub fn personality(self, function: SymbolId) -> Self {
        Self { personality: Some(function), ..self }
    }

    /// Names the exception table (the LSDA) that the personality function is given. This object must
    /// define it, as [`Data::exception_table_of`] does. The entry always means this object's copy.
    pub fn table(self, table: SymbolId) -> Self {
        Self { table: Some(table), ..self }
    }

    /// Appends DWARF's call frame instructions. They measure code in bytes, and the stack in
    /// pointers. They cannot follow relaxation, so code that a linker may shorten takes none.
    pub fn rules(mut self, rules: &[u8]) -> Self {
        self.rules.extend_from_slice(rules);
        self
    }
}

/// A function whose entry is yet to be written.
#[derive(Clone, Debug)]
pub(super) struct OpenFrame {
    pub function: SymbolIndex,
    pub offset: u64,
    pub size: u32,
    pub unwind: Unwind,
}

impl Builder {
    #[inline(never)]
    pub(super) fn check_unwind(&self, unwind: &Unwind, may_relax: bool) -> Result<(), Cause> {
        if self.target.is_xcoff() {
            return support::refuse("an entry in `.eh_frame`");
        } else if may_relax && !unwind.rules.is_empty() {
            return Err(Cause::RulesInRelaxedCode);
        }
        let mut symbols = unwind.personality.iter().chain(&unwind.table);
        symbols.try_for_each(|&it| self.symbols.resolve(it).map(drop))
    }

    pub(super) fn add_open_frames(&mut self) -> Result<(), Error> {
        if self.frames.is_empty() {
            return Ok(());
        }
        let mut section = Section::new(names::EH_FRAME);
        section.kind(defaults::frame_type(self.target)).align(self.target.pointer_size() as u64);
        let mut writer = FrameWriter::new(self.target);
        for frame in std::mem::take(&mut self.frames) {
            self.write_frame(&frame, &mut writer, &mut section).map_err(|cause| {
                Error::new("function", self.symbols.name(frame.function), cause)
            })?;
        }
        section.contents.bytes = writer.bytes;
        self.add_sections_joining_unwind(&[section])
    }

    /// The code and the table are not named by their symbols, which may come to mean another object's
    /// copies.
    fn write_frame(
        &mut self,
        &OpenFrame { function, offset, size, ref unwind }: &OpenFrame,
        writer: &mut FrameWriter<SymbolId>,
        section: &mut Section,
    ) -> Result<(), Cause> {
        let text = self.symbols[function].section.filter(|it| self.sections.relaxable.contains(it));
        let known_size = if text.is_some() { 0 } else { size };
        let blanks =
            writer.entry(known_size, unwind.personality, unwind.table.is_some(), &unwind.rules);
        let relative = self.target.relative32_relocation();
        let pointer =
            |at, to: Reference, addend: u64| Relocation::new(at, relative, to, addend as i64);
        if let Some((at, personality)) = blanks.personality.zip(unwind.personality) {
            section.relocation(pointer(at, self.personality_pointer(personality)?.into(), 0));
        }

        if let Some(text) = text {
            // A linker that shortens code moves labels, and no addend.
            let start = self.add_label(names::FRAME_START, text, offset)?;
            let end = self.add_label(names::FRAME_END, text, offset + u64::from(size))?;
            let contents = section.relocation(pointer(blanks.code, start.into(), 0)).contents_mut();
            contents.distances.push(Distance {
                offset: blanks.size,
                kind: IntegerKind::U32,
                size: 4,
                ends: [start, end],
                addend: 0,
                relocations_before: contents.relocations.len() as u32,
            });
        } else {
            let text = SectionRef::of(self.symbols.handle(function));
            section.relocation(pointer(blanks.code, text.into(), offset));
        }

        if let Some((at, table)) = blanks.table.zip(unwind.table) {
            let index = self.symbols.resolve(table)?;
            let missing = |_| Cause::UndefinedSymbol { name: self.symbols.owned_name(index) };
            let (home, offset) = self.place_of(index).map_err(missing)?;
            section.relocation(match self.sections.relaxable.contains(&home) {
                true => pointer(at, self.add_label(names::FRAME_START, home, offset)?.into(), 0),
                false => pointer(at, SectionRef::of(table).into(), offset),
            });
        }
        Ok(())
    }

    fn add_label(
        &mut self,
        name: &str,
        section: SectionIndex,
        value: u64,
    ) -> Result<SymbolId, Cause> {
        let label = self.symbols.add_distinct(name)?;
        let (place, binding) = (Place::InSection, Binding::Local);
        self.symbols[label] =
            Entry { value, section: Some(section), place, binding, ..Entry::UNCLAIMED };
        Ok(self.symbols.handle(label))
    }

    pub(super) fn personality_pointer(&mut self, personality: SymbolId) -> Result<SymbolId, Cause> {
        let index = self.symbols.resolve(personality)?;
        if let Some(&pointer) = self.personality_pointers.get(&index) {
            return Ok(pointer);
        }
        let name = format!("{}{}", names::PERSONALITY_POINTER, self.symbols.owned_name(index));
        let is_local = self.symbols[index].binding == Binding::Local;
        let pointer = if is_local {
            // gold takes two common entries for the same if their words have the same name.
            let (unit, number) = (self.unit_hash(), self.personality_pointers.len());
            self.symbols.add_distinct(&format!("{name}.{unit:x}.{number}"))?
        } else {
            self.symbols.intern(&name)?
        };
        if self.check_undefined(pointer).is_ok() {
            // As with GCC, the objects of a program share the word of a function that they share.
            let symbol = Symbol::new(self.symbols.handle(pointer));
            let mut data = Data::new(symbol.binding(Binding::Local));
            if !is_local {
                data.reset(symbol.visibility(Visibility::Hidden)).comdat();
            }
            let size = self.target.pointer_size() as u64;
            data.kind(DataKind::RelocatedReadOnly).zeros(size).align(size);
            data.relocation(Relocation::new(0, self.target.pointer_relocation(), personality, 0));
            data.choose_section(SectionChoice::OwnNamed, names::PERSONALITY_SECTION);
            self.transact(|builder| builder.stage_data(pointer, &data))?;
        }
        self.personality_pointers.insert(index, self.symbols.handle(pointer));
        Ok(self.symbols.handle(pointer))
    }

    /// A number that other units of a program do not have.
    fn unit_hash(&mut self) -> u64 {
        *self.unit_hash.get_or_insert_with(|| match &self.options.unit_name {
            Some(name) => XxHash3_64::oneshot(name.as_bytes()),
            None => XxHash3_64::oneshot(&self.sections.store.bytes) ^ self.symbols.hash_of_names(),
        })
    }
}
