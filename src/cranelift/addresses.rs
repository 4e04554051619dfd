//! The numbers by which gimli's tables name a module's functions and data.

use gimli::write::Address;

use super::prelude::*;

/// The bit that tells a `DataId` from a `FuncId` in gimli's numbering of symbols.
const DATA_BIT: u32 = 1 << 31;

/// The address `offset` bytes into a function, for the gimli tables that go into an
/// [`ObjectProduct`](super::ObjectProduct). Its symbol number is that of the `FuncId`.
pub fn function_address(function: FuncId, offset: i64) -> Address {
    Address::Symbol { symbol: function.as_u32() as usize, addend: offset }
}

/// Like [`function_address`], for a data object. Its symbol number is that of the `DataId`, with
/// bit 31 set.
pub fn data_address(data: DataId, offset: i64) -> Address {
    Address::Symbol { symbol: (data.as_u32() | DATA_BIT) as usize, addend: offset }
}

/// The item behind a symbol number. The module may not have it.
pub(super) fn item_of(symbol: usize) -> FuncOrDataId {
    match u32::try_from(symbol).unwrap_or(u32::MAX) {
        number if number & DATA_BIT == 0 => FuncOrDataId::Func(FuncId::from_bits(number)),
        number => FuncOrDataId::Data(DataId::from_bits(number & !DATA_BIT)),
    }
}
