//! Computes the deltas that an object for RISC-V or LoongArch leaves to the linker.
//!
//! Where the linker may shorten the code between two probes, their delta is a pair of relocations
//! against two labels. We apply each pair to a copy of the section, as a linker would that
//! shortened nothing. The walker then reads ordinary probes, and needs to know nothing of this.

use std::borrow::Cow;

use object::elf;

use crate::format::probe::decode::{Malformed, Problem};
use crate::format::target::DistancePair;
use crate::read::ReadError;
use crate::read::elf::{Budget, File, Rel};
use crate::util::hash::Map;

/// The relocations that make up the pairs in a file's probe sections. Whatever walks a probe
/// section must first pass it through [`resolve`](Self::resolve).
#[derive(Default)]
pub(crate) struct Distances {
    /// By the index of the probe section.
    relocations: Map<u32, Vec<Rel>>,
}

impl Distances {
    pub fn read(file: &File) -> Result<Self, ReadError> {
        let mut this = Self::default();
        // A linked file may still list its relocations, but they have been applied.
        if !file.is_relocatable() || DistancePair::of(file.header.e_machine).is_none() {
            return Ok(this);
        }
        let mut budget = Budget::for_size(file.size());
        for section in file.sections_of_type(elf::SHT_RELA) {
            let section = section?;
            let Ok(relocated) = file.section(section.header.sh_info) else { continue };
            budget.spend(section.name.len() + relocated.name.len())?;
            if !relocated.holds_probes() {
                continue;
            }
            budget.spend(file.data(&section)?.len())?;
            let mut found = file.relocations(&section)?;
            found.retain(|relocation| Self::is_half_of_pair(file, relocation));
            for relocation in &found {
                let symbol = file.symbol(relocation.r_sym).map_err(|error| error.at(&section))?;
                budget.spend(symbol.name.len())?;
            }
            if !found.is_empty() {
                this.relocations.entry(relocated.index).or_default().append(&mut found);
            }
        }
        Ok(this)
    }

    pub fn is_half_of_pair(file: &File, relocation: &Rel) -> bool {
        DistancePair::of(file.header.e_machine)
            .is_some_and(|pair| [pair.to.0, pair.from.0].contains(&relocation.r_type.0))
    }

    /// The relocations of all pairs in the file.
    #[cfg(feature = "spec")]
    pub fn relocations(&self) -> impl Iterator<Item = &Rel> {
        self.relocations.values().flatten()
    }

    /// Fills in the deltas of the probe section at `index`, whose uncompressed bytes are
    /// `contents`.
    pub fn resolve<'a>(
        &self,
        file: &File,
        index: u32,
        mut contents: Cow<'a, [u8]>,
    ) -> Result<Cow<'a, [u8]>, Malformed> {
        let pair = DistancePair::of(file.header.e_machine);
        let Some((pair, relocations)) = pair.zip(self.relocations.get(&index)) else {
            return Ok(contents);
        };
        for halves in relocations.chunks(2) {
            let offset = usize::try_from(halves[0].r_offset).unwrap_or(usize::MAX);
            let field = contents.to_mut().get_mut(offset..).unwrap_or_default();
            distance(file, pair, halves)
                .and_then(|distance| store(distance, pair, field))
                .map_err(|why| Malformed { offset, problem: Problem::BadDistance(why) })?;
        }
        Ok(contents)
    }
}

/// The value of a pair of relocations, or what is wrong with it.
fn distance(file: &File, pair: DistancePair, halves: &[Rel]) -> Result<u64, &'static str> {
    let is_pair = |[to, from]: &&[Rel; 2]| {
        (to.r_type.0, from.r_type.0, to.r_offset) == (pair.to.0, pair.from.0, from.r_offset)
    };
    let halves = halves.first_chunk().filter(is_pair).ok_or("lacks one of its two relocations")?;
    let places = halves.each_ref().map(|half| {
        let label = file.symbol(half.r_sym).ok()?.sym;
        Some((label.section?, label.st_value.wrapping_add_signed(half.r_addend)))
    });
    match places {
        [Some(to), Some(from)] if to.0 == from.0 => Ok(to.1.wrapping_sub(from.1)),
        _ => Err("is not between two symbols of one section"),
    }
}

/// Puts `value` in the LEB128 number at the start of `bytes`, which keeps its width.
fn store(value: u64, pair: DistancePair, bytes: &mut [u8]) -> Result<(), &'static str> {
    const WIDEST: usize = 10;
    let last = bytes.iter().take(WIDEST).position(|byte| byte & 0x80 == 0);
    let mut rest = u128::from(value);
    for byte in &mut bytes[..=last.ok_or("is not on a LEB128 number")?] {
        if pair.is_added {
            rest += u128::from(*byte & 0x7f);
        }
        *byte = *byte & 0x80 | rest as u8 & 0x7f;
        rest >>= 7;
    }
    if rest == 0 || pair.is_added { Ok(()) } else { Err("does not fit in its field") }
}
