//! Golden dumps: asserting that an object still gives one, and bringing one up to date.

use std::path::Path;
use std::{fs, io};

use super::error::{DumpError, DumpErrorKind};
use crate::read::diff::{Diff, Options};
use crate::read::groups::Dump;
use crate::util::escape::shown;
use crate::util::replace::replace;

/// Works out the new contents of the golden dump at `path`, so that it equals `actual`. `old` is
/// its present contents, and is empty if the file does not exist yet. Returns `None` if it needs no
/// change. This function does not write the file.
///
/// Text above and below the dump is kept, as are its FileCheck prefix and its kind of line break.
///
/// ```
/// use probelf::{Object, Target, diff::bless, groups::Dump};
///
/// let actual = Dump::of_binary("foo.o".as_ref(), &Object::new(Target::X86_64).to_bytes()?)?;
/// let old = b"# foo.o\nCOMDAT group section [3] `.group' [foo] contains 0 sections:\n";
/// let new = bless("foo.groups".as_ref(), old, &actual)?.unwrap();
/// assert_eq!(new, b"# foo.o\nThere are no section groups in this file.\n");
/// assert_eq!(bless("foo.groups".as_ref(), &new, &actual)?, None);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// If anything but the old dump would be lost, or if the new one would not equal `actual`. Also
/// if the dump must change and the file at `path` is read-only.
pub fn bless(path: &Path, old: &[u8], actual: &Dump) -> Result<Option<Vec<u8>>, DumpError> {
    let equals_actual = |text| {
        let is_equal = |dump: Dump| Diff::new(&dump, actual, Options::default()).is_empty();
        Dump::read(path, text).is_ok_and(|dump| dump.is_from_text && is_equal(dump))
    };
    if equals_actual(old) {
        return Ok(None);
    }
    let new = actual.written_over(path, old)?;
    // Renaming a new file over the old one would succeed whatever the old one's permissions.
    if path.metadata().is_ok_and(|it| it.permissions().readonly()) {
        let cause = "it is read-only; make it writable to bless it";
        return Err(DumpError::new(DumpErrorKind::NotBlessable, path, cause));
    }
    if !equals_actual(&new) {
        let cause = "the new dump would not read back the same: a name holds a line break, an \
                     archive holds no object, or the text around the dump would be read with it";
        return Err(DumpError::new(DumpErrorKind::NotBlessable, path, cause));
    }
    Ok(Some(new))
}

/// Asserts that `object`, an ELF file or archive, has the groups that the file `golden` gives.
///
/// With `PROBELF_BLESS=1` in the environment it writes the golden file instead, as by [`bless`].
/// It needs only the `golden` feature, unless the golden file is a spec.
///
/// ```
/// use probelf::diff::{Options, assert_groups};
/// use probelf::{Object, Target};
///
/// let object = Object::new(Target::X86_64).to_bytes()?;
/// assert_groups("golden/no-groups.groups", &object, Options::default().ignore_indices(true));
/// # Ok::<(), probelf::Error>(())
/// ```
///
/// # Panics
///
/// If the groups differ, with a message that lists the changes. Also if either side cannot be read.
#[track_caller]
pub fn assert_groups(golden: impl AsRef<Path>, object: &[u8], options: Options) {
    let golden = golden.as_ref();
    match compare_or_bless(golden, object, options) {
        Ok(changes) if changes.is_empty() => {}
        Ok(changes) => panic!(
            "{}: the object's groups differ\n{changes}If this is intended, {ADVICE}.",
            shown(golden)
        ),
        Err(error) => panic!("{error}"),
    }
}

const ADVICE: &str = "run the test with PROBELF_BLESS=1";

/// Returns the report of the changes, which is empty if there are none or they were blessed.
fn compare_or_bless(golden: &Path, object: &[u8], options: Options) -> Result<String, DumpError> {
    let is_blessing = std::env::var_os("PROBELF_BLESS").is_some_and(|value| value == "1");
    let name = Path::new("<object>");
    let actual =
        Dump::of_binary(name, object).map_err(|error| DumpError::in_binary(name, &error))?;
    let old = match fs::read(golden) {
        Ok(old) => old,
        Err(error) if error.kind() != io::ErrorKind::NotFound => {
            return Err(DumpError::io(golden, &error));
        }
        Err(_) if is_blessing => Vec::new(),
        Err(error) => {
            let cause = format_args!("{error}; to create it, {ADVICE}");
            return Err(DumpError::new(DumpErrorKind::Io, golden, cause));
        }
    };
    if !is_blessing {
        return Ok(Diff::new(&Dump::read(golden, &old)?, &actual, options).to_string());
    }
    if let Some(new) = bless(golden, &old, &actual)? {
        replace(golden, |out| out.write_all(&new))
            .map_err(|error| DumpError::io(golden, &error))?;
    }
    Ok(String::new())
}
