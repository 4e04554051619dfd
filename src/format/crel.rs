//! Encodes CREL, the compact form of a relocation section.
//!
//! A header gives the number of relocations, whether they have addends, and how many low bits all
//! offsets lack. Each relocation then holds only how it differs from the one before: the distance
//! to its offset, three flags, and the change of each of symbol, type and addend that is flagged.

use object::write::elf::Rel;

use super::probe::encode::unsigned;

/// Appends the section's contents to `out`. The bytes are the same as LLVM's.
pub(crate) fn encode(
    relocations: impl Iterator<Item = Rel> + Clone,
    is_64: bool,
    out: &mut Vec<u8>,
) {
    const HAS_ADDENDS: u64 = 4;
    let (count, offset_bits) =
        relocations.clone().fold((0, 8), |(count, bits), it| (count + 1, bits | it.r_offset));
    let shift = offset_bits.trailing_zeros();
    unsigned(out, count << 3 | HAS_ADDENDS | u64::from(shift));

    // Differences wrap around at the width of their field.
    let word = if is_64 { u64::MAX } else { u32::MAX.into() };
    let signed_word = |value: i64| if is_64 { value } else { (value as i32).into() };
    let (mut offset, mut symbol, mut kind, mut addend) = (0, 0, 0, 0);
    for next in relocations {
        let distance = (next.r_offset.wrapping_sub(offset) & word) >> shift;
        let changes = [
            i64::from(next.r_sym.wrapping_sub(symbol) as i32),
            i64::from(next.r_type.0.wrapping_sub(kind) as i32),
            signed_word(next.r_addend.wrapping_sub(addend)),
        ];
        let flags = changes.iter().rev().fold(0, |flags, &it| flags << 1 | u8::from(it != 0));
        let first = (distance as u8 & 0xf) << 3 | flags;
        out.push(if distance < 0x10 { first } else { first | 0x80 });
        if distance >= 0x10 {
            unsigned(out, distance >> 4);
        }
        for change in changes.into_iter().filter(|&change| change != 0) {
            leb128::write::signed(out, change).expect("a vector takes any bytes");
        }
        (offset, symbol, kind, addend) = (next.r_offset, next.r_sym, next.r_type.0, next.r_addend);
    }
}
