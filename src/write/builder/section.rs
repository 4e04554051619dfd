//! Raw sections: unwind tables, debug information, notes, and layouts broken on purpose.

use super::contents::{Contents, bytes_setters, contents_setters};
use super::request::Request;
use super::{Assembler, Builder, Object, SectionRef};
use crate::format::target::RelocationFormat;
use crate::write::error::{Cause, Error};
use crate::write::sections::name::Name;
use crate::write::sections::{Group, GroupKey, Header, Link, RawGroup, SectionFlags, SectionType};
use crate::write::symbols::SectionId;

/// A section given byte for byte.
///
/// Its type, flags and entry size default to what assemblers give a section of its name. Nothing
/// checks that they make sense, so this is also the way to write an odd or broken layout.
///
/// Every raw section is a separate section in the file, even if another has the same name. In three
/// cases it replaces a section that the object would have had anyway: `.note.GNU-stack`,
/// `.ARM.attributes`, and an ungrouped `.text` that is added before anything has gone into `.text`.
///
/// ```
/// use probelf::{Object, Section, SectionFlags, Target};
///
/// let mut object = Object::new(Target::X86_64);
/// let mut comment = Section::new(".comment");
/// comment.flags(SectionFlags::MERGE | SectionFlags::STRINGS).entry_size(1);
/// object.add_section(comment.bytes(b"\0my compiler 1.0\0"))?;
/// # Ok::<(), probelf::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Section {
    pub(super) name: String,
    id: Option<SectionId>,
    header: Header,
    link: Option<SectionRef>,
    pub(in crate::write) contents: Contents,
    /// For a hand-written `SHT_GROUP` section, the group that it declares and its members.
    table: Option<(Group, Vec<SectionRef>)>,
}

impl Section {
    /// An empty section.
    pub fn new(name: impl Into<String>) -> Self {
        let name = name.into();
        let header = Header::of_raw(&name);
        Self { name, id: None, header, link: None, contents: Contents::default(), table: None }
    }

    /// Gives the section a handle that [`Object::declare_section`] made earlier.
    pub fn id(&mut self, id: SectionId) -> &mut Self {
        self.id = Some(id);
        self
    }

    /// Sets `sh_type`.
    pub fn kind(&mut self, kind: SectionType) -> &mut Self {
        self.header.kind = kind;
        self
    }

    /// Sets `sh_flags`.
    pub fn flags(&mut self, flags: SectionFlags) -> &mut Self {
        self.header.flags = flags;
        self
    }

    /// Whether its flags, as they stand, make it executable.
    pub(crate) fn is_executable(&self) -> bool {
        self.header.flags.contains(SectionFlags::EXECUTE)
    }

    /// Sets `sh_entsize`.
    pub fn entry_size(&mut self, size: u64) -> &mut Self {
        self.header.entry_size = size;
        self
    }

    /// Sets `sh_link`, and with it `SHF_LINK_ORDER`.
    pub fn link(&mut self, section: impl Into<SectionRef>) -> &mut Self {
        self.link = Some(section.into());
        self
    }

    /// Appends to it through an [`Assembler`]. Set its [`flags`](Self::flags) first.
    pub fn assembler<'a>(&'a mut self, object: &'a mut Object) -> Assembler<'a> {
        let is_executable = self.is_executable();
        Assembler::new(object, &mut self.contents, is_executable)
    }

    bytes_setters!();
    contents_setters!();

    pub(super) fn blame(&self, cause: Cause) -> Error {
        Error::new("section", &self.name, cause)
    }
}

/// # Exact control
///
/// These exist to reproduce the sections and symbols of another tool's object, as `lift` does.
/// They also serve to test linkers. A code generator rarely needs them.
impl Section {
    /// Sets `sh_link` to the symbol table.
    pub fn link_to_symbols(&mut self) -> &mut Self {
        (self.link, self.header.link) = (None, Link::SymbolTable);
        self
    }

    /// Overrides the target's format of relocations.
    pub fn relocation_format(&mut self, format: RelocationFormat) -> &mut Self {
        self.header.relocation_format = Some(format);
        self
    }

    /// Makes it a hand-written `SHT_GROUP` section that lists exactly `members`.
    ///
    /// This is for testing linkers. The members' flags and relocations are left alone, a member
    /// may be in other groups too, and the signature may be empty.
    pub fn group_table(&mut self, group: Group, members: Vec<SectionRef>) -> &mut Self {
        self.header =
            Header { entry_size: 4, ..Header::new(SectionType::GROUP, self.header.flags) };
        self.table = Some((group, members));
        self.link_to_symbols().align(4)
    }
}

impl Builder {
    pub(super) fn new_section_id(&mut self) -> Result<SectionId, Cause> {
        let index = self.symbols.add_distinct("")?;
        Ok(SectionId(self.symbols.handle(index)))
    }

    pub(super) fn add_section(&mut self, section: &Section) -> Result<SectionId, Error> {
        self.transact(|object| object.stage_section(section, object.group_of(&section.contents)?))
            .map_err(|cause| section.blame(cause))
    }

    /// Stages a section that is attached to a function in `group`.
    pub(super) fn stage_attachment(
        &mut self,
        section: &Section,
        group: Option<GroupKey>,
    ) -> Result<(), Cause> {
        let own = self.group_of(&section.contents)?;
        if own.is_some() && own != group {
            return Err(Cause::GroupMismatch { owner: "its function".to_owned() });
        }
        self.stage_section(section, group).map(drop)
    }

    pub(super) fn stage_section(
        &mut self,
        section: &Section,
        group: Option<GroupKey>,
    ) -> Result<SectionId, Cause> {
        let mut header = section.header;
        if let Some(link) = section.link {
            header.link = Link::SectionOf(self.symbols.resolve(link.0)?);
            header.flags = header.flags | SectionFlags::LINK_ORDER;
        }
        self.check_fits("flags", header.flags.0)?;
        self.check_fits("entry size", header.entry_size)?;
        let name = Name::intern(&section.name, &mut self.symbols)?;
        let destination = self.sections.raw(name, header, group, &self.symbols)?;
        self.stage_contents(destination, &Request::raw(&section.contents))?;

        if let Some((group, members)) = &section.table {
            let members = members.iter().map(|member| self.symbols.resolve(member.0));
            let members = members.collect::<Result<_, _>>()?;
            let table = RawGroup { key: group.resolve(&self.symbols)?, members };
            self.stage_raw_group(table);
        }
        let id = section.id.map_or_else(|| self.new_section_id(), Ok)?;
        self.stage_section_handle(id)?;
        Ok(id)
    }
}
