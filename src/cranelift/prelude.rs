//! Cranelift's names, from the version that this copy of the folder is compiled for.
//!
//! Every file starts with `use super::prelude::*`. That gives it Cranelift's common types, and these:
//!
//! | Name | Stands for |
//! |---|---|
//! | `codegen`, `module`, `upstream` | cranelift-codegen, cranelift-module and cranelift-object |
//! | `differences` | the few things that differ between versions; see `versions.rs` |
//! | `cranelift` | this folder, which cannot be named from `crate` since each version has its own |

pub(super) use super::super::{codegen, cranelift, differences, module, upstream};

pub(super) use codegen::binemit::Reloc;
pub(super) use codegen::control::ControlPlane;
pub(super) use codegen::cursor::{Cursor, FuncCursor};
pub(super) use codegen::dominator_tree::DominatorTree;
pub(super) use codegen::entity::{EntitySet, SecondaryMap};
pub(super) use codegen::flowgraph::ControlFlowGraph;
pub(super) use codegen::ir::condcodes::IntCC;
pub(super) use codegen::ir::instructions::InstructionMapper;
pub(super) use codegen::ir::{
    AbiParam, ArgumentPurpose, Block, BlockArg, BlockCall, DebugTag, ExceptionTableItem,
    ExternalName, GlobalValueData, Inst, InstBuilder, InstructionData, Opcode, SourceLoc,
    UserExternalName, Value, types,
};
pub(super) use codegen::isa::unwind::UnwindInfo;
pub(super) use codegen::isa::{CallConv, OwnedTargetIsa, TargetIsa};
pub(super) use codegen::loop_analysis::LoopAnalysis;
pub(super) use codegen::{CompiledCode, Context, ir};
pub(super) use module::{
    DataDescription, DataId, FuncId, FuncOrDataId, Init, Linkage, Module, ModuleDeclarations,
    ModuleError, ModuleReloc, ModuleRelocTarget, ModuleResult,
};
