//! Probes in code that a linker may shorten, before any link.

#[path = "../support/relaxable.rs"]
mod relaxable;

use fastrand::Rng;
use object::read::elf::ElfFile64;
use object::{Object as _, ObjectSection};
use probelf::check::Checker;
use probelf::lift::Lifted;
use probelf::probes::Probes;
use probelf::spec::{Format, Spec};
use probelf::*;
use relaxable::Piece::*;
use relaxable::{Piece, Planned, TARGETS, decoded_offsets, random_object};

use crate::support::{assert_contains, snapshot};

fn object_with(target: Target, planned: &Planned) -> Vec<u8> {
    let mut object = Object::new(target);
    let function = planned.function(&mut object);
    object.add_function(&function).unwrap();
    object.into_bytes().unwrap()
}

/// The probes of a function after its root's GUID, and the offset among those bytes and the addend
/// of each relocation.
fn encoded(target: Target, pieces: &[Piece], probed: &[usize]) -> (Vec<u8>, Vec<(u64, i64)>) {
    let bytes = object_with(target, &Planned::new("f", pieces, probed));
    let file: ElfFile64 = ElfFile64::parse(&bytes[..]).unwrap();
    let section = file.section_by_name(".pseudo_probe").unwrap();
    let relocations = section.relocations().map(|(offset, it)| (offset - 8, it.addend()));
    (section.data().unwrap()[8..].to_vec(), relocations.collect())
}

fn lifted(object: &[u8]) -> String {
    let (lifted, mut spec) = (Lifted::new(object).unwrap(), Vec::new());
    assert_eq!(lifted.notes(), [""; 0]);
    lifted.write(Format::Toml, &mut spec).unwrap();
    String::from_utf8(spec).unwrap()
}

fn emitted(spec: &str) -> Vec<u8> {
    Spec::new(spec.as_bytes(), Format::Toml).build().unwrap().into_bytes().unwrap()
}

#[test]
fn only_a_delta_across_a_site_is_relocated() {
    let (pieces, probed) = ([Plain(1), Call, Plain(1), Plain(1), Call], [0, 1, 2, 3, 4]);
    let riscv = [5, 0, 1, 0x80, 0, 2, 0x80, 4, 3, 0x80, 8, 4, 0x80, 4, 5, 0x80, 4];
    let pair = vec![(10, 0), (10, 0)];
    assert_eq!(encoded(Target::RISCV64, &pieces, &probed), (riscv.to_vec(), pair.clone()));
    let mut loongarch = riscv.to_vec();
    loongarch[10] = 0;
    assert_eq!(encoded(Target::LOONGARCH64, &pieces, &probed), (loongarch, pair));

    let untouched = object_with(Target::RISCV64, &Planned::new("f", &pieces, &[0, 1]));
    assert!(!untouched.windows(4).any(|it| it == b".L0 "));
    assert!(!untouched.windows(12).any(|it| it == b".rela.pseudo"));
}

#[test]
fn a_field_has_its_signed_width_and_a_backward_delta_its_complement() {
    let (bytes, relocations) = encoded(Target::RISCV64, &[Call, Plain(18)], &[2, 0]);
    assert_eq!(bytes, [2, 0, 1, 0x80, 0xd0, 0, 2, 0x80, 0xb0, 0x7f]);
    assert_eq!(relocations, [(4, 0), (4, 0), (8, 1 << 14), (8, 0)]);
}

#[test]
fn a_backward_delta_that_can_vanish_takes_a_detour_on_risc_v() {
    let (bytes, relocations) = encoded(Target::RISCV64, &[Vanishing, Plain(1)], &[1, 0]);
    assert_eq!(bytes, [3, 0, 1, 0x80, 4, 0, 0xa0, 1, 2, 0x80, 0x7b]);
    assert_eq!(relocations[2..], [(10, 127), (10, 0)]);
    let (bytes, _) = encoded(Target::LOONGARCH64, &[Vanishing, Plain(1)], &[1, 0]);
    assert_eq!(bytes, [2, 0, 1, 0x80, 0, 2, 0x80, 0]);
}

#[test]
fn a_probe_inside_a_site_is_refused_without_a_trace() {
    for (target, piece, offset) in [
        (Target::RISCV64, Align(16), 2),
        (Target::RISCV64, Vanishing, 2),
        (Target::RISCV64, Jump, 4),
        (Target::RISCV32, Call, 4),
        (Target::LOONGARCH64, Align(16), 8),
    ] {
        let mut object = Object::new(target);
        let mut function = Planned::new("f", &[piece, Plain(1)], &[0]).function(&mut object);
        let error = object.add_function(function.probe(Probe::block(2, offset))).unwrap_err();
        assert!(matches!(error.cause(), Cause::ProbeInRelaxedCode { position: 1, .. }), "{error}");
        assert_eq!(object.to_bytes().unwrap(), Object::new(target).to_bytes().unwrap());
    }
}

#[test]
fn a_function_that_fails_late_leaves_no_relocations_for_the_next() {
    let planned = Planned::new("f", &[Call, Plain(1)], &[0, 1]);
    let mut object = Object::new(Target::RISCV64);
    let function = planned.function(&mut object);
    let mut spoiled = function.clone();
    spoiled.attach(Section::new(".rodata").align(3).clone());
    object.add_function(&spoiled).unwrap_err();
    object.add_function(&function).unwrap();
    assert!(object.into_bytes().unwrap() == object_with(Target::RISCV64, &planned));
}

#[test]
fn random_objects_decode_check_and_lift() {
    for (seed, target) in (0..12).zip(TARGETS.into_iter().cycle()) {
        let mut options = Options::default();
        options.probe_naming = [ProbeNaming::Unique, ProbeNaming::Suffixed][seed as usize % 2];
        let object = Object::with_options(target, options);
        let (bytes, functions) = random_object(object, "f", &mut Rng::with_seed(seed));
        let probes = Probes::decode(&bytes).unwrap();
        for planned in &functions {
            let expected = planned.expected(&planned.offsets(target));
            assert_eq!(decoded_offsets(&probes, &planned.name), expected, "{seed} {planned:?}");
        }
        let mut checker = Checker::new();
        checker.add("a.o".as_ref(), &bytes).unwrap();
        assert_eq!(checker.finish(), [], "{seed}");

        let spec = lifted(&bytes);
        assert!(!spec.contains(".L0") && !spec.contains("ULEB"), "{spec}");
        snapshot::assert_lifted(&bytes, &emitted(&spec), &[]);
    }
}

#[test]
fn a_lifted_spec_gives_the_same_bytes() {
    for (seed, target) in (0..6).zip(TARGETS.into_iter().cycle()) {
        // `lift` spells this section out, which moves its name in the string table.
        let mut options = Options::default();
        (options.gnu_stack, options.require_descriptors) = (false, false);
        let (mut object, mut rng) = (Object::with_options(target, options), Rng::with_seed(seed));
        for name in ["f", "g.cold", "h"] {
            let mut function = Planned::random(name, target, &mut rng).function(&mut object);
            object.add_function(function.comdat()).unwrap();
        }
        let bytes = object.into_bytes().unwrap();
        assert!(emitted(&lifted(&bytes)) == bytes, "{seed}");
    }
}

#[test]
fn lifting_adds_no_pairs_that_an_object_lacks() {
    let good = object_with(Target::RISCV64, &Planned::new("f", &[Call, Plain(1)], &[0, 1]));
    let file: ElfFile64 = ElfFile64::parse(&good[..]).unwrap();
    let index = file.section_by_name(".rela.pseudo_probe").unwrap().index().0;
    let headers = file.elf_header().e_shoff.get(file.endian()) as usize;
    let mut without_pairs = good.clone();
    without_pairs[headers + 64 * index + 32] = 0; // `sh_size`
    let lifted = Lifted::new(&without_pairs).unwrap();
    assert_eq!(lifted.notes().len(), 1);
    crate::support::snapshot::assert_lifts(&without_pairs, &lifted);
}

#[test]
fn a_damaged_pair_is_an_error() {
    let good = object_with(Target::RISCV64, &Planned::new("f", &[Call, Plain(1)], &[0, 1]));
    let file: ElfFile64 = ElfFile64::parse(&good[..]).unwrap();
    let start =
        file.section_by_name(".rela.pseudo_probe").unwrap().file_range().unwrap().0 as usize;
    // An entry has 24 bytes: its offset, type, symbol and addend are at 0, 8, 12 and 16.
    for (changes, problem) in [
        (&[(24 + 8, 0)][..], "lacks one of its two relocations"),
        (&[(0, 1)], "lacks one of its two relocations"),
        (&[(12, 0)], "is not between two symbols of one section"),
        (&[(17, 1)], "does not fit in its field"),
        (&[(1, 1), (24 + 1, 1)], "is not on a LEB128 number"),
    ] {
        let mut bad = good.clone();
        changes.iter().for_each(|&(at, byte)| bad[start + at] = byte);
        assert_contains(&Probes::decode(&bad).unwrap_err().to_string(), problem);
        crate::support::snapshot::assert_lifts(&bad, &Lifted::new(&bad).unwrap());
    }
}
