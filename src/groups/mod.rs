//! Section group layouts, as `llvm-readelf -g` prints them.
//!
//! ```
//! use probelf::{Function, Object, Target, groups::Dump};
//!
//! let mut object = Object::new(Target::X86_64);
//! let mut function = Function::new(object.symbol("foo")?);
//! object.add_function(function.comdat().code(&[0xc3]))?;
//!
//! let dump = Dump::of_binary("foo.o".as_ref(), &object.to_bytes()?)?;
//! assert!(dump.to_string().starts_with("\nCOMDAT group section [    3] `.group' [foo]"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod print;

use std::path::Path;

use object::elf;

use crate::elf::{File, ReadError, for_each_file};

/// The groups of one or more files.
///
/// Its [`Display`](std::fmt::Display) form is llvm-readelf's text. [`write`](Self::write) gives
/// the same, and is exact even for names that are not UTF-8.
#[derive(Clone, Debug, Default)]
pub struct Dump {
    /// Every name, back to back. A large object has too many to allocate one by one.
    text: Vec<u8>,
    files: Vec<FileGroups>,
}

/// A name in a [`Dump`]'s text.
#[derive(Clone, Copy, Debug)]
struct Name {
    start: usize,
    end: usize,
}

#[derive(Clone, Debug)]
struct FileGroups {
    /// The path, with `(member)` after it in an archive.
    title: Name,
    in_archive: bool,
    groups: Vec<Group>,
    members: Vec<Member>,
}

#[derive(Clone, Debug)]
struct Group {
    index: u32,
    name: Name,
    signature: Name,
    comdat: bool,
    /// Positions among the file's members.
    members: std::ops::Range<usize>,
}

#[derive(Clone, Copy, Debug)]
struct Member {
    index: u32,
    name: Name,
}

/// What llvm-readelf prints for a name that it cannot read.
const UNREADABLE: &[u8] = b"<?>";

impl Dump {
    /// The groups of an ELF file, or of each ELF member of an archive. `path` gives the titles,
    /// and locates the members of a thin archive.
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

    fn add_file(&mut self, title: Name, in_archive: bool, file: &File) -> Result<(), ReadError> {
        let (mut groups, mut members) = (Vec::new(), Vec::new());
        for section in file.sections_of_type(elf::SHT_GROUP) {
            let section = section?;
            let group = file.group(&section)?;
            let first = members.len();
            for index in group.members() {
                let name = self.name(file.section(index).map_or(UNREADABLE, |member| member.name));
                members.push(Member { index, name });
            }
            let signature = file.symbol(section.header.sh_info).ok();
            let signature = signature.filter(|_| section.header.sh_link == file.symtab_index());
            groups.push(Group {
                index: section.index,
                name: self.name(section.name),
                signature: self.name(signature.map_or(UNREADABLE, |symbol| symbol.name)),
                comdat: group.is_comdat(),
                members: first..members.len(),
            });
        }
        self.files.push(FileGroups { title, in_archive, groups, members });
        Ok(())
    }

    fn name(&mut self, name: &[u8]) -> Name {
        let start = self.text.len();
        self.text.extend_from_slice(name);
        Name { start, end: self.text.len() }
    }

    fn text(&self, name: Name) -> &[u8] {
        &self.text[name.start..name.end]
    }
}
