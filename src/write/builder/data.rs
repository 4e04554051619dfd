//! Variables and constants.

use super::contents::{
    Contents, Placement, bytes_setters, contents_setters, exact_placement_setters,
    placement_setters,
};
use super::mapping::Mapping;
use super::request::Request;
use super::{Assembler, Builder, Object};
use crate::write::defaults;
use crate::write::error::{Cause, Error};
use crate::write::index::SymbolIndex;
use crate::write::sections::{DataKind, DataTraits, Header, SectionChoice, SectionFlags, Wish};
use crate::write::symbols::{Binding, Symbol, SymbolId, SymbolKind};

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
    /// The function whose exception table it is.
    table_of: Option<SymbolId>,
}

impl Data {
    /// An empty item that defines `symbol`.
    pub fn new(symbol: impl Into<Symbol>) -> Self {
        let (placement, contents) = (Placement::new(symbol.into()), Contents::default());
        Self { placement, contents, kind: None, table_of: None }
    }

    /// Starts over as [`new`](Self::new) would, but reuses the allocations.
    pub fn reset(&mut self, symbol: impl Into<Symbol>) -> &mut Self {
        self.placement.reset(symbol.into());
        self.contents.clear();
        (self.kind, self.table_of) = (None, None);
        self
    }

    /// Decides the type and flags of its section, and the section's default name.
    pub fn kind(&mut self, kind: DataKind) -> &mut Self {
        self.kind = Some(kind);
        self
    }

    /// Makes it the exception table of `function`, which must have been added already. It joins that
    /// function's group and a section named after it, and its binding is local by default.
    /// [`Unwind`](crate::Unwind) has an example.
    pub fn exception_table_of(&mut self, function: SymbolId) -> &mut Self {
        self.placement.symbol.binding.get_or_insert(Binding::Local);
        self.table_of = Some(function);
        self
    }

    /// Appends to it through an [`Assembler`].
    pub fn assembler<'a>(&'a mut self, object: &'a mut Object) -> Assembler<'a> {
        Assembler::new(object, &mut self.contents, false)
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
        let Data { placement, contents, kind, table_of } = data;
        let pointer = self.target.pointer_relocation();
        let traits = DataTraits {
            kind: *kind,
            is_thread_local: placement.symbol.kind == Some(SymbolKind::Tls),
            is_only_zeros: contents.bytes.is_empty() && contents.relocations.is_empty(),
            has_pointers: contents.relocations.iter().any(|it| it.kind == pointer),
            align: contents.align,
        };
        let mut wish = self.wish(placement, contents)?;
        let function_name;
        if let Some(function) = *table_of {
            let function = self.symbols.resolve(function)?;
            let name = self.symbols.owned_name(function);
            let Some(text) = self.symbols[function].section else {
                return Err(Cause::UndefinedSymbol { name });
            };
            let group = self.sections.get(text).group.map(|it| self.sections.groups[it.get()]);
            if wish.group.is_some() && wish.group != group {
                return Err(Cause::GroupMismatch { owner: "its function".to_owned() });
            }
            function_name = name;
            wish =
                Wish { choice: SectionChoice::ExceptionTable, name: &function_name, group, ..wish };
        }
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
