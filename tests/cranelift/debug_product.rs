//! A front end's own debug info and unwind entries, added to the product in each file format.

use gimli::SectionId;
use gimli::write::{
    AttributeValue, DwarfUnit, Expression, FrameTable, Relocation, RelocationTarget,
};
use probelf::cranelift::codegen::isa::unwind::UnwindInfo;
use probelf::cranelift::module::{DataDescription, DataId, FuncId, FuncOrDataId, Linkage, Module};
use probelf::cranelift::{ObjectModule, ObjectProduct, data_address, function_address};
use probelf::dwarf::{PC_RELATIVE, gimli};

use crate::formats::{link_elsewhere, module_for};
use crate::harness::*;
use crate::support::{Sandbox, assert_contains};

/// A module with the comdat function `shared`, the function `own`, and a variable.
struct Unit {
    module: ObjectModule,
    functions: Vec<(FuncId, Option<UnwindInfo>)>,
    variable: DataId,
}

impl Unit {
    fn new(mut module: ObjectModule, own: &str) -> Self {
        let mut contents = DataDescription::new();
        contents.define([1, 2, 3, 4].into());
        let [_, variable] = ["before", "variable"].map(|name| {
            let id = module
                .declare_data(&format!("{own}_{name}"), Linkage::Export, true, false)
                .unwrap();
            module.define_data(id, &contents).unwrap();
            id
        });
        let mut functions = Vec::new();
        for name in [own, "shared"] {
            let mut body = parse(&format!(
                "function %{name}() -> i32 {{ block0: v0 = iconst.i32 0 \n return v0 }}"
            ));
            body.signature.call_conv = module.isa().default_call_conv();
            let id = declare(&mut module, Linkage::Export, &body);
            if name == "shared" {
                module.set_function_comdat(id, name).unwrap();
            }
            let context = define(&mut module, id, body);
            functions.push((
                id,
                context.compiled_code().unwrap().create_unwind_info(module.isa()).unwrap(),
            ));
        }
        Self { module, functions, variable }
    }

    /// Entries for the first `count` functions.
    fn frames(&self, count: usize) -> FrameTable {
        let mut common = self.module.isa().create_systemv_cie().unwrap();
        common.fde_address_encoding = PC_RELATIVE;
        let mut table = FrameTable::default();
        let common = table.add_cie(common);
        for (id, info) in &self.functions[..count] {
            let Some(UnwindInfo::SystemV(info)) = info else { panic!("no unwind info") };
            table.add_fde(common, info.to_fde(function_address(*id, 0)));
        }
        table
    }

    fn describe(&self, own: &str) -> DwarfUnit {
        let mut info = DwarfUnit::new(gimli::Encoding {
            format: gimli::Format::Dwarf32,
            version: 4,
            address_size: 8,
        });
        let root = info.unit.root();
        info.unit.get_mut(root).set(gimli::DW_AT_name, AttributeValue::String(b"unit.c".into()));
        let mut location = Expression::new();
        location.op_addr(data_address(self.variable, 0));
        let start = |position: usize| {
            AttributeValue::Address(function_address(self.functions[position].0, 0))
        };
        for (tag, name, attribute, value) in [
            (gimli::DW_TAG_subprogram, "code", gimli::DW_AT_low_pc, start(0)),
            (gimli::DW_TAG_subprogram, "shared", gimli::DW_AT_low_pc, start(1)),
            (
                gimli::DW_TAG_variable,
                "variable",
                gimli::DW_AT_location,
                AttributeValue::Exprloc(location),
            ),
        ] {
            let entry = info.unit.add(info.unit.root(), tag);
            let name = AttributeValue::StringRef(info.strings.add(format!("{own}_{name}")));
            info.unit.get_mut(entry).set(gimli::DW_AT_name, name);
            if tag == gimli::DW_TAG_subprogram {
                info.unit.get_mut(entry).set(gimli::DW_AT_high_pc, AttributeValue::Udata(1));
            }
            info.unit.get_mut(entry).set(attribute, value);
        }
        info
    }
}

/// The address that the entry called `name` has in the debug info of `file`.
fn described_address(sandbox: &Sandbox, file: &str, name: &str) -> Option<u64> {
    let entry = sandbox.run(&format!("llvm-dwarfdump --name={name} {file}"));
    let line = entry
        .lines()
        .find(|line| line.contains("DW_AT_low_pc") || line.contains("DW_AT_location"))?;
    let digits = line.split_once("0x")?.1.split_once(')')?.0.to_owned();
    u64::from_str_radix(&digits, 16).ok()
}

pub fn symbol_address(sandbox: &Sandbox, file: &str, name: &str) -> Option<u64> {
    let symbols = sandbox.run(&format!("llvm-nm {file}"));
    let line = symbols.lines().find(|line| {
        line.split(' ').next_back().is_some_and(|it| it.trim_start_matches('_') == name)
    })?;
    Some(u64::from_str_radix(line.split(' ').next()?, 16).unwrap())
}

#[test]
#[ignore = "needs lld and llvm-dwarfdump; run `cargo xtask test`"]
fn debug_info_has_the_addresses_of_the_symbols_in_every_format() {
    let linux = ARCHITECTURES.map(|it| format!("{it}-unknown-linux-gnu"));
    let others =
        ["x86_64-pc-windows-gnu", "x86_64-apple-darwin", "aarch64-apple-darwin"].map(String::from);
    for triple in linux.iter().chain(&others) {
        let sandbox = Sandbox::new();
        for own in ["main", "other"] {
            let unit = Unit::new(module_for(triple), own);
            let mut info = unit.describe(own);
            let mut product = unit.module.finish();
            product.add_dwarf(&mut info).unwrap();
            sandbox.write(format!("{own}.o"), product.emit().unwrap());
        }
        link_elsewhere(&sandbox, triple, "main.o other.o");
        // Apple's linker leaves the debug info in the objects, for another tool to gather.
        let file = if triple.contains("apple") { "gathered" } else { "program" };
        if file == "gathered" {
            sandbox.run("dsymutil --flat program -o gathered");
        }
        let address_of = |symbol| symbol_address(&sandbox, "program", symbol).unwrap();
        for (entry, symbol) in [
            ("main_code", "main"),
            ("main_shared", "shared"),
            ("other_code", "other"),
            ("other_variable", "other_variable"),
        ] {
            assert_eq!(
                described_address(&sandbox, file, entry),
                Some(address_of(symbol)),
                "{triple}: {entry}"
            );
        }
        assert_ne!(
            described_address(&sandbox, file, "other_shared"),
            Some(address_of("shared")),
            "{triple}"
        );
    }
}

#[test]
#[ignore = "needs clang and four linkers; run `cargo xtask test`"]
fn a_function_has_one_unwind_entry_whoever_makes_it() {
    type AddFrames = fn(&mut ObjectProduct, &FrameTable, &[FuncId]);
    let through_the_product: AddFrames =
        |product, table, _| product.add_frame_table(table).unwrap();
    // As a front end does that writes the section itself.
    let as_raw_section: AddFrames = |product, table, ids| {
        let mut written = gimli::write::EhFrame(Constants(
            gimli::write::EndianVec::new(gimli::LittleEndian),
            Vec::new(),
        ));
        table.write_eh_frame(&mut written).unwrap();
        let mut section = probelf::Section::new(".eh_frame");
        section.align(8).bytes(written.0.0.slice());
        for (relocation, &id) in written.0.1.iter().zip(ids) {
            let (text, offset) = product.section_and_offset(FuncOrDataId::Func(id)).unwrap();
            let kind = probelf::RelocationType::X86_64_PC32;
            section.relocation(probelf::Relocation::new(
                relocation.offset as u32,
                kind,
                text,
                offset as i64,
            ));
        }
        product.object_mut().add_section(&section).unwrap();
    };
    for (add_frames, covered) in [
        (through_the_product, 2),
        (through_the_product, 1),
        (as_raw_section, 2),
        (as_raw_section, 1),
    ] {
        let sandbox = Sandbox::new();
        for own in ["main", "other"] {
            let unit = Unit::new(host_module(own), own);
            let (table, ids) =
                (unit.frames(covered), Vec::from_iter(unit.functions.iter().map(|it| it.0)));
            let mut product = unit.module.finish();
            add_frames(&mut product, &table, &ids);
            sandbox.write(format!("{own}.o"), product.emit().unwrap());
        }
        assert_eq!(sandbox.run("llvm-dwarfdump --eh-frame main.o").matches(" FDE ").count(), 2);
        for linker in LINKERS {
            link_with(&sandbox, linker, "clang", "main.o other.o");
            sandbox.run("./program");
            let entries = sandbox.run("llvm-dwarfdump --eh-frame program");
            for name in ["main", "other", "shared"] {
                let start =
                    format!("pc={:08x}...", symbol_address(&sandbox, "program", name).unwrap());
                assert_eq!(
                    entries.matches(&start).count(),
                    1,
                    "{linker}, {covered} covered: {name}"
                );
            }
        }
    }
}

/// A writer for gimli that leaves the relocations to its user.
pub struct Constants(pub gimli::write::EndianVec<gimli::LittleEndian>, pub Vec<Relocation>);

impl gimli::write::RelocateWriter for Constants {
    type Writer = gimli::write::EndianVec<gimli::LittleEndian>;

    fn writer(&self) -> &Self::Writer {
        &self.0
    }

    fn writer_mut(&mut self) -> &mut Self::Writer {
        &mut self.0
    }

    fn relocate(&mut self, relocation: Relocation) {
        self.1.push(relocation);
    }
}

#[test]
#[ignore = "needs lld and llvm-dwarfdump; run `cargo xtask test`"]
fn unwind_entries_reach_their_functions_on_mach_o() {
    for triple in ["x86_64-apple-darwin", "aarch64-apple-darwin"] {
        let sandbox = Sandbox::new();
        for own in ["main", "other"] {
            let unit = Unit::new(module_for(triple), own);
            let table = unit.frames(2);
            let mut product = unit.module.finish();
            product.add_frame_table(&table).unwrap();
            sandbox.write(format!("{own}.o"), product.emit().unwrap());
        }
        link_elsewhere(&sandbox, triple, "main.o other.o");
        let entries = sandbox.run("llvm-dwarfdump --eh-frame program");
        for name in ["main", "other", "shared"] {
            let start = format!("pc={:08x}...", symbol_address(&sandbox, "program", name).unwrap());
            assert_eq!(entries.matches(&start).count(), 1, "{triple}: {name} in {entries}");
        }
    }
}

#[test]
#[ignore = "needs llvm-readobj; run `cargo xtask test`"]
fn relocations_can_be_added_later_and_refer_to_later_sections() {
    for (triple, expected) in [
        (
            "x86_64-unknown-linux-gnu",
            &["0x0 R_X86_64_32 .debug_str 0x2", "0x4 R_X86_64_64 .text.main 0x1"][..],
        ),
        (
            "x86_64-pc-windows-msvc",
            &["0x0 IMAGE_REL_AMD64_SECREL .debug_str", "0x4 IMAGE_REL_AMD64_ADDR64 .text"],
        ),
        ("x86_64-apple-darwin", &["Section __debug_info", "0x4 0 3"]),
    ] {
        let unit = Unit::new(module_for(triple), "main");
        let code = RelocationTarget::Symbol(unit.functions[0].0.as_u32() as usize);
        let mut product = unit.module.finish();
        let at =
            |offset, size, target, addend| Relocation { offset, size, target, addend, eh_pe: None };
        let refusal =
            product.add_debug_relocation(SectionId::DebugInfo, at(0, 4, code, 0)).unwrap_err();
        assert_contains(&refusal.to_string(), "section `.debug_info`: it has not been added");

        product.add_debug_section(SectionId::DebugInfo, vec![0; 12]).unwrap();
        for relocation in
            [at(0, 4, RelocationTarget::Section(SectionId::DebugStr), 2), at(4, 8, code, 1)]
        {
            product.add_debug_relocation(SectionId::DebugInfo, relocation).unwrap();
        }
        product.add_debug_section(SectionId::DebugStr, b"a\0b\0".to_vec()).unwrap();
        for (relocation, cause) in [
            (at(8, 8, code, 0), "reaches outside its 12 bytes"),
            (at(0, 3, code, 0), "has 3 bytes; use 4 or 8"),
            (at(0, 8, RelocationTarget::Symbol(99), 0), "funcid99"),
        ] {
            assert_contains(
                &product
                    .add_debug_relocation(SectionId::DebugInfo, relocation)
                    .unwrap_err()
                    .to_string(),
                cause,
            );
        }
        assert_contains(
            &product.add_debug_section(SectionId::DebugStr, vec![0]).unwrap_err().to_string(),
            "added already",
        );

        let sandbox = Sandbox::new();
        sandbox.write("main.o", product.emit().unwrap());
        let listed = sandbox.run("llvm-readobj --relocations main.o");
        expected.iter().for_each(|line| assert_contains(&listed, line));
    }
}

#[test]
fn the_object_itself_is_written_with_the_module_s_unwind_entries() {
    let mut product = Unit::new(host_module("main"), "main").module.finish();
    let (bytes, mut streamed) = (product.object_mut().to_bytes().unwrap(), Vec::new());
    product.object_mut().write(&mut streamed).unwrap();
    assert!(memchr::memmem::find(&bytes, b".eh_frame").is_some());
    assert_eq!([&bytes, &streamed], [&product.emit().unwrap(); 2]);
}

#[test]
fn data_has_a_section_an_offset_and_a_size() {
    let mut settings = builder(isa(HOST, &[]), "main");
    settings.per_data_object_section(false);
    let unit = Unit::new(ObjectModule::new(settings), "main");
    let product = unit.module.finish();
    let section = probelf::SectionRef::of(product.data_symbol(unit.variable).unwrap());
    assert_eq!(
        product.section_and_offset(FuncOrDataId::Data(unit.variable)).unwrap(),
        (section, 4)
    );
    assert_eq!(product.data_size(unit.variable).unwrap(), 4);
}
