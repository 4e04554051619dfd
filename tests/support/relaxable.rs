//! Seeded functions for RISC-V and LoongArch that a linker can shorten, with probes all over them.

#![allow(dead_code, reason = "each test program uses a different part")]

use fastrand::Rng;
use probelf::probes::Probes;
use probelf::*;

pub const TARGETS: [Target; 3] = [Target::RISCV64, Target::RISCV32, Target::LOONGARCH64];
const INLINEES: [&str; 3] = ["small", "medium", "large"];

/// A part of a function, on whose first byte a probe can be.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Piece {
    /// This many instructions that no linker changes.
    Plain(u32),
    /// A call of `near`, which shrinks.
    Call,
    /// A jump to `near`, which shrinks further on RISC-V.
    Jump,
    /// A call of `far`, which may shrink but cannot.
    FarCall,
    /// The upper bits of a small thread-local offset, which a linker deletes.
    Vanishing,
    /// Padding up to this alignment.
    Align(u32),
}

#[derive(Clone, Debug)]
pub struct PlannedProbe {
    /// The position of its piece, or the number of pieces for the function's end.
    pub piece: usize,
    /// Whether it is on the instruction of a call that jumps, which is the last.
    pub is_on_jump: bool,
    pub site: Probe,
    pub stack: Vec<Inlinee>,
}

#[derive(Clone, Debug)]
pub struct Planned {
    pub name: String,
    pub pieces: Vec<Piece>,
    /// No two have the same index.
    pub probes: Vec<PlannedProbe>,
}

pub fn is_riscv(target: Target) -> bool {
    target.architecture() != Architecture::LoongArch64
}

impl Piece {
    pub fn code(self, target: Target) -> Vec<u8> {
        let words = |riscv: &[u32], loongarch: &[u32]| -> Vec<u8> {
            let words = if is_riscv(target) { riscv } else { loongarch };
            words.iter().flat_map(|word| word.to_le_bytes()).collect()
        };
        match self {
            // addi a1, a1, 1
            Self::Plain(count) => words(&[0x0015_8593], &[0x02c0_04a5]).repeat(count as usize),
            Self::Call | Self::FarCall => words(&[0x97, 0x80e7], &[0x1e00_0001, 0x4c00_0021]),
            Self::Jump => words(&[0x317, 0x0003_0067], &[0x1e00_0014, 0x4c00_0280]),
            Self::Vanishing => words(&[0x537], &[0x1400_0004]),
            Self::Align(align) => {
                let short_nop: &[u8] = if is_riscv(target) { &[1, 0] } else { &[] };
                [short_nop, &words(&[0x13], &[0x0340_0000]).repeat(align as usize / 4 - 1)].concat()
            }
        }
    }

    fn relocations(self, offset: u32, object: &mut Object) -> Vec<Relocation> {
        let target = object.target();
        let kind = |riscv, loongarch| {
            target.relocation(if is_riscv(target) { riscv } else { loongarch }).unwrap()
        };
        let call = kind("R_RISCV_CALL_PLT", "R_LARCH_CALL36");
        let (main, symbol) = match self {
            Self::Plain(_) => return Vec::new(),
            Self::Call | Self::Jump => (call, "near"),
            Self::FarCall => (call, "far"),
            Self::Vanishing => (kind("R_RISCV_TPREL_HI20", "R_LARCH_TLS_LE_HI20_R"), "local"),
            Self::Align(_) => {
                let (align, size) =
                    (kind("R_RISCV_ALIGN", "R_LARCH_ALIGN"), self.code(target).len());
                return vec![Relocation::new(offset, align, Reference::None, size as i64)];
            }
        };
        vec![
            Relocation::new(offset, main, object.symbol(symbol).unwrap(), 0),
            Relocation::new(offset, kind("R_RISCV_RELAX", "R_LARCH_RELAX"), Reference::None, 0),
        ]
    }
}

impl Planned {
    /// A function with a probe on each of these pieces, in this order.
    pub fn new(name: &str, pieces: &[Piece], probed: &[usize]) -> Self {
        let probe = |(&piece, index)| PlannedProbe {
            piece,
            is_on_jump: false,
            site: Probe::block(index, 0),
            stack: Vec::new(),
        };
        let probes = probed.iter().zip(1..).map(probe).collect();
        Self { name: name.to_owned(), pieces: pieces.to_vec(), probes }
    }

    pub fn random(name: &str, target: Target, rng: &mut Rng) -> Self {
        let piece = |rng: &mut Rng| match rng.u8(..12) {
            0..=2 => Piece::Plain(rng.u32(1..4)),
            // These put deltas on either side of the limits of one and of two bytes.
            3 => {
                Piece::Plain(if rng.u8(..30) == 0 { rng.u32(2030..2050) } else { rng.u32(10..34) })
            }
            4 | 5 => Piece::Call,
            6 => Piece::Jump,
            7 => Piece::FarCall,
            8 | 9 => Piece::Vanishing,
            _ => Piece::Align(8 << rng.u8(..2)),
        };
        let mut pieces = Vec::from_iter((0..rng.usize(1..12)).map(|_| piece(rng)));
        pieces.push(Piece::Plain(1));
        let probed = Vec::from_iter((0..rng.usize(1..16)).map(|_| rng.usize(..pieces.len())));
        let mut planned = Self::new(name, &pieces, &[&[0], &probed[..]].concat());
        for probe in &mut planned.probes[1..] {
            let frame = |rng: &mut Rng| Inlinee {
                function: Guid::of(rng.choice(INLINEES).unwrap()),
                call_site: rng.u32(100..102),
            };
            probe.stack.extend((0..rng.u8(..5).saturating_sub(2)).map(|_| frame(rng)));
            probe.site.discriminator = if rng.u8(..6) == 0 { rng.u32(1..300) } else { 0 };
            let is_call = matches!(pieces[probe.piece], Piece::Call | Piece::FarCall);
            probe.is_on_jump = is_call && target != Target::RISCV32 && rng.bool();
        }
        planned
    }

    /// Where each piece starts before relaxation, and where the last one ends.
    pub fn offsets(&self, target: Target) -> Vec<u64> {
        let mut offsets = vec![0];
        for piece in &self.pieces {
            offsets.push(offsets[offsets.len() - 1] + piece.code(target).len() as u64);
        }
        offsets
    }

    /// The index and address of each probe, if the pieces are at these `addresses`.
    pub fn expected(&self, addresses: &[u64]) -> Vec<(u32, u64)> {
        let address = |probe: &PlannedProbe| match probe.is_on_jump {
            true => addresses[probe.piece + 1] - 4,
            false => addresses[probe.piece],
        };
        self.probes.iter().map(|probe| (probe.site.index, address(probe))).collect()
    }

    /// A name that ends in `.cold` is a part of another function, so its probes get a sentinel.
    pub fn function(&self, object: &mut Object) -> Function {
        let mut function = Function::new(object.symbol(&self.name).unwrap());
        let source = object.symbol(self.name.trim_end_matches(".cold")).unwrap();
        function.source(source).cfg_hash(CfgHash(1)).align(16);
        let offsets = self.offsets(object.target());
        for (piece, &offset) in self.pieces.iter().zip(&offsets) {
            function.code(&piece.code(object.target()));
            for relocation in piece.relocations(offset as u32, object) {
                function.relocation(relocation);
            }
        }
        for (probe, (_, offset)) in self.probes.iter().zip(self.expected(&offsets)) {
            let mut site = probe.site;
            site.offset = offset as u32;
            function.inlined_probe(site, &probe.stack);
        }
        function
    }
}

/// An object of random functions, whose names start with `prefix` unless they are comdat.
///
/// The functions are, in turn: comdat, in their own section, in `.text`, and a cold part.
pub fn random_object(mut object: Object, prefix: &str, rng: &mut Rng) -> (Vec<u8>, Vec<Planned>) {
    let local = Symbol::new(object.symbol("local").unwrap()).kind(SymbolKind::Tls);
    object.add_symbol(local, Definition::Undefined).unwrap();
    let mut functions = Vec::new();
    for number in 0..24 {
        let name = match number % 4 {
            0 => format!("comdat{number}"),
            3 => format!("{prefix}{number}.cold"),
            _ => format!("{prefix}{number}"),
        };
        let planned = Planned::random(&name, object.target(), rng);
        let mut function = planned.function(&mut object);
        match number % 4 {
            0 => function.comdat(),
            2 => function.section(".text"),
            _ => &mut function,
        };
        object.add_function(&function).unwrap();
        functions.push(planned);
    }
    INLINEES.iter().for_each(|name| object.add_descriptor(name, CfgHash(2)).unwrap());
    (object.into_bytes().unwrap(), functions)
}

/// The index of each probe of `symbol` and its distance from that, by index.
pub fn decoded_offsets(probes: &Probes, symbol: &str) -> Vec<(u32, u64)> {
    let Some(found) = probes.symbols().find(|it| it.name == symbol.as_bytes()) else {
        return Vec::new();
    };
    let offsets = found.probes.iter().map(|probe| (probe.index(), probe.address() - found.address));
    let mut offsets = Vec::from_iter(offsets);
    offsets.sort_unstable();
    offsets
}
