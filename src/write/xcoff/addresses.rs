//! Gives each csect its address, and then each relocated field its value.

use std::ops::Range;

use super::{Class, CsectIndex, Field, Home, NameIndex, Plan, check_limit};
use crate::format::ByteOrder;
use crate::format::target::Effect;
use crate::util::limits;
use crate::write::error::{Cause, Error};

/// The `object` crate aligns the address of every section to at least this.
const WORD: u64 = 4;

/// `.text`, `.data` or `.bss`.
pub(super) struct Area {
    /// In the order of their addresses.
    pub csects: Vec<CsectIndex>,
    pub addresses: Range<u64>,
    pub align: u64,
}

impl Plan<'_> {
    /// Lays out `.text`, `.data` and `.bss`.
    pub(super) fn place(&mut self) -> Result<[Area; 3], Error> {
        let mut order = Vec::from_iter((0..self.csects.len()).map(CsectIndex));
        order.sort_by_key(|at| self.csects[at.0].class);
        let mut split_off = |first: Class| {
            order.split_off(order.partition_point(|at| self.csects[at.0].class < first))
        };
        let [bss, data, text] = [Class::Common, Class::Writable, Class::Code].map(&mut split_off);
        let mut stored_zeros = 0;
        let text = self.place_area(text, 0, Some(&mut stored_zeros))?;
        let data = self.place_area(data, text.addresses.end, Some(&mut stored_zeros))?;
        let bss = self.place_area(bss, data.addresses.end, None)?;
        Ok([text, data, bss])
    }

    /// Places `csects` from `start` on. If they take room in the file, `stored_zeros` counts the
    /// bytes of it that the caller did not supply.
    fn place_area(
        &mut self,
        csects: Vec<CsectIndex>,
        start: u64,
        mut stored_zeros: Option<&mut u64>,
    ) -> Result<Area, Error> {
        // The limit leaves room to round any address up.
        let limit = if self.model.target.is_64() { i64::MAX as u64 } else { u32::MAX.into() };
        let limit = limit & !(WORD - 1);
        let align = csects.iter().map(|at| self.csects[at.0].align).fold(WORD, u64::max);
        let start = start.next_multiple_of(align);
        let mut end = start;
        for at in &csects {
            let csect = &mut self.csects[at.0];
            // The anchor is where the first entry is.
            let pointer_size = self.model.target.pointer_size() as u64;
            let align = if csect.class == Class::TocAnchor { pointer_size } else { csect.align };
            csect.address = end.next_multiple_of(align);
            let previous = std::mem::replace(&mut end, csect.address.saturating_add(csect.size));
            let csect = &self.csects[at.0];
            check_limit("bytes of code and data", end, limit)
                .map_err(|it| self.blame(csect, it))?;
            if let Some(zeros) = &mut stored_zeros {
                **zeros += end - previous - csect.bytes.len() as u64;
                if **zeros > limits::FILL {
                    let unit = "bytes of padding and stored zeros; in XCOFF, only local and common \
                                variables take no room in the file";
                    return Err(
                        self.blame(csect, Cause::LimitExceeded { limit: limits::FILL, unit })
                    );
                }
            }
        }
        Ok(Area { csects, addresses: start..end.next_multiple_of(WORD), align })
    }

    /// Where a symbol is in this file. An undefined one counts as being at 0.
    pub(super) fn address_of(&self, name: NameIndex) -> u64 {
        match self.names[name.0].home {
            Home::In(csect, offset) => self.csects[csect.0].address.wrapping_add(offset),
            Home::Elsewhere(_) => 0,
        }
    }

    /// Stores the value of every relocation, and sorts each csect's by address, as binders require.
    pub(super) fn fill_fields(&mut self) -> Result<(), Error> {
        for at in 0..self.csects.len() {
            self.csects[at].fields.sort_by_key(|field| field.offset);
            let mut bytes = std::mem::take(&mut self.csects[at].bytes);
            let csect = &self.csects[at];
            let fields = csect.fields.iter().filter(|it| it.kind.effect != Effect::KeepAlive);
            // Relocations of one field add up, as `R_POS` and `R_NEG` do to make a distance.
            for field in Vec::from_iter(fields).chunk_by(|a, b| a.offset == b.offset) {
                let value = field.iter().map(|it| self.value_of(it, csect.address)).sum();
                store(field[0], value, &mut bytes).map_err(|cause| self.blame(csect, cause))?;
            }
            self.csects[at].bytes = bytes;
        }
        Ok(())
    }

    fn value_of(&self, field: &Field, csect_address: u64) -> i128 {
        let (symbol, addend) =
            (i128::from(self.address_of(field.to.name)), i128::from(field.to.addend));
        let toc = self.toc_anchor.map_or(0, |anchor| self.address_of(anchor));
        match field.kind.effect {
            Effect::Add => symbol + addend,
            Effect::Subtract => -(symbol + addend),
            Effect::Relative | Effect::Branch => {
                symbol + addend - i128::from(csect_address + field.offset)
            }
            Effect::Toc | Effect::TocUpper | Effect::TocLower => symbol - i128::from(toc),
            Effect::KeepAlive => 0,
        }
    }
}

/// Puts `value` in a field of the csect that has these `bytes`, unless it does not fit.
fn store(field: &Field, value: i128, bytes: &mut [u8]) -> Result<(), Cause> {
    let (start, size) = (field.offset as usize, field.kind.size);
    let signed = |bits: usize| -(1_i128 << (bits - 1))..1 << (bits - 1);
    // `ld` and `std` keep part of their opcode in the low two bits of their displacement.
    let opcode = start.checked_sub(2).map(|instruction| bytes[instruction] >> 2);
    let displacement = if matches!(opcode, Some(58 | 62)) { 0xfffc } else { 0xffff };
    let (stored, mask, fits) = match field.kind.effect {
        Effect::Branch => (value, 0x03ff_fffc, signed(26).contains(&value) && value % 4 == 0),
        Effect::Toc => {
            let what =
                "bytes of TOC entries that `R_TOC` reaches (`R_TOCU` and `R_TOCL` reach more)";
            check_limit(what, value as u64 + 1, 1 << 15)?;
            (value, displacement, true)
        }
        // The lower half is signed, so the upper one is rounded.
        Effect::TocUpper => {
            ((value + 0x8000) >> 16, 0xffff, signed(32).contains(&(value + 0x8000)))
        }
        Effect::TocLower => (value, displacement, true),
        Effect::Relative => (value, u64::MAX, signed(8 * size).contains(&value)),
        _ => (value, u64::MAX, (signed(8 * size).start..1 << (8 * size)).contains(&value)),
    };
    if !fits {
        return Err(Cause::XcoffFieldOverflow { offset: field.offset, value });
    }
    let bytes = &mut bytes[start..start + size];
    ByteOrder::Big.write(ByteOrder::Big.read(bytes) & !mask | stored as u64 & mask, bytes);
    Ok(())
}
