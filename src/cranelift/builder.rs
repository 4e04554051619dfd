//! [`ObjectBuilder`]: the settings that apply to a whole module.

use object::elf;

use super::build_version::BuildVersion;
use super::error::backend;
use super::file_format::FileFormat;
use super::flags::{self, LOWERING_ONLY};
use super::prelude::*;
use super::profile_names::LocalNames;
use crate::format::target::{Architecture, Target};
use crate::write::Options;
use codegen::ir::LibCall;

pub(super) type LibcallNames = Box<dyn Fn(LibCall) -> String + Send + Sync>;

/// Configures an [`ObjectModule`](super::ObjectModule).
///
/// The defaults that are given here are those for ELF. For Mach-O and COFF they are
/// cranelift-object's, in which everything is off.
pub struct ObjectBuilder {
    pub(super) isa: OwnedTargetIsa,
    /// `isa` with optimization turned off. A function with probes is first optimized with `isa`,
    /// and then compiled with this.
    pub(super) lowering_isa: OwnedTargetIsa,
    pub(super) format: FileFormat,
    pub(super) target: Target,
    pub(super) name: String,
    pub(super) libcall_names: LibcallNames,
    pub(super) options: Options,
    pub(super) per_function_section: bool,
    pub(super) per_data_object_section: bool,
    pub(super) unwind_info: bool,
    pub(super) probes: bool,
    pub(super) counters: bool,
    pub(super) local_names: LocalNames,
    pub(super) build_version: Option<BuildVersion>,
}

impl ObjectBuilder {
    /// Starts a module for `isa`.
    ///
    /// `name` is usually the source file's name. It must differ between the units of a program,
    /// because profiles use it to tell apart local functions of the same name. For `libcall_names`,
    /// most callers pass [`default_libcall_names`](module::default_libcall_names).
    ///
    /// ```
    /// use probelf::cranelift::codegen::{isa, settings};
    /// use probelf::cranelift::module::{Module, default_libcall_names};
    /// use probelf::cranelift::{ObjectBuilder, ObjectModule};
    ///
    /// let flags = settings::Flags::new(settings::builder());
    /// let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
    /// let mut builder = ObjectBuilder::new(isa, "unit.c", default_libcall_names())?;
    /// builder.counters(true);
    /// let module = ObjectModule::new(builder);
    /// assert_eq!(module.isa().pointer_bits(), 64);
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// If cranelift-object does not support the target either.
    pub fn new(
        isa: OwnedTargetIsa,
        name: impl Into<Vec<u8>>,
        libcall_names: Box<dyn Fn(LibCall) -> String + Send + Sync>,
    ) -> ModuleResult<Self> {
        let format = format_of(&isa)?;
        let is_elf = format == FileFormat::Elf;
        Ok(Self {
            format,
            target: target_of(&*isa)?,
            lowering_isa: flags::changed(&*isa, LOWERING_ONLY)?,
            isa,
            name: String::from_utf8_lossy(&name.into()).into_owned(),
            libcall_names,
            options: Options::default(),
            per_function_section: is_elf,
            per_data_object_section: is_elf,
            unwind_info: is_elf,
            probes: is_elf,
            counters: false,
            local_names: LocalNames::Both,
            build_version: None,
        })
    }

    /// Whether each function gets its own section, so that a linker can drop it with its probes. On
    /// by default. A comdat function gets its own section either way.
    pub fn per_function_section(&mut self, enable: bool) -> &mut Self {
        self.per_function_section = enable;
        self
    }

    /// Whether each data object gets its own section. On by default.
    pub fn per_data_object_section(&mut self, enable: bool) -> &mut Self {
        self.per_data_object_section = enable;
        self
    }

    /// Whether to write `.eh_frame`. On by default. Cranelift's own `unwind_info` setting must be
    /// on too, as it is by default. A function for which the front end adds an entry of its own gets
    /// none from the module.
    pub fn unwind_info(&mut self, enable: bool) -> &mut Self {
        self.unwind_info = enable;
        self
    }

    /// Whether to record a pseudo probe for each block and call. On by default. Only ELF has probes,
    /// and for other formats this does nothing.
    pub fn probes(&mut self, enable: bool) -> &mut Self {
        self.probes = enable && self.format == FileFormat::Elf;
        self
    }

    /// Whether each numbered block increments a counter, for an exact profile with no sampling.
    /// Off by default. The program must be linked with `clang -fprofile-instr-generate`. For
    /// other formats than ELF, defining a function then fails.
    pub fn counters(&mut self, enable: bool) -> &mut Self {
        self.counters = enable;
        self
    }

    /// Gives a local function `f` only one symbol: `f.__uniq.<hash of the module's name>` if
    /// `enable` is true, and else `f`, whose profile then merges with that of another unit's `f`.
    ///
    /// By default it is called `f`, and if it has probes, also `f.<hash>`, by which profiles know
    /// it. This is only for ELF.
    pub fn unique_local_names(&mut self, enable: bool) -> &mut Self {
        let is_unique = enable && self.format == FileFormat::Elf;
        self.local_names = if is_unique { LocalNames::Unique } else { LocalNames::Plain };
        self
    }

    /// Sets how the object lays out its profile data. [`Options::unit_name`] defaults to the
    /// module's name.
    pub fn options(&mut self, options: Options) -> &mut Self {
        self.options = options;
        self
    }

    /// Says in a Mach-O object which system it is for. Apple's linker warns about an object that does
    /// not. From Cranelift 0.132 on, the default is what the triple says. Other formats ignore this.
    pub fn build_version(&mut self, version: BuildVersion) -> &mut Self {
        self.build_version = Some(version);
        self
    }

    /// Whether functions get probes or counters, either of which needs their blocks numbered.
    pub(super) fn is_profiled(&self) -> bool {
        self.probes || self.counters
    }

    /// The name by which a profile tells this unit's local functions from other units' functions of
    /// the same name.
    pub(super) fn unit_name(&self) -> &str {
        self.options.unit_name.as_deref().unwrap_or(&self.name)
    }
}

fn format_of(isa: &OwnedTargetIsa) -> ModuleResult<FileFormat> {
    // A triple that is only an architecture, as in `.clif` files, has the format "unknown".
    if !["elf", "unknown"].contains(&&*isa.triple().binary_format.to_string()) {
        // This fails if cranelift-object does not support the target.
        upstream::ObjectBuilder::new(isa.clone(), "", module::default_libcall_names())?;
    }
    Ok(FileFormat::of(&**isa))
}

/// The ELF target. For other formats, and for ABIs with 32-bit pointers on a 64-bit machine, it is
/// that of the bare architecture. Cranelift generates 64-bit code for those too.
fn target_of(isa: &dyn TargetIsa) -> ModuleResult<Target> {
    let triple = isa.triple();
    let target = triple.to_string().parse().or_else(|_| triple.architecture.to_string().parse());
    let target: Target = target.map_err(backend)?;
    if target.architecture() != Architecture::Riscv64 {
        return Ok(target);
    }
    // RISC-V's `e_flags` cannot come from the triple: Cranelift always uses the double-precision
    // float ABI, and has its own setting for compressed instructions.
    let compressed = if flags::is_set(isa, "has_zca") { elf::EF_RISCV_RVC.0 } else { 0 };
    Ok(target.with_flags(elf::EF_RISCV_FLOAT_ABI_DOUBLE.0 | compressed))
}
