//! The sizes past which input is refused.

/// How many inlined calls may enclose a probe.
pub const INLINE_DEPTH: usize = 1024;

/// The largest alignment, in bytes.
pub const ALIGNMENT: u64 = 1 << 31;

/// The most bytes that one object's code, data, relocations and probes may take together. The same
/// limit applies separately to its names.
pub const CONTENTS: u64 = 1 << 31;

/// The bytes that one object may spend on padding and on zeros stored in the file.
///
/// A few bytes of input can ask for any amount of these. Zero-filled sections such as `.bss` take
/// no room in the file and do not count.
pub const FILL: u64 = 128 << 20;

/// The most names that one object may hold. The same limit applies separately to its functions,
/// data items and sections together.
pub const ITEMS: usize = 1 << 26;

/// The most objects that one spec may list.
pub const OBJECTS: usize = 1 << 18;

/// The files of a spec's `object` list may together take this many bytes, plus [`SPEC_FACTOR`] times
/// the size of the spec. Each could otherwise have [`FILL`] to itself.
pub const SPEC_OUTPUT: u64 = 256 << 20;

/// See [`SPEC_OUTPUT`].
pub const SPEC_FACTOR: u64 = 16;

/// The bytes of text that a spec gives once, and that are repeated for each of many things: the
/// unit name for local functions with counters, and the top-level keys for objects. The same limit
/// applies separately to the names of an XCOFF object's TOC entries.
pub const REPEATED: u64 = 128 << 20;

/// How many times a spec's object may be laid out, until its distances in LEB128 have their sizes.
/// Each further round takes a distance that grows only because another one did in the round before.
pub const LAYOUT_ROUNDS: usize = 16;

/// The bytes that the inline stacks of a lifted object may take. A spec spells out the whole stack
/// of every probe, so it can be far larger than its object. Past this, probes are kept as hex.
pub const LIFTED_STACKS: u64 = 512 << 20;

/// The size of all probe sections of a file to be decoded, once decompressed.
pub const PROBE_SPAN: u64 = u32::MAX as u64;

/// Limits the work of reading a file: the names and contents that are read may add up to this many
/// times the file's size, plus 16 MiB.
///
/// Many sections or symbols can point to the same bytes, so without this limit a small file could
/// take arbitrarily long to read.
pub const READ_FACTOR: usize = 32;

/// The bytes in one line of a recording that is text.
pub const RECORDING_LINE: usize = 4 << 20;

/// The number of different programs and libraries that one recording may mention.
pub const RECORDED_FILES: usize = 1 << 16;

/// The bytes that the function names of a callgrind file may take, and likewise the tables of a
/// `perf.data` file.
pub const RECORDED_NAMES: usize = 512 << 20;

/// The number of processes in one recording by perf, and of their executable mappings.
pub const PROCESS_EVENTS: usize = 1 << 24;

/// How many times one recorded process may load the file being profiled.
pub const LOADS_PER_PROCESS: usize = 4096;
