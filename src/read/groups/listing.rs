//! Lists what can be read of the groups of a file that may be damaged, as llvm-readelf does.
//!
//! The file is walked twice: once for its faults, and once to print it. That is quicker than keeping
//! the names in between, because fresh memory costs more than the walk.

use std::io::{self, Write};
use std::path::Path;

use object::elf;

use super::print::Printer;
use super::{Heading, UNREADABLE, mention_size, title};
use crate::read::ReadError;
use crate::read::elf::{Budget, DamagedFile, for_each_file, member_place};
use crate::util::hash::Set;

/// The groups of an ELF file or archive, for printing only. Unlike a [`Dump`](super::Dump), it copies
/// nothing, and takes a damaged field for a warning. A name that cannot be read is `<?>`, and a group
/// that cannot be read has no members.
///
/// ```
/// use probelf::{Object, Target, groups::Listing};
///
/// let bytes = Object::new(Target::X86_64).to_bytes()?;
/// let listing = Listing::of("empty.o".as_ref(), &bytes)?;
/// assert!(listing.warnings().is_empty());
/// let mut text = Vec::new();
/// listing.titled(true).write(&mut text)?;
/// assert_eq!(text, b"\nFile: empty.o\nThere are no section groups in this file.\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Listing<'a> {
    path: &'a Path,
    data: &'a [u8],
    is_titled: bool,
    warnings: Vec<ReadError>,
}

impl<'a> Listing<'a> {
    /// `path` gives the titles, and locates the members of a thin archive.
    ///
    /// # Errors
    ///
    /// If `data` is neither an ELF file nor an archive, or its section headers cannot be read.
    pub fn of(path: &'a Path, data: &'a [u8]) -> Result<Self, ReadError> {
        let mut warnings = Vec::new();
        for_each_file(path, data, |member, bytes| {
            let mut faults = Faults { budget: Budget::for_size(bytes.len()), all: Set::default() };
            faults.find(&DamagedFile::parse(bytes)?, &title(path, member))?;
            warnings.extend(faults.all.into_iter().map(ReadError::malformed).map(
                |it| match member {
                    Some(member) => it.at(member_place(member)),
                    None => it,
                },
            ));
            Ok(())
        })?;
        Ok(Self { path, data, is_titled: false, warnings })
    }

    /// What is wrong with the fields that are listed.
    pub fn warnings(&self) -> &[ReadError] {
        &self.warnings
    }

    /// Whether to start with the file's name, as llvm-readelf does when it is given several. The
    /// members of an archive always have theirs.
    #[must_use]
    pub fn titled(self, is_titled: bool) -> Self {
        Self { is_titled, ..self }
    }

    /// Writes what `llvm-readelf -g` prints.
    ///
    /// # Errors
    ///
    /// If writing fails, or a member of a thin archive can no longer be read.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let (mut printer, mut written) = (Printer::new(out), Ok(()));
        let read = for_each_file(self.path, self.data, |member, bytes| {
            if written.is_ok() {
                let title = (self.is_titled || member.is_some()).then(|| title(self.path, member));
                written = print(&DamagedFile::parse(bytes)?, title.as_deref(), &mut printer);
            }
            Ok(())
        });
        written.and(read.map_err(io::Error::other))?;
        printer.finish()
    }
}

fn print(
    file: &DamagedFile,
    title: Option<&[u8]>,
    printer: &mut Printer<impl Write>,
) -> io::Result<()> {
    title.into_iter().try_for_each(|title| printer.title(title))?;
    let mut is_empty = true;
    for index in file.indices_of_type(elf::SHT_GROUP) {
        is_empty = false;
        let table = file.group(index).unwrap_or_default();
        printer.heading(&Heading {
            comdat: table.is_comdat(),
            index,
            name: file.section_name(index).unwrap_or(UNREADABLE),
            symbol: file.signature(index).unwrap_or(UNREADABLE),
            count: table.members().len(),
        })?;
        for member in table.members() {
            printer.member(member, file.section_name(member).unwrap_or(UNREADABLE))?;
        }
    }
    if is_empty { printer.no_groups() } else { Ok(()) }
}

/// The warnings about one ELF file.
struct Faults {
    /// It is charged for all that will be printed, too.
    budget: Budget,
    /// One damaged table can spoil every group, so each warning is kept once.
    all: Set<String>,
}

impl Faults {
    fn find(&mut self, file: &DamagedFile, title: &[u8]) -> Result<(), ReadError> {
        let mut homes: Vec<Option<u32>> = vec![None; file.section_count() as usize];
        for index in file.indices_of_type(elf::SHT_GROUP) {
            let signature = file.signature(index).map_err(|error| error.at("a group's signature"));
            let context = mention_size(title, self.charge(signature, 0)?);
            self.charge(file.section_name(index), context)?;
            let table = match file.group(index) {
                Ok(table) => table,
                Err(error) => {
                    self.warn(error.at(format_args!("group [{index}]")))?;
                    continue;
                }
            };
            for member in table.members() {
                self.charge(file.section_name(member), context)?;
                if let Some(home) = homes.get_mut(member as usize).and_then(|it| it.replace(index))
                {
                    self.warn(format_args!(
                        "groups [{home}] and [{index}] both list section [{member}]"
                    ))?;
                }
            }
        }
        Ok(())
    }

    /// Returns the name to print. `context` is what a dump would charge on top of it.
    #[inline]
    fn charge<'n>(
        &mut self,
        name: Result<&'n [u8], ReadError>,
        context: usize,
    ) -> Result<&'n [u8], ReadError> {
        let name = name.or_else(|error| self.warn(error).map(|()| UNREADABLE))?;
        self.budget.spend(name.len() + context).map(|()| name)
    }

    #[cold]
    fn warn(&mut self, warning: impl ToString) -> Result<(), ReadError> {
        let warning = warning.to_string();
        self.budget.spend(warning.len())?;
        self.all.insert(warning);
        Ok(())
    }
}
