//! The pieces that code and data are written in.

use super::list::List;
use super::scalars::{Bits, NameOrNumber, Number, Text};
use super::table::{Read, table, table_of_kinds};
use super::{Label, Overrides};
use crate::spec::fault::Fault;
use crate::spec::render::{Render, Renderer};
use crate::spec::syntax::{Reader, Value};
use crate::write::{Binding, Visibility};

/// Code or data: one piece, or a list of them.
#[derive(Clone, Debug)]
pub(crate) enum Pieces<'a> {
    One(Piece<'a>),
    Many(List<'a, Piece<'a>>),
}

#[derive(Clone, Debug)]
pub(crate) enum Piece<'a> {
    /// Hex, or the name of an instruction. It is decoded only into the item that it belongs to.
    Text(Text<'a>),
    /// Bytes of an object that is being lifted, which are written as hex.
    Bytes(&'a [u8]),
    Table(Box<PieceTable<'a>>),
}

/// What a piece that is a table stands for. Each has a key of its own name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum PieceKind {
    Call,
    Jump,
    Return,
    Probe,
    Label,
    Address,
    String,
    Zeros,
    Align,
}

impl PieceKind {
    pub const ALL: [(Self, &'static str); 9] = [
        (Self::Call, "call"),
        (Self::Jump, "jump"),
        (Self::Return, "return"),
        (Self::Probe, "probe"),
        (Self::Label, "label"),
        (Self::Address, "address"),
        (Self::String, "string"),
        (Self::Zeros, "zeros"),
        (Self::Align, "align"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

table_of_kinds! {
    /// An instruction, probe, label or datum. Its offset is where the pieces before it end.
    struct PieceTable by PieceKind {
        ..
        /// The target's instruction that calls this symbol.
        call "call": Text<'a> = Call,
        /// The target's instruction that jumps to this symbol, as a tail call does.
        jump "jump": Text<'a> = Jump,
        /// Instructions that return this integer, from -2048 to 2047.
        returned "return": Bits = Return,
        /// A probe with this index, at this point.
        probe "probe": Number<u32> = Probe,
        /// A symbol of this name, at this point.
        label "label": Text<'a> = Label,
        /// A pointer to this symbol.
        address "address": Text<'a> = Address,
        /// This text in UTF-8, and a NUL.
        string "string": Text<'a> = String,
        /// This many zero bytes.
        zeros "zeros": Number<u64> = Zeros,
        /// Pads to a multiple of this many bytes, and aligns the item at least as much.
        align "align": Number<u64> = Align,
        /// What is added to the symbol's address. The default is 0.
        addend "addend": Bits = Call | Jump | Address,
        /// Lets a RISC-V linker shorten the call or jump. Other targets have nothing to shorten.
        relax "relax": bool = Call | Jump,
        /// A probe's type, such as `direct-call`, or a label's, such as `func`.
        kind "type": NameOrNumber<'a> = Probe | Label,
        /// Distinguishes the copies of a block that was duplicated. The default is 0.
        discriminator "discriminator": Number<u32> = Probe,
        /// Sets the probe's attribute bit that has no meaning yet.
        reserved "reserved": bool = Probe,
        /// The source function that the probe belongs to. The default is the item's source.
        function "function": Text<'a> = Probe,
        /// The calls through which the probe's function was inlined, outermost first, as in
        /// `foo:2`.
        inlined_at "inlined-at": List<'a, Text<'a>> = Probe,
        /// A unique name by which items can refer to this label, if several share its name.
        id "id": Text<'a> = Label,
        /// The label's size. The default is 0.
        size "size": Number<u64> = Label,
        /// The label's binding. The default is `local`.
        binding "binding": Binding = Label,
        /// Whether the label is seen outside the linked module.
        visibility "visibility": Visibility = Label,
        /// The bits of the label's `st_other` above the visibility.
        other "other": Number<u8> = Label,
        /// Values for the fields of the label's symbol, which nothing checks.
        overrides "override": Overrides = Label,
    }
}

impl<'a> PieceTable<'a> {
    /// Checks that the keys make one kind of piece, and returns that.
    pub fn kind(&self) -> Result<PieceKind, Fault> {
        let first = self.keys().next();
        let Some(&(kind, name)) = PieceKind::ALL.iter().find(|kind| Some(kind.1) == first) else {
            let names = PieceKind::ALL.map(|kind| kind.1).join(", ");
            return Err(Fault::new(format!("a piece needs one of the keys {names}")));
        };
        match self.misplaced_key(kind) {
            Some((key, _)) => Err(Fault::at(key, format!("a `{name}` piece takes no `{key}`"))),
            None => Ok(kind),
        }
    }

    /// The symbol that a `label` piece at `offset` defines.
    pub fn to_label(&self, offset: u64) -> Option<Label<'a>> {
        Some(Label {
            name: self.label.clone()?,
            id: self.id.clone(),
            section: None,
            offset: Some(Number(offset)),
            size: self.size,
            elf_type: self.kind.clone(),
            binding: self.binding,
            visibility: self.visibility,
            other: self.other,
            overrides: self.overrides.clone(),
        })
    }
}

impl<'a> Pieces<'a> {
    /// Visits each piece, with the `key` that holds them in the path of any fault.
    #[inline]
    pub fn visit(
        &self,
        key: &'static str,
        mut visit: impl FnMut(&Piece<'a>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        match self {
            Self::One(piece) => visit(piece).map_err(|fault| fault.under(key)),
            Self::Many(pieces) => pieces.visit(key, |_, piece| visit(piece)).map(drop),
        }
    }
}

impl<'a> Read<'a> for Pieces<'a> {
    #[inline]
    fn read(value: Value<'a>, reader: &mut Reader<'a>) -> Result<Self, Fault> {
        match value {
            Value::Text(text) => Ok(Self::One(Piece::Text(Text(text)))),
            Value::List => List::read(value, reader).map(Self::Many),
            _ => Err(value.instead_of("a string of hex digits, or a list of pieces")),
        }
    }
}

impl<'a> Read<'a> for Piece<'a> {
    fn read(value: Value<'a>, reader: &mut Reader<'a>) -> Result<Self, Fault> {
        match value {
            Value::Text(text) => Ok(Self::Text(Text(text))),
            Value::Table => Ok(Self::Table(Box::new(PieceTable::read(value, reader)?))),
            _ => Err(value.instead_of("a string of hex digits, or a table")),
        }
    }
}

impl Render for Pieces<'_> {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        match self {
            Self::One(piece) => piece.render(out),
            Self::Many(pieces) => pieces.render(out),
        }
    }
}

impl Render for Piece<'_> {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        match self {
            Self::Text(text) => text.render(out),
            Self::Bytes(bytes) => out.hex(bytes),
            Self::Table(table) => table.render(out),
        }
    }
}
