//! Reads a file's descriptors, and gets its probe sections ready to be walked.

use std::borrow::Cow;

use object::elf;

use super::Descriptor;
use super::distances::Distances;
use crate::format::probe::decode;
use crate::read::elf::{Budget, File, Section, lasting};
use crate::read::{ReadError, ReadErrorKind};
use crate::util::hash::{Map, Set};
use crate::util::limits;

#[derive(Default)]
pub(super) struct Sections<'a> {
    /// In file order.
    pub probes: Vec<ProbeSection<'a>>,
    /// Sorted by GUID, and then in file order.
    pub descriptors: Vec<Descriptor<'a>>,
    pub probe_bytes: u64,
    pub descriptor_bytes: u64,
}

pub(super) struct ProbeSection<'a> {
    pub index: u32,
    /// Its `sh_link`.
    pub link: u32,
    /// Decompressed, and with its relocated deltas filled in.
    pub bytes: Cow<'a, [u8]>,
    /// In a relocatable object, absolute addresses are filled in by relocations. This maps the
    /// offset of each such field to the section and the offset that its relocation points to.
    pub relocated: Map<u64, (u32, u64)>,
}

impl<'a> Sections<'a> {
    pub fn read(file: &File<'a>) -> Result<Self, ReadError> {
        let (mut this, mut budget) = (Self::default(), Budget::for_size(file.size()));
        let distances = Distances::read(file)?;
        let mut stored = 0;
        for section in file.sections() {
            let section = section?;
            budget.spend(section.name.len())?;
            if !section.holds_probes() && !section.holds_descriptors() {
                continue;
            }
            // The total can pass the file's size only if sections overlap, which would let a small
            // file take arbitrarily long to decode.
            stored += file.data(&section)?.len();
            if stored > file.size() {
                return Err(ReadError::malformed("it overlaps other sections").at(section));
            }
            let contents = file.uncompressed(&section, &mut budget)?;
            let blame = |error| ReadError::in_probe_data(&section, &error);
            if section.holds_probes() {
                let bytes = distances.resolve(file, section.index, contents).map_err(blame)?;
                this.add_probes(&section, bytes)?;
            } else {
                this.descriptor_bytes += contents.len() as u64;
                let found = decode::descriptors(lasting(contents), file.byte_order());
                for it in found.map_err(blame)? {
                    this.descriptors.push(Descriptor {
                        guid: it.guid,
                        cfg_hash: it.hash,
                        name: it.name,
                    });
                }
            }
        }
        // Keep the first descriptor of each GUID and hash.
        let mut seen = Set::default();
        this.descriptors.retain(|it| seen.insert((it.guid, it.cfg_hash.0)));
        this.descriptors.sort_by_key(|it| it.guid);
        if file.is_relocatable() {
            this.read_relocations(file)?;
        }
        Ok(this)
    }

    fn add_probes(&mut self, section: &Section, bytes: Cow<'a, [u8]>) -> Result<(), ReadError> {
        self.probe_bytes += bytes.len() as u64;
        if self.probe_bytes > limits::PROBE_SPAN {
            return Err(ReadError::new(
                ReadErrorKind::LimitExceeded,
                format_args!("its probe sections hold more than {} bytes", limits::PROBE_SPAN),
            ));
        }
        let (index, link) = (section.index, section.header.sh_link);
        self.probes.push(ProbeSection { index, link, bytes, relocated: Map::default() });
        Ok(())
    }

    fn read_relocations(&mut self, file: &File) -> Result<(), ReadError> {
        let mut budget = Budget::for_size(file.size());
        for table in file.sections_of_type(elf::SHT_RELA).chain(file.sections_of_type(elf::SHT_REL))
        {
            let table = table?;
            let found = self.probes.binary_search_by_key(&table.header.sh_info, |it| it.index);
            let Ok(at) = found else { continue };
            budget.spend(file.data(&table)?.len())?;
            for relocation in file.relocations(&table)? {
                let symbol = file.symbol(relocation.r_sym)?;
                let value = file.address_of(&symbol).wrapping_add_signed(relocation.r_addend);
                let place = (symbol.sym.section.unwrap_or(0), value);
                self.probes[at].relocated.insert(relocation.r_offset, place);
            }
        }
        Ok(())
    }
}
