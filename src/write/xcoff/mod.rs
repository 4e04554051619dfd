//! Writes an XCOFF file, for AIX.
//!
//! XCOFF differs from ELF in ways that shape this module:
//!
//! - A file has just `.text`, `.data` and `.bss`, which lie one after the other in one address
//!   space. They are divided into *csects*, and a csect is what AIX's linker, the *binder*, keeps or
//!   drops as a whole. Each section of our model becomes one csect.
//! - A csect is itself a symbol. Any other symbol is a *label* in a csect.
//! - A function `f` has two symbols. `.f` is its code. `f` is its *descriptor*: three pointers, to
//!   the code, to the TOC, and to an environment that C does not use. A pointer to a function
//!   points to the descriptor. It has nothing to do with the descriptors of pseudo probes.
//! - Code reaches data through the *TOC*, a table of pointers that register 2 points to. Each entry
//!   is a csect, and an empty csect, the *anchor*, marks the table's start.
//! - A relocation has no addend. Its field holds the value that is right for the addresses in this
//!   file, and the binder adds how far the symbol has moved.
//!
//! [`to_bytes`] builds a [`Plan`] of the file in four steps:
//!
//! 1. `csects` makes the csects and symbols of the model, and the functions' descriptors.
//! 2. `references` finds the symbol of each relocation, and adds TOC entries and undefined symbols.
//! 3. `addresses` places the csects, and then fills in the relocated fields.
//! 4. `encode` hands the result to the `object` crate's writer.
//!
//! Before that, `support` has refused each item that has no meaning in XCOFF, as it was added.

mod addresses;
mod csects;
mod encode;
mod references;
pub(super) mod support;

use std::borrow::Cow;

use object::xcoff::CsectAuxClass;

use crate::format::target::XcoffRelocation;
use crate::util::hash::Map;
use crate::write::error::{Cause, Error};
use crate::write::index::{SectionIndex, SymbolIndex};
use crate::write::model::Model;
use crate::write::symbols::{Binding, Visibility};

pub(super) fn to_bytes(model: &Model) -> Result<Vec<u8>, Error> {
    support::check_options(model).map_err(Error::in_object)?;
    let mut plan = Plan::new(model);
    plan.add_definitions();
    plan.add_references()?;
    plan.check_names()?;
    let layout = plan.place()?;
    plan.fill_fields()?;
    plan.encode(&layout).map_err(Error::in_object)
}

/// A position in [`Plan::csects`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct CsectIndex(usize);

/// A position in [`Plan::names`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct NameIndex(usize);

/// What a csect holds. The file has them in this order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Class {
    Code,
    ReadOnly,
    Writable,
    Descriptor,
    TocAnchor,
    TocEntry,
    /// An entry that only `R_TOCU` and `R_TOCL` refer to, and that may be far from the anchor.
    FarTocEntry,
    Common,
    ZeroFilled,
}

struct Csect {
    class: Class,
    /// The symbol that stands for the csect.
    name: NameIndex,
    labels: Vec<NameIndex>,
    size: u64,
    align: u64,
    /// Zeros follow these, up to `size`.
    bytes: Vec<u8>,
    fields: Vec<Field>,
    /// 0 until the csects are placed.
    address: u64,
}

/// A symbol of the file.
struct Name<'a> {
    text: Cow<'a, [u8]>,
    /// Any but `Unique`.
    binding: Binding,
    visibility: Visibility,
    home: Home,
}

#[derive(Clone, Copy)]
enum Home {
    /// At this offset of a csect.
    In(CsectIndex, u64),
    /// In another object, where it is expected to be of this class.
    Elsewhere(CsectAuxClass),
}

/// An address, as a relocation gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
struct Pointer {
    name: NameIndex,
    addend: i64,
}

/// A relocation.
#[derive(Clone, Copy)]
struct Field {
    /// From the start of its csect.
    offset: u64,
    kind: XcoffRelocation,
    to: Pointer,
}

/// What a symbol of the model became.
#[derive(Clone, Copy)]
struct Defined {
    /// Its code or data.
    contents: Pointer,
    descriptor: Option<NameIndex>,
}

struct Plan<'a> {
    model: &'a Model<'a>,
    csects: Vec<Csect>,
    names: Vec<Name<'a>>,
    /// The csect of each section of the model. An unused `.text` has none.
    of_section: Map<SectionIndex, CsectIndex>,
    defined: Map<SymbolIndex, Defined>,
    undefined: Map<Cow<'a, [u8]>, NameIndex>,
    toc_anchor: Option<NameIndex>,
    /// The TOC entry that holds each pointer.
    toc: Map<Pointer, CsectIndex>,
    /// The bytes in the names of those entries. Each addend repeats its symbol's name.
    toc_name_bytes: u64,
}

impl<'a> Name<'a> {
    /// A symbol that no other object sees. Its home is set when it is added to a csect.
    fn private(text: impl Into<Cow<'a, [u8]>>) -> Self {
        let (binding, visibility) = (Binding::Local, Visibility::Default);
        Self {
            text: text.into(),
            binding,
            visibility,
            home: Home::Elsewhere(object::xcoff::XMC_UA),
        }
    }
}

impl From<NameIndex> for Pointer {
    fn from(name: NameIndex) -> Self {
        Self { name, addend: 0 }
    }
}

impl<'a> Plan<'a> {
    fn new(model: &'a Model<'a>) -> Self {
        let (csects, names, of_section, defined, undefined, toc) = Default::default();
        Self {
            model,
            csects,
            names,
            of_section,
            defined,
            undefined,
            toc_anchor: None,
            toc,
            toc_name_bytes: 0,
        }
    }

    fn add_name(&mut self, name: Name<'a>, home: Home) -> NameIndex {
        self.names.push(Name { home, ..name });
        NameIndex(self.names.len() - 1)
    }

    /// Adds a csect of `size` zeros.
    fn add_csect(&mut self, name: Name<'a>, class: Class, size: u64, align: u64) -> CsectIndex {
        let index = CsectIndex(self.csects.len());
        let name = self.add_name(name, Home::In(index, 0));
        let (labels, bytes, fields) = Default::default();
        self.csects.push(Csect { class, name, labels, size, align, bytes, fields, address: 0 });
        index
    }

    fn add_label(&mut self, name: Name<'a>, csect: CsectIndex, offset: u64) -> NameIndex {
        let name = self.add_name(name, Home::In(csect, offset));
        self.csects[csect.0].labels.push(name);
        name
    }

    /// An error in a csect.
    fn blame(&self, csect: &Csect, cause: Cause) -> Error {
        Error::new("csect", &self.names[csect.name.0].text, cause)
    }

    /// Refuses two symbols of one name that other objects see. The dot before a function's name
    /// can make that happen.
    fn check_names(&self) -> Result<(), Error> {
        let mut seen = crate::util::hash::Set::default();
        let mut shared = self.names.iter().filter(|name| name.binding != Binding::Local);
        match shared.find(|name| !seen.insert(&name.text)) {
            Some(Name { text, .. }) => {
                let name = String::from_utf8_lossy(text).into_owned();
                Err(Error::new("symbol", text, Cause::DuplicateDefinition { name }))
            }
            None => Ok(()),
        }
    }
}

/// The name of a function's code.
fn code_name(function: &[u8]) -> Cow<'static, [u8]> {
    [b".", function].concat().into()
}

/// Refuses a `value` that is more than `limit`. `what` is what it counts.
fn check_limit(what: &'static str, value: u64, limit: u64) -> Result<(), Cause> {
    if value > limit { Err(Cause::TooLargeForXcoff { what, value, limit }) } else { Ok(()) }
}
