//! The sizes past which input is refused.

/// How many inlined calls may enclose a probe.
pub const INLINE_DEPTH: usize = 1024;

/// The largest alignment, in bytes.
pub const ALIGNMENT: u64 = 1 << 31;

/// The bytes that one object may hold in code, data, relocations and probes together, and
/// separately in names.
pub const CONTENTS: u64 = 1 << 31;

/// The bytes that one object may spend on padding and on zeros stored in the file.
///
/// A few bytes of input can ask for any amount of these. Zero-filled sections such as `.bss` take
/// no room in the file and do not count.
pub const FILL: u64 = 128 << 20;

/// The number of names in one object, and separately of functions, data items and sections.
pub const ITEMS: usize = 1 << 26;

/// The bytes that the inline stacks of a lifted object may take. A spec spells out the whole stack
/// of every probe, so it can be far larger than its object.
pub const LIFTED_STACKS: u64 = 512 << 20;

/// The bytes from the start of the first probe section of a decoded file to the end of its last.
pub const PROBE_SPAN: u64 = u32::MAX as u64;

/// How many times its own size, plus 16 MiB, the names and contents read from a file may add up
/// to. Sections and symbols can share bytes, so a small file could otherwise take any time.
pub const READ_FACTOR: usize = 32;
