//! Each way to build a program, beside clang's and over the plain build.
//!
//! A ratio of times is the median of the rounds' own ratios. The machine's speed drifts, so the
//! fastest runs of two builds may not have had the same machine.

use std::time::Duration;

use anyhow::Result;

use super::builds::{Builds, Counts, PLAIN};
use super::cell;
use super::headline::{Baseline, OPTIMIZED};
use crate::bench::meter::{median, time_in_turns};
use crate::bench::table::row;

pub const HEADING: [&str; 5] =
    ["over plain", "guessing", "timer samples", "exact profile", "clang -O2"];

/// One program's rows. A build that cannot be made leaves its cells empty.
pub fn rows(builds: &Builds, baseline: &Baseline, is_brief: bool) -> Result<Vec<Vec<String>>> {
    let columns = [
        Some(("guessed".to_owned(), builds.make_and_count("guessed", &["--guess"])?)),
        if is_brief { None } else { median_of_sampled(builds)? },
        Some((OPTIMIZED.to_owned(), baseline.optimized)),
        builds.make_with_clang("clang")?.map(|counts| ("clang".to_owned(), counts)),
    ];
    // The plain build takes the turns of those that are missing.
    let [a, b, c, d] = columns.each_ref().map(|it| it.as_ref().map_or(PLAIN, |it| &it.0));
    let runs = [PLAIN, a, b, c, d].map(|build| builds.run(build));
    let rounds = time_in_turns(runs, 31, Duration::from_secs(10))?;

    let mut figures = Vec::new();
    for (column, position) in columns.iter().zip(1..) {
        figures.push(match column {
            None => [f64::NAN; 4],
            Some((build, counts)) => [
                counts.instructions / baseline.plain.instructions,
                counts.taken_branches / baseline.plain.taken_branches,
                median(rounds.iter().map(|round| round[position] / round[0])),
                builds.code_size(build)? / builds.code_size(PLAIN)?,
            ],
        });
    }
    let titles = [("instructions", 3), ("taken branches", 2), ("time", 2), ("code", 2)];
    let rows = titles.into_iter().enumerate().map(|(line, (title, digits))| {
        let title = format!("{}: {title}", builds.program.title());
        row(&title, &figures, |column| cell(digits, column[line]))
    });
    Ok(rows.collect())
}

/// Of three builds from three recordings, the one in the middle.
fn median_of_sampled(builds: &Builds) -> Result<Option<(String, Counts)>> {
    let mut all = Vec::new();
    for build in ["sampled-1", "sampled-2", "sampled-3"] {
        // Many machines do not let perf record. The other figures do not need it.
        if let Err(error) = builds.record(PLAIN, &[], "sampled.profile") {
            eprintln!("warning: {error:#}");
            return Ok(None);
        }
        all.push((
            build.to_owned(),
            builds.make_and_count(build, &["--profile", "sampled.profile"])?,
        ));
    }
    all.sort_by(|a, b| a.1.instructions.total_cmp(&b.1.instructions));
    Ok(Some(all.swap_remove(1)))
}
