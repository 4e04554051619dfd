//! Reads the groups of an ELF file into a dump.

use object::elf;

use super::{Attributes, Dump, FileGroups, Flags, Heading, Kind, Span, UNREADABLE, mention_size};
use crate::read::ReadError;
use crate::read::elf::{Budget, File, Section};

/// The groups of `file`, whose names are stored in `dump`.
pub(super) fn read(dump: &mut Dump, title: &[u8], file: &File) -> Result<FileGroups, ReadError> {
    let mut reader = Reader {
        found: FileGroups {
            title: dump.name(title),
            attributes: Some(Vec::new()),
            ..FileGroups::default()
        },
        dump,
        file,
        title,
        budget: Budget::for_size(file.size()),
        is_grouped: vec![false; file.section_count() as usize],
        members: Vec::new(),
        headers: Vec::new(),
        recent: Default::default(),
    };
    for section in file.sections_of_type(elf::SHT_GROUP) {
        reader.add_group(&section?)?;
    }
    reader.add_ungrouped()?;
    Ok(reader.found)
}

struct Reader<'a> {
    dump: &'a mut Dump,
    file: &'a File<'a>,
    title: &'a [u8],
    found: FileGroups,
    budget: Budget,
    /// For each section, whether it is a group or in one.
    is_grouped: Vec<bool>,
    /// The index and name of each member of the current group, and its [`header`].
    members: Vec<(u32, &'a [u8])>,
    headers: Vec<(Attributes, u32)>,
    /// Some sections whose names were stored, each at its index modulo the length. Most links lead
    /// to a section just before, whose name need then not be stored again.
    recent: [(u32, Span); 8],
}

impl Reader<'_> {
    fn add_group(&mut self, section: &Section) -> Result<(), ReadError> {
        let file = self.file;
        let (table, signer) = (file.group(section)?, file.signature(section));
        let symbol = signer.as_ref().map_or(UNREADABLE, |symbol| symbol.name);
        let signature = signer.as_ref().map_or(UNREADABLE, |symbol| file.name_of(symbol));
        let context = mention_size(self.title, signature);
        self.budget.spend(signature.len() + section.name.len() + context)?;
        self.is_grouped[section.index as usize] = true;
        self.members.clear();
        self.headers.clear();
        for index in table.members() {
            let (name, header) = match file.section(index) {
                Ok(member) => (member.name, header(&member)),
                Err(_) => (UNREADABLE, (Attributes { align: 1, ..Attributes::default() }, 0)),
            };
            self.budget.spend(name.len() + context)?;
            self.members.push((index, name));
            self.headers.push(header);
            self.is_grouped.get_mut(index as usize).into_iter().for_each(|it| *it = true);
        }
        let (index, name, count) = (section.index, section.name, self.members.len());
        let heading = Heading { comdat: table.is_comdat(), index, name, symbol, count };
        let first = self.found.members.len();
        self.dump.add_group(&mut self.found, &heading, signature, &self.members);
        for position in 0..count {
            let member = self.found.members[first + position];
            let attributes = self.linked(member.index, member.name, self.headers[position])?;
            self.found.attributes.get_or_insert_default().push(attributes);
        }
        let done = self.found.groups.len() + self.found.members.len();
        self.dump.plan_ahead(&mut self.found, done, self.is_grouped.len());
        Ok(())
    }

    fn add_ungrouped(&mut self) -> Result<(), ReadError> {
        for index in 1..self.file.section_count() {
            if !self.is_grouped[index as usize]
                && let Ok(section) = self.file.section(index)
            {
                self.budget.spend(section.name.len())?;
                if section.holds_probes() || section.holds_descriptors() {
                    self.budget.spend(section.name.len() + mention_size(self.title, b""))?;
                    let name = self.dump.name(section.name);
                    let attributes = self.linked(index, name, header(&section))?;
                    self.found.ungrouped.push((name, attributes));
                }
            }
        }
        Ok(())
    }

    /// Completes the [`header`] of the section at `index`, whose own name is stored as `name`.
    #[inline]
    fn linked(
        &mut self,
        index: u32,
        name: Span,
        (attributes, link): (Attributes, u32),
    ) -> Result<Attributes, ReadError> {
        self.recent[index as usize % self.recent.len()] = (index, name);
        let link = match self.recent[link as usize % self.recent.len()] {
            _ if link == 0 => Span::default(),
            (kept, name) if kept == link => name,
            _ => self.dump.name(self.file.section(link).map_or(UNREADABLE, |it| it.name)),
        };
        self.budget.spend(self.dump.text(link).len())?;
        Ok(Attributes { link, ..attributes })
    }
}

/// A section's attributes, and its `sh_link`, whose name they still lack.
#[inline]
fn header(section: &Section) -> (Attributes, u32) {
    let header = &section.header;
    let kind = Kind(if section.is_compact { elf::SHT_CREL } else { header.sh_type }.0);
    let (flags, align) = (Flags(header.sh_flags.0), header.sh_addralign.max(1));
    (Attributes { kind, flags, align, link: Span::default() }, header.sh_link)
}
