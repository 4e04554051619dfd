//! Replaces a file whole or not at all. The library and the command each include this file.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // Write through a symbolic link, not over it. One that leads nowhere has nothing to lose.
    let path = match fs::canonicalize(path) {
        Ok(real) => real,
        Err(_) if path.is_symlink() => return write(&mut File::create(path)?),
        Err(_) => path.to_owned(),
    };
    // Opened by us, so that it gets an ordinary file's permissions and an error omits its name.
    let beside = path.parent().unwrap_or(&path);
    let mut file = tempfile::Builder::new().make_in(beside, |path| File::create_new(path))?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(old.permissions())?;
    }
    write(file.as_file_mut())?;

    file.persist(&path).map(drop).map_err(|failure| failure.error)
}
