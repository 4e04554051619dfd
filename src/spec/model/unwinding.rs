//! What a function's key `unwind` holds.

use std::fmt;

use serde::de::value::MapAccessDeserializer;
use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_with::skip_serializing_none;

use super::scalars::Text;

/// Whether a function has an unwind entry, or what that holds.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub(crate) enum Unwinding<'a> {
    Plain(bool),
    Table(Box<UnwindKeys<'a>>),
}

/// An entry in `.eh_frame`.
#[skip_serializing_none]
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub(crate) struct UnwindKeys<'a> {
    /// The function that the unwinder asks what to do in this frame.
    #[serde(borrow)]
    pub personality: Option<Text<'a>>,
    /// The data item that is its exception table.
    pub lsda: Option<Text<'a>>,
    /// DWARF's call frame instructions in hex, for code that moves the stack pointer.
    pub rules: Option<Text<'a>>,
}

impl<'a> Unwinding<'a> {
    pub fn lsda(&self) -> Option<&Text<'a>> {
        match self {
            Self::Plain(_) => None,
            Self::Table(keys) => keys.lsda.as_ref(),
        }
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Unwinding<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UnwindingVisitor)
    }
}

struct UnwindingVisitor;

impl<'a> Visitor<'a> for UnwindingVisitor {
    type Value = Unwinding<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("true, false or a table")
    }

    fn visit_bool<E>(self, has_entry: bool) -> Result<Unwinding<'a>, E> {
        Ok(Unwinding::Plain(has_entry))
    }

    fn visit_map<A: MapAccess<'a>>(self, table: A) -> Result<Unwinding<'a>, A::Error> {
        Deserialize::deserialize(MapAccessDeserializer::new(table)).map(Unwinding::Table)
    }
}
