//! Lists what can be read of the groups of a damaged file, as llvm-readelf does.

use std::path::Path;

use object::elf;

use super::{Dump, DumpedGroup, FileGroups, Member, UNREADABLE, mention_size};
use crate::read::ReadError;
use crate::read::elf::{Budget, DamagedFile, for_each_file, member_place};
use crate::util::hash::Set;

impl Dump {
    /// Like [`of_binary`](Self::of_binary), but a damaged field is only a warning. A name that cannot
    /// be read is `<?>`, and a group that cannot be read has no members. The dump is for printing: it
    /// has no attributes, and leaves a section symbol's signature empty.
    ///
    /// # Errors
    ///
    /// If `data` is neither an ELF file nor an archive, or its section headers cannot be read.
    pub fn salvage(path: &Path, data: &[u8]) -> Result<(Self, Vec<ReadError>), ReadError> {
        let (mut dump, mut warnings) = (Self::default(), Vec::new());
        for_each_file(path, data, |member, bytes| {
            let mut salvager = Salvager {
                file: &DamagedFile::parse(bytes)?,
                groups: dump.titled(path, member),
                dump: &mut dump,
                budget: Budget::for_size(bytes.len()),
                warnings: Set::default(),
            };
            salvager.read_groups()?;
            let Salvager { groups, warnings: found, .. } = salvager;
            warnings.extend(found.into_iter().map(ReadError::malformed).map(|it| match member {
                Some(member) => it.at(member_place(member)),
                None => it,
            }));
            dump.files.push(groups);
            Ok(())
        })?;
        Ok((dump, warnings))
    }
}

struct Salvager<'a> {
    file: &'a DamagedFile<'a>,
    dump: &'a mut Dump,
    groups: FileGroups,
    budget: Budget,
    /// One damaged table can spoil every group, so each warning is kept once.
    warnings: Set<String>,
}

impl Salvager<'_> {
    fn read_groups(&mut self) -> Result<(), ReadError> {
        let file = self.file;
        let mut homes: Vec<Option<u32>> = vec![None; file.section_count() as usize];
        for index in 0..file.section_count() {
            let header = file.header(index)?;
            if header.sh_type != elf::SHT_GROUP {
                continue;
            }
            let signature =
                file.signature(&header).map_err(|error| error.at("a group's signature"));
            let signature = self.keep(signature, 0)?;
            let context = mention_size(self.groups.title, signature);
            let name = self.keep(file.section_name(index), context)?;
            let table = match file.group(index) {
                Ok(table) => Some(table),
                Err(error) => {
                    self.warn(error.at(format_args!("group [{index}]"))).map(|()| None)?
                }
            };
            let first = self.groups.members.len();
            for member in table.iter().flat_map(|table| table.members()) {
                let name = self.keep(file.section_name(member), context)?;
                self.groups.members.push(Member { index: member, name });
                if let Some(home) = homes.get_mut(member as usize).and_then(|it| it.replace(index))
                {
                    self.warn(format_args!(
                        "groups [{home}] and [{index}] both list section [{member}]"
                    ))?;
                }
            }
            self.groups.groups.push(DumpedGroup {
                index,
                name,
                symbol: signature,
                signature,
                comdat: table.is_some_and(|table| table.is_comdat()),
                members: first..self.groups.members.len(),
            });
        }
        Ok(())
    }

    fn keep(
        &mut self,
        name: Result<&[u8], ReadError>,
        context: usize,
    ) -> Result<super::Span, ReadError> {
        let name = name.or_else(|error| self.warn(error).map(|()| UNREADABLE))?;
        self.budget.spend(name.len() + context)?;
        Ok(self.dump.name(name))
    }

    fn warn(&mut self, warning: impl ToString) -> Result<(), ReadError> {
        let warning = warning.to_string();
        self.budget.spend(warning.len())?;
        self.warnings.insert(warning);
        Ok(())
    }
}
