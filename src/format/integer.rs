//! The ways in which code and data hold an integer.

use super::ByteOrder;

/// How an integer is stored.
///
/// A kind of fixed width is in the target's byte order, and holds any value that fits it as signed
/// or as unsigned.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum IntegerKind {
    /// One byte.
    U8,
    /// Two bytes.
    U16,
    /// Four bytes.
    U32,
    /// Eight bytes.
    U64,
    /// DWARF's unsigned encoding, of up to 64 bits.
    Uleb128,
    /// DWARF's signed encoding, of up to 64 bits.
    Sleb128,
}

impl IntegerKind {
    pub(crate) const ALL: [Self; 6] =
        [Self::U8, Self::U16, Self::U32, Self::U64, Self::Uleb128, Self::Sleb128];

    /// The most bytes that a LEB128 number of 64 bits needs.
    pub(crate) const LONGEST: u8 = 10;

    pub(crate) fn name(self) -> &'static str {
        ["u8", "u16", "u32", "u64", "uleb128", "sleb128"][self as usize]
    }

    /// `None` for LEB128, whose size depends on its value.
    pub(crate) fn fixed_size(self) -> Option<u8> {
        [1, 2, 4, 8].get(self as usize).copied()
    }

    /// The fewest bytes that hold `value`, or `None` if this kind cannot.
    pub(crate) fn size_of(self, value: i128) -> Option<u8> {
        let fits_signed = |bits: u32| matches!(value >> (bits - 1), 0 | -1);
        let fits_unsigned = |bits: u32| value >> bits == 0;
        let fewest = |fits: &dyn Fn(u32) -> bool| {
            (1..=Self::LONGEST).find(|&size| fits((7 * u32::from(size)).min(64)))
        };
        match self {
            Self::Uleb128 => fewest(&fits_unsigned),
            Self::Sleb128 => fewest(&fits_signed),
            _ => self.fixed_size().filter(|&size| {
                fits_signed(8 * u32::from(size)) || fits_unsigned(8 * u32::from(size))
            }),
        }
    }

    /// Appends `value` in as few bytes as hold it. `None` if this kind cannot.
    pub(crate) fn push(self, value: i128, order: ByteOrder, out: &mut Vec<u8>) -> Option<()> {
        let start = out.len();
        out.resize(start + usize::from(self.size_of(value)?), 0);
        self.write(value, order, &mut out[start..]);
        Some(())
    }

    /// Fills `field`, which must be large enough. A LEB128 number is padded to its size.
    pub(crate) fn write(self, value: i128, order: ByteOrder, field: &mut [u8]) {
        if self.fixed_size().is_some() {
            return order.write(value as u64, field);
        }
        let last = field.len() - 1;
        for (position, byte) in field.iter_mut().enumerate() {
            *byte = (value >> (7 * position)) as u8 & 0x7f | u8::from(position < last) << 7;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn leb128_is_as_short_as_another_encoder_makes_it() {
        let ours = |kind: IntegerKind, value: i128| {
            let mut field = Vec::new();
            kind.push(value, ByteOrder::Big, &mut field).unwrap();
            field
        };
        let around_powers = (0..64).flat_map(|bit| [1 << bit, (1u64 << bit) - 1]);
        for bits in around_powers.flat_map(|it| [it, !it]) {
            let (mut unsigned, mut signed) = (Vec::new(), Vec::new());
            leb128::write::unsigned(&mut unsigned, bits).unwrap();
            leb128::write::signed(&mut signed, bits as i64).unwrap();
            assert_eq!(ours(IntegerKind::Uleb128, bits.into()), unsigned);
            assert_eq!(ours(IntegerKind::Sleb128, (bits as i64).into()), signed);
        }
    }

    #[test]
    fn a_value_fits_as_signed_or_as_unsigned() {
        let sizes = [-129, -128, 255, 256].map(|it| IntegerKind::U8.size_of(it));
        assert_eq!(sizes, [None, Some(1), Some(1), None]);
        assert_eq!(IntegerKind::Uleb128.size_of(-1), None);
        assert_eq!(IntegerKind::Uleb128.size_of(1 << 64), None);
        assert_eq!(IntegerKind::Sleb128.size_of(1 << 63), None);
    }
}
