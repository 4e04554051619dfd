//! `probelf check`: prints the findings for the files of one link.

mod link;
mod report;

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, ensure};
use clap::builder::PossibleValuesParser;
use probelf::check::{Checker, Level, Rule};

use super::demangle::{demangled_within, with_names_replaced};
use super::escape::{Escaped, Quoted, shown};
use super::files::{self, Input};
use super::folders::{self, Kind};
use super::progress::Progress;

/// Find what a link refuses, loses or misplaces
#[derive(clap::Args)]
#[command(after_help = "\
The exit status is 1 if a finding is an error or the link fails, 2 for bad input, and otherwise 0.

Example:
  probelf check --demangle -- c++ main.o -L. -lfoo -o prog
  probelf check main.o libfoo.a
  probelf check --each --deny warnings --allow weak-counters build
  probelf check --explain _Z3foov main.o libfoo.a")]
pub struct Args {
    /// The objects and archives of one link in their order, folders of them, or a linked file
    #[arg(required_unless_present = "command", value_name = "PATH")]
    files: Vec<PathBuf>,
    /// A link command. It is run into a scratch file, and what the linker loads is checked
    #[arg(last = true, conflicts_with_all = ["files", "each"], value_name = "COMMAND")]
    command: Vec<OsString>,
    /// Check each object alone, as for a build folder that is not one link
    #[arg(long, conflicts_with = "explain")]
    each: bool,
    /// Show C++ and Rust names demangled
    #[arg(long)]
    demangle: bool,
    /// List every finding, even if there are many
    #[arg(long)]
    all: bool,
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
    let new = if args.each { Checker::each_alone } else { Checker::new };
    let mut checker = signature.map_or_else(new, Checker::explaining);
    set_levels(args, &mut checker)?;
    let failure = match args.command.is_empty() {
        true => add_paths(&mut checker, &args.files).map(|()| None)?,
        false => Some(link::check(&args.command, &mut checker)?).filter(|it| !it.success()),
    };
    let readable = |message: &str| match args.demangle {
        true => with_names_replaced(message, |it| Escaped(demangled_within(it)).to_string()),
        false => message.to_owned(),
    };
    let mut has_error = false;
    if let Some(signature) = signature {
        let missing = || format!("none of the objects has a group {}", Quoted(signature));
        let explanation = checker.explanation().with_context(missing)?.to_string();
        files::print(|out| write!(out, "{}", readable(&explanation)))?;
    } else {
        let mut findings = checker.finish();
        for finding in &mut findings {
            (finding.culprit, finding.problem) =
                (readable(&finding.culprit), readable(&finding.problem));
        }
        files::print(|out| match args.json {
            true => report::write_json(&findings, out),
            false => report::write_text(&findings, args.all, out),
        })?;
        has_error = findings.iter().any(|finding| finding.level == Level::Error);
    }
    if let Some(status) = failure {
        super::diagnose("error", format_args!("the link failed ({status})"));
    }
    Ok(if has_error || failure.is_some() { ExitCode::FAILURE } else { ExitCode::SUCCESS })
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

fn add_paths(checker: &mut Checker, paths: &[PathBuf]) -> anyhow::Result<()> {
    let mut files = Vec::new();
    for path in paths {
        match path.is_dir() {
            true => files.extend(files_to_examine(path)?),
            false => files.push((path.clone(), Kind::Binary)),
        }
    }
    let progress = Progress::counting("checking", files.len());
    for (path, kind) in files {
        if let Kind::PassedOver(what) = kind {
            checker.pass_over(&path, what);
        } else {
            let input = Input::open(&path)?;
            checker.add(&input.path, &input).with_context(|| input.to_string())?;
        }
        progress.advance();
    }
    Ok(())
}

fn files_to_examine(folder: &Path) -> anyhow::Result<Vec<(PathBuf, Kind)>> {
    let mut files = Vec::new();
    for path in folders::files_in(folder)? {
        let kind = folders::kind_of(&path)?;
        files.extend((kind != Kind::Other).then_some((path, kind)));
    }
    ensure!(!files.is_empty(), "{}: there is no object or archive to examine", shown(folder));
    Ok(files)
}
