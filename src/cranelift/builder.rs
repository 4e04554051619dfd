//! [`ObjectBuilder`]: the settings that apply to a whole module.

use cranelift_codegen::ir::LibCall;
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use cranelift_module::ModuleResult;
use object::elf;

use super::error::{Problem, backend};
use super::flags::{self, LOWERING_ONLY};
use crate::format::target::{Architecture, Target};
use crate::write::Options;

pub(super) type LibcallNames = Box<dyn Fn(LibCall) -> String + Send + Sync>;

/// Configures an [`ObjectModule`](super::ObjectModule).
pub struct ObjectBuilder {
    pub(super) isa: OwnedTargetIsa,
    /// `isa` with optimization turned off. A function with probes is first optimized with `isa`,
    /// and then compiled with this.
    pub(super) lowering_isa: OwnedTargetIsa,
    pub(super) target: Target,
    pub(super) name: String,
    pub(super) libcall_names: LibcallNames,
    pub(super) options: Options,
    pub(super) per_function_section: bool,
    pub(super) per_data_object_section: bool,
    pub(super) unwind_info: bool,
    pub(super) probes: bool,
    pub(super) counters: bool,
    pub(super) unique_local_names: bool,
}

impl ObjectBuilder {
    /// Starts a module for `isa`.
    ///
    /// `name` is usually the source file's name. It must differ between the units of a program,
    /// because profiles use it to tell apart local functions of the same name. For `libcall_names`,
    /// most callers pass [`default_libcall_names`](cranelift_module::default_libcall_names).
    ///
    /// ```
    /// use probelf::cranelift::codegen::{isa, settings};
    /// use probelf::cranelift::module::{Module, default_libcall_names};
    /// use probelf::cranelift::{ObjectBuilder, ObjectModule};
    ///
    /// let flags = settings::Flags::new(settings::builder());
    /// let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
    /// let mut builder = ObjectBuilder::new(isa, "unit.c", default_libcall_names())?;
    /// builder.unique_local_names(true);
    /// let module = ObjectModule::new(builder);
    /// assert_eq!(module.isa().pointer_bits(), 64);
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the target does not use ELF.
    pub fn new(
        isa: OwnedTargetIsa,
        name: impl Into<Vec<u8>>,
        libcall_names: Box<dyn Fn(LibCall) -> String + Send + Sync>,
    ) -> ModuleResult<Self> {
        Ok(Self {
            target: target_of(&*isa)?,
            lowering_isa: flags::changed(&*isa, LOWERING_ONLY)?,
            isa,
            name: String::from_utf8_lossy(&name.into()).into_owned(),
            libcall_names,
            options: Options::default(),
            per_function_section: true,
            per_data_object_section: true,
            unwind_info: true,
            probes: true,
            counters: false,
            unique_local_names: false,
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
    /// on too, as it is by default.
    pub fn unwind_info(&mut self, enable: bool) -> &mut Self {
        self.unwind_info = enable;
        self
    }

    /// Whether to record a pseudo probe for each block and call. On by default.
    pub fn probes(&mut self, enable: bool) -> &mut Self {
        self.probes = enable;
        self
    }

    /// Whether each numbered block increments a counter, for an exact profile with no sampling.
    /// Off by default. The program must be linked with `clang -fprofile-instr-generate`.
    pub fn counters(&mut self, enable: bool) -> &mut Self {
        self.counters = enable;
        self
    }

    /// Whether a local function `f` is called `f.__uniq.<hash of the module's name>`, so that its
    /// profile does not merge with that of another unit's `f`. Off by default.
    pub fn unique_local_names(&mut self, enable: bool) -> &mut Self {
        self.unique_local_names = enable;
        self
    }

    /// Sets how the object lays out its profile data. [`Options::unit_name`] defaults to the
    /// module's name.
    pub fn options(&mut self, options: Options) -> &mut Self {
        self.options = options;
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

fn target_of(isa: &dyn TargetIsa) -> ModuleResult<Target> {
    let triple = isa.triple();
    let target: Target = triple.to_string().parse().map_err(backend)?;
    // A triple that is only an architecture, as in `.clif` files, has the format "unknown". We take
    // that to mean ELF.
    let format = triple.binary_format.to_string();
    if !["elf", "unknown"].contains(&format.as_str()) {
        return Err(Problem::NotElf { format }.in_item("target", &triple.to_string()));
    }
    if target.architecture() != Architecture::Riscv64 {
        return Ok(target);
    }
    // RISC-V's `e_flags` cannot come from the triple: Cranelift always uses the double-precision
    // float ABI, and has its own setting for compressed instructions.
    let flags = isa.isa_flags();
    let compresses =
        flags.iter().any(|flag| flag.name == "has_zca" && flag.as_bool() == Some(true));
    let compressed = if compresses { elf::EF_RISCV_RVC.0 } else { 0 };
    Ok(target.with_flags(elf::EF_RISCV_FLOAT_ABI_DOUBLE.0 | compressed))
}
