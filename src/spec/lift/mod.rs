//! Lifts an existing object into a spec. The spec has function items with readable probes, and not
//! just the bytes of each section.
//!
//! Building the spec gives the same object again, defects included. Where functions and data items
//! cannot express an object, the spec falls back to raw sections and says why. See
//! `docs/linker-tests.md`.
//!
//! ```
//! use probelf::lift::Lifted;
//! use probelf::spec::Format;
//! use probelf::{Function, Object, Target};
//!
//! let mut object = Object::new(Target::X86_64);
//! let mut function = Function::new(object.symbol("foo")?);
//! object.add_function(function.comdat().code(&[0xc3]))?;
//! let bytes = object.to_bytes()?;
//!
//! let mut spec = Vec::new();
//! Lifted::new(&bytes)?.write(Format::Toml, &mut spec)?;
//! assert!(String::from_utf8(spec)?.contains("name = \"foo\"\ncomdat = true\ncode = \"c3\""));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod bytes;
mod contents;
mod exact;
mod implied;
mod in_place;
mod keys;
mod ordinary;
mod plan;
mod probes;
mod raw_probes;
mod regular;
mod survey;
mod symbols;
mod target;
mod trees;

use std::fmt;
use std::io::{self, Write};
use std::num::NonZeroUsize;

use object::elf;
use ordinary::Ordinary;
use survey::ProfileData;

use crate::format::fields::Field;
use crate::read::elf::RawFile;
use crate::read::{ReadError, ReadErrorKind};
use crate::spec::items::Items;
use crate::spec::model::{Document, Item, List};
use crate::spec::{Format, pipeline, render};

/// The spec of an existing object.
pub struct Lifted<'a> {
    /// The top-level keys. Its own list of items is unset.
    head: Document<'a>,
    form: Form<'a>,
    /// Why it is not in the first of all forms.
    note: Option<String>,
}

enum Form<'a> {
    Ordinary(Box<Ordinary<'a>>),
    Exact(List<'a, Item<'a>>),
}

impl fmt::Debug for Lifted<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Lifted")
            .field("target", &self.head.target)
            .field("notes", &self.notes())
            .finish_non_exhaustive()
    }
}

/// The error for something in the object that functions and data items cannot express.
fn unrepresentable(place: impl std::fmt::Display, what: impl std::fmt::Display) -> ReadError {
    ReadError::new(
        ReadErrorKind::Unrepresentable,
        format_args!("ordinary items cannot express {what}"),
    )
    .at(place)
}

fn utf8(name: &[u8], place: impl std::fmt::Display) -> Result<&str, ReadError> {
    str::from_utf8(name).map_err(|_| unrepresentable(place, "a name that is not UTF-8"))
}

/// `Some(value)`, or `None` if it equals `default`, so that its key is left out of the spec.
fn unless<T: PartialEq>(default: T, value: T) -> Option<T> {
    (value != default).then_some(value)
}

fn non_empty<'a, T>(list: Vec<T>) -> Option<List<'a, T>> {
    (!list.is_empty()).then(|| list.into())
}

impl<'a> Lifted<'a> {
    /// Lifts a relocatable ELF file.
    ///
    /// # Errors
    ///
    /// If it is not such a file, if its header or section headers cannot be read, or if it is past
    /// [`limits::READ_FACTOR`](crate::limits::READ_FACTOR).
    pub fn new(data: &'a [u8]) -> Result<Self, ReadError> {
        Self::with_threads(data, NonZeroUsize::MIN)
    }

    /// Like [`new`](Self::new), but allows this many threads, the caller's included, here and in
    /// [`write`](Self::write). A large object uses two. The spec is the same.
    ///
    /// # Errors
    ///
    /// As for [`new`](Self::new).
    pub fn with_threads(data: &'a [u8], threads: NonZeroUsize) -> Result<Self, ReadError> {
        let raw = RawFile::parse(data)?;
        if raw.header(Field::FileType) != u64::from(elf::ET_REL.0) {
            let message = "not a relocatable object; a linked file cannot be lifted";
            return Err(ReadError::new(ReadErrorKind::Unsupported, message));
        }
        let may_spawn = pipeline::may_spawn(threads, data.len());
        let ordinary = |profile_data, note| {
            let (head, items) = Ordinary::lift(data, profile_data, may_spawn)?;
            Ok(Self::with_note(head, Form::Ordinary(Box::new(items)), note))
        };
        let exact = |raw, keeps_layout, note| {
            let (head, items) = exact::lift(raw, keeps_layout)?;
            Ok(Self::with_note(head, Form::Exact(items.into()), Some(note)))
        };
        if let Some(why) = raw.oddity_of_layout() {
            return exact(
                raw,
                true,
                format!("every section is listed exactly, at its offset: {why}"),
            );
        }
        ordinary(ProfileData::Decoded, None)
            .or_else(|why: ReadError| {
                let note = format!("probes and descriptors are kept as raw sections: {why}");
                ordinary(ProfileData::Raw, Some(note))
            })
            .or_else(|why| exact(raw, false, format!("every section is listed exactly: {why}")))
    }

    fn with_note(head: Document<'a>, form: Form<'a>, note: Option<String>) -> Self {
        Self { head: Document { comment: note.clone().map(Into::into), ..head }, form, note }
    }

    /// Why the spec has fallen back to raw sections, if it has. The spec has the same as a comment.
    pub fn notes(&self) -> &[String] {
        self.note.as_slice()
    }

    /// Writes the spec as TOML or JSON. The output is buffered here.
    ///
    /// ```
    /// use probelf::lift::Lifted;
    /// use probelf::spec::{Format, Spec};
    /// use probelf::{Object, Target};
    ///
    /// let bytes = Object::new(Target::AARCH64).into_bytes()?;
    /// let mut json = Vec::new();
    /// Lifted::new(&bytes)?.write(Format::Json, &mut json)?;
    /// assert_eq!(Spec::new(&json, Format::Json).build()?.target(), Target::AARCH64);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If writing fails.
    pub fn write(&self, format: Format, out: impl Write) -> io::Result<()> {
        let items: &dyn Items = match &self.form {
            Form::Ordinary(items) => &**items,
            Form::Exact(items) => items,
        };
        render::write(&self.head, items, format, &mut { out })
    }
}
