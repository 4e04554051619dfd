//! Prints findings, as text or as JSON.

use std::io::{self, Write};

use anstyle::AnsiColor::{Red, Yellow};
use anstyle::Style;
use probelf::check::{Finding, Level};

use crate::cli::colour;
use crate::cli::summary::{self, Kind};

pub fn write_json(findings: &[Finding], out: &mut dyn Write) -> io::Result<()> {
    #[derive(serde::Serialize)]
    struct Report<'a> {
        findings: &'a [Finding],
    }
    serde_json::to_writer(&mut *out, &Report { findings })?;
    writeln!(out)
}

/// Prints a line for each finding, and each rule's fix once, after the last of its findings. A long
/// report is shortened, unless `wants_all`.
pub fn write_text(findings: &[Finding], wants_all: bool, out: &mut dyn Write) -> io::Result<()> {
    let [error, warning] = colour::styles([Red, Yellow]);
    let style = |finding: &Finding| if finding.level == Level::Error { error } else { warning };
    let lines = || {
        findings.chunk_by(|a, b| a.rule == b.rule).flat_map(|alike| {
            alike.iter().map(|finding| line(finding, style(finding))).chain([fix(&alike[0])])
        })
    };
    if wants_all || !summary::is_long(lines()) {
        return lines().try_for_each(|line| writeln!(out, "{line}"));
    }
    let kind = |alike: &[Finding]| Kind {
        title: format!("{}[{}]", alike[0].level, alike[0].rule),
        style: style(&alike[0]),
        count: alike.len(),
        examples: alike.iter().take(summary::EXAMPLES).map(|it| line(it, style(it))).collect(),
        advice: Some(fix(&alike[0])),
    };
    let kinds = findings.chunk_by(|a, b| (a.level, a.rule) == (b.level, b.rule)).map(kind);
    let [errors, warnings] = [Level::Error, Level::Warning].map(|level| {
        let count = findings.iter().filter(|finding| finding.level == level).count();
        format!("{count} {level}{}", if count == 1 { "" } else { "s" })
    });
    summary::write(&format!("{errors} and {warnings}"), &Vec::from_iter(kinds), out)
}

fn line(finding @ Finding { file, level, rule, .. }: &Finding, style: Style) -> String {
    format!("{file}: {style}{level}[{rule}]{style:#}: {}", finding.message())
}

fn fix(finding: &Finding) -> String {
    format!("  fix: {}", finding.rule.fix())
}
