//! `probelf linker-script`: prints the script that merges suffixed probe sections.

use std::process::ExitCode;

use super::files;

/// Print the script with which lld and GNU ld merge suffixed probe sections
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  probelf linker-script > probes.ld
  cc -Wl,-T,probes.ld main.o foo.o")]
pub struct Args {}

pub fn run(_: &Args) -> anyhow::Result<ExitCode> {
    files::print(|out| out.write_all(probelf::check::LINKER_SCRIPT.as_bytes()))?;
    Ok(ExitCode::SUCCESS)
}
