//! `probelf check`: prints the findings for the files of one link.

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anstyle::AnsiColor::{Red, Yellow};
use anyhow::Context;
use probelf::check::{Checker, Finding, Level};

use super::colour;
use super::files::{self, Input};

/// Report layouts that lose or misplace probes at link time
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 1 if a finding is an error, 2 for bad input, and otherwise 0.

Example:
  probelf check main.o libfoo.a")]
pub struct Args {
    /// The objects and archives of one link, or a linked file
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let mut checker = Checker::new();
    for path in &args.files {
        let input = Input::open(path)?;
        checker.add(&input.path, &input).with_context(|| input.to_string())?;
    }
    let findings = checker.finish();
    files::print(
        |out| if args.json { write_json(&findings, out) } else { write_text(&findings, out) },
    )?;
    let has_error = findings.iter().any(|finding| finding.rule.level() == Level::Error);
    Ok(if has_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// Prints a line for each finding, and each rule's fix once, after the last of its findings.
fn write_text(findings: &[Finding], out: &mut dyn Write) -> io::Result<()> {
    let [error, warning] = colour::styles([Red, Yellow]);
    for alike in findings.chunk_by(|a, b| a.rule == b.rule) {
        let rule = alike[0].rule;
        let style = if rule.level() == Level::Error { error } else { warning };
        for Finding { file, culprit, problem, .. } in alike {
            writeln!(out, "{file}: {style}{}[{rule}]{style:#}: {culprit} {problem}", rule.level())?;
        }
        writeln!(out, "  fix: {}", rule.fix())?;
    }
    Ok(())
}

fn write_json(findings: &[Finding], out: &mut dyn Write) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Report<'a> {
        findings: &'a [Finding],
    }
    serde_json::to_writer(&mut *out, &Report { findings })?;
    writeln!(out)
}
