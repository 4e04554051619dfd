//! The readers, which need no feature.

use super::*;

methods! {
    impl check::Checker;
    fn new() -> Self;
    fn add(self: &mut Self, path: &Path, data: &[u8]) -> Result<(), ReadError>;
    fn finish(self: Self) -> Vec<check::Finding>;
}

methods! {
    impl diff::Options;
    fn ignore_indices(self: Self, ignore_indices: bool) -> Self;
    fn ignore_naming(self: Self, ignore_naming: bool) -> Self;
}

methods! {
    impl diff::Diff<'a>;
    fn new(expected: &'a groups::Dump, actual: &'a groups::Dump, options: diff::Options) -> Self;
    fn is_empty(self: &Self) -> bool;
    fn changes(self: &Self) -> impl Iterator<Item = diff::Change<'a>>;
}

methods! {
    impl groups::Dump;
    fn write(self: &Self, out: impl Write) -> io::Result<()>;
    fn write_all(dumps: &[Self], out: impl Write) -> io::Result<()>;
    fn of_binary(path: &Path, data: &[u8]) -> Result<Self, ReadError>;
}

methods! {
    impl probes::DecodedProbe<'a>;
    fn address(self: &Self) -> u64;
    fn symbol(self: &Self) -> &'a [u8];
    fn function(self: &Self) -> Guid;
    fn index(self: &Self) -> u32;
    fn kind(self: &Self) -> ProbeKind;
    fn discriminator(self: &Self) -> u32;
    fn reserved(self: &Self) -> bool;
    fn inline_context(self: &Self) -> Vec<probes::CallSite>;
}

methods! {
    impl probes::Probes<'a>;
    fn decode(data: &'a [u8]) -> Result<Self, ReadError>;
    fn decode_functions(data: &'a [u8], functions: &[Guid]) -> Result<Self, ReadError>;
    fn iter(self: &Self) -> impl ExactSizeIterator<Item = probes::DecodedProbe<'_>>;
    fn at(self: &Self, address: u64) -> impl ExactSizeIterator<Item = probes::DecodedProbe<'_>>;
    fn in_range(
        self: &Self,
        range: impl RangeBounds<u64>,
    ) -> impl ExactSizeIterator<Item = probes::DecodedProbe<'_>>;
    fn call_at(self: &Self, address: u64) -> Option<probes::DecodedProbe<'_>>;
    fn symbols(self: &Self) -> impl Iterator<Item = probes::ProbedSymbol<'_>>;
    fn descriptor(self: &Self, guid: Guid) -> Option<probes::Descriptor<'a>>;
    fn descriptors(self: &Self) -> &[probes::Descriptor<'a>];
    fn summary(self: &Self) -> &probes::Summary;
}

methods! {
    impl profile::FunctionProfile;
    fn name(self: &Self) -> &str;
    fn cfg_hash(self: &Self) -> Option<CfgHash>;
    fn count(self: &Self, index: u32) -> Option<u64>;
    fn counts(self: &Self) -> impl Iterator<Item = (u32, u64)>;
    fn call_targets(self: &Self, index: u32) -> Vec<(&str, u64)>;
    fn inlinees(self: &Self) -> impl Iterator<Item = (u32, &Self)>;
}

methods! {
    impl profile::ParseError;
    fn line(self: &Self) -> usize;
}

methods! {
    impl profile::Profile;
    fn parse(text: impl AsRef<[u8]>) -> Result<Self, profile::ParseError>;
    fn kind(self: &Self) -> profile::ProfileKind;
    fn records(self: &Self) -> &[profile::FunctionProfile];
    fn function(
        self: &Self,
        name: &str,
        hash: CfgHash,
    ) -> Result<Option<&profile::FunctionProfile>, profile::StaleProfile>;
}

functions! {
    const fn check::Rule::name(this: check::Rule) -> &'static str;
    const fn check::Rule::level(this: check::Rule) -> check::Level;
    const fn check::Rule::fix(this: check::Rule) -> &'static str;
}

constants! {
    check::Rule::ALL: &[check::Rule];
    check::LINKER_SCRIPT: &str;
    limits::INLINE_DEPTH: usize;
    limits::ALIGNMENT: u64;
    limits::CONTENTS: u64;
    limits::FILL: u64;
    limits::ITEMS: usize;
    limits::LIFTED_STACKS: u64;
    limits::PROBE_SPAN: u64;
    limits::READ_FACTOR: usize;
}

fields! {
    check::Finding => Self { rule: check::Rule, file: String, culprit: String, problem: String; ..
        };
    diff::Change<'a> => Self { file: Option<diff::Name<'a>>, kind: diff::ChangeKind<'a>; .. };
    diff::ChangeKind<'a> => Self::GroupMissing { group: diff::Group<'a>, members:
        Vec<diff::Name<'a>> };
    diff::ChangeKind<'a> => Self::GroupAdded { group: diff::Group<'a>, members: Vec<diff::Name<'a>>
        };
    diff::ChangeKind<'a> => Self::ComdatChanged { group: diff::Group<'a>, comdat: bool };
    diff::ChangeKind<'a> => Self::GroupSectionRenamed { group: diff::Group<'a>, from:
        diff::Name<'a>, to: diff::Name<'a> };
    diff::ChangeKind<'a> => Self::MemberMissing { group: diff::Group<'a>, member: diff::Name<'a> };
    diff::ChangeKind<'a> => Self::MemberAdded { group: diff::Group<'a>, member: diff::Name<'a> };
    diff::ChangeKind<'a> => Self::MemberRenamed { group: diff::Group<'a>, member: diff::Name<'a>,
        to: diff::Name<'a> };
    diff::ChangeKind<'a> => Self::MemberMoved { group: diff::Group<'a>, member: diff::Name<'a>, to:
        diff::Group<'a> };
    diff::ChangeKind<'a> => Self::IndexChanged { group: diff::Group<'a>, member:
        Option<diff::Name<'a>>, from: u32, to: u32 };
    diff::ChangeKind<'a> => Self::OrderChanged { group: diff::Group<'a>, member:
        Option<diff::Name<'a>> };
    diff::Group<'a> => Self { signature: diff::Name<'a>, index: u32; .. };
    diff::Name<'a> => Self { 0: &'a [u8] };
    probes::Discarded => Self { function: Guid, reason: probes::Reason, probes: u64, bytes: u64; ..
        };
    probes::Summary => Self { probes: u64, symbols: u64, descriptors: u64, probe_bytes: u64,
        descriptor_bytes: u64, undescribed: Vec<Guid>, discarded: Vec<probes::Discarded>; .. };
    probes::CallSite => Self { caller: Guid, index: u32 };
    probes::ProbedSymbol<'a> => Self { name: &'a [u8], address: u64, size: u64, probes:
        Vec<probes::DecodedProbe<'a>>; .. };
    probes::Descriptor<'a> => Self { guid: Guid, cfg_hash: CfgHash, name: &'a [u8]; .. };
    profile::StaleProfile => Self { function: String, expected: CfgHash, found: Option<CfgHash>; ..
        };
}

variants! {
    check::Level => Warning, Error;
    check::Rule => ProbesOutsideGroup, RelocationsOutsideGroup, LinkOrderWithoutLink,
        ProbesLinkedElsewhere, SectionInTwoGroups, GroupFlagWithoutGroup, EmptySignature,
        InvalidGroupMember, DescriptorInFunctionGroup, MalformedProbes, ProbeBeyondFunction,
        ReferenceIntoGroup, MissingDescriptor, ConflictingCfgHash, WeakDuplicate, WeakCounters,
        ProbesWithoutSymbol, StaleProbes, UnmergedProbeSections;
    diff::ChangeKind<'a> => FileMissing, FileAdded;
    probes::Reason => Dead, Duplicate, Folded, Misfit, Ambiguous;
    profile::ProfileKind => Samples, Counters;
}

traits! {
    check::Finding: Auto, Clone, Debug, Display, Eq, PartialEq;
    check::Level: Auto, Clone, Copy, Debug, Display, Eq, Hash, Ord, PartialEq, PartialOrd;
    check::Rule: Auto, Clone, Copy, Debug, Display, Eq, Hash, Ord, PartialEq, PartialOrd;
    check::Checker: Auto, Debug, Default;
    diff::Change<'a>: Auto, Clone, Debug, Display, Eq, PartialEq;
    diff::ChangeKind<'a>: Auto, Clone, Debug, Eq, PartialEq;
    diff::Group<'a>: Auto, Clone, Copy, Debug, Display, Eq, PartialEq;
    diff::Name<'a>: Auto, Clone, Copy, Debug, Display, Eq, Hash, PartialEq;
    diff::Options: Auto, Clone, Copy, Debug, Default, Eq, PartialEq;
    diff::Diff<'a>: Auto, Debug, Display;
    groups::Dump: Auto, Clone, Debug, Default, Display;
    probes::Discarded: Auto, Clone, Copy, Debug, Eq, PartialEq;
    probes::Reason: Auto, Clone, Copy, Debug, Display, Eq, Hash, Ord, PartialEq, PartialOrd;
    probes::Summary: Auto, Clone, Debug, Default, Eq, PartialEq;
    probes::CallSite: Auto, Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd;
    probes::DecodedProbe<'a>: Auto, Clone, Copy, Debug;
    probes::ProbedSymbol<'a>: Auto, Clone, Debug;
    probes::Probes<'a>: Auto, Debug;
    probes::Descriptor<'a>: Auto, Clone, Copy, Debug, Eq, PartialEq;
    profile::FunctionProfile: Auto, Clone, Debug, Eq, PartialEq;
    profile::ParseError: Auto, Clone, Debug, Display, Eq, PartialEq, std::error::Error;
    profile::ProfileKind: Auto, Clone, Copy, Debug, Eq, PartialEq;
    profile::Profile: Auto, Clone, Debug;
    profile::StaleProfile: Auto, Clone, Debug, Display, Eq, PartialEq, std::error::Error;
    ReadError: Auto, Clone, Debug, Display, Eq, PartialEq, std::error::Error;
}
