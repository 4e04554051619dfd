//! Decodes the probes of objects, executables and shared libraries.
//!
//! A linker treats probe sections as opaque bytes. So a linked file can hold probes of code that is
//! gone, and probes that could belong to any of several functions of one name. These are set aside
//! and counted in the [`Summary`]. `docs/probes.md` gives the rules, and the cases that they
//! cannot decide.
//!
//! ```
//! use probelf::probes::Probes;
//! use probelf::{CfgHash, Function, Guid, Inlinee, Object, ProbeSite, Target};
//!
//! let mut object = Object::new(Target::X86_64);
//! let mut function = Function::new(object.symbol("outer")?);
//! function.code(&[0x90, 0xc3]).cfg_hash(CfgHash(1));
//! let stack = [Inlinee { function: Guid::of("inner"), call_site: 2 }];
//! function.inlined_probe(ProbeSite::block(1).at(1), &stack);
//! object.add_function(&function)?;
//! object.add_descriptor("inner", CfgHash(2))?;
//! let bytes = object.to_bytes()?;
//!
//! let probes = Probes::decode(&bytes)?;
//! let probe = probes.at(1).next().unwrap();
//! assert_eq!(probes.descriptor(probe.function()).unwrap().name, b"inner");
//! assert_eq!(probe.inline_context()[0].caller, Guid::of("outer"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

// Once `sections` and `code` have read the file, decoding takes three steps: `scan` cuts the probe
// sections into records, `matching` finds the symbol of each record, and `place` gives each probe
// its address.
mod absolute;
mod code;
pub(crate) mod distances;
mod matching;
mod place;
mod producers;
mod record;
mod scan;
mod sections;
mod summary;
pub(super) mod verdict;
mod view;

use std::ops::{Bound, RangeBounds};

pub use summary::{Discarded, Reason, Summary};
pub use view::{CallSite, DecodedProbe, ProbedSymbol};

use crate::format::probe::{CfgHash, Guid, ProbeKind};
use crate::read::elf::File;
use crate::read::{ReadError, ReadErrorKind};
use crate::util::hash::Set;
use code::Code;
use place::{CodeSymbol, Entry, Node, Placed};
use record::Record;
use sections::Sections;

/// The probes and descriptors of one file.
///
/// In a relocatable object an address is an offset in its section, so one address can be in many
/// functions.
#[derive(Debug)]
pub struct Probes<'a> {
    /// Sorted by address, and then in file order.
    probes: Vec<Entry>,
    /// The inline trees that the probes belong to.
    nodes: Vec<Node>,
    symbols: Vec<CodeSymbol<'a>>,
    /// Sorted by GUID, and then in file order.
    descriptors: Vec<Descriptor<'a>>,
    summary: Summary,
}

/// What a file records of a source function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Descriptor<'a> {
    /// The GUID by which probes refer to it.
    pub guid: Guid,
    /// The checksum of its control-flow graph.
    pub cfg_hash: CfgHash,
    /// Its linkage name.
    pub name: &'a [u8],
}

impl<'a> Probes<'a> {
    /// Decodes every probe. A file without probe sections gives none.
    ///
    /// Compressed sections are read too. The names in a compressed descriptor section must outlive
    /// the result, so that section's contents stay in memory until the process ends.
    ///
    /// # Errors
    ///
    /// If the file is not ELF, is stripped of its symbols, or is malformed.
    pub fn decode(data: &'a [u8]) -> Result<Self, ReadError> {
        Self::decode_chosen(&File::parse(data)?, None)
    }

    /// Decodes only the code of these functions, with whatever was inlined into it. A GUID may be
    /// that of a symbol's name or of a source function, so choosing `foo` also chooses `foo.cold`.
    ///
    /// ```
    /// use probelf::{Guid, probes::Probes};
    /// # use probelf::{CfgHash, Function, Object, ProbeSite, Target};
    /// # let mut object = Object::new(Target::X86_64);
    /// # for name in ["foo", "bar"] {
    /// #     let mut function = Function::new(object.symbol(name)?);
    /// #     function.code(&[0xc3]).cfg_hash(CfgHash(1)).probe(ProbeSite::block(1).at(0));
    /// #     object.add_function(&function)?;
    /// # }
    /// # let bytes = object.to_bytes()?;
    ///
    /// // The object in `bytes` has `foo` and `bar`, with one probe each.
    /// let probes = Probes::decode_functions(&bytes, &[Guid::of("bar")])?;
    /// assert_eq!(Vec::from_iter(probes.iter().map(|probe| probe.symbol())), [b"bar"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`decode`](Self::decode).
    pub fn decode_functions(data: &'a [u8], functions: &[Guid]) -> Result<Self, ReadError> {
        Self::decode_chosen(&File::parse(data)?, Some(&functions.iter().copied().collect()))
    }

    /// Decodes a stripped file with the symbols of its debug file. The probes may be in either.
    #[cfg(feature = "recordings")]
    pub(crate) fn decode_split(data: &'a [u8], debug: &'a [u8]) -> Result<Self, ReadError> {
        match Self::decode(debug)? {
            whole if whole.summary.probe_bytes > 0 => Ok(whole),
            _ => {
                Self::decode_chosen(&File::parse(data)?.with_symbols_of(File::parse(debug)?), None)
            }
        }
    }

    /// The name, address and size of each symbol that has probes.
    #[cfg(feature = "recordings")]
    pub(crate) fn symbol_extents(&self) -> impl Iterator<Item = (&'a [u8], u64, u64)> {
        self.symbols.iter().map(|symbol| (symbol.name, symbol.address, symbol.size.into()))
    }

    fn decode_chosen(file: &File<'a>, chosen: Option<&Set<Guid>>) -> Result<Self, ReadError> {
        let sections = Sections::read(file)?;
        let has_probes = !sections.probes.is_empty();
        if file.symtab_index() == 0 && (has_probes || !file.is_relocatable()) {
            let cause = match has_probes {
                false => "it is stripped, and has neither probes nor symbols",
                true => "it is stripped, and probes cannot be placed without its symbols",
            };
            return Err(ReadError::new(ReadErrorKind::Stripped, cause));
        }
        let (_, Placed { mut probes, nodes, symbols, discarded }) = run(file, &sections, chosen)?;
        probes.sort_unstable_by_key(|entry| (entry.address, entry.position));
        let Sections { descriptors, probe_bytes, descriptor_bytes, .. } = sections;
        let mut undescribed: Vec<_> = nodes.iter().map(|node| node.function).collect();
        undescribed.sort_unstable();
        undescribed.dedup();
        undescribed.retain(|guid| descriptors.binary_search_by_key(guid, |it| it.guid).is_err());
        let summary = Summary {
            probes: probes.len() as u64,
            symbols: symbols.len() as u64,
            placed_by_order: symbols.iter().filter(|it| it.is_placed_by_order).count() as u64,
            descriptors: descriptors.len() as u64,
            probe_bytes,
            descriptor_bytes,
            undescribed,
            discarded: discarded.into_iter().map(|(discarded, _)| discarded).collect(),
        };
        Ok(Self { probes, nodes, symbols, descriptors, summary })
    }

    /// Every probe, by address. Probes at one address are in file order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = DecodedProbe<'_>> {
        self.in_range(..)
    }

    /// The probes at exactly this address.
    pub fn at(&self, address: u64) -> impl ExactSizeIterator<Item = DecodedProbe<'_>> {
        self.in_range(address..=address)
    }

    /// The probes within these addresses.
    ///
    /// ```
    /// use probelf::{CfgHash, Function, Object, ProbeSite, Target, probes::Probes};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let mut foo = Function::new(object.symbol("foo")?);
    /// foo.code(&[0x90, 0x90, 0xc3]).cfg_hash(CfgHash(1));
    /// foo.probe(ProbeSite::block(1).at(0)).probe(ProbeSite::block(2).at(2));
    /// object.add_function(&foo)?;
    /// let bytes = object.to_bytes()?;
    ///
    /// let probes = Probes::decode(&bytes)?;
    /// assert_eq!(Vec::from_iter(probes.in_range(1..3).map(|probe| probe.index())), [2]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn in_range(
        &self,
        range: impl RangeBounds<u64>,
    ) -> impl ExactSizeIterator<Item = DecodedProbe<'_>> {
        let from_start = (range.start_bound(), Bound::Unbounded);
        let rest = &self.probes
            [self.probes.partition_point(|entry| !from_start.contains(&entry.address))..];
        let within = &rest[..rest.partition_point(|entry| range.contains(&entry.address))];
        within.iter().map(|&entry| DecodedProbe::new(self, entry))
    }

    /// The probe of the call instruction at this address: the first, if there are several.
    pub fn call_at(&self, address: u64) -> Option<DecodedProbe<'_>> {
        self.at(address).find(|probe| probe.kind() != ProbeKind::Block)
    }

    /// The function symbols that have probes, in the order of their code.
    ///
    /// ```
    /// # use probelf::{CfgHash, Function, Object, ProbeSite, Target, probes::Probes};
    /// # let mut object = Object::new(Target::X86_64);
    /// let mut foo = Function::new(object.symbol("foo")?);
    /// foo.code(&[0xc3]).cfg_hash(CfgHash(1)).probe(ProbeSite::block(1).at(0));
    /// object.add_function(&foo)?;
    /// let bytes = object.to_bytes()?;
    ///
    /// let probes = Probes::decode(&bytes)?;
    /// let symbol = probes.symbols().next().unwrap();
    /// assert_eq!(symbol.name, b"foo");
    /// assert_eq!((symbol.size, symbol.probes.len()), (1, 1));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn symbols(&self) -> impl Iterator<Item = ProbedSymbol<'_>> {
        view::by_symbol(self)
    }

    /// The descriptor of a source function. If the file has several with different checksums, as
    /// for local functions of one name, this is the first.
    pub fn descriptor(&self, guid: Guid) -> Option<Descriptor<'a>> {
        let position = self.descriptors.partition_point(|descriptor| descriptor.guid < guid);
        self.descriptors.get(position).copied().filter(|descriptor| descriptor.guid == guid)
    }

    /// Every distinct descriptor, by GUID.
    pub fn descriptors(&self) -> &[Descriptor<'a>] {
        &self.descriptors
    }

    /// How much was decoded, and what was not.
    ///
    /// ```
    /// # use probelf::{CfgHash, Function, Object, ProbeSite, Target, probes::Probes};
    /// # let mut object = Object::new(Target::X86_64);
    /// let mut foo = Function::new(object.symbol("foo")?);
    /// foo.code(&[0xc3]).cfg_hash(CfgHash(1)).probe(ProbeSite::block(1).at(0));
    /// object.add_function(&foo)?;
    /// let bytes = object.to_bytes()?;
    ///
    /// let probes = Probes::decode(&bytes)?;
    /// let summary = probes.summary();
    /// assert_eq!((summary.probes, summary.symbols, summary.descriptors), (1, 1, 1));
    /// assert!(summary.discarded.is_empty());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn summary(&self) -> &Summary {
        &self.summary
    }
}

/// Runs the three steps, and keeps the probes of the `chosen` functions, or else of all.
fn run<'a>(
    file: &File<'a>,
    sections: &Sections<'a>,
    chosen: Option<&Set<Guid>>,
) -> Result<(Vec<Record>, Placed<'a>), ReadError> {
    if sections.probes.is_empty() {
        return Ok(Default::default());
    }
    let mut code = Code::read(file)?;
    code.restore_versions(&sections.descriptors);
    let mut records = scan::records(file, &sections.probes, &code)?;
    matching::settle(file, sections, &code, &mut records)?;
    let placed = place::probes(file, &sections.probes, &code, &records, chosen)?;
    Ok((records, placed))
}
