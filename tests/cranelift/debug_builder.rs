//! The gimli bridge of `Object`, and the example backend that uses it.

use gimli::write::{
    Address, AttributeValue, CommonInformationEntry, Dwarf, DwarfUnit, FrameDescriptionEntry,
    FrameTable, LineProgram, Unit,
};
use probelf::dwarf::{
    self, InlinedCall, Position, Row, SourceLines, SourceUnit, Subprogram, gimli,
};
use probelf::{Data, DataKind, Function, Object, Relocation, Target};

use crate::debug_product::symbol_address;
use crate::harness::{LINKERS, cargo, link_with};
use crate::source_lines::frames_at;
use crate::support::{Sandbox, assert_contains, succeed};

const TARGETS: &str = "x86_64 i686 aarch64 aarch64_be arm armeb thumbv7em-none-eabi riscv32 riscv64 \
                       s390x powerpc64 powerpc64le loongarch64";

fn encoding(target: Target) -> gimli::Encoding {
    gimli::Encoding {
        format: gimli::Format::Dwarf32,
        version: 4,
        address_size: target.pointer_size() as u8,
    }
}

/// A unit with one entry, `name`, at `address`.
fn describing(target: Target, name: &str, address: Address) -> Dwarf {
    let mut info = Dwarf::new();
    let mut unit = Unit::new(encoding(target), LineProgram::none());
    let entry = unit.add(unit.root(), gimli::DW_TAG_label);
    unit.get_mut(entry).set(gimli::DW_AT_name, AttributeValue::StringRef(info.strings.add(name)));
    unit.get_mut(entry).set(gimli::DW_AT_low_pc, AttributeValue::Address(address));
    info.units.add(unit);
    info
}

fn frames(target: Target, start: Address) -> FrameTable {
    let mut common = CommonInformationEntry::new(
        gimli::Encoding { version: 1, ..encoding(target) },
        1,
        -4,
        gimli::Register(1),
    );
    common.fde_address_encoding = dwarf::PC_RELATIVE;
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    table.add_fde(common, FrameDescriptionEntry::new(start, 8));
    table
}

#[test]
#[ignore = "needs lld and llvm-dwarfdump; run `cargo xtask test`"]
fn on_every_target_the_addresses_are_those_of_the_copy_that_is_kept() {
    for name in TARGETS.split(' ') {
        let target: Target = name.parse().unwrap();
        let sandbox = Sandbox::new();
        for unit in ["kept", "dropped"] {
            let mut object = Object::new(target);
            let [first, shared] = [unit, "shared"].map(|name| object.symbol(name).unwrap());
            object.add_function(Function::new(first).comdat().code(&[0; 8])).unwrap();
            object.add_function(Function::new(shared).comdat().code(&[0; 8])).unwrap();
            object.add_dwarf(&mut describing(target, unit, dwarf::address(shared, 4))).unwrap();
            // Two calls make one section.
            for symbol in [first, shared] {
                object.add_frame_table(&frames(target, dwarf::address(symbol, 0))).unwrap();
            }
            sandbox.write(format!("{unit}.o"), object.into_bytes().unwrap());
        }
        assert_eq!(
            sandbox.run("llvm-readelf -S kept.o").matches(" .eh_frame ").count(),
            1,
            "{name}"
        );
        sandbox.run("ld.lld --fatal-warnings -e shared kept.o dropped.o -o program");

        let symbols = sandbox.run("llvm-nm program");
        let shared = symbols.lines().find_map(|line| line.strip_suffix(" W shared")).unwrap();
        let shared = u64::from_str_radix(shared, 16).unwrap();
        let low_pc = |unit: &str| {
            let entry = sandbox.run(&format!("llvm-dwarfdump --name={unit} program"));
            let digits = entry.split_once("DW_AT_low_pc\t(0x")?.1.split_once(')')?.0.to_owned();
            u64::from_str_radix(&digits, 16).ok()
        };
        assert_eq!(low_pc("kept"), Some(shared + 4), "{name}");
        assert_ne!(low_pc("dropped"), Some(shared + 4), "{name}");
        let entries = sandbox.run("llvm-dwarfdump --eh-frame program");
        assert_eq!(entries.matches(" FDE ").count(), 3, "{name}: {entries}");
        assert_eq!(entries.matches(&format!("pc={shared:08x}...")).count(), 1, "{name}: {entries}");
    }
}

#[test]
fn an_address_that_cannot_be_relocated_is_refused_and_changes_nothing() {
    let target = Target::X86_64;
    let mut object = Object::new(target);
    let [function, variable] = ["f", "per_thread"].map(|name| object.symbol(name).unwrap());
    object.add_function(Function::new(function).code(&[0xc3])).unwrap();
    object.add_data(Data::new(variable).kind(DataKind::ThreadLocal).bytes(&[1])).unwrap();
    let before = object.to_bytes().unwrap();

    let mut refusal =
        |address| object.add_dwarf(&mut describing(target, "x", address)).unwrap_err().to_string();
    assert_eq!(
        refusal(dwarf::address(variable, 0)),
        "section `.debug_info`: `per_thread` is thread-local, and so has no address"
    );
    assert_contains(
        &refusal(Address::Symbol { symbol: 1 << 20, addend: 0 }),
        "is not one of this object's symbols",
    );

    let mut narrow = DwarfUnit::new(gimli::Encoding { address_size: 2, ..encoding(target) });
    let root = narrow.unit.root();
    narrow
        .unit
        .get_mut(root)
        .set(gimli::DW_AT_low_pc, AttributeValue::Address(dwarf::address(function, 0)));
    assert_contains(&object.add_dwarf(&mut narrow).unwrap_err().to_string(), "has 2 bytes");
    assert_eq!(object.to_bytes().unwrap(), before);
}

#[test]
#[ignore = "needs gdb and four linkers; run `cargo xtask test`"]
fn gdb_shows_the_source_and_a_backtrace_through_a_comdat_function_defined_twice() {
    let sandbox = Sandbox::new();
    // The copy that loses is longer and on other lines, so nothing of it fits the one that wins.
    sandbox.write("first.toy", "shared middle\n call leaf\n add 2\nfunction leaf\n set 40\n");
    sandbox.write(
        "second.toy",
        "function main\n call middle\n add -42\n\n\nshared middle\n set 1\n call leaf\n add 2\n",
    );
    for unit in ["first", "second"] {
        let paths = ["toy", "o"].map(|extension| sandbox.path(format!("{unit}.{extension}")));
        succeed(cargo("run --quiet --example debug_info --features cranelift").args(paths));
    }
    for linker in LINKERS {
        link_with(&sandbox, linker, "clang", "first.o second.o");
        sandbox.run("./program");
        let commands =
            ["break leaf", "run", "backtrace", "info line middle"].map(|it| format!("-ex={it}"));
        let shown = sandbox.run_with("gdb -batch -nx program", commands);
        assert_contains(&shown, "5\t set 40");
        let frames = Vec::from_iter(shown.lines().filter(|line| line.starts_with('#')));
        assert_eq!(frames.len(), 3, "{linker}: {shown}");
        for (frame, (name, place)) in frames.iter().zip([
            ("leaf", "first.toy:5"),
            ("middle", "first.toy:2"),
            ("main", "second.toy:2"),
        ]) {
            assert!(
                frame.contains(&format!("{name} ()")) && frame.ends_with(place),
                "{linker}: {shown}"
            );
        }
    }
}

#[test]
#[ignore = "needs lld and LLVM; run `cargo xtask test`"]
fn source_lines_are_found_on_every_target() {
    for name in TARGETS.split(' ') {
        let mut object = Object::new(name.parse().unwrap());
        let mut lines = SourceLines::new(object.target(), &SourceUnit::new("a.c")).unwrap();
        let at = |file, line| Some(Position::new(file, line, 0));
        let callee = Subprogram::new("callee", at("some folder/ü b.h", 1));
        let inlined = |offset, line| {
            let mut row = Row::new(offset, at("some folder/ü b.h", line));
            row.inlined.push(InlinedCall { callee: &callee, position: at("a.c", 11) });
            row
        };
        let rows = [inlined(4, 2), Row::new(8, at("a.c", 99)), Row::new(8, None), inlined(12, 3)];
        for (function, rows) in [("empty", &[][..]), ("bare", &[]), ("caller", &rows)] {
            let (symbol, size) =
                (object.symbol(function).unwrap(), if function == "empty" { 0 } else { 16 });
            object.add_function(Function::new(symbol).code(&vec![0; size])).unwrap();
            let (function, start) = (Subprogram::new(function, None), dwarf::address(symbol, 0));
            lines.add_function(&function, start, size as u32, rows).unwrap();
        }
        object.add_source_lines(lines).unwrap();
        let sandbox = Sandbox::new();
        sandbox.write("unit.o", object.into_bytes().unwrap());
        sandbox.run("ld.lld --fatal-warnings -e caller unit.o -o program");
        sandbox.run("llvm-dwarfdump --verify program");
        let start = symbol_address(&sandbox, "program", "caller").unwrap();
        let addresses = [start - 4, start, start + 4, start + 8, start + 12];
        let expected = [
            "bare ??:0",
            "caller a.c:11",
            "callee ü b.h:2 caller a.c:11",
            "caller a.c:0",
            "callee ü b.h:3 caller a.c:11",
        ];
        assert_eq!(
            frames_at(&sandbox, "llvm-addr2line -e program", &addresses),
            expected,
            "{name}"
        );
    }
}

#[test]
fn source_lines_that_would_be_wrong_are_refused() {
    let target = Target::RISCV64;
    for file in ["", "a\0"] {
        SourceLines::new(target, &SourceUnit::new(file)).unwrap_err();
    }
    let mut object = Object::new(target);
    let symbol = object.symbol("f").unwrap();
    let mut lines = SourceLines::new(target, &SourceUnit::new("a.c")).unwrap();
    let (function, start) = (Subprogram::new("f", None), dwarf::address(symbol, 0));
    let with_nul = Subprogram::new("g\0", None);
    let through = |callee, depth| {
        let mut row = Row::new(0, None);
        row.inlined = vec![InlinedCall { callee, position: None }; depth];
        vec![row]
    };
    for (rows, message) in [
        (vec![Row::new(4, None), Row::new(0, None)], "must ascend within its 8 bytes"),
        (vec![Row::new(9, None)], "must ascend within its 8 bytes"),
        (through(&with_nul, 1), "has a NUL"),
        (through(&function, 1001), "nest more than 1000 deep"),
    ] {
        let refusal = lines.add_function(&function, start, 8, &rows).unwrap_err();
        assert_contains(&refusal.to_string(), message);
    }
    lines.add_function(&function, start, 8, &[]).unwrap();
    let relax = Relocation::new(0, target.relocation("R_RISCV_RELAX").unwrap(), symbol, 0);
    object.add_function(Function::new(symbol).code(&[0; 8]).relocation(relax)).unwrap();
    let refusal = object.add_source_lines(lines).unwrap_err();
    assert_contains(&refusal.to_string(), "`f` is in relaxable code");

    let mut lines = SourceLines::new(target, &SourceUnit::new("a.c")).unwrap();
    lines.add_function(&function, Address::Constant(0), 8, &through(&function, 1000)).unwrap();
    object.add_source_lines(lines).unwrap();
}
