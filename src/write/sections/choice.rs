//! Turns what a function or data item asks for into the name and header of its section.

use super::name::{Name, Prefix};
use super::{DataKind, Destination, GroupKey, Header, SectionManager, SectionType};
use crate::format::{counters, names};
use crate::write::error::Cause;
use crate::write::index::SymbolIndex;
use crate::write::symbols::{SectionId, SymbolId, SymbolTable};

/// Which section an item asks for.
#[derive(Clone, Copy, Debug)]
pub(crate) enum SectionChoice {
    /// A section that is named after the item, such as `.text.foo`.
    Own,
    /// The section that all items of its kind share, such as `.text` or `.rodata`.
    Common,
    /// The section called [`Wish::name`]. It is an error if that holds items of another kind.
    Named,
    /// A section of its own that is called [`Wish::name`], as others may be. Linkers join those, but
    /// keep or drop each by itself, and each can hold another kind of data.
    OwnNamed,
    /// The section that defines this symbol.
    Beside(SymbolId),
    /// The section for often run code that is named after [`Wish::name`], such as `.text.hot.foo`.
    Hot,
    /// The same for code that is not expected to run, such as `.text.unlikely.foo`.
    Unlikely,
    /// This raw section.
    Exact(SectionId),
    /// The section for the exception table of the function called [`Wish::name`].
    ExceptionTable,
    /// The section for profile counters.
    Counters,
    /// The section for the records that describe counters.
    CounterRecords,
}

/// What a function or data item tells the manager so that it can choose a section.
pub(crate) struct Wish<'a> {
    pub choice: SectionChoice,
    /// The name that some choices need.
    pub name: &'a str,
    /// The symbol that the item defines.
    pub symbol: SymbolIndex,
    pub group: Option<GroupKey>,
}

/// The further facts that decide the section of a data item.
pub(crate) struct DataTraits {
    /// The kind that the item states, if any.
    pub kind: Option<DataKind>,
    pub is_thread_local: bool,
    /// Whether the item has neither bytes nor relocations, and so could go in a zero-filled
    /// section.
    pub is_only_zeros: bool,
    /// Whether it holds addresses, which the loader may have to fill in.
    pub has_pointers: bool,
    pub align: Option<u64>,
}

impl SectionManager {
    /// The section of a function.
    #[inline]
    pub fn for_code(&self, wish: &Wish, symbols: &mut SymbolTable) -> Result<Destination, Cause> {
        let name = match wish.choice {
            SectionChoice::Own => Name { prefix: Prefix::Text, stem: wish.symbol },
            SectionChoice::Common => Name::intern(names::TEXT, symbols)?,
            SectionChoice::Hot => Name::intern(&format!(".text.hot.{}", wish.name), symbols)?,
            SectionChoice::Unlikely => {
                Name::intern(&format!(".text.unlikely.{}", wish.name), symbols)?
            }
            SectionChoice::Exact(section) => {
                return holding_code(self.exact(section, wish.group, symbols)?);
            }
            _ => return self.for_code_in_named(wish, symbols),
        };
        holding_code(self.shared(name, Header::TEXT, true, wish.group, symbols)?)
    }

    /// The section of a function that names one. A name that conventionally holds data, such as
    /// `.rodata`, is refused unless that section exists already.
    fn for_code_in_named(
        &self,
        wish: &Wish,
        symbols: &mut SymbolTable,
    ) -> Result<Destination, Cause> {
        let name = name_for_items(wish.name, symbols)?;
        let destination = self.shared(name, Header::TEXT, true, wish.group, symbols)?;
        let is_for_data =
            Header::conventional(wish.name).is_some_and(|usual| usual != Header::TEXT);
        if is_for_data && destination.existing.is_none() {
            return Err(Cause::UnsuitableSection { section: wish.name.to_owned() });
        }
        holding_code(destination)
    }

    /// The section of a data item.
    pub fn for_data(
        &self,
        wish: &Wish,
        data: &DataTraits,
        symbols: &mut SymbolTable,
    ) -> Result<Destination, Cause> {
        let kind = data.kind.unwrap_or_else(|| implied_kind(data, wish.choice));
        let mut named = |name: &str| {
            let header = header_of_named(name, kind, data.kind.is_some());
            let interned = name_for_items(name, symbols)?;
            match self.shared(interned, header, data.kind.is_some(), wish.group, symbols) {
                Err(Cause::ConflictingSection { .. })
                    if matches!(wish.choice, SectionChoice::Common) =>
                {
                    let header = Header { flags: header.flags, ..Header::of_raw(name) };
                    self.raw(interned, header, wish.group, symbols)
                }
                chosen => chosen,
            }
        };
        match (wish.choice, kind.prefix()) {
            (SectionChoice::Own, Some(prefix)) => {
                let name = Name { prefix, stem: wish.symbol };
                self.shared(name, kind.header(), data.kind.is_some(), wish.group, symbols)
            }
            (SectionChoice::Common, Some(prefix)) => named(prefix.text().trim_end_matches('.')),
            (SectionChoice::Own | SectionChoice::Common, None) => {
                named(&mergeable_name(kind, data.align))
            }
            (SectionChoice::Named, _) => named(wish.name),
            (SectionChoice::OwnNamed, _) => {
                let (name, header) =
                    (name_for_items(wish.name, symbols)?, header_of_named(wish.name, kind, true));
                Ok(Destination { raw: false, ..self.raw(name, header, wish.group, symbols)? })
            }
            (SectionChoice::Exact(section), _) => self.exact(section, wish.group, symbols),
            (SectionChoice::Beside(symbol), _) => {
                self.exact(SectionId(symbol), wish.group, symbols)
            }
            (SectionChoice::ExceptionTable, _) => {
                // Linkers make `.gcc_except_table` read-only, so one that the loader must relocate
                // goes with the pointers to personality functions.
                let family =
                    if kind == DataKind::ReadOnly { "" } else { names::PERSONALITY_SECTION };
                named(&format!("{family}{}{}", Prefix::ExceptTable.text(), wish.name))
            }
            (SectionChoice::Hot | SectionChoice::Unlikely, _) => unreachable!("only code has heat"),
            (SectionChoice::Counters, _) => named(counters::COUNTER_SECTION),
            (SectionChoice::CounterRecords, _) => named(counters::RECORD_SECTION),
        }
    }

    /// The section that lists the names of all functions with counters.
    pub fn for_counter_names(&self, symbols: &mut SymbolTable) -> Result<Destination, Cause> {
        let name = Name::intern(counters::NAME_SECTION, symbols)?;
        self.shared(name, DataKind::ReadOnly.header(), true, None, symbols)
    }
}

/// Interns a section name that an item asks for. It refuses the names of probe and descriptor
/// sections, which only the writer may fill.
fn name_for_items(name: &str, symbols: &mut SymbolTable) -> Result<Name, Cause> {
    if names::is_profile_data(name) {
        return Err(Cause::UnsuitableSection { section: name.to_owned() });
    }
    Name::intern(name, symbols)
}

/// Passes `destination` through, unless it is zero-filled and so cannot hold code.
#[inline]
fn holding_code(destination: Destination) -> Result<Destination, Cause> {
    if destination.header.kind == SectionType::NOBITS {
        return Err(Cause::ContentsInZeroFilled);
    }
    Ok(destination)
}

/// The kind of an item that does not state one.
///
/// An item of only zeros becomes zero-filled, and takes no room in the file, only if it has a
/// section to itself. A shared section may later have to hold other items' bytes.
fn implied_kind(data: &DataTraits, choice: SectionChoice) -> DataKind {
    if let SectionChoice::ExceptionTable = choice {
        return if data.has_pointers { DataKind::RelocatedReadOnly } else { DataKind::ReadOnly };
    }
    match (data.is_thread_local, data.is_only_zeros && matches!(choice, SectionChoice::Own)) {
        (false, false) => DataKind::Writable,
        (false, true) => DataKind::ZeroFilled,
        (true, false) => DataKind::ThreadLocal,
        (true, true) => DataKind::ThreadLocalZeroFilled,
    }
}

/// The header for a data item in the section called `name`.
///
/// If the item states no kind, a well-known name decides. A stated kind overrides the name, except
/// that a section such as `.init_array` keeps its special type.
fn header_of_named(name: &str, kind: DataKind, kind_is_stated: bool) -> Header {
    match Header::conventional(name) {
        Some(usual) if !kind_is_stated => usual,
        Some(usual) if ![SectionType::PROGBITS, SectionType::NOBITS].contains(&usual.kind) => {
            Header { kind: usual.kind, ..kind.header() }
        }
        _ => kind.header(),
    }
}

/// The name of the section for mergeable data. As in compilers' output, constants of one size share
/// a section, and so do strings of one character size and alignment.
fn mergeable_name(kind: DataKind, align: Option<u64>) -> String {
    let size = kind.header().entry_size;
    match kind {
        DataKind::Strings { .. } => format!(".rodata.str{size}.{}", align.unwrap_or(size)),
        _ => format!(".rodata.cst{size}"),
    }
}
