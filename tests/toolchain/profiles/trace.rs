//! Has qemu list every instruction that a program runs: a count that owes nothing to callgrind.

use std::collections::{BTreeMap, HashMap};

use probelf::probes::Probes;
use probelf::profile::{FunctionProfile, Profile};

use crate::support::Sandbox;

/// The addresses that ran in the `.text` of `program`, in order. It must not be a PIE.
pub struct Trace {
    pub addresses: Vec<u64>,
    /// Each instruction's text, and the address of the next.
    pub listing: HashMap<u64, (String, u64)>,
}

fn hex(text: &str) -> Option<u64> {
    u64::from_str_radix(text, 16).ok()
}

/// Counts that are not 0, by a probe's callers, function and index: `main:3 leaf:1`.
type Counts = BTreeMap<String, u64>;

impl Trace {
    pub fn record(sandbox: &Sandbox) -> Self {
        let listing = sandbox.run("llvm-objdump -d -j .text --no-show-raw-insn program");
        let lines = listing.lines().filter_map(|line| line.trim().split_once(':'));
        let lines = Vec::from_iter(lines.filter_map(|(at, text)| Some((hex(at)?, text.trim()))));
        let next = lines.iter().skip(1).map(|line| line.0).chain([0]);
        let listing = HashMap::from_iter(
            lines.iter().zip(next).map(|(it, next)| (it.0, (it.1.to_owned(), next))),
        );

        // The variable's name depends on qemu's version.
        let qemu = "env QEMU_SINGLESTEP=1 QEMU_ONE_INSN_PER_TB=1 qemu-x86_64 -d exec,nochain";
        let (first, last) = (lines[0].0, lines[lines.len() - 1].0);
        sandbox.run(&format!("{qemu} -dfilter {first:#x}..{last:#x} -D log ./program"));
        let log = sandbox.read_text("log");
        let mut addresses =
            Vec::from_iter(log.lines().filter_map(|line| hex(line.split('/').nth(1)?)));
        // qemu lists each turn of a `rep`.
        addresses.dedup_by(|a, b| a == b && listing[&*a].0.starts_with("rep"));
        Self { addresses, listing }
    }

    /// Checks the count of every probe, and returns how many of them ran.
    #[track_caller]
    pub fn assert_agrees(&self, program: &[u8], profile: &str) -> usize {
        let probes = Probes::decode(program).unwrap();
        let name = |guid| String::from_utf8_lossy(probes.descriptor(guid).unwrap().name);
        let mut expected = Counts::new();
        for probe in self.addresses.iter().flat_map(|&address| probes.at(address)) {
            // What is inlined at call site 0 has a record of its own.
            let context = probe.inline_context();
            let context = context.rsplit(|site| site.index == 0).next().unwrap();
            let callers = context.iter().map(|site| (site.caller, site.index));
            let frames = callers.chain([(probe.function(), probe.index())]);
            let key = frames.map(|(function, index)| format!(" {}:{index}", name(function)));
            *expected.entry(key.collect()).or_default() += 1;
        }
        let mut found = Counts::new();
        for record in Profile::parse(profile).unwrap().records() {
            flatten(record, "", &mut found);
        }
        similar_asserts::assert_eq!(found, expected);
        found.len()
    }
}

fn flatten(function: &FunctionProfile, callers: &str, counts: &mut Counts) {
    let key = |index| format!("{callers} {}:{index}", function.name());
    counts
        .extend(function.counts().filter(|it| it.1 > 0).map(|(index, count)| (key(index), count)));
    function.inlinees().for_each(|(index, inlinee)| flatten(inlinee, &key(index), counts));
}
