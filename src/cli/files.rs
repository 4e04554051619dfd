//! The files that commands read and write.

use std::fmt;
use std::fs::File;
use std::io::{self, Read, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use memmap2::Mmap;
use same_file::Handle;

use super::escape::shown;
use super::replace::{folder_of, is_special, replace};

pub fn is_standard_stream(path: &Path) -> bool {
    path.as_os_str() == "-"
}

/// Only a regular file is looked at, since opening a pipe could block.
fn is_same_file(path: &Path, other: Option<&Handle>) -> bool {
    other.is_some() && path.is_file() && Handle::from_path(path).ok().as_ref() == other
}

/// `None` for a pipe or device, which opening again could block.
fn identity(path: &Path) -> Option<Handle> {
    match is_standard_stream(path) {
        true => Handle::stdin().ok(),
        false => path.is_file().then(|| Handle::from_path(path).ok()).flatten(),
    }
}

fn refuse_same(
    name: impl fmt::Display,
    input: Option<&Handle>,
    output: &Path,
) -> anyhow::Result<()> {
    ensure!(!is_same_file(output, input), "{name}: the output would overwrite the input");
    Ok(())
}

/// Refuses to write over an input that is not open yet.
pub fn check_differ(input: &Path, output: &Path) -> anyhow::Result<()> {
    refuse_same(shown(input), identity(input).as_ref(), output)
}

/// Fails as [`write`] would for want of a folder or of permission, but changes nothing.
pub fn check_writable(path: &Path) -> anyhow::Result<()> {
    let trial = if path.is_dir() {
        Err(io::ErrorKind::IsADirectory.into())
    } else if is_standard_stream(path) || is_special(path) {
        Ok(())
    } else {
        tempfile::tempfile_in(folder_of(path)).map(drop)
    };
    trial.with_context(|| format!("cannot write {}", shown(path)))
}

/// A file or stdin that is read piece by piece, so that it may be of any size.
pub struct Stream {
    /// For messages.
    pub name: String,
    /// `None` for a pipe or device.
    pub size: Option<u64>,
    pub file: File,
}

impl Stream {
    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let (name, file) = match is_standard_stream(path) {
            true => ("<stdin>".to_owned(), Handle::stdin().and_then(|it| it.as_file().try_clone())),
            false => (shown(path).to_string(), File::open(path)),
        };
        let file = file.with_context(|| format!("cannot read {name}"))?;
        let size = file.metadata().ok().filter(|it| it.is_file()).map(|it| it.len());
        Ok(Self { name, size, file })
    }
}

pub type Bytes = Box<dyn Deref<Target = [u8]>>;

/// The bytes of a file, which does not stay open. `-` is a name like any other.
pub fn mapped(path: &Path) -> anyhow::Result<Bytes> {
    File::open(path).and_then(Input::map).with_context(|| format!("cannot read {}", shown(path)))
}

/// The bytes of a file or of stdin. It displays as its name.
pub struct Input {
    /// `<stdin>` for `-`.
    pub path: PathBuf,
    bytes: Bytes,
    identity: Option<Handle>,
}

impl Input {
    /// Past this, a pipe or device is taken to be endless. A regular file may be any size.
    const STREAM_LIMIT: u64 = 256 << 20;

    pub fn open(path: &Path) -> anyhow::Result<Self> {
        let identity = identity(path);
        let (path, bytes) = match is_standard_stream(path) {
            true => (Path::new("<stdin>"), Self::drain(io::stdin())),
            false => (path, File::open(path).and_then(Self::map)),
        };
        let bytes = bytes.with_context(|| format!("cannot read {}", shown(path)))?;
        Ok(Self { path: path.to_owned(), bytes, identity })
    }

    #[allow(unsafe_code, reason = "there is no safe way to map a file")]
    fn map(file: File) -> io::Result<Bytes> {
        if !file.metadata()?.is_file() {
            return Self::drain(file);
        }
        // SAFETY: as for any linker, the file must not change while the command runs. Our own
        // outputs replace a file by renaming, which leaves the mapped one as it was.
        Ok(Box::new(unsafe { Mmap::map(&file)? }))
    }

    fn drain(stream: impl Read) -> io::Result<Bytes> {
        let mut bytes = Vec::new();
        if stream.take(Self::STREAM_LIMIT).read_to_end(&mut bytes)? as u64 == Self::STREAM_LIMIT {
            let limit = Self::STREAM_LIMIT >> 20;
            return Err(io::Error::other(format!(
                "a stream must be under {limit} MiB; use a file"
            )));
        }
        Ok(Box::new(bytes))
    }

    /// Refuses to write over this input, under whatever name.
    pub fn check_is_not(&self, output: &Path) -> anyhow::Result<()> {
        refuse_same(self, self.identity.as_ref(), output)
    }
}

impl Deref for Input {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        shown(&self.path).fmt(f)
    }
}

/// Writes to stdout.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> anyhow::Result<()> {
    let mut out = io::BufWriter::with_capacity(1 << 16, io::stdout().lock());
    unless_closed(write(&mut out).and_then(|()| out.flush())).context("cannot write to stdout")
}

/// A reader that stops early, such as `head`, is no error.
fn unless_closed(result: io::Result<()>) -> io::Result<()> {
    result.or_else(
        |error| if error.kind() == io::ErrorKind::BrokenPipe { Ok(()) } else { Err(error) },
    )
}

/// Writes to `path`, which keeps its old contents unless all of the new ones are written.
pub fn write(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
) -> anyhow::Result<()> {
    // `/dev/stdout` can lead to a file that the shell has opened, perhaps to append to.
    if is_standard_stream(path) || is_same_file(path, Handle::stdout().ok().as_ref()) {
        return print(write);
    }
    unless_closed(replace(path, write)).with_context(|| format!("cannot write {}", shown(path)))
}
