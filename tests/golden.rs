//! One test per dump in `golden/`.
//!
//! `NAME.toml` or `NAME.json` must give `NAME.groups`, and with suffixed naming it must give
//! `NAME.suffixed.groups` where that exists. Each dump is compared with `probelf groups`, and in the
//! full run with llvm-readelf, which is what `cargo xtask bless` writes it from.

mod support;

use std::path::{Path, PathBuf};

use libtest_mimic::{Arguments, Failed, Trial};
use support::{Sandbox, repository};

#[derive(Clone)]
struct Case {
    spec: PathBuf,
    dump: PathBuf,
    flags: &'static str,
}

impl Case {
    fn dumped_by(&self, command: &str) -> String {
        let sandbox = Sandbox::new();
        let has_several = std::fs::read_to_string(&self.spec).unwrap().contains("[[object]]");
        let file = if has_several { "case.a" } else { "case.o" };
        sandbox.run_with(&format!("probelf emit -o {file} {}", self.flags), [&self.spec]);
        sandbox.run(&format!("{command} {file}"))
    }

    fn compare(&self, command: &str) -> Result<(), Failed> {
        let golden = std::fs::read_to_string(&self.dump).map_err(|error| {
            format!("{}: {error}; run `cargo xtask bless`", self.dump.display())
        })?;
        let actual = self.dumped_by(command);
        similar_asserts::assert_eq!(golden, actual, "if this is intended, run `cargo xtask bless`");
        Ok(())
    }

    fn compare_with_llvm(&self) -> Result<(), Failed> {
        if std::env::var_os("PROBELF_BLESS").is_some() {
            return Ok(std::fs::write(&self.dump, self.dumped_by("llvm-readelf -g"))?);
        }
        self.compare("llvm-readelf -g")
    }
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    extensions.iter().any(|&known| path.extension().is_some_and(|found| found == known))
}

fn main() {
    let folder = repository("golden").read_dir().unwrap();
    let mut files: Vec<_> = folder.map(|entry| entry.unwrap().path()).collect();
    files.sort();

    let mut cases = Vec::new();
    for spec in files.iter().filter(|path| has_extension(path, &["toml", "json"])) {
        cases.push(Case { spec: spec.clone(), dump: spec.with_extension("groups"), flags: "" });
        let dump = spec.with_extension("suffixed.groups");
        if dump.exists() {
            cases.push(Case { spec: spec.clone(), dump, flags: "--probe-naming suffixed" });
        }
    }

    let mut trials = Vec::new();
    for case in &cases {
        let name = case.dump.file_stem().unwrap().display();
        let (ours, llvm) = (case.clone(), case.clone());
        trials.push(Trial::test(format!("golden::{name}"), move || ours.compare("probelf groups")));
        let trial =
            Trial::test(format!("golden::{name}::llvm_readelf"), move || llvm.compare_with_llvm());
        trials.push(trial.with_ignored_flag(true));
    }
    trials.push(Trial::test("golden::every_dump_has_a_spec", move || {
        let mut dumps = files.iter().filter(|path| has_extension(path, &["groups"]));
        let orphan = dumps.find(|&dump| !cases.iter().any(|case| case.dump == *dump));
        orphan.map_or(Ok(()), |dump| Err(format!("{} has no spec", dump.display()).into()))
    }));
    libtest_mimic::run(&Arguments::from_args(), trials).exit();
}
