//! Probes after a linker has shortened their code. The linked instructions are the judge of where
//! each probe belongs, and llvm-profgen of how the section reads.

#[path = "../support/relaxable.rs"]
mod relaxable;

use fastrand::Rng;
use object::{Object as _, ObjectSection, ObjectSymbol};
use probelf::probes::Probes;
use probelf::*;
use relaxable::{Piece, Planned, TARGETS, decoded_offsets, is_riscv, random_object};

use crate::decode_profgen::assert_agrees;
use crate::support::{Sandbox, assert_contains, installed_tool};

/// An object with what the random functions refer to, and an entry point that uses `live`.
fn runtime(target: Target, live: &[&Planned]) -> Vec<u8> {
    let mut object = Object::new(target);
    let mut start = Function::new(object.symbol("_start").unwrap());
    start
        .code(&Piece::Plain(1).code(target))
        .label(0, Symbol::new(object.symbol("near").unwrap()).binding(Binding::Global));
    object.add_function(&start).unwrap();
    let far = object.symbol("far").unwrap();
    object.add_symbol(far, Definition::Absolute(0x4000_0000)).unwrap();
    let mut local = Data::new(object.symbol("local").unwrap());
    object.add_data(local.kind(DataKind::ThreadLocal).zeros(4)).unwrap();

    let size = target.pointer_size() as u32;
    let mut table = Data::new(object.symbol("table").unwrap());
    for (slot, planned) in (0..).zip(live) {
        let symbol = object.symbol(&planned.name).unwrap();
        table.relocation(Relocation::new(slot * size, target.pointer_relocation(), symbol, 0));
    }
    object.add_data(table.zeros(live.len() as u64 * u64::from(size)).align(8).retain()).unwrap();
    object.into_bytes().unwrap()
}

/// The address and the code of a function in a linked file, if it is still there.
fn linked_code<'a>(file: &object::File<'a>, name: &str) -> Option<(u64, &'a [u8])> {
    let symbol = file.symbol_by_name(name)?;
    let section = file.section_by_index(symbol.section_index()?).unwrap();
    Some((symbol.address(), section.data_range(symbol.address(), symbol.size()).unwrap().unwrap()))
}

/// Reads linked code, and returns the offset at which each piece now starts and the last one ends.
fn offsets_in(code: &[u8], address: u64, planned: &Planned, target: Target) -> Vec<u64> {
    let mut offsets = vec![0];
    for piece in &planned.pieces {
        let offset = offsets[offsets.len() - 1];
        let (rest, original) = (&code[offset as usize..], piece.code(target));
        // The register and the opcode are at opposite ends of the word on the two machines.
        let mask = if is_riscv(target) { 0xfff } else { 0xfe00_001f };
        let first = |code: &[u8]| u32::from_le_bytes(*code.first_chunk().unwrap()) & mask;
        let size = match *piece {
            Piece::Align(align) => (address + offset).wrapping_neg() % u64::from(align),
            _ if first(rest) == first(&original) => original.len() as u64,
            Piece::Plain(_) => panic!("offset {offset} of {planned:?} has other code"),
            Piece::Vanishing => 0,
            _ if is_riscv(target) && rest[0] & 3 != 3 => 2,
            _ => 4,
        };
        offsets.push(offset + size);
    }
    assert_eq!(offsets[offsets.len() - 1], code.len() as u64, "{planned:?}");
    offsets
}

/// What a series of links has shown.
#[derive(Debug, Default)]
struct Seen {
    probes: usize,
    moved: usize,
    /// Backward deltas that became 0.
    vanished: usize,
    collected: usize,
}

fn assert_on_their_instructions(
    program: &[u8],
    target: Target,
    functions: &[Planned],
    seen: &mut Seen,
) {
    let (file, probes) = (object::File::parse(program).unwrap(), Probes::decode(program).unwrap());
    assert!(probes.summary().discarded.is_empty(), "{:?}", probes.summary());
    for planned in functions {
        let Some((address, code)) = linked_code(&file, &planned.name) else {
            seen.collected += 1;
            continue;
        };
        let before = planned.expected(&planned.offsets(target));
        let after = planned.expected(&offsets_in(code, address, planned, target));
        assert_eq!(decoded_offsets(&probes, &planned.name), after, "{planned:?}");
        seen.probes += after.len();
        seen.moved += before.iter().zip(&after).filter(|pair| pair.0 != pair.1).count();
        let own =
            Vec::from_iter((0..after.len()).filter(|&at| planned.probes[at].stack.is_empty()));
        let has_vanished =
            |it: &&[usize]| before[it[1]].1 < before[it[0]].1 && after[it[1]].1 == after[it[0]].1;
        seen.vanished += own.windows(2).filter(has_vanished).count();
    }
}

/// Writes `a.o`, `b.o` and `main.o`, and returns the functions that a link of them defines. The
/// first two have different copies of each comdat function.
fn write_objects(sandbox: &Sandbox, target: Target, seed: u64) -> Vec<Planned> {
    let (mut functions, mut rng) = (Vec::new(), Rng::with_seed(seed));
    for prefix in ["a", "b"] {
        let (bytes, planned) = random_object(Object::new(target), prefix, &mut rng);
        sandbox.write(format!("{prefix}.o"), bytes);
        functions
            .extend(planned.into_iter().filter(|it| prefix == "a" || it.name.starts_with('b')));
    }
    let live = Vec::from_iter(functions.iter().filter(|_| rng.u8(..4) > 0));
    sandbox.write("main.o", runtime(target, &live));
    functions
}

/// `link` runs the linker with these arguments.
fn random_functions_link(targets: &[Target], link: impl Fn(&Sandbox, Target, &str)) {
    let sandbox = Sandbox::new();
    for &target in targets {
        let mut seen = Seen::default();
        for seed in 0..8 {
            let functions = write_objects(&sandbox, target, seed);
            link(&sandbox, target, "-r a.o main.o -o partial.o");
            for arguments in [
                "main.o a.o b.o",
                "main.o a.o b.o --no-relax",
                "partial.o b.o --emit-relocs",
                "main.o a.o b.o --gc-sections -X",
            ] {
                println!("{target:?} {seed} {arguments}");
                link(&sandbox, target, &format!("{arguments} -o program"));
                assert_on_their_instructions(
                    &sandbox.read("program"),
                    target,
                    &functions,
                    &mut seen,
                );
                if seed < 2 {
                    assert_agrees(&sandbox, "program");
                }
            }
            assert_eq!(sandbox.run("probelf check a.o b.o program"), "");
        }
        println!("{seen:?}");
        assert!(
            seen.moved * 3 > seen.probes && seen.vanished > 10 && seen.collected > 10,
            "{seen:?}"
        );
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn random_functions_under_lld() {
    random_functions_link(&TARGETS, |sandbox, _, arguments| {
        sandbox.run(&format!("ld.lld {arguments}"));
    });
}

#[test]
#[ignore = "needs LLVM 22 and a recent GNU ld for RISC-V; run `cargo xtask test`"]
fn random_functions_under_gnu_ld() {
    let linker = installed_tool("PROBELF_RISCV_LD", "riscv-ld/bin/riscv64-conda-linux-gnu-ld");
    random_functions_link(&[Target::RISCV64, Target::RISCV32], |sandbox, target, arguments| {
        let emulation = format!("-melf{}lriscv", target.pointer_size() * 8);
        let mut command = sandbox.command("env");
        crate::support::succeed(command.arg(&linker).arg(emulation).args(arguments.split(' ')));
    });
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_losing_weak_copy_keeps_its_own_distances() {
    use Piece::*;
    let sandbox = Sandbox::new();
    let copies = [&[Call, Plain(1)][..], &[Plain(30), Call, Plain(1)]]
        .map(|pieces| Planned::new("f", pieces, &[0, pieces.len() - 1]));
    for (planned, file) in copies.iter().zip(["a.o", "b.o"]) {
        let mut object = Object::new(Target::RISCV64);
        let (function, symbol) = (planned.function(&mut object), object.symbol("f").unwrap());
        object.add_function(&function).unwrap();
        object.set_linkage(symbol, Binding::Weak, Visibility::Default).unwrap();
        sandbox.write(file, object.into_bytes().unwrap());
    }
    sandbox.write("main.o", runtime(Target::RISCV64, &[]));
    sandbox.run("ld.lld main.o b.o a.o -o program");
    let program = sandbox.read("program");
    assert_eq!(decoded_offsets(&Probes::decode(&program).unwrap(), "f"), [(1, 0), (2, 124)]);
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_profile_of_relaxed_code_is_llvm_profgen_s() {
    let sandbox = Sandbox::new();
    for target in [Target::RISCV64, Target::LOONGARCH64] {
        let functions = write_objects(&sandbox, target, 1);
        sandbox.run("ld.lld main.o a.o b.o -o program");
        let program = sandbox.read("program");
        let file = object::File::parse(&program[..]).unwrap();
        // Each piece starts a range with a count of its own, so a probe that is off gets another sum.
        let mut ranges = Vec::new();
        for planned in functions.iter().filter(|it| !it.name.ends_with(".cold")) {
            let (address, code) = linked_code(&file, &planned.name).unwrap();
            let (mut offsets, last) =
                (offsets_in(code, address, planned, target), code.len() as u64 - 4);
            offsets.pop();
            offsets.dedup();
            ranges.extend(
                offsets
                    .iter()
                    .map(|at| format!("{:x}-{:x}:{}\n", address + at, address + last, 7 + at)),
            );
        }
        sandbox.write("counts", format!("{}\n{}0\n", ranges.len(), ranges.concat()));
        sandbox.run("probelf profile program counts -o ours");
        sandbox.run("llvm-profgen --binary=program --unsymbolized-profile=counts --use-offset=0 --format=text --output=theirs");
        let [ours, theirs] = ["ours", "theirs"]
            .map(|file| sandbox.run(&format!("llvm-profdata merge --sample --text {file} -o -")));
        assert!(theirs.lines().count() > 100);
        similar_asserts::assert_eq!(ours, theirs);
    }
}

/// The manual names these as unable to link such probes. They must fail, and not mislead.
#[test]
#[ignore = "needs mold and Debian 12's GNU ld for RISC-V; run `cargo xtask test`"]
fn older_linkers_refuse_the_pairs() {
    let sandbox = Sandbox::new();
    write_objects(&sandbox, Target::RISCV64, 0);
    for (linker, version) in [("mold", "mold 1.10"), ("riscv64-linux-gnu-ld", "2.40")] {
        assert_contains(&sandbox.run(&format!("{linker} --version")), version);
        let outcome =
            sandbox.attempt(&format!("{linker} -m elf64lriscv main.o a.o b.o -o program"));
        println!("{linker}: {outcome:?}");
        assert_ne!(outcome.code, Some(0));
    }
}
