//! `as` works on an enum without fields, so users can depend on these numbers.

use probelf::{Binding, ProbeKind, SymbolKind, Visibility};

#[test]
fn enums_that_mirror_a_format_keep_their_numbers() {
    use {Binding::*, ProbeKind::*};
    assert_eq!([Local, Global, Weak, Unique].map(|it| it as u8), [0, 1, 2, 10]);
    assert_eq!([Block, IndirectCall, DirectCall].map(|it| it as u8), [0, 1, 2]);
    let visibilities =
        [Visibility::Default, Visibility::Internal, Visibility::Hidden, Visibility::Protected];
    assert_eq!(visibilities.map(|it| it as u8), [0, 1, 2, 3]);
    use SymbolKind as Kind;
    let kinds = [Kind::NoType, Kind::Object, Kind::Function, Kind::File, Kind::Common, Kind::Tls];
    assert_eq!(kinds.map(|it| it as u8), [0, 1, 2, 4, 5, 6]);
    assert_eq!(Kind::IndirectFunction as u8, 10);
}
