//! Unwind tables of a front end that are more than a plain list of entries.

use gimli::SectionId;
use gimli::write::{EhFrame, EndianVec, FrameDescriptionEntry, FrameTable, RelocationTarget};
use probelf::cranelift::codegen::isa::unwind::UnwindInfo;
use probelf::cranelift::module::{DataDescription, FuncId, Linkage, Module};
use probelf::cranelift::{ObjectModule, function_address};
use probelf::dwarf::{PC_RELATIVE, gimli};

use crate::debug_product::{Constants, symbol_address};
use crate::formats::{declare_simple, define_simple, isa_for, link_elsewhere};
use crate::harness::*;
use crate::support::{Sandbox, assert_contains};

const LINUX: &str = "x86_64-unknown-linux-gnu";

/// A module with unwind entries for the function `own`, and for the comdat function `shared`.
fn unit(triple: &str, own: &str) -> (ObjectModule, [FuncId; 2]) {
    let mut settings = builder(isa_for(triple), own);
    settings.unwind_info(true);
    let mut module = ObjectModule::new(settings);
    let ids = [(own, Linkage::Export), ("shared", Linkage::Hidden)]
        .map(|(name, linkage)| declare_simple(&mut module, name, linkage));
    module.set_function_comdat(ids[1], "shared").unwrap();
    define_simple(&mut module, ids[0], Some(ids[1]), 0);
    define_simple(&mut module, ids[1], None, 0);
    (module, ids)
}

/// A table with an entry for `function` alone.
fn table(
    module: &ObjectModule,
    function: FuncId,
    encoding: gimli::DwEhPe,
    personality: Option<FuncId>,
) -> FrameTable {
    let mut common = module.isa().create_systemv_cie().unwrap();
    common.fde_address_encoding = encoding;
    common.personality = personality.map(|id| (PC_RELATIVE, function_address(id, 0)));
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    table.add_fde(common, FrameDescriptionEntry::new(function_address(function, 0), 4));
    table
}

#[track_caller]
fn assert_one_entry_each(sandbox: &Sandbox, case: &str) -> String {
    let entries = sandbox.run("llvm-dwarfdump --eh-frame program");
    for name in ["main", "other", "shared"] {
        let start = format!("pc={:08x}...", symbol_address(sandbox, "program", name).unwrap());
        assert_eq!(entries.matches(&start).count(), 1, "{case}: {name} in {entries}");
    }
    entries
}

#[test]
#[ignore = "needs clang and four linkers; run `cargo xtask test`"]
fn a_personality_function_keeps_its_own_entry() {
    let sandbox = Sandbox::new();
    for own in ["main", "other"] {
        let (module, [caller, shared]) = unit(LINUX, own);
        let table = table(&module, caller, PC_RELATIVE, Some(shared));
        let mut product = module.finish();
        product.add_frame_table(&table).unwrap();
        sandbox.write(format!("{own}.o"), product.emit().unwrap());
    }
    for linker in LINKERS {
        link_with(&sandbox, linker, "clang", "main.o other.o");
        let entries = assert_one_entry_each(&sandbox, linker);
        let shared = symbol_address(&sandbox, "program", "shared").unwrap();
        let mut personalities = entries.lines().filter(|it| it.contains("Personality")).peekable();
        assert!(personalities.peek().is_some(), "{linker}: {entries}");
        personalities.for_each(|line| assert_contains(line, &format!("{shared:016x}")));
    }
}

#[test]
#[ignore = "needs llvm-readobj; run `cargo xtask test`"]
fn on_coff_a_comdat_personality_function_is_any_copy() {
    let (module, [caller, shared]) = unit("x86_64-pc-windows-gnu", "main");
    let table = table(&module, caller, PC_RELATIVE, Some(shared));
    let mut product = module.finish();
    product.add_frame_table(&table).unwrap();
    let sandbox = Sandbox::new();
    sandbox.write("main.o", product.emit().unwrap());
    let listed = sandbox.run("llvm-readobj --relocations main.o");
    assert_contains(listed.split_once(".eh_frame").unwrap().1, "IMAGE_REL_AMD64_REL32 shared");
}

/// The bytes of `table` with a terminator, and their relocations.
fn terminated(table: &FrameTable) -> (Vec<u8>, Vec<gimli::write::Relocation>) {
    let mut written = EhFrame(Constants(EndianVec::new(gimli::LittleEndian), Vec::new()));
    table.write_eh_frame(&mut written).unwrap();
    let Constants(bytes, relocations) = written.0;
    ([bytes.slice(), &[0; 4]].concat(), relocations)
}

#[test]
#[ignore = "needs clang and four linkers; run `cargo xtask test`"]
fn a_terminator_does_not_hide_the_modules_entries() {
    for triple in [LINUX, "x86_64-apple-darwin", "aarch64-apple-darwin"] {
        let sandbox = Sandbox::new();
        for own in ["main", "other"] {
            let (module, [caller, _]) = unit(triple, own);
            let (bytes, relocations) = terminated(&table(&module, caller, PC_RELATIVE, None));
            let mut product = module.finish();
            product.add_debug_section(SectionId::EhFrame, bytes).unwrap();
            for relocation in relocations {
                product.add_debug_relocation(SectionId::EhFrame, relocation).unwrap();
            }
            sandbox.write(format!("{own}.o"), product.emit().unwrap());
        }
        if triple != LINUX {
            link_elsewhere(&sandbox, triple, "main.o other.o");
            assert_one_entry_each(&sandbox, triple);
            continue;
        }
        for linker in LINKERS {
            link_with(&sandbox, linker, "clang", "main.o other.o");
            assert_one_entry_each(&sandbox, linker);
        }
    }
}

#[test]
#[ignore = "needs clang and four linkers; run `cargo xtask test`"]
fn a_table_can_be_a_data_object() {
    let sandbox = Sandbox::new();
    for own in ["main", "other"] {
        let (mut module, [caller, _]) = unit(LINUX, own);
        let (bytes, relocations) =
            terminated(&table(&module, caller, gimli::DW_EH_PE_absptr, None));
        let mut contents = DataDescription::new();
        contents.define(bytes.into());
        contents.set_align(8);
        set_section(&mut contents, ".eh_frame");
        let function = module.declare_func_in_data(caller, &mut contents);
        assert_eq!(relocations[0].target, RelocationTarget::Symbol(caller.as_u32() as usize));
        contents.write_function_addr(relocations[0].offset as u32, function);
        let data = module.declare_anonymous_data(false, false).unwrap();
        module.define_data(data, &contents).unwrap();
        sandbox.write(format!("{own}.o"), module.finish().emit().unwrap());
    }
    // mold refuses any symbol in that section, and a data object has one.
    for linker in LINKERS.into_iter().filter(|&linker| linker != "mold") {
        link_with(&sandbox, linker, "clang", "-no-pie main.o other.o");
        assert_one_entry_each(&sandbox, linker);
    }
}

const PERSONALITIES: &str = r#"
#include <cstdio>
#include <unwind.h>
#define PERSONALITY(unit) _Unwind_Reason_Code unit##_personality(int, _Unwind_Action actions) { \
    if (actions & _UA_SEARCH_PHASE) std::puts(#unit); return _URC_CONTINUE_UNWIND; }
extern "C" { int one(), two(); int fail() { throw 1; } PERSONALITY(one) PERSONALITY(two) }
int main() { for (auto unit : (int (*[])()){one, two}) try { unit(); } catch (int) {} }
"#;

#[test]
#[ignore = "needs clang and four linkers; run `cargo xtask test`"]
fn each_unit_keeps_its_personality_through_a_partial_link() {
    let sandbox = Sandbox::new();
    for unit in ["one", "two"] {
        let mut module = host_module(unit);
        let function = declare_simple(&mut module, unit, Linkage::Export);
        let [fail, personality] = ["fail", &format!("{unit}_personality")]
            .map(|name| declare_simple(&mut module, name, Linkage::Import));
        define_simple(&mut module, function, Some(fail), 0);
        let mut table = DataDescription::new();
        table.define([0xff, 0xff, 1, 0].into());
        module.define_exception_table(function, personality, &table).unwrap();
        sandbox.write(format!("{unit}.o"), module.finish().emit().unwrap());
    }
    sandbox.write("main.cpp", PERSONALITIES);
    sandbox.run("clang++ -w -c main.cpp");
    for first in ["lld", "bfd", "gold"] {
        sandbox.run(&format!("ld.{first} -r one.o two.o -o {first}.o"));
    }
    for linker in LINKERS {
        for objects in ["one.o two.o", "lld.o", "bfd.o", "gold.o"] {
            link_with(&sandbox, linker, "clang++", &format!("-Wl,--gc-sections main.o {objects}"));
            assert_eq!(run(&sandbox, HOST), "one\ntwo\n", "{linker}, {objects}");
        }
    }
}

#[test]
#[ignore = "needs lld; run `cargo xtask test`"]
fn the_entries_of_a_plain_mach_o_object_link() {
    for triple in ["x86_64-apple-darwin", "aarch64-apple-darwin"] {
        let mut settings = builder(isa_for(triple), "unit");
        settings.unwind_info(true);
        let mut module = ObjectModule::new(settings);
        let ids =
            ["main", "other", "shared"].map(|it| declare_simple(&mut module, it, Linkage::Export));
        ids.into_iter().for_each(|id| define_simple(&mut module, id, Some(ids[2]), 0));
        let sandbox = Sandbox::new();
        sandbox.write("unit.o", module.finish().emit().unwrap());
        link_elsewhere(&sandbox, triple, "unit.o");
        assert_one_entry_each(&sandbox, triple);
    }
}

#[test]
#[ignore = "needs LLVM; run `cargo xtask test`"]
fn on_riscv_the_callers_frame_pointer_is_saved_once_in_any_table() {
    let function = "function %f() tail {
        sig0 = () tail
        fn0 = colocated u0:0 sig0
    block0: try_call fn0(), sig0, block1, [default: block1]
    block1: return
    }";
    for is_front_ends in [false, true] {
        let mut module = ObjectModule::new(builder(isa("riscv64", &[]), "unit"));
        let id = declare(&mut module, Linkage::Export, &parse(function));
        let context = define(&mut module, id, parse(function));
        let info = context.compiled_code().unwrap().create_unwind_info(module.isa()).unwrap();
        let Some(UnwindInfo::SystemV(info)) = info else { panic!("{info:?}") };
        let mut table = FrameTable::default();
        let mut common = module.isa().create_systemv_cie().unwrap();
        common.fde_address_encoding = PC_RELATIVE;
        let common = table.add_cie(common);
        table.add_fde(common, info.to_fde(function_address(id, 0)));
        let mut product = module.finish();
        if is_front_ends {
            product.add_frame_table(&table).unwrap();
        }
        let sandbox = Sandbox::new();
        sandbox.write("unit.o", product.emit().unwrap());
        let entries = sandbox.run("llvm-dwarfdump --eh-frame unit.o");
        let last_row = entries.lines().rfind(|line| line.contains("CFA=")).unwrap();
        ["X8=[CFA-16]", "X9=[CFA-", "X27=[CFA-"]
            .iter()
            .for_each(|it| assert_contains(last_row, it));
    }
}
