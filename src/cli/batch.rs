//! Writes several files together or not at all.
//!
//! To replace `out/a.o` and `out/b.o`, both new files are first written under temporary names. Then
//! each old file is moved aside, and the new one takes its place. If that fails for `b.o`, the old
//! `a.o` is moved back.
//!
//! Files without a name would have to stay open, and a process can have only so many. So instead,
//! the signals that would end the process wait until no temporary file is left.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use tempfile::TempPath;

use super::escape::shown;
use super::files;
use super::replace::{end_of_links, folder_of, is_special};

/// Writes every file, and makes the folders that they need. On failure nothing has changed.
pub fn write(outputs: impl IntoIterator<Item = (PathBuf, Vec<u8>)>) -> anyhow::Result<()> {
    let cannot_write = |path: &Path| format!("cannot write {}", shown(path));
    // A pipe can block for ever, so it is written while Ctrl-C still works.
    let (special, regular): (Vec<_>, Vec<_>) =
        outputs.into_iter().partition(|it| is_special(&it.0));
    for (path, contents) in special {
        files::write(&path, |out| out.write_all(&contents))?;
    }

    // Variables are dropped in reverse order, so the signals wait for the other two to clean up.
    #[cfg(unix)]
    let _held = HeldSignals::new()?;
    let mut undo = Undo::default();
    let mut staged = Vec::new();
    for (path, contents) in regular {
        let folder = folder_of(&path);
        let made = undo.make_folder(folder);
        made.with_context(|| format!("cannot make the folder {}", shown(folder)))?;
        staged.push(stage(&path, &contents).with_context(|| cannot_write(&path))?);
    }
    let mut real_paths = HashSet::new();
    for (path, new) in staged {
        // Links, or a file system that ignores case, can give one file several names.
        let is_taken = fs::canonicalize(&path).is_ok_and(|real| real_paths.contains(&real));
        anyhow::ensure!(!is_taken, "{}: another output is the same file", cannot_write(&path));
        undo.replace(&path, new).with_context(|| cannot_write(&path))?;
        real_paths.extend(fs::canonicalize(&path));
    }
    undo.keep_changes();
    Ok(())
}

/// Returns the file that `path` leads to, and a temporary file beside it that holds `contents`.
fn stage(path: &Path, contents: &[u8]) -> io::Result<(PathBuf, TempPath)> {
    let path = end_of_links(path)?;
    // We open the temporary file ourselves, so that it gets an ordinary file's permissions and its
    // random name stays out of error messages.
    let mut new = tempfile::Builder::new().make_in(folder_of(&path), |it| File::create_new(it))?;
    if let Ok(old) = path.metadata() {
        new.as_file().set_permissions(old.permissions())?;
    }
    new.as_file_mut().write_all(contents)?;
    Ok((path, new.into_temp_path()))
}

/// The changes so far. Dropping this takes them back.
#[derive(Default)]
struct Undo {
    /// The folders that were made, outermost first.
    folders: Vec<PathBuf>,
    /// The files that were written, each with its old contents if it had any.
    files: Vec<(PathBuf, Option<TempPath>)>,
}

impl Undo {
    /// Makes `folder` and those above it, unless they exist.
    fn make_folder(&mut self, folder: &Path) -> io::Result<()> {
        let named = folder.ancestors().filter(|it| !it.as_os_str().is_empty());
        let missing = Vec::from_iter(named.take_while(|it| !it.is_dir()));
        for folder in missing.into_iter().rev() {
            match fs::create_dir(folder) {
                Ok(()) => self.folders.push(folder.to_owned()),
                Err(_) if folder.is_dir() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    fn replace(&mut self, path: &Path, new: TempPath) -> io::Result<()> {
        let set_aside =
            || tempfile::Builder::new().make_in(folder_of(path), |name| fs::rename(path, name));
        let old = path.exists().then(set_aside).transpose()?;
        self.files.push((path.to_owned(), old.map(|it| it.into_temp_path())));
        new.persist(path).map_err(|failure| failure.error)
    }

    /// This also deletes the old contents.
    fn keep_changes(mut self) {
        self.files.clear();
        self.folders.clear();
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        for (path, old) in self.files.drain(..) {
            match old {
                // If even this fails, the old contents are at least not deleted.
                Some(old) => _ = old.persist(path).map_err(|failure| failure.path.keep()),
                None => _ = fs::remove_file(path),
            }
        }
        self.folders.iter().rev().for_each(|folder| _ = fs::remove_dir(folder));
    }
}

/// While this exists, the signals that end a process are not delivered. It holds the former mask.
#[cfg(unix)]
struct HeldSignals(nix::sys::signal::SigSet);

#[cfg(unix)]
impl HeldSignals {
    fn new() -> nix::Result<Self> {
        use nix::sys::signal::{SigSet, SigmaskHow, Signal::*};
        let held = SigSet::from_iter([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ]);
        held.thread_swap_mask(SigmaskHow::SIG_BLOCK).map(Self)
    }
}

#[cfg(unix)]
impl Drop for HeldSignals {
    fn drop(&mut self) {
        // This fails only for a mask that is not valid.
        _ = self.0.thread_set_mask();
    }
}
