//! Random objects, each written once as a spec for us and once as assembly for llvm-mc.

use std::fmt::Write;

use fastrand::Rng;
use probelf::Guid;
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::snapshot::{self, Identify};

/// The triple, its relocation for a 32-bit word, and its `e_flags` in llvm-mc.
const TARGETS: [(&str, &str, u32); 12] = [
    ("x86_64", "R_X86_64_32", 0),
    ("i686", "R_386_32", 0),
    ("aarch64", "R_AARCH64_ABS32", 0),
    ("aarch64_be", "R_AARCH64_ABS32", 0),
    ("arm", "R_ARM_ABS32", 0x500_0000),
    ("armeb", "R_ARM_ABS32", 0x500_0000),
    ("riscv32", "R_RISCV_32", 0),
    ("riscv64", "R_RISCV_32", 0),
    ("s390x", "R_390_32", 0),
    ("ppc64", "R_PPC64_ADDR32", 0),
    ("ppc64le", "R_PPC64_ADDR32", 0),
    ("loongarch64", "R_LARCH_32", 0x43),
];

const INLINED: [&str; 4] = ["leaf", "twig", "_ZN4tree6branchEv", "bough.__uniq.7"];

struct Program {
    rng: Rng,
    relocation: &'static str,
    /// On ARM the `@` of an inline stack starts a comment, so llvm-mc cannot be given one.
    inlines: bool,
    items: Vec<Value>,
    assembly: String,
    /// Source functions with a `cfg-hash`.
    described: Vec<(String, u64)>,
}

impl Program {
    fn line(&mut self, line: std::fmt::Arguments) {
        writeln!(self.assembly, "{line}").unwrap();
    }

    fn function(&mut self, name: &str, source: &str, section: &str, group: Option<(&str, bool)>) {
        let mut item = json!({"kind": "function", "name": name, "source": source, "section": section, "binding": "weak", "align": 4});
        match group {
            Some((signature, comdat)) => {
                item[if comdat { "comdat" } else { "group" }] = signature.into();
                let linkage = if comdat { ",comdat" } else { "" };
                self.line(format_args!(
                    ".section {section},\"axG\",%progbits,{signature}{linkage}"
                ));
            }
            None => self.line(format_args!(".section {section},\"ax\",%progbits")),
        }
        let words = self.rng.u32(1..200);
        self.line(format_args!(
            ".p2align 2\n.weak {name}\n.type {name},%function\n.size {name},{}\n{name}:",
            words * 4
        ));

        let (mut probes, mut relocations) = (Vec::new(), Vec::new());
        let mut stacks = vec![vec![(source.to_owned(), 0)]];
        let density = self.rng.choice([0, 5, 30]).unwrap();
        for offset in (0..=words).map(|word| word * 4) {
            while self.rng.u32(..100) < density {
                probes.push(self.probe(name, offset, &mut stacks));
            }
            if offset == words * 4 {
                break;
            } else if self.rng.u32(..100) < 2 {
                let (symbol, addend) = (format!("outside{}", self.rng.u8(..3)), self.rng.i32(..));
                self.line(format_args!(".4byte {symbol}+{addend}"));
                relocations.push(json!({"offset": offset, "type": self.relocation, "symbol": symbol, "addend": addend}));
            } else {
                self.line(format_args!(".4byte 0"));
            }
        }
        (item["probes"], item["relocations"]) = (probes.into(), relocations.into());
        item["code"] = "00000000".repeat(words as usize).into();
        if !self.described.iter().any(|known| known.0 == source) {
            self.described.push((source.to_owned(), self.rng.u64(..)));
            item["cfg-hash"] = self.described.last().unwrap().1.to_string().into();
        }
        self.items.push(item);
    }

    /// Goes back to an earlier stack, which makes deltas negative, and often grows it.
    fn probe(&mut self, symbol: &str, offset: u32, stacks: &mut Vec<Vec<(String, u32)>>) -> Value {
        let rng = &mut self.rng;
        let number = |rng: &mut Rng| rng.u32(..) >> rng.choice([0, 12, 24, 29, 29, 29]).unwrap();
        let mut stack = stacks[rng.usize(..stacks.len())].clone();
        if rng.u8(..10) == 0 {
            stack = vec![(rng.choice(INLINED).unwrap().to_owned(), 0)];
        }
        for _ in 0..rng.choice([0, 0, 0, 1, 1, 2, 12]).filter(|_| self.inlines).unwrap_or(0) {
            stack.last_mut().unwrap().1 = number(rng);
            stack.push((rng.choice(INLINED).unwrap().to_owned(), 0));
        }
        stacks.push(stack.clone());

        let (function, _) = stack.pop().unwrap();
        let (index, kind, reserved) = (number(rng), rng.usize(..3), rng.u8(..8) == 0);
        let discriminator = if rng.bool() { number(rng) } else { 0 };
        let attributes = match discriminator {
            0 => format!("{}", u8::from(reserved)),
            _ => format!("{} {discriminator}", 4 + u8::from(reserved)),
        };
        let frames: String =
            stack.iter().map(|(caller, site)| format!(" @ {}:{site}", Guid::of(caller))).collect();
        self.line(format_args!(
            ".pseudoprobe {} {index} {kind} {attributes}{frames} {symbol}",
            Guid::of(&function)
        ));
        let kind = ["block", "indirect-call", "direct-call"][kind];
        let frames: Vec<_> =
            stack.iter().map(|(caller, site)| format!("{caller}:{site}")).collect();
        json!({
            "index": index, "offset": offset, "type": kind, "discriminator": discriminator,
            "reserved": reserved, "function": function, "inlined-at": frames,
        })
    }

    fn descriptor(&mut self, name: &str, hash: u64) {
        self.line(format_args!(
            ".section .pseudo_probe_desc,\"GR\",%progbits,.pseudo_probe_desc_{name},comdat"
        ));
        self.line(format_args!(
            ".8byte {}\n.8byte {hash}\n.uleb128 {}\n.ascii \"{name}\"",
            Guid::of(name),
            name.len()
        ));
    }

    fn fill(&mut self) {
        for (number, name) in INLINED.into_iter().enumerate() {
            let hash = self.rng.u64(..);
            self.descriptor(name, hash);
            self.items.push(json!({"kind": "descriptor", "name": name, "cfg-hash": hash}));
            for _ in 0..self.rng.u8(1..3) {
                let name =
                    format!("f{number}_{}{}", self.items.len(), "x".repeat(self.rng.usize(..150)));
                let own = format!(".text.{name}");
                match self.rng.u8(..7) {
                    0 => self.function(&name, &name, &own, None),
                    1 => self.function(&name, &name, ".text", None),
                    2 => self.function(&name, &name, ".text.both", Some(("pair", true))),
                    3 => self.function(&name, &name, &own, Some((&name, false))),
                    4 => self.function(&format!("{name}.llvm.42"), &name, &own, None),
                    split => {
                        self.function(&name, &name, &own, Some((&name, true)));
                        if split == 5 {
                            self.function(
                                &format!("{name}.cold"),
                                &name,
                                &format!(".text.split.{name}"),
                                Some((&name, true)),
                            );
                        }
                    }
                }
            }
        }
        for (name, hash) in std::mem::take(&mut self.described) {
            self.descriptor(&name, hash);
        }
        self.line(format_args!(".section .note.GNU-stack,\"\",%progbits"));
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn random_specs_match_llvm_mc() {
    let sandbox = Sandbox::new();
    for (seed, (target, relocation, flags)) in (0..120).zip(TARGETS.into_iter().cycle()) {
        let (items, described) = Default::default();
        let assembly = ".text\n.p2align 2\n".to_owned();
        let inlines = !target.starts_with("arm");
        let mut program =
            Program { rng: Rng::with_seed(seed), relocation, inlines, items, assembly, described };
        program.fill();
        sandbox.write("case.s", &program.assembly);
        sandbox.write(
            "case.json",
            json!({"target": target, "e-flags": flags, "item": program.items}).to_string(),
        );
        sandbox.run(&format!("llvm-mc -triple={target}-linux-gnu -filetype=obj case.s -o llvm.o"));
        sandbox.run("probelf emit case.json -o ours.o");

        let context = format!("seed {seed}, {target}");
        assert_eq!(
            sandbox.run("llvm-readelf -g llvm.o"),
            sandbox.run("llvm-readelf -g ours.o"),
            "{context}"
        );
        // Only an assembler knows that this code is data, and marks it with `$d`.
        let meaning = |name| {
            let snapshot = snapshot::of(&sandbox.read(name), Identify::ByIndex);
            snapshot.lines().filter(|line| !line.starts_with("`$")).collect::<Vec<_>>().join("\n")
        };
        similar_asserts::assert_eq!(meaning("llvm.o"), meaning("ours.o"), "{context}");
    }
}
