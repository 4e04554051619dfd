//! The ways in which two dumps can differ, and the words for them.

use std::fmt;

use object::elf::SHF_LINK_ORDER;

use crate::read::groups::{Flags, Kind};
use crate::util::escape::{Escaped, Quoted};

/// A signature, or the name of a section or file. ELF does not promise that it is UTF-8.
///
/// It displays with control characters and stray bytes escaped.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Name<'a>(pub &'a [u8]);

impl fmt::Display for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        Escaped(self.0).fmt(f)
    }
}

impl fmt::Debug for Name<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", Quoted(self.0))
    }
}

#[cfg(feature = "spec")]
impl serde::Serialize for Name<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&String::from_utf8_lossy(self.0))
    }
}

/// The group that a change is about. It is given as the expected side has it, unless only the
/// actual side has the group.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "spec", derive(serde::Serialize))]
#[non_exhaustive]
pub struct ChangedGroup<'a> {
    /// Its signature.
    pub signature: Name<'a>,
    /// The index of its group section, which tells it from others of the same signature. It is 0
    /// in a sorted golden, which has no indices.
    pub index: u32,
    /// Whether it is a COMDAT group, of which a linker keeps one copy, and not a plain one.
    #[cfg_attr(feature = "spec", serde(skip_serializing_if = "Clone::clone"))]
    pub comdat: bool,
}

impl fmt::Display for ChangedGroup<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.index != 0 {
            write!(f, "[{}] ", self.index)?;
        }
        write!(f, "`{}`", self.signature)
    }
}

/// One field of a section's header, with its value. It displays as a report shows the value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Attribute<'a> {
    /// `sh_type`.
    Type(u32),
    /// `sh_flags`.
    Flags(u64),
    /// The section that `sh_link` names.
    Link(Option<Name<'a>>),
    /// `sh_addralign`, with 1 for 0.
    Align(u64),
}

impl Attribute<'_> {
    fn key(self) -> &'static str {
        match self {
            Self::Type(_) => "type",
            Self::Flags(_) => "flags",
            Self::Link(_) => "link",
            Self::Align(_) => "align",
        }
    }
}

impl fmt::Display for Attribute<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Type(kind) => Kind(kind).fmt(f),
            Self::Flags(flags) => Flags(flags).fmt(f),
            Self::Link(Some(section)) => write!(f, "`{section}`"),
            Self::Link(None) => f.write_str("none"),
            Self::Align(align) => align.fmt(f),
        }
    }
}

#[cfg(feature = "spec")]
impl serde::Serialize for Attribute<'_> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Link(link) => serializer.collect_map([(self.key(), link)]),
            Self::Align(align) => serializer.collect_map([(self.key(), align)]),
            _ => serializer.collect_map([(self.key(), self.to_string())]),
        }
    }
}

/// One difference.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "spec", derive(serde::Serialize))]
#[non_exhaustive]
pub struct Change<'a> {
    /// The archive member that it is in, if archives are compared.
    #[cfg_attr(feature = "spec", serde(skip_serializing_if = "Option::is_none"))]
    pub file: Option<Name<'a>>,
    /// What changed.
    #[cfg_attr(feature = "spec", serde(flatten))]
    pub kind: ChangeKind<'a>,
}

/// What changed. *Missing* is only on the expected side, and *added* only on the actual side.
#[derive(Clone, Debug, PartialEq, Eq)]
#[cfg_attr(
    feature = "spec",
    derive(serde::Serialize),
    serde(tag = "kind", rename_all = "kebab-case")
)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's documentation covers its fields")]
pub enum ChangeKind<'a> {
    /// The archive member [`Change::file`] is only on the expected side.
    FileMissing,
    /// The archive member [`Change::file`] is only on the actual side.
    FileAdded,
    /// `group` is gone, and so are `members`: those that did not move to another group.
    GroupMissing { group: ChangedGroup<'a>, members: Vec<Name<'a>> },
    /// `group` is new, and so are `members`: those that did not come from another group.
    GroupAdded { group: ChangedGroup<'a>, members: Vec<Name<'a>> },
    /// `group` has become a COMDAT group, or has ceased to be one. `comdat` is the actual state.
    ComdatChanged { group: ChangedGroup<'a>, comdat: bool },
    /// The group's own section, usually called `.group`, was renamed from `from` to `to`.
    GroupSectionRenamed { group: ChangedGroup<'a>, from: Name<'a>, to: Name<'a> },
    /// `group` has lost `member`.
    MemberMissing { group: ChangedGroup<'a>, member: Name<'a> },
    /// `group` has gained `member`.
    MemberAdded { group: ChangedGroup<'a>, member: Name<'a> },
    /// `member` of `group` was renamed to `to`.
    MemberRenamed { group: ChangedGroup<'a>, member: Name<'a>, to: Name<'a> },
    /// `member` moved from `group` to the group `to`, which is given as the actual side has it.
    MemberMoved { group: ChangedGroup<'a>, member: Name<'a>, to: ChangedGroup<'a> },
    /// The section index of `member` changed from `from` to `to`. If `member` is `None`, the index
    /// is that of the group's own section.
    IndexChanged { group: ChangedGroup<'a>, member: Option<Name<'a>>, from: u32, to: u32 },
    /// `member` has the same index but is listed earlier. If `member` is `None`, this is about
    /// `group` itself.
    OrderChanged { group: ChangedGroup<'a>, member: Option<Name<'a>> },
    /// A field in the header of `member` changed from `from` to `to`. If `group` is `None`, `member`
    /// is a probe or descriptor section in no group.
    AttributeChanged {
        group: Option<ChangedGroup<'a>>,
        member: Name<'a>,
        from: Attribute<'a>,
        to: Attribute<'a>,
    },
    /// The probe or descriptor `section`, which was in no group and linked to `link`, is gone.
    SectionMissing { section: Name<'a>, link: Option<Name<'a>> },
    /// The probe or descriptor `section`, which is in no group and linked to `link`, is new.
    SectionAdded { section: Name<'a>, link: Option<Name<'a>> },
}

impl fmt::Display for Change<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use ChangeKind::*;
        f.write_str(match self.kind {
            FileMissing | GroupMissing { .. } | MemberMissing { .. } | SectionMissing { .. } => {
                "- "
            }
            FileAdded | GroupAdded { .. } | MemberAdded { .. } | SectionAdded { .. } => "+ ",
            _ => "~ ",
        })?;
        if let Some(file) = self.file.filter(|file| !file.0.is_empty()) {
            write!(f, "{file}: ")?;
        }
        match &self.kind {
            FileMissing => write!(f, "file missing"),
            FileAdded => write!(f, "file added"),
            GroupMissing { group, members } => {
                write!(f, "{} missing: {group}{}", noun(group), with(members))
            }
            GroupAdded { group, members } => {
                write!(f, "{} added: {group}{}", noun(group), with(members))
            }
            ComdatChanged { group, comdat } => {
                let state = if *comdat { "now" } else { "no longer" };
                write!(f, "COMDAT flag changed: group {group} is {state} COMDAT")
            }
            GroupSectionRenamed { group, from, to } => {
                write!(f, "group section renamed: `{from}` to `{to}` for group {group}")
            }
            MemberMissing { group, member } => {
                write!(f, "member missing: `{member}` from group {group}")
            }
            MemberAdded { group, member } => write!(f, "member added: `{member}` to group {group}"),
            MemberRenamed { group, member, to } => {
                write!(f, "member renamed: `{member}` to `{to}` in group {group}")
            }
            MemberMoved { group, member, to } => {
                write!(f, "member moved: `{member}` from group {group} to group {to}")
            }
            IndexChanged { group, member, from, to } => {
                write!(f, "index changed: {} from {from} to {to}", subject(group, member))
            }
            OrderChanged { group, member } => {
                write!(f, "order changed: {} is listed earlier", subject(group, member))
            }
            AttributeChanged { group, member, from, to } => {
                let group = group.map_or("no group".to_owned(), |group| format!("group {group}"));
                write!(f, "{} changed: `{member}` in {group} from {from} to {to}", from.key())?;
                match (from, to) {
                    (Attribute::Flags(from), Attribute::Flags(to))
                        if from & !to & SHF_LINK_ORDER.0 != 0 =>
                    {
                        f.write_str(", without SHF_LINK_ORDER")
                    }
                    _ => Ok(()),
                }
            }
            SectionMissing { section, link } => {
                write!(f, "section missing: `{section}`{}", linked(*link))
            }
            SectionAdded { section, link } => {
                write!(f, "section added: `{section}`{}", linked(*link))
            }
        }
    }
}

/// Losing a COMDAT group leaves duplicates in a link. Losing a plain one is often harmless.
fn noun(group: &ChangedGroup) -> &'static str {
    if group.comdat { "group" } else { "plain group" }
}

fn linked(link: Option<Name>) -> impl fmt::Display {
    fmt::from_fn(move |f| link.map_or(Ok(()), |link| write!(f, ", linked to `{link}`")))
}

fn with(members: &[Name]) -> impl fmt::Display {
    fmt::from_fn(move |f| {
        let separators = [", with "].into_iter().chain(std::iter::repeat(", "));
        separators.zip(members).try_for_each(|(separator, name)| write!(f, "{separator}`{name}`"))
    })
}

fn subject(group: &ChangedGroup, member: &Option<Name>) -> impl fmt::Display {
    fmt::from_fn(move |f| match member {
        Some(member) => write!(f, "`{member}` in group {group}"),
        None => write!(f, "group `{}`", group.signature),
    })
}
