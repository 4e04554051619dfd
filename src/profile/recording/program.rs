//! The program being profiled, indexed by address.
//!
//! Every address here is the one that the linker gave. Readers of recordings translate to it.

use std::ops::Range;
use std::path::Path;

use super::debug_file;
use super::identity::Identity;
use super::index::AddressIndex;
use crate::format::probe::ProbeKind;
use crate::read::elf::image::Image;
use crate::read::elf::{Budget, File};
use crate::read::probes::{DecodedProbe, Probes};
use crate::read::{ReadError, ReadErrorKind};

/// A loader moves code by whole pages, and none is smaller than this.
pub(super) const PAGE: u64 = 4096;

pub(super) struct Program<'a> {
    pub identity: Identity,
    pub image: Image<'a>,
    pub probes: Probes<'a>,
    /// By address. Aliases follow one another.
    pub functions: Vec<CodeRange<'a>>,
    /// The addresses that have probes, ascending.
    pub points: Vec<u64>,
    function_index: AddressIndex,
    point_index: AddressIndex,
    /// The addresses that have block probes.
    block_points: Vec<u64>,
    /// Whether it is a program, which stays in memory for as long as its process runs it. A
    /// library can be unloaded.
    pub is_executable: bool,
    /// Whether clang has marked it as built with `-enable-fs-discriminator`.
    pub is_flow_sensitive: bool,
    /// The names and addresses of those symbols that perf may place a kernel by.
    pub kernel_symbols: Vec<(&'a [u8], u64)>,
}

/// A function symbol.
pub(super) struct CodeRange<'a> {
    pub name: &'a [u8],
    pub addresses: Range<u64>,
    pub has_probes: bool,
}

impl<'a> Program<'a> {
    pub fn read(path: &Path, data: &'a [u8], debug: Option<&'a [u8]>) -> Result<Self, ReadError> {
        let unsupported = |cause| Err(ReadError::new(ReadErrorKind::Unsupported, cause));
        if File::parse(data)?.is_relocatable() {
            return unsupported("it is an object file; give the program or library that ran");
        }
        let image = Image::parse(data)?;
        let probes = match debug {
            Some(debug) => {
                debug_file::check(&image, debug)?;
                Probes::decode_split(data, debug)?
            }
            None => Probes::decode(data)?,
        };
        if probes.iter().len() == 0 {
            return unsupported(
                "it has no probes; clang adds them with -fpseudo-probe-for-profiling",
            );
        }
        let symbols = File::parse(debug.unwrap_or(data))?;
        let functions = functions(&symbols, &probes, &image)?;
        let kernel_symbols = kernel_symbols(&symbols);
        let is_executable = !image.is_position_independent
            || functions.iter().any(|function| function.name == b"_start");
        let is_flow_sensitive =
            symbols.symbols().flatten().any(|it| it.name == b"__llvm_fs_discriminator__");
        // A kernel is linked above the addresses of all programs.
        let is_high = |address: u64| address >> (8 * symbols.pointer_size() - 1) != 0;
        let is_kernel = kernel_symbols.iter().any(|&(_, address)| is_high(address));
        let points = addresses(probes.iter());
        Ok(Self {
            identity: Identity::new(path, &image, is_kernel),
            function_index: AddressIndex::new(&functions, |it| it.addresses.start),
            point_index: AddressIndex::new(&points, |&it| it),
            points,
            block_points: addresses(probes.iter().filter(|it| it.kind() == ProbeKind::Block)),
            image,
            probes,
            functions,
            is_executable,
            is_flow_sensitive,
            kernel_symbols,
        })
    }

    /// The functions that start at or before `address`, the nearest first.
    fn functions_up_to(&self, address: u64) -> impl Iterator<Item = &CodeRange<'a>> {
        let near = self.function_index.near(address);
        let after =
            near.start + self.functions[near].partition_point(|it| it.addresses.start <= address);
        self.functions[..after].iter().rev()
    }

    pub fn function_at(&self, address: u64) -> Option<&CodeRange<'a>> {
        self.functions_up_to(address).next().filter(|it| it.addresses.contains(&address))
    }

    pub fn starts_function(&self, address: u64) -> bool {
        self.function_at(address).is_some_and(|function| function.addresses.start == address)
    }

    /// Every name of a function.
    pub fn aliases(&self, function: &CodeRange) -> impl Iterator<Item = &'a [u8]> {
        let start = function.addresses.start;
        let aliases = self.functions_up_to(start).take_while(move |it| it.addresses.start == start);
        aliases.map(|alias| alias.name)
    }

    /// The position of the first point at or after `address`.
    pub fn first_point_from(&self, address: u64) -> usize {
        let near = self.point_index.near(address);
        near.start + self.points[near].partition_point(|&point| point < address)
    }

    pub fn has_probe_at(&self, address: u64) -> bool {
        self.points.get(self.first_point_from(address)) == Some(&address)
    }

    /// The code around `address`, from one block probe up to the next in the same function. The
    /// first block of a function also has the prologue.
    pub fn block_at(&self, address: u64) -> Option<Range<u64>> {
        let Range { start, end } = self.function_at(address)?.addresses;
        let first_probe = *self.points.get(self.first_point_from(start)).filter(|&&it| it < end)?;
        let next = self.block_points.partition_point(|&it| it <= address.max(first_probe));
        let from = self.block_points[..next].last().filter(|&&it| it > first_probe);
        let to = self.block_points.get(next).filter(|&&it| it < end);
        Some(*from.unwrap_or(&start)..*to.unwrap_or(&end))
    }
}

fn functions<'a>(
    file: &File<'a>,
    probes: &Probes<'a>,
    image: &Image,
) -> Result<Vec<CodeRange<'a>>, ReadError> {
    let code = |name, start: u64, size, has_probes| CodeRange {
        name,
        addresses: start..start.saturating_add(size),
        has_probes,
    };
    let (mut functions, mut budget) = (Vec::new(), Budget::for_size(file.size()));
    for symbol in file.symbols() {
        let symbol = symbol?;
        budget.spend(symbol.name.len())?;
        if symbol.is_function() && symbol.sym.section.is_some() {
            functions.push(code(symbol.name, file.address_of(&symbol), symbol.sym.st_size, false));
        }
    }
    // Code can also have probes under a symbol that is not typed as a function.
    let probed = probes.symbol_extents();
    functions.extend(probed.map(|(name, start, size)| code(name, start, size, true)));
    // Of several names for one address, the last is the one that look-ups find.
    functions.sort_unstable_by_key(|it| (it.addresses.start, it.has_probes, it.name));
    functions.dedup_by(|later, earlier| {
        let is_same =
            (later.name, later.addresses.start) == (earlier.name, earlier.addresses.start);
        earlier.has_probes |= is_same && later.has_probes;
        is_same
    });

    // A symbol with no size reaches to the next one, or to the end of the code.
    let mut limit = image.code.iter().map(|segment| segment.addresses.end).max().unwrap_or(0);
    for aliases in functions.chunk_by_mut(|a, b| a.addresses.start == b.addresses.start).rev() {
        let start = aliases[0].addresses.start;
        for alias in aliases.iter_mut().filter(|alias| alias.addresses.is_empty()) {
            alias.addresses.end = limit.max(start);
        }
        limit = limit.min(start);
    }
    Ok(functions)
}

fn kernel_symbols<'a>(file: &File<'a>) -> Vec<(&'a [u8], u64)> {
    let named = file.symbols().flatten().filter(|it| matches!(it.name, b"_text" | b"_stext"));
    named.map(|symbol| (symbol.name, file.address_of(&symbol))).collect()
}

fn addresses<'a>(probes: impl Iterator<Item = DecodedProbe<'a>>) -> Vec<u64> {
    let mut addresses = Vec::from_iter(probes.map(|probe| probe.address()));
    addresses.dedup();
    addresses
}
