//! Translates Cranelift's relocations to ELF's.

use super::error::{Problem, backend};
use super::object_module::ObjectModule;
use super::prelude::*;
use super::references::{BODIES, COUNTER_BIAS, COUNTERS, DATA, FUNCTIONS};
use crate::format::target::{Architecture, RelocationType, Target};
use crate::write::{Counters, Relocation, SymbolId};
use codegen::ir::KnownSymbol;

impl ObjectModule {
    /// Translates a relocation of the item `owner`.
    pub(super) fn relocation(
        &mut self,
        owner: FuncOrDataId,
        relocation: &ModuleReloc,
    ) -> ModuleResult<Relocation> {
        let kind = self.relocation_type(owner, relocation)?;
        let (symbol, addend) = self.relocation_target(owner, relocation)?;
        Ok(Relocation::new(relocation.offset, kind, symbol, addend))
    }

    /// The symbol that a relocation points to, and its addend.
    pub(super) fn relocation_target(
        &mut self,
        owner: FuncOrDataId,
        relocation: &ModuleReloc,
    ) -> ModuleResult<(SymbolId, i64)> {
        let mut addend = relocation.addend;
        let symbol = match relocation.name {
            ModuleRelocTarget::User { namespace: FUNCTIONS, index } => {
                self.items.reference(FuncOrDataId::Func(FuncId::from_bits(index))).ok()
            }
            ModuleRelocTarget::User { namespace: DATA, index } => {
                self.items.reference(FuncOrDataId::Data(DataId::from_bits(index))).ok()
            }
            ModuleRelocTarget::User { namespace: BODIES, index } => {
                self.items.body_label(FuncId::from_bits(index), &mut self.object).ok()
            }
            ModuleRelocTarget::User { namespace: COUNTERS, index } => {
                self.counters_of(FuncId::from_bits(index))?.map(Counters::symbol)
            }
            ModuleRelocTarget::User { namespace: COUNTER_BIAS, .. } => {
                Some(self.object.counter_bias().map_err(backend)?)
            }
            ModuleRelocTarget::FunctionOffset(function, offset) => {
                addend = addend.wrapping_add(offset.into());
                self.items.reference(FuncOrDataId::Func(function)).ok()
            }
            ModuleRelocTarget::LibCall(libcall) => {
                Some(self.named(&(self.config.libcall_names)(libcall))?)
            }
            ModuleRelocTarget::KnownSymbol(KnownSymbol::ElfGlobalOffsetTable) => {
                Some(self.named("_GLOBAL_OFFSET_TABLE_")?)
            }
            ModuleRelocTarget::User { .. } | ModuleRelocTarget::KnownSymbol(_) => None,
        };
        let unknown = || Problem::UnknownReference(relocation.name.to_string());
        Ok((symbol.ok_or_else(|| self.items.blame(owner, unknown()))?, addend))
    }

    pub(super) fn relocation_type(
        &self,
        owner: FuncOrDataId,
        &ModuleReloc { kind, offset, .. }: &ModuleReloc,
    ) -> ModuleResult<RelocationType> {
        elf_type(self.config.target, kind)
            .ok_or_else(|| self.items.blame(owner, Problem::UnsupportedRelocation { kind, offset }))
    }

    /// The symbol for a name that Cranelift itself refers to, such as a libcall's. If the module
    /// has declared an item of that name, it is that item's symbol.
    fn named(&mut self, name: &str) -> ModuleResult<SymbolId> {
        match self.items.declarations.get_name(name) {
            Some(id) => self.items.reference(id),
            None => self.object.symbol(name).map_err(backend),
        }
    }
}

fn elf_type(target: Target, kind: Reloc) -> Option<RelocationType> {
    use Architecture::{Aarch64, Riscv64, S390x, X86_64};
    Some(match (target.architecture(), kind) {
        (_, Reloc::Abs4) => target.absolute32_relocation(),
        (_, Reloc::Abs8) if target.is_64() => target.pointer_relocation(),

        (X86_64, Reloc::X86PCRel4) => RelocationType::X86_64_PC32,
        // Cranelift also uses `X86CallPCRel4` for colocated data. Such data is never preempted, so
        // the linker resolves PLT32 as it would PC32.
        (X86_64, Reloc::X86CallPCRel4 | Reloc::X86CallPLTRel4) => RelocationType::X86_64_PLT32,
        (X86_64, Reloc::X86GOTPCRel4) => RelocationType::X86_64_GOTPCREL,
        (X86_64, Reloc::ElfX86_64TlsGd) => RelocationType::X86_64_TLSGD,

        (Aarch64, Reloc::Arm64Call) => RelocationType::AARCH64_CALL26,
        (Aarch64, Reloc::Aarch64AdrPrelPgHi21) => RelocationType::AARCH64_ADR_PREL_PG_HI21,
        (Aarch64, Reloc::Aarch64AddAbsLo12Nc) => RelocationType::AARCH64_ADD_ABS_LO12_NC,
        (Aarch64, Reloc::Aarch64AdrGotPage21) => RelocationType::AARCH64_ADR_GOT_PAGE,
        (Aarch64, Reloc::Aarch64Ld64GotLo12Nc) => RelocationType::AARCH64_LD64_GOT_LO12_NC,
        (Aarch64, Reloc::Aarch64TlsDescAdrPage21) => RelocationType::AARCH64_TLSDESC_ADR_PAGE21,
        (Aarch64, Reloc::Aarch64TlsDescLd64Lo12) => RelocationType::AARCH64_TLSDESC_LD64_LO12,
        (Aarch64, Reloc::Aarch64TlsDescAddLo12) => RelocationType::AARCH64_TLSDESC_ADD_LO12,
        (Aarch64, Reloc::Aarch64TlsDescCall) => RelocationType::AARCH64_TLSDESC_CALL,

        (Riscv64, Reloc::RiscvCallPlt) => RelocationType::RISCV_CALL_PLT,
        (Riscv64, Reloc::RiscvGotHi20) => RelocationType::RISCV_GOT_HI20,
        (Riscv64, Reloc::RiscvPCRelHi20) => RelocationType::RISCV_PCREL_HI20,
        (Riscv64, Reloc::RiscvPCRelLo12I) => RelocationType::RISCV_PCREL_LO12_I,
        (Riscv64, Reloc::RiscvTlsGdHi20) => RelocationType::RISCV_TLS_GD_HI20,

        (S390x, Reloc::S390xPCRel32Dbl) => RelocationType::S390_PC32DBL,
        (S390x, Reloc::S390xPLTRel32Dbl) => RelocationType::S390_PLT32DBL,
        (S390x, Reloc::S390xTlsGd64) => RelocationType::S390_TLS_GD64,
        (S390x, Reloc::S390xTlsGdCall) => RelocationType::S390_TLS_GDCALL,
        _ => return None,
    })
}
