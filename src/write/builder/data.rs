//! Variables and constants.

use super::Builder;
use super::contents::{
    Contents, Placement, bytes_setters, contents_setters, exact_placement_setters,
    placement_setters,
};
use super::mapping::Mapping;
use super::request::Request;
use crate::write::defaults;
use crate::write::error::{Cause, Error};
use crate::write::index::SymbolIndex;
use crate::write::sections::{DataKind, DataTraits, Header, SectionFlags};
use crate::write::symbols::{Symbol, SymbolKind};

/// A variable or constant.
///
/// If it has no [`kind`](Self::kind) and is put in a section with a well-known name, such as
/// `.rodata`, `.tbss` or `.init_array`, that name decides its kind. Otherwise it is writable by
/// default, and thread-local if its symbol has the kind [`SymbolKind::Tls`].
///
/// ```
/// use probelf::{Data, DataKind, Object, Target};
///
/// let mut object = Object::new(Target::AARCH64);
/// let mut data = Data::new(object.symbol("greeting")?);
/// object.add_data(data.kind(DataKind::Strings { char_size: 1 }).bytes(b"hello\0"))?;
///
/// data.reset(object.symbol("depth")?);
/// object.add_data(data.kind(DataKind::ThreadLocalZeroFilled).zeros(8).align(8))?;
/// # Ok::<(), probelf::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Data {
    placement: Placement,
    pub(super) contents: Contents,
    kind: Option<DataKind>,
}

impl Data {
    /// An empty item that defines `symbol`.
    pub fn new(symbol: impl Into<Symbol>) -> Self {
        Self { placement: Placement::new(symbol.into()), contents: Contents::default(), kind: None }
    }

    /// Starts over as [`new`](Self::new) would, but reuses the allocations.
    pub fn reset(&mut self, symbol: impl Into<Symbol>) -> &mut Self {
        self.placement.reset(symbol.into());
        self.contents.clear();
        self.kind = None;
        self
    }

    /// Decides the type and flags of its section, and the section's default name.
    pub fn kind(&mut self, kind: DataKind) -> &mut Self {
        self.kind = Some(kind);
        self
    }

    bytes_setters!();
    contents_setters!();
    placement_setters!();
}

/// # Exact control
///
/// These exist to reproduce the sections and symbols of another tool's object, as `lift` does.
/// A code generator rarely needs them.
impl Data {
    exact_placement_setters!();
}

impl Builder {
    pub(super) fn add_data(&mut self, data: &Data) -> Result<u64, Error> {
        let symbol = self.symbols.resolve(data.placement.symbol.id).map_err(Error::in_object)?;
        let offset = self
            .transact(|object| object.stage_data(symbol, data))
            .map_err(|cause| Error::new("data", self.symbols.name(symbol), cause))?;
        self.sections.end_item();
        Ok(offset)
    }

    pub(super) fn stage_data(&mut self, symbol: SymbolIndex, data: &Data) -> Result<u64, Cause> {
        let Data { placement, contents, kind } = data;
        let traits = DataTraits {
            kind: *kind,
            is_thread_local: placement.symbol.kind == Some(SymbolKind::Tls),
            is_only_zeros: contents.bytes.is_empty() && contents.relocations.is_empty(),
            align: contents.align,
        };
        let wish = self.wish(placement, contents)?;
        let destination = self.sections.for_data(&wish, &traits, &mut self.symbols)?;
        let Header { flags, entry_size, .. } = destination.header;
        let mergeable = flags.contains(SectionFlags::MERGE);
        if mergeable && !is_whole_entries(contents, &destination.header) {
            return Err(Cause::BadMergeable { entry_size });
        }
        // Mergeable data is aligned to the largest power of two that divides its entry size.
        let default_align =
            if mergeable { 1 << entry_size.trailing_zeros() } else { defaults::DATA_ALIGNMENT };
        let request = Request::item(placement, contents, symbol, default_align);
        let request = request.mapped_as(Some(Mapping::Data));
        let offset = self.stage_contents(destination, &request)?;
        let kind = defaults::data_kind(flags.contains(SectionFlags::TLS));
        self.stage_item_symbol(placement.symbol, kind, offset, contents.size())?;
        Ok(offset)
    }
}

/// Whether mergeable contents are a whole number of entries and, if they are strings, end with a
/// terminator. Linkers reject a section that ends in the middle of an entry or a string.
fn is_whole_entries(contents: &Contents, header: &Header) -> bool {
    let size = header.entry_size;
    let trailing_zeros = contents.bytes.iter().rev().take_while(|&&byte| byte == 0).count();
    let terminated = contents.zeros.saturating_add(trailing_zeros as u64) >= size;
    size > 0
        && contents.size().is_multiple_of(size)
        && (terminated || !header.flags.contains(SectionFlags::STRINGS))
}
