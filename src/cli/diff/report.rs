//! Prints a comparison, as text or as JSON.

use std::io::{self, Write};

use anstyle::AnsiColor::{Green, Red, Yellow};
use probelf::diff::{ChangeKind, Diff};
use serde::Serializer;
use serde_json::Value;

use super::{Args, kinds};
use crate::cli::demangle::demangled_within;
use crate::cli::escape::Escaped;
use crate::cli::{colour, summary};

pub fn write(diff: &Diff, args: &Args, out: &mut dyn Write) -> io::Result<()> {
    if args.json {
        return write_json(diff, args.demangle, out);
    }
    let [missing, added, changed] = colour::styles([Red, Green, Yellow]);
    let shown = |line: &str| {
        let style = match line.as_bytes() {
            [b'-', ..] => missing,
            [b'+', ..] => added,
            _ => changed,
        };
        match args.demangle {
            true => format!("{style}{}{style:#}", Escaped(demangled_within(line))),
            false => format!("{style}{line}{style:#}"),
        }
    };
    if args.all {
        return diff.changes().try_for_each(|it| writeln!(out, "{}", shown(&it.to_string())));
    }
    // The ordinary report has a line for each change but those of indices.
    let others = diff.changes().filter(|it| !matches!(it.kind, ChangeKind::IndexChanged { .. }));
    if !summary::is_long(others.map(|it| shown(&it.to_string()))) {
        return diff.to_string().lines().try_for_each(|line| writeln!(out, "{}", shown(line)));
    }
    let kinds = kinds::of(diff, |change| shown(&change.to_string()));
    let total: usize = kinds.iter().map(|kind| kind.count).sum();
    summary::write(&format!("{total} changes"), &kinds, out)
}

fn write_json(diff: &Diff, demangle: bool, out: &mut dyn Write) -> io::Result<()> {
    write!(out, r#"{{"equal":{},"changes":"#, diff.is_empty())?;
    let mut serializer = serde_json::Serializer::new(&mut *out);
    if demangle {
        let mut changes = serde_json::to_value(Vec::from_iter(diff.changes()))?;
        demangle_names(&mut changes);
        serde::Serialize::serialize(&changes, &mut serializer)?;
    } else {
        serializer.collect_seq(diff.changes())?;
    }
    writeln!(out, "}}")
}

fn demangle_names(value: &mut Value) {
    match value {
        Value::String(name) => *name = demangled_within(name),
        Value::Array(items) => items.iter_mut().for_each(demangle_names),
        Value::Object(keys) => keys.values_mut().for_each(demangle_names),
        _ => {}
    }
}
