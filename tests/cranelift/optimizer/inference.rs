//! Counts for every block and edge, from those that a profile has.

use std::collections::BTreeSet;

use probelf::cranelift::codegen::ir::{self, Block};
use probelf::cranelift::module::Linkage;
use probelf::cranelift::{Counts, Flow, Numbering};
use probelf::profile::Profile;

use super::generated::random_profile;
use super::generator::generate;
use super::unit::name_of;
use crate::case::Case;
use crate::harness::*;
use crate::numbering::{LOOP, block};

/// `counts` are those of the blocks in layout order. A `-` has no probe.
pub fn flow_of(function: &ir::Function, counts: &str) -> Flow {
    let numbering = Numbering::of(function);
    let lines = counts.split(' ').zip(1..).filter(|(count, _)| *count != "-");
    let lines = String::from_iter(lines.map(|(count, index)| format!(" {index}: {count}\n")));
    let text = format!("f:1:1\n{lines} !CFGChecksum: {}\n", numbering.cfg_hash().0);
    let profile = Profile::parse(text).unwrap();
    Counts::new("f", &numbering, &profile).unwrap().unwrap().infer(function)
}

fn inferred(counts: &str) -> [u64; 5] {
    let flow = flow_of(&parse(LOOP), counts);
    [0, 1, 2, 3, 4].map(|number| flow.block(block(number)))
}

#[test]
fn what_enters_a_block_leaves_it_whatever_the_counts() {
    let unit = generate(1, 10);
    for bits in [8, 20, 64] {
        let profile = random_profile(&unit, 1, bits);
        for (_, function) in unit.bodies() {
            let numbering = Numbering::of(function);
            let counts = Counts::new(&name_of(function), &numbering, &profile).unwrap();
            let Some(flow) = counts.map(|it| it.infer(function)) else { continue };
            let blocks = Vec::from_iter(function.layout.blocks());
            for &at in &blocks {
                let ways_out = BTreeSet::<Block>::from_iter(function.block_successors(at));
                let entering: u64 = blocks.iter().map(|&from| flow.edge(from, at)).sum();
                let leaving: u64 = ways_out.iter().map(|&to| flow.edge(at, to)).sum();
                assert!(at == blocks[0] || entering == flow.block(at), "{at} of {function}");
                assert!(ways_out.is_empty() || leaving == flow.block(at), "{at} of {function}");
            }
        }
    }
}

#[test]
fn exact_counts_stay_as_they_are() {
    let case = Case::new(2, 20);
    for (at, function) in case.functions.iter().enumerate().take(case.program.0.len()) {
        let truth = |position| case.truth.blocks.get(&(at, position)).copied().unwrap_or(0);
        let truths = Vec::from_iter((0..function.layout.blocks().count()).map(truth));
        let flow = flow_of(function, &Vec::from_iter(truths.iter().map(u64::to_string)).join(" "));
        assert_eq!(Vec::from_iter(function.layout.blocks().map(|it| flow.block(it))), truths);
    }
}

#[test]
fn an_arm_that_only_jumps_gets_what_the_other_leaves() {
    let function = parse(
        "function %f(i8) { block0(v0: i8): brif v0, block1, block2
        block1: jump block3
        block2: jump block3
        block3: return }",
    );
    assert_eq!(flow_of(&function, "1000 - 999 1000").block(block(1)), 1);
    assert_eq!(flow_of(&function, "1000 - - 1000").block(block(1)), 500);
}

#[test]
fn noise_is_evened_out() {
    let [entry, head, side, latch, exit] = inferred("10 1040 130 970 12");
    assert!(entry == exit && (10..=12).contains(&entry), "{entry} {exit}");
    assert!(head == latch && (970..=1040).contains(&head), "{head} {latch}");
    assert_eq!(side, 130);
    assert!(inferred("10 0 130 1000 10")[1] > 500, "a short block can miss every sample");
}

#[test]
fn counts_are_found_for_a_function_of_any_module() {
    let function = parse(LOOP);
    let numbering = Numbering::of(&function);
    let hash = numbering.cfg_hash().0;
    let counters = |name: &str| format!("{name}\n{hash}\n5\n1\n16\n2\n16\n1\n");
    for (linkage, text, unit, expected) in [
        (Linkage::Export, counters("sum"), "any.c", Some(16)),
        (Linkage::Local, counters("a.c:sum"), "a.c", Some(16)),
        (Linkage::Local, counters("a.c:sum"), "b.c", None),
        (Linkage::Local, format!("sum:1:1\n 2: 16\n !CFGChecksum: {hash}"), "a.c", Some(16)),
    ] {
        let mut module = reference_module(isa(HOST, &[]), "unit");
        let (id, profile) =
            (declare(&mut module, linkage, &function), Profile::parse(&text).unwrap());
        let counts = Counts::in_module(&module, unit, id, &numbering, &profile).unwrap();
        assert_eq!(counts.and_then(|it| it.block(block(1))), expected, "{unit} {text}");
    }
}
