//! The key `override`, which gives any field of an ELF record a value that nothing checks.

use std::fmt;
use std::sync::LazyLock;

use serde::de::{DeserializeSeed, Error, MapAccess, Visitor};
use serde::ser::SerializeMap;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::scalars::{Bits, Text};
use crate::format::fields::Field;
use crate::spec::fault::Fault;

#[derive(Clone, Debug, Default)]
pub(crate) struct Overrides(pub Vec<Override>);

#[derive(Clone, Copy, Debug)]
pub(crate) struct Override {
    /// `None` for a field of the very thing that has the key.
    pub part: Option<Part>,
    pub field: Field,
    pub value: u64,
}

/// A section that has no item, and is overridden through the item or object that causes it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Part {
    Relocations,
    Probes,
    Group,
    NullSection,
    Symtab,
    Strtab,
}

impl Part {
    pub const ALL: [(Self, &'static str); 6] = [
        (Self::Relocations, "relocations"),
        (Self::Probes, "probes"),
        (Self::Group, "group"),
        (Self::NullSection, "null-section"),
        (Self::Symtab, "symtab"),
        (Self::Strtab, "strtab"),
    ];

    pub fn name(self) -> &'static str {
        Self::ALL[self as usize].1
    }
}

impl Override {
    /// A fault at this override's key, starting from the table that has `override`.
    pub fn blame(self, message: impl ToString) -> Fault {
        let fault = Fault::at(self.field.key(), message);
        self.part.into_iter().fold(fault, |fault, part| fault.under(part.name())).under("override")
    }
}

impl Overrides {
    /// Sets a field of the thing that has the key.
    pub fn set(&mut self, field: Field, value: u64) {
        self.0.push(Override { part: None, field, value });
    }

    /// Like `set`, unless the field has its `usual` value.
    pub fn set_unless(&mut self, usual: u64, field: Field, value: u64) {
        if value != usual {
            self.set(field, value);
        }
    }

    pub fn unless_empty(self) -> Option<Self> {
        (!self.0.is_empty()).then_some(self)
    }
}

/// The keys of the fields, and then those of the parts.
static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    Field::ALL.iter().map(|field| field.key()).chain(Part::ALL.map(|part| part.1)).collect()
});

/// Reads one of these keys, and gives its position.
struct KeyAmong(&'static [&'static str]);

impl<'de> DeserializeSeed<'de> for KeyAmong {
    type Value = usize;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<usize, D::Error> {
        let key = Text::deserialize(deserializer)?;
        let position = self.0.iter().position(|known| *known == &*key);
        position.ok_or_else(|| Error::unknown_field(&key, self.0))
    }
}

/// Reads the fields of one part into the overrides, or with `None`, the whole table.
struct Reader<'o>(&'o mut Overrides, Option<Part>);

impl<'de> DeserializeSeed<'de> for Reader<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}

impl<'de> Visitor<'de> for Reader<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("a table")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut table: A) -> Result<(), A::Error> {
        let Self(overrides, part) = self;
        let keys = if part.is_none() { &KEYS[..] } else { &KEYS[..Field::ALL.len()] };
        let mut seen = Vec::new();
        while let Some(position) = table.next_key_seed(KeyAmong(keys))? {
            if seen.contains(&position) {
                return Err(Error::duplicate_field(keys[position]));
            } else if let Some(&field) = Field::ALL.get(position) {
                overrides.0.push(Override { part, field, value: table.next_value::<Bits>()?.0 });
            } else {
                let inner = Part::ALL[position - Field::ALL.len()].0;
                table.next_value_seed(Reader(overrides, Some(inner)))?;
            }
            seen.push(position);
        }
        Ok(())
    }
}

impl<'de> Deserialize<'de> for Overrides {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut overrides = Self::default();
        Reader(&mut overrides, None).deserialize(deserializer).map(|()| overrides)
    }
}

/// The fields of one part, or with `None`, the whole table.
struct View<'a>(&'a Overrides, Option<Part>);

impl Serialize for View<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let &Self(overrides, part) = self;
        let of = |part| overrides.0.iter().filter(move |it| it.part == part);
        let mut table = serializer.serialize_map(None)?;
        of(part).try_for_each(|it| table.serialize_entry(it.field.key(), &Bits(it.value)))?;
        for (inner, name) in Part::ALL {
            if part.is_none() && of(Some(inner)).next().is_some() {
                table.serialize_entry(name, &View(overrides, Some(inner)))?;
            }
        }
        table.end()
    }
}

impl Serialize for Overrides {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        View(self, None).serialize(serializer)
    }
}
