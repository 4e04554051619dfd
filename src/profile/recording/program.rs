//! The program being profiled, indexed by address.
//!
//! Every address here is the one that the linker gave. Readers of recordings translate to it.

use std::ops::Range;
use std::path::Path;

use super::identity::{Identity, check_debug_file};
use super::index::AddressIndex;
use crate::format::probe::ProbeKind;
use crate::read::elf::image::Image;
use crate::read::elf::{Budget, File};
use crate::read::probes::Probes;
use crate::read::{ReadError, ReadErrorKind};

pub(super) struct Program<'a> {
    pub identity: Identity,
    pub image: Image<'a>,
    pub probes: Probes<'a>,
    /// By address. Aliases follow one another.
    pub functions: Vec<CodeRange<'a>>,
    /// The addresses that have probes, ascending.
    pub points: Vec<Point>,
    /// Whether it is a program, which stays in memory for as long as its process runs it. A
    /// library can be unloaded.
    pub is_executable: bool,
    /// Whether clang has marked it as built with `-enable-fs-discriminator`.
    pub is_flow_sensitive: bool,
    /// The names and addresses of those symbols that perf may place a kernel by.
    pub kernel_symbols: Vec<(&'a [u8], u64)>,
    function_index: AddressIndex,
    point_index: AddressIndex,
}

/// A function symbol.
pub(super) struct CodeRange<'a> {
    pub name: &'a [u8],
    pub addresses: Range<u64>,
    pub has_probes: bool,
}

/// An address that has one or more probes.
#[derive(Clone, Copy)]
pub(super) struct Point {
    pub address: u64,
    pub has_block: bool,
    pub has_call: bool,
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
                check_debug_file(&image, debug)?;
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
        let (functions, kernel_symbols) = (functions(&symbols)?, kernel_symbols(&symbols));
        let is_executable = !image.is_position_independent
            || functions.iter().any(|function| function.name == b"_start");
        let is_flow_sensitive =
            symbols.symbols().flatten().any(|it| it.name == b"__llvm_fs_discriminator__");
        // A kernel is linked above the addresses of all programs.
        let is_high = |address: u64| address >> (8 * symbols.pointer_size() - 1) != 0;
        let is_kernel = kernel_symbols.iter().any(|&(_, address)| is_high(address));
        let (identity, points) = (Identity::new(path, &image, is_kernel), points(&probes));
        let (function_index, point_index) =
            (AddressIndex::default(), AddressIndex::new(&points, |point| point.address));
        let mut program = Self {
            identity,
            image,
            probes,
            functions,
            points,
            is_executable,
            is_flow_sensitive,
            kernel_symbols,
            function_index,
            point_index,
        };
        program.mark_probed_functions();
        program.function_index = AddressIndex::new(&program.functions, |it| it.addresses.start);
        Ok(program)
    }

    /// Also adds the code that has probes under a symbol that is not typed as a function.
    fn mark_probed_functions(&mut self) {
        let probed = self.probes.symbol_extents().map(|(name, address, size)| CodeRange {
            name,
            addresses: address..address.saturating_add(size),
            has_probes: true,
        });
        self.functions.extend(probed);
        // Of several names for one address, the last is the one that look-ups find.
        self.functions.sort_unstable_by_key(|it| (it.addresses.start, it.has_probes, it.name));
        self.functions.dedup_by(|later, earlier| {
            let is_same =
                (later.name, later.addresses.start) == (earlier.name, earlier.addresses.start);
            earlier.has_probes |= is_same && later.has_probes;
            is_same
        });

        // A symbol with no size reaches to the next one, or to the end of the code.
        let end_of_code = self.image.code.iter().map(|segment| segment.addresses.end).max();
        let (mut limit, mut start) = (end_of_code.unwrap_or(0), u64::MAX);
        for function in self.functions.iter_mut().rev() {
            if function.addresses.start < start {
                (limit, start) = (limit.min(start), function.addresses.start);
            }
            if function.addresses.is_empty() {
                function.addresses.end = limit.max(start);
            }
        }
    }

    /// The position of the function that holds `address`.
    pub fn function_at(&self, address: u64) -> Option<usize> {
        let near = self.function_index.near(address);
        let after =
            near.start + self.functions[near].partition_point(|it| it.addresses.start <= address);
        after.checked_sub(1).filter(|&at| self.functions[at].addresses.contains(&address))
    }

    /// Every name of the function at this position.
    pub fn aliases(&self, function: usize) -> impl Iterator<Item = &'a [u8]> {
        let start = self.functions[function].addresses.start;
        let earlier = self.functions[..=function].iter().rev();
        earlier.take_while(move |it| it.addresses.start == start).map(|it| it.name)
    }

    /// The position of the first point at or after `address`.
    pub fn first_point_from(&self, address: u64) -> usize {
        let near = self.point_index.near(address);
        near.start + self.points[near].partition_point(|point| point.address < address)
    }

    /// The position of the point at exactly `address`.
    pub fn point_at(&self, address: u64) -> Option<usize> {
        let at = self.first_point_from(address);
        self.points.get(at).is_some_and(|point| point.address == address).then_some(at)
    }
}

fn functions<'a>(file: &File<'a>) -> Result<Vec<CodeRange<'a>>, ReadError> {
    let (mut functions, mut budget) = (Vec::new(), Budget::for_size(file.size()));
    for symbol in file.symbols() {
        let symbol = symbol?;
        budget.spend(symbol.name.len())?;
        if symbol.is_function() && symbol.sym.section.is_some() {
            let start = file.address_of(&symbol);
            let addresses = start..start.saturating_add(symbol.sym.st_size);
            functions.push(CodeRange { name: symbol.name, addresses, has_probes: false });
        }
    }
    Ok(functions)
}

fn kernel_symbols<'a>(file: &File<'a>) -> Vec<(&'a [u8], u64)> {
    let named = file.symbols().flatten().filter(|it| matches!(it.name, b"_text" | b"_stext"));
    named.map(|symbol| (symbol.name, file.address_of(&symbol))).collect()
}

fn points(probes: &Probes) -> Vec<Point> {
    let mut points = Vec::<Point>::new();
    for probe in probes.iter() {
        let (address, is_block) = (probe.address(), probe.kind() == ProbeKind::Block);
        match points.last_mut().filter(|last| last.address == address) {
            Some(last) => {
                last.has_block |= is_block;
                last.has_call |= !is_block;
            }
            None => points.push(Point { address, has_block: is_block, has_call: !is_block }),
        }
    }
    points.shrink_to_fit();
    points
}
