//! Lifts an existing object into a spec. The spec has function items with readable probes, and not
//! just the bytes of each section.
//!
//! Building the spec gives the same object again: see `docs/spec.md` for what may differ.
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

mod contents;
mod keys;
mod probes;
mod relaxed;
mod survey;
mod symbols;

use std::io::{self, BufWriter, Write};

use object::elf;

use crate::read::elf::File;
use crate::read::{ReadError, ReadErrorKind};
use crate::spec::model::{Document, Item, Significant, VERSION};
use crate::spec::scalars::Number;
use crate::spec::{Format, build, render};
use crate::write::{Options, defaults};
use contents::Cutter;
use keys::Keys;
use probes::ProbeData;
use survey::{Role, Survey};

/// The spec of an existing object.
#[derive(Debug)]
pub struct Lifted<'a> {
    /// The top-level keys. Its own list of items is unset.
    head: Document<'a>,
    items: Vec<Item<'a>>,
    notes: Vec<String>,
}

/// The error for something in the object that a spec cannot express.
fn unrepresentable(place: impl std::fmt::Display, what: impl std::fmt::Display) -> ReadError {
    ReadError::new(ReadErrorKind::Unrepresentable, format_args!("a spec cannot represent {what}"))
        .at(place)
}

fn utf8(name: &[u8], place: impl std::fmt::Display) -> Result<&str, ReadError> {
    str::from_utf8(name).map_err(|_| unrepresentable(place, "a name that is not UTF-8"))
}

/// `Some(value)`, or `None` if it equals `default`, so that its key is left out of the spec.
fn unless<T: PartialEq>(default: T, value: T) -> Option<T> {
    (value != default).then_some(value)
}

fn non_empty<T>(list: Vec<T>) -> Option<Vec<T>> {
    (!list.is_empty()).then_some(list)
}

impl<'a> Lifted<'a> {
    /// Lifts a relocatable ELF file.
    ///
    /// # Errors
    ///
    /// If the file is malformed, or has something that a spec cannot represent. Nothing is dropped
    /// silently.
    pub fn new(data: &'a [u8]) -> Result<Self, ReadError> {
        let survey = Survey::new(File::parse(data)?)?;
        let mut probe_data = ProbeData::read(&survey)?;
        let mut keys = Keys::new(&survey)?;

        // Items refer to sections by the names of items, so all are planned before any is made.
        let plans = contents::plan(&survey, &probe_data, &mut keys)?;
        let mut items = symbols::sectionless(&survey, &keys)?;
        for section in &survey.sections[1..] {
            match plans.get(&section.index) {
                Some(plan) => Cutter { survey: &survey, keys: &keys, section, plan }
                    .push_items(&mut probe_data, &mut items)?,
                None => items.extend(probe_data.descriptor_items(section.index)),
            }
        }
        let mut head = head(&survey, &probe_data, &keys)?;

        // Build the spec once. If the builder refuses something, the user learns of it here and
        // does not get a spec that cannot be emitted.
        let object = build::object_of(&head, &items).map_err(|fault| {
            ReadError::new(
                ReadErrorKind::Unrepresentable,
                format_args!("a spec cannot represent {}", fault.message),
            )
        })?;
        // Code that has no mapping symbols must not gain any.
        head.mapping_symbols = object.has_added_mapping_symbols().then_some(false);
        probe_data.notes.extend(survey.note_on_probe_relocations(&object));
        Ok(Self { head, items, notes: probe_data.notes })
    }

    /// Messages about what the spec deliberately changes, such as an outdated layout of probe
    /// sections.
    pub fn notes(&self) -> &[String] {
        &self.notes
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
        let mut out = BufWriter::with_capacity(1 << 16, out);
        render::write(&self.head, &self.items, format, &mut out)?;
        out.flush()
    }
}

/// Makes the top-level keys of the spec, leaving out the options that have their default values.
fn head<'a>(
    survey: &Survey<'a>,
    probe_data: &ProbeData,
    keys: &Keys<'a>,
) -> Result<Document<'a>, ReadError> {
    let header = &survey.file.header;
    // The writer's default follows from what reaches it, not from what is left behind.
    let is_kept = |index: u32| match survey.roles[index as usize] {
        Role::Descriptors => survey.sections[index as usize].header.sh_size > 0,
        role => role == Role::Contents,
    };
    let is_gnu = survey.sections.iter().any(|at| at.has(elf::SHF_GNU_RETAIN) && is_kept(at.index))
        || survey
            .symbols
            .iter()
            .skip(1)
            .filter(|symbol| {
                symbol.sym.section.is_none_or(|at| survey.roles[at as usize] == Role::Contents)
            })
            .map(|symbol| symbol.sym.st_info)
            .any(|info| defaults::is_gnu_extension(info.st_bind().0, info.st_type().0));
    let default = Options::default();
    let gnu_stack = crate::format::names::GNU_STACK.as_bytes();
    let significant = survey.address_significant.as_ref().map(|symbols| {
        let entries = symbols.iter().map(|&index| keys.reference(survey, index));
        entries
            .map(|entry| entry.map(|(symbol, section)| Significant { symbol, section }))
            .collect()
    });
    Ok(Document {
        target: survey.target_name.into(),
        version: Some(VERSION),
        e_flags: unless(survey.target.flags, header.e_flags.0).map(Number),
        os_abi: unless(defaults::os_abi(is_gnu).0, header.os_abi.0).map(Number),
        probe_naming: probe_data.naming.filter(|&naming| naming != default.probe_naming),
        descriptor_key: probe_data.key.filter(|&key| key != default.descriptor_key),
        require_descriptors: unless(default.require_descriptors, probe_data.is_fully_described),
        retain_descriptors: probe_data
            .retained
            .filter(|&retained| retained != default.retain_descriptors),
        gnu_stack: unless(
            default.gnu_stack,
            survey.sections.iter().any(|section| section.name == gnu_stack),
        ),
        address_significant: significant.transpose()?,
        ..Document::default()
    })
}
