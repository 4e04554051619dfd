//! Makes a line table, subprograms and inlined subroutines from the rows of each function.
//!
//! ```text
//! the rows of f                              its entries
//!  4  line 10                                subprogram f              0..30
//!  9  line 2, in g, called on line 11          inlined g, from line 11   9..14, 20..25
//! 14  line 12
//! 20  line 3, in g, called on line 11        subprogram g, without code, which all copies refer to
//! 25  line 13
//! ```
//!
//! It is DWARF 4, for the sake of dropped code. There both ends of a range are relocated, so a linker
//! makes the range empty. In DWARF 5 it would keep its length, and could cover live code. For the same
//! reason a subprogram has a list of one range rather than a length.

use std::ops::Range;
use std::path::Path;

use gimli::write::{
    self, Address, AttributeValue as Value, DwarfUnit, FileId, LineProgram, LineString, RangeList,
    UnitEntryId,
};

use super::source::{Position, Row, SourceUnit, Subprogram};
use crate::format::target::Target;
use crate::util::escape::Quoted;
use crate::util::hash::Map;
use crate::write::{Cause, Error};

/// How deep inlined calls may nest. gimli's writer and most readers recurse that deep.
const DEEPEST: usize = 1000;

/// The source lines of one object's functions, with the frames of inlined code.
///
/// ```
/// use probelf::dwarf::{self, InlinedCall, Position, Row, SourceLines, SourceUnit, Subprogram};
/// use probelf::{Function, Object, Target};
///
/// let mut object = Object::new(Target::X86_64);
/// let symbol = object.symbol("main")?;
/// object.add_function(Function::new(symbol).code(&[0x31, 0xc0, 0xc3]))?;
///
/// // Line 6 of `main` calls `zero`, whose line 2 has become the first instruction.
/// let line = |number| Some(Position::new("a.c", number, 0));
/// let (zero, main) = (Subprogram::new("zero", line(1)), Subprogram::new("main", line(5)));
/// let mut first = Row::new(0, line(2));
/// first.inlined.push(InlinedCall { callee: &zero, position: line(6) });
///
/// let mut lines = SourceLines::new(object.target(), &SourceUnit::new("a.c"))?;
/// lines.add_function(&main, dwarf::address(symbol, 0), 3, &[first, Row::new(2, line(7))])?;
/// object.add_source_lines(lines)?;
/// # Ok::<(), probelf::Error>(())
/// ```
#[derive(Debug)]
pub struct SourceLines {
    info: DwarfUnit,
    /// It stands in where no other is known.
    main_file: FileId,
    files: Map<Vec<u8>, FileId>,
    /// The entry that the inlined copies of each function refer to.
    origins: Map<Subprogram, UnitEntryId>,
    /// The start and size of each function.
    pub(super) code: Vec<(Address, u32)>,
    /// Whether subprograms have a length after all. Apple's dsymutil drops one that has none.
    pub(crate) has_lengths: bool,
}

/// A [`Position`], as the tables have it.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Place {
    file: FileId,
    line: u32,
    column: u32,
}

/// What tells one inlined copy from another: the entry that it is in, its origin, and its call.
type CopyKey = (UnitEntryId, UnitEntryId, Place);
/// The entry of each inlined copy in a function, and the offsets of its code.
type Copies = Map<CopyKey, (UnitEntryId, Vec<Range<u32>>)>;

impl SourceLines {
    /// Starts a unit that has no functions.
    ///
    /// # Errors
    ///
    /// If the unit's file has no name, or any of its text has a NUL.
    pub fn new(target: Target, unit: &SourceUnit) -> Result<Self, Error> {
        let (file, directory) = (bytes_of(&unit.file), bytes_of(&unit.directory));
        check_file(&unit.file)
            .and(check_text("the directory", directory))
            .and(check_text("the producer", unit.producer.as_bytes()))
            .map_err(|why| super::failure(".debug_info", why))?;

        let address_size = target.pointer_size() as u8;
        let encoding = gimli::Encoding { format: gimli::Format::Dwarf32, version: 4, address_size };
        let text = |bytes: &[u8]| LineString::String(bytes.into());
        let mut table =
            LineProgram::new(encoding, Default::default(), text(directory), None, text(file), None);
        let main_file = table.add_file(text(file), table.default_directory(), None);
        let mut info = DwarfUnit::new(encoding);
        info.unit.line_program = table;

        let root = info.unit.root();
        let (files, origins, code) = Default::default();
        let mut lines = Self { info, main_file, files, origins, code, has_lengths: false };
        lines.set_text(root, gimli::DW_AT_producer, unit.producer.as_bytes());
        lines.set(root, gimli::DW_AT_language, Value::Language(unit.language));
        lines.set_text(root, gimli::DW_AT_name, file);
        lines.set_text(root, gimli::DW_AT_comp_dir, directory);
        Ok(lines)
    }

    /// Describes the `size` bytes at `start` as the code of `function`, and returns its entry.
    ///
    /// Code before the first row is the prologue, which a debugger steps over. It has the position
    /// of the function's heading, or without one the first that the function has.
    ///
    /// # Errors
    ///
    /// If the rows' offsets descend or pass `size`, calls nest more than 1,000 deep, a file has no
    /// name, or any name has a NUL. Nothing is added then.
    pub fn add_function(
        &mut self,
        function: &Subprogram,
        start: Address,
        size: u32,
        rows: &[Row],
    ) -> Result<UnitEntryId, Error> {
        check(function, size, rows)
            .map_err(|why| Error::new("function", &function.name, Cause::BadDebugInfo { why }))?;
        let entry = self.add_subprogram(function, function.profile_name.as_deref());
        // DWARF 4 has no empty range.
        if size == 0 {
            return Ok(entry);
        }
        self.code.push((start, size));
        self.set(entry, gimli::DW_AT_low_pc, Value::Address(start));
        if self.has_lengths {
            self.set(entry, gimli::DW_AT_high_pc, Value::Udata(size.into()));
        } else {
            self.set_ranges(entry, [range(start, 0..size)].into_iter());
        }

        let mut copies = Copies::default();
        let ends = rows.iter().skip(1).map(|next| next.offset).chain([size]);
        let mut steps = Vec::new();
        for (row, end) in rows.iter().zip(ends).filter(|(row, end)| row.offset < *end) {
            let (frame, within) = self.add_to_copies(&mut copies, (entry, function), row, end);
            steps.push((row.offset, frame, self.place(row.position.as_ref(), within)));
        }
        steps.dedup_by_key(|&mut (_, frame, place)| (frame, place));
        for (copy, ranges) in copies.into_values() {
            self.set_ranges(copy, ranges.into_iter().map(|offsets| range(start, offsets)));
        }

        let heading = function.heading.as_ref().or_else(|| rows.iter().find_map(outermost));
        if heading.is_some() || !steps.is_empty() {
            let prologue = self.place(heading, function);
            let body = Vec::from_iter(steps.into_iter().map(|(offset, _, place)| (offset, place)));
            self.add_sequence(start, size, prologue, &body);
        }
        Ok(entry)
    }

    /// The unit as gimli has it, for `add_dwarf`. A backend can first add entries of its own, such as
    /// variables and types. It is 32-bit DWARF 4.
    pub fn into_unit(mut self) -> DwarfUnit {
        let (root, code) = (self.info.unit.root(), std::mem::take(&mut self.code));
        if !code.is_empty() {
            self.set(root, gimli::DW_AT_low_pc, Value::Address(Address::Constant(0)));
            self.set_ranges(root, code.into_iter().map(|(start, size)| range(start, 0..size)));
        }
        self.info
    }

    /// Adds the code of `row` to each inlined copy that it is in. Returns the innermost entry and
    /// its function, given the outermost.
    fn add_to_copies<'a>(
        &mut self,
        copies: &mut Copies,
        (mut frame, mut within): (UnitEntryId, &'a Subprogram),
        row: &Row<'a>,
        end: u32,
    ) -> (UnitEntryId, &'a Subprogram) {
        for call in &row.inlined {
            let key = (frame, self.origin(call.callee), self.place(call.position.as_ref(), within));
            let (copy, ranges) = copies.entry(key).or_insert_with(|| (self.add_copy(key), vec![]));
            match ranges.last_mut() {
                Some(last) if last.end == row.offset => last.end = end,
                _ => ranges.push(row.offset..end),
            }
            (frame, within) = (*copy, call.callee);
        }
        (frame, within)
    }

    fn add_copy(&mut self, (parent, origin, call): CopyKey) -> UnitEntryId {
        let entry = self.info.unit.add(parent, gimli::DW_TAG_inlined_subroutine);
        self.set(entry, gimli::DW_AT_abstract_origin, Value::UnitRef(origin));
        self.set(entry, gimli::DW_AT_call_file, Value::FileIndex(Some(call.file)));
        self.set(entry, gimli::DW_AT_call_line, Value::Udata(call.line.into()));
        self.set(entry, gimli::DW_AT_call_column, Value::Udata(call.column.into()));
        entry
    }

    fn origin(&mut self, callee: &Subprogram) -> UnitEntryId {
        if let Some(&entry) = self.origins.get(callee) {
            return entry;
        }
        let entry = self.add_subprogram(callee, None);
        self.set(entry, gimli::DW_AT_inline, Value::Inline(gimli::DW_INL_inlined));
        self.origins.insert(callee.clone(), entry);
        entry
    }

    fn add_subprogram(&mut self, function: &Subprogram, profile_name: Option<&str>) -> UnitEntryId {
        let entry = self.info.unit.add(self.info.unit.root(), gimli::DW_TAG_subprogram);
        self.set_text(entry, gimli::DW_AT_name, function.name.as_bytes());
        // Of the two attributes for a linkage name, LLVM's tools prefer this older one. gdb prefers
        // the other, and addr2line whichever comes last.
        self.set_text(entry, gimli::DW_AT_MIPS_linkage_name, profile_name.unwrap_or("").as_bytes());
        // Even where the two are the same. Otherwise, in most languages, addr2line would call
        // inlined code by the name of the symbol that it is in.
        self.set_text(entry, gimli::DW_AT_linkage_name, function.linkage_name.as_bytes());
        if let Some(heading) = &function.heading {
            let file = self.file(&heading.file);
            self.set(entry, gimli::DW_AT_decl_file, Value::FileIndex(Some(file)));
            self.set(entry, gimli::DW_AT_decl_line, Value::Udata(heading.line.into()));
        }
        if !function.is_local {
            self.set(entry, gimli::DW_AT_external, Value::FlagPresent);
        }
        entry
    }

    /// Each function has a sequence of its own, since a linker may move or drop any.
    fn add_sequence(&mut self, start: Address, size: u32, prologue: Place, body: &[(u32, Place)]) {
        let table = &mut self.info.unit.line_program;
        let body_start = body.first().map(|&(offset, _)| offset);
        let prologue = (body_start != Some(0)).then_some((0, prologue));
        table.begin_sequence(Some(start));
        for &(offset, Place { file, line, column }) in prologue.iter().chain(body) {
            let row = table.row();
            (row.address_offset, row.prologue_end) = (offset.into(), Some(offset) == body_start);
            (row.file, row.line, row.column) = (file, line.into(), column.into());
            table.generate_row();
        }
        table.end_sequence(size.into());
    }

    /// An unknown position is line 0 of the file of the function that it is `within`.
    fn place(&mut self, position: Option<&Position>, within: &Subprogram) -> Place {
        let in_file = position.or(within.heading.as_ref());
        let file = in_file.map_or(self.main_file, |it| self.file(&it.file));
        let (line, column) = position.map_or((0, 0), |it| (it.line, it.column));
        Place { file, line, column }
    }

    fn file(&mut self, path: &Path) -> FileId {
        let (name, table) = (bytes_of(path), &mut self.info.unit.line_program);
        self.files.get(name).copied().unwrap_or_else(|| {
            let id =
                table.add_file(LineString::String(name.into()), table.default_directory(), None);
            self.files.insert(name.into(), id);
            id
        })
    }

    fn set(&mut self, entry: UnitEntryId, attribute: gimli::DwAt, value: Value) {
        self.info.unit.get_mut(entry).set(attribute, value);
    }

    fn set_text(&mut self, entry: UnitEntryId, attribute: gimli::DwAt, text: &[u8]) {
        if !text.is_empty() {
            let text = self.info.strings.add(text);
            self.set(entry, attribute, Value::StringRef(text));
        }
    }

    fn set_ranges(&mut self, entry: UnitEntryId, ranges: impl Iterator<Item = write::Range>) {
        let list = self.info.unit.ranges.add(RangeList(ranges.collect()));
        self.set(entry, gimli::DW_AT_ranges, Value::RangeListRef(list));
    }
}

fn range(start: Address, offsets: Range<u32>) -> write::Range {
    let [begin, end] = [offsets.start, offsets.end].map(|offset| match start {
        Address::Constant(start) => Address::Constant(start.wrapping_add(offset.into())),
        Address::Symbol { symbol, addend } => {
            Address::Symbol { symbol, addend: addend.wrapping_add(offset.into()) }
        }
    });
    write::Range::StartEnd { begin, end }
}

/// The position of a row in the function whose code it is.
fn outermost<'a>(row: &'a Row) -> Option<&'a Position> {
    row.inlined.first().map_or(&row.position, |call| &call.position).as_ref()
}

fn bytes_of(path: &Path) -> &[u8] {
    path.as_os_str().as_encoded_bytes()
}

/// Finds all on which gimli would panic.
fn check(function: &Subprogram, size: u32, rows: &[Row]) -> Result<(), String> {
    if !rows.iter().map(|row| row.offset).chain([size]).is_sorted() {
        return Err(format!("the offsets of its rows must ascend within its {size} bytes"));
    }
    if rows.iter().any(|row| row.inlined.len() > DEEPEST) {
        return Err(format!("its inlined calls nest more than {DEEPEST} deep"));
    }
    let calls = rows.iter().flat_map(|row| &row.inlined);
    let functions = calls.clone().map(|call| call.callee).chain([function]);
    let names = functions.clone().flat_map(|it| [&it.name, &it.linkage_name]);
    for name in names.chain(&function.profile_name) {
        check_text("the name", name.as_bytes())?;
    }
    let positions = rows.iter().map(|row| &row.position).chain(calls.map(|call| &call.position));
    let positions = positions.chain(functions.map(|it| &it.heading));
    positions.flatten().try_for_each(|position| check_file(&position.file))
}

fn check_file(path: &Path) -> Result<(), String> {
    match bytes_of(path) {
        [] => Err("a source file has an empty name".into()),
        name => check_text("the source file", name),
    }
}

fn check_text(what: &str, text: &[u8]) -> Result<(), String> {
    if text.contains(&0) {
        return Err(format!("{what} {} has a NUL, which DWARF cannot hold", Quoted(text)));
    }
    Ok(())
}
