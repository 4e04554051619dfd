//! Counts each numbered block exactly, with code that increments a counter.
//!
//! A function has a counter per block, in the order of their indices. An inlined copy of a block
//! increments the counter of the function that it came from.
//!
//! Each increment adds the runtime's bias to the counter's address, so that the same code counts
//! with and without `-fprofile-continuous`.

use indexmap::IndexMap;

use super::error::backend;
use super::marks::Marks;
use super::object_module::ObjectModule;
use super::prelude::*;
use super::references::{COUNTER_BIAS, COUNTERS};
use crate::format::counters::COUNTER_SIZE;
use crate::write::Counters;
use differences::MemoryFlags;

impl ObjectModule {
    /// With counters on, inserts code at the start of each marked block that adds one to its counter.
    pub(super) fn instrument(
        &self,
        function: &mut ir::Function,
        marks: &Marks,
    ) -> ModuleResult<()> {
        if !self.config.counters {
            return Ok(());
        }
        self.config.format.require_elf("counters are")?;
        let pointer = self.config.isa.pointer_type();
        let flags = MemoryFlags::trusted();
        // The runtime sets the bias once, at start-up, so one load can serve a whole function.
        let bias_flags = flags.with_readonly().with_can_move();
        let (mut symbols, mut bias) = (IndexMap::new(), None);
        for (block, frame) in marks.blocks() {
            let source = self.sources.get(frame.function);
            let Some(position) = source.and_then(|it| it.counter_of(frame.index)) else { continue };
            let symbol = *symbols
                .entry(frame.function)
                .or_insert_with(|| import(function, COUNTERS, frame.function.as_u32()));
            let bias = *bias.get_or_insert_with(|| import(function, COUNTER_BIAS, 0));
            let offset = position as i32 * COUNTER_SIZE as i32;

            // As in clang by default, the increment is not atomic, so racing threads may lose a
            // count.
            let mut cursor = FuncCursor::new(function).at_first_insertion_point(block);
            let counters = cursor.ins().symbol_value(pointer, symbol);
            let bias = cursor.ins().symbol_value(pointer, bias);
            let bias = cursor.ins().load(pointer, bias_flags, bias, 0);
            let counters = cursor.ins().iadd(counters, bias);
            let count = cursor.ins().load(types::I64, flags, counters, offset);
            let one = cursor.ins().iconst(types::I64, 1);
            let count = cursor.ins().iadd(count, one);
            cursor.ins().store(flags, count, counters, offset);
        }
        Ok(())
    }

    /// The counters of a function, which are declared on first use. `None` if the function is not
    /// numbered.
    pub(super) fn counters_of(&mut self, id: FuncId) -> ModuleResult<Option<Counters>> {
        let Some(source) = self.sources.get_mut(id) else { return Ok(None) };
        if source.counters.is_none() {
            let (symbol, count) = (self.items.functions[id].symbol, source.blocks.len() as u32);
            source.counters = Some(self.object.declare_counters(symbol, count).map_err(backend)?);
        }
        Ok(source.counters)
    }

    /// Defines the counters of functions that this object holds only as inlined copies. Every other
    /// function's counters were defined with its code.
    pub(super) fn finish_counters(&mut self) -> ModuleResult<()> {
        for (id, source) in self.sources.iter().filter(|(_, source)| !source.is_compiled) {
            if let Some(counters) = source.counters {
                let function = self.items.symbol(FuncOrDataId::Func(id))?;
                self.object.add_counters(counters, function, source.hash).map_err(backend)?;
            }
        }
        Ok(())
    }
}

/// Declares in `function` a global value for an address in one of our own namespaces.
fn import(function: &mut ir::Function, namespace: u32, index: u32) -> ir::GlobalValue {
    let name = ir::UserExternalName::new(namespace, index);
    let name = ir::ExternalName::user(function.declare_imported_user_function(name));
    let symbol =
        ir::GlobalValueData::Symbol { name, offset: 0.into(), colocated: true, tls: false };
    function.create_global_value(symbol)
}
