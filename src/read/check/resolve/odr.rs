//! Finds violations of the one-definition rule: copies of a variable or vtable that disagree.
//!
//! Say that an inline function has `static int table[SLOTS]`, and two files are compiled with different
//! values of `SLOTS`:
//!
//! ```text
//! small.o   group `table`: 16 bytes    kept
//! large.o   group `table`: 128 bytes   discarded, but its code still writes 128 bytes
//! ```
//!
//! No linker compares the two. Only sizes and the slots of vtables are compared here. Contents differ
//! for harmless reasons, as when one compiler works a constructor out and another runs it.

use object::elf;

use super::ids::{NameId, Names};
use super::inputs::Inputs;
use crate::read::ReadError;
use crate::read::check::subject::Subject;
use crate::read::check::vtables::{self, Vtables};
use crate::read::check::{Finding, Level, Rule, and_others};
use crate::read::elf::{Budget, Symbol};
use crate::util::hash::{Map, Set};

/// The variables of all objects.
#[derive(Debug, Default)]
pub(in crate::read::check) struct Variables {
    copies: Vec<Variable>,
    /// The different lists of slots that vtables have. A slot is an offset and the name held there.
    layouts: Set<Box<[(u64, NameId)]>>,
}

#[derive(Clone, Copy, Debug)]
struct Variable {
    name: NameId,
    object: usize,
    size: u64,
    /// A position in [`Variables::layouts`].
    layout: usize,
    is_comdat: bool,
}

/// Two copies that disagree, each with what it has.
type Disagreement = [(Variable, Value); 2];

enum Value {
    Size,
    Slot(u64, NameId),
}

impl Variables {
    /// Takes those of the object that `inputs` was last given.
    pub fn add(
        &mut self,
        inputs: &mut Inputs,
        subject: &Subject,
        budget: &mut Budget,
    ) -> Result<(), ReadError> {
        let (object, names) = (inputs.objects.len() - 1, &mut inputs.names);
        let vtables = Vtables::of(subject)?;
        for symbol in subject.symbols.iter().filter(|symbol| is_compared(subject, symbol)) {
            let slots = vtables.slots(subject, symbol, budget)?.into_iter();
            let slots = slots.map(|(offset, held)| (offset, names.number(held.name))).collect();
            let (name, size) = (names.number(symbol.name), symbol.sym.st_size);
            let layout = self.layouts.insert_full(slots).0;
            let is_comdat =
                subject.section_of(symbol).and_then(|it| subject.comdat_of(it)).is_some();
            self.copies.push(Variable { name, object, size, layout, is_comdat });
        }
        Ok(())
    }

    /// Reports each variable once. Copies that the link does not load can only give a warning.
    pub(super) fn report(&self, inputs: &Inputs, is_loaded: &[bool], findings: &mut Vec<Finding>) {
        let mut copies = self.copies.clone();
        copies.sort_by_key(|copy| (copy.name, !is_loaded[copy.object]));
        // A weak default may well differ from what overrides it, but a copy in a COMDAT group may not.
        let must_agree = |it: &&[Variable]| it.len() > 1 && it.iter().any(|copy| copy.is_comdat);
        for copies in copies.chunk_by(|a, b| a.name == b.name).filter(must_agree) {
            let mut found = self.disagreements(copies, &inputs.names);
            let Some(pair) = found.next() else { continue };
            let later = pair[1].0.object;
            let others = found.filter(|it| is_loaded[it[1].0.object] == is_loaded[later]).count();
            let level = if is_loaded[later] { Level::Error } else { Level::Warning };
            findings.push(Finding { level, ..finding(inputs, pair, others) });
        }
    }

    /// For each copy that disagrees with an earlier one, the earlier one and itself.
    fn disagreements(
        &self,
        copies: &[Variable],
        names: &Names,
    ) -> impl Iterator<Item = Disagreement> {
        // A slot can be empty in the first copy, so each is compared with the first that fills it.
        let mut filled = Map::default();
        copies.iter().filter_map(move |&copy| {
            if copy.size != copies[0].size {
                return Some([(copies[0], Value::Size), (copy, Value::Size)]);
            }
            self.layouts[copy.layout].iter().find_map(|&(offset, held)| {
                let (first, expected) = *filled.entry(offset).or_insert((copy, held));
                let differs = held != expected
                    && first.object != copy.object
                    && !vtables::agree([expected, held].map(|it| names.quoted(it).0));
                let pair = [(first, expected), (copy, held)];
                differs.then(|| pair.map(|(copy, held)| (copy, Value::Slot(offset, held))))
            })
        })
    }
}

/// Whether it is a shared variable whose size is known.
fn is_compared(subject: &Subject, symbol: &Symbol) -> bool {
    // Some of the toolchain's own variables differ by design, as `__llvm_profile_filename` does. And GCC
    // and clang lay out construction vtables differently, since only their own tables lead to them.
    let is_exempt = symbol.name.starts_with(b"__") || symbol.name.starts_with(b"_ZTC");
    !symbol.is_local()
        && !symbol.is_function()
        && symbol.sym.st_size > 0
        && !is_exempt
        && subject.section_of(symbol).is_some_and(|section| !section.has(elf::SHF_EXECINSTR))
}

fn finding(inputs: &Inputs, [earlier, later]: Disagreement, others: usize) -> Finding {
    let file = |copy: Variable| &inputs.objects[copy.object].name;
    let values = match (earlier.1, later.1) {
        (Value::Slot(offset, expected), Value::Slot(_, held)) => {
            let [held, expected] = [held, expected].map(|it| inputs.names.quoted(it));
            format!("holds {held} at offset {offset}, but {expected}")
        }
        _ => format!("has {} bytes, but {}", later.0.size, earlier.0.size),
    };
    let culprit = format_args!("symbol {}", inputs.names.quoted(later.0.name));
    let problem = format_args!("{values} in {}{}", file(earlier.0), and_others(others));
    Finding::new(Rule::OdrViolation, file(later.0), culprit, problem)
}
