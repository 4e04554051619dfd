//! The groups of a file, and how `llvm-readelf -g` prints them.

mod attributes;
mod combine;
mod print;
mod salvage;

use std::path::Path;

pub(crate) use attributes::{Attributes, Flags, Kind};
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
    /// Whether this was parsed from readelf's text. Text can lose parts of a name, such as the spaces
    /// around it, and a comparison must allow for that.
    pub(crate) is_from_text: bool,
    /// Whether the hashes in its names are masked, so that the other side's must be too.
    pub(crate) is_masked: bool,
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
    pub ungrouped: Vec<(Span, Attributes)>,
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
        for_each_file(path, data, |member, bytes| {
            let titled = dump.titled(path, member);
            dump.add_file(titled, &File::parse(bytes)?)
        })?;
        Ok(dump)
    }

    /// Whether the dump knows its sections' types, flags, links and alignments. That of an object
    /// does, and so does a golden that was blessed with them.
    pub fn has_attributes(&self) -> bool {
        self.files.iter().all(|file| file.attributes.is_some())
    }

    /// A file with its title and no groups yet.
    fn titled(&mut self, path: &Path, member: Option<&[u8]>) -> FileGroups {
        let path = path.as_os_str().as_encoded_bytes();
        let title = match member {
            Some(member) => self.name(&[path, b"(", member, b")"].concat()),
            None => self.name(path),
        };
        FileGroups { title, is_titled: member.is_some(), ..FileGroups::default() }
    }

    fn add_file(&mut self, mut found: FileGroups, file: &File) -> Result<(), ReadError> {
        let mut names = Names {
            dump: self,
            file,
            budget: Budget::for_size(file.size()),
            recent: [(0, Span::default()); 8],
        };
        let (mut attributes, mut is_grouped) =
            (Vec::new(), vec![false; file.section_count() as usize]);
        for section in file.sections_of_type(elf::SHT_GROUP) {
            let section = section?;
            let group = file.group(&section)?;
            let signer = file.signature(&section);
            let symbol = names.keep(signer.as_ref().map_or(UNREADABLE, |symbol| symbol.name), 0)?;
            let signature = match signer {
                Some(unnamed) if unnamed.name.is_empty() => {
                    names.keep(file.name_of(&unnamed), 0)?
                }
                _ => symbol,
            };
            let (first, context) = (found.members.len(), mention_size(found.title, signature));
            for index in group.members() {
                let (name, header) = names.section(index, context)?;
                found.members.push(Member { index, name });
                attributes.push(header);
                is_grouped.get_mut(index as usize).into_iter().for_each(|it| *it = true);
            }
            is_grouped[section.index as usize] = true;
            found.groups.push(DumpedGroup {
                index: section.index,
                name: names.keep(section.name, context)?,
                symbol,
                signature,
                comdat: group.is_comdat(),
                members: first..found.members.len(),
            });
        }
        for index in (1..file.section_count()).filter(|&index| !is_grouped[index as usize]) {
            let Ok(section) = file.section(index) else { continue };
            names.budget.spend(section.name.len())?;
            if section.holds_probes() || section.holds_descriptors() {
                found
                    .ungrouped
                    .push(names.section(index, mention_size(found.title, Span::default()))?);
            }
        }
        found.attributes = Some(attributes);
        self.files.push(found);
        Ok(())
    }

    /// The name by which a file is matched with one of another dump.
    pub(crate) fn file_name(&self, file: &FileGroups) -> &[u8] {
        let title = self.text(file.title);
        if file.is_title_exact { title } else { last_name(title) }
    }

    /// Whether each side is a single file, so that the two match whatever their names.
    pub(crate) fn are_one_file(sides: [&[FileGroups]; 2]) -> bool {
        matches!(sides, [[a], [b]] if !(a.is_title_exact && b.is_title_exact))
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

/// Copies the names of one file into a dump.
struct Names<'a> {
    dump: &'a mut Dump,
    file: &'a File<'a>,
    budget: Budget,
    /// Some sections whose names were copied, each at its index modulo the length. Most links lead
    /// to a section just before, whose name need then not be copied again.
    recent: [(u32, Span); 8],
}

impl Names<'_> {
    /// `context` is what a report repeats with each mention of the name.
    fn keep(&mut self, name: &[u8], context: usize) -> Result<Span, ReadError> {
        self.budget.spend(name.len() + context).map(|()| self.dump.name(name))
    }

    fn section(&mut self, index: u32, context: usize) -> Result<(Span, Attributes), ReadError> {
        let Ok(section) = self.file.section(index) else {
            return Ok((
                self.keep(UNREADABLE, context)?,
                Attributes { align: 1, ..Attributes::default() },
            ));
        };
        let (name, header) = (self.keep(section.name, context)?, &section.header);
        self.recent[index as usize % self.recent.len()] = (index, name);
        let kind = Kind(if section.is_compact { elf::SHT_CREL } else { header.sh_type }.0);
        let (flags, align) = (Flags(header.sh_flags.0), header.sh_addralign.max(1));
        Ok((name, Attributes { kind, flags, align, link: self.link(header.sh_link)? }))
    }

    fn link(&mut self, index: u32) -> Result<Span, ReadError> {
        let slot = index as usize % self.recent.len();
        match self.recent[slot] {
            _ if index == 0 => Ok(Span::default()),
            (kept, name) if kept == index => {
                self.budget.spend(name.end - name.start).map(|()| name)
            }
            _ => self.keep(self.file.section(index).map_or(UNREADABLE, |it| it.name), 0),
        }
    }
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
