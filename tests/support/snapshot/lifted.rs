//! Compares any object that `lift` accepts with the one emitted from its spec.
//!
//! No compiler need have made the original, so this allows all that `docs/linker-tests.md` allows for
//! any tool, and differences that mean nothing to a linker or a profiler. Each is named where it is
//! made to vanish.

use std::collections::HashMap;

use object::elf;
use probelf::check::Checker;
use probelf::lift::Lifted;
use probelf::spec::{Format, Spec};

use super::tables::{Contents, Section, Tables};
use super::{Identify, Speller, block, exact, profile_data};

/// Requires that the spec, in either format, gives a faithful copy of `original`.
#[track_caller]
pub fn assert_lifts(original: &[u8], lifted: &Lifted) {
    let copies = [Format::Toml, Format::Json].map(|format| {
        let mut text = Vec::new();
        lifted.write(format, &mut text).unwrap();
        Spec::new(&text, format).build().expect("a lifted spec builds").into_bytes().unwrap()
    });
    assert!(copies[0] == copies[1]);
    assert_lifted(original, &copies[0], lifted.notes());
}

#[track_caller]
pub fn assert_lifted(original: &[u8], emitted: &[u8], notes: &[String]) {
    let [before, after] = before_and_after(original, emitted, notes);
    similar_asserts::assert_eq!(original: before, emitted: after);
    assert_eq!(findings(original), findings(emitted), "{notes:?}");
}

/// The names of what `check` finds, or `None` if it cannot read the file.
fn findings(file: &[u8]) -> Option<Vec<String>> {
    let mut checker = Checker::new();
    checker.add("a.o".as_ref(), file).ok()?;
    let mut names = Vec::from_iter(checker.finish().iter().map(|it| format!("{:?}", it.rule)));
    names.sort();
    Some(names)
}

/// Two texts that are equal if nothing was lost. The further `lift` says that it fell back, the
/// less may differ.
pub fn before_and_after(original: &[u8], emitted: &[u8], notes: &[String]) -> [String; 2] {
    let says = |words| notes.iter().any(|note| note.contains(words));
    [original, emitted].map(|file| match says("every section is listed exactly") {
        true => exact::of(file).unwrap_or_default(),
        false => Meaning::new(file, says("kept as raw sections")).spell(),
    })
}

struct Meaning<'a> {
    speller: Speller<'a>,
    /// The sections of code and data, in the order that a linker must see them.
    order: Vec<usize>,
}

impl<'a> Meaning<'a> {
    fn new(data: &'a [u8], is_raw: bool) -> Self {
        let mut tables = Tables::read(data, is_raw);
        normalize(&mut tables);
        let holds_bytes = |&at: &usize| matches!(tables.sections[at].contents, Contents::Bytes(_));
        let mut order: Vec<_> = (0..tables.sections.len()).filter(holds_bytes).collect();
        // The writer puts `.text` first, and adds an empty one if there is none.
        order.retain(|&index| !is_unused_text(&tables, index));
        order.sort_by_key(|&index| !is_text(&tables.sections[index]));

        // Namesakes are told apart by their order, so that nothing can move from one to another.
        let mut speller = Speller::new(tables, Identify::ByName);
        let mut seen = HashMap::<_, usize>::new();
        for &index in &order {
            let count = seen.entry(speller.labels[index].clone()).or_default();
            *count += 1;
            speller.labels[index] += &format!("#{count}");
        }
        Self { speller, order }
    }

    fn spell(&self) -> String {
        let tables = &self.speller.tables;
        let mut lines = vec![tables.header.clone()];
        for &index in &self.order {
            let section = &tables.sections[index];
            lines.push(block(self.head(index, section), self.speller.contents(section)));
        }
        let mut others: Vec<_> = tables.sections.iter().filter_map(|it| self.table(it)).collect();
        others.sort();
        [lines, others, self.descriptors(), self.probes(), self.symbols()].concat().join("\n")
    }

    fn head(&self, index: usize, section: &Section) -> String {
        format!("{} {}", self.speller.labels[index], self.speller.attributes(section))
    }

    /// Linkers find these by their types and know the size of their entries, so their names,
    /// alignments and entry sizes are left out.
    fn table(&self, section: &Section) -> Option<String> {
        let Speller { tables, labels } = &self.speller;
        let (subject, contents) = match &section.contents {
            Contents::Group { flags, members } => {
                (format!("{} {flags}", self.signature(section)), self.members(members))
            }
            Contents::Relocations(all) if !all.is_empty() => {
                let group = section.group.map(|at| self.signature(&tables.sections[at]));
                (format!("{} in {group:?}", labels[section.info]), self.speller.contents(section))
            }
            Contents::AddressSignificant(_) => (String::new(), self.speller.contents(section)),
            _ => return None,
        };
        Some(block(format!("{:?} flags {:#x} {subject}", section.kind, section.flags), contents))
    }

    /// Linkers match groups by this name alone, but disagree on that of a section symbol.
    fn signature(&self, group: &Section) -> String {
        let symbol = &self.speller.tables.symbols[group.info];
        match symbol.is_section() {
            true => self.speller.symbol(group.info),
            false => symbol.name.escape_ascii().to_string(),
        }
    }

    /// The members that hold code or data. Relocations, probes and descriptors name their own group.
    fn members(&self, members: &[usize]) -> Vec<String> {
        let kept = self.order.iter().filter(|index| members.contains(index));
        kept.map(|&index| self.speller.labels[index].clone()).collect()
    }

    /// Readers look descriptors up by GUID, so neither their order matters nor how they are divided
    /// among like sections.
    fn descriptors(&self) -> Vec<String> {
        let tables = &self.speller.tables;
        let mut lines = Vec::new();
        for (index, section) in tables.sections.iter().enumerate() {
            let Contents::Descriptors(bytes) = section.contents else { continue };
            let (all, head) =
                (profile_data::descriptors(bytes, tables.endian), self.head(index, section));
            lines.extend(all.into_iter().map(|line| format!("{line} in {head}")));
        }
        lines.sort();
        lines
    }

    /// Each probe by itself, which leaves out how numbers are encoded, the order of trees and of
    /// inlinees, and nodes with no probe below them. The probes of one node keep their order.
    fn probes(&self) -> Vec<String> {
        let tables = &self.speller.tables;
        let mut by_guid = HashMap::<_, Vec<_>>::new();
        for (index, symbol) in tables.symbols.iter().enumerate() {
            if let Some(home) = symbol.section.filter(|home| self.order.contains(home)) {
                by_guid.entry(profile_data::guid(symbol.name)).or_default().push((index, home));
            }
        }
        let mut lines = Vec::new();
        for (at, section) in tables.sections.iter().enumerate() {
            let Contents::Probes(bytes) = section.contents else { continue };
            let trees = profile_data::trees(bytes, tables.endian);
            for probe in trees.into_iter().flat_map(|tree| tree.probes) {
                let profile_data::Probe { symbol, stack, index, kind, offset, discriminator } =
                    probe;
                let found = by_guid.get(&symbol).into_iter().flatten().find(|&&(_, home)| {
                    home == section.link && tables.sections[home].group == section.group
                });
                let symbol = found.map_or(format!("#{symbol:x}"), |it| self.speller.symbol(it.0));
                lines.push((
                    format!("probe of {symbol} in {}: {stack}", self.head(at, section)),
                    format!("index {index} kind {kind:#x} at {offset} copy {discriminator}"),
                ));
            }
        }
        lines.sort_by(|a, b| a.0.cmp(&b.0));
        lines.into_iter().map(|(node, probe)| format!("{node} {probe}")).collect()
    }

    /// Whatever refers to a symbol spells it out, so those left out here are lost only if unused.
    fn symbols(&self) -> Vec<String> {
        let tables = &self.speller.tables;
        let is_incidental = |index: usize| {
            let symbol = &tables.symbols[index];
            let Some(home) = symbol.section.map(|at| &tables.sections[at]) else { return false };
            let is_signature =
                matches!(home.contents, Contents::Group { .. }) && home.info == index;
            symbol.info.st_bind() == elf::STB_LOCAL
                && (symbol.is_section() || is_signature || self.speller.maps_profile_data(index))
        };
        let kept = (1..tables.symbols.len()).filter(|&index| !is_incidental(index));
        let mut lines: Vec<_> = kept.map(|index| self.speller.symbol(index)).collect();
        lines.sort();
        lines
    }
}

/// Picks one of the ways to say the same thing.
fn normalize(tables: &mut Tables) {
    let mut signatures = Vec::new();
    for section in &mut tables.sections {
        section.align = section.align.max(1);
        match &mut section.contents {
            // A link to the symbols is one whatever they are called.
            Contents::Table if section.kind == elf::SHT_SYMTAB => section.name = b".symtab",
            Contents::Table => section.name = b"",
            Contents::Group { .. } => signatures.push(section.info),
            Contents::Relocations(all) => {
                // Stable, because those at one offset apply in turn.
                all.sort_by_key(|relocation| relocation.offset);
                // It only repeats what the section's type says.
                section.flags &= !elf::SHF_INFO_LINK.0;
            }
            _ => {}
        }
    }
    // A section symbol goes by its section's name, except where lld takes it for a signature.
    for (index, symbol) in tables.symbols.iter_mut().enumerate() {
        if symbol.is_section() && !signatures.contains(&index) {
            symbol.name = b"";
        }
    }
}

fn is_text(section: &Section) -> bool {
    section.name == b".text" && section.group.is_none()
}

fn is_unused_text(tables: &Tables, index: usize) -> bool {
    let section = &tables.sections[index];
    let flags = elf::SHF_ALLOC.0 | elf::SHF_EXECINSTR.0;
    let links_here =
        |other: &Section| other.link == index && matches!(other.contents, Contents::Bytes(_));
    is_text(section)
        && (section.kind, section.flags, section.size) == (elf::SHT_PROGBITS, flags, 0)
        && section.align <= 4
        && tables.symbols.iter().all(|symbol| symbol.section != Some(index))
        && !tables.sections.iter().any(links_here)
}
