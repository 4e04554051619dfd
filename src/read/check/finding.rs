//! The rules of `check`, each with its level and its fix, and the findings that report them.

use std::fmt;

use super::linker::{Linker, listed};

/// How much a finding matters.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub enum Level {
    /// Some links or profiles go wrong. Compilers' ordinary output can have these.
    Warning,
    /// The file is broken, or the link of the given files is.
    Error,
}

impl fmt::Display for Level {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Warning => "warning",
            Self::Error => "error",
        })
    }
}

macro_rules! rules {
    ($($(#[$doc:meta])* $rule:ident: $level:ident, $name:literal, $fix:literal;)*) => {
        /// A kind of finding. It displays as its [name](Self::name).
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Rule {
            $($(#[$doc])* $rule,)*
        }

        impl Rule {
            /// Every rule.
            pub const ALL: &[Self] = &[$(Self::$rule),*];

            /// A name that scripts can rely on, such as `probes-outside-group`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$rule => $name,)* }
            }

            /// The usual level of its findings; see [`Finding::level`].
            pub const fn level(self) -> Level {
                match self { $(Self::$rule => Level::$level,)* }
            }

            /// What to do about it.
            pub const fn fix(self) -> &'static str {
                match self { $(Self::$rule => $fix,)* }
            }
        }
    };
}

rules! {
    /// Probes and their code are not in the same group, so a linker can keep one without the other.
    ProbesOutsideGroup: Error, "probes-outside-group",
        "give each section of code its own probe section, in the same group as the code";
    /// A relocation section is not in the group of the section that it applies to.
    RelocationsOutsideGroup: Error, "relocations-outside-group",
        "put a relocation section in the same group as the section that it applies to";
    /// A section has `SHF_LINK_ORDER` but no `sh_link`, so lld's `--gc-sections` drops it.
    LinkOrderWithoutLink: Error, "link-order-without-link",
        "set sh_link to the section that it describes, or clear SHF_LINK_ORDER";
    /// A probe section's `sh_link` names code that it does not describe, so it is kept or dropped
    /// with the wrong code.
    ProbesLinkedElsewhere: Error, "probes-linked-elsewhere",
        "give each section of code its own probe section, with sh_link set to the code";
    /// A section is listed by two groups, or twice by one.
    SectionInTwoGroups: Error, "section-in-two-groups",
        "list each section once, in one group";
    /// A section has `SHF_GROUP`, but no group lists it.
    GroupFlagWithoutGroup: Error, "group-flag-without-group",
        "list the section in its group, or clear SHF_GROUP";
    /// A group has no signature, so a linker takes all such groups for copies of one.
    EmptySignature: Error, "empty-signature",
        "set the group's sh_info to a named symbol of the table in its sh_link";
    /// A group lists something that cannot be a member.
    InvalidGroupMember: Error, "invalid-group-member",
        "list only the indices of sections that exist and are not groups";
    /// A descriptor is dropped with a function's code, though inlined copies still need it.
    DescriptorInFunctionGroup: Error, "descriptor-in-function-group",
        "put each descriptor alone in a COMDAT group named .pseudo_probe_desc_<function>";
    /// Probes or descriptors cannot be decoded, or a sentinel is not the first probe of its tree.
    MalformedProbes: Error, "malformed-probes",
        "write whole records back to back, with no header or padding";
    /// A probe lies before the start or past the end of its function.
    ProbeBeyondFunction: Error, "probe-beyond-function",
        "count probe offsets from the function symbol, and give the symbol its full size";
    /// Allocated code or data refers to a local symbol in a COMDAT group that it is not in. The
    /// link fails when another file's copy of the group wins.
    ReferenceIntoGroup: Warning, "reference-into-group",
        "refer to a weak or global symbol of the group, or move the referring section into it";
    /// Probes name a function that none of the files describes. llvm-profgen aborts on them.
    MissingDescriptor: Warning, "missing-descriptor",
        "emit a descriptor for every function that has probes, inlined ones included";
    /// One function is described with different CFG hashes.
    ConflictingCfgHash: Warning, "conflicting-cfg-hash",
        "build every copy from the same source and options, or give different functions different names";
    /// A weak function outside a COMDAT group has another definition, so the losing copy's probes
    /// stay.
    WeakDuplicate: Warning, "weak-duplicate",
        "put every copy, with its probes, in a COMDAT group named after the function";
    /// A counter record outside a COMDAT group points at weak counters, which are then counted
    /// once for each record.
    WeakCounters: Warning, "weak-counters",
        "make the counters local, or put them in one COMDAT group with their record";
    /// Probes count from a symbol that their object does not define.
    ProbesWithoutSymbol: Warning, "probes-without-symbol",
        "keep the function's symbol, and if it is renamed, name it in a sentinel probe";
    /// A linked file has probes that do not fit their function. They most likely describe a copy of
    /// it that the linker did not choose.
    StaleProbes: Warning, "stale-probes",
        "build every copy with the same compiler and options; `probelf check` on the inputs may find the duplicate";
    /// A linked file has probes outside its first `.pseudo_probe` section, where profilers miss
    /// them.
    UnmergedProbeSections: Warning, "unmerged-probe-sections",
        "link with lld or GNU ld, and the script from `probelf linker-script`";
    /// Copies of a COMDAT group hold different numbers of counters, so one copy's code can count in
    /// another function's counters.
    ConflictingCounters: Error, "conflicting-counters",
        "name the group after the hash and count too, as counter-key = \"name-hash-and-count\" does";
    /// The program runs in continuous mode, but code does not add the bias to its counters'
    /// address.
    CountersWithoutBias: Error, "counters-without-bias",
        "add __llvm_profile_counter_bias to each counter's address, or drop -fprofile-continuous";
    /// The profile runtime is of a version, or in a mode, that misreads some of the counters.
    MisreadCounters: Error, "misread-counters",
        "use LLVM 19 or later, and plain -fprofile-instr-generate or -fprofile-generate throughout";
    /// In PowerPC's ELFv1 ABI, a function's symbol points to its code and not to an `.opd` entry.
    FunctionOutsideOpd: Error, "function-outside-opd",
        "define the symbol in .opd, or use an ELFv2 target such as ppc64";
    /// A counter record's hash has bit 60 set, which LLVM reads as "context-sensitive".
    ContextSensitiveHash: Warning, "context-sensitive-hash",
        "clear bit 60 of the hash, as counter-key = \"name-hash-and-count\" does";
    /// The decoder cannot tell which function some probes belong to.
    AmbiguousProbes: Warning, "ambiguous-probes",
        "give local functions unique names, as clang's -funique-internal-linkage-names does";
    /// A symbol that the link needs is defined in a copy of a group that loses.
    DiscardedDefinition: Error, "discarded-definition",
        "define the same symbols, with the same bindings, in every copy, or give the groups different signatures";
    /// A section refers to a local symbol or a section of a copy of a group that loses.
    DiscardedReference: Error, "discarded-reference",
        "refer to a weak or global symbol of the group, or move the referring section into it";
    /// A symbol of a group is defined again outside the copies of that group, and is not weak.
    DuplicateDefinition: Error, "duplicate-definition",
        "put every definition in a COMDAT group of one signature, or make them weak";
    /// A linker takes groups of different signatures for copies of one, and drops all but the first.
    SignatureCollision: Error, "signature-collision",
        "sign each group with a named symbol, not with a section's";
    /// A group has no members.
    EmptyGroup: Error, "empty-group",
        "remove the group along with its last member";
    /// A group's header, flags or place in the file are such that a linker refuses the object.
    RejectedGroup: Error, "rejected-group",
        "write a group before its members, as 4-byte words that start with 0 or GRP_COMDAT, and set SHF_GROUP on the members only";
    /// Two unwind entries cover the same code.
    DuplicateUnwindEntry: Error, "duplicate-unwind-entry",
        "write one entry for each range of code, and relocate it against the code's section symbol";
    /// A thread-local symbol is in a section that is not thread-local.
    TlsOutsideTlsSection: Error, "tls-outside-tls-section",
        "put it in .tdata, .tbss or another section with SHF_TLS";
    /// A section with `SHF_MERGE` is writable, or does not consist of whole entries.
    MalformedMergeable: Error, "malformed-mergeable",
        "keep it read-only and fill it with whole entries or terminated strings, or clear SHF_MERGE";
    /// In XCOFF, weak counters or records share a csect, of which the linker cannot drop a part.
    WeakCountersInCsect: Error, "weak-counters-in-csect",
        "make counters and records private, whatever the linkage of their function";
    /// The copies of a group disagree on a symbol, so that it vanishes or another order fails.
    GroupCopiesDiffer: Warning, "group-copies-differ",
        "compare the copies with `probelf check --explain SIGNATURE`, and define the same symbols in each";
    /// Groups count as copies of each other, though they seem to be unrelated.
    AmbiguousSignature: Warning, "ambiguous-signature",
        "give each group a signature of its own, or make a local function's group plain";
    /// A member of a group lacks `SHF_GROUP`, so GNU ld may keep it when it discards the group.
    MemberWithoutGroupFlag: Warning, "member-without-group-flag",
        "set SHF_GROUP on every member of a group";
    /// An unwind entry points at a global symbol of a COMDAT group, and so stays if its copy loses.
    UnwindEntryBySymbol: Warning, "unwind-entry-by-symbol",
        "relocate the entry against the code's section symbol";
    /// Nothing ties probes to their code, so they stay when `--gc-sections` drops it.
    ProbesOutliveCode: Warning, "probes-outlive-code",
        "give the probe section SHF_LINK_ORDER, with sh_link set to the code";
    /// llvm-profgen derives another function's name from a symbol, and drops its samples.
    NameLostByProfgen: Warning, "name-lost-by-profgen",
        "rename the function, add debug info, or make the profile with `probelf profile`";
    /// A probe's index is above 65,535, for which llvm-profdata rejects a whole profile.
    LargeProbeIndex: Warning, "large-probe-index",
        "number a function's probes from 1 without gaps, or split the function";
    /// A file, or a part of an archive, offers nothing that can be checked.
    NotExamined: Warning, "not-examined",
        "check objects built without -flto, or a program that has its symbols and profile data";
    /// Copies of a variable in a COMDAT group differ in size, or copies of a vtable in the function
    /// that a slot holds. The link says nothing, and code uses a copy that it was not compiled for.
    OdrViolation: Error, "odr-violation",
        "compile both files with the same definition, macros and options, or give the two different names";
}

impl fmt::Display for Rule {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// Something wrong with a file. Control characters in its names are escaped.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Finding {
    /// Its name and fix.
    pub rule: Rule,
    /// The rule's level, with three exceptions. A [denied](super::Checker::deny) rule gives errors.
    /// What a linker would reject is only a warning in a part of the files that the link does not use.
    /// Among several objects, so is an invalid group that harms no linker.
    pub level: Level,
    /// The path, with `(member)` after it in an archive.
    pub file: String,
    /// The section, symbol or function at fault, as the start of a sentence.
    pub culprit: String,
    /// The rest of that sentence.
    pub problem: String,
    /// The linkers that it goes wrong with. It is empty if the rule is not about particular ones.
    pub linkers: Vec<Linker>,
}

impl Finding {
    pub(super) fn new(
        rule: Rule,
        file: &str,
        culprit: impl fmt::Display,
        problem: impl fmt::Display,
    ) -> Self {
        let (file, culprit, problem) = (file.to_owned(), culprit.to_string(), problem.to_string());
        Self { rule, level: rule.level(), file, culprit, problem, linkers: Vec::new() }
    }

    pub(super) fn of(self, linkers: &[Linker]) -> Self {
        Self { linkers: linkers.to_vec(), ..self }
    }

    /// The culprit, the problem and the linkers affected, as one line.
    pub fn message(&self) -> impl fmt::Display {
        fmt::from_fn(|f| {
            write!(f, "{} {}", self.culprit, self.problem)?;
            match &*self.linkers {
                [] => Ok(()),
                linkers => write!(f, " (affects {})", listed(linkers)),
            }
        })
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { rule, level, file, .. } = self;
        write!(f, "{file}: {level}[{rule}]: {}\n  fix: {}", self.message(), rule.fix())
    }
}

#[cfg(feature = "spec")]
impl serde::Serialize for Finding {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        use serde::ser::SerializeMap;
        let mut map = serializer.serialize_map(None)?;
        for (key, value) in [
            ("name", self.rule.name()),
            ("level", &self.level.to_string()),
            ("file", &self.file),
            ("culprit", &self.culprit),
            ("problem", &self.problem),
            ("fix", self.rule.fix()),
        ] {
            map.serialize_entry(key, value)?;
        }
        if !self.linkers.is_empty() {
            map.serialize_entry("linkers", &self.linkers)?;
        }
        map.end()
    }
}
