//! Uses the `symbol+offset` that `perf script` prints after an address.
//!
//! By default perf prints no mappings, so the symbols are all that shows where a PIE was loaded. It
//! demangles them, so they cannot simply be looked up. But a loader moves code by whole pages, and
//! few functions start at any one offset in a page. The name need only choose among those.
//!
//! For example, `55501244 ns::step+0x14` shows a function that starts at 0x230 in its page. If
//! `main` was linked for 0x1230 and `_ZN2ns4stepEv` for 0x7230, the name picks the second. The
//! program was then moved by 0x554fa000, which is tried first for the samples that follow.

use bstr::ByteSlice;

use crate::profile::recording::error::RecordingError;
use crate::profile::recording::program::{CodeRange, PAGE, Program};
use crate::util::hash::{Map, Set};

/// A function's name as perf prints it, and an offset in that function.
pub(super) type Symbol<'a> = (&'a [u8], u64);

pub(super) struct Symbols<'a> {
    program: &'a Program<'a>,
    /// The names of the functions that have probes.
    probed: Set<&'a [u8]>,
    /// The functions that start at each offset in a page.
    by_page_offset: Map<u64, Vec<&'a CodeRange<'a>>>,
    /// How far the program was moved in the latest processes.
    biases: Vec<u64>,
}

impl<'a> Symbols<'a> {
    const BIASES: usize = 64;

    pub fn new(program: &'a Program<'a>) -> Self {
        let mut by_page_offset = Map::<_, Vec<_>>::default();
        for function in &program.functions {
            by_page_offset.entry(function.addresses.start % PAGE).or_default().push(function);
        }
        let probed = program.functions.iter().filter(|it| it.has_probes).map(|it| it.name);
        Self { program, probed: probed.collect(), by_page_offset, biases: Vec::new() }
    }

    /// The linker's address for one in the memory of some process.
    pub fn translate(&mut self, address: u64, (name, offset): Symbol) -> Option<u64> {
        let start = address.wrapping_sub(offset);
        let fits = |&bias: &u64| self.program.starts_function(start.wrapping_sub(bias));
        let bias = self.biases.iter().rev().copied().find(fits).or_else(|| {
            let bias = start.wrapping_sub(self.best_match(name, start)?);
            self.biases.push(bias);
            self.biases.drain(..self.biases.len().saturating_sub(Self::BIASES));
            Some(bias)
        })?;
        Some(address.wrapping_sub(bias))
    }

    /// The linker's address for one that has no symbol, if some process had the program there.
    pub fn translate_nameless(&self, address: u64) -> Option<u64> {
        let mut linked = self.biases.iter().rev().map(|&bias| address.wrapping_sub(bias));
        linked.find(|&linked| self.program.image.has_code_at(linked))
    }

    /// Refuses a sample that shows one of the program's functions where it has none. `linked` is
    /// `None` if the sample's address could not be translated.
    pub fn check(
        &self,
        address: u64,
        linked: Option<u64>,
        symbol: Symbol,
    ) -> Result<(), RecordingError> {
        let (name, offset) = symbol;
        let fits = match linked {
            Some(linked) => self.program.starts_function(linked.wrapping_sub(offset)),
            None => self.by_page_offset.contains_key(&(address.wrapping_sub(offset) % PAGE)),
        };
        if fits || !self.probed.contains(name) { Ok(()) } else { Err(RecordingError::moved(name)) }
    }

    /// The start of the one function that is most like `name`, among those that can be at `start`.
    fn best_match(&self, name: &[u8], start: u64) -> Option<u64> {
        let candidates = self.by_page_offset.get(&(start % PAGE))?.iter();
        let scored =
            Vec::from_iter(candidates.map(|it| (likeness(name, it.name), it.addresses.start)));
        let &(best, start) = scored.iter().max()?;
        let is_alone = scored.iter().all(|&(score, other)| score < best || other == start);
        (best > 0 && is_alone).then_some(start)
    }
}

/// How many of the identifiers in a printed name a symbol's name has. C++ and Rust both mangle an
/// identifier as its length and its letters.
fn likeness(printed: &[u8], symbol: &[u8]) -> usize {
    const IDENTIFIERS: usize = 64;
    if printed == symbol {
        return usize::MAX;
    }
    let identifiers = printed.split(|&byte| !byte.is_ascii_alphanumeric() && byte != b'_');
    let is_mangled_in = |identifier: &&[u8]| {
        symbol.contains_str([identifier.len().to_string().as_bytes(), identifier].concat())
    };
    identifiers.filter(|it| !it.is_empty()).take(IDENTIFIERS).filter(is_mangled_in).count()
}
