//! Lists what can be read of the groups of a file that may be damaged, as llvm-readelf does.

use std::io::{self, Write};
use std::path::Path;

use object::elf;

use super::{Heading, UNREADABLE, mention_size, print, title};
use crate::read::ReadError;
use crate::read::elf::{Budget, DamagedFile, for_each_file, member_place};
use crate::util::hash::Set;

/// The groups of an ELF file or archive, for printing only. Unlike a [`Dump`](super::Dump), it takes a
/// damaged field for a warning. A name that cannot be read is `<?>`, and a group that cannot be read
/// has no members.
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
    /// For each ELF file, its name if it is in an archive, and the lines of its groups.
    files: Vec<(Option<Vec<u8>>, Vec<u8>)>,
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
        let (mut files, mut warnings) = (Vec::new(), Vec::new());
        for_each_file(path, data, |member, bytes| {
            let mut faults = Faults { budget: Budget::for_size(bytes.len()), all: Set::default() };
            let lines = list(&DamagedFile::parse(bytes)?, &title(path, member), &mut faults)?;
            files.push((member.map(<[u8]>::to_vec), lines));
            for warning in faults.all.into_iter().map(ReadError::malformed) {
                warnings.push(match member {
                    Some(member) => warning.at(member_place(member)),
                    None => warning,
                });
            }
            Ok(())
        })?;
        Ok(Self { path, files, is_titled: false, warnings })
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
    /// If writing fails.
    pub fn write(&self, mut out: impl Write) -> io::Result<()> {
        for (member, lines) in &self.files {
            if self.is_titled || member.is_some() {
                print::title(&mut out, &title(self.path, member.as_deref()))?;
            }
            out.write_all(lines)?;
        }
        out.flush()
    }
}

/// The lines that llvm-readelf prints for the groups of `file`.
fn list(file: &DamagedFile, title: &[u8], faults: &mut Faults) -> Result<Vec<u8>, ReadError> {
    const IN_MEMORY: &str = "a vector takes every write";
    let mut lines = Vec::new();
    let mut homes: Vec<Option<u32>> = vec![None; file.section_count() as usize];
    for index in file.indices_of_type(elf::SHT_GROUP) {
        let symbol = file.signature(index).map_err(|error| error.at("a group's signature"));
        let symbol = faults.charge(symbol, 0)?;
        let context = mention_size(title, symbol);
        let name = faults.charge(file.section_name(index), context)?;
        let table = file.group(index).or_else(|error| {
            faults.warn(error.at(format_args!("group [{index}]"))).map(|()| Default::default())
        })?;
        let (comdat, count) = (table.is_comdat(), table.members().len());
        let heading = Heading { comdat, index, name, symbol, count };
        print::heading(&mut lines, &heading).expect(IN_MEMORY);
        for member in table.members() {
            let name = faults.charge(file.section_name(member), context)?;
            print::member(&mut lines, member, name).expect(IN_MEMORY);
            if let Some(home) = homes.get_mut(member as usize).and_then(|it| it.replace(index)) {
                faults
                    .warn(format!("groups [{home}] and [{index}] both list section [{member}]"))?;
            }
        }
    }
    if lines.is_empty() {
        print::no_groups(&mut lines).expect(IN_MEMORY);
    }
    Ok(lines)
}

/// The warnings about one ELF file.
struct Faults {
    /// It is charged for all that will be printed, too.
    budget: Budget,
    /// One damaged table can spoil every group, so each warning is kept once.
    all: Set<String>,
}

impl Faults {
    /// Returns the name to print. `context` is what a dump would charge on top of it.
    fn charge<'n>(
        &mut self,
        name: Result<&'n [u8], ReadError>,
        context: usize,
    ) -> Result<&'n [u8], ReadError> {
        let name = name.or_else(|error| self.warn(error).map(|()| UNREADABLE))?;
        self.budget.spend(name.len() + context).map(|()| name)
    }

    fn warn(&mut self, warning: impl ToString) -> Result<(), ReadError> {
        let warning = warning.to_string();
        self.budget.spend(warning.len())?;
        self.all.insert(warning);
        Ok(())
    }
}
