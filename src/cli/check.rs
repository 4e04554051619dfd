//! `probelf check`: prints the findings for the files of one link.

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anstyle::AnsiColor::{Red, Yellow};
use anyhow::{Context, ensure};
use clap::builder::PossibleValuesParser;
use probelf::check::{Checker, Finding, Level, Rule};

use super::colour;
use super::escape::{Quoted, shown};
use super::files::{self, Input};
use super::folders::{self, Kind};

/// Predict what a link will refuse, lose or misplace
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 1 if a finding is an error, 2 for bad input, and otherwise 0.

Example:
  probelf check main.o libfoo.a
  probelf check --deny warnings --allow weak-counters build
  probelf check --explain _Z3foov main.o libfoo.a")]
pub struct Args {
    /// The objects and archives of one link in their order, folders of them, or a linked file
    #[arg(required = true, value_name = "PATH")]
    files: Vec<PathBuf>,
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
    /// Make the findings of this name errors; `warnings` stands for all
    #[arg(long, value_name = "NAME", value_parser = names(), hide_possible_values = true)]
    deny: Vec<String>,
    /// Leave out the findings of this name; `warnings` stands for all warnings
    #[arg(long, value_name = "NAME", value_parser = names(), hide_possible_values = true)]
    allow: Vec<String>,
    /// Instead of the findings, show each copy of this group, which wins, and how they differ
    #[arg(long, value_name = "SIGNATURE", conflicts_with_all = ["json", "deny", "allow"])]
    explain: Option<OsString>,
}

const WARNINGS: &str = "warnings";

fn names() -> PossibleValuesParser {
    PossibleValuesParser::new(Rule::ALL.iter().map(|rule| rule.name()).chain([WARNINGS]))
}

pub fn run(args: &Args) -> anyhow::Result<ExitCode> {
    let signature = args.explain.as_deref().map(|it| it.as_encoded_bytes());
    let mut checker = signature.map_or_else(Checker::new, Checker::explaining);
    set_levels(args, &mut checker)?;
    for path in &args.files {
        match path.is_dir() {
            true => add_folder(&mut checker, path)?,
            false => add_file(&mut checker, path)?,
        }
    }
    if let Some(signature) = signature {
        let missing = || format!("none of the objects has a group {}", Quoted(signature));
        let explanation = checker.explanation().with_context(missing)?;
        files::print(|out| write!(out, "{explanation}"))?;
        return Ok(ExitCode::SUCCESS);
    }
    let findings = checker.finish();
    files::print(
        |out| if args.json { write_json(&findings, out) } else { write_text(&findings, out) },
    )?;
    let has_error = findings.iter().any(|finding| finding.level == Level::Error);
    Ok(if has_error { ExitCode::FAILURE } else { ExitCode::SUCCESS })
}

/// A rule's own name outranks `warnings`, wherever each stands on the command line.
fn set_levels(args: &Args, checker: &mut Checker) -> anyhow::Result<()> {
    if let Some(name) = args.deny.iter().find(|name| args.allow.contains(name)) {
        anyhow::bail!("`{name}` is both denied and allowed");
    }
    let has = |names: &[String], name: &str| names.iter().any(|it| it == name);
    for &rule in Rule::ALL {
        let is_denied = has(&args.deny, rule.name());
        let is_warning = rule.level() == Level::Warning;
        if has(&args.allow, rule.name()) || (has(&args.allow, WARNINGS) && is_warning && !is_denied)
        {
            checker.allow(rule);
        } else if is_denied || has(&args.deny, WARNINGS) {
            checker.deny(rule);
        }
    }
    Ok(())
}

fn add_file(checker: &mut Checker, path: &Path) -> anyhow::Result<()> {
    let input = Input::open(path)?;
    checker.add(&input.path, &input).with_context(|| input.to_string())
}

fn add_folder(checker: &mut Checker, folder: &Path) -> anyhow::Result<()> {
    let mut is_empty = true;
    for path in folders::files_in(folder)? {
        match folders::kind_of(&path)? {
            Kind::Binary => add_file(checker, &path)?,
            Kind::PassedOver(what) => checker.pass_over(&path, what),
            Kind::Other => continue,
        }
        is_empty = false;
    }
    ensure!(!is_empty, "{}: there is no object or archive to examine", shown(folder));
    Ok(())
}

/// Prints a line for each finding, and each rule's fix once, after the last of its findings.
fn write_text(findings: &[Finding], out: &mut dyn Write) -> io::Result<()> {
    let [error, warning] = colour::styles([Red, Yellow]);
    for alike in findings.chunk_by(|a, b| a.rule == b.rule) {
        for finding @ Finding { file, level, rule, .. } in alike {
            let style = if *level == Level::Error { error } else { warning };
            writeln!(out, "{file}: {style}{level}[{rule}]{style:#}: {}", finding.message())?;
        }
        writeln!(out, "  fix: {}", alike[0].rule.fix())?;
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
