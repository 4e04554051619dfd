//! Spells bytes as pieces, so that strings can be read and runs of zeros take no room.

use std::cell::Cell;

use object::elf;

use crate::spec::model::scalars::Number;
use crate::spec::model::{Piece, PieceTable, Pieces};
use crate::util::limits;

/// Shorter runs of zeros are clearer as hex.
const SHORTEST_RUN: usize = 32;
/// Shorter strings turn up by chance, except in a section of strings.
const SHORTEST_STRING: usize = 4;

pub(super) struct ByteSpeller {
    /// How many more zeros a spec may ask for. Any beyond that are spelled as hex.
    zeros_left: Cell<u64>,
}

impl ByteSpeller {
    pub fn new() -> Self {
        Self { zeros_left: Cell::new(limits::FILL) }
    }

    /// A piece of this many zeros, unless the spec would then ask for too many.
    pub fn zeros<'a>(&self, count: usize) -> Option<Piece<'a>> {
        self.zeros_left.set(self.zeros_left.get().checked_sub(count as u64)?);
        let zeros = Some(Number(count as u64));
        Some(Piece::Table(Box::new(PieceTable { zeros, ..PieceTable::default() })))
    }

    /// `flags` are those of the section that the bytes are in.
    pub fn spell<'a>(&self, bytes: &'a [u8], flags: u64) -> Pieces<'a> {
        let mut pieces = Vec::new();
        self.push(bytes, flags, &mut pieces);
        Self::join(pieces)
    }

    /// Hex by itself needs no list.
    pub fn join(pieces: Vec<Piece>) -> Pieces {
        match pieces[..] {
            [] => Pieces::One(Piece::Bytes(&[])),
            [Piece::Bytes(bytes)] => Pieces::One(Piece::Bytes(bytes)),
            _ => Pieces::Many(pieces.into()),
        }
    }

    /// Like [`spell`](Self::spell), but appends to `pieces`.
    pub fn push<'a>(&self, bytes: &'a [u8], flags: u64, pieces: &mut Vec<Piece<'a>>) {
        let has = |flag: elf::SectionFlags| flags & flag.0 != 0;
        let is_binary = has(elf::SHF_EXECINSTR) || has(elf::SHF_COMPRESSED);
        let shortest_string = match () {
            () if is_binary => usize::MAX,
            () if has(elf::SHF_STRINGS) => 1,
            () => SHORTEST_STRING,
        };
        // `done` bytes are in `pieces`, and those from there to `next` will be hex.
        let (mut done, mut next) = (0, 0);
        while let Some(found) = memchr::memchr(0, &bytes[next..]) {
            let zero = next + found;
            let string = (!is_binary).then(|| text_before(&bytes[next..zero]));
            let run = || bytes[zero..].iter().take_while(|&&byte| byte == 0).count();
            let (start, piece);
            if let Some(string) = string.filter(|string| string.len() >= shortest_string) {
                (start, next) = (zero - string.len(), zero + 1);
                let string = Some(string.into());
                piece = Piece::Table(Box::new(PieceTable { string, ..PieceTable::default() }));
            } else {
                (start, next) = (zero, zero + run());
                let is_long = next - start >= SHORTEST_RUN;
                let Some(zeros) = is_long.then(|| self.zeros(next - start)).flatten() else {
                    continue;
                };
                piece = zeros;
            }
            pieces.extend((start > done).then(|| Piece::Bytes(&bytes[done..start])));
            pieces.push(piece);
            done = next;
        }
        pieces.extend((done < bytes.len()).then(|| Piece::Bytes(&bytes[done..])));
    }
}

/// The printable text that `bytes` end with.
fn text_before(bytes: &[u8]) -> &str {
    let last = bytes.utf8_chunks().last().filter(|chunk| chunk.invalid().is_empty());
    let is_unprintable = |c: char| c.is_control() && !matches!(c, '\t' | '\n' | '\r');
    last.and_then(|chunk| chunk.valid().rsplit(is_unprintable).next()).unwrap_or_default()
}
