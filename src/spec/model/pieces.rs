//! The pieces that code and data are written in.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_with::skip_serializing_none;

use super::list::{List, ListOrText};
use super::scalars::{Bits, Integer, NameOrNumber, Number, Text, optional_word};
use super::{Label, Overrides, Relocation};
use crate::format::integer::IntegerKind;
use crate::format::target::Access;
use crate::spec::fault::Fault;
use crate::write::{Binding, Visibility};

/// Code or data: one piece, or a list of them.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub(crate) enum Pieces<'a> {
    #[cfg_attr(feature = "schema", schemars(schema_with = "text_piece"))]
    One(Piece<'a>),
    Many(List<'a, Piece<'a>>),
}

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub(crate) enum Piece<'a> {
    /// Hex, or the name of an instruction.
    #[cfg_attr(feature = "schema", schemars(schema_with = "text_piece"))]
    Text(Text<'a>),
    /// Bytes of an object that is being lifted, which are written as hex.
    #[cfg_attr(feature = "schema", schemars(skip))]
    Bytes(#[serde(serialize_with = "as_bytes")] &'a [u8]),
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
    Relocation,
    AddressOf,
    Integer(IntegerKind),
}

/// How an `address-of` piece gets its address.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Via {
    /// From the program counter, for a symbol of the same linked module.
    #[default]
    Pc,
    /// From the global offset table.
    Got,
    /// From the thread pointer, for a thread-local variable of the executable.
    TlsLe,
    /// From the thread pointer and the global offset table, for one of any module.
    TlsIe,
}

impl Via {
    pub const ALL: [Self; 4] = [Self::Pc, Self::Got, Self::TlsLe, Self::TlsIe];

    pub fn access(self) -> Access {
        [Access::Pc, Access::Got, Access::TlsLocalExec, Access::TlsInitialExec][self as usize]
    }
}

impl PieceKind {
    pub const ALL: [(Self, &'static str); 17] = [
        (Self::Call, "call"),
        (Self::Jump, "jump"),
        (Self::Return, "return"),
        (Self::Probe, "probe"),
        (Self::Label, "label"),
        (Self::Address, "address"),
        (Self::String, "string"),
        (Self::Zeros, "zeros"),
        (Self::Align, "align"),
        (Self::Relocation, "relocation"),
        (Self::AddressOf, "address-of"),
        (Self::Integer(IntegerKind::U8), "u8"),
        (Self::Integer(IntegerKind::U16), "u16"),
        (Self::Integer(IntegerKind::U32), "u32"),
        (Self::Integer(IntegerKind::U64), "u64"),
        (Self::Integer(IntegerKind::Uleb128), "uleb128"),
        (Self::Integer(IntegerKind::Sleb128), "sleb128"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL.iter().find(|known| known.0 == self).map_or("", |known| known.1)
    }
}

/// An instruction, probe, label or datum. Its offset is where the pieces before it end.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct PieceTable<'a> {
    /// The target's instruction that calls this symbol.
    #[serde(borrow)]
    pub call: Option<Text<'a>>,
    /// The target's instruction that jumps to this symbol, as a tail call does.
    pub jump: Option<Text<'a>>,
    /// Instructions that return this integer, from -2048 to 2047.
    #[serde(rename = "return")]
    pub returned: Option<Bits>,
    /// A probe with this index, at this point.
    pub probe: Option<Number<u32>>,
    /// A symbol of this name, at this point.
    pub label: Option<Text<'a>>,
    /// A pointer to this symbol.
    pub address: Option<Text<'a>>,
    /// This text in UTF-8, and a NUL.
    pub string: Option<Text<'a>>,
    /// This many zero bytes.
    pub zeros: Option<Number<u64>>,
    /// Pads to a multiple of this many bytes, and aligns the item at least as much.
    pub align: Option<Number<u64>>,
    /// A relocation of this type, for the bytes that come next.
    pub relocation: Option<NameOrNumber<'a>>,
    /// Instructions that leave this symbol's address in the register of a returned pointer.
    pub address_of: Option<Text<'a>>,
    /// An integer of one byte, or a distance such as `"end - start"`.
    pub u8: Option<Box<Integer<'a>>>,
    /// The same in two bytes, in the target's order.
    pub u16: Option<Box<Integer<'a>>>,
    /// The same in four bytes.
    pub u32: Option<Box<Integer<'a>>>,
    /// The same in eight bytes.
    pub u64: Option<Box<Integer<'a>>>,
    /// The same in unsigned LEB128.
    pub uleb128: Option<Box<Integer<'a>>>,
    /// The same in signed LEB128.
    pub sleb128: Option<Box<Integer<'a>>>,
    /// How the address is found. The default is `pc`.
    #[serde(default, deserialize_with = "optional_word")]
    pub via: Option<Via>,
    /// The symbol that the relocation points to.
    pub symbol: Option<Text<'a>>,
    /// Has the relocation point to the start of a section. Give an item in it, or its name.
    pub section: Option<Text<'a>>,
    /// What is added to the address or the integer. The default is 0.
    pub addend: Option<Bits>,
    /// Whether the relocation may reach outside the item. The default is false.
    pub unchecked: Option<bool>,
    /// Lets a RISC-V linker shorten the call or jump. Other targets have nothing to shorten.
    pub relax: Option<bool>,
    /// A probe's type, such as `direct-call`, or a label's, such as `func`.
    #[serde(rename = "type")]
    pub kind: Option<NameOrNumber<'a>>,
    /// Distinguishes the copies of a block that was duplicated. The default is 0.
    pub discriminator: Option<Number<u32>>,
    /// Sets the probe's attribute bit that has no meaning yet.
    pub reserved: Option<bool>,
    /// The source function that the probe belongs to. The default is the item's source.
    pub function: Option<Text<'a>>,
    /// The calls through which the probe's function was inlined, outermost first, as in
    /// `foo:2`.
    pub inlined_at: Option<List<'a, Text<'a>>>,
    /// A unique name by which items can refer to this label, if several share its name.
    pub id: Option<Text<'a>>,
    /// The label's size. The default is 0.
    pub size: Option<Number<u64>>,
    /// The label's binding. The default is `local`.
    #[serde(default, deserialize_with = "optional_word")]
    pub binding: Option<Binding>,
    /// Whether the label is seen outside the linked module.
    #[serde(default, deserialize_with = "optional_word")]
    pub visibility: Option<Visibility>,
    /// The bits of the label's `st_other` above the visibility.
    pub other: Option<Number<u8>>,
    /// Values for the fields of the label's symbol or of the relocation, which nothing checks.
    #[serde(rename = "override")]
    pub overrides: Option<Overrides>,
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

    pub fn addend(&self) -> i64 {
        self.addend.map_or(0, |bits| bits.0 as i64)
    }

    pub fn integer(&self, kind: IntegerKind) -> Option<&Integer<'a>> {
        [&self.u8, &self.u16, &self.u32, &self.u64, &self.uleb128, &self.sleb128][kind as usize]
            .as_deref()
    }

    pub fn of_integer(kind: IntegerKind, integer: Integer<'a>) -> Self {
        let mut piece = Self::default();
        let Self { u8, u16, u32, u64, uleb128, sleb128, .. } = &mut piece;
        *[u8, u16, u32, u64, uleb128, sleb128][kind as usize] = Some(Box::new(integer));
        piece
    }

    /// What a `relocation` piece stands for, all but its offset and overrides.
    pub fn to_relocation(&self) -> Option<Relocation<'a>> {
        Some(Relocation {
            kind: self.relocation.clone()?,
            symbol: self.symbol.clone(),
            section: self.section.clone(),
            addend: self.addend,
            unchecked: self.unchecked,
            ..Relocation::default()
        })
    }

    /// The symbol that a `label` piece defines, all but its offset.
    pub fn to_label(&self) -> Option<Label<'a>> {
        Some(Label {
            name: self.label.clone()?,
            id: self.id.clone(),
            section: None,
            offset: None,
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
    /// Visits each piece, with its position. `key` holds them, and goes in the path of any fault.
    pub fn each(
        pieces: &Option<Self>,
        key: &'static str,
        mut visit: impl FnMut(usize, &Piece<'a>) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        match pieces {
            None => Ok(()),
            Some(Self::One(piece)) => visit(0, piece).map_err(|fault| fault.under(key)),
            Some(Self::Many(pieces)) => pieces.visit(key, visit),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Pieces<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(match ListOrText::read(deserializer, "a string of hex digits, or a list of pieces")? {
            ListOrText::Text(text) => Self::One(Piece::Text(text)),
            ListOrText::List(pieces) => Self::Many(pieces),
        })
    }
}

// An untagged enum could be derived, but it would hide what is wrong within a table.
impl<'de: 'a, 'a> Deserialize<'de> for Piece<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(PieceVisitor)
    }
}

struct PieceVisitor;

impl<'a> Visitor<'a> for PieceVisitor {
    type Value = Piece<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a string of hex digits, or a table")
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Piece<'a>, E> {
        Ok(Piece::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Piece<'a>, E> {
        Ok(Piece::Text(text.to_owned().into()))
    }

    fn visit_map<A: MapAccess<'a>>(self, table: A) -> Result<Piece<'a>, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(table)).map(Piece::Table)
    }
}

fn as_bytes<S: Serializer>(bytes: &[u8], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_bytes(bytes)
}

/// Hex with comments, or the name of an instruction.
#[cfg(feature = "schema")]
fn text_piece(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
    let pattern = "^(\\s*(nop|ret|trap)\\s*|([\\s0-9a-fA-Fx]|#[^\\n]*(\\n|$))*)$";
    schemars::json_schema!({"type": "string", "pattern": pattern, "examples": ["nop", "ret", "trap"]})
}
