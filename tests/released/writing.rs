//! The builder and its types, which need no feature.

use super::*;

methods! {
    impl Data;
    fn new(symbol: impl Into<Symbol>) -> Self;
    fn reset(self: &mut Self, symbol: impl Into<Symbol>) -> &mut Self;
    fn kind(self: &mut Self, kind: DataKind) -> &mut Self;
    fn bytes(self: &mut Self, bytes: &[u8]) -> &mut Self;
    fn zeros(self: &mut Self, count: u64) -> &mut Self;
    fn relocation(self: &mut Self, relocation: Relocation) -> &mut Self;
    fn label(self: &mut Self, offset: u64, symbol: impl Into<Symbol>) -> &mut Self;
    fn align(self: &mut Self, align: u64) -> &mut Self;
    fn group(self: &mut Self, group: Group) -> &mut Self;
    fn comdat(self: &mut Self) -> &mut Self;
    fn section(self: &mut Self, name: &str) -> &mut Self;
    fn in_section(self: &mut Self, section: SectionId) -> &mut Self;
    fn offset(self: &mut Self, offset: u64) -> &mut Self;
    fn retain(self: &mut Self) -> &mut Self;
}

methods! {
    impl Function;
    fn new(symbol: impl Into<Symbol>) -> Self;
    fn reset(self: &mut Self, symbol: impl Into<Symbol>) -> &mut Self;
    fn code(self: &mut Self, code: &[u8]) -> &mut Self;
    fn relocation(self: &mut Self, relocation: Relocation) -> &mut Self;
    fn label(self: &mut Self, offset: u64, symbol: impl Into<Symbol>) -> &mut Self;
    fn align(self: &mut Self, align: u64) -> &mut Self;
    fn group(self: &mut Self, group: Group) -> &mut Self;
    fn comdat(self: &mut Self) -> &mut Self;
    fn section(self: &mut Self, name: &str) -> &mut Self;
    fn in_section(self: &mut Self, section: SectionId) -> &mut Self;
    fn offset(self: &mut Self, offset: u64) -> &mut Self;
    fn retain(self: &mut Self) -> &mut Self;
    fn thumb(self: &mut Self) -> &mut Self;
    fn source(self: &mut Self, name: SymbolId) -> &mut Self;
    fn cfg_hash(self: &mut Self, hash: CfgHash) -> &mut Self;
    fn counters(self: &mut Self, counters: Counters) -> &mut Self;
    fn probe(self: &mut Self, probe: Probe) -> &mut Self;
    fn inlined_probe(self: &mut Self, probe: Probe, stack: &[Inlinee]) -> &mut Self;
    fn rooted_probe(self: &mut Self, root: Guid, probe: Probe, stack: &[Inlinee]) -> &mut Self;
    fn attach(self: &mut Self, section: Section) -> &mut Self;
}

methods! {
    impl Object;
    fn declare_counters(self: &mut Self, function: SymbolId, count: u32) -> Result<Counters, Error>;
    fn add_counters(
        self: &mut Self,
        counters: Counters,
        function: impl Into<Symbol>,
        hash: CfgHash,
    ) -> Result<(), Error>;
    fn add_data(self: &mut Self, data: &Data) -> Result<u64, Error>;
    fn add_function(self: &mut Self, function: &Function) -> Result<u64, Error>;
    fn declare_section(self: &mut Self) -> Result<SectionId, Error>;
    fn add_section(self: &mut Self, section: &Section) -> Result<SectionId, Error>;
    fn new(target: Target) -> Self;
    fn with_options(target: Target, options: Options) -> Self;
    fn target(self: &Self) -> Target;
    fn symbol(self: &mut Self, name: &str) -> Result<SymbolId, Error>;
    fn distinct_symbol(self: &mut Self, name: &str) -> Result<SymbolId, Error>;
    fn add_symbol(
        self: &mut Self,
        symbol: impl Into<Symbol>,
        definition: Definition,
    ) -> Result<(), Error>;
    fn set_linkage(
        self: &mut Self,
        symbol: SymbolId,
        binding: Binding,
        visibility: Visibility,
    ) -> Result<(), Error>;
    fn add_descriptor(self: &mut Self, name: &str, hash: CfgHash) -> Result<(), Error>;
    fn set_address_significant(
        self: &mut Self,
        symbols: impl IntoIterator<Item = Reference>,
    ) -> Result<(), Error>;
    fn write(self: &Self, writer: impl Write) -> Result<(), Error>;
    fn to_bytes(self: &Self) -> Result<Vec<u8>, Error>;
    fn into_bytes(self: Self) -> Result<Vec<u8>, Error>;
}

methods! {
    impl Relocation;
    fn new(offset: u32, kind: RelocationType, to: impl Into<Reference>, addend: i64) -> Self;
}

methods! {
    impl Section;
    fn new(name: impl Into<String>) -> Self;
    fn id(self: &mut Self, id: SectionId) -> &mut Self;
    fn kind(self: &mut Self, kind: SectionType) -> &mut Self;
    fn flags(self: &mut Self, flags: SectionFlags) -> &mut Self;
    fn entry_size(self: &mut Self, size: u64) -> &mut Self;
    fn link(self: &mut Self, section: impl Into<SectionRef>) -> &mut Self;
    fn link_to_symbols(self: &mut Self) -> &mut Self;
    fn relocation_format(self: &mut Self, format: RelocationFormat) -> &mut Self;
    fn bytes(self: &mut Self, bytes: &[u8]) -> &mut Self;
    fn zeros(self: &mut Self, count: u64) -> &mut Self;
    fn relocation(self: &mut Self, relocation: Relocation) -> &mut Self;
    fn label(self: &mut Self, offset: u64, symbol: impl Into<Symbol>) -> &mut Self;
    fn align(self: &mut Self, align: u64) -> &mut Self;
    fn group(self: &mut Self, group: Group) -> &mut Self;
    fn group_table(self: &mut Self, group: Group, members: Vec<SectionRef>) -> &mut Self;
}

methods! {
    impl Error;
    fn item(self: &Self) -> &str;
    fn cause(self: &Self) -> &Cause;
}

methods! {
    impl Target;
    fn relocation(self: Self, name: &str) -> Option<RelocationType>;
}

methods! {
    impl Guid;
    fn of(name: impl AsRef<[u8]>) -> Self;
}

functions! {
    const fn Counters::symbol(this: Counters) -> SymbolId;
    const fn SectionRef::of(symbol: SymbolId) -> SectionRef;
    const fn SectionFlags::contains(this: SectionFlags, flags: SectionFlags) -> bool;
    const fn Symbol::new(id: SymbolId) -> Symbol;
    const fn Symbol::binding(this: Symbol, binding: Binding) -> Symbol;
    const fn Symbol::visibility(this: Symbol, visibility: Visibility) -> Symbol;
    const fn Symbol::kind(this: Symbol, kind: SymbolKind) -> Symbol;
    const fn Symbol::size(this: Symbol, size: u64) -> Symbol;
    const fn Symbol::other(this: Symbol, bits: u8) -> Symbol;
    const fn Target::with_flags(this: Target, flags: u32) -> Target;
    const fn Target::with_os_abi(this: Target, os_abi: u8) -> Target;
    const fn Target::with_relocation_format(
        this: Target,
        relocation_format: RelocationFormat,
    ) -> Target;
    const fn Target::architecture(this: Target) -> Architecture;
    const fn Probe::new(kind: ProbeKind, index: u32, offset: u32) -> Probe;
    const fn Probe::block(index: u32, offset: u32) -> Probe;
    const fn Probe::with_discriminator(this: Probe, discriminator: u32) -> Probe;
}

constants! {
    SectionFlags::WRITE: SectionFlags;
    SectionFlags::ALLOC: SectionFlags;
    SectionFlags::EXECUTE: SectionFlags;
    SectionFlags::MERGE: SectionFlags;
    SectionFlags::STRINGS: SectionFlags;
    SectionFlags::LINK_ORDER: SectionFlags;
    SectionFlags::GROUP: SectionFlags;
    SectionFlags::TLS: SectionFlags;
    SectionFlags::COMPRESSED: SectionFlags;
    SectionFlags::RETAIN: SectionFlags;
    SectionFlags::EXCLUDE: SectionFlags;
    SectionType::PROGBITS: SectionType;
    SectionType::NOTE: SectionType;
    SectionType::NOBITS: SectionType;
    SectionType::INIT_ARRAY: SectionType;
    SectionType::FINI_ARRAY: SectionType;
    SectionType::PREINIT_ARRAY: SectionType;
    SectionType::X86_64_UNWIND: SectionType;
    Target::X86_64: Target;
    Target::I686: Target;
    Target::AARCH64: Target;
    Target::ARM: Target;
    Target::RISCV32: Target;
    Target::RISCV64: Target;
    Target::S390X: Target;
    Target::PPC64LE: Target;
    Target::PPC64: Target;
    Target::LOONGARCH64: Target;
}

fields! {
    Reference => Self::Symbol { 0: SymbolId };
    Reference => Self::Section { 0: SectionRef };
    Cause => Self::ProbeOutsideCode { position: usize, offset: u32, size: u64; .. };
    Cause => Self::InlinedTooDeep { position: usize; .. };
    Cause => Self::RelocationOutside { position: usize, offset: u32, size: u64; .. };
    Cause => Self::AddendNotStorable { position: usize, offset: u32, addend: i64; .. };
    Cause => Self::RelocationTooLargeForElf32 { position: usize, field: &'static str; .. };
    Cause => Self::LabelOutside { position: usize, name: String, offset: u64, size: u64; .. };
    Cause => Self::DuplicateDefinition { name: String; .. };
    Cause => Self::ConflictingDescriptors { name: String, first: CfgHash, second: CfgHash; .. };
    Cause => Self::MissingDescriptor { guid: Guid, name: Option<String>; .. };
    Cause => Self::ConflictingGroup { signature: String; .. };
    Cause => Self::GroupMismatch { owner: String; .. };
    Cause => Self::NulInName { name: String; .. };
    Cause => Self::ConflictingSection { section: String; .. };
    Cause => Self::UnsuitableSection { section: String; .. };
    Cause => Self::Overlap { offset: u64, used: u64; .. };
    Cause => Self::MisalignedOffset { offset: u64, align: u64; .. };
    Cause => Self::BadAlignment { align: u64; .. };
    Cause => Self::BadMergeable { entry_size: u64; .. };
    Cause => Self::MustNotBeLocal { what: &'static str; .. };
    Cause => Self::UndefinedSymbol { name: String; .. };
    Cause => Self::InAttached { 0: Error };
    Cause => Self::TooLargeForElf32 { field: &'static str, value: u64; .. };
    Cause => Self::BadProfileName { name: String; .. };
    Cause => Self::LimitExceeded { limit: u64, unit: &'static str; .. };
    Cause => Self::Io { 0: io::Error };
    Options => Self { probe_naming: ProbeNaming, descriptor_key: DescriptorKey,
        descriptor_placement: DescriptorPlacement, require_descriptors: bool, retain_descriptors:
        bool, gnu_stack: bool, counter_linkage: CounterLinkage, unit_name: Option<String>; .. };
    DataKind => Self::Constants { size: u8 };
    DataKind => Self::Strings { char_size: u8 };
    Group => Self::Comdat { 0: SymbolId };
    Group => Self::Plain { 0: SymbolId };
    SectionFlags => Self { 0: u64 };
    SectionType => Self { 0: u32 };
    Definition => Self::Absolute { 0: u64 };
    Definition => Self::Common { align: u64 };
    Definition => Self::Alias { 0: SymbolId };
    RelocationType => Self { 0: u32 };
    CfgHash => Self { 0: u64 };
    Guid => Self { 0: u64 };
    Inlinee => Self { function: Guid, call_site: u32 };
    Probe => Self { index: u32, offset: u32, kind: ProbeKind, discriminator: u32, reserved: bool; ..
        };
}

variants! {
    Reference => None;
    Cause => ConflictingDescriptorPlacement, ProbesWithRelaxation, EmptySignature, EmptyName,
        ContentsInZeroFilled, UndefinedSection, SectionHandleReused, NoCounters,
        CountersWithoutHash, NoUnitName, ThumbOffArm, ForeignHandle;
    CounterLinkage => Comdat, Private;
    DescriptorKey => Name, NameAndHash;
    DescriptorPlacement => OwnGroup, Shared;
    ProbeNaming => Unique, Suffixed;
    DataKind => ReadOnly, RelocatedReadOnly, Writable, ZeroFilled, ThreadLocal,
        ThreadLocalZeroFilled;
    Binding => Local, Global, Weak, Unique;
    Definition => Undefined;
    SymbolKind => NoType, Object, Function, File, Common, Tls, IndirectFunction;
    Visibility => Default, Internal, Hidden, Protected;
    Architecture => X86_64, I686, Aarch64, Arm, Riscv32, Riscv64, S390x, Ppc64, LoongArch64;
    RelocationFormat => Rel, Rela;
    ProbeKind => Block, IndirectCall, DirectCall;
}

traits! {
    Counters: Auto, Clone, Copy, Debug, Eq, PartialEq;
    Data: Auto, Clone, Debug;
    Function: Auto, Clone, Debug;
    Object: Auto, Debug;
    Reference: Auto, Clone, Copy, Debug, Eq, From<SectionId>, From<SectionRef>, From<SymbolId>,
        PartialEq;
    Relocation: Auto, Clone, Copy, Debug, Eq, PartialEq;
    Section: Auto, Clone, Debug;
    SectionRef: Auto, Clone, Copy, Debug, Eq, From<SectionId>, PartialEq;
    Cause: Debug, Display, Send, Sync, Unpin, std::error::Error;
    Error: Debug, Display, From<io::Error>, Send, Sync, Unpin, std::error::Error;
    io::Error: From<Error>;
    CounterLinkage: Auto, Clone, Copy, Debug, Default, Eq, PartialEq;
    DescriptorKey: Auto, Clone, Copy, Debug, Default, Eq, PartialEq;
    DescriptorPlacement: Auto, Clone, Copy, Debug, Default, Eq, PartialEq;
    Options: Auto, Clone, Debug, Default, Eq, PartialEq;
    ProbeNaming: Auto, Clone, Copy, Debug, Default, Eq, PartialEq;
    DataKind: Auto, Clone, Copy, Debug, Eq, PartialEq;
    Group: Auto, Clone, Copy, Debug, Eq, PartialEq;
    SectionFlags: Auto, BitOr, Clone, Copy, Debug, Default, Eq, Hash, PartialEq;
    SectionType: Auto, Clone, Copy, Debug, Eq, Hash, PartialEq;
    Binding: Auto, Clone, Copy, Debug, Eq, PartialEq;
    Definition: Auto, Clone, Copy, Debug;
    SectionId: Auto, Clone, Copy, Debug, Eq, Hash, PartialEq;
    Symbol: Auto, Clone, Copy, Debug, From<SymbolId>;
    SymbolId: Auto, Clone, Copy, Debug, Eq, Hash, PartialEq;
    SymbolKind: Auto, Clone, Copy, Debug, Eq, PartialEq;
    Visibility: Auto, Clone, Copy, Debug, Default, Eq, PartialEq;
    Architecture: Auto, Clone, Copy, Debug, Eq, Hash, PartialEq;
    RelocationFormat: Auto, Clone, Copy, Debug, Eq, Hash, PartialEq;
    RelocationType: Auto, Clone, Copy, Debug, Eq, Hash, PartialEq;
    Target: Auto, Clone, Copy, Debug, Eq, FromStr, PartialEq;
    UnknownTarget: Auto, Clone, Debug, Display, Eq, PartialEq, std::error::Error;
    CfgHash: Auto, Clone, Copy, Debug, Display, Eq, Hash, PartialEq;
    Guid: Auto, Clone, Copy, Debug, Display, Eq, Hash, Ord, PartialEq, PartialOrd;
    Inlinee: Auto, Clone, Copy, Debug, Eq, Hash, Ord, PartialEq, PartialOrd;
    Probe: Auto, Clone, Copy, Debug, Eq, PartialEq;
    ProbeKind: Auto, Clone, Copy, Debug, Default, Eq, Hash, Ord, PartialEq, PartialOrd;
}
