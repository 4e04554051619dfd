//! The few instructions that can be named on every target, and how a function starts.

use Instruction::*;

use super::arm::ArmVersion;
use super::{Architecture, ByteOrder, Target};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Instruction {
    Nop,
    Return,
    Trap,
    Call,
    Jump,
    /// Puts a value of [`Instruction::RESULTS`] where an `int` is returned.
    LoadResult(i32),
}

impl Instruction {
    /// The integers that every target can load with a fixed sequence.
    pub const RESULTS: std::ops::RangeInclusive<i32> = -2048..=2047;
}

/// Where the caller's frame and the return address are when a function is entered, in DWARF's
/// terms.
pub(crate) struct EntryFrame {
    pub stack_register: u8,
    /// From the stack pointer to the frame address.
    pub frame_offset: u8,
    pub return_register: u8,
    /// Whether the call has pushed the return address, just below the frame address.
    pub is_return_pushed: bool,
}

impl Target {
    /// Why the target's CPU cannot run `instruction`, if it cannot.
    pub(crate) fn lacks(self, instruction: Instruction) -> Option<&'static str> {
        use ArmVersion::*;
        match (self.arm?.version, self.is_thumb) {
            (V4, true) => Some("ARMv4 has no Thumb code"),
            (version, false) if version.is_microcontroller() => {
                Some("a microcontroller profile of ARM has only Thumb code")
            }
            (V4T | V5T | V5TE | V6 | V6M, true) if instruction == Jump => Some(
                "the Thumb code of this version of ARM has no jump that a linker can extend; \
                 use `call`, or write the jump in hex",
            ),
            _ => None,
        }
    }

    /// Fills `gap` so that code can run through it. The bytes that no instruction fits in come
    /// first, and are left as they are.
    pub(crate) fn fill_with_nops(self, gap: &mut [u8]) {
        const RISCV_COMPRESSED_NOP: [u8; 2] = [0x01, 0x00];
        let mut nop = Vec::new();
        self.encode(Nop, &mut nop);
        let (rest, whole) = gap.split_at_mut(gap.len() % nop.len());
        whole.chunks_mut(nop.len()).for_each(|place| place.copy_from_slice(&nop));
        if let Some(place) =
            rest.last_chunk_mut().filter(|_| self.machine() == object::elf::EM_RISCV)
        {
            *place = RISCV_COMPRESSED_NOP;
        }
    }

    /// The alignment without which an instruction cannot run.
    pub(crate) fn instruction_alignment(self) -> u64 {
        use Architecture::*;
        match self.architecture {
            X86_64 | I686 => 1,
            _ if self.is_thumb || self.has_compressed_instructions() => 2,
            S390x => 2,
            Aarch64 | Arm | Riscv32 | Riscv64 | LoongArch64 | Ppc | Ppc64 => 4,
        }
    }

    /// Appends an instruction to `out`. ARM code is Thumb if the target says so.
    pub(crate) fn encode(self, instruction: Instruction, out: &mut Vec<u8>) {
        use Architecture::*;
        let units = match self.architecture {
            X86_64 | I686 => x86(instruction),
            Aarch64 => aarch64(instruction),
            Arm if self.is_thumb => thumb(instruction),
            // ARMv4 has no `bx`, and returns with `mov pc, lr`.
            Arm if instruction == Return
                && self.arm.is_some_and(|it| it.version == ArmVersion::V4) =>
            {
                vec![0xe1a0_f00e]
            }
            Arm => arm(instruction),
            Riscv32 | Riscv64 => riscv(instruction),
            S390x => s390x(instruction),
            LoongArch64 => loongarch(instruction),
            Ppc | Ppc64 => powerpc(instruction),
        };
        self.push_units(&units, out);
    }

    /// Appends code that is given in bytes on x86, in halfwords for Thumb and s390x, and else in words.
    pub(super) fn push_units(self, units: &[u32], out: &mut Vec<u8>) {
        use Architecture::*;
        let size = match self.architecture {
            X86_64 | I686 => 1,
            Arm if self.is_thumb => 2,
            S390x => 2,
            Aarch64 | Arm | Riscv32 | Riscv64 | LoongArch64 | Ppc | Ppc64 => 4,
        };
        // AArch64's instructions are little-endian even where its data is not.
        let order = if self.architecture == Aarch64 { ByteOrder::Little } else { self.byte_order };
        for &unit in units {
            let start = out.len();
            out.resize(start + size, 0);
            order.write(unit.into(), &mut out[start..]);
        }
    }

    pub(crate) fn entry_frame(self) -> EntryFrame {
        use Architecture::*;
        let (stack_register, frame_offset, return_register) = match self.architecture {
            X86_64 => (7, 8, 16),
            I686 => (4, 4, 8),
            Aarch64 => (31, 0, 30),
            Arm => (13, 0, 14),
            Riscv32 | Riscv64 => (2, 0, 1),
            S390x => (15, 160, 14),
            LoongArch64 => (3, 0, 1),
            Ppc | Ppc64 => (1, 0, 65),
        };
        let is_return_pushed = matches!(self.architecture, X86_64 | I686);
        EntryFrame { stack_register, frame_offset, return_register, is_return_pushed }
    }
}

fn x86(instruction: Instruction) -> Vec<u32> {
    match instruction {
        Nop => vec![0x90],
        Return => vec![0xc3],
        Trap => vec![0x0f, 0x0b],
        Call => vec![0xe8, 0, 0, 0, 0],
        Jump => vec![0xe9, 0, 0, 0, 0],
        LoadResult(value) => [0xb8].into_iter().chain(value.to_le_bytes().map(u32::from)).collect(),
    }
}

fn aarch64(instruction: Instruction) -> Vec<u32> {
    vec![match instruction {
        Nop => 0xd503_201f,
        Return => 0xd65f_03c0,
        Trap => 0xd420_0020, // brk #1
        Call => 0x9400_0000,
        Jump => 0x1400_0000,
        LoadResult(value @ 0..) => 0x5280_0000 | (value as u32) << 5, // movz w0
        LoadResult(value) => 0x1280_0000 | (!value as u32) << 5,      // movn w0
    }]
}

/// These run on every version from ARMv4T.
fn arm(instruction: Instruction) -> Vec<u32> {
    match instruction {
        Nop => vec![0xe1a0_0000],    // mov r0, r0
        Return => vec![0xe12f_ff1e], // bx lr
        Trap => vec![0xe7ff_defe],   // udf
        Call => vec![0xeb00_0000],
        Jump => vec![0xea00_0000],
        LoadResult(value) => {
            let (high, low) = (value.unsigned_abs() >> 8, value.unsigned_abs() & 0xff);
            let add_high = (high > 0).then_some(0xe380_0c00 | high); // orr r0, r0, #high << 8
            let negate = (value < 0).then_some(0xe260_0000); // rsb r0, r0, #0
            [0xe3a0_0000 | low].into_iter().chain(add_high).chain(negate).collect()
        }
    }
}

fn thumb(instruction: Instruction) -> Vec<u32> {
    match instruction {
        Nop => vec![0x46c0],    // mov r8, r8
        Return => vec![0x4770], // bx lr
        Trap => vec![0xdefe],   // udf
        Call => vec![0xf7ff, 0xfffe],
        Jump => vec![0xf7ff, 0xbffe],
        LoadResult(value) => {
            let mut units = match (value.unsigned_abs() >> 8, value.unsigned_abs() & 0xff) {
                (0, low) => vec![0x2000 | low],                           // movs
                (high, low) => vec![0x2000 | high, 0x0200, 0x3000 | low], // movs, lsls, adds
            };
            units.extend((value < 0).then_some(0x4240)); // negs r0, r0
            units
        }
    }
}

/// None is compressed, since not every RISC-V target has that extension.
fn riscv(instruction: Instruction) -> Vec<u32> {
    match instruction {
        Nop => vec![0x0000_0013],
        Return => vec![0x0000_8067],
        Trap => vec![0xc000_1073],              // unimp
        Call => vec![0x0000_0097, 0x0000_80e7], // auipc ra; jalr ra
        Jump => vec![0x0000_0317, 0x0003_0067], // auipc t1; jr t1
        LoadResult(value) => vec![0x0000_0513 | (value as u32) << 20], // li a0
    }
}

fn s390x(instruction: Instruction) -> Vec<u32> {
    match instruction {
        Nop => vec![0x0700],                                      // nopr
        Return => vec![0x07fe],                                   // br %r14
        Trap => vec![0xa7f4, 0x0001],                             // j .+2
        Call => vec![0xc0e5, 0, 0],                               // brasl %r14
        Jump => vec![0xc0f4, 0, 0],                               // jg
        LoadResult(value) => vec![0xa729, value as u32 & 0xffff], // lghi %r2
    }
}

fn powerpc(instruction: Instruction) -> Vec<u32> {
    const NOP: u32 = 0x6000_0000;
    match instruction {
        Nop => vec![NOP],
        Return => vec![0x4e80_0020],
        Trap => vec![0x7fe0_0008],
        // The linker needs the second word to restore the TOC pointer in.
        Call => vec![0x4800_0001, NOP],
        Jump => vec![0x4800_0000],
        LoadResult(value) => vec![0x3860_0000 | value as u32 & 0xffff], // li 3
    }
}

fn loongarch(instruction: Instruction) -> Vec<u32> {
    vec![match instruction {
        Nop => 0x0340_0000,
        Return => 0x4c00_0020,
        Trap => 0x002a_0000, // break 0
        Call => 0x5400_0000,
        Jump => 0x5000_0000,
        LoadResult(value) => 0x0280_0004 | (value as u32 & 0xfff) << 10, // addi.w $a0, $zero
    }]
}
