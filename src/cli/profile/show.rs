//! `probelf profile --show`: the hottest functions and calls, for a person.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::io::{self, Write};

use anstyle::AnsiColor::Red;
use probelf::profile::{FunctionProfile, Profile, Share};

use crate::cli::colour;
use crate::cli::demangle::demangled;
use crate::cli::escape::Escaped;

/// What a row is about, one function or a caller and its callee, and its count.
type Row<'a> = (Vec<&'a str>, u64);

pub fn write(profile: &Profile, top: usize, out: &mut dyn Write) -> io::Result<()> {
    let by_function = |count: fn(&FunctionProfile) -> u64| {
        Vec::from_iter(profile.functions().map(|function| (vec![function.name()], count(function))))
    };
    table(
        "Hottest functions, by their own counts in all copies",
        by_function(FunctionProfile::total),
        top,
        out,
    )?;
    writeln!(out)?;

    let mut calls = BTreeMap::<_, u64>::new();
    for caller in profile.functions() {
        for (callee, count) in caller.counts().flat_map(|(index, _)| caller.call_targets(index)) {
            let total = calls.entry(vec![caller.name(), callee]).or_default();
            *total = total.saturating_add(count);
        }
    }
    if calls.is_empty() {
        let entries = by_function(|function| function.count(1).unwrap_or(0));
        return table(
            "Functions by their first count; this profile has no calls",
            entries,
            top,
            out,
        );
    }
    table("Hottest calls, inlined or not", calls.into_iter().collect(), top, out)
}

fn table(title: &str, mut rows: Vec<Row>, top: usize, out: &mut dyn Write) -> io::Result<()> {
    const BAR_WIDTH: usize = 20;
    rows.retain(|&(_, count)| count > 0);
    rows.sort_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
    let sum = |rows: &[Row]| rows.iter().map(|&(_, count)| u128::from(count)).sum();
    let total = sum(&rows);
    let highest = rows.first().map_or(0, |&(_, count)| count);
    let (width, [colour]) = (highest.to_string().len(), colour::styles([Red]));

    writeln!(out, "{title}")?;
    let (listed, rest) = rows.split_at(top.min(rows.len()));
    for (names, count) in listed {
        let bar = "█".repeat((*count as f64 / highest as f64 * BAR_WIDTH as f64).ceil() as usize);
        let names =
            names.iter().map(|&name| Escaped(demangled(name).unwrap_or(name.into())).to_string());
        let (share, names) =
            (Share::new((*count).into(), total), Vec::from_iter(names).join(" -> "));
        writeln!(out, "{share:>7}  {colour}{bar:BAR_WIDTH$}{colour:#}  {count:width$}  {names}")?;
    }
    if !rest.is_empty() {
        let share = Share::new(sum(rest), total);
        writeln!(out, "{share:>7}  in {} more", rest.len())?;
    }
    Ok(())
}
