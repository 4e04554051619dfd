//! Golden dumps: asserting that an object still gives one, and bringing one up to date.

use std::path::Path;
use std::{fs, io};

use super::error::{DumpError, DumpErrorKind};
use super::rewrite::Old;
use super::sorted::Holds;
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
    bless_with(path, old, actual, Options::default())
}

/// Like [`bless`], but `options` can ask for the sorted form, with attributes and masked hashes. A
/// golden that is in that form keeps it, and whatever it holds.
///
/// ```
/// use probelf::diff::{Options, bless_with};
/// use probelf::{Function, Object, Target, groups::Dump};
///
/// let mut object = Object::new(Target::X86_64);
/// let mut foo = Function::new(object.symbol("foo")?);
/// object.add_function(foo.comdat().code(&[0xc3]))?;
/// let actual = Dump::of_binary("foo.o".as_ref(), &object.to_bytes()?)?;
/// let new = bless_with("foo.groups".as_ref(), b"", &actual, Options::default().sorted(true))?;
/// assert_eq!(new.unwrap(), b"probelf-groups 1\n\ncomdat foo\n  section .text.foo\n\nend\n");
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
///
/// As for [`bless`], and if the golden is to hold attributes that `actual` lacks.
pub fn bless_with(
    path: &Path,
    old: &[u8],
    actual: &Dump,
    options: Options,
) -> Result<Option<Vec<u8>>, DumpError> {
    let golden = Old::read(path, old)?;
    let held = golden.sorted.as_ref().map(|parsed| parsed.holds);
    let holds = sorted_form(held, actual, options);
    let attributes = holds.is_some_and(|holds| holds.attributes);
    if attributes && !actual.has_attributes() {
        let cause = "it is to hold attributes, but some of its groups would come from a dump without \
                     them; bless it from objects, and without filters";
        return Err(DumpError::new(DumpErrorKind::NotBlessable, path, cause));
    }
    let equals_actual = |text| {
        let options = Options::default().attributes(attributes);
        let is_equal = |dump: Dump| Diff::new(&dump, actual, options).is_empty();
        Dump::read(path, text)
            .is_ok_and(|dump| (dump.is_from_text || holds.is_some()) && is_equal(dump))
    };
    if held == holds && equals_actual(old) {
        return Ok(None);
    }
    let mut new = Vec::new();
    match holds {
        Some(holds) => new = actual.sorted(holds).into_bytes(),
        None => actual.write(&mut new).map_err(|error| DumpError::io(path, &error))?,
    }
    let new = golden.replaced_by(&new)?;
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

/// What the new golden is to hold if it is in the sorted form. `held` is the same for the old one.
fn sorted_form(held: Option<Holds>, actual: &Dump, options: Options) -> Option<Holds> {
    // readelf's form needs indices, and has no place for a file's folder.
    let needs_it = actual.files.iter().any(|file| file.lacks_indices || file.is_title_exact);
    let old = held.or((options.sorted || options.attributes || needs_it).then(Holds::default))?;
    Some(Holds {
        attributes: old.attributes || options.attributes,
        masks: old.masks || options.ignore_hashes || actual.is_masked,
    })
}

/// Asserts that `object`, an ELF file or archive, has the groups that the file `golden` gives.
///
/// With `PROBELF_BLESS=1` in the environment it writes the golden file instead, as by [`bless_with`].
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
        let expected = Dump::read(golden, &old)?;
        if options.attributes && !expected.has_attributes() {
            let cause = format_args!("it holds no attributes; to add them, {ADVICE}");
            return Err(DumpError::new(DumpErrorKind::MalformedText, golden, cause));
        }
        return Ok(Diff::new(&expected, &actual, options).to_string());
    }
    if let Some(new) = bless_with(golden, &old, &actual, options)? {
        replace(golden, |out| out.write_all(&new))
            .map_err(|error| DumpError::io(golden, &error))?;
    }
    Ok(String::new())
}
