//! Appends to an item in terms that mean the same on every target.

use super::contents::{Contents, Distance};
use super::{Object, Reference, Relocation};
use crate::format::integer::IntegerKind;
use crate::format::target::access::{Operand, Sequence};
use crate::format::target::instructions::Instruction;
use crate::format::target::{Access, RelocationType, Target};
use crate::write::error::{Cause, Error};
use crate::write::symbols::{Symbol, SymbolId};

/// Appends to a [`Function`](crate::Function), [`Data`](crate::Data) item or
/// [`Section`](crate::Section), so that nobody counts offsets or looks up relocation numbers.
///
/// ```
/// use probelf::{Access, Data, Function, IntegerKind, Object, Target};
///
/// for target in [Target::X86_64, Target::RISCV64, Target::S390X] {
///     let mut object = Object::new(target);
///     let (get, table) = (object.symbol("get")?, object.symbol("table")?);
///     let end = object.distinct_symbol(".Lend")?;
///
///     let mut function = Function::new(get);
///     function.assembler(&mut object).access(Access::Got, table, 0)?.ret()?.label(end);
///     object.add_function(&function)?;
///
///     let mut data = Data::new(table);
///     let mut bytes = data.assembler(&mut object);
///     bytes.integer(IntegerKind::U16, 1)?.distance(IntegerKind::U16, get, end);
///     object.add_data(&data)?;
///     object.to_bytes()?;
/// }
/// # Ok::<(), probelf::Error>(())
/// ```
#[derive(Debug)]
pub struct Assembler<'a> {
    pub(crate) object: &'a mut Object,
    pub(crate) contents: &'a mut Contents,
    /// The target whose instructions the item is written in, which on ARM may be Thumb's.
    pub(crate) target: Target,
    pub(crate) is_executable: bool,
    /// How many of the bytes so far the caller has yet to put in `contents`.
    pub(crate) absent: usize,
}

impl<'a> Assembler<'a> {
    pub(super) fn new(object: &'a mut Object, contents: &'a mut Contents, is_code: bool) -> Self {
        Self { target: object.target(), object, contents, is_executable: is_code, absent: 0 }
    }

    /// Where the next byte goes, from the start of the item.
    pub fn offset(&self) -> u32 {
        // An item that large is refused when it is added.
        (self.contents.bytes.len() + self.absent).try_into().unwrap_or(u32::MAX)
    }

    /// Appends bytes.
    pub fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.contents.bytes.extend_from_slice(bytes);
        self
    }

    /// Defines a symbol here. Its binding is local by default.
    pub fn label(&mut self, symbol: impl Into<Symbol>) -> &mut Self {
        self.contents.labels.push((self.offset().into(), symbol.into()));
        self
    }

    /// Adds a relocation of the bytes that come next.
    pub fn relocation(
        &mut self,
        kind: RelocationType,
        to: impl Into<Reference>,
        addend: i64,
    ) -> &mut Self {
        self.contents.relocations.push(Relocation::new(self.offset(), kind, to, addend));
        self
    }

    /// Appends an integer. LEB128 takes as few bytes as it can.
    ///
    /// # Errors
    ///
    /// If it does not fit.
    pub fn integer(
        &mut self,
        kind: IntegerKind,
        value: impl Into<i128>,
    ) -> Result<&mut Self, Error> {
        let value = value.into();
        let too_large = || Error::in_object(Cause::IntegerTooLarge { kind, value });
        kind.push(value, self.target.byte_order(), &mut self.contents.bytes)
            .ok_or_else(too_large)?;
        Ok(self)
    }

    /// Appends the distance in bytes from one symbol to another, which may be negative. LEB128 is
    /// padded to five bytes. Thumb's bit in the value of a symbol does not count.
    ///
    /// The two must be defined in one section, by any items, when the object is written. If a linker
    /// may shorten the code between them, the field gets the relocations that follow that.
    pub fn distance(&mut self, kind: IntegerKind, from: SymbolId, to: SymbolId) -> &mut Self {
        self.sized_distance(kind, kind.fixed_size().unwrap_or(5), [from, to], 0)
    }

    pub(crate) fn sized_distance(
        &mut self,
        kind: IntegerKind,
        size: u8,
        ends: [SymbolId; 2],
        addend: i64,
    ) -> &mut Self {
        let (offset, relocations_before) = (self.offset(), self.contents.relocations.len() as u32);
        self.contents.distances.push(Distance {
            offset,
            kind,
            size,
            ends,
            addend,
            relocations_before,
        });
        self.contents.bytes.extend(std::iter::repeat_n(0, size.into()));
        self
    }

    /// Appends the instruction that returns.
    ///
    /// # Errors
    ///
    /// If the code is ARM or Thumb, and the target's CPU has only the other.
    pub fn ret(&mut self) -> Result<&mut Self, Error> {
        self.instruction(Instruction::Return)
    }

    pub(crate) fn instruction(&mut self, instruction: Instruction) -> Result<&mut Self, Error> {
        if let Some(why) = self.target.lacks(instruction) {
            return Err(Error::in_object(Cause::NoSuchInstruction { why }));
        }
        self.target.encode(instruction, &mut self.contents.bytes);
        Ok(self)
    }

    /// Appends the instructions that reach `addend` bytes past `symbol`, with their relocations.
    ///
    /// # Errors
    ///
    /// If the target has none. The thread-local models are only for x86-64, AArch64 and RISC-V, and
    /// XCOFF has only calls and jumps. An access through the global offset table takes no addend.
    pub fn access(
        &mut self,
        access: Access,
        symbol: SymbolId,
        addend: i64,
    ) -> Result<&mut Self, Error> {
        let sequence = self.sequence(access, addend)?;
        if sequence.ends_in_literal && self.target.is_thumb {
            self.contents.align = self.contents.align.max(Some(4));
            if !self.offset().is_multiple_of(4) {
                self.instruction(Instruction::Nop)?;
            }
        }
        self.add_fixups(self.offset(), &sequence, symbol, addend)?.bytes(&sequence.code);
        if sequence.ends_in_literal && self.is_executable && self.object.options().mapping_symbols {
            let end = u64::from(self.offset());
            for (offset, name) in
                [(end - 4, "$d"), (end, if self.target.is_thumb { "$t" } else { "$a" })]
            {
                self.contents.labels.push((offset, self.object.distinct_symbol(name)?.into()));
            }
        }
        Ok(self)
    }

    /// Adds only the relocations of [`access`](Self::access), for a backend that writes those
    /// instructions at `offset` itself, with registers of its own choice.
    ///
    /// ```
    /// use probelf::{Access, Function, Object, Target};
    ///
    /// let mut object = Object::new(Target::AARCH64);
    /// let (mut function, errno) = (Function::new(object.symbol("f")?), object.symbol("errno")?);
    /// let adrp_x7_ldr_x7 = [0x9000_0007_u32, 0xf940_00e7].map(u32::to_le_bytes).concat();
    /// function.code(&adrp_x7_ldr_x7);
    /// function.assembler(&mut object).relocate_access(0, Access::Got, errno, 0)?;
    /// object.add_function(&function)?;
    /// # Ok::<(), probelf::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`access`](Self::access).
    pub fn relocate_access(
        &mut self,
        offset: u32,
        access: Access,
        symbol: SymbolId,
        addend: i64,
    ) -> Result<&mut Self, Error> {
        let sequence = self.sequence(access, addend)?;
        self.add_fixups(offset, &sequence, symbol, addend)
    }

    fn sequence(&self, access: Access, addend: i64) -> Result<Sequence, Error> {
        let sequence = match addend == 0 || access.takes_addend() {
            true => self.target.sequence(access),
            false => Err("an access through the global offset table takes no addend"),
        };
        sequence.map_err(|why| Error::in_object(Cause::NoSuchInstruction { why }))
    }

    fn add_fixups(
        &mut self,
        start: u32,
        sequence: &Sequence,
        symbol: SymbolId,
        addend: i64,
    ) -> Result<&mut Self, Error> {
        for fixup in &sequence.fixups {
            let (to, addend) = match fixup.to {
                Operand::Symbol => (symbol, fixup.addend.wrapping_add(addend)),
                Operand::Linker(name) => (self.object.symbol(name)?, fixup.addend),
                Operand::Start => {
                    let label = self.object.distinct_symbol(Sequence::LABEL)?;
                    self.contents.labels.push((start.into(), label.into()));
                    (label, fixup.addend)
                }
            };
            let offset = start.saturating_add(fixup.offset);
            self.contents.relocations.push(Relocation::new(offset, fixup.kind, to, addend));
        }
        Ok(self)
    }
}
