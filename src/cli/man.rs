//! `probelf man`: the text of `--help` as man pages.

use std::path::PathBuf;
use std::process::ExitCode;

use clap::CommandFactory;
use clap_mangen::Man;

use super::{Command, batch};

/// Write the man pages: probelf.1, and one for each command
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probelf man ~/.local/share/man/man1")]
pub struct Args {
    /// Where to put them; it is made if need be
    folder: PathBuf,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut probelf = Command::command().disable_help_subcommand(true);
    // This gives each command its full name, such as `probelf-emit`.
    probelf.build();

    let mut pages = Vec::new();
    for command in probelf.get_subcommands().chain([&probelf]) {
        let page = Man::new(command.clone()).source(concat!("probelf ", env!("CARGO_PKG_VERSION")));
        let mut text = Vec::new();
        page.render(&mut text)?;
        pages.push((args.folder.join(page.get_filename()), text));
    }
    batch::write(pages)?;
    Ok(ExitCode::SUCCESS)
}
