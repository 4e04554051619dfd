//! Prints a comparison, as text or as JSON.

use std::io::{self, Write};

use anstyle::AnsiColor::{Green, Red, Yellow};
use probelf::diff::Diff;
use serde::Serializer;
use serde_json::Value;

use super::Args;
use crate::cli::colour;
use crate::cli::demangle::demangled_within;
use crate::cli::escape::Escaped;

pub fn write(diff: &Diff, args: &Args, out: &mut dyn Write) -> io::Result<()> {
    if args.json {
        write_json(diff, args.demangle, out)
    } else {
        write_text(diff, args.demangle, out)
    }
}

fn write_text(diff: &Diff, demangle: bool, out: &mut dyn Write) -> io::Result<()> {
    let [missing, added, changed] = colour::styles([Red, Green, Yellow]);
    diff.to_string().lines().try_for_each(|line| {
        let style = match line.as_bytes() {
            [b'-', ..] => missing,
            [b'+', ..] => added,
            _ => changed,
        };
        match demangle {
            true => writeln!(out, "{style}{}{style:#}", Escaped(demangled_within(line))),
            false => writeln!(out, "{style}{line}{style:#}"),
        }
    })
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
