//! The values that a spec's keys take.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, RangeInclusive};

use serde::de::{self, Deserialize, Deserializer, Visitor};
use serde::{Serialize, Serializer};

use crate::util::escape::Quoted;

/// Any scalar of either format. A string borrows from the spec unless it has escapes.
enum Scalar<'a> {
    Bool(bool),
    Integer(i128),
    Text(Cow<'a, str>),
}

/// Reads the next scalar and converts it with `convert`, which returns `None` for a scalar of the
/// wrong type. The conversion runs inside the parser, so that its errors get a position.
fn scalar<'de, D: Deserializer<'de>, T>(
    deserializer: D,
    expected: &'static str,
    convert: impl FnOnce(Scalar<'de>) -> Option<Result<T, String>>,
) -> Result<T, D::Error> {
    deserializer.deserialize_any(ScalarVisitor { expected, convert })
}

struct ScalarVisitor<F> {
    expected: &'static str,
    /// Gives `None` for a scalar of the wrong type.
    convert: F,
}

impl<F> ScalarVisitor<F> {
    #[inline]
    fn finish<'de, T, E: de::Error>(self, scalar: Scalar<'de>, found: &str) -> Result<T, E>
    where
        F: FnOnce(Scalar<'de>) -> Option<Result<T, String>>,
    {
        let wrong_type = || E::invalid_type(de::Unexpected::Other(found), &self.expected);
        (self.convert)(scalar).ok_or_else(wrong_type)?.map_err(E::custom)
    }
}

impl<'de, T, F: FnOnce(Scalar<'de>) -> Option<Result<T, String>>> Visitor<'de>
    for ScalarVisitor<F>
{
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.expected)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<T, E> {
        self.finish(Scalar::Bool(value), "boolean")
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<T, E> {
        self.visit_i128(value.into())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<T, E> {
        self.visit_i128(value.into())
    }

    fn visit_i128<E: de::Error>(self, value: i128) -> Result<T, E> {
        self.finish(Scalar::Integer(value), "integer")
    }

    fn visit_borrowed_str<E: de::Error>(self, value: &'de str) -> Result<T, E> {
        self.finish(Scalar::Text(value.into()), "string")
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<T, E> {
        self.finish(Scalar::Text(value.to_owned().into()), "string")
    }
}

impl Scalar<'_> {
    /// An integer, or a string that spells one in decimal or after `0x`.
    #[inline]
    fn integer(&self, range: RangeInclusive<i128>) -> Option<Result<i128, String>> {
        let value = match self {
            Self::Bool(_) => return None,
            Self::Integer(value) => *value,
            Self::Text(text) => match parse_integer(text) {
                Some(value) => value,
                None => {
                    return Some(Err(format!("{} is not a decimal or 0x number", Quoted(&**text))));
                }
            },
        };
        let outside = || format!("{value} is not between {} and {}", range.start(), range.end());
        Some(if range.contains(&value) { Ok(value) } else { Err(outside()) })
    }
}

fn parse_integer(text: &str) -> Option<i128> {
    let text = text.trim().replace('_', "").to_ascii_lowercase();
    let (sign, magnitude) = text.strip_prefix('-').map_or((1, &*text), |rest| (-1, rest));
    let (radix, digits) = magnitude.strip_prefix("0x").map_or((10, magnitude), |rest| (16, rest));
    Some(sign * i128::try_from(u128::from_str_radix(digits, radix).ok()?).ok()?)
}

/// Writes an integer as a number, or as a hex string if its magnitude is 2^53 or more. Some JSON
/// readers hold numbers as doubles, and would round it.
fn serialize_integer<S: Serializer>(value: i128, serializer: S) -> Result<S::Ok, S::Error> {
    match value.unsigned_abs() {
        0..0x20_0000_0000_0000 => serializer.serialize_i64(value as i64),
        _ => serializer.collect_str(&format_args!("{:#x}", value as u64)),
    }
}

/// A string.
#[derive(Clone, Debug, Default, Serialize)]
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

impl<'de: 'a, 'a> Deserialize<'de> for Text<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, "a string", |scalar| match scalar {
            Scalar::Text(text) => Some(Ok(Self(text))),
            _ => None,
        })
    }
}

/// An unsigned number that fits `T`.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Number<T>(pub T);

impl<'de, T: TryFrom<i128>> Deserialize<'de> for Number<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, "an integer", |scalar| {
            match scalar.integer(0..=(1 << (8 * size_of::<T>())) - 1)? {
                Ok(value) => T::try_from(value).ok().map(|value| Ok(Self(value))),
                Err(message) => Some(Err(message)),
            }
        })
    }
}

impl<T: Copy + Into<i128>> Serialize for Number<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_integer(self.0.into(), serializer)
    }
}

/// 64 bits, given as signed or as unsigned.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Bits(pub u64);

impl<'de> Deserialize<'de> for Bits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, "a 64-bit integer", |scalar| {
            Some(scalar.integer(i64::MIN.into()..=u64::MAX.into())?.map(|value| Self(value as u64)))
        })
    }
}

impl Serialize for Bits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serialize_integer((self.0 as i64).into(), serializer)
    }
}

/// [`Bits`] that are always written as a hex string.
#[derive(Clone, Copy, Debug, serde::Deserialize)]
#[serde(transparent)]
pub(crate) struct Hash(pub Bits);

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0.0))
    }
}

/// An ELF constant, by name or by number.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum NameOrNumber<'a> {
    Name(Text<'a>),
    Number(Number<u64>),
}

impl Default for NameOrNumber<'_> {
    fn default() -> Self {
        Self::Number(Number(0))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for NameOrNumber<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, "a name or a number", |scalar| match scalar {
            Scalar::Text(text) if !text.starts_with(|c: char| c.is_ascii_digit()) => {
                Some(Ok(Self::Name(Text(text))))
            }
            _ => Some(
                scalar
                    .integer(0..=u64::MAX.into())?
                    .map(|value| Self::Number(Number(value as u64))),
            ),
        })
    }
}

/// A group's signature, or whether to use the item's own name as one.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
pub(crate) enum Signature<'a> {
    Own(bool),
    Named(Text<'a>),
}

impl<'de: 'a, 'a> Deserialize<'de> for Signature<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, "true, false or a signature", |scalar| match scalar {
            Scalar::Bool(own) => Some(Ok(Self::Own(own))),
            Scalar::Text(text) => Some(Ok(Self::Named(Text(text)))),
            Scalar::Integer(_) => None,
        })
    }
}

/// Bytes, as words of hex digits with any white space between.
#[derive(Clone, Debug)]
pub(crate) struct Hex(pub Vec<u8>);

impl Hex {
    fn parse(text: &str) -> Result<Self, String> {
        // The fast path is for one unbroken string of digits, which is how `lift` writes JSON.
        let mut bytes = vec![0; text.len() / 2];
        if !text.starts_with("0x") && const_hex::decode_to_slice(text, &mut bytes).is_ok() {
            return Ok(Self(bytes));
        }
        let mut length = 0;
        for word in text.split_whitespace() {
            let digits = word.strip_prefix("0x").unwrap_or(word);
            let end = length + digits.len() / 2;
            // `0x1234` looks like a number, whose byte order would be unclear, so `0x` is allowed
            // only before a single byte.
            if digits.len() < word.len() && digits.len() != 2 {
                return Err(format!("{} must be one byte, or have no 0x", excerpt(word)));
            }
            if !digits.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                return Err(format!("{} is not hex", excerpt(word)));
            }
            const_hex::decode_to_slice(digits, &mut bytes[length..end])
                .map_err(|_| format!("{} has an odd number of hex digits", excerpt(word)))?;
            length = end;
        }
        bytes.truncate(length);
        Ok(Self(bytes))
    }
}

fn excerpt(word: &str) -> String {
    let end = word.floor_char_boundary(40);
    format!("{}{}", Quoted(&word[..end]), if end < word.len() { "..." } else { "" })
}

impl<'de> Deserialize<'de> for Hex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        scalar(deserializer, "a string of hex digits", |scalar| match scalar {
            Scalar::Text(text) => Some(Self::parse(&text)),
            _ => None,
        })
    }
}

impl Serialize for Hex {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(&self.0)
    }
}
