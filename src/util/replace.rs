//! Replaces a file atomically, by writing a temporary file and renaming it.
//!
//! A process that is interrupted must not leave that file behind. On Linux it has no name until it
//! is complete, so it vanishes however the process ends. Whenever it does have a name, the signals
//! that would end the process wait until it is renamed or removed. No handler is installed, so the
//! program's own handlers, and the signals that it ignores, stay as they are.
//!
//! The command and the examples compile this same file as a module of their own.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

/// Gives `path` the contents that `write` produces. If that fails, the old contents stay.
pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    // A device or a pipe is written directly. Renaming a file over one would destroy it, and it has
    // no old contents to protect.
    if path.exists() && !path.is_file() {
        return write(&mut File::create(path)?);
    }
    // If the path is a symbolic link, replace the file that it points to and keep the link.
    let path = end_of_links(path)?;
    let folder = path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let fill = |file: &mut File| {
        if let Ok(old) = path.metadata() {
            file.set_permissions(old.permissions())?;
        }
        write(file)
    };

    #[cfg(target_os = "linux")]
    if let Some(mut file) = nameless::create(folder) {
        fill(&mut file)?;
        let _held = HeldSignals::new();
        let named = tempfile::Builder::new().make_in(folder, |name| nameless::link(&file, name))?;
        return named.persist(&path).map_err(|failure| failure.error);
    }

    #[cfg(unix)]
    let _held = HeldSignals::new();
    // We open the temporary file ourselves, so that it gets an ordinary file's permissions and its
    // random name stays out of error messages.
    let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
    fill(file.as_file_mut())?;
    file.persist(&path).map(drop).map_err(|failure| failure.error)
}

/// Follows symbolic links to a path that is not one. Unlike with `fs::canonicalize`, nothing need
/// exist there yet.
fn end_of_links(path: &Path) -> io::Result<PathBuf> {
    const MOST_LINKS: usize = 40;
    let mut path = path.to_owned();
    for _ in 0..=MOST_LINKS {
        let Ok(target) = fs::read_link(&path) else { return Ok(path) };
        path.pop();
        path.push(target);
    }
    Err(io::Error::other("too many levels of symbolic links"))
}

/// While this exists, the signals that end a process are not delivered to this thread.
#[cfg(unix)]
struct HeldSignals(Option<nix::sys::signal::SigSet>);

#[cfg(unix)]
impl HeldSignals {
    fn new() -> Self {
        use nix::sys::signal::{SigSet, SigmaskHow, Signal::*};
        let held = SigSet::from_iter([SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGXCPU, SIGXFSZ]);
        Self(held.thread_swap_mask(SigmaskHow::SIG_BLOCK).ok())
    }
}

#[cfg(unix)]
impl Drop for HeldSignals {
    fn drop(&mut self) {
        if let Some(former) = self.0 {
            // This fails only for a mask that is not valid.
            _ = former.thread_set_mask();
        }
    }
}

/// Files that are made without a name, and get one afterwards.
#[cfg(target_os = "linux")]
mod nameless {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::os::unix::fs::OpenOptionsExt;
    use std::path::{Path, PathBuf};

    use nix::fcntl::{AT_FDCWD, AtFlags, OFlag};

    /// `None` if the file system has no such files, or if `/proc` is not there to name one through.
    pub fn create(folder: &Path) -> Option<File> {
        let file = File::options().write(true).custom_flags(OFlag::O_TMPFILE.bits()).open(folder);
        file.ok().filter(|file| in_proc(file).exists())
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        let follow = AtFlags::AT_SYMLINK_FOLLOW;
        Ok(nix::unistd::linkat(AT_FDCWD, &in_proc(file), AT_FDCWD, name, follow)?)
    }

    fn in_proc(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }
}
