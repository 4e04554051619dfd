//! Writes a finished plan through the `object` crate.
//!
//! That crate cuts off any number that is too large for a 32-bit file, so each is checked first.

use std::io;

use object::write::{self, Mangling, SymbolSection};
use object::{
    Architecture, BinaryFormat, Endianness, RelocationFlags, SectionKind, SymbolFlags, SymbolScope,
    xcoff,
};

use super::addresses::Area;
use super::{Class, Home, Name, Plan, check_limit};
use crate::format::ByteOrder;
use crate::write::error::Cause;
use crate::write::symbols::{Binding, SymbolKind, Visibility};

const SECTIONS: [(&str, SectionKind); 3] = [
    (".text", SectionKind::Text),
    (".data", SectionKind::Data),
    (".bss", SectionKind::UninitializedData),
];

type Flags = SymbolFlags<write::SectionId, write::SymbolId>;

impl Class {
    fn storage_mapping(self) -> xcoff::CsectAuxClass {
        match self {
            Self::Code => xcoff::XMC_PR,
            Self::ReadOnly => xcoff::XMC_RO,
            Self::Writable | Self::Common => xcoff::XMC_RW,
            Self::Descriptor => xcoff::XMC_DS,
            Self::TocAnchor => xcoff::XMC_TC0,
            Self::TocEntry => xcoff::XMC_TC,
            Self::FarTocEntry => xcoff::XMC_TE,
            Self::ZeroFilled => xcoff::XMC_BS,
        }
    }
}

impl Name<'_> {
    fn flags(
        &self,
        x_smtyp: xcoff::CsectAuxSmtyp,
        x_smclas: xcoff::CsectAuxClass,
        containing_csect: Option<write::SymbolId>,
    ) -> Flags {
        let n_sclass = match self.binding {
            Binding::Local => xcoff::C_HIDEXT,
            Binding::Global => xcoff::C_EXT,
            Binding::Weak | Binding::Unique => xcoff::C_WEAKEXT,
        };
        let n_type = match self.visibility {
            Visibility::Default => xcoff::SymbolType(0),
            Visibility::Internal => xcoff::SYM_V_INTERNAL.into(),
            Visibility::Hidden => xcoff::SYM_V_HIDDEN.into(),
            Visibility::Protected => xcoff::SYM_V_PROTECTED.into(),
        };
        SymbolFlags::Xcoff { n_type, n_sclass, x_smtyp, x_smclas, containing_csect }
    }
}

/// A symbol that its `flags` describe in full, so that the writer has no use for a kind or a scope.
fn symbol(
    name: &[u8],
    section: SymbolSection,
    [value, size]: [u64; 2],
    flags: Flags,
) -> write::Symbol {
    let kind = match section {
        SymbolSection::None => object::SymbolKind::File,
        _ => object::SymbolKind::Label,
    };
    let scope = SymbolScope::Compilation;
    write::Symbol { name: name.to_vec(), value, size, kind, scope, weak: false, section, flags }
}

impl Plan<'_> {
    pub(super) fn encode(&self, areas: &[Area; 3]) -> Result<Vec<u8>, Cause> {
        let is_64 = self.model.target.is_64();
        let architecture = if is_64 { Architecture::PowerPc64 } else { Architecture::PowerPc };
        let mut file = write::Object::new(BinaryFormat::Xcoff, architecture, Endianness::Big);
        file.set_mangling(Mangling::None);
        self.add_file_symbols(&mut file);
        let mut ids = Vec::from_iter(self.names.iter().map(|name| {
            let Home::Elsewhere(class) = name.home else { return None };
            let flags = name.flags(xcoff::XTY_ER.into(), class, None);
            Some(file.add_symbol(symbol(&name.text, SymbolSection::Undefined, [0; 2], flags)))
        }));

        let mut sections = Vec::new();
        for (area, (name, kind)) in areas.iter().zip(SECTIONS) {
            if kind == SectionKind::Text || !area.csects.is_empty() {
                let section = file.add_section(Vec::new(), name.into(), kind);
                self.add_contents(area, file.section_mut(section));
                self.add_symbols(area, section, &mut file, &mut ids);
                sections.push((area, section));
            }
        }
        for &(area, section) in &sections {
            self.add_relocations(area, section, &mut file, &ids)?;
        }

        let mut bytes = file.write().map_err(refused)?;
        if !is_64 {
            if self.names.iter().any(|name| name.visibility != Visibility::Default) {
                insert_auxiliary_header(&mut bytes, areas, sections.len());
            }
            check_limit("bytes in a 32-bit file", bytes.len() as u64, u32::MAX.into())?;
        }
        Ok(bytes)
    }

    /// The binder expects the symbol table to start with the name of a source file.
    fn add_file_symbols(&self, file: &mut write::Object) {
        // The language is C, and the processor any 64-bit PowerPC or any PowerPC at all.
        let n_type = xcoff::SymbolType(if self.model.target.is_64() { 2 } else { 3 });
        let (x_smtyp, x_smclas) = (xcoff::XTY_ER.into(), xcoff::XMC_PR);
        let flags = SymbolFlags::Xcoff {
            n_type,
            n_sclass: xcoff::C_FILE,
            x_smtyp,
            x_smclas,
            containing_csect: None,
        };
        let symbols = self.model.symbols;
        let files = symbols.iter().filter(|it| it.1.kind == SymbolKind::File);
        let mut names = Vec::from_iter(files.map(|it| symbols.name(it.0)));
        if names.is_empty() {
            names.push(b".file");
        }
        for name in names {
            file.add_symbol(symbol(name, SymbolSection::None, [0; 2], flags));
        }
    }

    fn add_contents(&self, area: &Area, section: &mut write::Section) {
        let (start, size) = (area.addresses.start, area.addresses.end - area.addresses.start);
        if section.is_bss() {
            section.append_bss(size, area.align);
            return;
        }
        let mut bytes = vec![0; size as usize];
        for csect in area.csects.iter().map(|at| &self.csects[at.0]) {
            bytes[(csect.address - start) as usize..][..csect.bytes.len()]
                .copy_from_slice(&csect.bytes);
        }
        section.set_data(bytes, area.align);
    }

    /// Adds the symbol of each csect, followed by its labels, and notes them in `ids`.
    fn add_symbols(
        &self,
        area: &Area,
        section: write::SectionId,
        file: &mut write::Object,
        ids: &mut [Option<write::SymbolId>],
    ) {
        for csect in area.csects.iter().map(|at| &self.csects[at.0]) {
            let kind = if csect.class >= Class::Common { xcoff::XTY_CM } else { xcoff::XTY_SD };
            let own = (csect.name, xcoff::CsectAuxSmtyp::new(kind, csect.align.ilog2() as u8));
            let labels = csect.labels.iter().map(|&label| (label, xcoff::XTY_LD.into()));
            for (index, x_smtyp) in [own].into_iter().chain(labels) {
                let name = &self.names[index.0];
                let flags = name.flags(x_smtyp, csect.class.storage_mapping(), ids[csect.name.0]);
                let extent = [self.address_of(index) - area.addresses.start, csect.size];
                let symbol = symbol(&name.text, SymbolSection::Section(section), extent, flags);
                ids[index.0] = Some(file.add_symbol(symbol));
            }
        }
    }

    fn add_relocations(
        &self,
        area: &Area,
        section: write::SectionId,
        file: &mut write::Object,
        ids: &[Option<write::SymbolId>],
    ) -> Result<(), Cause> {
        let csects = || area.csects.iter().map(|at| &self.csects[at.0]);
        if !self.model.target.is_64() {
            // The count has 16 bits, and its largest value announces a section that we cannot write.
            let count = csects().map(|csect| csect.fields.len() as u64).sum();
            check_limit("relocations in one section of a 32-bit file", count, 0xfffe)?;
        }
        for (csect, field) in csects().flat_map(|it| it.fields.iter().map(move |field| (it, field)))
        {
            let relocation = write::Relocation {
                offset: csect.address + field.offset - area.addresses.start,
                symbol: ids[field.to.name.0].expect("every name is undefined or in a csect"),
                addend: 0,
                flags: RelocationFlags::Xcoff {
                    r_rtype: field.kind.r_rtype,
                    r_rsize: field.kind.r_rsize(),
                },
            };
            // The crate adds 4 to the addend of this type, and would store that over our value.
            let addend = if field.kind.r_rtype == xcoff::R_REL { -4 } else { 0 };
            file.add_relocation(section, write::Relocation { addend, ..relocation })
                .map_err(refused)?;
        }
        Ok(())
    }
}

fn refused(error: write::Error) -> Cause {
    Cause::Io(io::Error::other(error.to_string()))
}

/// Gives a 32-bit file the short auxiliary header, which the `object` crate cannot write.
///
/// Readers ignore the visibility of symbols in such a file unless that header has version 2.
fn insert_auxiliary_header(file: &mut Vec<u8>, areas: &[Area; 3], section_count: usize) {
    use std::mem::offset_of;
    use xcoff::{FileHeader32, SectionHeader32};
    const VERSION: u64 = 2;

    let [text, data, bss] = areas.each_ref().map(|area| &area.addresses);
    let sizes = [text, data, bss].map(|area| area.end - area.start);
    let entry_point = 0;
    let words = [VERSION, sizes[0], sizes[1], sizes[2], entry_point, text.start, data.start];
    let header = words.map(|word| (word as u32).to_be_bytes()).concat();

    // All that follows the header moves, so the offsets that point there must too.
    let sections = (0..section_count)
        .map(|at| size_of::<FileHeader32>() + at * size_of::<SectionHeader32>())
        .flat_map(|start| {
            [offset_of!(SectionHeader32, s_scnptr), offset_of!(SectionHeader32, s_relptr)]
                .map(|field| start + field)
        });
    for field in sections.chain([offset_of!(FileHeader32, f_symptr)]) {
        let field = &mut file[field..field + 4];
        if let offset @ 1.. = ByteOrder::Big.read(field) {
            ByteOrder::Big.write(offset + header.len() as u64, field);
        }
    }
    ByteOrder::Big.write(header.len() as u64, &mut file[offset_of!(FileHeader32, f_opthdr)..][..2]);
    file.splice(size_of::<FileHeader32>()..size_of::<FileHeader32>(), header);
}
