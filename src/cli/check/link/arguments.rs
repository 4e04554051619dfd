//! Takes out of a link command what no later option could undo.
//!
//! Stripping would hide the symbols that show what the link kept. And a driver that also compiles must
//! not write its lists of dependencies, or its temporary files, among the user's.

use std::ffi::OsString;

use bstr::ByteSlice;

/// A driver's options for lists of dependencies that take a value, in the same word or the next.
const DEPENDENCY_VALUES: [&str; 4] = ["-MF", "-MT", "-MQ", "-MJ"];

/// Response files are left as they are.
pub fn adjusted(arguments: &[OsString], is_driver: bool) -> Vec<OsString> {
    if !is_driver {
        return arguments.iter().filter(|it| !strips(it.as_encoded_bytes())).cloned().collect();
    }
    let (mut rest, mut kept) = (arguments.iter(), Vec::new());
    while let Some(word) = rest.next() {
        match word.as_encoded_bytes() {
            b"-Xlinker" => match rest.next() {
                Some(option) if strips(option.as_encoded_bytes()) => {}
                option => kept.extend([word].into_iter().chain(option).cloned()),
            },
            b"-s" | b"-MD" | b"-MMD" | b"-MP" => {}
            bytes if bytes.starts_with(b"-Wp,-M") || is_save_temps(bytes) => {}
            bytes if DEPENDENCY_VALUES.iter().any(|it| it.as_bytes() == bytes) => _ = rest.next(),
            bytes if DEPENDENCY_VALUES.iter().any(|it| bytes.starts_with_str(it)) => {}
            _ => match word.to_str().filter(|it| it.starts_with("-Wl,")) {
                Some(list) => {
                    let parts = Vec::from_iter(list.split(',').filter(|it| !strips(it.as_bytes())));
                    kept.extend((parts.len() > 1).then(|| parts.join(",").into()));
                }
                None => kept.push(word.clone()),
            },
        }
    }
    kept
}

fn is_save_temps(word: &[u8]) -> bool {
    word.starts_with(b"-save-temps") || word.starts_with(b"--save-temps")
}

/// Whether this option of a linker leaves symbols out. With mold 1.10, even `--strip-debug` does.
fn strips(option: &[u8]) -> bool {
    let name = option.strip_prefix(b"--").or(option.strip_prefix(b"-")).unwrap_or_default();
    matches!(name, b"s" | b"S" | b"x" | b"strip-all" | b"strip-debug" | b"discard-all")
}
