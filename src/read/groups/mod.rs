//! The groups of a file, and how `llvm-readelf -g` prints them.

mod attributes;
mod binary;
mod combine;
mod hashes;
mod listing;
mod print;

use std::path::Path;

pub(crate) use attributes::{Attributes, Flags, Kind};
pub use hashes::file_without_hashes;
pub(crate) use hashes::without_hashes;
pub use listing::Listing;

use crate::read::ReadError;
use crate::read::elf::{File, for_each_file};

/// A name from a file. It need not be UTF-8.
pub(crate) type Bytes = Box<[u8]>;

/// The groups of one or more files.
///
/// Its [`Display`](std::fmt::Display) form is llvm-readelf's text. [`write`](Self::write) gives
/// the same, and is exact even for names that are not UTF-8.
#[derive(Clone, Debug, Default)]
pub struct Dump {
    pub(crate) files: Vec<FileGroups>,
    /// Whether this was parsed from readelf's text. Text can lose parts of a name, such as the spaces
    /// around it, and a comparison must allow for that.
    pub(crate) is_from_text: bool,
    /// Whether the hashes in its names are masked, so that the other side's must be too.
    pub(crate) is_masked: bool,
}

/// The groups of one ELF file or archive member.
#[derive(Clone, Debug, Default)]
pub(crate) struct FileGroups {
    /// The path, with `(member)` after it in an archive.
    pub title: Bytes,
    /// Whether the title is printed even when this is the only input, as in an archive.
    pub is_titled: bool,
    /// Whether the whole title identifies the file, as in a folder. Otherwise only its end does.
    pub is_title_exact: bool,
    /// Whether its groups and members have no order, and 0 for every index.
    pub lacks_indices: bool,
    pub groups: Vec<DumpedGroup>,
    /// The members of all the groups, one group after another.
    pub members: Vec<Member>,
    /// Those of each member, if they are known.
    pub attributes: Option<Vec<Attributes>>,
    /// The probe and descriptor sections that are in no group, if attributes are known.
    pub ungrouped: Vec<(Bytes, Attributes)>,
}

/// One group. `index` and `name` are those of its `SHT_GROUP` section.
#[derive(Clone, Debug)]
pub(crate) struct DumpedGroup {
    pub index: u32,
    pub name: Bytes,
    /// The name of the signature symbol, which is empty for a section symbol.
    pub symbol: Bytes,
    /// The signature as a linker sees it: `symbol`, or for a section symbol, its section's name.
    pub signature: Bytes,
    pub comdat: bool,
    /// Its part of [`FileGroups::members`].
    pub members: std::ops::Range<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Member {
    pub index: u32,
    pub name: Bytes,
}

/// The first line of a group. `index` and `name` are those of the group's own section, and `count`
/// is the number of its members.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Heading<'a> {
    pub comdat: bool,
    pub index: u32,
    pub name: &'a [u8],
    /// As [`DumpedGroup::symbol`].
    pub symbol: &'a [u8],
    pub count: usize,
}

/// What llvm-readelf prints for a name that it cannot read.
const UNREADABLE: &[u8] = b"<?>";

pub(crate) const NO_GROUPS: &str = "There are no section groups in this file.";

/// What to charge a [`Budget`] for a group or member, on top of its own name. Each line of a report
/// about it repeats the file's title and the group's signature, so those count every time.
pub(crate) fn mention_size(title: &[u8], signature: &[u8]) -> usize {
    title.len() + signature.len() + size_of::<u32>()
}

impl Dump {
    /// The groups of an ELF file, or of each ELF member of an archive. `path` gives the titles,
    /// and locates the members of a thin archive.
    ///
    /// ```
    /// use probelf::{Object, Target, groups::Dump};
    ///
    /// let bytes = Object::new(Target::X86_64).to_bytes()?;
    /// let dump = Dump::of_binary("empty.o".as_ref(), &bytes)?;
    /// assert_eq!(dump.to_string(), "There are no section groups in this file.\n");
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If `data` is neither, or is malformed.
    pub fn of_binary(path: &Path, data: &[u8]) -> Result<Self, ReadError> {
        let mut dump = Self::default();
        for_each_file(path, data, |member, bytes| {
            dump.files.push(FileGroups::read(path, member, bytes)?);
            Ok(())
        })?;
        Ok(dump)
    }

    /// Whether the dump knows its sections' types, flags, links and alignments. That of an object
    /// does, and so does a golden that was blessed with them.
    pub fn has_attributes(&self) -> bool {
        self.files.iter().all(|file| file.attributes.is_some())
    }

    /// Whether each side is a single file, so that the two match whatever their names.
    pub(crate) fn are_one_file(sides: [&[FileGroups]; 2]) -> bool {
        matches!(sides, [[a], [b]] if !(a.is_title_exact && b.is_title_exact))
    }
}

impl FileGroups {
    /// The groups of the ELF file `bytes`, which is at `path` or is a `member` of the archive there.
    pub fn read(path: &Path, member: Option<&[u8]>, bytes: &[u8]) -> Result<Self, ReadError> {
        let file = binary::read(&title(path, member), &File::parse(bytes)?)?;
        Ok(Self { is_titled: member.is_some(), ..file })
    }

    /// The name by which it is matched with a file of another dump.
    pub fn name(&self) -> &[u8] {
        if self.is_title_exact { &self.title } else { last_name(&self.title) }
    }

    /// Adds a group that has no members yet.
    pub fn add_group(&mut self, heading: &Heading, signature: &[u8]) {
        self.groups.push(DumpedGroup {
            index: heading.index,
            name: heading.name.into(),
            symbol: heading.symbol.into(),
            signature: signature.into(),
            comdat: heading.comdat,
            members: self.members.len()..self.members.len(),
        });
    }

    /// Adds a member to the last group.
    pub fn add_member(&mut self, index: u32, name: &[u8]) {
        self.members.push(Member { index, name: name.into() });
        self.groups.last_mut().expect("a member follows its group").members.end += 1;
    }
}

/// The path, with `(member)` after it in an archive.
fn title(path: &Path, member: Option<&[u8]>) -> Vec<u8> {
    let path = path.as_os_str().as_encoded_bytes();
    member.map_or_else(|| path.to_vec(), |member| [path, b"(", member, b")"].concat())
}

/// The last component of a title's path, or of its member name. It
/// is `foo.o` for `dir/foo.o`, for `lib.a(foo.o)`, and for GNU readelf's `thin.a[dir/foo.o]`.
fn last_name(title: &[u8]) -> &[u8] {
    let inside = |open: u8, close: u8| {
        let rest = title.strip_suffix(&[close])?;
        let mut depth = 1_usize;
        let start = rest.iter().rposition(|&byte| {
            depth = depth + usize::from(byte == close) - usize::from(byte == open);
            depth == 0
        })?;
        Some(&rest[start + 1..])
    };
    let path = inside(b'(', b')').or_else(|| inside(b'[', b']')).unwrap_or(title);
    path.rsplit(|&byte| byte == b'/').next().unwrap_or(path)
}
