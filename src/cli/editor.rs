//! `probelf schema` and `probelf completions`: files that let editors complete specs, and shells
//! complete commands.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Command, files};

/// Print the JSON Schema of spec files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probelf schema > probelf.schema.json")]
pub struct SchemaArgs {}

pub fn schema() -> anyhow::Result<ExitCode> {
    files::print(|out| out.write_all(probelf::spec::json_schema().as_bytes()))?;
    Ok(ExitCode::SUCCESS)
}

/// Print a shell's completion script
#[derive(clap::Args)]
#[command(after_help = "Example:\n  probelf completions bash > probelf.bash")]
pub struct CompletionsArgs {
    /// The shell
    shell: Shell,
}

pub fn completions(args: &CompletionsArgs) -> anyhow::Result<ExitCode> {
    // The generator panics if a write fails, so it writes to memory and not straight to stdout.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Command::command(), "probelf", &mut script);
    files::print(|out| out.write_all(&script))?;
    Ok(ExitCode::SUCCESS)
}
