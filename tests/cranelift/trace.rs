//! Has qemu list every instruction that a program runs, on any architecture.

use std::collections::{BTreeMap, BTreeSet};

use probelf::ProbeKind;
use probelf::probes::Probes;
use probelf::profile::Profile;

use crate::harness::emulator;
use crate::support::Sandbox;

/// The addresses that ran in the `.text` of `program`, in order. It must not be a PIE.
pub struct Trace(pub Vec<u64>);

fn hex(text: &str) -> u64 {
    u64::from_str_radix(text, 16).unwrap()
}

impl Trace {
    pub fn record(sandbox: &Sandbox, architecture: &str) -> Self {
        let sections = sandbox.run("llvm-objdump --section-headers program");
        let (_, text) = sections.split_once(" .text ").unwrap();
        let [size, start, ..] = Vec::from_iter(text.split_whitespace())[..] else { panic!() };
        // The variable's name depends on qemu's version.
        let one_by_one = "env QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1";
        let log = format!("-d exec,nochain -dfilter 0x{start}+0x{size} -D log");
        sandbox.run(&format!("{one_by_one} {} {log} ./program", emulator(architecture)));
        let log = sandbox.read_text("log");
        Self(log.lines().map(|line| hex(line.split('/').nth(1).unwrap())).collect())
    }

    /// As `perf script -F ip,brstack` prints it: stacks of taken branches, the latest first.
    pub fn as_perf_script(&self, sandbox: &Sandbox) -> String {
        let listing = sandbox.run("llvm-objdump -d --no-show-raw-insn program");
        let instructions = listing.lines().filter_map(|line| line.trim().split_once(':'));
        let transfers = instructions
            .filter(|(_, text)| ["j", "call", "ret"].iter().any(|it| text.trim().starts_with(it)));
        let transfers =
            BTreeSet::from_iter(transfers.filter_map(|(at, _)| u64::from_str_radix(at, 16).ok()));

        // A branch that falls through reads as one to the next instruction, which does no harm.
        let branches =
            Vec::from_iter(self.0.windows(2).filter(|step| transfers.contains(&step[0])));
        let record = |from: u64, to: u64| format!(" {from:#x}/{to:#x}/P/-/-/0 ");
        let (start, mut resumed) = (self.0[0], self.0[0]);
        let stacks = branches.chunks(15).map(|stack| {
            // A made-up oldest branch says where the last stack left off.
            let oldest = record(start, std::mem::replace(&mut resumed, stack[stack.len() - 1][1]));
            let records =
                String::from_iter(stack.iter().rev().map(|step| record(step[0], step[1])));
            format!("{start:x}{records}{oldest}\n")
        });
        stacks.collect()
    }

    /// As `llvm-profgen --unsymbolized-profile` takes it, with every step given as a branch.
    pub fn as_counts(&self) -> String {
        let section = |separator, pairs: &mut dyn Iterator<Item = [u64; 2]>| {
            let mut counts = BTreeMap::<_, u64>::new();
            pairs.for_each(|pair| *counts.entry(pair).or_default() += 1);
            let lines =
                counts.iter().map(|([from, to], n)| format!("{from:x}{separator}{to:x}:{n}\n"));
            format!("{}\n{}", counts.len(), String::from_iter(lines))
        };
        section("-", &mut self.0.iter().map(|&address| [address; 2]))
            + &section("->", &mut self.0.windows(2).map(|step| [step[0], step[1]]))
    }

    /// The profile of a program with no inlined probes, made with our own decoder.
    pub fn profile(&self, program: &[u8]) -> Profile {
        let probes = Probes::decode(program).unwrap();
        let name = |guid| String::from_utf8_lossy(probes.descriptor(guid).unwrap().name);
        let mut lines = BTreeMap::<_, String>::new();
        for probe in probes.iter() {
            *lines.entry(probe.function()).or_default() += &format!(" {}: 0\n", probe.index());
        }
        // A line for each time that a probe is passed: the reader adds them up.
        for step in self.0.windows(2) {
            for probe in probes.at(step[0]) {
                let callee = probes.at(step[1]).next().filter(|_| probe.kind() != ProbeKind::Block);
                let target =
                    callee.map_or(String::new(), |it| format!("{}:1", name(it.function())));
                *lines.entry(probe.function()).or_default() +=
                    &format!(" {}: 1 {target}\n", probe.index());
            }
        }
        let records = lines.into_iter().map(|(guid, lines)| {
            let hash = probes.descriptor(guid).unwrap().cfg_hash.0;
            format!("{}:0:0\n{lines} !CFGChecksum: {hash}\n", name(guid))
        });
        Profile::parse(String::from_iter(records)).unwrap()
    }
}
