//! The two builds that all others are compared with, and what it takes to compile them.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::Figures;
use super::builds::{Builds, Counts, PLAIN};
use crate::bench::meter::{median, time_in_turns};

pub const OPTIMIZED: &str = "optimized";
pub const WITH_PROFILE: [&str; 2] = ["--profile", "exact.profile"];

pub struct Baseline {
    pub plain: Counts,
    pub optimized: Counts,
}

impl Baseline {
    pub fn new(builds: &Builds) -> Result<Self> {
        builds.record(PLAIN, &["--exact"], WITH_PROFILE[1])?;
        let optimized = builds.make_and_count(OPTIMIZED, &WITH_PROFILE)?;
        Ok(Self { plain: builds.count(PLAIN)?, optimized })
    }
}

pub fn costs(builds: &Builds, Baseline { plain, .. }: &Baseline) -> Result<Figures> {
    let runs = time_in_turns([builds.run(PLAIN)], 11, Duration::ZERO)?;
    let mut figures = Figures::default();
    figures.add("plain: instructions, millions", 0, plain.instructions / 1e6);
    figures.add("plain: run, ms", 1, median(runs.iter().map(|[seconds]| seconds * 1e3)));
    figures.add("plain: code, kB", 1, builds.code_size(PLAIN)? / 1e3);
    compile_times(builds, &mut figures)?;
    Ok(figures)
}

fn compile_times(builds: &Builds, figures: &mut Figures) -> Result<()> {
    let (shell, source) = (builds.shell, &builds.program.clif);
    // With an error at its very end, a file is parsed and nothing more.
    shell.write_file("cut.clif", shell.read_file(source)? + "\nfunction")?;
    let on_two = ["--threads", "2"];
    let commands = [
        builds.clif("cut.clif".as_ref(), "cut", &[]).ignore_status(),
        builds.clif(source, PLAIN, &[]),
        builds.clif(source, "plain-2", &on_two),
        builds.clif(source, OPTIMIZED, &WITH_PROFILE),
        builds.clif(source, "optimized-2", &WITH_PROFILE).args(on_two),
        builds.clif(source, "guessed", &["--guess"]),
    ];
    let rounds = time_in_turns(commands, 5, Duration::from_secs(5))?;
    for build in [PLAIN, OPTIMIZED] {
        let object = |suffix| shell.read_binary_file(format!("{build}{suffix}.o"));
        ensure!(object("")? == object("-2")?, "the build `{build}` differs on two threads");
    }

    let mut add = |title, ratio: fn([f64; 6]) -> f64| {
        figures.add(title, 2, median(rounds.iter().copied().map(ratio)));
    };
    add("compile time, guessing", |[_, plain, .., guessed]| guessed / plain);
    add("compile time, exact profile", |[_, plain, _, exact, ..]| exact / plain);
    add("the same, parsing aside", |[parse, plain, _, exact, ..]| {
        (exact - parse) / (plain - parse)
    });
    add("speed-up on two threads, plain", |[parse, one, two, ..]| (one - parse) / (two - parse));
    add("the same, exact profile", |[parse, _, _, one, two, _]| (one - parse) / (two - parse));
    Ok(())
}
