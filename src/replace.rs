//! Replaces a file whole or not at all. The library and the command each include this file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // Write through a symbolic link, not over it.
    let path = fs::canonicalize(path).unwrap_or_else(|_| path.to_owned());
    // Opened by us, so that it gets an ordinary file's permissions and an error omits its name.
    let beside = path.parent().unwrap_or(&path);
    let mut file = tempfile::Builder::new().make_in(beside, |path| File::create_new(path))?;
    write(file.as_file_mut())?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}
