//! What every suite works with.

use std::path::{Path, PathBuf};

use xshell::Shell;

pub struct Bench<'a> {
    /// Its directory is a scratch folder.
    pub shell: &'a Shell,
    /// The release build of the command.
    pub probelf: PathBuf,
    /// A folder of programs to compile. The optimizer's suite takes them in place of our own.
    pub programs: Option<&'a Path>,
    /// Whether the optimizer's first table is enough.
    pub is_brief: bool,
}
