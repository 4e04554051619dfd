//! Masks the parts of names that change for no reason of layout.

use std::borrow::Cow;

/// A name with `#` for the hash after each `.__uniq.` and `.llvm.`. clang derives the former from the
/// source's path, and ThinLTO the latter from the module, so both change for no reason of layout.
pub(crate) fn without_hashes(name: &[u8]) -> Cow<'_, [u8]> {
    let (mut masked, mut copied) = (Vec::new(), 0);
    for dot in memchr::memchr_iter(b'.', name) {
        let is_marker = |marker: &[u8]| name[..dot].ends_with(marker);
        if is_marker(b".__uniq") || is_marker(b".llvm") {
            // Older versions of LLVM wrote these hashes in hex.
            let digits = name[dot + 1..].iter().take_while(|it| it.is_ascii_hexdigit()).count();
            let end = dot + 1 + digits;
            if digits > 0 && !name.get(end).is_some_and(u8::is_ascii_alphabetic) {
                masked.extend([&name[copied..=dot], b"#"].concat());
                copied = end;
            }
        }
    }
    if copied == 0 { name.into() } else { [&masked, &name[copied..]].concat().into() }
}

/// A file's name with `#` for the hashes that Cargo, rustc and the `cc` crate put in it. They follow the
/// compiler's version and options. [`Options::ignore_hashes`](crate::diff::Options::ignore_hashes) matches files
/// by this name.
///
/// ```text
/// demo-5c1e0a9b7d3f2468.demo.1fdbc066123bb23d-cgu.0.rcgu.o         demo-#.demo.#-cgu.0.rcgu.o
/// demo-5c1e0a9b7d3f2468.3qv1w0e8r5t7y9u2i4o6p8a1s.0k3d9xe.rcgu.o   demo-#.#.rcgu.o
/// a1edd97dd51cd48d-inflate.o                                       #-inflate.o
/// ```
pub fn file_without_hashes(name: &[u8]) -> Vec<u8> {
    let find = |text: &[u8], part: &[u8]| memchr::memmem::rfind(text, part);
    let mut name = name.to_vec();
    // An incremental build names a unit by hashes alone, in base 36.
    if let Some(end) = find(&name, b".rcgu.") {
        let member = name[..end].iter().rposition(|it| b"/(".contains(it)).map_or(0, |at| at + 1);
        let unit = memchr::memchr(b'.', &name[member..end]).map_or(end, |dot| member + dot + 1);
        if unit < end && find(&name[unit..end], b"-cgu.").is_none() {
            name.splice(unit..end, *b"#");
        }
    }
    let (mut masked, mut rest) = (Vec::new(), &name[..]);
    for word in name.chunk_by(|a, b| a.is_ascii_alphanumeric() == b.is_ascii_alphanumeric()) {
        rest = &rest[word.len()..];
        // A crate's own hash is written without its leading zeros.
        let is_of_crate = rest.starts_with(b"-cgu.") || rest.starts_with(b"-in-");
        let is_hash = word.iter().all(u8::is_ascii_hexdigit)
            && (word.len() == 16 || (word.len() >= 8 && is_of_crate));
        masked.extend(if is_hash { b"#" } else { word });
    }
    masked
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_hashes_in_a_rust_library_s_members_are_masked_and_nothing_else() {
        for (name, masked) in [
            ("a-5c1e0a9b7d3f2468.a.fdbc066123bb23d-cgu.12.rcgu.o", "a-#.a.#-cgu.12.rcgu.o"),
            ("x.y/a.rlib(a.3qv1w0e8r5t7y9u2i4o6p8a1s.0k3d9xe.rcgu.o)", "x.y/a.rlib(a.#.rcgu.o)"),
            ("liba-5c1e0a9b7d3f2468.rlib(a1edd97dd51cd48d-b.o)", "liba-#.rlib(#-b.o)"),
            ("deadbeef-cafe.rcgu.o", "deadbeef-cafe.rcgu.o"),
            ("lib.rmeta", "lib.rmeta"),
        ] {
            for given in [name, masked] {
                assert_eq!(super::file_without_hashes(given.as_bytes()), masked.as_bytes());
            }
        }
    }
}
