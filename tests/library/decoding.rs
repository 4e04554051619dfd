//! The decoder, on objects that the builder wrote.

use fastrand::Rng;
use probelf::probes::{CallSite, Probes};
use probelf::*;

type Seen = (Vec<u8>, u64, Guid, u32, ProbeKind, u32, bool, Vec<CallSite>);

/// Adds a function with random probes, and returns them as the decoder should see them.
fn add_random_function(object: &mut Object, number: usize, rng: &mut Rng) -> Vec<Seen> {
    let (name, source) = (format!("f{}", number % 5), format!("f{}", rng.usize(..7)));
    let in_text = number < 5 && rng.bool();
    let symbol = Symbol::new(object.distinct_symbol(&name).unwrap()).binding(Binding::Local);
    let mut function = Function::new(symbol);
    function.source(object.symbol(&source).unwrap()).code(&[0; 20_000]);
    if in_text {
        function.section(".text");
    } else if rng.bool() {
        function.comdat();
    }

    let number = |rng: &mut Rng| rng.u32(..) >> rng.choice([0, 20, 30, 30]).unwrap();
    let mut seen = Vec::new();
    for _ in 0..rng.usize(..40) {
        let kind =
            rng.choice([ProbeKind::Block, ProbeKind::DirectCall, ProbeKind::IndirectCall]).unwrap();
        let mut probe =
            Probe::new(kind, number(rng), rng.u32(..=20_000)).with_discriminator(number(rng));
        probe.reserved = rng.bool();
        let depth = rng.choice([0, 0, 1, 1, 2, 3, 60, limits::INLINE_DEPTH]).unwrap();
        let guid = |rng: &mut Rng| Guid(rng.choice([0, 1, 1 << 63, u64::MAX]).unwrap());
        let stack: Vec<_> =
            (0..depth).map(|_| Inlinee { function: guid(rng), call_site: number(rng) }).collect();
        let root = if rng.u8(..5) == 0 { guid(rng) } else { Guid::of(&source) };
        function.rooted_probe(root, probe, &stack);

        let mut path = [root].into_iter().chain(stack.iter().map(|frame| frame.function));
        let context = stack
            .iter()
            .map(|frame| CallSite { caller: path.next().unwrap(), index: frame.call_site })
            .collect();
        let (owner, offset) = (path.next().unwrap(), probe.offset.into());
        seen.push((
            name.clone().into(),
            offset,
            owner,
            probe.index,
            kind,
            probe.discriminator,
            probe.reserved,
            context,
        ));
    }
    let start = object.add_function(&function).unwrap();
    seen.iter_mut().for_each(|probe| probe.1 += start);
    seen
}

#[test]
fn decoding_undoes_encoding() {
    for seed in 0..60 {
        let rng = &mut Rng::with_seed(seed);
        let mut options = Options::default();
        options.require_descriptors = false;
        options.probe_naming = rng.choice([ProbeNaming::Unique, ProbeNaming::Suffixed]).unwrap();
        let target = rng
            .choice([Target::X86_64, Target::I686, Target::S390X, "armeb".parse().unwrap()])
            .unwrap();
        let mut object = Object::with_options(target, options);
        let mut expected: Vec<_> =
            (0..8).flat_map(|number| add_random_function(&mut object, number, rng)).collect();

        let bytes = object.to_bytes().unwrap();
        let probes = Probes::decode(&bytes).unwrap();
        let seen = probes.iter().map(|it| {
            (
                it.symbol().to_vec(),
                it.address(),
                it.function(),
                it.index(),
                it.kind(),
                it.discriminator(),
                it.reserved(),
                it.inline_context(),
            )
        });
        let mut actual: Vec<Seen> = seen.collect();
        assert!(actual.is_sorted_by_key(|probe| probe.1));
        expected.sort();
        actual.sort();
        assert!(actual == expected, "seed {seed}: {:?}", probes.summary());
    }
}

#[test]
fn look_ups() {
    let mut object = Object::new(Target::ARM);
    let (foo, cold, bar) = (
        object.symbol("foo").unwrap(),
        object.symbol("foo.cold").unwrap(),
        object.symbol("bar").unwrap(),
    );
    let mut function = Function::new(foo);
    function.thumb().section(".text").code(&[0; 8]).cfg_hash(CfgHash(5));
    function.probe(Probe::block(1, 0)).probe(Probe::block(2, 4));
    function.probe(Probe::new(ProbeKind::IndirectCall, 7, 4)).probe(Probe::new(
        ProbeKind::DirectCall,
        6,
        4,
    ));
    object.add_function(&function).unwrap();
    object
        .add_function(
            function
                .reset(cold)
                .source(foo)
                .section(".text")
                .code(&[0; 4])
                .probe(Probe::block(3, 0)),
        )
        .unwrap();
    function
        .reset(bar)
        .section(".text")
        .code(&[0; 4])
        .cfg_hash(CfgHash(6))
        .probe(Probe::block(9, 0));
    object.add_function(&function).unwrap();
    let bytes = object.to_bytes().unwrap();

    fn indices<'a>(probes: impl Iterator<Item = probes::DecodedProbe<'a>>) -> Vec<u32> {
        probes.map(|probe| probe.index()).collect()
    }
    let probes = Probes::decode(&bytes).unwrap();
    assert_eq!(indices(probes.at(4)), [2, 7, 6]);
    assert_eq!(indices(probes.at(5)), [0; 0]);
    assert_eq!(indices(probes.in_range(1..12)), [2, 7, 6, 3]);
    assert_eq!(indices(probes.in_range(8..)), [3, 9]);
    assert_eq!(
        [4, 0].map(|address| probes.call_at(address).map(|probe| probe.index())),
        [Some(7), None]
    );
    assert_eq!(
        probes.descriptor(Guid::of("bar")).map(|it| (it.name, it.cfg_hash)),
        Some((&b"bar"[..], CfgHash(6)))
    );
    assert_eq!(probes.descriptor(Guid::of("foo.cold")), None);
    let symbols: Vec<_> =
        probes.symbols().map(|it| (it.name, it.address, it.size, it.probes.len())).collect();
    assert_eq!(symbols, [(&b"foo"[..], 0, 8, 4), (b"foo.cold", 8, 4, 1), (b"bar", 12, 4, 1)]);

    let chosen =
        |name| indices(Probes::decode_functions(&bytes, &[Guid::of(name)]).unwrap().iter());
    assert_eq!(
        [chosen("foo"), chosen("foo.cold"), chosen("bar")],
        [vec![1, 2, 7, 6, 3], vec![3], vec![9]]
    );
}

#[test]
fn malformed_data_is_placed_and_named() {
    let guid = [0x11; 8];
    let node = |rest: &[u8]| [&guid, rest].concat();
    let endless_nesting = node(&[0, 1, 0]).repeat(100_000);
    let cases = [
        (".pseudo_probe", guid[..5].to_vec(), "0x0: the data is cut off in a GUID"),
        (
            ".pseudo_probe",
            node(&[1, 0, 1, 0x80, 0x80]),
            "0xc: the data is cut off in an address delta",
        ),
        (".pseudo_probe.x", node(&[1, 0, 0, 0x20, 1, 2]), "0xc: the data is cut off in a sentinel"),
        (
            ".pseudo_probe",
            node(&[&[0xff; 10][..], &[1, 0]].concat()),
            "0x8: a probe count is an overlong LEB128 number",
        ),
        (
            ".pseudo_probe",
            node(&[0xff, 0xff, 0xff, 0xff, 0x7f, 0]),
            "0x8: a probe count is 34359738367, more than the rest of the section can hold",
        ),
        (
            ".pseudo_probe",
            node(&[0, 2, 0, 0]),
            "0x9: an inlinee count is 2, more than the rest of the section can hold",
        ),
        (
            ".pseudo_probe",
            node(&[1, 0, 0x80, 0x80, 0x80, 0x80, 0x10, 0x80, 0]),
            "0xa: a probe index does not fit in 32 bits",
        ),
        (".pseudo_probe", node(&[1, 0, 1, 0x83, 0]), "0xb: probe type 3 is unknown"),
        (
            ".pseudo_probe",
            endless_nesting,
            "0x2c0a: functions are inlined more than 1024 calls deep",
        ),
        (".pseudo_probe_desc", node(&[0, 0]), "0x8: the data is cut off in a CFG hash"),
        (
            ".pseudo_probe_desc",
            node(&node(&[9, b'f'])),
            "0x10: a name length is 9, more than the rest of the section can hold",
        ),
    ];
    for (name, data, message) in cases {
        let mut object = Object::new(Target::X86_64);
        object.add_section(Section::new(name).bytes(&data)).unwrap();
        let error = Probes::decode(&object.to_bytes().unwrap()).map(drop).unwrap_err();
        assert_eq!(error.to_string(), format!("section [3] `{name}`, offset {message}"));
    }
}

/// A linker leaves such a file when it drops all code that has probes.
#[test]
fn descriptors_are_counted_in_a_file_without_probes() {
    let mut object = Object::new(Target::X86_64);
    object.add_descriptor("foo", CfgHash(1)).unwrap();
    let bytes = object.to_bytes().unwrap();
    let probes = Probes::decode(&bytes).unwrap();
    assert_eq!((probes.summary().probe_bytes, probes.summary().descriptors), (0, 1));
}
