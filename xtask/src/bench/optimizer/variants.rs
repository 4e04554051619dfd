//! Where the gain comes from: builds that lack a pass, or have other counts or none.

use anyhow::Result;
use probelf::cranelift::optimize::Pass;

use super::Figures;
use super::builds::{Builds, PLAIN};
use super::headline::{Baseline, OPTIMIZED, WITH_PROFILE};
use crate::bench::meter::median;

pub fn passes(builds: &Builds, Baseline { optimized, .. }: &Baseline) -> Result<Figures> {
    let mut figures = Figures::default();
    for &pass in Pass::ALL {
        let (name, build) = (pass.name(), &format!("without-{}", pass.name()));
        builds.make(build, &[WITH_PROFILE, ["--without", name]].concat())?;
        if pass == Pass::Order {
            let misses = builds.cache_misses(build)? / builds.cache_misses(OPTIMIZED)?;
            figures.add(&format!("{name}: instruction cache misses"), 3, misses);
        } else {
            let counts = builds.count(build)?;
            let branches = counts.taken_branches / optimized.taken_branches;
            figures.add(
                &format!("{name}: instructions"),
                3,
                counts.instructions / optimized.instructions,
            );
            figures.add(&format!("{name}: taken branches"), 3, branches);
        }
    }
    Ok(figures)
}

pub fn sources(builds: &Builds, Baseline { plain, optimized }: &Baseline) -> Result<Figures> {
    let instructions = |build, profile| {
        anyhow::Ok(builds.make_and_count(build, &["--profile", profile])?.instructions)
    };
    builds.record_counters("counters.profraw")?;
    let counted = instructions("counted", "counters.profraw")?;

    let mut sampled = Vec::new();
    for _ in 0..3 {
        // Many machines do not let perf record. The other figures do not need it.
        if let Err(error) = builds.record(PLAIN, &[], "sampled.profile") {
            eprintln!("warning: {error:#}");
            sampled.clear();
            break;
        }
        sampled.push(instructions("sampled", "sampled.profile")?);
    }

    let mut figures = Figures::default();
    figures.add("counters: instructions", 3, counted / plain.instructions);
    for (name, count) in [("callgrind", optimized.instructions), ("perf", median(sampled))] {
        figures.add(&format!("{name}: instructions"), 3, count / plain.instructions);
        let share = (plain.instructions - count) / (plain.instructions - counted);
        figures.add(&format!("{name}: share of the counters' gain"), 2, share);
    }

    let growth = growth_for_same_size(builds)?;
    let guessed =
        builds.make_and_count("guessed", &["--guess", "--growth", &growth.to_string()])?;
    figures.add("no profile: instructions", 3, guessed.instructions / plain.instructions);
    figures.add("no profile: taken branches", 3, guessed.taken_branches / plain.taken_branches);
    figures.add(
        "no profile: code size",
        2,
        builds.code_size("guessed")? / builds.code_size(PLAIN)?,
    );
    figures.add("no profile: --growth", 0, growth.into());

    builds.record(OPTIMIZED, &["--exact"], "again.profile")?;
    let again = instructions("again", "again.profile")?;
    figures.add("second turn: instructions over the first's", 3, again / optimized.instructions);
    Ok(figures)
}

/// The least `--growth` at which guessing makes no less code than the profile does.
fn growth_for_same_size(builds: &Builds) -> Result<u32> {
    let (wanted, mut low, mut high) = (builds.code_size(OPTIMIZED)?, 1, 128);
    while low < high {
        let middle = u32::midpoint(low, high);
        builds
            .compile("guessed", &["--guess", "--growth", &middle.to_string(), "--threads", "2"])?;
        match builds.code_size("guessed")? < wanted {
            true => low = middle + 1,
            false => high = middle,
        }
    }
    Ok(low)
}
