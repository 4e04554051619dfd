//! Decides which of the files that a recording mentions is the program.
//!
//! A build ID settles it. perf records one; callgrind and `perf script` usually give only a path,
//! so the ID is read from the file that is at that path now. If that gives none, the file's name
//! decides. For a program that has no ID, no file is ever opened.

use std::ffi::OsString;
use std::path::Path;

use bstr::ByteSlice;
use const_hex::encode as hex;

use super::error::RecordingError;
use crate::read::elf::image::{Image, build_id_on_disk};
use crate::util::escape::{Escaped, Quoted};
use crate::util::hash::Map;
use crate::util::limits;

/// What perf calls the kernel, in place of a path.
pub(super) const KERNEL_NAME: &[u8] = b"[kernel.kallsyms]";

/// What the program is known by.
pub(super) struct Identity {
    /// Its file's name: as given, behind any symbolic link, and without the ending of a debug file.
    names: Vec<OsString>,
    build_id: Option<Vec<u8>>,
    pub is_kernel: bool,
}

impl Identity {
    pub fn new(path: &Path, image: &Image, is_kernel: bool) -> Self {
        let real = path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let is_debug_file = image.code.iter().any(|segment| segment.offset.is_none());
        let stem = path.file_stem().filter(|_| is_debug_file);
        let names = [path.file_name(), real.file_name(), stem].into_iter().flatten();
        Self {
            names: names.map(Into::into).collect(),
            build_id: image.build_id.map(Into::into),
            is_kernel,
        }
    }
}

/// Picks out the program among the files of one recording, and remembers why others are not it.
pub(super) struct Recognizer<'a> {
    identity: &'a Identity,
    /// Whether each path is the program, and the recorded build ID that decided it, if any.
    seen: Map<Vec<u8>, (bool, Option<Vec<u8>>)>,
    has_seen_program: bool,
    /// The path and build ID of a file that has the program's name, but is another build.
    other_build: Option<(Vec<u8>, Vec<u8>)>,
}

impl<'a> Recognizer<'a> {
    pub fn new(identity: &'a Identity) -> Self {
        Self { identity, seen: Map::default(), has_seen_program: false, other_build: None }
    }

    /// Whether the file at `path`, whose build ID the recording may give, is the program.
    pub fn is_program(
        &mut self,
        path: &[u8],
        build_id: Option<&[u8]>,
    ) -> Result<bool, RecordingError> {
        // One path can hold two builds in turn. A mention without an ID means the latest.
        let known =
            self.seen.get(path).filter(|(_, id)| build_id.is_none() || id.as_deref() == build_id);
        if let Some(&(is_program, _)) = known {
            return Ok(is_program);
        } else if self.seen.len() >= limits::RECORDED_FILES {
            let cause = format_args!("it mentions more than {} files", limits::RECORDED_FILES);
            return Err(RecordingError::over_limit(cause));
        }
        let verdict = self.judge(path.strip_suffix(b" (deleted)").unwrap_or(path), build_id);
        self.seen.insert(path.to_vec(), (verdict, build_id.map(Into::into)));
        self.has_seen_program |= verdict;
        Ok(verdict)
    }

    fn judge(&mut self, path: &[u8], recorded_id: Option<&[u8]>) -> bool {
        let file = path.to_path_lossy();
        let has_name = self.identity.names.iter().any(|name| file.file_name() == Some(name))
            || (self.identity.is_kernel && path == KERNEL_NAME);
        let own_id = self.identity.build_id.as_deref();
        let id =
            recorded_id.map(Into::into).or_else(|| own_id.and_then(|_| build_id_on_disk(&file)));
        match id {
            Some(id) if own_id.is_some_and(|own| is_same_build(own, &id)) => true,
            Some(id) if has_name => {
                self.other_build.get_or_insert((path.to_vec(), id));
                false
            }
            Some(_) => false,
            None => has_name,
        }
    }

    /// Why the recording has nothing of the program, if the files that it mentions explain that.
    pub fn explain_absence(&self) -> Option<RecordingError> {
        if self.has_seen_program {
            return None;
        } else if let Some((path, id)) = &self.other_build {
            let own = self.identity.build_id.as_ref().map_or("none".into(), hex);
            let (path, id) = (Escaped(path), hex(id));
            let evidence = format_args!("{path} has build ID {id}, and the program has {own}");
            return Some(RecordingError::other_build(evidence));
        }
        let files = self.seen.keys().filter(|path| path.starts_with(b"/"));
        let is_library = |path: &&Vec<u8>| path.contains_str(".so") || path.starts_with(b"//");
        let example = files.min_by_key(is_library)?;
        let cause =
            format_args!("no sample is in the program; what it recorded is {}", Quoted(example));
        Some(RecordingError::no_samples(cause))
    }
}

/// perf keeps at most 20 bytes of a build ID, and older versions pad a shorter one with zeros.
fn is_same_build(own: &[u8], recorded: &[u8]) -> bool {
    let padded = |id: &[u8]| std::array::from_fn::<_, 20, _>(|at| id.get(at).copied().unwrap_or(0));
    padded(own) == padded(recorded)
}
