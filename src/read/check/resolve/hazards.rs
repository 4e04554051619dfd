//! What does not fail this link, but would fail one of the same files in another order, or goes
//! missing without a word.

use super::failures::Failures;
use super::ids::CopyId;
use super::inputs::{Global, Inputs, TieKind};
use crate::read::check::{Finding, Linker, Rule};
use crate::util::hash::{Map, Set};

pub(super) fn report(inputs: &Inputs, failures: &Failures, findings: &mut Vec<Finding>) {
    let rivals = Rivals::of(inputs);
    for (position, (object, tie)) in inputs.ties.iter().enumerate() {
        // Compilers write the milder ties, so those are reported only if there is a rival copy.
        let group = inputs.copy_of(*object, tie.to);
        let is_mild = match tie.kind {
            TieKind::UnloadedReference | TieKind::HandlerReference | TieKind::LinkOrder => true,
            TieKind::DroppedReference => true,
            TieKind::Reference => inputs.copies[group as usize].is_sanitized,
            TieKind::UnwindEntry(_) | TieKind::EscapedMember => false,
        };
        let is_contested = rivals.count(inputs, group) > 1;
        if !failures.ties.contains(&position) && (is_contested || !is_mild) {
            findings.push(tie.warning.clone());
        }
    }
    report_second_definitions(inputs, findings);
    report_signatures(inputs, &rivals, failures, findings);
    if rivals.exist() {
        report_differences(inputs, &rivals, failures, findings);
    }
}

/// The COMDAT groups of each signature, whether or not this link loads them.
struct Rivals {
    /// For each name, the first group that has it as its signature, and how many do.
    by_signature: Vec<(CopyId, u32)>,
}

impl Rivals {
    fn of(inputs: &Inputs) -> Self {
        let mut by_signature = vec![(0, 0); inputs.names.len()];
        for (position, copy) in (0..).zip(&inputs.copies).filter(|(_, copy)| copy.is_comdat) {
            let (first, count) = &mut by_signature[copy.signature.index()];
            (*first, *count) = (if *count == 0 { position } else { *first }, *count + 1);
        }
        Self { by_signature }
    }

    fn exist(&self) -> bool {
        self.by_signature.iter().any(|&(_, count)| count > 1)
    }

    /// How many copies there are of this group, itself included.
    fn count(&self, inputs: &Inputs, copy: CopyId) -> u32 {
        let copy = &inputs.copies[copy as usize];
        if copy.is_comdat { self.by_signature[copy.signature.index()].1 } else { 1 }
    }
}

/// Reports what goes wrong only if a symbol has several definitions.
fn report_second_definitions(inputs: &Inputs, findings: &mut Vec<Finding>) {
    let name = |global: u32| inputs.globals[global as usize].name;
    let mut counts = Map::from_iter(inputs.if_defined_twice.iter().map(|it| (name(it.0), 0)));
    for global in inputs.globals.iter().filter(|global| global.is_defined) {
        counts.get_mut(&global.name).into_iter().for_each(|count| *count += 1);
    }
    // Files that were only listed may yet meet a second definition.
    let met = inputs
        .if_defined_twice
        .iter()
        .filter(|it| inputs.witness.is_none() || counts[&name(it.0)] > 1);
    findings.extend(met.map(|(_, finding)| finding.clone()));
}

/// Reports groups that share a signature, but are not likely to be copies of one another.
fn report_signatures(
    inputs: &Inputs,
    rivals: &Rivals,
    failures: &Failures,
    findings: &mut Vec<Finding>,
) {
    let (mut latest, mut first_unnamed, mut reported) = (Map::default(), None, Set::default());
    for (position, copy) in (0..).zip(&inputs.copies).filter(|(_, copy)| copy.is_comdat) {
        let at = |other: CopyId| &inputs.copies[other as usize];
        let (first, count) = rivals.by_signature[copy.signature.index()];
        let previous = (count > 1).then(|| latest.insert(copy.signature, position)).flatten();
        let unnamed =
            (copy.symbol != copy.signature).then(|| *first_unnamed.get_or_insert(position));
        let (other, why, linkers) =
            if let Some(twin) = previous.filter(|&it| at(it).object == copy.object) {
                (twin, "they are in one object", &[Linker::Lld, Linker::Bfd, Linker::Gold][..])
            } else if at(first).local_code != copy.local_code {
                (first, "the name is that of a local function, and their code differs", Linker::ALL)
            } else if let Some(other) = unnamed.filter(|&it| at(it).signature != copy.signature) {
                (other, "they are signed by the symbols of different sections", &[Linker::Lld][..])
            } else {
                continue;
            };
        if !failures.copies.contains(&position) && reported.insert(copy.signature) {
            let (group, file) = (inputs.shown(other), inputs.file_of(other));
            let problem = format_args!("counts as a copy of {group} in {file}, though {why}");
            let (file, culprit) = (inputs.file_of(position), inputs.shown(position));
            findings
                .push(Finding::new(Rule::AmbiguousSignature, file, culprit, problem).of(linkers));
        }
    }
}

/// How the copies of one group define one symbol.
#[derive(Default)]
struct Offer {
    /// The copies that define it, ascending.
    copies: Vec<CopyId>,
    /// Its first weak and its first strong definition, as positions in [`Inputs::globals`].
    weak: Option<u32>,
    strong: Option<u32>,
}

/// Reports the symbols on which the copies of a group disagree.
fn report_differences(
    inputs: &Inputs,
    rivals: &Rivals,
    failures: &Failures,
    findings: &mut Vec<Finding>,
) {
    let contested = |global: &Global| global.copy.filter(|&copy| rivals.count(inputs, copy) > 1);
    let signature = |copy: CopyId| inputs.copies[copy as usize].signature;
    let (mut offers, mut copies) = (Map::<_, Offer>::default(), Map::<_, Vec<_>>::default());
    let [mut is_safe, mut is_used, mut is_needed] =
        [(); 3].map(|()| vec![false; inputs.names.len()]);
    for (position, global) in (0..).zip(&inputs.globals).filter(|(_, global)| global.is_defined) {
        let Some(copy) = contested(global) else {
            is_safe[global.name.index()] |=
                inputs.objects[global.object as usize].archive.is_none();
            continue;
        };
        let offer = offers.entry((global.name, signature(copy))).or_default();
        offer.copies.push(copy);
        if global.is_weak { &mut offer.weak } else { &mut offer.strong }.get_or_insert(position);
    }
    for copy in (0..inputs.copies.len() as u32).filter(|&copy| rivals.count(inputs, copy) > 1) {
        copies.entry(signature(copy)).or_default().push(copy);
    }
    for used in &inputs.uses {
        let global = &inputs.globals[used.global as usize];
        is_used[global.name.index()] = true;
        // A use from within the defining copy goes away with it.
        is_needed[global.name.index()] |= used.from.is_none() || used.from != global.copy;
    }
    for (&(name, signature), offer) in &mut offers {
        let Some(position) = offer.strong.or(offer.weak) else { continue };
        let global = &inputs.globals[position as usize];
        offer.copies.sort_unstable();
        let lacks = |copy: &&CopyId| offer.copies.binary_search(copy).is_err();
        let vanishes = [offer.strong, offer.weak]
            .iter()
            .flatten()
            .any(|it| failures.vanished.contains(it) && inputs.globals[*it as usize].is_exported);
        let (how, other, linkers) = match (copies[&signature].iter().find(lacks), offer.weak) {
            _ if failures.names.contains(&name) || is_cpp_helper(inputs.names.quoted(name).0) => {
                continue;
            }
            (Some(&other), _)
                if vanishes || (is_needed[name.index()] && !is_safe[name.index()]) =>
            {
                ("is missing from", inputs.file_of(other), Linker::ALL)
            }
            (_, Some(weak)) if offer.strong.is_some() && is_used[name.index()] => {
                let other = &inputs.objects[inputs.globals[weak as usize].object as usize];
                ("is strong here, but weak in", &*other.name, &[Linker::Lld][..])
            }
            _ => continue,
        };
        let group = global.copy.map(|copy| inputs.shown(copy)).unwrap_or_default();
        let culprit = format_args!("symbol {} of {group}", inputs.names.quoted(name));
        let outcome = if vanishes { ", and so is left out of the link" } else { "" };
        let problem = format_args!("{how} the copy in {other}{outcome}");
        let file = &inputs.objects[global.object as usize].name;
        findings.push(Finding::new(Rule::GroupCopiesDiffer, file, culprit, problem).of(linkers));
    }
}

/// Whether it is a thunk, a guard variable or a table that goes with a vtable. GCC and clang put these in
/// different groups, which no user can change. If one is really lost, that is an error all the same.
fn is_cpp_helper(name: &[u8]) -> bool {
    ["_ZTh", "_ZTv", "_ZTc", "_ZTC", "_ZTT", "_ZTH", "_ZGV", "_ZGR"]
        .iter()
        .any(|start| name.starts_with(start.as_bytes()))
}
