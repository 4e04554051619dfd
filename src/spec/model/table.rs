//! Declares the model's tables, and reads them from a stream of values.

use std::borrow::Cow;

use crate::spec::Format;
use crate::spec::fault::{Fault, unknown};
use crate::spec::render::Renderer;
use crate::spec::syntax::{Reader, Value};

/// Something that a key of a spec can hold.
pub(crate) trait Read<'a>: Sized {
    /// Converts `value`, and reads its contents if it is a list or a table.
    fn read(value: Value<'a>, reader: &mut Reader<'a>) -> Result<Self, Fault>;

    /// Takes a second value of the same key, which most types refuse.
    fn absorb(&mut self, _more: Self) -> Result<(), Duplicate> {
        Err(Duplicate)
    }
}

/// A key was given twice.
pub(crate) struct Duplicate;

/// A table with fixed keys, as `table!` declares it.
pub(crate) trait Table<'a>: Default {
    /// The keys, starting with the `REQUIRED` ones that must be given.
    const KEYS: &'static [&'static str];
    const REQUIRED: usize;

    /// Reads the value of `key`. Bit `n` of `seen` says whether the `n`th key was read.
    fn read_key(&mut self, key: &str, reader: &mut Reader<'a>, seen: &mut u64)
    -> Result<(), Fault>;

    /// Writes the keys that are set.
    fn render_keys(&self, out: &mut Renderer);
}

#[inline]
pub(crate) fn read_table<'a, T: Table<'a>>(
    value: Value<'a>,
    reader: &mut Reader<'a>,
) -> Result<T, Fault> {
    if !matches!(value, Value::Table) {
        return Err(value.instead_of("a table"));
    }
    let (mut table, mut seen) = (T::default(), 0);
    while let Some(key) = reader.key()? {
        table.read_key(&key, reader, &mut seen)?;
    }
    match T::KEYS[..T::REQUIRED].get(seen.trailing_ones() as usize) {
        Some(key) => Err(Fault::missing(key)),
        None => Ok(table),
    }
}

/// Reads a required key. `bit` is its bit in `seen`.
#[inline(always)]
pub(crate) fn read_required<'a, T: Read<'a>>(
    key: &'static str,
    reader: &mut Reader<'a>,
    seen: &mut u64,
    bit: u64,
) -> Result<T, Fault> {
    if *seen & bit != 0 {
        return Err(duplicate(key, reader.source().format, reader.key_offset()));
    }
    *seen |= bit;
    T::read(reader.value()?, reader).map_err(|fault| fault.under(key))
}

#[inline(always)]
pub(crate) fn read_optional<'a, T: Read<'a>>(
    key: &'static str,
    reader: &mut Reader<'a>,
    slot: &mut Option<T>,
    seen: &mut u64,
    bit: u64,
) -> Result<(), Fault> {
    // In TOML a table's key comes once for each of its dotted keys.
    if *seen & bit != 0 && reader.source().format == Format::Json {
        return Err(duplicate(key, Format::Json, reader.key_offset()));
    }
    *seen |= bit;
    let repeated_at = slot.is_some().then(|| reader.key_offset());
    let new = match reader.value()? {
        Value::Null => return Ok(()),
        value => T::read(value, reader).map_err(|fault| fault.under(key))?,
    };
    match (slot, repeated_at) {
        (Some(old), Some(offset)) => {
            old.absorb(new).map_err(|Duplicate| duplicate(key, reader.source().format, offset))
        }
        (slot, _) => {
            *slot = Some(new);
            Ok(())
        }
    }
}

/// TOML's syntax forbids a repeated key. JSON's does not, but a spec does.
#[cold]
pub(crate) fn duplicate(key: &str, format: Format, offset: usize) -> Fault {
    match format {
        Format::Toml => Fault::in_syntax(format, offset, format_args!("duplicate key `{key}`")),
        Format::Json => Fault::new(format!("duplicate key `{key}`")),
    }
}

#[cold]
pub(crate) fn unknown_key<'k>(key: &str, known: impl Iterator<Item = &'k str>) -> Fault {
    Fault::new(unknown("key", key, known)).under(Cow::Owned(key.to_owned()))
}

/// Declares a table. The fields before `..` are required. Those after it are wrapped in `Option`,
/// and are not written when unset.
macro_rules! table {
    (
        $(#[$meta:meta])*
        struct $name:ident {
            $($(#[$required_meta:meta])* $required:ident $required_key:literal: $required_type:ty,)*
            ..
            $($(#[$optional_meta:meta])* $optional:ident $optional_key:literal: $optional_type:ty,)*
        }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Debug, Default)]
        #[cfg_attr(feature = "schema", derive(schemars::JsonSchema), schemars(deny_unknown_fields))]
        pub(crate) struct $name<'a> {
            $(
                $(#[$required_meta])*
                #[cfg_attr(feature = "schema", schemars(rename = $required_key))]
                pub $required: $required_type,
            )*
            $(
                $(#[$optional_meta])*
                #[cfg_attr(feature = "schema", schemars(rename = $optional_key))]
                pub $optional: Option<$optional_type>,
            )*
        }

        const _: () = {
            use $crate::spec::fault::Fault;
            use $crate::spec::model::table::*;
            use $crate::spec::render::{Render, Renderer};
            use $crate::spec::syntax::{Reader, Value};

            impl<'a> Table<'a> for $name<'a> {
                const KEYS: &'static [&'static str] = &[$($required_key,)* $($optional_key,)*];
                const REQUIRED: usize = <[&str]>::len(&[$($required_key),*]);

                #[inline]
                fn read_key(
                    &mut self,
                    key: &str,
                    reader: &mut Reader<'a>,
                    seen: &mut u64,
                ) -> Result<(), Fault> {
                    /// Numbers the keys.
                    #[allow(non_camel_case_types)]
                    enum Key { $($required,)* $($optional,)* }
                    match key {
                        $($required_key => {
                            let bit = 1 << Key::$required as u32;
                            read_required($required_key, reader, seen, bit).map(|it| self.$required = it)
                        })*
                        $($optional_key => {
                            let bit = 1 << Key::$optional as u32;
                            read_optional($optional_key, reader, &mut self.$optional, seen, bit)
                        })*
                        _ => Err(unknown_key(key, Self::KEYS.iter().copied())),
                    }
                }

                fn render_keys(&self, out: &mut Renderer) {
                    $(out.entry($required_key, &self.$required);)*
                    $(if let Some(value) = &self.$optional {
                        out.entry($optional_key, value);
                    })*
                }
            }

            impl Render for $name<'_> {
                fn render(&self, out: &mut Renderer) {
                    out.table(|out| self.render_keys(out));
                }
            }

            impl<'a> Read<'a> for $name<'a> {
                #[inline]
                fn read(value: Value<'a>, reader: &mut Reader<'a>) -> Result<Self, Fault> {
                    read_table(value, reader)
                }
            }
        };
    };
}

/// Declares a table whose optional keys each belong to some of its kinds only.
///
/// It is one flat struct and not an enum, since the key that gives the kind may come last.
macro_rules! table_of_kinds {
    (
        $(#[$meta:meta])*
        struct $name:ident by $kinds:ident {
            $($(#[$required_meta:meta])* $required:ident $required_key:literal: $required_type:ty,)*
            ..
            $($(#[$field_meta:meta])* $field:ident $key:literal: $type:ty = $($kind:ident)|+,)*
        }
    ) => {
        table! {
            $(#[$meta])*
            struct $name {
                $($(#[$required_meta])* $required $required_key: $required_type,)*
                ..
                $($(#[$field_meta])* $field $key: $type,)*
            }
        }

        impl $name<'_> {
            /// Each optional key, with the kinds that take it.
            #[cfg(feature = "schema")]
            pub const KINDS_OF_KEYS: &'static [(&'static str, &'static [$kinds])] =
                &[$(($key, &[$($kinds::$kind),+])),*];

            /// The optional keys that are set.
            #[allow(dead_code, reason = "not every table needs it")]
            pub fn keys(&self) -> impl Iterator<Item = &'static str> {
                [$(self.$field.is_some().then_some($key)),*].into_iter().flatten()
            }

            /// A key that is set though `kind` does not take it, with the kinds that do.
            #[inline]
            pub fn misplaced_key(&self, kind: $kinds) -> Option<(&'static str, &'static [$kinds])> {
                $(if self.$field.is_some() && !matches!(kind, $($kinds::$kind)|+) {
                    return Some(($key, &[$($kinds::$kind),+]));
                })*
                None
            }
        }
    };
}

pub(super) use {table, table_of_kinds};
