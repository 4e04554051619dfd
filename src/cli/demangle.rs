//! Demangles the names of C++ and Rust functions.

use std::fmt::{self, Write};

/// `None` if it is neither, or if the result is too long.
pub fn demangled(name: &str) -> Option<String> {
    let mut text = Bounded(String::new());
    // A name in Rust's older mangling is valid C++ too. What sets it apart is the hash at its end:
    // `17h`, 16 digits, and `E`.
    let has_hash =
        name.rsplit_once("17h").is_some_and(|parts| parts.1.as_bytes().get(16) == Some(&b'E'));
    match rustc_demangle::try_demangle(name) {
        Ok(rust) if has_hash || name.starts_with("_R") => write!(text, "{rust:#}").ok()?,
        // The C++ demangler also takes bare types, and would turn a C function `f` into `float`.
        _ if !name.starts_with("_Z") => return None,
        _ => cpp_demangle::Symbol::new(name)
            .ok()?
            .structured_demangle(&mut text, &Default::default())
            .ok()?,
    }
    Some(text.0)
}

/// A string that refuses more text once it is past 64 KiB. Back-references let a short mangled name
/// expand to an exponentially long one.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() > 1 << 16 { Err(fmt::Error) } else { self.0.write_str(text) }
    }
}
