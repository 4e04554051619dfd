//! Copies instructions from one function to another, with the things that they name.
//!
//! A block, symbol or signature is copied when an instruction first names it. So the cost follows
//! the code that can run, however much else the source declares.

use std::collections::BTreeMap;

use super::prelude::*;
use crate::util::hash::Map;
use differences::{MemoryFlags, flags_of, stored_flags};

pub(super) struct Copier<'a> {
    pub to: &'a mut ir::Function,
    pub from: &'a ir::Function,
    /// The caller adds the results of each instruction that it copies.
    pub values: Map<Value, Value>,
    /// The blocks that have been named but not filled, each with its copy. A block is named only
    /// after those that define its values have been filled, so they can be taken in any order.
    pub pending: BTreeMap<Block, Block>,
    blocks: Map<Block, Block>,
    functions: Map<ir::FuncRef, ir::FuncRef>,
    signatures: Map<ir::SigRef, ir::SigRef>,
    globals: Map<ir::GlobalValue, ir::GlobalValue>,
    first_slot: u32,
}

impl<'a> Copier<'a> {
    /// `arguments` take the place of the parameters of `from`. Its entry block is the one that is
    /// pending.
    pub fn new(to: &'a mut ir::Function, from: &'a ir::Function, arguments: &[Value]) -> Self {
        let first_slot = to.sized_stack_slots.len() as u32;
        from.sized_stack_slots
            .values()
            .for_each(|slot| _ = to.create_sized_stack_slot(slot.clone()));
        let entry = from.layout.entry_block().expect("a valid function has a block");
        let values = from.dfg.block_params(entry).iter().copied().zip(arguments.iter().copied());
        let pending = BTreeMap::from([(entry, to.dfg.make_block())]);
        let (blocks, functions, signatures, globals) = Default::default();
        Self {
            to,
            from,
            values: values.collect(),
            pending,
            blocks,
            functions,
            signatures,
            globals,
            first_slot,
        }
    }

    /// The instruction as it must read in the other function.
    pub fn instruction(&mut self, inst: Inst) -> InstructionData {
        let mut data = self.from.dfg.insts[inst].map(&mut *self);
        if let Some(flags) = flags_in(&mut data) {
            *flags = self.flags(*flags);
        }
        data
    }

    /// `readonly` promises that the memory stays the same while the function runs. That held for the
    /// source, but the other function may write there between two runs of the copy.
    fn flags(&mut self, flags: ir::MemFlags) -> ir::MemFlags {
        stored_flags(&mut self.to.dfg, without_promises(flags_of(&self.from.dfg, flags)))
    }

    /// A function names a symbol by its number in the function's own table.
    fn name(&mut self, name: &ExternalName) -> ExternalName {
        let ExternalName::User(number) = *name else { return name.clone() };
        let meant = self.from.params.user_named_funcs()[number].clone();
        ExternalName::User(self.to.declare_imported_user_function(meant))
    }
}

/// Only the flags that describe the access itself.
pub(super) fn without_promises(flags: MemoryFlags) -> MemoryFlags {
    let mut plain = MemoryFlags::new().with_trap_code(flags.trap_code());
    if flags.aligned() {
        plain.set_aligned();
    }
    if let Some(order) = flags.explicit_endianness() {
        plain.set_endianness(order);
    }
    plain
}

pub(super) fn flags_in(data: &mut InstructionData) -> Option<&mut ir::MemFlags> {
    use InstructionData::{AtomicCas, AtomicRmw, Load, LoadNoOffset, Store, StoreNoOffset};
    match data {
        Load { flags, .. }
        | LoadNoOffset { flags, .. }
        | Store { flags, .. }
        | StoreNoOffset { flags, .. }
        | AtomicCas { flags, .. }
        | AtomicRmw { flags, .. } => Some(flags),
        _ => None,
    }
}

impl InstructionMapper for Copier<'_> {
    fn map_value(&mut self, value: Value) -> Value {
        self.values[&self.from.dfg.resolve_aliases(value)]
    }

    fn map_value_list(&mut self, list: ir::ValueList) -> ir::ValueList {
        let values = list.as_slice(&self.from.dfg.value_lists);
        let values = Vec::from_iter(values.iter().map(|&value| self.map_value(value)));
        ir::ValueList::from_slice(&values, &mut self.to.dfg.value_lists)
    }

    fn map_block(&mut self, block: Block) -> Block {
        *self.blocks.entry(block).or_insert_with(|| {
            let copy = self.to.dfg.make_block();
            for &parameter in self.from.dfg.block_params(block) {
                let kind = self.from.dfg.value_type(parameter);
                self.values.insert(parameter, self.to.dfg.append_block_param(copy, kind));
            }
            self.pending.insert(block, copy);
            copy
        })
    }

    fn map_block_call(&mut self, arm: BlockCall) -> BlockCall {
        let lists = &self.from.dfg.value_lists;
        let args = Vec::from_iter(arm.args(lists).map(|arg| match arg {
            BlockArg::Value(value) => self.map_value(value).into(),
            BlockArg::TryCallRet(_) | BlockArg::TryCallExn(_) => arg,
        }));
        let block = self.map_block(arm.block(lists));
        self.to.dfg.block_call(block, &args)
    }

    fn map_jump_table(&mut self, table: ir::JumpTable) -> ir::JumpTable {
        let arms = self.from.dfg.jump_tables[table].all_branches();
        let arms = Vec::from_iter(arms.iter().map(|&arm| self.map_block_call(arm)));
        self.to.create_jump_table(ir::JumpTableData::new(arms[0], &arms[1..]))
    }

    fn map_exception_table(&mut self, table: ir::ExceptionTable) -> ir::ExceptionTable {
        use ExceptionTableItem::{Context, Default, Tag};
        let table = &self.from.dfg.exception_tables[table];
        let items = Vec::from_iter(table.items().map(|item| match item {
            Tag(tag, arm) => Tag(tag, self.map_block_call(arm)),
            Default(arm) => Default(self.map_block_call(arm)),
            Context(value) => Context(self.map_value(value)),
        }));
        let signature = self.map_sig_ref(table.signature());
        let onward = self.map_block_call(*table.normal_return());
        self.to.dfg.exception_tables.push(ir::ExceptionTableData::new(signature, onward, items))
    }

    fn map_func_ref(&mut self, function: ir::FuncRef) -> ir::FuncRef {
        if !self.functions.contains_key(&function) {
            let ir::ExtFuncData { ref name, signature, colocated, patchable } =
                self.from.dfg.ext_funcs[function];
            let (name, signature) = (self.name(name), self.map_sig_ref(signature));
            let copy = ir::ExtFuncData { name, signature, colocated, patchable };
            self.functions.insert(function, self.to.import_function(copy));
        }
        self.functions[&function]
    }

    fn map_sig_ref(&mut self, signature: ir::SigRef) -> ir::SigRef {
        let import = || self.to.import_signature(self.from.dfg.signatures[signature].clone());
        *self.signatures.entry(signature).or_insert_with(import)
    }

    fn map_global_value(&mut self, global: ir::GlobalValue) -> ir::GlobalValue {
        if !self.globals.contains_key(&global) {
            let mut data = self.from.global_values[global].clone();
            match &mut data {
                GlobalValueData::Symbol { name, .. } => *name = self.name(name),
                GlobalValueData::IAddImm { base, .. } => *base = self.map_global_value(*base),
                GlobalValueData::Load { base, flags, .. } => {
                    (*base, *flags) = (self.map_global_value(*base), self.flags(*flags))
                }
                _ => unreachable!("a function with `{data}` is not inlined"),
            }
            self.globals.insert(global, self.to.create_global_value(data));
        }
        self.globals[&global]
    }

    fn map_stack_slot(&mut self, slot: ir::StackSlot) -> ir::StackSlot {
        ir::StackSlot::from_u32(self.first_slot + slot.as_u32())
    }

    fn map_dynamic_stack_slot(&mut self, _: ir::DynamicStackSlot) -> ir::DynamicStackSlot {
        unreachable!("a function with such a slot is not inlined")
    }

    fn map_constant(&mut self, constant: ir::Constant) -> ir::Constant {
        self.to.dfg.constants.insert(self.from.dfg.constants.get(constant).clone())
    }

    fn map_immediate(&mut self, immediate: ir::Immediate) -> ir::Immediate {
        self.to.dfg.immediates.push(self.from.dfg.immediates[immediate].clone())
    }
}
