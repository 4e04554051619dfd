//! Demangles the names of C++ and Rust functions.

use std::borrow::Cow;
use std::fmt::{self, Write};

use cpp_demangle::DemangleOptions;

/// How many places of one word are tried. Each try takes time in proportion to the word, and real names
/// have few such places.
const TRIES: usize = 4;

/// `None` if it is neither, or if the result is too long.
pub fn demangled(name: &str) -> Option<String> {
    demangled_as(name, DemangleOptions::new())
}

fn demangled_as(name: &str, options: DemangleOptions) -> Option<String> {
    let mut text = Bounded(String::new());
    // A name in Rust's older mangling is valid C++ too. What sets it apart is the hash at its end:
    // `17h`, 16 digits, and `E`.
    let has_hash =
        name.rsplit_once("17h").is_some_and(|parts| parts.1.as_bytes().get(16) == Some(&b'E'));
    match rustc_demangle::try_demangle(name) {
        Ok(rust) if has_hash || name.starts_with("_R") => write!(text, "{rust:#}").ok()?,
        // The C++ demangler also takes bare types, and would turn a C function `f` into `float`.
        _ if !name.starts_with("_Z") => return None,
        _ => {
            let spellings = [name.to_owned()].into_iter().chain(with_usual_structor(name));
            let mut parsed = spellings.filter_map(|it| cpp_demangle::Symbol::new(it).ok());
            parsed.next()?.structured_demangle(&mut text, &options).ok()?
        }
    }
    Some(text.0)
}

/// A group of constructors or destructors is named with `C5` or `D5`, which the demangler does not know.
/// This yields the name with `C1` or `D1`, for each place where that may be.
fn with_usual_structor(name: &str) -> impl Iterator<Item = String> {
    let is_structor = |&at: &usize| {
        ["C", "D", "CI"].iter().any(|kind| name[..at].ends_with(kind))
            && (name[..at].ends_with("CI") || name[at + 1..].starts_with(['E', 'I', 'B']))
    };
    let places = name.match_indices('5').map(|(at, _)| at).filter(is_structor).take(TRIES);
    places.map(|at| format!("{}1{}", &name[..at], &name[at + 1..]))
}

/// The qualified name of the function, variable or class that the mangled name in `word` belongs to,
/// without a return type. A function has two forms: with its parameters, and without.
///
/// It is `std::exception` for `DW.ref._ZTISt9exception`, whose demangled name starts with `typeinfo`.
pub fn qualified_names(word: &str) -> Vec<String> {
    let options = DemangleOptions::new().no_return_type();
    let forms = |name: &str| {
        let form = |options| Some(owner(name, &demangled_as(name, options)?).to_owned());
        Some(vec![form(options)?, form(options.no_params())?])
    };
    // The type of a function belongs to nothing, and is spelled with its return type first.
    let is_of_function_type = |name: &str| {
        let rest = name.strip_prefix("_ZTI").or(name.strip_prefix("_ZTS"));
        rest.is_some_and(|it| it.trim_start_matches('P').starts_with('F'))
    };
    let names =
        || mangled_names(word).map(|[_, name, _]| name).filter(|it| !is_of_function_type(it));
    names().find_map(forms).unwrap_or_else(|| Vec::from_iter(names().find_map(leading_scopes)))
}

/// The namespaces and the class or function that a C++ name starts with, for one that is beyond the
/// demangler. C++20's constraints are, and some expressions in return types.
fn leading_scopes(name: &str) -> Option<String> {
    let name = name.strip_prefix("_Z")?;
    let name = ["TV", "TI", "TS", "GV"].iter().find_map(|it| name.strip_prefix(it)).unwrap_or(name);
    // These stand for a local name, a nested one, and the qualifiers of a method.
    let mut rest = name.trim_start_matches(['Z', 'N', 'K', 'V', 'R', 'O']);
    let mut scopes = Vec::new();
    if let Some(after) = rest.strip_prefix('S') {
        // Abbreviations other than `St` stand for a class, such as `Sa` for `std::allocator`.
        scopes.push("std");
        rest = after.strip_prefix('t').unwrap_or_default();
    }
    let is_nested = name[..name.len() - rest.len()].contains('N');
    while let Some(digits @ 1..) = rest.find(|c: char| !c.is_ascii_digit()) {
        let scope;
        (scope, rest) = rest[digits..].split_at_checked(rest[..digits].parse().ok()?)?;
        scopes.push(scope);
        if !is_nested {
            break;
        }
    }
    // An operator has no name here, but is still within its namespace.
    let is_cut_short = scopes == ["std"] || (is_nested && scopes.len() == 1);
    (!scopes.is_empty()).then(|| scopes.join("::") + if is_cut_short { "::" } else { "" })
}

/// What a vtable, thunk, guard variable or the like is for. Any other `text` is its own owner.
fn owner<'t>(mangled: &str, text: &'t str) -> &'t str {
    // As in `vtable for Shape` and `virtual thunk to Shape::area()`.
    let ends = [" for ", " to "].into_iter().filter_map(|word| Some(text.find(word)? + word.len()));
    let is_special = mangled.starts_with("_ZT") || mangled.starts_with("_ZG");
    &text[ends.min().filter(|_| is_special).unwrap_or(0)..]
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

/// A message in which each name, which stands between backticks, has gone through `replace`.
pub fn with_names_replaced(message: &str, replace: impl Fn(&str) -> String) -> String {
    let piece = |(position, text): (usize, &str)| match position % 2 {
        1 => replace(text),
        _ => text.to_owned(),
    };
    Vec::from_iter(message.split('`').enumerate().map(piece)).join("`")
}

fn with_name_demangled(word: &str) -> Option<String> {
    mangled_names(word)
        .find_map(|[before, name, after]| Some(format!("{before}{}{after}", demangled(name)?)))
}

/// Each part of `word` that may be a mangled name, between what comes before and after it. A name
/// starts the word, or follows a prefix that ends in `.` or `_`.
fn mangled_names(word: &str) -> impl Iterator<Item = [&str; 3]> {
    let starts = word.match_indices('_').map(|(start, _)| word.split_at(start));
    let starts = starts.filter(|(before, rest)| {
        (before.is_empty() || before.ends_with(['.', '_']))
            && (rest.starts_with("_Z") || rest.starts_with("_R"))
    });
    starts.take(TRIES).map(|(before, rest)| {
        // Rust's older mangling has dots of its own, but always two together.
        let is_suffix = |&at: &usize| !rest[..at].ends_with('.') && !rest[at..].starts_with("..");
        let end = rest.match_indices('.').map(|(at, _)| at).find(is_suffix).unwrap_or(rest.len());
        [before, &rest[..end], &rest[end..]]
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
