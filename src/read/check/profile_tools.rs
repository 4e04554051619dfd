//! The rules about probes that are sound, but that llvm-profgen or llvm-profdata lose.

use super::functions::Function;
use super::subject::{Report, Subject};
use super::{Rule, and_others};
use crate::format::probe::{Guid, LARGEST_PROFILE_INDEX};
use crate::read::ReadError;
use crate::util::escape::Quoted;
use crate::util::hash::Set;

/// Without debug info, llvm-profgen cuts each of these from a symbol's name, in this order, to get
/// the name of the source function.
const SUFFIXES: [&str; 10] = [
    ".cleanup",
    ".destroy",
    ".resume",
    ".cold",
    ".warm",
    ".llvm.",
    ".part.",
    ".isra.",
    ".constprop.",
    ".lto_priv.",
];

/// A suffix is cut with all that follows it, provided that no other dot does.
fn as_profgen_reads(symbol: &[u8]) -> &[u8] {
    SUFFIXES.iter().fold(symbol, |name, suffix| {
        let start = memchr::memmem::rfind(name, suffix.as_bytes());
        let start = start.filter(|start| !name[start + suffix.len()..].contains(&b'.'));
        &name[..start.unwrap_or(name.len())]
    })
}

/// What the probes of one file will lose.
#[derive(Default)]
pub(super) struct Losses<'s> {
    /// For each tree, its symbol's index and name, whether llvm-profgen expects its root there, and
    /// that root.
    roots: Vec<(u32, &'s [u8], bool, Guid)>,
    /// The first index that is too large, with its function, and how many there are.
    large_indices: Option<(Guid, u32, usize)>,
}

impl<'s> Losses<'s> {
    /// Takes the index of a probe or of a call site.
    pub fn note_index(&mut self, function: Guid, index: u32) {
        if index > LARGEST_PROFILE_INDEX {
            self.large_indices.get_or_insert((function, index, 0)).2 += 1;
        }
    }

    pub fn note_tree(&mut self, root: Guid, function: &Function<'s>) {
        let symbol = &function.symbol;
        let plain = crate::format::names::without_version(symbol.name);
        let is_expected = match as_profgen_reads(symbol.name) {
            name if plain.is_none() && name.len() == symbol.name.len() => root == function.guid,
            name => root == Guid::of(name) || plain.is_some(),
        };
        self.roots.push((symbol.index, symbol.name, is_expected, root));
    }

    pub fn report(
        mut self,
        subject: &Subject,
        functions: &[Function],
        report: &mut Report,
    ) -> Result<(), ReadError> {
        if let Some((guid, index, count)) = self.large_indices {
            let name = functions.iter().find(|it| it.guid == guid).map(|it| it.symbol.name);
            let name = name.map_or_else(|| guid.literal().to_string().into_bytes(), Vec::from);
            let problem = format_args!("has the probe index {index}{}", and_others(count - 1));
            let culprit = format_args!("function {}", Quoted(&name));
            report.add(Rule::LargeProbeIndex, culprit, problem)?;
        }
        // A separate debug file may well have the names.
        let debug_info: [&[u8]; 2] = [b".debug_info", b".gnu_debuglink"];
        if self.roots.iter().all(|root| root.2)
            || subject.sections.iter().any(|section| debug_info.contains(&section.name))
        {
            return Ok(());
        }
        // The probes of a weak function may count from a label in each copy. llvm-profgen reads only
        // the copy that won, by the function's own symbol.
        let named = functions.iter().filter(|it| it.symbol.is_function());
        let named = Set::from_iter(named.map(|it| it.guid));
        for (index, _, is_expected, root) in &mut self.roots {
            *is_expected |= !subject.symbols[*index as usize].is_function() && named.contains(root);
        }
        self.roots.sort_unstable_by_key(|root| root.0);
        let by_symbol = self.roots.chunk_by(|a, b| a.0 == b.0);
        let mut lost = by_symbol.filter(|roots| !roots.iter().any(|root| root.2));
        let Some(name) = lost.next().map(|roots| roots[0].1) else { return Ok(()) };
        let (read, others) = (Quoted(as_profgen_reads(name)), and_others(lost.count()));
        let problem =
            format_args!("is {read} to llvm-profgen, but its probes have another name{others}");
        report.add(Rule::NameLostByProfgen, format_args!("function {}", Quoted(name)), problem)
    }
}
