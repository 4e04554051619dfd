//! Keeps the functions that the front end defines, in order, and passes all else to the inner module.

use std::num::NonZeroUsize;

use indexmap::IndexMap;

use super::OptimizingModule;
use super::body::take_function;
use super::prelude::*;
use cranelift::parallel;
use cranelift::references::declared_function;

/// The functions that the front end has defined, and the inner module has not yet seen.
#[derive(Default)]
pub(super) struct Queue {
    /// In the order in which they were defined.
    pub bodies: IndexMap<FuncId, Pending>,
    pub bytes: IndexMap<FuncId, Bytes>,
}

pub(super) struct Pending {
    pub function: ir::Function,
    pub wants_disassembly: bool,
}

/// A function that was given as machine code. It waits only so that it keeps its place.
pub(super) struct Bytes {
    /// How many bodies were defined before it.
    pub position: usize,
    pub alignment: u64,
    pub code: Vec<u8>,
    pub relocations: Vec<ModuleReloc>,
}

impl<M: Module + 'static> OptimizingModule<M> {
    /// Defines `functions` in the order given, and builds their bodies on up to `threads` threads.
    ///
    /// It stands in for [`ObjectModule::define_functions`](cranelift::ObjectModule::define_functions),
    /// over any module. The functions are compiled with all others, on the threads of the
    /// [`Settings`](super::Settings).
    ///
    /// # Errors
    ///
    /// With the error of the first function that cannot be built or defined. A panic counts as such
    /// an error. The functions before that one are defined, and the rest are not.
    pub fn define_functions(
        &mut self,
        functions: &[FuncId],
        threads: NonZeroUsize,
        build: impl Fn(FuncId, &mut Context) -> ModuleResult<()> + Sync,
    ) -> ModuleResult<()> {
        let convention = self.isa().default_call_conv();
        let build = |context: &mut Context, id| {
            context.clear();
            context.func.signature.call_conv = convention;
            build(id, context)?;
            Ok(Pending { function: take_function(context), wants_disassembly: context.want_disasm })
        };
        let definable =
            functions.iter().copied().take_while(|&id| self.check_definable(id).is_ok());
        let mut built = parallel::map(threads, definable.collect(), |_| 0, build).into_iter();
        for &id in functions {
            self.check_definable(id)?;
            self.queue.bodies.insert(id, built.next().expect("it was definable before too")?);
        }
        Ok(())
    }

    /// Fails as the inner module would if `id` cannot be defined, as far as the wrapper can tell.
    fn check_definable(&self, id: FuncId) -> ModuleResult<()> {
        let declaration = declared_function(self.declarations(), id)
            .ok_or_else(|| ModuleError::Undeclared(id.to_string()))?;
        let name = || declaration.linkage_name(id).into_owned();
        if !declaration.linkage.is_definable() {
            Err(ModuleError::InvalidImportDefinition(name()))
        } else if self.queue.bodies.contains_key(&id) || self.queue.bytes.contains_key(&id) {
            Err(ModuleError::DuplicateDefinition(name()))
        } else {
            Ok(())
        }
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
        self.queue.bodies.insert(id, Pending { function, wants_disassembly });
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
        let position = self.queue.bodies.len();
        if position == 0 {
            return self.inner.define_function_bytes(id, alignment, bytes, relocations);
        }
        let (code, relocations) = (bytes.to_vec(), relocations.to_vec());
        self.queue.bytes.insert(id, Bytes { position, alignment, code, relocations });
        Ok(())
    }

    fn define_data(&mut self, id: DataId, description: &DataDescription) -> ModuleResult<()> {
        self.inner.define_data(id, description)
    }
}
