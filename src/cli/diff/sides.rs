//! The two sides of a comparison, each a file or a folder.
//!
//! The files of two folders are matched by their paths within them. The golden of `sub/foo.o` is
//! `sub/foo.o.groups`, or else `sub/foo.groups` if no other file has a claim to that.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{bail, ensure};
use probelf::groups::Dump;

use crate::cli::escape::shown;
use crate::cli::files::Input;
use crate::cli::folders::{self, Kind};
use crate::cli::progress::Progress;
use crate::cli::{diagnose, memory};

pub const GOLDEN_EXTENSION: &str = "groups";

/// Files, by the name that matches them with those of the other side.
pub type Listing = BTreeMap<PathBuf, PathBuf>;

pub enum Side<'a> {
    File(&'a Path),
    Folder(Listing),
}

impl<'a> Side<'a> {
    /// Where a folder has both goldens and objects, the expected side takes the goldens and the
    /// actual side the objects.
    pub fn pair(expected: &'a Path, actual: &'a Path) -> anyhow::Result<[Self; 2]> {
        let is_folder = [expected, actual].map(Path::is_dir);
        ensure!(
            is_folder != [true, false],
            "{}: a folder needs a folder to compare with",
            shown(expected)
        );
        let actual = Self::actual(actual)?;
        let expected = match &actual {
            Self::Folder(objects) if expected.is_dir() => {
                let goldens = goldens_in(expected, objects)?;
                Self::folder(
                    expected,
                    if goldens.is_empty() { binaries_in(expected)? } else { goldens },
                )?
            }
            _ => Self::File(expected),
        };
        Ok([expected, actual])
    }

    pub fn actual(path: &'a Path) -> anyhow::Result<Self> {
        if !path.is_dir() {
            return Ok(Self::File(path));
        }
        let binaries = binaries_in(path)?;
        Self::folder(
            path,
            if binaries.is_empty() { goldens_in(path, &binaries)? } else { binaries },
        )
    }

    fn folder(path: &Path, files: Listing) -> anyhow::Result<Self> {
        let kinds = format_args!("object, archive or `.{GOLDEN_EXTENSION}` file");
        ensure!(!files.is_empty(), "{}: there is no {kinds} in this folder", shown(path));
        Ok(Self::Folder(files))
    }

    pub fn read(&self) -> anyhow::Result<Dump> {
        match self {
            Self::File(path) => read_file(path),
            Self::Folder(files) => {
                let progress = Progress::counting("reading", files.len());
                let dumps =
                    files.values().map(|path| read_file(path)).inspect(|_| progress.advance());
                let dumps = dumps.collect::<anyhow::Result<Vec<_>>>()?;
                // Forward slashes let one golden serve on every host.
                let spell = |name: &PathBuf| {
                    Vec::from_iter(name.iter().map(|it| it.as_encoded_bytes())).join(&b'/')
                };
                let names: Vec<_> = files.keys().map(spell).collect();
                Ok(Dump::join(names.iter().map(Vec::as_slice).zip(&dumps)))
            }
        }
    }
}

pub fn read_file(path: &Path) -> anyhow::Result<Dump> {
    let input = Input::open(path)?;
    memory::blame(&input);
    Ok(Dump::read(&input.path, &input)?)
}

fn name_within(folder: &Path, path: &Path) -> PathBuf {
    path.strip_prefix(folder).unwrap_or(path).to_owned()
}

fn binaries_in(folder: &Path) -> anyhow::Result<Listing> {
    let mut listing = Listing::new();
    for path in folders::files_in(folder)? {
        match folders::kind_of(&path)? {
            Kind::Binary => drop(listing.insert(name_within(folder, &path), path)),
            Kind::PassedOver(what) => {
                diagnose(
                    "warning",
                    format_args!("{}: not compared, as it is {what}", shown(&path)),
                );
            }
            Kind::Other => {}
        }
    }
    Ok(listing)
}

/// The goldens in a folder, each under the name of the one of `objects` that it is for.
pub fn goldens_in(folder: &Path, objects: &Listing) -> anyhow::Result<Listing> {
    let is_golden = |path: &PathBuf| {
        path.extension().is_some_and(|it| it == GOLDEN_EXTENSION) && path.is_file()
    };
    let named = |path: PathBuf| (name_within(folder, &path).with_extension(""), path);
    let mut goldens: Listing =
        folders::files_in(folder)?.into_iter().filter(is_golden).map(named).collect();
    // Each golden that is named after a stem, and the object that has taken it.
    let mut taken = BTreeMap::new();
    for object in objects.keys().filter(|&object| !goldens.contains_key(object)) {
        let stem = object.with_extension("");
        let Some(golden) = goldens.get(&stem) else { continue };
        let namesake = objects.get_key_value(&stem).map(|entry| entry.0);
        // `foo.o.groups` is plainly not for `foo.o.orig`, but `foo.groups` may well be for `foo.o`.
        if namesake.is_some()
            && stem.extension().is_some_and(|it| it == "o" || it == "a" || it == "so")
        {
            continue;
        } else if let Some(rival) = taken.insert(stem, object).or(namesake) {
            let (golden, rival, object) = (shown(golden), shown(rival), shown(object));
            bail!(
                "{golden}: it could be the golden of {rival} or of {object}; \
                 add the extension of its file to its name, or delete it and bless again"
            );
        }
    }
    for (stem, object) in taken {
        let golden = goldens.remove(&stem);
        goldens.extend(golden.map(|golden| (object.clone(), golden)));
    }
    Ok(goldens)
}
