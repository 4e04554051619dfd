//! The rules about a file's probes and descriptors.

use object::elf;

use super::functions::{Function, Functions};
use super::link::{Link, is_compiler_made};
use super::profile_tools::Losses;
use super::subject::{Report, Subject};
use super::{Linker, Rule, and_others};
use crate::format::names::PROBES;
use crate::format::probe::Guid;
use crate::format::probe::decode::{self, Malformed};
use crate::format::probe::walk::{Anchor, Step, Tree, Walker};
use crate::read::ReadError;
use crate::read::elf::Section;
use crate::read::probes::Reason;
use crate::read::probes::distances::Distances;
use crate::read::probes::verdict::Verdict;
use crate::util::escape::Quoted;
use crate::util::hash::Set;

/// What is gathered from all of a file's probe sections before it is judged.
#[derive(Default)]
struct Survey<'s> {
    /// The symbols that have probes.
    probed: Set<Guid>,
    losses: Losses<'s>,
    /// The probe sections that neither a group nor `SHF_LINK_ORDER` ties to their code, each with
    /// that code. Only code that a linker could drop by itself counts.
    untied: Vec<[u32; 2]>,
}

/// Checks the file's probe and descriptor sections, and tells `link` what it needs to know of them.
pub(super) fn check(
    subject: &Subject,
    link: &mut Link,
    report: &mut Report,
) -> Result<(), ReadError> {
    let functions = Functions::of(subject);
    let mut survey = Survey::default();
    // Malformed data gets a finding below, with those of the records before it.
    let verdict = Verdict::of(subject.file);
    let distances = Distances::read(subject.file)?;
    let (first_finding, mut is_malformed) = (report.findings.len(), false);
    // Descriptors come first, so that few functions have to be remembered as lacking one.
    let descriptors = subject.sections.iter().filter(|it| it.holds_descriptors());
    for section in descriptors.chain(subject.sections.iter().filter(|it| it.holds_probes())) {
        let data = &*subject.file.uncompressed(section, &mut report.budget)?;
        let outcome = if section.holds_descriptors() {
            let descriptors = decode::descriptors(data, subject.file.byte_order());
            descriptors.map(|all| all.iter().for_each(|descriptor| link.describe(descriptor)))
        } else {
            let mut trees = Vec::new();
            let outcome = distances
                .resolve(subject.file, section.index, data.into())
                .and_then(|data| read_trees(subject, &data, &mut trees, link, &mut survey.losses));
            // Only the decoder can tell whether a tree continues the absolute one before it.
            trees.retain(|tree| match &verdict {
                _ if tree.anchor == Anchor::Symbol => true,
                Ok(verdict) => !verdict.is_absolute(section.index, tree.bytes.start),
                Err(_) => false,
            });
            check_trees(subject, section, &trees, &functions, &mut survey, report)?;
            survey.probed.extend(trees.iter().map(|tree| tree.symbol));
            outcome
        };
        if let Err(error) = outcome {
            is_malformed = true;
            report.add(Rule::MalformedProbes, section, format_args!("is malformed at {error}"))?;
        }
    }
    match verdict {
        Ok(verdict) => report_losses(subject, &functions, &verdict, first_finding, report)?,
        Err(_) if is_malformed => {}
        Err(error) => return Err(error),
    }
    link.name_probed_functions(&functions.all);
    survey.losses.report(subject, &functions.all, report)?;
    if !subject.file.is_relocatable() {
        return check_merged(subject, report);
    }
    report_untied(subject, &survey.untied, report)?;
    let probed = survey.probed;
    // Probes that count from a local symbol stay with their own copy, whichever weak one wins.
    let place = |it: &Function| (it.section.index, it.symbol.sym.st_value);
    let local = functions.all.iter().filter(|it| it.symbol.is_local());
    let anchors = Set::from_iter(local.filter(|it| probed.contains(&it.guid)).map(place));
    for function in functions.all.iter().filter(|function| !function.symbol.is_local()) {
        let is_probed = probed.contains(&function.guid);
        let is_tied = subject.comdat_of(function.section).is_some()
            || (function.symbol.is_weak() && anchors.contains(&place(function)) && !is_probed);
        link.define(function, is_tied, is_probed);
    }
    Ok(())
}

fn report_untied(
    subject: &Subject,
    untied: &[[u32; 2]],
    report: &mut Report,
) -> Result<(), ReadError> {
    // A section that names its code was surely meant to follow it. Otherwise, probes of an object's
    // only code are not worth a warning, since an object is seldom linked for nothing.
    let is_code = |it: &&Section| it.has(elf::SHF_EXECINSTR) && it.header.sh_size > 0;
    let has_more_code = subject.sections.iter().filter(is_code).nth(1).is_some();
    let pairs = untied.iter().map(|pair| pair.map(|index| &subject.sections[index as usize]));
    let mut faults = pairs.filter(|[probes, _]| probes.header.sh_link != 0 || has_more_code);
    let Some([probes, code]) = faults.next() else { return Ok(()) };
    let others = and_others(faults.count());
    let problem = format_args!("lacks SHF_LINK_ORDER, and so stays if {code} is dropped{others}");
    report.add_for(&[Linker::Lld, Linker::Bfd], Rule::ProbesOutliveCode, probes, problem)
}

/// Reports the probes of live code that the decoder sets aside, once for each section and rule. The
/// findings from `first_finding` on have covered some of them in more detail.
fn report_losses(
    subject: &Subject,
    functions: &Functions,
    verdict: &Verdict,
    first_finding: usize,
    report: &mut Report,
) -> Result<(), ReadError> {
    let is_object = subject.file.is_relocatable();
    let earlier = report.findings[first_finding..].iter();
    let mut reported: Set<_> = earlier.map(|it| (it.rule, it.culprit.clone())).collect();
    let mut seen = Set::default();
    for loss in &verdict.losses {
        let outside = if is_object { Rule::ProbeBeyondFunction } else { Rule::StaleProbes };
        let (rule, why) = match loss.discarded.reason {
            Reason::Dead if is_object && loss.is_absolute => (outside, "lie in no function"),
            Reason::Dead if is_object => (Rule::ProbesWithoutSymbol, "have no function symbol"),
            Reason::Unnamed => (Rule::ProbesWithoutSymbol, "have no function symbol"),
            Reason::Misfit => (outside, "fit no function of that name"),
            Reason::Duplicate | Reason::Folded if is_object => {
                (Rule::AmbiguousProbes, "compete with others for one function")
            }
            Reason::Ambiguous => (Rule::AmbiguousProbes, "could be those of another function"),
            _ => continue,
        };
        let section = &subject.sections[loss.section as usize];
        let function = functions.find(loss.discarded.function, section);
        if rule == Rule::AmbiguousProbes
            && function.is_some_and(|it| is_compiler_made(it.symbol.name))
        {
            continue;
        }
        if seen.insert((rule, loss.section)) && reported.insert((rule, section.to_string())) {
            let function = loss.discarded.function.literal();
            report.add(rule, section, format_args!("has probes of `{function}` that {why}"))?;
        }
    }
    Ok(())
}

/// Reads a probe section, and tells `link` which functions need descriptors. Each tree that has
/// probes and no absolute address is added to `trees`, which keeps them even if later data is
/// malformed.
fn read_trees(
    subject: &Subject,
    data: &[u8],
    trees: &mut Vec<Tree>,
    link: &mut Link,
    losses: &mut Losses,
) -> Result<(), Malformed> {
    let mut current = Guid(0);
    let mut walker = Walker::new(data, subject.file.probe_encoding());
    while let Some(step) = walker.next()? {
        match step {
            Step::Node { function, call_site, .. } => {
                link.want_descriptor(function);
                current = function;
                losses.note_index(function, call_site);
            }
            Step::Probe { probe, .. } => losses.note_index(current, probe.index),
            Step::End(tree) if tree.anchor != Anchor::Absolute && tree.probes > 0 => {
                trees.push(tree)
            }
            Step::End(_) => {}
        }
    }
    Ok(())
}

/// Checks that the probes of one section lie within their functions. In an object, it also checks
/// that the section is grouped with those functions' code, and linked to it.
fn check_trees<'s>(
    subject: &Subject,
    section: &Section,
    trees: &[Tree],
    functions: &Functions<'s>,
    survey: &mut Survey<'s>,
    report: &mut Report,
) -> Result<(), ReadError> {
    let is_object = subject.file.is_relocatable();
    let linked = subject.section(section.header.sh_link).filter(|_| is_object);
    let (mut code, mut too_short, mut unknown) = (Set::default(), Set::default(), None);
    for tree in trees {
        let Some(function) = functions.find(tree.symbol, section) else {
            unknown.get_or_insert(tree.symbol);
            continue;
        };
        code.insert(function.section.index);
        survey.losses.note_tree(tree.root, function);
        let has_own_section = || {
            let rest = function.section.name.strip_suffix(function.symbol.name);
            rest.is_some_and(|rest| rest.len() > 1 && rest.ends_with(b"."))
        };
        if is_object
            && !section.has(elf::SHF_LINK_ORDER)
            && subject.home(section).or(subject.home(function.section)).is_none()
            && survey.untied.last().is_none_or(|last| last[0] != section.index)
            && (linked.is_some() || has_own_section())
        {
            survey.untied.push([section.index, function.section.index]);
        }
        if let Some(offset) = stray_offset(tree, function)
            && too_short.insert(function.symbol.index)
        {
            let rule = if is_object { Rule::ProbeBeyondFunction } else { Rule::StaleProbes };
            let (name, size) = (Quoted(function.symbol.name), function.size);
            report.add(
                rule,
                section,
                format_args!("has a probe at offset {offset} of {name}, whose size is {size}"),
            )?;
        }
    }
    // The other rules are for objects only. A linked file has no groups, and may well have probes
    // whose symbols were stripped or garbage-collected.
    if !is_object {
        return Ok(());
    }
    if let Some(guid) = unknown {
        let problem = format_args!(
            "has probes for `{}`, but no function's name has that hash",
            guid.literal()
        );
        report.add(Rule::ProbesWithoutSymbol, section, problem)?;
    }
    if code.is_empty() {
        code.extend(linked.map(|linked| linked.index));
    }
    for code in code.iter().filter_map(|&index| subject.section(index)) {
        subject.require_one_group(
            Rule::ProbesOutsideGroup,
            section,
            ("describes", code),
            report,
        )?;
        if let Some(linked) = linked.filter(|linked| linked.index != code.index) {
            let problem = format_args!("is linked to {linked}, but describes {code}");
            report.add(Rule::ProbesLinkedElsewhere, section, problem)?;
        }
    }
    Ok(())
}

/// The offset of a probe that lies outside the function, if there is one. A probe exactly at the
/// end is allowed, since an empty last block has its probe there.
fn stray_offset(tree: &Tree, function: &Function) -> Option<i64> {
    let is_within = |offset: i64| u64::try_from(offset).is_ok_and(|offset| offset <= function.size);
    tree.offsets.into_iter().find(|&offset| !is_within(offset))
}

/// Reports a linked file that has any probe section besides one `.pseudo_probe`. The others may be
/// suffixed, or may have the same name, because mold does not merge sections whose flags differ.
fn check_merged(subject: &Subject, report: &mut Report) -> Result<(), ReadError> {
    let all = || subject.sections.iter().filter(|section| section.holds_probes());
    let merged =
        all().find(|section| section.name == PROBES.as_bytes()).map(|section| section.index);
    let mut others = all().filter(|section| Some(section.index) != merged);
    let Some(first) = others.next() else { return Ok(()) };
    let problem = format!("is not merged into one `{PROBES}`{}", and_others(others.count()));
    report.add(Rule::UnmergedProbeSections, first, problem)
}
