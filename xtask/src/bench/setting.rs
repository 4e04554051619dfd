//! What every suite works with.

use std::path::PathBuf;

use xshell::Shell;

pub struct Bench<'a> {
    /// Its directory is a scratch folder.
    pub shell: &'a Shell,
    /// The release build of the command.
    pub probelf: PathBuf,
}
