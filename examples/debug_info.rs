//! A backend for a toy language, with source lines and backtraces in a debugger, and no Cranelift.
//!
//! ```text
//! shared twice        a function that several files may define, in a comdat group
//!     add 21          adds to the accumulator
//! function main
//!     set 21          sets it
//!     call twice      and the accumulator is the result
//! ```
//!
//! `debug_info SOURCE OBJECT` compiles such a file for x86-64.

use std::{env, fs};

use anyhow::{Context, Result, bail};
use gimli::write::{
    AttributeValue, CallFrameInstruction as Rule, CommonInformationEntry, DwarfUnit,
    FrameDescriptionEntry, FrameTable, LineProgram, LineString, Range, RangeList,
};
use gimli::{Encoding, Format, X86_64};
use probelf::dwarf::{self, gimli};
use probelf::{Function, Object, Relocation, RelocationType, SymbolId, Target};

/// `push rbp` and `mov rbp, rsp`; `pop rbp` and `ret`.
const PROLOGUE: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];
const EPILOGUE: [u8; 2] = [0x5d, 0xc3];

const ENCODING: Encoding = Encoding { format: Format::Dwarf32, version: 5, address_size: 8 };

/// A compiled function.
struct Routine<'a> {
    name: &'a str,
    symbol: SymbolId,
    is_shared: bool,
    code: Vec<u8>,
    calls: Vec<Relocation>,
    /// The offset at which the code of each source line starts, and that line's number.
    lines: Vec<(u64, u64)>,
}

fn main() -> Result<()> {
    let [_, input, output] = &Vec::from_iter(env::args())[..] else {
        bail!("usage: debug_info SOURCE OBJECT")
    };
    let source = fs::read_to_string(input).with_context(|| format!("cannot read {input}"))?;
    let mut object = Object::new(Target::X86_64);
    let routines = compile(&source, &mut object).with_context(|| input.clone())?;
    for routine in &routines {
        let mut function = Function::new(routine.symbol);
        function.code(&routine.code);
        routine.calls.iter().for_each(|&call| _ = function.relocation(call));
        object.add_function(if routine.is_shared { function.comdat() } else { &function })?;
    }
    object.add_dwarf(&mut describe(input, &routines))?;
    object.add_frame_table(&frames(&routines))?;
    fs::write(output, object.into_bytes()?).with_context(|| format!("cannot write {output}"))
}

fn compile<'a>(source: &'a str, object: &mut Object) -> Result<Vec<Routine<'a>>> {
    let mut routines = Vec::<Routine>::new();
    for (line, text) in (1..).zip(source.lines()) {
        let words = Vec::from_iter(text.split_whitespace());
        match (&words[..], routines.last_mut()) {
            ([], _) => {}
            (&[kind @ ("function" | "shared"), name], _) => routines.push(Routine {
                name,
                symbol: object.symbol(name)?,
                is_shared: kind == "shared",
                code: PROLOGUE.to_vec(),
                calls: Vec::new(),
                lines: vec![(0, line)],
            }),
            (&[operation @ ("set" | "add"), number], Some(routine)) => {
                let number: i32 = number.parse().with_context(|| format!("line {line}"))?;
                routine.emit(line, if operation == "set" { 0xb8 } else { 0x05 }, number);
            }
            (&["call", callee], Some(routine)) => {
                let (at, callee) = (routine.code.len() as u32 + 1, object.symbol(callee)?);
                routine.calls.push(Relocation::new(at, RelocationType::X86_64_PLT32, callee, -4));
                routine.emit(line, 0xe8, 0);
            }
            _ => bail!(
                "line {line}: expected `function`, `shared`, or in one of those `set`, `add` or `call`"
            ),
        }
    }
    routines.iter_mut().for_each(|routine| routine.code.extend(EPILOGUE));
    Ok(routines)
}

impl Routine<'_> {
    fn emit(&mut self, line: u64, opcode: u8, operand: i32) {
        self.lines.push((self.code.len() as u64, line));
        self.code.push(opcode);
        self.code.extend(operand.to_le_bytes());
    }
}

/// The names, addresses and source lines of the functions.
fn describe(path: &str, routines: &[Routine]) -> DwarfUnit {
    let text = |text: &str| LineString::String(text.into());
    let mut lines =
        LineProgram::new(ENCODING, Default::default(), text("."), None, text(path), None);
    let file = lines.add_file(text(path), lines.default_directory(), None);
    let mut info = DwarfUnit::new(ENCODING);
    let (root, mut ranges) = (info.unit.root(), Vec::new());
    for routine in routines {
        let (begin, length) = (dwarf::address(routine.symbol, 0), routine.code.len() as u64);
        ranges.push(Range::StartLength { begin, length });
        lines.begin_sequence(Some(begin));
        for &(offset, line) in &routine.lines {
            let row = lines.row();
            (row.file, row.address_offset, row.line) = (file, offset, line);
            lines.generate_row();
        }
        lines.end_sequence(length);

        let entry = info.unit.add(root, gimli::DW_TAG_subprogram);
        let entry = info.unit.get_mut(entry);
        entry.set(gimli::DW_AT_name, AttributeValue::StringRef(info.strings.add(routine.name)));
        entry.set(gimli::DW_AT_low_pc, AttributeValue::Address(begin));
        entry.set(gimli::DW_AT_high_pc, AttributeValue::Udata(length));
    }
    info.unit.line_program = lines;
    let ranges = info.unit.ranges.add(RangeList(ranges));
    let root = info.unit.get_mut(root);
    root.set(gimli::DW_AT_name, AttributeValue::StringRef(info.strings.add(path)));
    root.set(gimli::DW_AT_ranges, AttributeValue::RangeListRef(ranges));
    info
}

/// How to find the caller's frame at each point of each function.
fn frames(routines: &[Routine]) -> FrameTable {
    let mut common =
        CommonInformationEntry::new(Encoding { version: 1, ..ENCODING }, 1, -8, X86_64::RA);
    common.fde_address_encoding = dwarf::PC_RELATIVE;
    common.add_instruction(Rule::Cfa(X86_64::RSP, 8));
    common.add_instruction(Rule::Offset(X86_64::RA, -8));
    let mut table = FrameTable::default();
    let common = table.add_cie(common);
    for routine in routines {
        let length = routine.code.len() as u32;
        let mut entry = FrameDescriptionEntry::new(dwarf::address(routine.symbol, 0), length);
        entry.add_instruction(1, Rule::CfaOffset(16));
        entry.add_instruction(1, Rule::Offset(X86_64::RBP, -16));
        entry.add_instruction(length - 1, Rule::CfaOffset(8));
        table.add_fde(common, entry);
    }
    table
}
