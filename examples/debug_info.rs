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
    CallFrameInstruction as Rule, CommonInformationEntry, FrameDescriptionEntry, FrameTable,
};
use gimli::{Encoding, Format, X86_64};
use probelf::dwarf::{self, Position, Row, SourceLines, SourceUnit, Subprogram, gimli};
use probelf::{Function, Object, Relocation, RelocationType, SymbolId, Target};

/// `push rbp` and `mov rbp, rsp`; `pop rbp` and `ret`.
const PROLOGUE: [u8; 4] = [0x55, 0x48, 0x89, 0xe5];
const EPILOGUE: [u8; 2] = [0x5d, 0xc3];

/// A compiled function.
struct Routine {
    source: Subprogram,
    symbol: SymbolId,
    is_shared: bool,
    code: Vec<u8>,
    calls: Vec<Relocation>,
    /// The offset at which the code of each source line starts.
    rows: Vec<Row<'static>>,
}

fn main() -> Result<()> {
    let [_, input, output] = &Vec::from_iter(env::args())[..] else {
        bail!("usage: debug_info SOURCE OBJECT")
    };
    let source = fs::read_to_string(input).with_context(|| format!("cannot read {input}"))?;
    let mut object = Object::new(Target::X86_64);
    let routines = compile(input, &source, &mut object).with_context(|| input.clone())?;
    let mut lines = SourceLines::new(object.target(), &SourceUnit::new(input))?;
    for routine in &routines {
        let mut function = Function::new(routine.symbol);
        function.code(&routine.code);
        routine.calls.iter().for_each(|&call| _ = function.relocation(call));
        object.add_function(if routine.is_shared { function.comdat() } else { &function })?;
        let (start, size) = (dwarf::address(routine.symbol, 0), routine.code.len() as u32);
        lines.add_function(&routine.source, start, size, &routine.rows)?;
    }
    object.add_source_lines(lines)?;
    object.add_frame_table(&frames(&routines))?;
    fs::write(output, object.into_bytes()?).with_context(|| format!("cannot write {output}"))
}

fn compile(path: &str, source: &str, object: &mut Object) -> Result<Vec<Routine>> {
    let mut routines = Vec::<Routine>::new();
    for (line, text) in (1..).zip(source.lines()) {
        let position = Position::new(path, line, 0);
        let words = Vec::from_iter(text.split_whitespace());
        match (&words[..], routines.last_mut()) {
            ([], _) => {}
            (&[kind @ ("function" | "shared"), name], _) => routines.push(Routine {
                source: Subprogram::new(name, Some(position)),
                symbol: object.symbol(name)?,
                is_shared: kind == "shared",
                code: PROLOGUE.to_vec(),
                calls: Vec::new(),
                rows: Vec::new(),
            }),
            (&[operation @ ("set" | "add"), number], Some(routine)) => {
                let number: i32 = number.parse().with_context(|| format!("line {line}"))?;
                routine.emit(position, if operation == "set" { 0xb8 } else { 0x05 }, number);
            }
            (&["call", callee], Some(routine)) => {
                let (at, callee) = (routine.code.len() as u32 + 1, object.symbol(callee)?);
                routine.calls.push(Relocation::new(at, RelocationType::X86_64_PLT32, callee, -4));
                routine.emit(position, 0xe8, 0);
            }
            _ => bail!(
                "line {line}: expected `function`, `shared`, or in one of those `set`, `add` or `call`"
            ),
        }
    }
    routines.iter_mut().for_each(|routine| routine.code.extend(EPILOGUE));
    Ok(routines)
}

impl Routine {
    fn emit(&mut self, position: Position, opcode: u8, operand: i32) {
        self.rows.push(Row::new(self.code.len() as u32, position));
        self.code.push(opcode);
        self.code.extend(operand.to_le_bytes());
    }
}

/// How to find the caller's frame at each point of each function.
fn frames(routines: &[Routine]) -> FrameTable {
    let encoding = Encoding { format: Format::Dwarf32, version: 1, address_size: 8 };
    let mut common = CommonInformationEntry::new(encoding, 1, -8, X86_64::RA);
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
