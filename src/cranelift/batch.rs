//! Defines many functions at once, compiling them on several threads.

use std::num::NonZeroUsize;

use super::error::catching;
use super::functions::Heat;
use super::object_module::ObjectModule;
use super::parallel;
use super::prelude::*;

/// How many functions are compiled before they are added. It bounds the memory that they wait in.
const BATCH: usize = 4096;

impl ObjectModule {
    /// Defines `functions` in the order given, and compiles them on up to `threads` threads.
    ///
    /// `build` runs on those threads too. It gets a cleared context, and must put the function's
    /// body in it: by building it there, or by moving in one that was built before. The object is
    /// the same as if each body had been passed to `define_function`, with any number of threads.
    /// With counters on, only the calling thread works.
    ///
    /// ```
    /// use probelf::cranelift::module::{Linkage, Module};
    /// # use probelf::cranelift::codegen::{isa, settings};
    /// # use probelf::cranelift::{ObjectBuilder, ObjectModule, module::default_libcall_names};
    /// # let flags = settings::Flags::new(settings::builder());
    /// # let isa = isa::lookup_by_name("x86_64-unknown-linux-gnu")?.finish(flags)?;
    /// # let mut module = ObjectModule::new(ObjectBuilder::new(isa, "a.c", default_libcall_names())?);
    /// # let body = cranelift_reader::parse_functions("function %f() { block0: return }")?.remove(0);
    ///
    /// let f = module.declare_function("f", Linkage::Export, &body.signature)?;
    /// let g = module.declare_function("g", Linkage::Export, &body.signature)?;
    /// module.define_functions(&[f, g], std::thread::available_parallelism()?, |_, context| {
    ///     context.func.clone_from(&body);
    ///     Ok(())
    /// })?;
    /// assert!(module.finish().emit()?.starts_with(b"\x7fELF"));
    /// # anyhow::Ok(())
    /// ```
    ///
    /// # Errors
    ///
    /// With the error of the first function that cannot be built, compiled or defined. A panic
    /// counts as such an error. The functions before that one are defined, and the rest are not.
    pub fn define_functions(
        &mut self,
        functions: &[FuncId],
        threads: NonZeroUsize,
        build: impl Fn(FuncId, &mut Context) -> ModuleResult<()> + Sync,
    ) -> ModuleResult<()> {
        // Counters must be recorded in the module before code that increments them is compiled.
        if self.config.counters || threads == NonZeroUsize::MIN {
            let mut context = Context::new();
            return functions.iter().try_for_each(|&id| {
                catching(|| {
                    self.build_body(id, &mut context, &build)?;
                    self.compile_function(id, &mut context, &mut ControlPlane::default())
                })
            });
        }
        for batch in functions.chunks(BATCH) {
            let compile = |context: &mut Context, id| {
                self.build_body(id, context, &build)?;
                let numbered = self.number(id, context)?;
                self.compile_numbered(id, context, &mut ControlPlane::default(), numbered)
            };
            // No body exists yet, so we cannot tell which are the costly ones.
            let compiled = parallel::map(threads, batch.to_vec(), |_| 0, compile);
            for (&id, compiled) in batch.iter().zip(compiled) {
                self.add_compiled(id, compiled?, Heat::Ordinary)?;
            }
        }
        Ok(())
    }

    fn build_body(
        &self,
        id: FuncId,
        context: &mut Context,
        build: &impl Fn(FuncId, &mut Context) -> ModuleResult<()>,
    ) -> ModuleResult<()> {
        self.check_definable(id)?;
        context.clear();
        context.func.signature.call_conv = self.config.isa.default_call_conv();
        build(id, context)
    }
}
