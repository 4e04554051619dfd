//! Typed positions in the writer's flat tables.

use std::num::NonZeroU32;

macro_rules! index_types {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub(crate) struct $name(NonZeroU32); // The position plus one, so `Option` adds no size.

        impl $name {
            /// [`crate::limits::ITEMS`] keeps every position within 32 bits.
            #[inline]
            pub const fn new(position: usize) -> Self {
                Self(NonZeroU32::new(position as u32 + 1).expect("the position is within the limits"))
            }

            #[inline]
            pub const fn get(self) -> usize {
                self.0.get() as usize - 1
            }
        }
    )*};
}

index_types! {
    /// An entry of the symbol table: a name, which may or may not become a symbol in the file.
    SymbolIndex;
    /// A section of code or data, or a raw section. These are numbered in the order they were first
    /// needed. This is not the section's index in the file.
    SectionIndex;
    /// A group of such sections.
    GroupIndex;
    /// A probe descriptor.
    DescriptorIndex;
}
