//! The separate file that has the symbols of a stripped program.

use std::path::{Path, PathBuf};

use bstr::ByteSlice;
use const_hex::encode as hex;

use crate::read::elf::File;
use crate::read::elf::image::Image;
use crate::read::{ReadError, ReadErrorKind};

/// Looks where debuggers look: under the build ID, and then for the name in `.gnu_debuglink`.
pub(super) fn find(path: &Path, data: &[u8]) -> Option<PathBuf> {
    const SYSTEM_FOLDER: &str = "/usr/lib/debug";
    let image = Image::parse(data).ok()?;
    let by_id = image.build_id.and_then(|id| id.split_at_checked(1)).map(|(first, rest)| {
        PathBuf::from(format!("{SYSTEM_FOLDER}/.build-id/{}/{}.debug", hex(first), hex(rest)))
    });
    let real = path.canonicalize().ok()?;
    let folder = real.parent()?;
    let system = Path::new(SYSTEM_FOLDER).join(folder.strip_prefix("/").unwrap_or(folder));
    let folders = [folder.to_owned(), folder.join(".debug"), system];
    let by_link = image
        .debug_link
        .into_iter()
        .flat_map(|name| folders.each_ref().map(|folder| folder.join(name.to_path_lossy())));
    by_id.into_iter().chain(by_link).find(|candidate| candidate.is_file() && *candidate != real)
}

/// Refuses the debug file of another build, whose addresses would all be wrong.
pub(super) fn check(program: &Image, debug: &[u8]) -> Result<(), ReadError> {
    let read = File::parse(debug).and_then(|_| Image::parse(debug));
    let debug = read.map_err(|error| error.at("its debug file"))?;
    let [ours, theirs] = [program, &debug].map(|image| {
        (image.build_id, Vec::from_iter(image.code.iter().map(|it| it.addresses.clone())))
    });
    if ours != theirs {
        return Err(ReadError::new(
            ReadErrorKind::Unsupported,
            "its debug file is of another build",
        ));
    }
    Ok(())
}
