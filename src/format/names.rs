//! The names of sections and symbols that both the writer and the readers know.

pub(crate) const TEXT: &str = ".text";
pub(crate) const PROBES: &str = ".pseudo_probe";
/// With suffixed naming, a probe section's name is this followed by its group's signature.
pub(crate) const SUFFIXED_PROBES_PREFIX: &str = ".pseudo_probe.";
pub(crate) const DESCRIPTORS: &str = ".pseudo_probe_desc";
/// The signature of a descriptor's group is this followed by the function's name.
pub(crate) const DESCRIPTOR_SIGNATURE_PREFIX: &str = ".pseudo_probe_desc_";
pub(crate) const GNU_STACK: &str = ".note.GNU-stack";
pub(crate) const ARM_ATTRIBUTES: &str = ".ARM.attributes";
/// The name of each label by which probes follow relaxed code. LLVM gives this name, space
/// included, to the labels that it makes up, and its tools leave them out of listings.
pub(crate) const PROBE_LABEL: &str = ".L0 ";

/// Whether `name` is `.pseudo_probe`, with or without a suffix.
pub(crate) fn is_probe_section(name: &[u8]) -> bool {
    matches!(name.strip_prefix(PROBES.as_bytes()), Some([] | [b'.', ..]))
}

/// Whether `name` is that of a probe or descriptor section.
pub(crate) fn is_profile_data(name: &str) -> bool {
    is_probe_section(name.as_bytes()) || name == DESCRIPTORS
}

/// The name before the `@` of a versioned symbol, such as `api` for `api@@V1`. The compiler knew
/// the function by that name, so its probes do too.
#[inline]
pub(crate) fn without_version(symbol: &[u8]) -> Option<&[u8]> {
    memchr::memchr(b'@', symbol).filter(|&at| at > 0).map(|at| &symbol[..at])
}

pub(crate) const EH_FRAME: &str = ".eh_frame";
pub(crate) const GNU_PROPERTY: &str = ".note.gnu.property";

/// The labels by which an unwind entry follows code that a linker may shorten.
pub(crate) const FRAME_START: &str = ".Lstart";
pub(crate) const FRAME_END: &str = ".Lend";

/// What goes before the name of a personality function, to name the word that holds its address.
pub(crate) const PERSONALITY_POINTER: &str = "DW.ref.";
/// The section of such a word, and the start of that of an exception table with pointers. gold's
/// `--gc-sections` does not look into `.eh_frame`, and keeps these only because of the word "personality".
pub(crate) const PERSONALITY_SECTION: &str = ".data.rel.ro.personality";
