//! The values that a spec's keys take.

use std::borrow::Cow;
use std::fmt;
use std::ops::{Deref, RangeInclusive};

use serde::de::{Error, IntoDeserializer, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::util::escape::Quoted;

/// A string.
#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline, description = ""))]
#[serde(transparent)]
pub(crate) struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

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

/// An unsigned number that fits `T`.
#[derive(Clone, Copy, Debug, Default)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(inline, description = "", transform = integer_or_string))]
#[cfg_attr(feature = "schema", schemars(extend("maximum" = Number::<T>::MOST)))]
pub(crate) struct Number<T>(pub T);

impl<T> Number<T> {
    const MOST: u64 = u64::MAX >> (64 - 8 * size_of::<T>());
}

impl<'de, T: TryFrom<i128> + Default> Deserialize<'de> for Number<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Scalar::read(deserializer, "an integer")?.integer(0..=Self::MOST.into())?;
        Ok(Self(T::try_from(value).unwrap_or_default()))
    }
}

impl<T: Copy + Into<i128>> Serialize for Number<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        write_integer(self.0.into(), serializer)
    }
}

/// 64 bits, given as signed or as unsigned.
#[derive(Clone, Copy, Debug)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "i128"))]
#[cfg_attr(feature = "schema", schemars(inline, description = "", transform = integer_or_string))]
pub(crate) struct Bits(pub u64);

impl<'de> Deserialize<'de> for Bits {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Scalar::read(deserializer, "a 64-bit integer")?;
        Ok(Self(value.integer(i64::MIN.into()..=u64::MAX.into())? as u64))
    }
}

impl Serialize for Bits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        write_integer((self.0 as i64).into(), serializer)
    }
}

/// [`Bits`] that are always written as a hex string.
#[derive(Clone, Copy, Debug, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline, description = ""))]
#[serde(transparent)]
pub(crate) struct Hash(pub Bits);

impl Serialize for Hash {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&format_args!("{:#x}", self.0.0))
    }
}

/// What an integer piece holds.
#[derive(Clone, Debug)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(with = "i128"))]
#[cfg_attr(feature = "schema", schemars(inline, description = "", transform = integer_or_distance))]
pub(crate) enum Integer<'a> {
    Value(i128),
    /// Written as `"to - from"`.
    Distance {
        from: Text<'a>,
        to: Text<'a>,
    },
}

impl Integer<'_> {
    /// The names in `"to - from"`, in that order. A name may have a dash of its own if the minus sign
    /// has spaces around it.
    pub fn ends(text: &str) -> Option<(&str, &str)> {
        let text = text.trim();
        let sign = if text.contains(" - ") { " - " } else { "-" };
        let (to, from) = text.split_once(sign).filter(|_| text.find(sign) == text.rfind(sign))?;
        Some((to.trim(), from.trim())).filter(|(to, from)| !to.is_empty() && !from.is_empty())
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Integer<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Scalar::read(deserializer, "an integer, or a distance such as \"end - start\"")? {
            Scalar::Text(text) if parse_integer(&text).is_none() => match Self::ends(&text) {
                Some((to, from)) => {
                    Ok(Self::Distance { from: from.to_owned().into(), to: to.to_owned().into() })
                }
                None => Err(Error::custom(format_args!(
                    "{} is neither a number nor two names with one `-` between them, as in \"end - start\"",
                    Quoted(&*text)
                ))),
            },
            number => number.integer(i64::MIN.into()..=u64::MAX.into()).map(Self::Value),
        }
    }
}

impl Serialize for Integer<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Value(value) => serializer.serialize_i128(*value),
            Self::Distance { from, to } => {
                serializer.collect_str(&format_args!("{} - {}", to.0, from.0))
            }
        }
    }
}

/// An ELF constant, by name or by number.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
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
        match Scalar::read(deserializer, "a name or a number")? {
            Scalar::Text(text) if !text.starts_with(|c: char| c.is_ascii_digit()) => {
                Ok(Self::Name(text))
            }
            number => Ok(Self::Number(Number(number.integer(0..=u64::MAX.into())? as u64))),
        }
    }
}

/// A group's signature, or whether to use the item's own name as one.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub(crate) enum Signature<'a> {
    Own(bool),
    Named(Text<'a>),
}

impl Signature<'_> {
    /// Whether a `comdat` or `group` key is absent or false.
    pub fn is_unset(key: &Option<Self>) -> bool {
        matches!(key, None | Some(Self::Own(false)))
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Signature<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(SignatureVisitor)
    }
}

struct SignatureVisitor;

impl<'a> Visitor<'a> for SignatureVisitor {
    type Value = Signature<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("true, false or a signature")
    }

    fn visit_bool<E>(self, own: bool) -> Result<Signature<'a>, E> {
        Ok(Signature::Own(own))
    }

    fn visit_str<E>(self, name: &str) -> Result<Signature<'a>, E> {
        Ok(Signature::Named(name.to_owned().into()))
    }
}

/// A member of a hand-written group: an item, or the index of a section that need not exist.
#[derive(Clone, Debug, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(untagged)]
pub(crate) enum Member<'a> {
    Item(Text<'a>),
    Index(u32),
}

impl<'de: 'a, 'a> Deserialize<'de> for Member<'a> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        match Scalar::read(deserializer, "a name or an index")? {
            Scalar::Text(text) => Ok(Self::Item(text)),
            index => Ok(Self::Index(index.integer(0..=u32::MAX.into())? as u32)),
        }
    }
}

/// The variant of an enum, as an element of a list.
#[derive(Clone, Copy, Debug, Deserialize, Serialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(inline, description = ""))]
#[serde(transparent, bound(deserialize = "T: Deserialize<'de>"))]
pub(crate) struct Word<T>(#[serde(deserialize_with = "word")] pub T);

/// Reads the variant of an enum from its word. By itself, serde_json would also take `{"weak": null}`.
pub(super) fn word<'de, D: Deserializer<'de>, T: Deserialize<'de>>(from: D) -> Result<T, D::Error> {
    T::deserialize(Text::deserialize(from)?.0.into_deserializer())
}

pub(super) fn optional_word<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    from: D,
) -> Result<Option<T>, D::Error> {
    let word = Option::<Text>::deserialize(from)?;
    word.map(|word| T::deserialize(word.0.into_deserializer())).transpose()
}

/// Writes an integer as a number, or as a hex string if its magnitude is 2^53 or more. Some JSON
/// readers hold numbers as doubles, and would round it.
fn write_integer<S: Serializer>(value: i128, serializer: S) -> Result<S::Ok, S::Error> {
    match value.unsigned_abs() < 1 << 53 {
        true => serializer.serialize_i64(value as i64),
        false => Hash(Bits(value as u64)).serialize(serializer),
    }
}

/// What a key takes if it takes a number.
enum Scalar<'a> {
    Integer(i128),
    Text(Text<'a>),
}

impl<'a> Scalar<'a> {
    fn read<D: Deserializer<'a>>(from: D, expected: &'static str) -> Result<Self, D::Error> {
        from.deserialize_any(ScalarVisitor(expected))
    }

    /// An integer, or a string that spells one in decimal or after `0x`.
    fn integer<E: Error>(self, range: RangeInclusive<i128>) -> Result<i128, E> {
        let value = match self {
            Self::Integer(value) => value,
            Self::Text(text) => parse_integer(&text).ok_or_else(|| {
                E::custom(format_args!("{} is not a decimal or 0x number", Quoted(&*text)))
            })?,
        };
        if !range.contains(&value) {
            let (least, most) = range.into_inner();
            return Err(E::custom(format_args!("{value} is not between {least} and {most}")));
        }
        Ok(value)
    }
}

fn parse_integer(text: &str) -> Option<i128> {
    let text = text.trim().replace('_', "").to_ascii_lowercase();
    let (sign, magnitude) = text.strip_prefix('-').map_or((1, &*text), |rest| (-1, rest));
    let (radix, digits) = magnitude.strip_prefix("0x").map_or((10, magnitude), |rest| (16, rest));
    Some(sign * i128::try_from(u128::from_str_radix(digits, radix).ok()?).ok()?)
}

struct ScalarVisitor(&'static str);

impl<'a> Visitor<'a> for ScalarVisitor {
    type Value = Scalar<'a>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_i64<E>(self, value: i64) -> Result<Scalar<'a>, E> {
        Ok(Scalar::Integer(value.into()))
    }

    fn visit_u64<E>(self, value: u64) -> Result<Scalar<'a>, E> {
        Ok(Scalar::Integer(value.into()))
    }

    fn visit_i128<E>(self, value: i128) -> Result<Scalar<'a>, E> {
        Ok(Scalar::Integer(value))
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Scalar<'a>, E> {
        Ok(Scalar::Text(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Scalar<'a>, E> {
        Ok(Scalar::Text(text.to_owned().into()))
    }
}

/// Lets an integer be given as a string too.
#[cfg(feature = "schema")]
fn integer_or_string(schema: &mut schemars::Schema) {
    schema.remove("format");
    schema.insert("type".to_owned(), vec!["integer", "string"].into());
    schema.insert("pattern".to_owned(), "^ *-?(0[xX][0-9a-fA-F_]+|[0-9_]+) *$".into());
}

#[cfg(feature = "schema")]
fn integer_or_distance(schema: &mut schemars::Schema) {
    integer_or_string(schema);
    schema.insert("pattern".to_owned(), "^ *-?(0[xX][0-9a-fA-F_]+|[0-9_]+) *$|.-.".into());
}
