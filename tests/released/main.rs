//! Names every public path, function and trait implementation that has been released, so that the
//! build fails if one goes or changes.
//!
//! `.ci/run` compiles this under each feature by itself, which also catches an item that moves
//! behind a feature. Add to the lists at each release, and never edit or remove an entry.

#![allow(dead_code, reason = "that the code compiles is the test")]
#![allow(irrefutable_let_patterns, reason = "one macro serves structs and variants")]
#![allow(
    clippy::extra_unused_lifetimes,
    clippy::needless_arbitrary_self_type,
    clippy::needless_lifetimes,
    clippy::result_large_err,
    reason = "the lists spell every signature in one way"
)]

#[macro_use]
mod macros;

#[cfg(feature = "cranelift")]
mod cranelift_feature;
mod reading;
#[cfg(feature = "schema")]
mod schema_feature;
#[cfg(feature = "spec")]
mod spec_feature;
mod writing;

use std::fmt::{Debug, Display};
use std::hash::Hash;
use std::io::{self, Write};
use std::ops::{BitOr, RangeBounds};
use std::path::Path;
use std::str::FromStr;

use macros::Auto;
use probelf::*;

/// `as` works on an enum without fields, so users can depend on these numbers.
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
