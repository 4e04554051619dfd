//! `diff --bless`: rewrites a golden, or a folder of them, to equal the actual side.

use std::collections::HashMap;
use std::path::Path;

use anyhow::{bail, ensure};
use probelf::diff;
use probelf::groups::Dump;

use super::Args;
use super::sides::{self, GOLDEN_EXTENSION, Listing, Side};
use crate::cli::escape::shown;
use crate::cli::files::{self, Input, is_standard_stream};
use crate::cli::progress::Progress;
use crate::cli::{batch, diagnose};

pub fn run(args: &Args) -> anyhow::Result<()> {
    let expected = &*args.expected;
    // A folder's groups can go in one golden too. For a new one, its name tells which is meant.
    let names_file = expected.extension().is_some_and(|it| it == GOLDEN_EXTENSION);
    let wants_folder =
        expected.is_dir() || !(expected.exists() || names_file || is_standard_stream(expected));
    match Side::actual(&args.actual)? {
        Side::Folder(objects) if wants_folder => bless_folder(args, &objects),
        actual => {
            let is_special =
                is_standard_stream(expected) || expected.exists() && !expected.is_file();
            ensure!(!is_special, "--bless needs EXPECTED to be a regular file");
            if let Side::File(path) = actual {
                files::check_differ(path, expected)?;
            }
            let new = new_contents(args, expected, actual.read()?)?;
            new.map_or(Ok(()), |new| files::write(expected, |out| out.write_all(&new)))
        }
    }
}

/// Every golden is worked out before any is written, so that a refusal changes nothing.
fn bless_folder(args: &Args, objects: &Listing) -> anyhow::Result<()> {
    let folder = &*args.expected;
    let mut goldens =
        if folder.exists() { sides::goldens_in(folder, objects)? } else { Listing::new() };
    if args.ignore_hashes {
        rename_by_masked_names(&mut goldens, objects);
    }
    let (mut changes, mut served) = (Vec::new(), HashMap::new());
    let progress = Progress::counting("blessing", objects.len());
    for (name, object) in objects {
        let beside = || folder.join(name).with_added_extension(GOLDEN_EXTENSION);
        let golden = goldens.remove(name).unwrap_or_else(beside);
        files::check_differ(object, &golden)?;
        let new = new_contents(args, &golden, sides::read_file(object)?)?;
        // Links can make one file the golden of several objects, which is sound while they agree.
        if let Ok(real) = golden.canonicalize()
            && let Some((other, has_changed)) = served.insert(real, (object, new.is_some()))
            && (has_changed || new.is_some())
        {
            let (golden, other, object) = (shown(&golden), shown(other), shown(object));
            bail!("{golden}: it is the golden of both {other} and {object}; give each its own");
        }
        changes.extend(new.map(|new| (golden, new)));
        progress.advance();
    }
    drop(progress);
    batch::write(changes)?;
    // An object may be missing only because the build is not complete, so its golden stays.
    for stale in goldens.values() {
        diagnose(
            "warning",
            format_args!("{}: its object is gone; delete it if that is intended", shown(stale)),
        );
    }
    Ok(())
}

/// Gives an object without a golden one that has lost its object, if their names differ only in hashes.
fn rename_by_masked_names(goldens: &mut Listing, objects: &Listing) {
    let masked = |name: &Path| diff::file_without_hashes(name.as_os_str().as_encoded_bytes());
    let mut spare = HashMap::<_, Vec<_>>::new();
    for name in goldens.keys().rev().filter(|&name| !objects.contains_key(name)) {
        spare.entry(masked(name)).or_default().push(name.clone());
    }
    for name in objects.keys() {
        if !goldens.contains_key(name)
            && let Some(old) = spare.get_mut(&masked(name)).and_then(Vec::pop)
            && let Some(golden) = goldens.remove(&old)
        {
            goldens.insert(name.clone(), golden);
        }
    }
}

/// `None` if the golden needs no change. The groups that the filters leave out stay as it has them.
fn new_contents(args: &Args, golden: &Path, mut actual: Dump) -> anyhow::Result<Option<Vec<u8>>> {
    let old = golden.exists().then(|| Input::open(golden)).transpose()?;
    let old = old.as_deref().unwrap_or_default();
    if let Some(mut filter) = args.filter() {
        actual = actual.filtered(|signature| filter.selects(signature));
        if !old.trim_ascii().is_empty() {
            let rest = Dump::read(golden, old)?.filtered(|signature| !filter.selects(signature));
            actual.add_groups_of(&rest);
        }
    }
    Ok(diff::bless_with(golden, old, &actual, args.options())?)
}
