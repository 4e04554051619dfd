//! What the `cranelift` feature adds.

use probelf::cranelift::codegen::ir;
use probelf::cranelift::codegen::isa::OwnedTargetIsa;
use probelf::cranelift::module::{DataDescription, DataId, FuncId, Module, ModuleResult};

use super::*;

methods! {
    impl cranelift::ObjectBuilder;
    fn new(
        isa: OwnedTargetIsa,
        name: impl Into<Vec<u8>>,
        libcall_names: Box<dyn Fn(ir::LibCall) -> String + Send + Sync>,
    ) -> ModuleResult<Self>;
    fn per_function_section(self: &mut Self, enable: bool) -> &mut Self;
    fn per_data_object_section(self: &mut Self, enable: bool) -> &mut Self;
    fn unwind_info(self: &mut Self, enable: bool) -> &mut Self;
    fn probes(self: &mut Self, enable: bool) -> &mut Self;
    fn counters(self: &mut Self, enable: bool) -> &mut Self;
    fn unique_local_names(self: &mut Self, enable: bool) -> &mut Self;
    fn options(self: &mut Self, options: Options) -> &mut Self;
}

methods! {
    impl cranelift::Counts<'a>;
    fn block(self: &Self, block: ir::Block) -> Option<u64>;
    fn call(self: &Self, call: ir::Inst) -> Option<u64>;
    fn call_targets(self: &Self, call: ir::Inst) -> Vec<(&'a str, u64)>;
    fn mark_cold_blocks(self: &Self, function: &mut ir::Function) -> usize;
}

methods! {
    impl cranelift::Numbering;
    fn of(function: &ir::Function) -> Self;
    fn custom(
        function: &ir::Function,
        hash: CfgHash,
        blocks: impl IntoIterator<Item = (ir::Block, u32)>,
        calls: impl IntoIterator<Item = (ir::Inst, u32)>,
    ) -> ModuleResult<Self>;
    fn cfg_hash(self: &Self) -> CfgHash;
    fn block(self: &Self, block: ir::Block) -> Option<u32>;
    fn call(self: &Self, call: ir::Inst) -> Option<u32>;
}

methods! {
    impl cranelift::ObjectModule;
    fn counts(
        self: &Self,
        function: FuncId,
        numbering: &'a cranelift::Numbering,
        profile: &'a profile::Profile,
    ) -> Result<Option<cranelift::Counts<'a>>, profile::StaleProfile>;
    fn define_exception_table(
        self: &mut Self,
        function: FuncId,
        personality: FuncId,
        table: &DataDescription,
    ) -> ModuleResult<()>;
    fn new(builder: cranelift::ObjectBuilder) -> Self;
    fn set_function_comdat(self: &mut Self, function: FuncId, signature: &str) -> ModuleResult<()>;
    fn set_data_comdat(self: &mut Self, data: DataId, signature: &str) -> ModuleResult<()>;
    fn finish(self: Self) -> cranelift::ObjectProduct;
    fn set_numbering(
        self: &mut Self,
        id: FuncId,
        function: &mut ir::Function,
        numbering: &cranelift::Numbering,
    ) -> ModuleResult<()>;
}

methods! {
    impl cranelift::ObjectProduct;
    fn object_mut(self: &mut Self) -> &mut Object;
    fn function_symbol(self: &Self, function: FuncId) -> ModuleResult<SymbolId>;
    fn data_symbol(self: &Self, data: DataId) -> ModuleResult<SymbolId>;
    fn code_size(self: &Self, function: FuncId) -> ModuleResult<u64>;
    fn code_address(
        self: &Self,
        at: u32,
        function: FuncId,
        offset: u32,
    ) -> ModuleResult<Relocation>;
    fn emit(self: Self) -> ModuleResult<Vec<u8>>;
    fn write(self: Self, writer: impl Write) -> ModuleResult<()>;
}

traits! {
    cranelift::ObjectBuilder: Send, Sync, Unpin;
    cranelift::Counts<'a>: Auto, Clone, Debug;
    cranelift::Numbering: Auto, Clone, Debug, Eq, PartialEq;
    cranelift::ObjectModule: Module, Send, Sync, Unpin;
    cranelift::ObjectProduct: Send, Sync, Unpin;
}
