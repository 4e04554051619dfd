//! A module that uses all of `Module` comes out as it does from `cranelift-object`, and runs.

use std::collections::{BTreeMap, BTreeSet};

use object::read::elf::{ElfFile64, FileHeader, SectionHeader};
use object::{Endianness, Object, ObjectSection, ObjectSymbol, RelocationTarget, SectionKind};
use probelf::cranelift::ObjectModule;
use probelf::cranelift::codegen::binemit::Reloc;
use probelf::cranelift::codegen::{Context, ir};
use probelf::cranelift::module::{DataDescription, Linkage, Module, ModuleReloc};
use probelf::probes::Probes;

use crate::harness::*;
use crate::support::Sandbox;

/// What `everything_main.c` prints.
const PRINTED: &str =
    "constructor\nhello\nllo\n11 12 0 14 15 16 0 18 21 22 23 24 25 26 0 | 27 32 | 2\n";

fn bytes(contents: &[u8]) -> DataDescription {
    let mut description = DataDescription::new();
    description.define(contents.into());
    description.set_align(8);
    description
}

fn zeros(size: usize) -> DataDescription {
    let mut description = DataDescription::new();
    description.define_zeroinit(size);
    description
}

fn returning(name: &str, value: u8) -> String {
    format!(
        "function %{name}() -> i64 system_v {{\nblock0:\nv0 = iconst.i64 {value}\nreturn v0\n}}"
    )
}

fn populate(module: &mut impl Module) {
    use Linkage::{Export, Hidden, Import, Local, Preemptible};
    let mut data = |name, linkage, writable, tls, description: Option<DataDescription>| {
        let id = module.declare_data(name, linkage, writable, tls).unwrap();
        description.inspect(|description| module.define_data(id, description).unwrap());
        id
    };
    let greeting = data("greeting", Local, false, false, Some(bytes(b"hello\0")));
    data("exported", Export, true, false, Some(bytes(&[11])));
    data("weak_data", Preemptible, false, false, Some(bytes(&[12])));
    data("zeroed", Hidden, true, false, Some(zeros(100)));
    data("from_c", Import, true, false, None);
    data("per_thread", Export, true, true, Some(bytes(&[15])));
    data("per_thread_from_c", Import, true, true, None);
    data("per_thread_zeroed", Local, true, true, Some(zeros(8)));
    let anonymous = module.declare_anonymous_data(false, false).unwrap();
    module.define_data(anonymous, &bytes(&[18])).unwrap();

    let local = add(module, Local, &returning("local", 21));
    add(module, Hidden, &returning("hidden", 22));
    add(module, Preemptible, &returning("weak", 23));
    let anonymous = module.declare_anonymous_function(&signature("() -> i64 system_v")).unwrap();
    define(module, anonymous, parse(&returning("anonymous", 24)));
    add(module, Local, &returning("exported_late", 27));
    declare(module, Export, &parse(&returning("exported_late", 27)));
    add_as_bytes(module);
    declare(module, Preemptible, &parse(&returning("absent", 0)));
    import(module, "puts", "(i64) system_v");
    import(module, "show", "(i64) system_v");
    let constructor = import(module, "constructor", "() system_v");

    let mut table = bytes(&[0; 16]);
    let (function, text) = (
        module.declare_func_in_data(local, &mut table),
        module.declare_data_in_data(greeting, &mut table),
    );
    table.write_function_addr(0, function);
    table.write_data_addr(8, text, 2);
    let mut init = bytes(&[0; 8]);
    let constructor = module.declare_func_in_data(constructor, &mut init);
    init.write_function_addr(0, constructor);
    let mut kept = bytes(&[32]);
    kept.set_used(true);
    for (name, writable, section, mut description) in [
        ("table", false, None, table),
        ("init", true, Some(".init_array"), init),
        ("kept", false, None, kept),
        ("one_plugin", true, Some("plugins"), bytes(&[1; 8])),
        ("other_plugin", true, Some("plugins"), bytes(&[2; 8])),
        ("constant_setting", false, Some("settings"), bytes(&[3; 8])),
        ("variable_setting", true, Some("settings"), bytes(&[4; 8])),
    ] {
        section.into_iter().for_each(|name| set_section(&mut description, name));
        let id = module.declare_data(name, Export, writable, false).unwrap();
        module.define_data(id, &description).unwrap();
    }
    add(module, Export, include_str!("../programs/cranelift/everything.clif"));
}

/// Adds a function that was compiled elsewhere, and that calls function 0.
fn add_as_bytes(module: &mut impl Module) {
    let function = parse(
        "function %precompiled() -> i64 system_v {
            fn0 = colocated u0:0() -> i64 system_v
        block0:
            v0 = call fn0()
            v1 = iconst.i64 4
            v2 = iadd v0, v1
            return v2
        }",
    );
    let id = declare(module, Linkage::Local, &function);
    let mut context = Context::for_function(function.clone());
    let code = context.compile(module.isa(), &mut Default::default()).unwrap();
    let relocations = code.buffer.relocs().iter();
    let relocations =
        Vec::from_iter(relocations.map(|it| ModuleReloc::from_mach_reloc(it, &function, id)));
    module.define_function_bytes(id, 64, code.code_buffer(), &relocations).unwrap();
}

/// Adds a function, not to be run, with the relocations that compiling does not give.
fn add_rare_relocations(module: &mut impl Module, architecture: &str) {
    let id = module.declare_function("rare", Linkage::Local, &signature("()")).unwrap();
    let kinds = [Reloc::Abs4].into_iter().chain((architecture == HOST).then_some(Reloc::X86PCRel4));
    let relocations = kinds.zip([0, 4]).map(|(kind, offset)| ModuleReloc {
        offset,
        kind,
        name: id.into(),
        addend: 3,
    });
    module.define_function_bytes(id, 4, &[0; 8], &Vec::from_iter(relocations)).unwrap();
}

/// Each symbol's attributes, section flags, bytes and relocations. It adds to `types` those used.
pub fn describe(bytes: &[u8], types: &mut BTreeSet<String>) -> BTreeMap<String, String> {
    let file = ElfFile64::<Endianness>::parse(bytes).unwrap();
    let (header, endian) = (file.elf_header(), file.endian());
    let mut items = BTreeMap::from([("e_flags".into(), format!("{:?}", header.e_flags(endian)))]);
    for symbol in file.symbols().filter(|symbol| symbol.kind() != object::SymbolKind::Section) {
        let (name, start, size) = (symbol.name().unwrap(), symbol.address(), symbol.size());
        let mut text = format!("{:?}, {size} bytes", symbol.flags());
        if let Some(section) = symbol.section_index().map(|at| file.section_by_index(at).unwrap()) {
            let is_zeros = [SectionKind::UninitializedData, SectionKind::UninitializedTls]
                .contains(&section.kind());
            let contents = if is_zeros { None } else { section.data_range(start, size).unwrap() };
            let (flags, align) = (section.elf_section_header().sh_flags(endian), section.align());
            text += &format!(" in {flags:?} aligned {align}: {contents:x?}");
            for (offset, relocation) in section.relocations() {
                let RelocationTarget::Symbol(to) = relocation.target() else { panic!() };
                let to = file.symbol_by_index(to).unwrap().name().unwrap();
                if (start..start + size).contains(&offset) {
                    let kind = format!("{:?} {:?}", file.architecture(), relocation.flags());
                    text += &format!("\n{} {kind} {to} {}", offset - start, relocation.addend());
                    types.insert(kind);
                }
            }
        }
        // `cranelift-object` writes no mapping symbols.
        if name != "$x" {
            items.insert(name.to_owned(), text);
        }
    }
    items
}

/// For how many relocations of position-dependent code an older cranelift-object has no type.
const LACKING: &[(&str, usize)] = &[
    #[cfg(cranelift = "0.130")]
    ("aarch64", 2),
    #[cfg(any(cranelift = "0.130", cranelift = "0.131"))]
    ("riscv64", 1),
];

#[test]
fn symbols_bytes_and_relocations_equal_those_of_cranelift_object() {
    let mut types = BTreeSet::new();
    for architecture in ARCHITECTURES {
        for (is_pic, own_sections) in [("true", true), ("false", false)] {
            if is_pic == "false" && LACKING.iter().any(|it| it.0 == architecture) {
                continue;
            }
            // There cranelift-object ignores `is_pic`, and we do not.
            let is_pic = if architecture == "s390x" { "false" } else { is_pic };
            let isa = isa(architecture, &[("is_pic", is_pic)]);
            let names = probelf::cranelift::module::default_libcall_names();
            let mut theirs =
                cranelift_object::ObjectBuilder::new(isa.clone(), "unit", names).unwrap();
            theirs.per_function_section(own_sections).per_data_object_section(own_sections);
            let mut theirs = cranelift_object::ObjectModule::new(theirs);
            populate(&mut theirs);
            add_rare_relocations(&mut theirs, architecture);

            let mut ours = builder(isa, "unit");
            ours.per_function_section(own_sections).per_data_object_section(own_sections);
            ours.probes(false);
            let mut ours = ObjectModule::new(ours);
            populate(&mut ours);
            add_rare_relocations(&mut ours, architecture);

            let [ours, theirs] = [ours.finish().emit().unwrap(), theirs.finish().emit().unwrap()];
            let [ours, theirs] = [ours, theirs].map(|bytes| describe(&bytes, &mut types));
            similar_asserts::assert_eq!(ours, theirs, "{architecture}, is_pic={is_pic}");
        }
    }
    // All that the module knows: 6 of x86-64, 11 of AArch64, 7 of RISC-V and 6 of s390x.
    assert_eq!(types.len() + LACKING.iter().map(|it| it.1).sum::<usize>(), 30, "{types:#?}");
}

fn everything(architecture: &str, settings: &[(&str, &str)]) -> Sandbox {
    let mut module = ObjectModule::new(builder(isa(architecture, settings), "unit"));
    populate(&mut module);
    let sandbox = Sandbox::new();
    sandbox.copy_program("cranelift/everything_main.c");
    sandbox.write("everything.o", module.finish().emit().unwrap());
    sandbox
}

#[test]
#[ignore = "needs cross compilers and qemu; run `cargo xtask test`"]
fn data_tls_and_libc_calls_run_on_every_architecture() {
    for architecture in ARCHITECTURES {
        for (is_pic, option) in [("true", "-pie"), ("false", "-no-pie")] {
            let sandbox = everything(architecture, &[("is_pic", is_pic)]);
            link(
                &sandbox,
                architecture,
                "gcc",
                &format!("{option} everything_main.c everything.o -lm"),
            );
            assert_eq!(run(&sandbox, architecture), PRINTED, "{architecture} {option}");
        }
    }
}

#[test]
#[ignore = "needs clang and four linkers; run `cargo xtask test`"]
fn every_linker_takes_it_and_keeps_what_is_used() {
    let sandbox = everything(HOST, &[]);
    for linker in LINKERS {
        link_with(
            &sandbox,
            linker,
            "clang",
            "-Wl,--gc-sections everything_main.c everything.o -lm",
        );
        assert_eq!(run(&sandbox, HOST), PRINTED, "{linker}");

        let program = sandbox.read("program");
        let probes = Probes::decode(&program).unwrap();
        let anonymous = probes.iter().filter(|it| it.symbol().starts_with(b"anonymous.3.__uniq."));
        assert_eq!(anonymous.count(), 1, "{linker}");
    }
}

#[test]
fn probes_leave_the_source_locations_alone() {
    let function = parse(
        "function %located(i64) -> i64 system_v {
            fn0 = colocated u0:0(i64) -> i64 system_v
        block0(v0: i64):
        @0010 v1 = imul v0, v0
        @0020 v2 = call fn0(v1)
        @0030 brif v2, block1, block2
        block1:
        @0040 return v0
        block2:
        @0050 return v2
        }",
    );
    fn locations(mut module: impl Module, function: &ir::Function) -> Vec<u32> {
        let id = declare(&mut module, Linkage::Export, function);
        let context = define(&mut module, id, function.clone());
        let locations = context.compiled_code().unwrap().buffer.get_srclocs_sorted();
        #[cfg(not(cranelift = "0.137"))]
        let locations = locations.iter().map(|it| it.loc);
        #[cfg(cranelift = "0.137")]
        let locations = locations.iter().map(|it| it.loc.as_abs());
        locations.filter(|it| !it.is_default()).map(|it| it.bits()).collect()
    }
    let expected = locations(reference_module(isa(HOST, &[]), "unit"), &function);
    assert_eq!(locations(host_module("unit"), &function), expected);
    assert_eq!(expected.len(), 5);
}
