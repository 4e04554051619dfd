//! [`OptimizingModule`]: keeps the bodies that it is given, and optimizes them at the end.

mod body;
mod candidates;
mod error;
mod expand;
mod frames;
mod generate;
mod guard;
mod heat;
mod host;
mod pipeline;
mod plan;
mod prepare;
mod queue;
mod settings;
mod shallow;
mod shared;
mod steps;
mod summary;
mod variants;
mod warm;
mod weighing;

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use super::passes;
use super::prelude::{self, *};

pub use error::FinishError;
pub use settings::{Pass, Settings, Treatment};
pub use summary::{LeftAlone, Obstacle, Snapshot, Summary};

use self::queue::Queue;
use self::settings::Wishes;
use crate::profile::Profile;

/// A [`Module`] that optimizes another module's functions, by a profile if there is one.
///
/// `define_function` only keeps a copy of the body. [`finish`](Self::finish) then optimizes and
/// compiles them all, and defines them in the inner module. Everything else goes straight there,
/// and the inner module's own methods can be called on the wrapper. Functions stay in the order in
/// which they were defined, unless [`Settings::reorder_functions`] is on.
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
    wishes: Wishes,
    queue: Queue,
}

/// What is called after each function is defined.
type Callback<'a, M> =
    &'a mut dyn FnMut(&mut M, FuncId, &ir::Function, &CompiledCode) -> ModuleResult<()>;

impl<M: Module + 'static> OptimizingModule<M> {
    /// Wraps `module`. Without a profile, it is optimized by [guessing](Settings::guess_counts).
    pub fn new(mut module: M) -> Self {
        host::set_wrapped(&mut module, true);
        Self {
            inner: module,
            profile: None,
            settings: Settings::default(),
            wishes: Wishes::default(),
            queue: Queue::default(),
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

    /// Says what may be done to one function. Call it at any time before `finish`.
    pub fn set_treatment(&mut self, function: FuncId, treatment: Treatment) {
        self.wishes.treatments.insert(function, treatment);
    }

    /// Asks for a copy of a function after each pass. The copies come in [`Summary::snapshots`].
    pub fn dump_passes(&mut self, function: FuncId) {
        self.wishes.dumped.insert(function);
    }

    /// Optimizes, compiles and defines every function, and gives back the inner module.
    ///
    /// # Errors
    ///
    /// If a function cannot be compiled or defined. Without the wrapper, `define_function` would
    /// have said so. If several fail, the error is the same with any number of threads.
    ///
    /// Also if there is a profile or a function to inline always, and the inner module hides one of
    /// probelf's that has probes, counters, comdat groups or inline stacks. Nothing is guessed for
    /// such a module.
    pub fn finish(self) -> Result<(M, Summary), FinishError> {
        self.run(&mut |_, _, _, _| Ok(()))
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
        self.wishes.sees_code = true;
        self.run(&mut defined)
    }

    fn run(self, defined: Callback<M>) -> Result<(M, Summary), FinishError> {
        let Self { mut inner, profile, settings, wishes, queue } = self;
        host::set_wrapped(&mut inner, false);
        let summary =
            pipeline::run(&mut inner, queue, profile.as_deref(), &settings, &wishes, defined)?;
        Ok((inner, summary))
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
