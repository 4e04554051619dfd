//! Spec files: objects described in TOML or JSON. `docs/spec.md` lists the keys.
//!
//! ```
//! use probelf::spec::{Format, Spec};
//!
//! let text = r#"
//!     target = "x86_64"
//!
//!     [[item]]
//!     kind = "function"
//!     name = "foo"
//!     comdat = true
//!     code = "c3"
//!     cfg-hash = 1
//!     probes = [{ index = 1, offset = 0 }]
//! "#;
//! let object = Spec::new(text.as_bytes(), Format::Toml).build()?;
//! assert!(object.to_bytes()?.starts_with(b"\x7fELF"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod build;
mod error;
mod fault;
mod hex;
mod items;
#[doc(hidden)] // It is documented once, as `probelf::lift`.
pub mod lift;
mod model;
mod objects;
mod parse;
mod pipeline;
mod render;
#[cfg(feature = "schema")]
mod schema;
mod syntax;
mod vocabulary;

use std::num::NonZeroUsize;
use std::path::Path;

pub use error::SpecError;
#[cfg(feature = "schema")]
pub use schema::json_schema;

use crate::write::{Object, ProbeNaming};

/// The syntax of a spec file. The keys are the same in both.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// TOML.
    Toml,
    /// JSON, which is much faster to read.
    Json,
}

impl Format {
    /// JSON for a name that ends in `.json`, and TOML for any other.
    pub fn of_path(path: &Path) -> Self {
        match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("json") => Self::Json,
            _ => Self::Toml,
        }
    }

    /// The format that the name's extension gives. With any other name, such as that of stdin, it
    /// is JSON if the contents start with `{`, which TOML cannot.
    ///
    /// ```
    /// use probelf::spec::Format;
    ///
    /// assert_eq!(Format::of_file("-".as_ref(), br#" {"target": "arm"}"#), Format::Json);
    /// assert_eq!(Format::of_file("-".as_ref(), b"target = 'arm'"), Format::Toml);
    /// ```
    pub fn of_file(path: &Path, contents: &[u8]) -> Self {
        // Besides white space, this skips byte-order marks and the zero bytes of UTF-16.
        let is_blank = |byte: &u8| b" \t\r\n\0\xef\xbb\xbf\xfe\xff".contains(byte);
        let is_toml = path.extension().is_some_and(|it| it.eq_ignore_ascii_case("toml"));
        match contents.iter().find(|byte| !is_blank(byte)) {
            Some(b'{') if !is_toml => Self::Json,
            _ => Self::of_path(path),
        }
    }
}

/// The contents of a spec file, and how to read them.
#[derive(Clone, Debug)]
pub struct Spec<'a> {
    bytes: &'a [u8],
    format: Format,
    probe_naming: Option<ProbeNaming>,
    target: Option<&'a str>,
    object: Option<&'a str>,
    threads: NonZeroUsize,
}

/// One of the objects of a spec.
#[derive(Debug)]
#[non_exhaustive]
pub struct NamedObject {
    /// Its `name`, without any `.o`. It is `None` if the spec has no `object` list.
    pub name: Option<String>,
    /// The object, ready to be written.
    pub object: Object,
}

impl<'a> Spec<'a> {
    /// Wraps the contents of a spec file, which are UTF-8, or UTF-16 with a byte-order mark. They
    /// are not parsed until [`build`](Self::build).
    pub fn new(bytes: &'a [u8], format: Format) -> Self {
        Self {
            bytes,
            format,
            probe_naming: None,
            target: None,
            object: None,
            threads: NonZeroUsize::MIN,
        }
    }

    /// Overrides the spec's `probe-naming`.
    pub fn probe_naming(self, naming: ProbeNaming) -> Self {
        Self { probe_naming: Some(naming), ..self }
    }

    /// Overrides the spec's `target`, with any name that the key takes.
    pub fn target(self, target: &'a str) -> Self {
        Self { target: Some(target), ..self }
    }

    /// Chooses one of the spec's objects by its `name`. The others are not built.
    pub fn object(self, name: &'a str) -> Self {
        Self { object: Some(name), ..self }
    }

    /// Allows this many threads, the caller's included. With more than one, a long spec is parsed on
    /// a second thread. The result is the same.
    pub fn threads(self, threads: NonZeroUsize) -> Self {
        Self { threads, ..self }
    }

    /// Parses the spec and builds its object. The object is fully checked, so writing it can fail
    /// only with an I/O error. If the spec is exact or has overrides, nothing may be added to it.
    ///
    /// ```
    /// use probelf::spec::{Format, Spec};
    ///
    /// let good = br#"{"target": "x86_64", "item": [{"kind": "data", "name": "x", "size": 8}]}"#;
    /// assert!(Spec::new(good, Format::Json).build()?.into_bytes()?.starts_with(b"\x7fELF"));
    ///
    /// let error = Spec::new(b"target = 'vax'", Format::Toml).build().unwrap_err();
    /// assert_eq!((error.line(), error.key()), (1, "target"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// At the first mistake in the spec, or if it has several objects and none is
    /// [chosen](Self::object).
    pub fn build(&self) -> Result<Object, SpecError> {
        let mut only = None;
        self.build_objects(true, &mut |named| only = Some(named.object))?;
        Ok(only.expect("a spec without an object is refused"))
    }

    /// Like [`build`](Self::build), but builds every object of a spec that has several.
    ///
    /// ```
    /// use probelf::spec::{Format, Spec};
    ///
    /// let text = b"[[object]]\nname = 'a'\n[[object]]\nname = 'b'";
    /// let objects = Spec::new(text, Format::Toml).target("aarch64").build_all()?;
    /// assert_eq!(objects[1].name.as_deref(), Some("b"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// At the first mistake in the spec.
    pub fn build_all(&self) -> Result<Vec<NamedObject>, SpecError> {
        let mut all = Vec::new();
        self.build_each(|named| all.push(named)).map(|()| all)
    }

    /// Like [`build_all`](Self::build_all), but hands over each object as soon as it is built, so
    /// that they need not all be held.
    ///
    /// ```
    /// use probelf::spec::{Format, Spec};
    ///
    /// let text = b"target = 'arm'\nobject = [{ name = 'a' }, { name = 'b' }]";
    /// let mut names = Vec::new();
    /// Spec::new(text, Format::Toml).build_each(|named| names.extend(named.name))?;
    /// assert_eq!(names, ["a", "b"]);
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    ///
    /// # Errors
    ///
    /// At the first mistake in the spec. The objects before it may have been handed over by then.
    pub fn build_each(&self, mut take: impl FnMut(NamedObject)) -> Result<(), SpecError> {
        self.build_objects(false, &mut take)
    }

    fn build_objects(
        &self,
        needs_one: bool,
        take: &mut dyn FnMut(NamedObject),
    ) -> Result<(), SpecError> {
        let text = parse::decode(self.bytes)?;
        let built = self.objects(&text, needs_one, take);
        built.map_err(|fault| SpecError::locate(fault, &text, self.format))
    }
}
