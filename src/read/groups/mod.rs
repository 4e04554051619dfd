//! The groups of a file, and how `llvm-readelf -g` prints them.

mod print;

use std::path::Path;

use object::elf;

use crate::read::ReadError;
use crate::read::elf::{Budget, File, for_each_file};

/// The groups of one or more files.
///
/// Its [`Display`](std::fmt::Display) form is llvm-readelf's text. [`write`](Self::write) gives
/// the same, and is exact even for names that are not UTF-8.
#[derive(Clone, Debug, Default)]
pub struct Dump {
    /// Every name, back to back. A large object has too many to allocate one by one.
    text: Vec<u8>,
    pub(crate) files: Vec<FileGroups>,
    /// Whether this was parsed from a text dump. Text can lose parts of a name, such as the spaces
    /// around it, and a comparison must allow for that.
    pub(crate) is_from_text: bool,
}

/// A name in a [`Dump`]'s text.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Span {
    start: usize,
    end: usize,
}

/// The groups of one ELF file or archive member.
#[derive(Clone, Debug, Default)]
pub(crate) struct FileGroups {
    /// The path, with `(member)` after it in an archive.
    pub title: Span,
    /// Whether the title is printed even when this is the only input, as in an archive.
    pub is_titled: bool,
    pub groups: Vec<DumpedGroup>,
    /// The members of all the groups, one group after another.
    pub members: Vec<Member>,
}

/// One group. `index` and `name` are those of its `SHT_GROUP` section.
#[derive(Clone, Debug)]
pub(crate) struct DumpedGroup {
    pub index: u32,
    pub name: Span,
    /// The name of the signature symbol, which is empty for a section symbol.
    pub symbol: Span,
    /// The signature as a linker sees it: `symbol`, or for a section symbol, its section's name.
    pub signature: Span,
    pub comdat: bool,
    /// Its part of [`FileGroups::members`].
    pub members: std::ops::Range<usize>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Member {
    pub index: u32,
    pub name: Span,
}

/// What llvm-readelf prints for a name that it cannot read.
const UNREADABLE: &[u8] = b"<?>";

pub(crate) const NO_GROUPS: &str = "There are no section groups in this file.";

/// What to charge a [`Budget`] for a group or member, on top of its own name. Each line of a report
/// about it repeats the file's title and the group's signature, so those count every time.
pub(crate) fn mention_size(title: Span, signature: Span) -> usize {
    (title.end - title.start) + (signature.end - signature.start) + size_of::<u32>()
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
        for_each_file(path, data, |member, file| {
            let path = path.as_os_str().as_encoded_bytes();
            let title = match member {
                Some(member) => dump.name(&[path, b"(", member, b")"].concat()),
                None => dump.name(path),
            };
            dump.add_file(title, member.is_some(), file)
        })?;
        Ok(dump)
    }

    fn add_file(&mut self, title: Span, is_titled: bool, file: &File) -> Result<(), ReadError> {
        let mut budget = Budget::for_size(file.size());
        let mut keep = |name: &[u8], context: usize| {
            budget.spend(name.len() + context).map(|()| self.name(name))
        };
        let (mut groups, mut members) = (Vec::new(), Vec::new());
        for section in file.sections_of_type(elf::SHT_GROUP) {
            let section = section?;
            let group = file.group(&section)?;
            let found = file.signature(&section);
            let symbol = keep(found.as_ref().map_or(UNREADABLE, |symbol| symbol.name), 0)?;
            let signature = match found {
                Some(unnamed) if unnamed.name.is_empty() => keep(file.name_of(&unnamed), 0)?,
                _ => symbol,
            };
            let (first, context) = (members.len(), mention_size(title, signature));
            for index in group.members() {
                let name = file.section(index).map_or(UNREADABLE, |member| member.name);
                members.push(Member { index, name: keep(name, context)? });
            }
            groups.push(DumpedGroup {
                index: section.index,
                name: keep(section.name, context)?,
                symbol,
                signature,
                comdat: group.is_comdat(),
                members: first..members.len(),
            });
        }
        self.files.push(FileGroups { title, is_titled, groups, members });
        Ok(())
    }

    /// Stores a name, and returns the span with which [`Self::text`] gets it back.
    pub(crate) fn name(&mut self, name: &[u8]) -> Span {
        let start = self.text.len();
        self.text.extend_from_slice(name);
        Span { start, end: self.text.len() }
    }

    pub(crate) fn text(&self, name: Span) -> &[u8] {
        &self.text[name.start..name.end]
    }
}
