//! The lists of a spec, which may be too long to hold.

use std::fmt;
use std::marker::PhantomData;

use serde::de::{EnumAccess, Error, SeqAccess, Unexpected, VariantAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};

use super::scalars::Text;
use crate::spec::fault::Fault;
use crate::spec::syntax::{Keyed, LIST, Source};

/// Elements can take thirty times the room of their text, so only short lists are held.
const MOST_HELD: usize = 256;
const MOST_BYTES_HELD: usize = 32 << 10;

#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline, with = "Vec<T>"))]
#[serde(untagged)]
pub(crate) enum List<'a, T> {
    Held(Vec<T>),
    /// The elements are parsed one by one, each time that the list is visited. Only lifted specs
    /// are written, and they have no such list.
    #[serde(skip)]
    InText(Source<'a>),
}

impl<T> Default for List<'_, T> {
    fn default() -> Self {
        Self::Held(Vec::new())
    }
}

impl<T> From<Vec<T>> for List<'_, T> {
    fn from(elements: Vec<T>) -> Self {
        Self::Held(elements)
    }
}

impl<'a, T: Deserialize<'a>> List<'a, T> {
    /// Appends to a list that is being made, as opposed to one that was read.
    pub fn push(&mut self, element: T) {
        match self {
            Self::Held(elements) => elements.push(element),
            Self::InText(_) => unreachable!("a list in a text is never changed"),
        }
    }

    /// Visits each element, with its position. `key` is the list's, and goes in the path of any fault.
    pub fn visit(
        &self,
        key: &'static str,
        mut visit: impl FnMut(usize, &T) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        match self {
            Self::Held(elements) => elements.iter().enumerate().try_for_each(|(at, element)| {
                visit(at, element).map_err(|fault| fault.at_index(at))
            }),
            Self::InText(list) => list.each(&mut |at, element| visit(at, &element)),
        }
        .map_err(|fault| fault.under(key))
    }
}

/// Like [`List::visit`], for an optional list. An absent list counts as empty.
pub(crate) fn each<'a, T: Deserialize<'a>>(
    list: &Option<List<'a, T>>,
    key: &'static str,
    visit: impl FnMut(usize, &T) -> Result<(), Fault>,
) -> Result<(), Fault> {
    list.as_ref().map_or(Ok(()), |list| list.visit(key, visit))
}

impl<'de: 'a, 'a, T: Deserialize<'de>> Deserialize<'de> for List<'a, T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match ListOrText::read(deserializer, "a list")? {
            ListOrText::List(list) => Ok(list),
            ListOrText::Text(text) => Err(Error::invalid_type(Unexpected::Str(&text), &"a list")),
        }
    }
}

pub(super) enum ListOrText<'a, T> {
    List(List<'a, T>),
    Text(Text<'a>),
}

impl<'a, T: Deserialize<'a>> ListOrText<'a, T> {
    pub fn read<D: Deserializer<'a>>(from: D, expected: &'static str) -> Result<Self, D::Error> {
        from.deserialize_newtype_struct(LIST, ListVisitor(expected, PhantomData))
    }
}

struct ListVisitor<T>(&'static str, PhantomData<T>);

impl<'a, T: Deserialize<'a>> Visitor<'a> for ListVisitor<T> {
    type Value = ListOrText<'a, T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }

    /// This is how serde_json answers. It cannot leave a list in the text.
    fn visit_newtype_struct<D: Deserializer<'a>>(self, json: D) -> Result<Self::Value, D::Error> {
        json.deserialize_any(self)
    }

    /// This is how a node answers with a list that is unread; see [`LIST`].
    fn visit_enum<A: EnumAccess<'a>>(self, list: A) -> Result<Self::Value, A::Error> {
        let (syntax, text) = list.variant()?;
        Ok(ListOrText::List(List::InText(Source { syntax, text: text.newtype_variant()? })))
    }

    /// A node knows its length, and is short. serde_json's list may be of any length, and is refused
    /// if it is too long to hold. [`Source::each`] then reads it through a node.
    fn visit_seq<A: SeqAccess<'a>>(self, mut list: A) -> Result<Self::Value, A::Error> {
        let most = list.size_hint().unwrap_or(MOST_HELD.min(MOST_BYTES_HELD / size_of::<T>()));
        let mut elements = Vec::with_capacity(list.size_hint().unwrap_or(0));
        while let Some(Keyed(element)) = list.next_element()? {
            if elements.len() == most {
                return Err(Error::custom("the list is too long to hold"));
            }
            elements.push(element);
        }
        Ok(ListOrText::List(elements.into()))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Self::Value, E> {
        Ok(ListOrText::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Self::Value, E> {
        Ok(ListOrText::Text(text.to_owned().into()))
    }

    fn visit_string<E>(self, text: String) -> Result<Self::Value, E> {
        Ok(ListOrText::Text(text.into()))
    }
}
