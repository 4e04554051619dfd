//! Replaces files atomically, by writing temporary files and renaming them.
//!
//! A process that is interrupted must not leave such a file behind. On Linux it has no name until it
//! is needed, so it vanishes however the process ends. Whenever one does have a name, the signals
//! that would end the process wait until it is renamed or removed. No handler is installed, so the
//! program's own handlers, and the signals that it ignores, stay as they are.
//!
//! The command and the examples compile this same file as a module of their own.

use std::collections::HashSet;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

/// Gives `path` the contents that `write` produces. If that fails, the old contents stay.
pub(crate) fn replace(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> io::Result<()> {
    let mut batch = Batch::default();
    batch.add(path, write)?;
    batch.commit().map_err(|(_, error)| error)
}

/// Files that are replaced together or not at all. Dropping it leaves everything as it was.
#[derive(Default)]
pub(crate) struct Batch {
    /// Each destination, with its new contents.
    named: Vec<(PathBuf, TempPath)>,
    #[cfg(target_os = "linux")]
    nameless: Vec<(PathBuf, File)>,
    /// The folders that were made, outermost first.
    folders: Vec<PathBuf>,
    /// This is the last field, so that signals wait until the others have cleaned up.
    #[cfg(unix)]
    held: Option<HeldSignals>,
}

impl Batch {
    /// Makes `folder` and those above it, unless they exist.
    #[allow(dead_code, reason = "only the command writes folders")]
    pub fn make_folder(&mut self, folder: &Path) -> io::Result<()> {
        let named = folder.ancestors().filter(|it| !it.as_os_str().is_empty());
        let missing = Vec::from_iter(named.take_while(|it| !it.is_dir()));
        for folder in missing.into_iter().rev() {
            self.hold_signals();
            match fs::create_dir(folder) {
                Ok(()) => self.folders.push(folder.to_owned()),
                Err(_) if folder.is_dir() => {}
                Err(error) => return Err(error),
            }
        }
        Ok(())
    }

    /// Writes the contents that `path` will get.
    pub fn add(
        &mut self,
        path: &Path,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> io::Result<()> {
        // A device or a pipe is written directly. Renaming a file over one would destroy it, and it
        // has no old contents to protect.
        if path.exists() && !path.is_file() {
            return write(&mut File::create(path)?);
        }
        // If the path is a symbolic link, replace the file that it points to and keep the link.
        let path = end_of_links(path)?;
        let fill = |file: &mut File| {
            if let Ok(old) = path.metadata() {
                file.set_permissions(old.permissions())?;
            }
            write(file)
        };

        #[cfg(target_os = "linux")]
        if let Some(mut file) = nameless::create(folder_of(&path)) {
            fill(&mut file)?;
            self.nameless.push((path, file));
            // A file without a name must stay open, and a process can have only so many.
            const MOST_OPEN: usize = 8;
            return if self.nameless.len() < MOST_OPEN { Ok(()) } else { self.name_all() };
        }

        self.hold_signals();
        // We open the temporary file ourselves, so that it gets an ordinary file's permissions and
        // its random name stays out of error messages.
        let mut file =
            tempfile::Builder::new().make_in(folder_of(&path), |it| File::create_new(it))?;
        fill(file.as_file_mut())?;
        self.named.push((path, file.into_temp_path()));
        Ok(())
    }

    /// Puts every file in its place. If one cannot be, the others get their old contents back, and
    /// the error comes with its path.
    pub fn commit(mut self) -> Result<(), (PathBuf, io::Error)> {
        self.hold_signals();
        #[cfg(target_os = "linux")]
        self.name_all().map_err(|error| (self.nameless[0].0.clone(), error))?;
        let (mut replaced, mut real_paths) = (Vec::new(), HashSet::new());
        let mut files = std::mem::take(&mut self.named).into_iter();
        while let Some((path, new)) = files.next() {
            let is_last = files.len() == 0;
            let place = || {
                // Links, or a file system that ignores case, can give one file several names.
                if fs::canonicalize(&path).is_ok_and(|real| real_paths.contains(&real)) {
                    return Err(io::Error::other("another output is the same file"));
                }
                if !is_last {
                    replaced
                        .push((path.clone(), path.exists().then(|| set_aside(&path)).transpose()?));
                }
                new.persist(&path).map_err(|failure| failure.error)
            };
            if let Err(error) = place() {
                replaced.into_iter().for_each(|(path, old)| put_back(&path, old));
                return Err((path, error));
            }
            real_paths.extend(fs::canonicalize(&path));
        }
        self.folders.clear();
        Ok(())
    }

    #[cfg(target_os = "linux")]
    fn name_all(&mut self) -> io::Result<()> {
        self.hold_signals();
        while let Some((path, file)) = self.nameless.first() {
            let link = |name: &Path| nameless::link(file, name);
            let named = tempfile::Builder::new().make_in(folder_of(path), link)?;
            self.named.push((self.nameless.remove(0).0, named.into_temp_path()));
        }
        Ok(())
    }

    fn hold_signals(&mut self) {
        #[cfg(unix)]
        self.held.get_or_insert_with(HeldSignals::new);
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.named.clear();
        self.folders.iter().rev().for_each(|folder| _ = fs::remove_dir(folder));
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Gives a file a temporary name, under which it is deleted unless it is put back.
fn set_aside(path: &Path) -> io::Result<TempPath> {
    let moved = tempfile::Builder::new().make_in(folder_of(path), |name| fs::rename(path, name));
    Ok(moved?.into_temp_path())
}

/// Undoes the replacing of `path`. If even that fails, the old contents are at least not deleted.
fn put_back(path: &Path, old: Option<TempPath>) {
    match old {
        Some(old) => _ = old.persist(path).map_err(|failure| failure.path.keep()),
        None => _ = fs::remove_file(path),
    }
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
