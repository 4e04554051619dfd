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
mod fault;
#[doc(hidden)] // It is documented once, as `probelf::lift`.
pub mod lift;
mod locate;
mod model;
mod parse;
mod render;
mod scalars;
#[cfg(feature = "schema")]
mod schema;
mod vocabulary;

use std::path::Path;

pub use fault::SpecError;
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
}

impl<'a> Spec<'a> {
    /// Wraps the contents of a spec file, which are UTF-8, or UTF-16 with a byte-order mark. They
    /// are not parsed until [`build`](Self::build).
    pub fn new(bytes: &'a [u8], format: Format) -> Self {
        Self { bytes, format, probe_naming: None }
    }

    /// Overrides the spec's `probe-naming`.
    pub fn probe_naming(self, naming: ProbeNaming) -> Self {
        Self { probe_naming: Some(naming), ..self }
    }

    /// Parses the spec and builds its object. The object is fully checked, so writing it can fail
    /// only with an I/O error.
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
    /// At the first mistake in the spec.
    pub fn build(&self) -> Result<Object, SpecError> {
        let text = parse::decode(self.bytes)?;
        let mut document = parse::document(&text, self.format)?;
        if let Some(naming) = self.probe_naming {
            document.probe_naming = Some(naming);
        }
        build::object(&document).map_err(|fault| fault.locate(&text, self.format))
    }
}
