//! The last stage: hands a function to the inner module.

use super::generate::{Generated, Output};
use super::prelude::*;
use super::{Callback, host};
use cranelift::error::catching;
use cranelift::functions::{Heat, relocations_of};
use differences::alignment;

pub(super) fn define<M: Module + 'static>(
    module: &mut M,
    context: &mut Context,
    Generated { id, hash, wants_disassembly, output, .. }: Generated,
    heat: Heat,
    defined: Callback<M>,
) -> ModuleResult<()> {
    let Output { function, code, probes } = output;
    let Some(code) = code else {
        context.clear();
        context.func = function;
        context.set_disasm(wants_disassembly);
        catching(|| module.define_function(id, context))?;
        // Only a module that puts off compiling, as this wrapper does, leaves no code.
        return context
            .compiled_code()
            .map_or(Ok(()), |code| defined(module, id, &context.func, code));
    };
    if let Some(own) = host::own_mut(module) {
        let compiled = own.extract(id, hash, &function, &code, probes)?;
        own.add_compiled(id, compiled, heat)?;
    } else {
        let name = module.declarations().get_function_decl(id).linkage_name(id);
        let relocations =
            relocations_of(&code, &function, id).map_err(|it| it.in_item("function", &name))?;
        module.define_function_bytes(id, alignment(&code), code.code_buffer(), &relocations)?;
    }
    defined(module, id, &function, &code)
}
