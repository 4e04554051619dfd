//! The supported versions of Cranelift, and all that differs between them.
//!
//! Each version compiles the folder `cranelift` once more, as a module beside its own three crates.
//! So the code there never names those crates, and takes them from its `prelude`.
//!
//! Where versions differ, the code calls `differences`, which each version puts together from the
//! arms of the macro below. `CONTRIBUTING.md` says how to add a version.

/// One arm for each way in which some versions do a thing.
macro_rules! difference {
    (memory_flags_in_instructions) => {
        pub use ir::MemFlags as MemoryFlags;
        pub fn flags_of(_: &ir::DataFlowGraph, flags: ir::MemFlags) -> MemoryFlags {
            flags
        }
        pub fn stored_flags(_: &mut ir::DataFlowGraph, flags: MemoryFlags) -> ir::MemFlags {
            flags
        }
    };
    (memory_flags_in_a_table) => {
        pub use ir::MemFlagsData as MemoryFlags;
        pub fn flags_of(dfg: &ir::DataFlowGraph, flags: ir::MemFlags) -> MemoryFlags {
            dfg.mem_flags[flags]
        }
        pub fn stored_flags(dfg: &mut ir::DataFlowGraph, flags: MemoryFlags) -> ir::MemFlags {
            dfg.mem_flags.insert_unchecked(flags)
        }
    };
    (section_by_segment_and_name) => {
        pub fn custom_section(data: &super::module::DataDescription) -> Option<&str> {
            data.custom_segment_section.as_ref().map(|it| it.1.as_str())
        }
    };
    (section_by_name) => {
        pub fn custom_section(data: &super::module::DataDescription) -> Option<&str> {
            data.custom_section.as_deref()
        }
    };
    (finalized_buffer) => {
        pub use super::codegen::FinalizedRelocTarget as RelocationTarget;
        pub fn alignment(code: &super::codegen::CompiledCode) -> u64 {
            code.buffer.alignment.into()
        }
        pub fn locations(
            code: &super::codegen::CompiledCode,
        ) -> impl Iterator<Item = (std::ops::Range<u32>, ir::SourceLoc)> {
            code.buffer.get_srclocs_sorted().iter().map(|it| (it.start..it.end, it.loc))
        }
    };
    (plain_buffer) => {
        pub use super::codegen::RelocTarget as RelocationTarget;
        pub fn alignment(code: &super::codegen::CompiledCode) -> u64 {
            code.buffer.min_alignment.into()
        }
        pub fn locations(
            code: &super::codegen::CompiledCode,
        ) -> impl Iterator<Item = (std::ops::Range<u32>, ir::SourceLoc)> {
            code.buffer.get_srclocs_sorted().iter().map(|it| (it.start..it.end, it.loc.as_abs()))
        }
    };
    (bare_mach_o_flags) => {
        pub fn mach_o_flags(flags: u32) -> object::SectionFlags {
            object::SectionFlags::MachO { flags }
        }
        pub fn mach_o_relocation(r_type: u8, r_length: u8) -> object::RelocationFlags {
            object::RelocationFlags::MachO { r_type, r_pcrel: false, r_length }
        }
        pub fn mach_o_build_version(platform: u32, minos: u32, sdk: u32) -> MachOBuildVersion {
            let mut version = MachOBuildVersion::default();
            (version.platform, version.minos, version.sdk) = (platform, minos, sdk);
            version
        }
    };
    (typed_mach_o_flags) => {
        pub fn mach_o_flags(flags: u32) -> object::SectionFlags {
            object::SectionFlags::MachO { flags: object::macho::SectionFlags(flags), reserved2: 0 }
        }
        pub fn mach_o_relocation(kind: u8, r_length: u8) -> object::RelocationFlags {
            let r_type = object::macho::RelocationType(kind);
            object::RelocationFlags::MachO { r_type, r_pcrel: false, r_length }
        }
        pub fn mach_o_build_version(platform: u32, minos: u32, sdk: u32) -> MachOBuildVersion {
            use object::macho::{Platform, Version};
            let mut version = MachOBuildVersion::default();
            (version.platform, version.minos, version.sdk) =
                (Platform(platform), Version(minos), Version(sdk));
            version
        }
    };
}

/// What must stand beside the folder in a version's module.
macro_rules! surroundings {
    ($codegen:ident, $module:ident, $object:ident; $($difference:ident)*) => {
        pub use {$codegen as codegen, $module as module};
        use $object as upstream;

        mod differences {
            use super::codegen::ir;
            use super::upstream::object::{self, write::MachOBuildVersion};
            $(difference!($difference);)*
        }
    };
}

/// A version other than the default. The examples in the documentation are for that one.
macro_rules! version {
    ($feature:literal, $name:ident, $($surroundings:tt)*) => {
        #[cfg(all(feature = $feature, not(doctest)))]
        #[path = "."]
        pub mod $name {
            surroundings!($($surroundings)*);
            #[path = "mod.rs"]
            #[allow(clippy::duplicate_mod, reason = "each version compiles it against its own crates")]
            pub mod cranelift;
        }
    };
}

// This one is written out, because rustfmt does not follow modules into macros.
#[cfg(feature = "cranelift")]
#[path = "."]
pub mod v0_135 {
    surroundings!(cranelift_codegen, cranelift_module, cranelift_object;
        memory_flags_in_a_table section_by_name finalized_buffer bare_mach_o_flags);
    #[path = "mod.rs"]
    pub mod cranelift;

    /// Runs the Rust in the manual.
    #[cfg(doctest)]
    #[doc = include_str!("../../docs/cranelift.md")]
    #[doc = include_str!("../../docs/debug-info.md")]
    #[doc = include_str!("../../docs/optimizing.md")]
    #[doc = include_str!("../../docs/profiles.md")]
    #[allow(rustdoc::invalid_codeblock_attributes)]
    struct Manual;
}

version!("cranelift-0_130", v0_130, cranelift_codegen_0_130, cranelift_module_0_130, cranelift_object_0_130;
    memory_flags_in_instructions section_by_segment_and_name finalized_buffer bare_mach_o_flags);
version!("cranelift-0_131", v0_131, cranelift_codegen_0_131, cranelift_module_0_131, cranelift_object_0_131;
    memory_flags_in_instructions section_by_segment_and_name finalized_buffer bare_mach_o_flags);
version!("cranelift-0_132", v0_132, cranelift_codegen_0_132, cranelift_module_0_132, cranelift_object_0_132;
    memory_flags_in_instructions section_by_segment_and_name finalized_buffer bare_mach_o_flags);
version!("cranelift-0_133", v0_133, cranelift_codegen_0_133, cranelift_module_0_133, cranelift_object_0_133;
    memory_flags_in_a_table section_by_segment_and_name finalized_buffer bare_mach_o_flags);
version!("cranelift-0_134", v0_134, cranelift_codegen_0_134, cranelift_module_0_134, cranelift_object_0_134;
    memory_flags_in_a_table section_by_segment_and_name finalized_buffer bare_mach_o_flags);
version!("cranelift-0_136", v0_136, cranelift_codegen_0_136, cranelift_module_0_136, cranelift_object_0_136;
    memory_flags_in_a_table section_by_name finalized_buffer typed_mach_o_flags);
version!("cranelift-0_137", v0_137, cranelift_codegen_0_137, cranelift_module_0_137, cranelift_object_0_137;
    memory_flags_in_a_table section_by_name plain_buffer typed_mach_o_flags);
