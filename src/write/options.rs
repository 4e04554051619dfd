//! Choices that hold for a whole object.

/// How an [`Object`](crate::Object) lays out its profile data.
///
/// ```
/// use probelf::{Object, Options, ProbeNaming, Target};
///
/// let mut options = Options::default();
/// options.probe_naming = ProbeNaming::Suffixed;
/// let object = Object::with_options(Target::AARCH64, options);
/// ```
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Options {
    /// What a grouped probe section is called.
    pub probe_naming: ProbeNaming,
    /// What a descriptor's group is called.
    pub descriptor_key: DescriptorKey,
    /// Where the descriptors implied by [`Function::cfg_hash`](crate::Function::cfg_hash) go.
    pub descriptor_placement: DescriptorPlacement,
    /// Whether a probe whose function has no descriptor in this object is an error. On by default,
    /// because llvm-profgen aborts on such a probe.
    pub require_descriptors: bool,
    /// Whether descriptors are marked `SHF_GNU_RETAIN`. On by default, unlike in clang: GNU ld's
    /// `--gc-sections` otherwise drops descriptors that code inlined elsewhere still needs.
    pub retain_descriptors: bool,
    /// Whether to add `.note.GNU-stack`, which keeps the stack from being executable. On by
    /// default.
    pub gnu_stack: bool,
    /// How [`Counters`](crate::Counters) survive the removal of duplicate functions. In XCOFF they
    /// are always private.
    pub counter_linkage: CounterLinkage,
    /// Which copies of a comdat function share their counters.
    pub counter_key: CounterKey,
    /// Whether ARM and AArch64 code gets the mapping symbols `$a`, `$t`, `$x` and `$d`, by which a
    /// linker tells instructions from data. On by default. An item that starts with a label of such
    /// a name gets no other.
    pub mapping_symbols: bool,
    /// The name of this compilation unit, such as its source file. The counters of a local function
    /// appear in profiles as `<unit>:<function>`, which keeps them apart from those of functions
    /// with the same name in other units.
    pub unit_name: Option<String>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            probe_naming: ProbeNaming::default(),
            descriptor_key: DescriptorKey::default(),
            descriptor_placement: DescriptorPlacement::default(),
            require_descriptors: true,
            retain_descriptors: true,
            gnu_stack: true,
            counter_linkage: CounterLinkage::default(),
            counter_key: CounterKey::default(),
            mapping_symbols: true,
            unit_name: None,
        }
    }
}

/// What the probe section of grouped code is called.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Deserialize, serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum ProbeNaming {
    /// Every probe section is called `.pseudo_probe`, as in LLVM.
    #[default]
    Unique,
    /// `.pseudo_probe.<group signature>`. Profilers see these only if a linker script merges them.
    Suffixed,
}

/// The signature of a descriptor's group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Deserialize, serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum DescriptorKey {
    /// `.pseudo_probe_desc_<name>`, as in LLVM 22.
    #[default]
    Name,
    /// `.pseudo_probe_desc_<name>.<CFG hash in hex>`, so that same-named functions with different
    /// bodies each keep their descriptor through a link.
    NameAndHash,
}

/// Which section holds a descriptor.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum DescriptorPlacement {
    /// A section that is alone in a COMDAT group, so that a link keeps one copy.
    #[default]
    OwnGroup,
    /// The object's one ungrouped descriptor section, as in clang without `-ffunction-sections`.
    Shared,
}

/// Where counters and their records go.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Deserialize, serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum CounterLinkage {
    /// Each function's counters get a group of their own. It is not the function's group, because
    /// copies of the function that were inlined elsewhere may use them too. For a comdat function
    /// the group is COMDAT. Any other function's counters are local.
    #[default]
    Comdat,
    /// All counters are local, in ungrouped and retained sections that all functions share. A link
    /// keeps the counters of every copy of a function, which takes more room but needs no support
    /// from the linker.
    Private,
}

/// What identifies a function's counters, in a link and in a profile.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[cfg_attr(
    feature = "serde",
    derive(serde::Deserialize, serde::Serialize),
    serde(rename_all = "kebab-case")
)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub enum CounterKey {
    /// Copies of a comdat function share counters only if they have the same CFG hash and number
    /// of counters. Their symbol and group are `__profc_<name>.<hash in hex>.<count>`. Bit 60 of
    /// the hash is cleared in every record, since LLVM reads it as "context-sensitive".
    #[default]
    NameHashAndCount,
    /// All copies share the group `__profc_<name>`, and the hash is recorded as given, as with
    /// `clang -fprofile-instr-generate`. If copies differ, one can count in another function's
    /// counters.
    Name,
}
