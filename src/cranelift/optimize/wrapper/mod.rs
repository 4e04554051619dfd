//! [`OptimizingModule`]: keeps the bodies that it is given, and optimizes them at the end.

mod body;
mod candidates;
mod define;
mod error;
mod expand;
mod generate;
mod heat;
mod pipeline;
mod plan;
mod prepare;
mod settings;
mod summary;
mod unsampled;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use indexmap::IndexMap;

use super::codegen::control::ControlPlane;
use super::codegen::isa::TargetIsa;
use super::codegen::{CompiledCode, Context, ir};
use super::module::{
    DataDescription, DataId, FuncId, Linkage, Module, ModuleDeclarations, ModuleError, ModuleReloc,
    ModuleResult,
};

pub use error::FinishError;
pub use settings::{Pass, Settings};
pub use summary::Summary;

use super::root::references::declared_function;
use super::{codegen, module, root};
use crate::profile::Profile;

/// A [`Module`] that optimizes another module's functions by a profile, on several threads.
///
/// `define_function` only keeps a copy of the body. [`finish`](Self::finish) then optimizes and
/// compiles them all, and defines them in the inner module. Everything else goes straight there,
/// and the inner module's own methods can be called on the wrapper.
///
/// ```
/// use probelf::cranelift::module::{Linkage, Module};
/// use probelf::cranelift::optimize::OptimizingModule;
/// # use probelf::cranelift::codegen::{Context, isa, settings};
/// # use probelf::cranelift::{ObjectBuilder, ObjectModule, module::default_libcall_names};
/// # let flags = settings::Flags::new(settings::builder());
/// # let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
/// # let module = ObjectModule::new(ObjectBuilder::new(isa, "a.c", default_libcall_names())?);
/// # let profile = probelf::profile::Profile::parse("g:1:1\n 1: 1\n !CFGChecksum: 1")?;
/// # let body = cranelift_reader::parse_functions("function %f() { block0: return }")?.remove(0);
///
/// let mut module = OptimizingModule::new(module).with_profile(profile);
/// let id = module.declare_function("f", Linkage::Export, &body.signature)?;
/// module.define_function(id, &mut Context::for_function(body))?;
///
/// let (module, summary) = module.finish()?;
/// assert_eq!(summary.functions, 1);
/// assert!(module.finish().emit()?.starts_with(b"\x7fELF"));
/// # anyhow::Ok(())
/// ```
pub struct OptimizingModule<M> {
    inner: M,
    profile: Option<Arc<Profile>>,
    settings: Settings,
    /// In the order in which they were defined.
    pending: IndexMap<FuncId, Pending>,
}

/// A function that the front end has defined, and that is not yet compiled.
struct Pending {
    function: ir::Function,
    wants_disassembly: bool,
}

/// What is called after each function is defined.
type Callback<'a, M> =
    &'a mut dyn FnMut(&mut M, FuncId, &ir::Function, &CompiledCode) -> ModuleResult<()>;

impl<M: Module + 'static> OptimizingModule<M> {
    /// Wraps `module`. Until it is given a profile, the wrapper only compiles.
    pub fn new(module: M) -> Self {
        Self {
            inner: module,
            profile: None,
            settings: Settings::default(),
            pending: IndexMap::new(),
        }
    }

    /// Sets the profile. Several modules can share one through an [`Arc`].
    #[must_use]
    pub fn with_profile(self, profile: impl Into<Arc<Profile>>) -> Self {
        Self { profile: Some(profile.into()), ..self }
    }

    /// Sets the number of threads, the budgets and the passes.
    #[must_use]
    pub fn with_settings(self, settings: Settings) -> Self {
        Self { settings, ..self }
    }

    /// Optimizes, compiles and defines every function, and gives back the inner module.
    ///
    /// # Errors
    ///
    /// If a function cannot be compiled or defined. Without the wrapper, `define_function` would
    /// have said so. If several fail, the error is the same with any number of threads.
    pub fn finish(self) -> Result<(M, Summary), FinishError> {
        self.finish_with(|_, _, _, _| Ok(()))
    }

    /// Like [`finish`](Self::finish), and calls `defined` right after each function is defined.
    ///
    /// It gets what a front end otherwise reads from the `Context` after `define_function`, to make
    /// debug info or exception tables: the optimized function, and its code.
    ///
    /// # Errors
    ///
    /// As for `finish`, and if `defined` fails.
    pub fn finish_with(
        mut self,
        mut defined: impl FnMut(&mut M, FuncId, &ir::Function, &CompiledCode) -> ModuleResult<()>,
    ) -> Result<(M, Summary), FinishError> {
        let functions = Vec::from_iter(self.pending);
        let profile = self.profile.as_deref();
        let summary =
            pipeline::run(&mut self.inner, functions, profile, &self.settings, &mut defined)?;
        Ok((self.inner, summary))
    }

    /// Fails as the inner module would if `id` cannot be defined, as far as the wrapper can tell.
    fn check_definable(&self, id: FuncId) -> ModuleResult<()> {
        let declaration = declared_function(self.declarations(), id)
            .ok_or_else(|| ModuleError::Undeclared(id.to_string()))?;
        let name = || declaration.linkage_name(id).into_owned();
        if !declaration.linkage.is_definable() {
            Err(ModuleError::InvalidImportDefinition(name()))
        } else if self.pending.contains_key(&id) {
            Err(ModuleError::DuplicateDefinition(name()))
        } else {
            Ok(())
        }
    }
}

impl<M> Deref for OptimizingModule<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.inner
    }
}

impl<M> DerefMut for OptimizingModule<M> {
    fn deref_mut(&mut self) -> &mut M {
        &mut self.inner
    }
}

impl<M: Module + 'static> Module for OptimizingModule<M> {
    fn isa(&self) -> &dyn TargetIsa {
        self.inner.isa()
    }

    fn declarations(&self) -> &ModuleDeclarations {
        self.inner.declarations()
    }

    fn declare_function(
        &mut self,
        name: &str,
        linkage: Linkage,
        signature: &ir::Signature,
    ) -> ModuleResult<FuncId> {
        self.inner.declare_function(name, linkage, signature)
    }

    fn declare_anonymous_function(&mut self, signature: &ir::Signature) -> ModuleResult<FuncId> {
        self.inner.declare_anonymous_function(signature)
    }

    fn declare_data(
        &mut self,
        name: &str,
        linkage: Linkage,
        writable: bool,
        tls: bool,
    ) -> ModuleResult<DataId> {
        self.inner.declare_data(name, linkage, writable, tls)
    }

    fn declare_anonymous_data(&mut self, writable: bool, tls: bool) -> ModuleResult<DataId> {
        self.inner.declare_anonymous_data(writable, tls)
    }

    fn declare_func_in_func(&mut self, id: FuncId, function: &mut ir::Function) -> ir::FuncRef {
        self.inner.declare_func_in_func(id, function)
    }

    fn declare_data_in_func(&self, id: DataId, function: &mut ir::Function) -> ir::GlobalValue {
        self.inner.declare_data_in_func(id, function)
    }

    fn define_function_with_control_plane(
        &mut self,
        id: FuncId,
        context: &mut Context,
        _: &mut ControlPlane,
    ) -> ModuleResult<()> {
        self.check_definable(id)?;
        let (function, wants_disassembly) = (context.func.clone(), context.want_disasm);
        self.pending.insert(id, Pending { function, wants_disassembly });
        Ok(())
    }

    fn define_function_bytes(
        &mut self,
        id: FuncId,
        alignment: u64,
        bytes: &[u8],
        relocations: &[ModuleReloc],
    ) -> ModuleResult<()> {
        self.check_definable(id)?;
        self.inner.define_function_bytes(id, alignment, bytes, relocations)
    }

    fn define_data(&mut self, id: DataId, description: &DataDescription) -> ModuleResult<()> {
        self.inner.define_data(id, description)
    }
}
