//! A value of a spec with its place in the text, and the `Deserializer` that reads it.

use std::borrow::Cow;
use std::{iter, vec};

use serde::de::value::{BorrowedStrDeserializer, MapAccessDeserializer, MapDeserializer};
use serde::de::{
    self, Deserialize, DeserializeSeed, Deserializer, Error, IntoDeserializer, Unexpected, Visitor,
};

use super::Source;
use crate::spec::fault::Fault;

/// A type asks for a newtype of this name to say that it takes a list that is still unread. It is
/// then given an enum, whose variant is the list's [`Syntax`](super::Syntax) and holds its text.
pub(crate) const LIST: &str = "List";

#[derive(Clone, Debug)]
pub(crate) struct Node<'a> {
    /// A part of the spec that starts with the value, or with its heading.
    pub text: &'a str,
    pub value: Value<'a>,
}

#[derive(Clone, Debug)]
pub(crate) enum Value<'a> {
    /// JSON's `null`, which stands for an absent key.
    Null,
    Bool(bool),
    Integer(i128),
    /// It borrows from the spec unless it has escapes.
    Text(Cow<'a, str>),
    /// A scalar that no key takes, described for a message.
    Other(String),
    Table(Vec<Entry<'a>>),
    List(Vec<Node<'a>>),
    UnreadList(Source<'a>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry<'a> {
    pub key: Cow<'a, str>,
    /// A part of the spec that starts with the key, or with the heading that first names it.
    pub text: &'a str,
    pub(super) origin: Origin,
    pub node: Node<'a>,
}

/// How a key was defined. In TOML, that decides what may be added to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    /// As the `a` of `a = 1`.
    Value,
    /// As the `a` of `a.b = 1`.
    Dotted,
    /// As the `a` of `[a.b]`.
    Implied,
    /// By `[a]`.
    Table,
    /// By `[[a]]`.
    List,
}

impl<'a> Node<'a> {
    /// The entry of `key`, if this is a table that has one.
    pub fn entry(&self, key: &str) -> Option<&Entry<'a>> {
        let Value::Table(entries) = &self.value else { return None };
        entries.iter().find(|entry| entry.key == key)
    }

    /// The element at `index`, if this is a list that can be read so far.
    pub fn element(&self, index: usize) -> Option<Self> {
        match &self.value {
            Value::List(elements) => elements.get(index).cloned(),
            Value::UnreadList(list) => {
                let (mut positions, mut found) = (0.., None);
                // Only a fault stops the reading.
                _ = list.each_node(&mut |element| {
                    found = (positions.next() == Some(index)).then_some(element);
                    if found.is_some() { Err(Fault::new("found")) } else { Ok(()) }
                });
                found
            }
            _ => None,
        }
    }

    /// The fault of finding this value where `expected` belongs.
    fn instead_of(&self, expected: &dyn de::Expected) -> Fault {
        let found = match &self.value {
            Value::Null => "null",
            Value::Bool(_) => "boolean",
            Value::Integer(_) => "integer",
            Value::Text(_) => "string",
            Value::Other(what) => what,
            Value::Table(_) => "table",
            Value::List(_) | Value::UnreadList(_) => "list",
        };
        Fault::invalid_type(Unexpected::Other(found), expected)
    }
}

impl<'a> Deserializer<'a> for Node<'a> {
    type Error = Fault;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.value {
            Value::Bool(value) => visitor.visit_bool(value),
            Value::Integer(value) => match i64::try_from(value) {
                Ok(value) => visitor.visit_i64(value),
                Err(_) => visitor.visit_i128(value),
            },
            Value::Text(Cow::Borrowed(text)) => visitor.visit_borrowed_str(text),
            Value::Text(Cow::Owned(text)) => visitor.visit_string(text),
            Value::Table(entries) => visitor.visit_map(Entries(entries.into_iter(), None)),
            Value::List(elements) => visitor.visit_seq(Elements(elements.into_iter().enumerate())),
            Value::Null | Value::Other(_) | Value::UnreadList(_) => Err(self.instead_of(&visitor)),
        }
    }

    fn deserialize_option<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.value {
            Value::Null => visitor.visit_none(),
            _ => visitor.visit_some(self),
        }
    }

    fn deserialize_newtype_struct<V: Visitor<'a>>(
        self,
        name: &'static str,
        visitor: V,
    ) -> Result<V::Value, Fault> {
        match self.value {
            Value::UnreadList(Source { syntax, text }) if name == LIST => {
                let variant = iter::once((syntax as u32, BorrowedStrDeserializer::new(text)));
                visitor.visit_enum(MapAccessDeserializer::new(MapDeserializer::new(variant)))
            }
            _ if name == LIST => self.deserialize_any(visitor),
            _ => visitor.visit_newtype_struct(self),
        }
    }

    fn deserialize_map<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, Fault> {
        match self.value {
            Value::Table(_) => self.deserialize_any(visitor),
            _ => Err(self.instead_of(&"a table")),
        }
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf unit
        unit_struct seq tuple tuple_struct struct enum identifier ignored_any
    }
}

/// A value that is read only from a table if it is a struct. By itself, serde would also take a list
/// of the values of all its keys.
pub(crate) struct Keyed<T>(pub T);

impl<'a, T: Deserialize<'a>> Deserialize<'a> for Keyed<T> {
    fn deserialize<D: Deserializer<'a>>(from: D) -> Result<Self, D::Error> {
        T::deserialize(Keyed(from)).map(Self)
    }
}

impl<'a, D: Deserializer<'a>> Deserializer<'a> for Keyed<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'a>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'a>>(
        self,
        _: &'static str,
        _: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, D::Error> {
        self.0.deserialize_map(visitor)
    }

    serde::forward_to_deserialize_any! {
        <W: Visitor<'a>>
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// The rest of a table, and the entry whose value is due. A fault gets its key.
struct Entries<'a>(vec::IntoIter<Entry<'a>>, Option<Entry<'a>>);

impl<'a> de::MapAccess<'a> for Entries<'a> {
    type Error = Fault;

    fn next_key_seed<K: DeserializeSeed<'a>>(
        &mut self,
        seed: K,
    ) -> Result<Option<K::Value>, Fault> {
        self.1 = self.0.next();
        let Some(Entry { key, .. }) = &self.1 else { return Ok(None) };
        let read = seed.deserialize(key.as_ref().into_deserializer());
        read.map(Some).map_err(|fault: Fault| fault.under(key.to_string()))
    }

    fn next_value_seed<V: DeserializeSeed<'a>>(&mut self, seed: V) -> Result<V::Value, Fault> {
        let Entry { key, node, .. } = self.1.take().expect("a key is read before its value");
        seed.deserialize(node).map_err(|fault| fault.under(key.into_owned()))
    }
}

/// The rest of a list. A fault gets its index.
struct Elements<'a>(iter::Enumerate<vec::IntoIter<Node<'a>>>);

impl<'a> de::SeqAccess<'a> for Elements<'a> {
    type Error = Fault;

    fn next_element_seed<T: DeserializeSeed<'a>>(
        &mut self,
        seed: T,
    ) -> Result<Option<T::Value>, Fault> {
        let Some((position, node)) = self.0.next() else { return Ok(None) };
        seed.deserialize(node).map(Some).map_err(|fault| fault.at_index(position))
    }

    fn size_hint(&self) -> Option<usize> {
        Some(self.0.len())
    }
}
