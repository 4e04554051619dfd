//! Demangles the names of C++ and Rust functions.

use std::borrow::Cow;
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

/// `text` with each mangled name in it demangled, as in `.text._Z3foov.cold`.
pub fn demangled_within(text: &str) -> String {
    let is_in_name = |c: char| c.is_ascii_alphanumeric() || "_$.".contains(c);
    text.split_inclusive(|c| !is_in_name(c))
        .flat_map(|piece| {
            let (word, after) = piece.split_at(piece.trim_end_matches(|c| !is_in_name(c)).len());
            [with_name_demangled(word).map_or(word.into(), Cow::Owned), after.into()]
        })
        .collect()
}

/// A name starts a word, or follows a prefix that ends in `.` or `_`.
fn with_name_demangled(word: &str) -> Option<String> {
    /// Each try can take time in proportion to the word, and real names have few such places.
    const TRIES: usize = 4;
    let starts = word.match_indices('_').map(|(start, _)| word.split_at(start));
    let mut starts = starts
        .filter(|(before, rest)| {
            (before.is_empty() || before.ends_with(['.', '_']))
                && (rest.starts_with("_Z") || rest.starts_with("_R"))
        })
        .take(TRIES);
    starts.find_map(|(before, rest)| {
        // Rust's older mangling has dots of its own, but always two together.
        let is_suffix = |&at: &usize| !rest[..at].ends_with('.') && !rest[at..].starts_with("..");
        let end = rest.match_indices('.').map(|(at, _)| at).find(is_suffix).unwrap_or(rest.len());
        Some(format!("{before}{}{}", demangled(&rest[..end])?, &rest[end..]))
    })
}

/// A string that refuses more text once it is past 64 KiB. Back-references let a short mangled name
/// expand to an exponentially long one.
struct Bounded(String);

impl Write for Bounded {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() > 1 << 16 { Err(fmt::Error) } else { self.0.write_str(text) }
    }
}
