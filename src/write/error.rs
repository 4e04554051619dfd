//! Why an object cannot be built or written.

use std::{fmt, io};

use crate::format::integer::IntegerKind;
use crate::format::probe::{CfgHash, Guid};
use crate::format::properties::Property;
use crate::util::escape::Quoted;
use crate::util::limits;

/// An item that cannot go into an object, or an object that cannot be written.
#[derive(Debug, thiserror::Error)]
#[error("{}: {}", .0.0, .0.1)]
pub struct Error(Box<(String, Cause)>);

impl Error {
    /// An error in the item of this `kind`, such as "function", and this name.
    #[cold]
    pub(crate) fn new(kind: &str, name: impl AsRef<[u8]>, cause: Cause) -> Self {
        Self(Box::new((format!("{kind} {}", Quoted(name)), cause)))
    }

    /// An error that belongs to no particular item.
    #[cold]
    pub(crate) fn in_object(cause: Cause) -> Self {
        Self(Box::new(("object".to_owned(), cause)))
    }

    /// The item at fault, such as ``function `foo` ``.
    pub fn item(&self) -> &str {
        &self.0.0
    }

    /// What is wrong with it.
    pub fn cause(&self) -> &Cause {
        &self.0.1
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::in_object(Cause::Io(error))
    }
}

/// Unwraps a [`Cause::Io`], and wraps any other error, so that a function that returns `io::Result`
/// can use `?`.
impl From<Error> for io::Error {
    fn from(error: Error) -> Self {
        match *error.0 {
            (_, Cause::Io(error)) => error,
            other => Self::other(Error(Box::new(other))),
        }
    }
}

/// What is wrong with the item that an [`Error`] names.
///
/// A `position` counts the item's probes, relocations or labels from 0, in the order given.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message explains it and its fields")]
pub enum Cause {
    #[error("a probe at offset {offset} is outside its {size} bytes of code")]
    #[non_exhaustive]
    ProbeOutsideCode { position: usize, offset: u32, size: u64 },
    #[error("a probe is inlined more than {} calls deep", limits::INLINE_DEPTH)]
    #[non_exhaustive]
    InlinedTooDeep { position: usize },
    #[error("a relocation at offset {offset} reaches outside its {size} bytes")]
    #[non_exhaustive]
    RelocationOutside { position: usize, offset: u32, size: u64 },
    #[error(
        "a REL relocation has no addend field, and {addend} cannot be stored in the bytes at \
         offset {offset}; encode it there yourself"
    )]
    #[non_exhaustive]
    AddendNotStorable { position: usize, offset: u32, addend: i64 },
    #[error("the {field} of a relocation is too large for ELF32")]
    #[non_exhaustive]
    RelocationTooLargeForElf32 { position: usize, field: &'static str },
    #[error("the symbol {} at offset {offset} is outside its {size} bytes", Quoted(.name))]
    #[non_exhaustive]
    LabelOutside { position: usize, name: String, offset: u64, size: u64 },
    #[error("{} is already defined", Quoted(.name))]
    #[non_exhaustive]
    DuplicateDefinition { name: String },
    #[error("the descriptor of {} has CFG hash {first} already, not {second}", Quoted(.name))]
    #[non_exhaustive]
    ConflictingDescriptors { name: String, first: CfgHash, second: CfgHash },
    #[error("the descriptor is asked for both in its own group and in the shared section")]
    ConflictingDescriptorPlacement,
    #[error("it has probes of {}, which has no descriptor", Source(*.guid, .name))]
    #[non_exhaustive]
    MissingDescriptor { guid: Guid, name: Option<String> },
    /// Never returned, since probes follow linker relaxation.
    #[error("its probes cannot follow linker relaxation")]
    ProbesWithRelaxation,
    #[error(
        "a probe at offset {offset} is inside an instruction, a call or padding that the linker may \
         shorten; put it on the first byte"
    )]
    #[non_exhaustive]
    ProbeInRelaxedCode { position: usize, offset: u32 },
    #[error("its group signature is empty")]
    EmptySignature,
    #[error("group {} is asked for both as COMDAT and as not", Quoted(.signature))]
    #[non_exhaustive]
    ConflictingGroup { signature: String },
    #[error("it asks for another group than that of {owner}")]
    #[non_exhaustive]
    GroupMismatch { owner: String },
    #[error("its name is empty")]
    EmptyName,
    #[error("the name {} contains a NUL character", Quoted(.name))]
    #[non_exhaustive]
    NulInName { name: String },
    #[error("section {} exists with another type, flags or entry size", Quoted(.section))]
    #[non_exhaustive]
    ConflictingSection { section: String },
    #[error("section {} is, by its name, for other things", Quoted(.section))]
    #[non_exhaustive]
    UnsuitableSection { section: String },
    #[error("offset {offset} is within the {used} bytes that its section holds already")]
    #[non_exhaustive]
    Overlap { offset: u64, used: u64 },
    #[error("offset {offset} is not a multiple of its alignment, {align}")]
    #[non_exhaustive]
    MisalignedOffset { offset: u64, align: u64 },
    #[error("alignment {align} is not a power of two from 1 to {}", limits::ALIGNMENT)]
    #[non_exhaustive]
    BadAlignment { align: u64 },
    #[error("a zero-filled section cannot hold other bytes, relocations or code")]
    ContentsInZeroFilled,
    #[error("mergeable data must be whole entries of {entry_size} bytes, and strings end in zero")]
    #[non_exhaustive]
    BadMergeable { entry_size: u64 },
    #[error("{what} must not be local")]
    #[non_exhaustive]
    MustNotBeLocal { what: &'static str },
    #[error("it needs {} to be defined in this object", Quoted(.name))]
    #[non_exhaustive]
    UndefinedSymbol { name: String },
    #[error("it refers to a section that has been declared but not added")]
    UndefinedSection,
    #[error("its handle stands for another section already")]
    SectionHandleReused,
    #[error("attached {0}")]
    InAttached(Error),
    #[error("its {field}, {value:#x}, is too large for ELF32")]
    #[non_exhaustive]
    TooLargeForElf32 { field: &'static str, value: u64 },
    #[error("it asks for 0 counters")]
    NoCounters,
    #[error("its counters need a CFG hash")]
    CountersWithoutHash,
    #[error("the counters of a local function need the object's unit name")]
    NoUnitName,
    #[error("the profile name {} holds byte 0 or 1, which a profile cannot", Quoted(.name))]
    #[non_exhaustive]
    BadProfileName { name: String },
    #[error("only ARM has Thumb code")]
    ThumbOffArm,
    #[error("it uses a handle from another object")]
    ForeignHandle,
    #[error("it takes the object past the limit of {limit} {unit}")]
    #[non_exhaustive]
    LimitExceeded { limit: u64, unit: &'static str },
    #[error("cannot write: {0}")]
    Io(io::Error),
    #[error("{why}")]
    #[non_exhaustive]
    BadDebugInfo { why: String },
    #[error("its file was given byte for byte, so nothing can be added to it")]
    Finished,
    #[error("the target is XCOFF, where it cannot have {what}")]
    #[non_exhaustive]
    NotInXcoff { what: &'static str },
    #[error("a relocation at offset {offset} {why}")]
    #[non_exhaustive]
    BadXcoffRelocation { position: usize, offset: u32, field: &'static str, why: &'static str },
    #[error(
        "XCOFF keeps a relocation's value in its field, and the one at offset {offset} cannot hold {value}"
    )]
    #[non_exhaustive]
    XcoffFieldOverflow { offset: u64, value: i128 },
    #[error("it is too large for XCOFF: it needs {value}, and the limit is {limit} {what}")]
    #[non_exhaustive]
    TooLargeForXcoff { what: &'static str, value: u64, limit: u64 },
    #[error("{value} does not fit in {}", .kind.name())]
    #[non_exhaustive]
    IntegerTooLarge { kind: IntegerKind, value: i128 },
    /// Its `position` counts the distances of the whole object.
    #[error("{why}")]
    #[non_exhaustive]
    BadDistance { position: usize, why: String },
    #[error("{why}")]
    #[non_exhaustive]
    NoSuchInstruction { why: &'static str },
    #[error("the property `{}` is only for {}", .property.name(), .property.machines())]
    #[non_exhaustive]
    ForeignProperty { property: Property },
    #[error("its unwind rules would be wrong once the linker has shortened its code")]
    RulesInRelaxedCode,
}

/// Displays a source function by its name if that is known, and otherwise by its GUID.
struct Source<'a>(Guid, &'a Option<String>);

impl fmt::Display for Source<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.1 {
            Some(name) => Quoted(name).fmt(f),
            None => write!(f, "the function with GUID {}", self.0),
        }
    }
}
