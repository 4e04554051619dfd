//! The `probelf` command.

mod cli;
mod replace;

fn main() -> std::process::ExitCode {
    cli::main()
}
