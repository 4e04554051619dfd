//! Replaces a file atomically, by writing a temporary file and renaming it.
//!
//! The command and the examples compile this same file as a module of their own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

/// Gives `path` the contents that `write` produces. If that fails, the old contents stay.
pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // A device, a pipe or a dangling symbolic link is written directly. Renaming a file over one
    // would destroy it, and none of them has old contents to protect.
    if !path.is_file() && path.symlink_metadata().is_ok() {
        return write(&mut File::create(path)?);
    }
    // If the path is a symbolic link, replace the file that it points to and keep the link.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    let folder = path.parent().unwrap_or(&path);
    // We open the temporary file ourselves, so that it gets an ordinary file's permissions and its
    // random name stays out of error messages.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    write(file.as_file_mut())?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}
