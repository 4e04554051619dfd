//! The key `override`, which gives any field of an ELF record a value that nothing checks.

use super::scalars::Bits;
use super::table::{Duplicate, Read, duplicate, unknown_key};
use crate::format::fields::Field;
use crate::spec::Format;
use crate::spec::fault::Fault;
use crate::spec::render::{Render, Renderer};
use crate::spec::syntax::{Reader, Value};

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

    fn add(&mut self, new: Override) -> Result<(), Duplicate> {
        if self.0.iter().any(|old| (old.part, old.field) == (new.part, new.field)) {
            return Err(Duplicate);
        }
        self.0.push(new);
        Ok(())
    }

    /// Reads the fields of a table. Only the outer table, whose `part` is `None`, may hold parts.
    fn read_part(&mut self, part: Option<Part>, reader: &mut Reader) -> Result<(), Fault> {
        let parts = if part.is_none() { &Part::ALL[..] } else { &[] };
        let mut is_given = [false; Part::ALL.len()];
        while let Some(key) = reader.key()? {
            let key_offset = reader.key_offset();
            if let Some(&(inner, name)) = parts.iter().find(|part| part.1 == key) {
                let is_repeated = std::mem::replace(&mut is_given[inner as usize], true);
                if is_repeated && reader.source().format == Format::Json {
                    return Err(duplicate(name, Format::Json, key_offset));
                }
                match reader.value()? {
                    Value::Table => self.read_part(Some(inner), reader),
                    other => Err(other.instead_of("a table")),
                }
                .map_err(|fault| fault.under(name))?;
            } else if let Some(&field) = Field::ALL.iter().find(|field| field.key() == key) {
                let value = Bits::read(reader.value()?, reader);
                let value = value.map_err(|fault| fault.under(field.key()))?.0;
                self.add(Override { part, field, value })
                    .map_err(|Duplicate| duplicate(&key, reader.source().format, key_offset))?;
            } else {
                let fields = Field::ALL.iter().map(|field| field.key());
                return Err(unknown_key(&key, fields.chain(parts.iter().map(|part| part.1))));
            }
        }
        Ok(())
    }
}

impl<'a> Read<'a> for Overrides {
    fn read(value: Value<'a>, reader: &mut Reader<'a>) -> Result<Self, Fault> {
        if !matches!(value, Value::Table) {
            return Err(value.instead_of("a table"));
        }
        let mut overrides = Self::default();
        overrides.read_part(None, reader)?;
        Ok(overrides)
    }

    /// With TOML's dotted keys, each line gives the table one more field.
    fn absorb(&mut self, more: Self) -> Result<(), Duplicate> {
        more.0.into_iter().try_for_each(|new| self.add(new))
    }
}

/// The fields of one part, or with `None`, the whole table.
struct View<'a>(&'a Overrides, Option<Part>);

impl Render for View<'_> {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        let &Self(overrides, part) = self;
        let of = |part| overrides.0.iter().filter(move |it| it.part == part);
        out.table(|out| {
            of(part).for_each(|it| out.entry(it.field.key(), &Bits(it.value)));
            for (inner, name) in Part::ALL {
                if part.is_none() && of(Some(inner)).next().is_some() {
                    out.entry(name, &View(overrides, Some(inner)));
                }
            }
        });
    }
}

impl Render for Overrides {
    #[inline]
    fn render(&self, out: &mut Renderer) {
        View(self, None).render(out);
    }
}
