//! Thread-local variables in debug info.

use gimli::SectionId;
use gimli::write::{Address, AttributeValue, DwarfUnit, Expression, Relocation, RelocationTarget};
use probelf::cranelift::module::{DataDescription, DataId, Linkage, Module};
use probelf::cranelift::{ObjectModule, data_address};
use probelf::dwarf::{self, SourceLines, SourceUnit, gimli};
use probelf::{Binding, Data, DataKind, Object, Symbol, Target};

use crate::formats::module_for;
use crate::harness::*;
use crate::support::{Sandbox, assert_contains};

/// Adds a variable of four bytes.
fn add_variable(info: &mut DwarfUnit, name: &str, location: Expression) {
    let unit = &mut info.unit;
    let [kind, entry] =
        [gimli::DW_TAG_base_type, gimli::DW_TAG_variable].map(|tag| unit.add(unit.root(), tag));
    for (entry, attribute, value) in [
        (kind, gimli::DW_AT_name, AttributeValue::String("int".into())),
        (kind, gimli::DW_AT_encoding, AttributeValue::Encoding(gimli::DW_ATE_signed)),
        (kind, gimli::DW_AT_byte_size, AttributeValue::Data1(4)),
        (entry, gimli::DW_AT_name, AttributeValue::String(name.into())),
        (entry, gimli::DW_AT_type, AttributeValue::UnitRef(kind)),
        (entry, gimli::DW_AT_location, AttributeValue::Exprloc(location)),
    ] {
        unit.get_mut(entry).set(attribute, value);
    }
}

fn empty_unit(target: Target) -> DwarfUnit {
    SourceLines::new(target, &SourceUnit::new("unit.c")).unwrap().into_unit()
}

#[test]
#[ignore = "needs LLVM and the linkers; run `cargo xtask test`"]
fn each_linker_fills_in_the_offset() {
    for (name, linkers) in [
        ("x86_64", "ld.lld ld.bfd ld.gold mold"),
        ("i686", "ld.lld ld.gold mold"),
        ("s390x", "ld.lld s390x-linux-gnu-ld.bfd s390x-linux-gnu-ld.gold mold"),
        ("arm", "ld.lld mold"),
        ("armeb", "ld.lld"),
        ("powerpc64le", "ld.lld mold"),
        ("powerpc64", "ld.lld"),
        ("riscv32", "ld.lld"),
        ("riscv64", "ld.lld"),
        ("loongarch64", "ld.lld"),
    ] {
        let (sandbox, target) = (Sandbox::new(), name.parse().unwrap());
        let (mut object, mut info) = (Object::new(target), empty_unit(target));
        let variables = [
            ("first", Binding::Global, DataKind::ThreadLocal),
            ("second", Binding::Local, DataKind::ThreadLocal),
            ("third", Binding::Weak, DataKind::ThreadLocalZeroFilled),
        ];
        for (name, binding, kind) in variables {
            let symbol = object.symbol(name).unwrap();
            let mut data = Data::new(Symbol::new(symbol).binding(binding));
            object.add_data(data.kind(kind).zeros(32)).unwrap();
            add_variable(&mut info, name, dwarf::thread_local_location(dwarf::address(symbol, 4)));
        }
        object.add_dwarf(&mut info).unwrap();
        sandbox.write("unit.o", object.into_bytes().unwrap());
        for linker in linkers.split(' ') {
            sandbox.run(&format!("{linker} --fatal-warnings -shared unit.o -o library"));
            for (at, (variable, ..)) in variables.iter().enumerate() {
                let entry = sandbox.run(&format!("llvm-dwarfdump --name={variable} library"));
                let (size, offset) = (target.pointer_size(), 32 * at + 4);
                let expected = format!("(DW_OP_const{size}u {offset:#x}, DW_OP_form_tls_address)");
                assert!(entry.contains(&expected), "{name}, {linker}: {entry}");
            }
        }
    }
}

fn add_thread_local(module: &mut ObjectModule, name: &str, value: i32) -> DataId {
    let id = module.declare_data(name, Linkage::Local, true, true).unwrap();
    let mut contents = DataDescription::new();
    contents.define(value.to_le_bytes().into());
    module.define_data(id, &contents).unwrap();
    id
}

#[test]
#[ignore = "needs gdb and four linkers; run `cargo xtask test`"]
fn gdb_prints_each_thread_s_value_beside_the_source_lines() {
    let mut module = host_module("unit");
    module.keep_inline_stacks().unwrap();
    let [_, depth] =
        [("before", 1), ("hidden", 7)].map(|it| add_thread_local(&mut module, it.0, it.1));
    let body = "function %set(i32) system_v { gv0 = symbol colocated tls u1:1
        block0(v0: i32): @1 v1 = tls_value.i64 gv0 \n @1 store v0, v1 \n @2 return }";
    add(&mut module, Linkage::Export, body);
    let mut product = module.finish();
    let locate = |_, location: Option<probelf::cranelift::codegen::ir::SourceLoc>| {
        Some(dwarf::Position::new("unit.c", location?.bits(), 0))
    };
    let mut info = product.source_lines(&SourceUnit::new("unit.c"), locate).unwrap();
    add_variable(&mut info, "depth", dwarf::thread_local_location(data_address(depth, 0)));
    product.add_dwarf(&mut info).unwrap();

    let sandbox = Sandbox::new();
    sandbox.write("unit.o", product.emit().unwrap());
    let main = "#include <pthread.h>
        __thread int other = 3; void set(int); void *work(void *it) { set(42); return it; }
        int main(void) { pthread_t it; pthread_create(&it, 0, work, 0); pthread_join(it, 0); }";
    sandbox.write("main.c", main);
    for linker in LINKERS {
        link_with(&sandbox, linker, "clang", "-pthread main.c unit.o");
        let commands = ["break unit.c:2", "run", "print depth", "thread 1", "print depth"];
        let shown =
            sandbox.run_with("gdb -batch -nx program", commands.map(|it| format!("-ex={it}")));
        assert!(shown.contains("$1 = 42") && shown.contains("$2 = 7"), "{linker}: {shown}");
    }
}

#[test]
#[ignore = "needs llvm-readelf; run `cargo xtask test`"]
fn a_relocation_of_the_front_end_s_is_an_offset_or_is_refused() {
    let linux = |architecture| format!("{architecture}-unknown-linux-gnu");
    for (triple, section, size, expected) in [
        (linux("x86_64"), SectionId::DebugInfo, 8, "R_X86_64_DTPOFF64"),
        (linux("x86_64"), SectionId::DebugAddr, 4, "R_X86_64_DTPOFF32"),
        (linux("s390x"), SectionId::DebugInfo, 8, "R_390_TLS_LDO64"),
        (linux("s390x"), SectionId::DebugInfo, 4, "its offset needs 8 bytes, not 4"),
        (linux("x86_64"), SectionId::EhFrame, 8, "thread-local, and so has no address"),
        (linux("aarch64"), SectionId::DebugInfo, 8, "no AArch64 linker puts its offset"),
        ("x86_64-apple-darwin".into(), SectionId::DebugInfo, 8, "is only for ELF"),
    ] {
        let mut module = module_for(&triple);
        let variable = data_address(add_thread_local(&mut module, "depth", 0), 0);
        let Address::Symbol { symbol, addend } = variable else { unreachable!() };
        let mut product = module.finish();
        product.add_debug_section(section, vec![0; 8]).unwrap();
        let target = RelocationTarget::Symbol(symbol);
        let relocation = Relocation { offset: 0, size, target, addend, eh_pe: None };
        let outcome = product.add_debug_relocation(section, relocation).map(|()| {
            let sandbox = Sandbox::new();
            sandbox.write("unit.o", product.emit().unwrap());
            sandbox.run("llvm-readelf -r unit.o")
        });
        assert_contains(&outcome.unwrap_or_else(|error| error.to_string()), expected);
    }
}

#[test]
fn a_thread_local_is_no_ordinary_address() {
    let mut module = host_module("unit");
    let (mut location, mut info) = (Expression::new(), empty_unit(Target::X86_64));
    location.op_addr(data_address(add_thread_local(&mut module, "depth", 0), 0));
    add_variable(&mut info, "depth", location);
    let refusal = module.finish().add_dwarf(&mut info).unwrap_err().to_string();
    assert_contains(&refusal, "`depth`: it is thread-local, and so has no address");
}
