//! The values that a spec's keys take.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, RangeInclusive};

use serde::de::value::StrDeserializer;
use serde::de::{self, DeserializeOwned};

use super::Kind;
use super::table::Read;
use crate::format::probe::ProbeKind;
use crate::format::target::RelocationFormat;
use crate::spec::fault::{Fault, unknown};
use crate::spec::render::{Render, Renderer};
use crate::spec::syntax::{Reader, Value};
use crate::util::escape::Quoted;
use crate::write::{Binding, CounterKey, CounterLinkage, DescriptorKey, ProbeNaming, Visibility};

/// An integer, or a string that spells one in decimal or after `0x`.
#[inline(always)]
fn integer(value: &Value, range: RangeInclusive<i128>, expected: &str) -> Result<i128, Fault> {
    match value {
        Value::Integer(value) if range.contains(value) => Ok(*value),
        _ => unusual_integer(value, range, expected),
    }
}

fn unusual_integer(
    value: &Value,
    range: RangeInclusive<i128>,
    expected: &str,
) -> Result<i128, Fault> {
    let value = match value {
        Value::Integer(value) => *value,
        Value::Text(text) => parse_integer(text).ok_or_else(|| {
            Fault::in_value(format!("{} is not a decimal or 0x number", Quoted(&**text)))
        })?,
        _ => return Err(value.instead_of(expected)),
    };
    if !range.contains(&value) {
        let (least, most) = range.into_inner();
        return Err(Fault::in_value(format!("{value} is not between {least} and {most}")));
    }
    Ok(value)
}

fn parse_integer(text: &str) -> Option<i128> {
    let text = text.trim().replace('_', "").to_ascii_lowercase();
    let (sign, magnitude) = text.strip_prefix('-').map_or((1, &*text), |rest| (-1, rest));
    let (radix, digits) = magnitude.strip_prefix("0x").map_or((10, magnitude), |rest| (16, rest));
    Some(sign * i128::try_from(u128::from_str_radix(digits, radix).ok()?).ok()?)
}

/// A string.
#[derive(Clone, Debug, Default)]
pub(crate) struct Text<'a>(pub Cow<'a, str>);

impl Deref for Text<'_> {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl<'a, T: Into<Cow<'a, str>>> From<T> for Text<'a> {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl<'a> Read<'a> for Text<'a> {
    #[inline]
    fn read(value: Value<'a>, _: &mut Reader<'a>) -> Result<Self, Fault> {
        match value {
            Value::Text(text) => Ok(Self(text)),
            _ => Err(value.instead_of("a string")),
        }
    }
}

impl<'a> Read<'a> for bool {
    #[inline]
    fn read(value: Value<'a>, _: &mut Reader<'a>) -> Result<Self, Fault> {
        match value {
            Value::Bool(value) => Ok(value),
            _ => Err(value.instead_of("a boolean")),
        }
    }
}

impl Render for Text<'_> {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        out.string(self);
    }
}

impl Render for bool {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        out.word(self);
    }
}

/// An unsigned number that fits `T`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Number<T>(pub T);

impl<'a, T: TryFrom<i128> + Default> Read<'a> for Number<T> {
    #[inline]
    fn read(value: Value<'a>, _: &mut Reader<'a>) -> Result<Self, Fault> {
        let value = integer(&value, 0..=(1 << (8 * size_of::<T>())) - 1, "an integer")?;
        Ok(Self(T::try_from(value).unwrap_or_default()))
    }
}

impl<T: Copy + Into<i128>> Render for Number<T> {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        out.integer(self.0.into());
    }
}

/// 64 bits, given as signed or as unsigned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bits(pub u64);

impl<'a> Read<'a> for Bits {
    #[inline]
    fn read(value: Value<'a>, _: &mut Reader<'a>) -> Result<Self, Fault> {
        Ok(Self(integer(&value, i64::MIN.into()..=u64::MAX.into(), "a 64-bit integer")? as u64))
    }
}

impl Render for Bits {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        out.integer((self.0 as i64).into());
    }
}

/// [`Bits`] that are always written as a hex string.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Hash(pub Bits);

impl<'a> Read<'a> for Hash {
    fn read(value: Value<'a>, reader: &mut Reader<'a>) -> Result<Self, Fault> {
        Bits::read(value, reader).map(Self)
    }
}

impl Render for Hash {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        out.hex_number(self.0.0);
    }
}

/// An ELF constant, by name or by number.
#[derive(Clone, Debug)]
pub(crate) enum NameOrNumber<'a> {
    Name(Text<'a>),
    Number(Number<u64>),
}

impl Default for NameOrNumber<'_> {
    fn default() -> Self {
        Self::Number(Number(0))
    }
}

impl<'a> Read<'a> for NameOrNumber<'a> {
    #[inline]
    fn read(value: Value<'a>, _: &mut Reader<'a>) -> Result<Self, Fault> {
        match value {
            Value::Text(text) if !text.starts_with(|c: char| c.is_ascii_digit()) => {
                Ok(Self::Name(Text(text)))
            }
            _ => Ok(Self::Number(Number(
                integer(&value, 0..=u64::MAX.into(), "a name or a number")? as u64,
            ))),
        }
    }
}

impl Render for NameOrNumber<'_> {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        match self {
            Self::Name(name) => name.render(out),
            Self::Number(number) => number.render(out),
        }
    }
}

/// A group's signature, or whether to use the item's own name as one.
#[derive(Clone, Debug)]
pub(crate) enum Signature<'a> {
    Own(bool),
    Named(Text<'a>),
}

impl<'a> Read<'a> for Signature<'a> {
    #[inline]
    fn read(value: Value<'a>, _: &mut Reader<'a>) -> Result<Self, Fault> {
        match value {
            Value::Bool(own) => Ok(Self::Own(own)),
            Value::Text(text) => Ok(Self::Named(Text(text))),
            _ => Err(value.instead_of("true, false or a signature")),
        }
    }
}

impl Render for Signature<'_> {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        match self {
            Self::Own(own) => own.render(out),
            Self::Named(name) => name.render(out),
        }
    }
}

/// A member of a hand-written group: an item, or the index of a section that need not exist.
#[derive(Clone, Debug)]
pub(crate) enum Member<'a> {
    Item(Text<'a>),
    Index(u32),
}

impl<'a> Read<'a> for Member<'a> {
    #[inline]
    fn read(value: Value<'a>, _: &mut Reader<'a>) -> Result<Self, Fault> {
        match value {
            Value::Text(text) => Ok(Self::Item(Text(text))),
            _ => {
                Ok(Self::Index(integer(&value, 0..=u32::MAX.into(), "a name or an index")? as u32))
            }
        }
    }
}

impl Render for Member<'_> {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        match self {
            Self::Item(name) => name.render(out),
            Self::Index(index) => out.integer((*index).into()),
        }
    }
}

/// The variant of an enum that serde knows by this word.
#[inline]
pub(crate) fn word<T: DeserializeOwned>(word: &str) -> Result<T, Fault> {
    T::deserialize(StrDeserializer::new(word)).map_err(|UnknownWord(why)| Fault::in_value(why))
}

#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct UnknownWord(String);

impl de::Error for UnknownWord {
    fn custom<T: fmt::Display>(message: T) -> Self {
        Self(message.to_string())
    }

    fn unknown_variant(word: &str, known: &'static [&'static str]) -> Self {
        Self(unknown("value", word, known.iter().copied()))
    }
}

macro_rules! read_as_words {
    ($($type:ty),*) => {$(
        impl<'a> Read<'a> for $type {
            #[inline]
            fn read(value: Value<'a>, reader: &mut Reader<'a>) -> Result<Self, Fault> {
                word(&Text::read(value, reader)?)
            }
        }

        impl Render for $type {
            fn render(&self, out: &mut Renderer) {
                out.word(self);
            }
        }
    )*};
}

read_as_words!(Kind, Binding, Visibility, ProbeKind, RelocationFormat);
read_as_words!(CounterKey, CounterLinkage, DescriptorKey, ProbeNaming);
