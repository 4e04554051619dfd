//! The words of a link command, as its linker will see them.
//!
//! They are only looked through. The command is still given its response files as they are.

use std::collections::HashSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use bstr::ByteSlice;
use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::cli::escape::shown;

/// The arguments, with response files opened, `-Wl,a,b` split, and `-Xlinker` left out.
pub struct Words(Vec<Vec<u8>>);

impl Words {
    pub fn of(arguments: &[OsString]) -> anyhow::Result<Self> {
        let given = arguments.iter().rev().map(|it| it.as_encoded_bytes().to_vec());
        let (mut pending, mut words, mut opened) = (Vec::from_iter(given), vec![], HashSet::new());
        while let Some(word) = pending.pop() {
            let path = word.strip_prefix(b"@").unwrap_or(&word).to_path_lossy();
            if let Some(list) = word.strip_prefix(b"-Wl,") {
                pending.extend(list.rsplit_str(",").map(Vec::from));
            } else if let Some(option) = word.strip_prefix(b"--for-linker=") {
                pending.push(option.to_vec());
            } else if word.starts_with(b"@") && path.exists() {
                // The command is run more than once, and a pipe can be read only once.
                ensure!(path.is_file(), "{}: a response file must be a regular file", shown(&path));
                if opened.insert(path.canonicalize()?) {
                    let inside = words_in(&path);
                    let inside = inside.with_context(|| format!("cannot read {}", shown(&path)))?;
                    pending.extend(inside.into_iter().rev());
                }
            } else if word != b"-Xlinker" {
                let is_unclear = word.contains(&b'\n') && path.exists();
                let cause = "a linker cannot list a file whose name has a line break";
                ensure!(!is_unclear, "{}: {cause}", shown(&path));
                words.push(word);
            }
        }
        Ok(Self(words))
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().map(Vec::as_slice)
    }

    /// Each option without its dashes. Linkers take most long options after one dash or two.
    pub fn options(&self) -> impl Iterator<Item = &[u8]> {
        self.iter().filter_map(|word| word.strip_prefix(b"--").or(word.strip_prefix(b"-")))
    }

    /// Whether the option `name` is there, with or without a value. If `name` ends in `=`, a value must
    /// follow it in the same word.
    pub fn has(&self, name: &str) -> bool {
        let mut rests = self.options().filter_map(|option| option.strip_prefix(name.as_bytes()));
        rests.any(|rest| name.ends_with('=') || matches!(rest, [] | [b'=', ..]))
    }

    /// What to call the linked file.
    pub fn output(&self) -> PathBuf {
        let named = self.0.array_windows().rfind(|[option, _]| option == b"-o");
        named.map_or("<output>".into(), |[_, name]| name.to_path_lossy().into())
    }

    /// Whether `--whole-archive` is in force where the archive at `path` is named.
    pub fn takes_whole(&self, path: &Path) -> bool {
        let file_name = path.file_name().unwrap_or_default().as_encoded_bytes();
        let library = file_name.strip_prefix(b"lib").and_then(|it| it.strip_suffix(b".a"));
        let mut is_in_force = false;
        self.iter().any(|word| {
            match word.trim_start_with(|c| c == '-') {
                b"whole-archive" => is_in_force = true,
                b"no-whole-archive" | b"pop-state" => is_in_force = false,
                _ => {}
            }
            let name = word.strip_prefix(b"-l:").or(word.strip_prefix(b"-l")).unwrap_or(word);
            let name = name.rsplit_str("/").next().unwrap_or(name);
            is_in_force && (name == file_name || Some(name) == library)
        })
    }

    /// The source files, which a driver compiles before it links.
    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        let kinds = ["c", "cc", "cp", "cpp", "cxx", "c++", "i", "ii", "m", "mm", "s", "sx"];
        let is_source = move |path: &&Path| {
            let extension = path.extension().unwrap_or_default();
            kinds.iter().any(|kind| extension.eq_ignore_ascii_case(kind)) && path.is_file()
        };
        self.iter().filter_map(|word| word.to_path().ok()).filter(is_source)
    }
}

/// The words of a response file. clang also reads one that is in UTF-16.
fn words_in(path: &Path) -> io::Result<Vec<Vec<u8>>> {
    let (file, mut text) = (File::open(path)?, Vec::new());
    let mut decoder =
        DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    decoder.read_to_end(&mut text)?;
    // A shell's rules are nearly those of a response file, but for these two.
    let text = text.replace("\r", " ").replace(" #", " \\#");
    Ok(shlex::bytes::Shlex::new(&text).collect())
}
