//! Where the gain comes from: builds that lack a pass, or have other exact counts.

use anyhow::Result;
use probelf::cranelift::optimize::Pass;

use super::Figures;
use super::builds::Builds;
use super::headline::{Baseline, OPTIMIZED, WITH_PROFILE};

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
            figures.add(name, 3, counts.instructions / optimized.instructions);
            if pass == Pass::Layout {
                let branches = counts.taken_branches / optimized.taken_branches;
                figures.add(&format!("{name}: taken branches"), 3, branches);
            }
        }
    }
    Ok(figures)
}

pub fn sources(builds: &Builds, Baseline { optimized, .. }: &Baseline) -> Result<Figures> {
    builds.record_counters("counters.profraw")?;
    builds.record(OPTIMIZED, &["--exact"], "again.profile")?;
    let mut figures = Figures::default();
    for (title, profile) in [("counters", "counters.profraw"), ("second turn", "again.profile")] {
        let counts = builds.make_and_count("other", &["--profile", profile])?;
        figures.add(title, 3, counts.instructions / optimized.instructions);
    }
    Ok(figures)
}
