//! The values in which a backend says where its code came from.

use std::path::PathBuf;

/// What one object was compiled from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct SourceUnit {
    /// The main source file.
    pub file: PathBuf,
    /// The folder that relative paths start from. By default there is none, and a debugger starts
    /// from its own.
    pub directory: PathBuf,
    /// The compiler's name and version. It is probelf's by default.
    pub producer: String,
    /// It decides how a debugger demangles names and reads expressions. It is C by default.
    pub language: gimli::DwLang,
}

impl SourceUnit {
    /// The unit whose main source file is `file`.
    pub fn new(file: impl Into<PathBuf>) -> Self {
        Self {
            file: file.into(),
            directory: PathBuf::new(),
            producer: concat!("probelf ", env!("CARGO_PKG_VERSION")).into(),
            language: gimli::DW_LANG_C99,
        }
    }
}

/// A place in a source file.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Position {
    /// Absolute, or relative to the [unit's directory](SourceUnit::directory).
    pub file: PathBuf,
    /// The first is 1, and 0 means that it is not known.
    pub line: u32,
    /// Likewise.
    pub column: u32,
}

impl Position {
    /// A file, a line and a column.
    pub fn new(file: impl Into<PathBuf>, line: u32, column: u32) -> Self {
        Self { file: file.into(), line, column }
    }
}

/// A function of the source. It may have code of its own, be inlined, or both.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Subprogram {
    /// What the source calls it.
    pub name: String,
    /// The name of its symbol, which may be mangled.
    pub linkage_name: String,
    /// The name of its probes' descriptor, if that is another. llvm-profgen takes the names of call
    /// targets from DWARF, and gets this one. Debuggers do not show it.
    pub profile_name: Option<String>,
    /// Where its definition starts.
    pub heading: Option<Position>,
    /// Whether only its own unit can name it.
    pub is_local: bool,
}

impl Subprogram {
    /// A function that is not local, and whose symbol is called `name` too.
    pub fn new(name: &str, heading: Option<Position>) -> Self {
        let (name, linkage_name) = (name.into(), name.into());
        Self { name, linkage_name, profile_name: None, heading, is_local: false }
    }
}

/// Where the code from one offset of a function up to the next row came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Row<'a> {
    /// From the start of the function, in bytes.
    pub offset: u32,
    /// It is in the last callee of `inlined`, if there is one. With `None` the code has line 0.
    pub position: Option<Position>,
    /// The calls through which the code was inlined, outermost first.
    pub inlined: Vec<InlinedCall<'a>>,
}

impl Row<'_> {
    /// A row of code that was not inlined.
    pub fn new(offset: u32, position: impl Into<Option<Position>>) -> Self {
        Self { offset, position: position.into(), inlined: Vec::new() }
    }
}

/// A call that was replaced by its callee's code.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct InlinedCall<'a> {
    /// The function that was called.
    pub callee: &'a Subprogram,
    /// Where the call was, in its caller.
    pub position: Option<Position>,
}
