//! The tables that a front end writes from compiled code, in the form that `generated_main.c` reads.

use std::collections::HashMap;

use probelf::cranelift::ObjectModule;
use probelf::cranelift::codegen::CompiledCode;
#[cfg(not(cranelift = "0.137"))]
use probelf::cranelift::codegen::FinalizedMachExceptionHandler as Handler;
#[cfg(cranelift = "0.137")]
use probelf::cranelift::codegen::MachExceptionHandler as Handler;
use probelf::cranelift::codegen::ir::Endianness;
use probelf::cranelift::module::{DataDescription, FuncId, Linkage, Module, ModuleResult};

use super::is_hook;
use crate::optimizer::unit::{Unit, id_of, name_of};

#[derive(Default)]
pub struct Tables {
    /// For each function, pairs of a return address and the offset of a reference on the stack.
    roots: HashMap<FuncId, Vec<u64>>,
}

impl Tables {
    /// Notes the stack maps of a function that was just defined, and gives it an exception table.
    pub fn add(
        &mut self,
        module: &mut ObjectModule,
        id: FuncId,
        code: &CompiledCode,
    ) -> ModuleResult<()> {
        let roots = self.roots.entry(id).or_default();
        for (return_address, _, map) in code.buffer.user_stack_maps() {
            roots.extend(map.entries().flat_map(|it| [*return_address, it.1].map(u64::from)));
        }

        let mut sites = Vec::new();
        for site in code.buffer.call_sites() {
            // Inlining puts the handlers of the calls around it after a call's own.
            let (handler, catches) = match site.exception_handlers.first() {
                None => continue,
                Some(Handler::Default(handler)) => (*handler, 1),
                Some(Handler::Tag(_, handler)) => (*handler, 0),
                Some(other) => panic!("no program has {other:?}"),
            };
            #[cfg(cranelift = "0.137")]
            let handler = handler.as_offset();
            sites.extend([site.ret_addr, handler, catches].map(u64::from));
        }
        if !sites.is_empty() {
            sites.push(0);
            let (table, personality) = (words(module, &sites), id_of(module, "personality"));
            module.define_exception_table(id, personality, &table)?;
        }
        Ok(())
    }

    /// Defines `function_table`, in the order in which the unit defines its functions, and gives
    /// the object.
    pub fn finish(self, mut module: ObjectModule, unit: &Unit) -> Vec<u8> {
        // The address of a hook may be that of its replacement.
        let listed = Vec::from_iter(unit.bodies().filter(|(_, it)| !is_hook(&name_of(it))));
        let (mut table, mut roots) = (vec![listed.len() as u64], Vec::new());
        for (id, _) in &listed {
            table.extend([0, (1 + 2 * listed.len() + roots.len()) as u64]);
            roots.extend(self.roots[id].iter().chain(&[0]));
        }
        let mut table = words(&module, &[table, roots].concat());
        for (offset, (id, _)) in (8..).step_by(16).zip(listed) {
            let function = module.declare_func_in_data(id, &mut table);
            table.write_function_addr(offset, function);
        }
        let id = module.declare_data("function_table", Linkage::Export, true, false).unwrap();
        module.define_data(id, &table).unwrap();
        module.finish().emit().unwrap()
    }
}

fn words(module: &ObjectModule, words: &[u64]) -> DataDescription {
    let bytes = match module.isa().endianness() {
        Endianness::Little => u64::to_le_bytes,
        Endianness::Big => u64::to_be_bytes,
    };
    let mut data = DataDescription::new();
    data.define(words.iter().copied().flat_map(bytes).collect());
    data.set_align(8);
    data
}
