//! Each version and width of DWARF, with the sections that refer to one another, in each format.

use gimli::write::{
    Address, AttributeValue, DwarfUnit, Expression, LineProgram, LineString, Location,
    LocationList, Range, RangeList, RelocationTarget,
};
use gimli::{Format, SectionId};
use probelf::cranelift::function_address;
use probelf::cranelift::module::{FuncId, Linkage};
use probelf::dwarf::gimli;

use crate::debug_product::symbol_address;
use crate::formats::{OTHER_FORMATS, declare_simple, define_simple, link_elsewhere, module_for};
use crate::support::{Sandbox, assert_contains};

/// Describes the function `name` as being on line 7 of `<name>.c`, with one variable.
fn describe(encoding: gimli::Encoding, name: &str, id: FuncId, length: u64) -> DwarfUnit {
    let mut info = DwarfUnit::new(encoding);
    let (begin, file) = (function_address(id, 0), format!("{name}.c"));
    let [directory, source] =
        ["/src", &file].map(|text| LineString::new(text, encoding, &mut info.line_strings));
    let mut lines =
        LineProgram::new(encoding, Default::default(), directory, None, source.clone(), None);
    let file_id = lines.add_file(source, lines.default_directory(), None);
    lines.begin_sequence(Some(begin));
    (lines.row().file, lines.row().line) = (file_id, 7);
    lines.generate_row();
    lines.end_sequence(length);
    info.unit.line_program = lines;

    let ranges = info.unit.ranges.add(RangeList(vec![Range::StartLength { begin, length }]));
    let mut data = Expression::new();
    data.op_reg(gimli::Register(0));
    let places = LocationList(vec![Location::StartLength { begin, length, data }]);
    let places = info.unit.locations.add(places);
    let root = info.unit.root();
    let function = info.unit.add(root, gimli::DW_TAG_subprogram);
    let variable = info.unit.add(function, gimli::DW_TAG_variable);
    for (entry, name) in [(root, &*file), (function, name), (variable, &format!("in_{name}"))] {
        let name = AttributeValue::StringRef(info.strings.add(name));
        info.unit.get_mut(entry).set(gimli::DW_AT_name, name);
    }
    for (entry, attribute, value) in [
        (root, gimli::DW_AT_low_pc, AttributeValue::Address(Address::Constant(0))),
        (root, gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges)),
        (function, gimli::DW_AT_low_pc, AttributeValue::Address(begin)),
        (function, gimli::DW_AT_high_pc, AttributeValue::Udata(length)),
        (variable, gimli::DW_AT_location, AttributeValue::LocationListRef(places)),
    ] {
        info.unit.get_mut(entry).set(attribute, value);
    }
    info
}

#[test]
#[ignore = "needs lld and llvm-dwarfdump; run `cargo xtask test`"]
fn lines_ranges_and_locations_are_right_in_every_kind_of_dwarf() {
    let more = ["x86_64-unknown-linux-gnu", "s390x-unknown-linux-gnu", "aarch64-pc-windows-msvc"];
    for triple in more.into_iter().chain(OTHER_FORMATS) {
        for (version, format) in [(4, Format::Dwarf32), (5, Format::Dwarf32), (5, Format::Dwarf64)]
        {
            let (sandbox, case) = (Sandbox::new(), format!("{triple}, {version}, {format:?}"));
            for own in ["main", "other"] {
                let mut module = module_for(triple);
                let [first, id] =
                    [(format!("{own}_first"), Linkage::Local), (own.into(), Linkage::Export)]
                        .map(|(name, linkage)| declare_simple(&mut module, &name, linkage));
                define_simple(&mut module, first, None, 0);
                define_simple(&mut module, id, Some(first), 0);
                let mut product = module.finish();
                let encoding = gimli::Encoding { format, version, address_size: 8 };
                let mut info = describe(encoding, own, id, product.code_size(id).unwrap());
                product.add_dwarf(&mut info).unwrap();
                sandbox.write(format!("{own}.o"), product.emit().unwrap());
            }
            link_elsewhere(&sandbox, triple, "main.o other.o");
            // Apple's linker leaves the debug info in the objects.
            let file = if triple.contains("apple") { "other.o" } else { "program" };
            sandbox.run(&format!("llvm-dwarfdump --verify {file}"));
            let address = symbol_address(&sandbox, file, "other").unwrap();
            let found = sandbox.run(&format!("llvm-dwarfdump --lookup={address} {file}"));
            assert!(found.contains("other.c', line 7"), "{case}: {found}");
            let variable = sandbox.run(&format!("llvm-dwarfdump --name=in_other {file}"));
            assert!(variable.contains(&format!("[0x{address:016x}, ")), "{case}: {variable}");
        }
    }
}

#[test]
fn an_offset_in_a_section_that_was_never_added_is_refused() {
    for triple in OTHER_FORMATS.into_iter().chain(["x86_64-unknown-linux-gnu"]) {
        let mut product = module_for(triple).finish();
        product.add_debug_section(SectionId::DebugInfo, vec![0; 4]).unwrap();
        let target = RelocationTarget::Section(SectionId::DebugStr);
        let offset =
            gimli::write::Relocation { offset: 0, size: 4, target, addend: 0, eh_pe: None };
        product.add_debug_relocation(SectionId::DebugInfo, offset).unwrap();
        assert_contains(&product.emit().unwrap_err().to_string(), ".debug_str");
    }
}
