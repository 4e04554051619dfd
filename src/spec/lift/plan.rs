//! Decides how each section of code or data is cut into spec items.
//!
//! An object file has only sections and symbols, while a spec has functions and data items. We
//! recover those from the symbols. A symbol that becomes a function or data item is called an
//! *owner*, and its item covers the bytes from its address to the next owner or the end of the
//! section. The section's other symbols become labels of the item that they fall in.
//!
//! Function and data items cannot express everything about a section, such as unusual flags, a
//! link, or bytes before the first function. Such a section starts with a *head*: a `section` item
//! that gives the exact header and any leading bytes, and that the owners are then appended to. A
//! section with no owners is just a head.
//!
//! Take a `.text` of 32 bytes, with the functions `f` at 4 and `g` at 16, each 8 bytes long, and the
//! symbol `loop` at 18. Its head has bytes 0 to 4. `f` has 4 to 12 as its `code` and 12 to 16 as its
//! `padding`. `g` has the rest, and the label `loop` at its offset 2.
//!
//! The work takes two passes, because an item can refer to a later section, and the name for that
//! reference depends on how the section is cut. [`plan`] decides the cuts of all sections, and then
//! `contents` makes the items of each.

use object::elf;

use super::keys::Keys;
use super::probes::ProbeData;
use super::survey::{Role, Survey};
use super::utf8;
use crate::format::names;
use crate::read::ReadError;
use crate::read::elf::{Section, Symbol};
use crate::spec::model::Kind;
use crate::util::hash::Map;
use crate::write::sections::Header;
use crate::write::{SectionFlags, SectionType, defaults};

/// How a section is cut up.
pub(super) struct Plan<'a> {
    pub name: &'a str,
    /// Whether the section starts with a `section` item, which holds any bytes before the first
    /// owner.
    pub has_head: bool,
    /// The kind of item that the owners become, or `Kind::Section` if there are none.
    pub kind: Kind,
    /// The indices of the symbols that become items, sorted by address.
    pub owners: Box<[u32]>,
}

impl Plan<'_> {
    /// The symbol of the item that starts at `offset` of `section`, and the size of its range.
    pub fn owner_at<'s, 'a>(
        &self,
        survey: &'s Survey<'a>,
        section: u32,
        offset: u64,
    ) -> Option<(&'s Symbol<'a>, u64)> {
        let address = |&owner: &u32| survey.file.address_of(&survey.symbols[owner as usize]);
        let next = self.owners.partition_point(|it| address(it) <= offset);
        let owner = self.owners[..next].last().filter(|it| address(it) == offset)?;
        let end =
            self.owners.get(next).map_or(survey.sections[section as usize].header.sh_size, address);
        Some((&survey.symbols[*owner as usize], end - offset))
    }
}

/// The plan of each section of contents, by its index. An empty `.text` that the writer would add
/// anyway has none.
pub(super) type Plans<'a> = Vec<Option<Plan<'a>>>;

/// The section's header without `SHF_GROUP`, which the writer adds by itself.
pub(super) fn header(section: &Section) -> Header {
    let flags = SectionFlags(section.header.sh_flags.0 & !SectionFlags::GROUP.0);
    Header {
        entry_size: section.header.sh_entsize,
        ..Header::new(SectionType(section.header.sh_type.0), flags)
    }
}

pub(super) fn alignment(section: &Section) -> u64 {
    section.header.sh_addralign.max(1)
}

/// Decides how to cut up every section of contents, and records in `keys` the name by which items
/// can refer to each.
pub(super) fn plan<'a>(
    survey: &Survey<'a>,
    probe_data: &ProbeData,
    keys: &mut Keys<'a>,
) -> Result<Plans<'a>, ReadError> {
    let contents = || survey.with_role(Role::Contents);
    let identity = |section: &Section<'a>| {
        (section.name, survey.group(section.index).map(|group| group.section))
    };
    let mut namesakes: Map<_, u32> = Map::default();
    for section in contents() {
        *namesakes.entry(identity(section)).or_default() += 1;
    }
    let is_linked_to = |index| contents().any(|section| section.header.sh_link == index);

    let mut plans = Plans::new();
    plans.resize_with(survey.sections.len(), || None);
    for section in contents() {
        let name = utf8(section.name, section)?;
        let is_text = identity(section) == (names::TEXT.as_bytes(), None);
        // An item can ask for `SHF_GNU_RETAIN` with its `retain` key, so that flag needs no head.
        let bare = Header {
            flags: SectionFlags(header(section).flags.0 & !SectionFlags::RETAIN.0),
            ..header(section)
        };
        // Whether function or data items could recreate this section just by giving its name,
        // provided that its type and flags are the usual ones.
        let is_ordinary = namesakes[&identity(section)] == 1
            && !name.is_empty()
            && section.header.sh_link == 0
            && survey.unusual_relocation_format(section.index).is_none()
            && (!is_text || alignment(section) >= defaults::TEXT_ALIGNMENT)
            && survey
                .symbols_in(section.index)
                .all(|symbol| survey.file.address_of(symbol) <= section.header.sh_size);

        let functions = functions(survey, probe_data, section);
        let plan = if let Some(&first) = functions.first() {
            let starts_late = survey.file.address_of(&survey.symbols[first as usize]) > 0;
            let has_head = !is_ordinary
                || starts_late
                || bare != Header::TEXT
                || Header::conventional(name).is_some_and(|usual| usual != bare);
            Plan { name, has_head, kind: Kind::Function, owners: functions.into() }
        } else if let Some(variable) = sole_variable(survey, section)
            && is_ordinary
            && Header::conventional(name) == Some(bare)
            && !bare.flags.contains(SectionFlags::MERGE)
        {
            Plan { name, has_head: false, kind: Kind::Data, owners: Box::new([variable]) }
        } else if is_text
            && is_ordinary
            && (header(section), alignment(section), section.header.sh_size)
                == (Header::TEXT, defaults::TEXT_ALIGNMENT, 0)
            && survey.symbols_in(section.index).next().is_none()
            && survey.relocations(section.index)?.is_empty()
            && !is_linked_to(section.index)
        {
            // This is the empty `.text` that every object gets, so the spec need not mention it.
            continue;
        } else {
            Plan { name, has_head: true, kind: Kind::Section, owners: Box::default() }
        };
        keys.sections[section.index as usize] = Some(match plan.owners.first() {
            Some(&owner) if !plan.has_head => keys.of_symbol(&survey.symbols[owner as usize]),
            _ => keys.section_id(section, name).unwrap_or(name.into()),
        });
        plans[section.index as usize] = Some(plan);
    }
    Ok(plans)
}

/// Chooses the symbols of `section` that become function items, sorted by address.
///
/// Every symbol with probes is chosen. Any other function symbol is chosen only if it does not
/// start inside the previous function. The rest are aliases or inner entry points, and become
/// labels.
fn functions(survey: &Survey, probe_data: &ProbeData, section: &Section) -> Vec<u32> {
    let file = &survey.file;
    let is_code = section.has(elf::SHF_EXECINSTR) && section.header.sh_type == elf::SHT_PROGBITS;
    let mut candidates: Vec<_> = survey
        .symbols_in(section.index)
        .filter(|symbol| {
            probe_data.has_probes(symbol)
                || (is_code && symbol.is_function() && !symbol.name.is_empty())
        })
        .filter(|symbol| file.address_of(symbol) <= section.header.sh_size)
        .collect();
    candidates.sort_by_key(|symbol| {
        let (probed, size) = (probe_data.has_probes(symbol), symbol.sym.st_size);
        // At one address, symbols with probes come first, the smaller before the larger, because
        // all but the last of them get no bytes. Among the others we prefer the largest, and then
        // one that is not local.
        (file.address_of(symbol), !probed, if probed { size } else { !size }, symbol.is_local())
    });
    let mut free_from = 0;
    candidates.retain(|symbol| {
        let keep = probe_data.has_probes(symbol) || file.address_of(symbol) >= free_from;
        if keep {
            free_from = file.address_of(symbol).saturating_add(symbol.sym.st_size.max(1));
        }
        keep
    });
    candidates.iter().map(|symbol| symbol.index).collect()
}

/// The first variable whose symbol covers the whole section, if there is one.
fn sole_variable(survey: &Survey, section: &Section) -> Option<u32> {
    let fills = |symbol: &&Symbol| {
        matches!(symbol.kind(), elf::STT_OBJECT | elf::STT_TLS)
            && !symbol.name.is_empty()
            && (symbol.sym.st_value, symbol.sym.st_size) == (0, section.header.sh_size)
    };
    survey.symbols_in(section.index).find(fills).map(|symbol| symbol.index)
}
