//! What the builder writes, read back with the `object` crate.

use object::elf;
use object::read::elf::{ElfFile32, ElfFile64, FileHeader, SectionHeader};
use object::{
    Endianness, Object as _, ObjectComdat, ObjectSection, ObjectSymbol, SectionFlags::Elf,
};
use probelf::*;

fn parse(bytes: &[u8]) -> ElfFile64<'_, Endianness> {
    ElfFile64::parse(bytes).unwrap()
}

fn section_names(bytes: &[u8]) -> Vec<String> {
    parse(bytes).sections().map(|section| section.name().unwrap().to_owned()).collect()
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

fn probed(object: &mut Object, name: &str) -> Function {
    let mut function = Function::new(object.symbol(name).unwrap());
    function.comdat().code(&[0x90; 8]).cfg_hash(CfgHash(0x10_e852_da94)).probe(Probe::block(1, 0));
    function
}

#[test]
fn probes_and_descriptors_have_the_known_bytes_in_both_orders() {
    for (target, guid, hash) in [
        (Target::X86_64, "acbd18db4cc2f85c", "94da52e810000000"),
        (Target::S390X, "5cf8c24cdb18bdac", "00000010e852da94"),
    ] {
        let mut object = Object::new(target);
        let mut function = probed(&mut object, "foo");
        for (index, offset) in [(3, 4), (4, 4), (2, 5), (4, 5)] {
            function.probe(Probe::block(index, offset));
        }
        object.add_function(&function).unwrap();
        let bytes = object.to_bytes().unwrap();
        let data = |name| hex(parse(&bytes).section_by_name(name).unwrap().data().unwrap());
        assert_eq!(data(".pseudo_probe"), format!("{guid}0500018000038004048000028001048000"));
        assert_eq!(data(".pseudo_probe_desc"), format!("{guid}{hash}03666f6f"));
    }
}

#[test]
fn attached_sections_follow_their_function_into_its_group() {
    let mut object = Object::new(Target::X86_64);
    let absolute = probelf::RelocationType::X86_64_64;
    let (table_id, foo) = (object.declare_section().unwrap(), object.symbol("foo").unwrap());
    let mut table = Section::new(".rodata.foo");
    table.id(table_id).zeros(8).relocation(Relocation::new(0, absolute, SectionRef::of(foo), 4));
    let mut sizes = Section::new(".stack_sizes");
    sizes.link(SectionRef::of(foo)).bytes(&[8]);
    let mut function = probed(&mut object, "foo");
    function.relocation(Relocation::new(0, absolute, table_id, 0)).attach(table).attach(sizes);
    object.add_function(&function).unwrap();

    let bytes = object.to_bytes().unwrap();
    let file = parse(&bytes);
    let members = file.comdats().next().unwrap().sections();
    let members: Vec<_> =
        members.map(|index| file.section_by_index(index).unwrap().name().unwrap()).collect();
    let expected = [
        ".text.foo",
        ".rela.text.foo",
        ".rodata.foo",
        ".rela.rodata.foo",
        ".stack_sizes",
        ".pseudo_probe",
    ];
    assert_eq!(members, expected);
    let link = |name| file.section_by_name(name).unwrap().elf_section_header().link(file.endian());
    let text = file.section_by_name(".text.foo").unwrap().index();
    assert_eq!([link(".stack_sizes"), link(".pseudo_probe")], [text, text]);
}

#[test]
fn each_kind_of_data_gets_its_section() {
    let cases = [
        (DataKind::ReadOnly, ".rodata.x", elf::SHT_PROGBITS, 0x2, 0),
        (DataKind::RelocatedReadOnly, ".data.rel.ro.x", elf::SHT_PROGBITS, 0x3, 0),
        (DataKind::Writable, ".data.x", elf::SHT_PROGBITS, 0x3, 0),
        (DataKind::ZeroFilled, ".bss.x", elf::SHT_NOBITS, 0x3, 0),
        (DataKind::ThreadLocal, ".tdata.x", elf::SHT_PROGBITS, 0x403, 0),
        (DataKind::ThreadLocalZeroFilled, ".tbss.x", elf::SHT_NOBITS, 0x403, 0),
        (DataKind::Constants { size: 8 }, ".rodata.cst8", elf::SHT_PROGBITS, 0x12, 8),
        (DataKind::Strings { char_size: 2 }, ".rodata.str2.2", elf::SHT_PROGBITS, 0x32, 2),
    ];
    for (kind, name, section_type, flags, entry_size) in cases {
        for retain in [false, true] {
            let mut object = Object::new(Target::X86_64);
            let mut data = Data::new(object.symbol("x").unwrap());
            object
                .add_data(if retain { data.retain() } else { &mut data }.kind(kind).zeros(8))
                .unwrap();
            let bytes = object.to_bytes().unwrap();
            let file = parse(&bytes);
            let section = file.section_by_name(name).unwrap();
            let sh_flags =
                elf::SectionFlags(flags | if retain { elf::SHF_GNU_RETAIN.0 } else { 0 });
            assert_eq!(section.flags(), Elf { sh_type: section_type, sh_flags });
            assert_eq!(
                (section.size(), section.elf_section_header().sh_entsize(file.endian())),
                (8, entry_size)
            );
            assert_eq!(file.elf_header().e_ident().os_abi == elf::ELFOSABI_GNU, retain);
            let is_tls = file.symbol_by_name("x").unwrap().elf_symbol().st_type() == elf::STT_TLS;
            assert_eq!(is_tls, name.starts_with(".t"));
        }
    }
}

#[test]
fn every_sort_of_symbol() {
    let mut object = Object::new(Target::X86_64);
    let names = ["f", "label", "alias", "weak", "number", "common", "once", "a.c", "unused"];
    let [f, label, alias, weak, number, common, once, file, _] =
        names.map(|name| Symbol::new(object.symbol(name).unwrap()));
    let twin = object.distinct_symbol("label").unwrap();
    let mut function = Function::new(
        f.kind(SymbolKind::IndirectFunction).visibility(Visibility::Protected).other(0x80),
    );
    object.add_function(function.code(&[0; 4]).label(2, label).label(4, twin)).unwrap();
    object.add_data(Data::new(once.binding(Binding::Unique)).bytes(&[1])).unwrap();
    let original = object.symbol("f").unwrap();
    object.add_symbol(alias.visibility(Visibility::Hidden), Definition::Alias(original)).unwrap();
    object
        .add_symbol(
            weak.binding(Binding::Weak).visibility(Visibility::Internal),
            Definition::Undefined,
        )
        .unwrap();
    object.add_symbol(number, Definition::Absolute(u64::MAX)).unwrap();
    object.add_symbol(common.size(24), Definition::Common { align: 8 }).unwrap();
    object.add_symbol(file.kind(SymbolKind::File), Definition::Absolute(0)).unwrap();

    let bytes = object.to_bytes().unwrap();
    let file = parse(&bytes);
    let endian = file.endian();
    let found = file.symbols().map(|symbol| {
        let raw = symbol.elf_symbol();
        let (section, value) = (raw.st_shndx.get(endian).0, raw.st_value.get(endian));
        (symbol.name().unwrap(), raw.st_info.0, raw.st_other.0, section, value, symbol.size())
    });
    let expected = [
        ("a.c", 0x04, 0, 0xfff1, 0, 0),
        ("label", 0x00, 0, 3, 2, 0),
        ("label", 0x00, 0, 3, 4, 0),
        ("f", 0x1a, 0x83, 3, 0, 4),
        ("alias", 0x1a, 2, 3, 0, 4),
        ("weak", 0x20, 1, 0, 0, 0),
        ("number", 0x10, 0, 0xfff1, u64::MAX, 0),
        ("common", 0x11, 0, 0xfff2, 8, 24),
        ("once", 0xa1, 0, 4, 0, 1),
    ];
    assert_eq!(found.collect::<Vec<_>>(), expected);
    assert_eq!(file.elf_header().e_ident().os_abi, elf::ELFOSABI_GNU);
}

#[test]
fn functions_share_a_section_however_it_is_named() {
    let mut object = Object::new(Target::X86_64);
    let mut add = |name: &str, section: Option<&str>| {
        let mut function = Function::new(object.symbol(name).unwrap());
        section.into_iter().for_each(|section| _ = function.section(section));
        object.add_function(function.code(&[0xc3]).align(4)).unwrap()
    };
    let offsets =
        [add("a", None), add("b", Some(".text.c")), add("d", Some(".text.a")), add("c", None)];
    assert_eq!(offsets, [0, 0, 4, 4]);
    let bytes = object.to_bytes().unwrap();
    assert_eq!(
        section_names(&bytes),
        [".strtab", ".text", ".text.a", ".text.c", ".note.GNU-stack", ".symtab"]
    );
    assert_eq!(
        hex(parse(&bytes).section_by_name(".text.a").unwrap().data().unwrap()),
        "c3ccccccc3"
    );
}

#[test]
fn rel_addends_go_into_the_bytes() {
    for (target, kind, code, addend, expected) in [
        (Target::I686, "R_386_PC32", [1, 0, 0, 0], -4, "fdffffff"),
        (Target::I686, "R_386_16", [0, 0, 7, 7], 0xffff, "ffff0707"),
        (Target::ARM, "R_ARM_CALL", [0, 0, 0, 0xeb], -8, "feffffeb"),
        (Target::ARM, "R_ARM_PREL31", [0, 0, 0, 0], -1, "ffffff7f"),
        ("armeb".parse().unwrap(), "R_ARM_ABS32", [0, 0, 0, 1], 0x100, "00000101"),
    ] {
        let mut object = Object::new(target);
        let f = object.symbol("f").unwrap();
        let relocation = Relocation::new(0, target.relocation(kind).unwrap(), f, addend);
        object.add_function(Function::new(f).code(&code).relocation(relocation)).unwrap();
        let bytes = object.to_bytes().unwrap();
        let file = ElfFile32::<Endianness>::parse(&*bytes).unwrap();
        assert_eq!(
            hex(file.section_by_name(".text.f").unwrap().data().unwrap()),
            expected,
            "{kind}"
        );
        assert!(file.section_by_name(".rel.text.f").is_some());
    }
}

#[test]
fn the_header_can_be_overridden() {
    let mut object = Object::new(Target::RISCV64.with_flags(0x1).with_os_abi(9));
    let function = probed(&mut object, "foo");
    object.add_function(&function).unwrap();
    let bytes = object.to_bytes().unwrap();
    let header = *parse(&bytes).elf_header();
    assert_eq!((header.e_flags(Endianness::Little).0, header.e_ident().os_abi.0), (0x1, 9));
}

#[test]
fn the_same_calls_give_the_same_bytes_on_any_thread_and_by_any_route() {
    let build = |reuse: bool| {
        let mut object = Object::new(Target::AARCH64);
        let mut function = probed(&mut object, "first");
        function.section(".text.shared").retain().attach(Section::new(".extra"));
        object.add_function(&function).unwrap();
        let second = object.symbol("second").unwrap();
        let worker = std::thread::spawn(move || {
            let mut function = if reuse { function } else { Function::new(second) };
            function.reset(second).code(&[0; 4]);
            function
        });
        object.add_function(&worker.join().unwrap()).unwrap();
        object
    };
    let mut streamed = Vec::new();
    build(true).write(&mut streamed).unwrap();
    assert_eq!(streamed, build(false).to_bytes().unwrap());
    assert_eq!(streamed, build(false).into_bytes().unwrap());
}

#[test]
fn a_failing_writer_is_an_error() {
    let error = Object::new(Target::X86_64).write(&mut [0; 100][..]).unwrap_err();
    assert!(matches!(error.cause(), Cause::Io(_)), "{error}");
}

#[test]
fn a_name_never_finds_one_of_its_distinct_symbols() {
    for number in 0..400 {
        let (mut object, name) = (Object::new(Target::X86_64), format!("n{number}"));
        let interned = object.symbol(&name).unwrap();
        for _ in 0..50 {
            object.distinct_symbol(&name).unwrap();
            assert_eq!(object.symbol(&name).unwrap(), interned, "{name}");
        }
    }
}

/// Seeded functions with inlined probes. `finish` has the last word on each before it is added.
fn random_functions(target: Target, count: usize, finish: impl Fn(&mut Function)) -> Object {
    let (mut object, mut random) = (Object::new(target), fastrand::Rng::with_seed(7));
    let mut function = Function::new(object.symbol("unused").unwrap());
    for number in 0..count {
        let name = format!("f{number}_{}", "x".repeat(random.usize(..150)));
        function.reset(object.symbol(&name).unwrap()).code(&[0; 200]).cfg_hash(CfgHash(1));
        // A section that is returned to takes the pieces of the store out of order.
        if count % 2 == 1 && random.bool() {
            function.section(".text");
        }
        for index in 1..random.u32(1..12) {
            let frame = |call_site| Inlinee { function: Guid::of("inlined"), call_site };
            let stack = Vec::from_iter((0..random.usize(..3)).map(|_| frame(random.u32(1..4))));
            function.inlined_probe(Probe::block(index, random.u32(..200)), &stack);
        }
        finish(&mut function);
        object.add_function(&function).unwrap();
    }
    object.add_descriptor("inlined", CfgHash(2)).unwrap();
    object
}

#[test]
fn every_function_gets_its_guid_wherever_a_batch_of_names_ends() {
    for count in 1..50 {
        let object =
            random_functions(Target::X86_64, count, |it| _ = it.probe(Probe::block(99, 0)));
        let bytes = object.to_bytes().unwrap();
        let functions = Vec::from_iter(parse(&bytes).symbols().filter_map(|symbol| {
            let name = symbol.name().unwrap();
            name.starts_with('f').then(|| Guid::of(name))
        }));
        let decoded = probes::Probes::decode(&bytes).unwrap();
        let probed = Vec::from_iter(decoded.iter().map(|probe| probe.function()));
        assert_eq!(functions.len(), count);
        assert!(functions.iter().all(|guid| probed.contains(guid)), "{count}");
        assert!(object.into_bytes().unwrap() == bytes, "{count}");
    }
}

#[test]
fn preparing_a_function_changes_no_byte() {
    let big_endian = "powerpc64-linux-musl".parse().unwrap();
    for target in [Target::X86_64, big_endian] {
        let bytes = |finish: &dyn Fn(&mut Function)| {
            random_functions(target, 40, finish).into_bytes().unwrap()
        };
        let (plain, late) = (bytes(&|_| {}), Probe::block(99, 0));
        assert!(bytes(&|it| _ = it.prepare(Target::X86_64)) == plain);
        assert!(bytes(&|it| _ = it.prepare(big_endian)) == plain);
        assert!(bytes(&|it| _ = it.prepare(target).probe(late)) == bytes(&|it| _ = it.probe(late)));
    }
}

#[test]
fn a_prepared_function_still_needs_the_descriptors_of_its_inlinees() {
    let mut object = Object::new(Target::X86_64);
    let mut function = probed(&mut object, "outer");
    let stack = [Inlinee { function: Guid::of("inner"), call_site: 2 }];
    function.inlined_probe(Probe::block(1, 0), &stack).prepare(Target::X86_64);
    object.add_function(&function).unwrap();
    assert!(object.to_bytes().unwrap_err().to_string().contains("has no descriptor"));
}
