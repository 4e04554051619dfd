//! Integers in a target's byte order.

/// The order of an integer's bytes in memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ByteOrder {
    /// The least significant byte comes first.
    Little,
    /// The most significant byte comes first.
    Big,
}

impl ByteOrder {
    #[inline]
    pub(crate) fn u64_bytes(self, value: u64) -> [u8; 8] {
        match self {
            Self::Little => value.to_le_bytes(),
            Self::Big => value.to_be_bytes(),
        }
    }

    /// Reads an unsigned integer of up to eight bytes.
    #[inline]
    pub(crate) fn read(self, bytes: &[u8]) -> u64 {
        let push = |value: u64, &byte: &u8| value << 8 | u64::from(byte);
        match (self, bytes) {
            // Most fields have four bytes, which this way take one instruction.
            (Self::Little, &[a, b, c, d]) => u32::from_le_bytes([a, b, c, d]).into(),
            (Self::Little, _) => bytes.iter().rev().fold(0, push),
            (Self::Big, _) => bytes.iter().fold(0, push),
        }
    }

    /// Overwrites `bytes`, of which there are at most eight, with the low bytes of `value`.
    pub(crate) fn write(self, value: u64, bytes: &mut [u8]) {
        bytes.copy_from_slice(&value.to_le_bytes()[..bytes.len()]);
        if self == Self::Big {
            bytes.reverse();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_integer_of_any_width_reads_back() {
        for (order, expected) in [(ByteOrder::Little, [3, 2, 1]), (ByteOrder::Big, [1, 2, 3])] {
            let mut bytes = [0; 3];
            order.write(0x0001_0203, &mut bytes);
            assert_eq!((bytes, order.read(&bytes)), (expected, 0x0001_0203));
        }
    }
}
