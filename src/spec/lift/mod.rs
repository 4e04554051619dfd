//! Lifts an existing object into a spec. The spec has function items with readable probes, and not
//! just the bytes of each section.
//!
//! Building the spec gives the same object again, defects included. Where functions and data items
//! cannot express an object, the spec falls back to raw sections and says why. See
//! `docs/lifting.md`.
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
mod keys;
mod probes;
mod raw_probes;
mod regular;
mod relaxed;
mod survey;
mod symbols;

use std::io::{self, Write};

use object::elf;

use crate::format::fields::Field;
use crate::read::elf::File;
use crate::read::{ReadError, ReadErrorKind};
use crate::spec::model::scalars::Number;
use crate::spec::model::{Document, Item, List, Significant, VERSION};
use crate::spec::{Format, build, render};
use crate::write::{Options, defaults};
use bytes::ByteSpeller;
use contents::Cutter;
use exact::RawFile;
use keys::Keys;
use probes::ProbeData;
use raw_probes::RawProbeSpeller;
use survey::{ProfileData, Role, Survey};

/// The spec of an existing object.
#[derive(Debug)]
pub struct Lifted<'a> {
    parts: Parts<'a>,
    notes: Vec<String>,
}

#[derive(Debug)]
struct Parts<'a> {
    /// The top-level keys. Its own list of items is unset.
    head: Document<'a>,
    items: List<'a, Item<'a>>,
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
        let Some(raw) = RawFile::new(data) else {
            let cut_off = || ReadError::malformed("its headers are malformed or cut off");
            return Err(File::parse(data).err().unwrap_or_else(cut_off));
        };
        if raw.header(Field::FileType) != u64::from(elf::ET_REL.0) {
            let message = "not a relocatable object; a linked file cannot be lifted";
            return Err(ReadError::new(ReadErrorKind::Unsupported, message));
        }
        let (mut parts, note) = match ordinary(data, ProfileData::Decoded) {
            Ok(parts) => return Ok(Self { parts, notes: Vec::new() }),
            Err(why) => match ordinary(data, ProfileData::Raw) {
                Ok(parts) => {
                    (parts, format!("probes and descriptors are kept as raw sections: {why}"))
                }
                Err(why) => (exact::lift(raw)?, format!("every section is listed exactly: {why}")),
            },
        };
        parts.head.comment = Some(note.clone().into());
        Ok(Self { parts, notes: vec![note] })
    }

    /// Why the spec has fallen back to raw sections, if it has. The spec has the same as a comment.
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
        render::write(&self.parts.head, self.parts.items.held(), format, &mut { out })
    }
}

/// Lifts an object to functions, data items and raw sections, or says why it cannot.
fn ordinary(data: &[u8], profile_data: ProfileData) -> Result<Parts<'_>, ReadError> {
    let survey = Survey::new(File::parse(data)?, profile_data)?;
    let mut probe_data = ProbeData::read(&survey)?;
    let mut keys = Keys::new(&survey)?;
    let mut raw_probes = (profile_data == ProfileData::Raw).then(|| {
        let described = survey.sections.iter().filter(|section| section.holds_descriptors());
        let symbols = survey.symbols.iter().map(|symbol| symbol.name);
        let descriptors = described.flat_map(|section| survey.file.data(section));
        RawProbeSpeller::new(survey.file.probe_encoding(), symbols, descriptors)
    });

    // Items refer to sections by the names of items, so all are planned before any is made.
    let plans = contents::plan(&survey, &probe_data, &mut keys)?;
    let (mut items, bytes) = (symbols::sectionless(&survey, &keys)?, ByteSpeller::new());
    for section in &survey.sections[1..] {
        let Some(plan) = plans.get(&section.index) else {
            items.extend(probe_data.descriptor_items(section.index));
            continue;
        };
        let cutter = Cutter { survey: &survey, keys: &keys, bytes: &bytes, section, plan };
        cutter.push_items(&mut probe_data, raw_probes.as_mut(), &mut items)?;
    }
    let (mut head, items) = (head(&survey, &probe_data, &keys)?, items.into());

    // Build the spec once, to learn whether the builder refuses something in it.
    let built = build::object(&head, &items);
    let object = built
        .map_err(|fault| ReadError::new(ReadErrorKind::Unrepresentable, fault.message()))?
        .object;
    survey.check_probe_distances(&object)?;
    // Code that has no mapping symbols must not gain any.
    head.mapping_symbols = object.has_added_mapping_symbols().then_some(false);
    Ok(Parts { head, items })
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
        target: Some(survey.target_name.into()),
        version: Some(Number(VERSION)),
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
        address_significant: significant.transpose()?.map(Vec::into),
        relocation_format: unless(survey.target.relocation_format, survey.usual_format),
        ..Document::default()
    })
}
