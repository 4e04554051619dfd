//! What an exact profile gains and costs.
//!
//! A ratio of times is the median of the rounds' own ratios. The machine's speed drifts, so the
//! fastest runs of two builds may not have had the same machine.

use std::time::Duration;

use anyhow::{Result, ensure};

use super::Figures;
use super::builds::{Builds, Counts, PLAIN};
use crate::bench::meter::{median, time_in_turns};

pub const OPTIMIZED: &str = "optimized";
pub const WITH_PROFILE: [&str; 2] = ["--profile", "exact.profile"];

/// The two builds that all others are compared with.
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

pub fn gains(builds: &Builds, Baseline { plain, optimized }: &Baseline) -> Result<Figures> {
    let runs = [PLAIN, OPTIMIZED].map(|build| builds.run(build));
    let rounds = time_in_turns(runs, 31, Duration::from_secs(5))?;
    let size = builds.code_size(PLAIN)?;

    let mut figures = Figures::default();
    figures.add("plain: instructions, millions", 0, plain.instructions / 1e6);
    figures.add("plain: run, ms", 1, median(rounds.iter().map(|[before, _]| before * 1e3)));
    figures.add("plain: code, kB", 1, size / 1e3);
    figures.add("instructions", 3, optimized.instructions / plain.instructions);
    figures.add("taken branches", 3, optimized.taken_branches / plain.taken_branches);
    figures.add("speed", 2, median(rounds.iter().map(|[before, after]| before / after)));
    figures.add("code size", 2, builds.code_size(OPTIMIZED)? / size);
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
    ];
    let rounds = time_in_turns(commands, 5, Duration::from_secs(5))?;
    for build in [PLAIN, OPTIMIZED] {
        let object = |suffix| shell.read_binary_file(format!("{build}{suffix}.o"));
        ensure!(object("")? == object("-2")?, "the build `{build}` differs on two threads");
    }

    let whole = rounds.iter().map(|[_, plain, _, optimized, _]| optimized / plain);
    figures.add("compile time", 2, median(whole));
    let mut add = |title, ratio: fn([f64; 4]) -> f64| {
        let of_round =
            |&[parsing, ref wholes @ ..]: &[f64; 5]| ratio(wholes.map(|it| it - parsing));
        figures.add(title, 2, median(rounds.iter().map(of_round)));
    };
    add("compile time, parsing aside", |[plain, _, optimized, _]| optimized / plain);
    add("speed-up on two threads, plain", |[one, two, _, _]| one / two);
    add("speed-up on two threads, with the profile", |[_, _, one, two]| one / two);
    Ok(())
}
