//! Replaces a file atomically, by writing a temporary file and renaming it.
//!
//! On Linux that file has no name until it is complete, so it vanishes however the process ends.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use cap_tempfile::cap_std::fs::{Dir, Permissions};
use cap_tempfile::{TempFile, ambient_authority};

/// Gives `path` the contents that `write` produces. If that fails, the old contents stay.
pub fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    if is_special(path) {
        return write(&mut File::create(path)?);
    }
    let path = end_of_links(path)?;
    // `file_name` would also take `new/` for the name of a file.
    let is_folder = path.to_string_lossy().ends_with(std::path::is_separator);
    let name = path.file_name().filter(|_| !is_folder).ok_or(io::ErrorKind::IsADirectory)?;
    let folder = Dir::open_ambient_dir(folder_of(&path), ambient_authority())?;
    let mut file = TempFile::new(&folder)?;
    if let Ok(old) = path.metadata() {
        file.as_file().set_permissions(Permissions::from_std(old.permissions()))?;
    }
    write(&mut file)?;
    file.replace(name)
}

/// Whether `path` is something like a device or a pipe, which is written directly. Renaming a file
/// over one would destroy it, and it has no old contents to protect.
pub fn is_special(path: &Path) -> bool {
    path.exists() && !path.is_file()
}

/// Follows symbolic links to the file that is to be replaced, so that the links stay. Unlike with
/// `fs::canonicalize`, nothing need exist there yet.
pub fn end_of_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..=MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// The folder that `path` is in. It is `.` for a bare name.
pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
}
