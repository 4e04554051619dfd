//! The instructions and relocations by which code reaches a symbol, on each target.

use object::elf::{self, *};

use super::instructions::Instruction;
use super::{Architecture, RelocationType, Target};

/// A way for code to reach a symbol, with the same meaning on every target.
///
/// The last four leave an address in the register of a returned pointer, and may overwrite what a
/// call may. They are position-independent. `docs/targets.md` lists the instructions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Access {
    /// Calls it.
    Call,
    /// Jumps to it, as a tail call does.
    Jump,
    /// Computes its address from the program counter. It must be in the same linked module, and not
    /// preemptible.
    Pc,
    /// Loads its address from the global offset table, wherever it is defined.
    Got,
    /// Computes the address of a thread-local variable of the executable: the local-exec model.
    TlsLocalExec,
    /// The same for one of any module that is loaded at the start: the initial-exec model.
    TlsInitialExec,
}

impl Access {
    /// Whether an addend moves the address. For the others it would move the slot that holds it.
    pub(crate) fn takes_addend(self) -> bool {
        !matches!(self, Self::Got | Self::TlsInitialExec)
    }
}

/// What a relocation of a sequence points to.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    /// The symbol that is reached.
    Symbol,
    /// A label on the sequence's first instruction, called [`Sequence::LABEL`].
    Start,
    /// A symbol that the linker defines.
    Linker(&'static str),
}

/// A relocation of a sequence, whose start `offset` counts from.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fixup {
    pub offset: u32,
    pub kind: RelocationType,
    pub to: Operand,
    pub addend: i64,
}

pub(crate) struct Sequence {
    pub code: Vec<u8>,
    pub fixups: Vec<Fixup>,
    /// Whether its last four bytes are data, which must be aligned, and which the code jumps over.
    pub ends_in_literal: bool,
}

impl Sequence {
    pub const LABEL: &str = ".Lpcrel_hi";
}

/// The units of the instructions, as [`Target::push_units`] takes them, and their relocations.
type Row = (Vec<u32>, Vec<Fixup>);

const fn fixup(offset: u32, kind: elf::RelocationType, to: Operand, addend: i64) -> Fixup {
    Fixup { offset, kind: RelocationType(kind.0), to, addend }
}

const fn symbol(offset: u32, kind: elf::RelocationType, addend: i64) -> Fixup {
    fixup(offset, kind, Operand::Symbol, addend)
}

impl Target {
    /// The code for `access`, or why there is none.
    pub(crate) fn sequence(self, access: Access) -> Result<Sequence, &'static str> {
        use Architecture::*;
        let mut code = Vec::new();
        if let Access::Call | Access::Jump = access {
            let is_call = access == Access::Call;
            let instruction = if is_call { Instruction::Call } else { Instruction::Jump };
            self.lacks(instruction).map_or(Ok(()), Err)?;
            self.encode(instruction, &mut code);
            return Ok(Sequence {
                code,
                fixups: vec![self.branch(is_call)],
                ends_in_literal: false,
            });
        }
        self.lacks(Instruction::Nop).map_or(Ok(()), Err)?;
        let is_got = access == Access::Got;
        let (units, fixups) = match self.architecture {
            _ if self.is_xcoff() => return Err("in XCOFF, code loads an address with `R_TOC`"),
            X86_64 => x86_64(access),
            Aarch64 => aarch64(access),
            Riscv32 | Riscv64 => riscv(access, self.is_64()),
            _ if !matches!(access, Access::Pc | Access::Got) => {
                return Err("thread-local addresses are only for x86-64, AArch64 and RISC-V");
            }
            I686 => i686(is_got),
            Arm if self.is_thumb => thumb(is_got),
            Arm => arm(is_got),
            S390x => s390x(is_got),
            Ppc | Ppc64 => ppc64(is_got, self.byte_order == super::ByteOrder::Big),
            LoongArch64 => loongarch(is_got),
        };
        self.push_units(&units, &mut code);
        Ok(Sequence { code, fixups, ends_in_literal: self.architecture == Arm })
    }

    /// The relocation of a call, or else of a jump.
    fn branch(self, is_call: bool) -> Fixup {
        use {Architecture::*, RelocationType as R};
        let either = |call, jump| if is_call { call } else { jump };
        let (offset, kind, addend) = match self.architecture {
            X86_64 => (1, R::X86_64_PLT32, -4),
            I686 => (1, R::I386_PC32, -4),
            Aarch64 => (0, either(R::AARCH64_CALL26, R::AARCH64_JUMP26), 0),
            // The writer cannot scatter an addend over a Thumb branch, so the instruction has it.
            Arm if self.is_thumb => {
                let is_in_place = self.relocation_format == super::RelocationFormat::Rel;
                (0, either(R::ARM_THM_CALL, R::ARM_THM_JUMP24), if is_in_place { 0 } else { -4 })
            }
            Arm => (0, either(R::ARM_CALL, R::ARM_JUMP24), -8),
            Riscv32 | Riscv64 => (0, R::RISCV_CALL_PLT, 0),
            S390x => (2, R::S390_PLT32DBL, 2),
            LoongArch64 => (0, R::LARCH_B26, 0),
            _ if self.is_xcoff() => (0, R::XCOFF_RBR, 0),
            Ppc | Ppc64 => (0, R::PPC64_REL24, 0),
        };
        Fixup { offset, kind, to: Operand::Symbol, addend }
    }
}

fn x86_64(access: Access) -> Row {
    const THREAD_POINTER: &[u32] = &[0x64, 0x48, 0x8b, 0x04, 0x25, 0, 0, 0, 0]; // mov %fs:0, %rax
    let (first, [opcode, operand], kind, addend) = match access {
        Access::Got => (&[][..], [0x8b, 0x05], R_X86_64_REX_GOTPCRELX, -4), // mov
        Access::TlsLocalExec => (THREAD_POINTER, [0x8d, 0x80], R_X86_64_TPOFF32, 0), // lea
        Access::TlsInitialExec => (THREAD_POINTER, [0x03, 0x05], R_X86_64_GOTTPOFF, -4), // add
        _ => (&[][..], [0x8d, 0x05], R_X86_64_PC32, -4),                    // lea
    };
    let field = symbol(first.len() as u32 + 3, kind, addend);
    ([first, &[0x48, opcode, operand, 0, 0, 0, 0]].concat(), vec![field])
}

/// An addend here is the distance from the address that was popped to the field.
fn i686(is_got: bool) -> Row {
    let mut code = vec![0xe8, 0, 0, 0, 0, 0x58]; // call 1f; 1: pop %eax
    if !is_got {
        code.extend([0x8d, 0x80, 0, 0, 0, 0]); // lea
        return (code, vec![symbol(8, R_386_PC32, 3)]);
    }
    code.extend([0x81, 0xc0, 0, 0, 0, 0, 0x8b, 0x80, 0, 0, 0, 0]); // add; mov
    let table = fixup(8, R_386_GOTPC, Operand::Linker("_GLOBAL_OFFSET_TABLE_"), 3);
    (code, vec![table, symbol(14, R_386_GOT32X, 0)])
}

fn aarch64(access: Access) -> Row {
    const ADRP: u32 = 0x9000_0000;
    const ADD: u32 = 0x9100_0000;
    const LDR: u32 = 0xf940_0000;
    const THREAD_POINTER: u32 = 0xd53b_d040; // mrs x0, tpidr_el0
    let (code, first, [high, low]) = match access {
        Access::Got => (vec![ADRP, LDR], 0, [R_AARCH64_ADR_GOT_PAGE, R_AARCH64_LD64_GOT_LO12_NC]),
        Access::TlsLocalExec => (
            vec![THREAD_POINTER, ADD | 1 << 22, ADD], // The first `add` is shifted by 12.
            4,
            [R_AARCH64_TLSLE_ADD_TPREL_HI12, R_AARCH64_TLSLE_ADD_TPREL_LO12_NC],
        ),
        Access::TlsInitialExec => (
            vec![ADRP, LDR, THREAD_POINTER | 1, 0x8b00_0020], // add x0, x1, x0
            0,
            [R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21, R_AARCH64_TLSIE_LD64_GOTTPREL_LO12_NC],
        ),
        _ => (vec![ADRP, ADD], 0, [R_AARCH64_ADR_PREL_PG_HI21, R_AARCH64_ADD_ABS_LO12_NC]),
    };
    (code, vec![symbol(first, high, 0), symbol(first + 4, low, 0)])
}

/// A literal works on every version of ARM, which `movw` and `movt` do not.
fn arm(is_got: bool) -> Row {
    let (with_pc, kind) = match is_got {
        true => (0xe79f_0000, R_ARM_GOT_PREL), // ldr r0, [pc, r0]
        false => (0xe08f_0000, R_ARM_REL32),   // add r0, pc, r0
    };
    (vec![0xe59f_0004, with_pc, 0xea00_0000, 0], vec![symbol(12, kind, 0)]) // ldr r0, literal; b
}

fn thumb(is_got: bool) -> Row {
    let (third, kind) = match is_got {
        true => (0x6800, R_ARM_GOT_PREL), // ldr r0, [r0]
        false => (0x46c0, R_ARM_REL32),   // mov r8, r8
    };
    (vec![0x4801, 0x4478, third, 0xe001, 0, 0], vec![symbol(8, kind, 2)]) // ldr; add r0, pc; b
}

/// The second relocation of a pair names the instruction that has the first.
fn riscv(access: Access, is_64: bool) -> Row {
    const AUIPC: u32 = 0x0000_0517;
    const ADDI: u32 = 0x0005_0513;
    const ADD_THREAD_POINTER: u32 = 0x0045_0533;
    let load = if is_64 { 0x0005_3503 } else { 0x0005_2503 };
    let pair = |high| vec![symbol(0, high, 0), fixup(4, R_RISCV_PCREL_LO12_I, Operand::Start, 0)];
    match access {
        Access::Got => (vec![AUIPC, load], pair(R_RISCV_GOT_HI20)),
        Access::TlsLocalExec => {
            let kinds =
                [(0, R_RISCV_TPREL_HI20), (4, R_RISCV_TPREL_ADD), (8, R_RISCV_TPREL_LO12_I)];
            let fixups = kinds.map(|(offset, kind)| symbol(offset, kind, 0));
            (vec![0x0000_0537, ADD_THREAD_POINTER, ADDI], fixups.into()) // lui
        }
        Access::TlsInitialExec => {
            (vec![AUIPC, load, ADD_THREAD_POINTER], pair(R_RISCV_TLS_GOT_HI20))
        }
        _ => (vec![AUIPC, ADDI], pair(R_RISCV_PCREL_HI20)),
    }
}

/// `larl` by itself reaches only even addresses, so it gives its own, and `agfi` adds the distance.
fn s390x(is_got: bool) -> Row {
    match is_got {
        true => (vec![0xc428, 0, 0], vec![symbol(2, R_390_GOTENT, 2)]), // lgrl %r2
        false => (vec![0xc020, 0, 0, 0xc228, 0, 0], vec![symbol(8, R_390_PC32, 8)]),
    }
}

/// A function with no prologue may have another module's TOC pointer, so this does not count on it.
/// It must set it for the GOT, because a linker may rewrite the load to use r2.
fn ppc64(is_got: bool, is_big_endian: bool) -> Row {
    let half = 2 * u32::from(is_big_endian);
    let from_pc =
        |offset: u32, kind, to| fixup(offset + half, kind, to, (offset + half - 8).into());
    // mflr 0; bcl 20, 31, 1f; 1: mflr 3; mtlr 0
    let mut code = vec![0x7c08_02a6, 0x429f_0005, 0x7c68_02a6, 0x7c08_03a6];
    if !is_got {
        code.extend([0x3c63_0000, 0x3863_0000]); // addis 3, 3; addi 3, 3
        let to = Operand::Symbol;
        return (code, vec![from_pc(16, R_PPC64_REL16_HA, to), from_pc(20, R_PPC64_REL16_LO, to)]);
    }
    // mr 4, 2; addis 2, 3; addi 2, 2; addis 3, 2; ld 3, (3); mr 2, 4
    code.extend([0x7c44_1378, 0x3c43_0000, 0x3842_0000, 0x3c62_0000, 0xe863_0000, 0x7c82_2378]);
    let fixups = vec![
        from_pc(20, R_PPC64_REL16_HA, Operand::Linker(".TOC.")),
        from_pc(24, R_PPC64_REL16_LO, Operand::Linker(".TOC.")),
        symbol(28 + half, R_PPC64_GOT16_HA, 0),
        symbol(32 + half, R_PPC64_GOT16_LO_DS, 0),
    ];
    (code, fixups)
}

fn loongarch(is_got: bool) -> Row {
    let (second, high, low) = match is_got {
        true => (0x28c0_0084, R_LARCH_GOT_PC_HI20, R_LARCH_GOT_PC_LO12), // ld.d
        false => (0x02c0_0084, R_LARCH_PCALA_HI20, R_LARCH_PCALA_LO12),  // addi.d
    };
    (vec![0x1a00_0004, second], vec![symbol(0, high, 0), symbol(4, low, 0)]) // pcalau12i $a0
}
