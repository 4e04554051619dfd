//! Shows the copies of one group: what each holds, which wins, and how the others differ from it.

use std::fmt::{self, Write};

use object::elf;
use twox_hash::XxHash3_64;

use super::ids::CopyId;
use super::inputs::Inputs;
use crate::read::ReadError;
use crate::read::check::linker::listed;
use crate::read::check::subject::{CheckedGroup, Subject};
use crate::read::elf::{Budget, Section};
use crate::util::escape::Quoted;
use crate::util::hash::Map;

/// The copies of one group in a link. It displays as a report for a person.
#[derive(Clone, Debug)]
pub struct Explanation(String);

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Gathers the details of the groups that have one signature, while their files are at hand.
#[derive(Debug)]
pub(in crate::read::check) struct Watch {
    signature: Vec<u8>,
    copies: Map<CopyId, Parts>,
}

/// The sections and symbols of a copy, by how they are shown. Sections can share a name, so the key
/// also counts the earlier ones that have it.
type Parts = Map<(String, usize), Part>;

#[derive(Debug)]
struct Part {
    /// A section's size, or a symbol's binding.
    summary: String,
    /// A hash of a section's bytes or relocations.
    contents: u64,
}

impl Watch {
    pub fn new(signature: &[u8]) -> Self {
        Self { signature: signature.to_vec(), copies: Map::default() }
    }

    /// Takes the copies of the object that `inputs` was last given.
    pub fn add(
        &mut self,
        inputs: &Inputs,
        subject: &Subject,
        budget: &mut Budget,
    ) -> Result<(), ReadError> {
        let id = |position| inputs.copy_of(inputs.objects.len() - 1, position);
        for (position, group) in (0..).zip(&subject.groups) {
            if group.signature == self.signature {
                self.copies.insert(id(position), sections(subject, group, budget)?);
            }
        }
        for symbol in subject.symbols.iter().filter(|symbol| !symbol.is_local()) {
            let home = subject.home_of(symbol);
            if let Some(parts) = home.and_then(|home| self.copies.get_mut(&id(home))) {
                let binding = match symbol.sym.st_info.st_bind() {
                    elf::STB_WEAK => "weak",
                    elf::STB_GNU_UNIQUE => "unique",
                    _ => "global",
                };
                let part = Part { summary: binding.to_owned(), contents: 0 };
                parts.insert((format!("symbol {}", Quoted(symbol.name)), 0), part);
            }
        }
        Ok(())
    }

    pub fn explanation(&self, inputs: &Inputs) -> Option<Explanation> {
        let text = fmt::from_fn(|f| self.write(inputs, f));
        (!self.copies.is_empty()).then(|| Explanation(text.to_string()))
    }

    fn write(&self, inputs: &Inputs, out: &mut impl Write) -> fmt::Result {
        let (replays, count) = (inputs.replays(), self.copies.len());
        let noun = if count == 1 { "copy" } else { "copies" };
        writeln!(out, "group {} has {count} {noun}", Quoted(&self.signature))?;
        for (&id, parts) in &self.copies {
            let copy = &inputs.copies[id as usize];
            let kind = if copy.is_comdat { "COMDAT" } else { "plain" };
            writeln!(out, "\n{}: {kind} group [{}]", inputs.file_of(id), copy.index)?;
            // Each fate is `None` if the object is not loaded, and otherwise the copy that wins.
            let mut fates = Map::<_, Vec<_>>::default();
            for replay in &replays {
                let winner = replay.beaten_by[id as usize].unwrap_or(id);
                let fate = replay.is_loaded[copy.object as usize].then_some(winner);
                fates.entry(fate).or_default().push(replay.linker);
            }
            for (&fate, linkers) in &fates {
                let fate = match fate {
                    None => "is not loaded".to_owned(),
                    Some(winner) if winner == id => "wins".to_owned(),
                    Some(it) => format!("loses to {} in {}", inputs.shown(it), inputs.file_of(it)),
                };
                writeln!(out, "  {fate} with {}", listed(linkers))?;
            }
            for ((name, _), part) in parts {
                writeln!(out, "  {name}: {}", part.summary)?;
            }
            // A copy that nothing beats is compared with the first, if it is not loaded at all.
            let winner = fates.keys().flatten().next().or(self.copies.keys().next());
            if let Some((&other, theirs)) = winner.and_then(|it| self.copies.get_key_value(it))
                && other != id
            {
                write_differences(parts, theirs, inputs.file_of(other), out)?;
            }
        }
        Ok(())
    }
}

fn write_differences(
    ours: &Parts,
    theirs: &Parts,
    file: &str,
    out: &mut impl Write,
) -> fmt::Result {
    let difference = |(key, part): (&(String, usize), &Part)| match theirs.get(key) {
        None => Some(format!("+ {} is only here", key.0)),
        Some(other) if other.summary != part.summary => {
            Some(format!("~ {}: {} here, {} there", key.0, part.summary, other.summary))
        }
        Some(other) if other.contents != part.contents => {
            Some(format!("~ {} has other contents", key.0))
        }
        Some(_) => None,
    };
    let missing = theirs.keys().filter(|key| !ours.contains_key(*key));
    let missing = missing.map(|key| format!("- {} is only there", key.0));
    let lines: Vec<_> = ours.iter().filter_map(difference).chain(missing).collect();
    match lines.is_empty() {
        true => writeln!(out, "  is the same as the copy in {file}"),
        false => writeln!(out, "  differs from the copy in {file}:\n    {}", lines.join("\n    ")),
    }
}

fn sections(
    subject: &Subject,
    group: &CheckedGroup,
    budget: &mut Budget,
) -> Result<Parts, ReadError> {
    let (mut parts, mut namesakes) = (Parts::default(), Map::<_, usize>::default());
    for section in group.table.members().filter_map(|index| subject.section(index)) {
        budget.spend(section.name.len() + subject.file.data(section)?.len())?;
        let earlier = namesakes.entry(section.name).or_default();
        let key = (format!("section {}", Quoted(section.name)), *earlier);
        parts.insert(key, summarize(subject, section, budget)?);
        *earlier += 1;
    }
    Ok(parts)
}

fn summarize(subject: &Subject, section: &Section, budget: &mut Budget) -> Result<Part, ReadError> {
    let counted = |count: u64, noun| format!("{count} {noun}{}", if count == 1 { "" } else { "s" });
    if !section.holds_relocations() {
        let contents = XxHash3_64::oneshot(subject.file.data(section)?);
        return Ok(Part { summary: counted(section.header.sh_size, "byte"), contents });
    }
    // Symbols are numbered differently in each object, so relocations are compared by name.
    let (relocations, mut contents) = (subject.file.relocations(section)?, 0);
    for it in &relocations {
        let symbol = subject.symbols.get(it.r_sym as usize);
        let name = symbol.map_or(&[][..], |symbol| subject.file.name_of(symbol));
        budget.spend(name.len())?;
        let fields = [contents, it.r_offset, it.r_type.0.into(), it.r_addend as u64];
        contents =
            XxHash3_64::oneshot(&[fields.map(u64::to_le_bytes).as_flattened(), name].concat());
    }
    Ok(Part { summary: counted(relocations.len() as u64, "relocation"), contents })
}
