//! `check` against four linkers, on random sets of objects. `PROBELF_LINK_SETS` sets how many; the
//! figures in `docs/check.md` are those of 2,000.

mod elf;
mod invalid;
mod layout;
mod objects;

use std::collections::BTreeMap;

use layout::Unit;
use object::{Object, ObjectSection};
use objects::{Builder, marker};
use probelf::check::{Checker, Finding, Level, Linker};

use crate::support::Sandbox;

const LINKERS: [(Linker, &str); 4] = [
    (Linker::Lld, "ld.lld --threads=1"),
    (Linker::Bfd, "ld.bfd"),
    (Linker::Gold, "ld.gold"),
    (Linker::Mold, "mold --no-fork --no-threads"),
];

#[derive(Debug, PartialEq)]
enum Outcome {
    Proper,
    /// The linker stops with this message.
    Fails(String),
    Crashes,
    /// The program runs, but lacks this function of an object that was linked.
    Loses(String),
    /// The program has no table of its unwind entries, or two of them are for the same code.
    BadUnwindTable,
}

/// A set of objects, written to a folder.
struct Set {
    sandbox: Sandbox,
    /// The arguments of the link.
    files: Vec<String>,
    /// The functions of each unit.
    functions: Vec<Vec<String>>,
}

impl Set {
    fn write(units: &[Unit]) -> Self {
        let (sandbox, mut functions) = (Sandbox::new(), Vec::new());
        sandbox.write("start.o", Builder::entry(units).into_bytes());
        for (number, unit) in units.iter().enumerate() {
            let builder = Builder::unit(number, unit);
            functions.push(builder.functions.clone());
            sandbox.write(format!("{number}.o"), builder.into_bytes());
        }
        let mut files = vec!["start.o".to_owned()];
        let numbers = Vec::from_iter(0..units.len());
        for run in numbers.chunk_by(|&a, &b| units[a].is_archived == units[b].is_archived) {
            let objects = run.iter().map(|number| format!("{number}.o"));
            if units[run[0]].is_archived {
                // GNU ar leaves the objects that GNU ld rejects out of the index.
                let archive = format!("lib{}.a", run[0]);
                sandbox.run_with(&format!("llvm-ar rc {archive}"), objects);
                files.push(archive);
            } else {
                files.extend(objects);
            }
        }
        Self { sandbox, files, functions }
    }

    fn check(&self) -> Vec<Finding> {
        let mut checker = Checker::new();
        for file in &self.files {
            checker.add(file.as_ref(), &self.sandbox.read(file)).unwrap();
        }
        checker.finish()
    }

    fn link(&self, command: &str) -> Outcome {
        let files = self.files.join(" ");
        let link = self.sandbox.attempt(&format!("{command} --eh-frame-hdr {files} -o program"));
        if link.code != Some(0) {
            return Outcome::Fails(link.stderr);
        } else if self.sandbox.attempt("./program").code != Some(0) {
            return Outcome::Crashes;
        }
        let program = self.sandbox.read("program");
        let has = |name: &&String| memchr::memmem::find(&program, &marker(name)).is_some();
        // A unit's last function is in no group, and so shows whether the unit was linked.
        let linked = self.functions.iter().filter(|all| all.last().is_some_and(|it| has(&it)));
        match linked.flatten().find(|name| !has(name)) {
            _ if !has_sound_unwind_table(&program) => Outcome::BadUnwindTable,
            Some(lost) => Outcome::Loses(lost.clone()),
            None => Outcome::Proper,
        }
    }
}

fn has_sound_unwind_table(program: &[u8]) -> bool {
    let program = object::File::parse(program).unwrap();
    let table = program.section_by_name(".eh_frame_hdr").map(|section| section.data().unwrap());
    let Some((header, rows)) = table.and_then(|table| table.split_at_checked(12)) else {
        return false;
    };
    let count = u32::from_le_bytes(header[8..].try_into().unwrap()) as usize;
    let starts: Vec<_> = rows.chunks(8).take(count).map(|row| &row[..4]).collect();
    !starts.is_empty() && starts.array_windows().all(|[a, b]| a != b)
}

/// Sorts a set into the rows of the manual's table, or says how `check` is wrong about it.
fn judge(
    units: &[Unit],
    outcomes: &[Outcome],
    findings: &[Finding],
) -> Result<&'static str, String> {
    let errors = || findings.iter().filter(|finding| finding.level == Level::Error);
    let is_sound = units.iter().flat_map(|unit| &unit.copies).all(|copy| copy.oddity.is_none());
    let is_broken = |outcome: &Outcome| !matches!(outcome, Outcome::Proper | Outcome::Loses(_));
    for ((linker, _), outcome) in LINKERS.iter().zip(outcomes) {
        let names_it = |finding: &Finding| finding.linkers.contains(linker);
        if is_broken(outcome) && !errors().any(names_it) {
            return Err(format!("no error names {linker}"));
        } else if *outcome != Outcome::Proper && !findings.iter().any(names_it) {
            return Err(format!("no finding names {linker}"));
        }
    }
    match errors().next() {
        _ if is_sound && !findings.is_empty() => Err("a sound set has a finding".to_owned()),
        _ if outcomes.iter().any(is_broken) => Ok("fails with some linker: error"),
        _ if outcomes.iter().any(|it| *it != Outcome::Proper) => {
            Ok("only loses unused code: finding")
        }
        None if findings.is_empty() => Ok("links properly: nothing"),
        None => Ok("links properly: warning"),
        Some(_) => Err("all four link it properly, but it has an error".to_owned()),
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn check_predicts_what_four_linkers_do() {
    let count = std::env::var("PROBELF_LINK_SETS").map_or(150, |count| count.parse().unwrap());
    let (mut rows, mut mistakes) = (BTreeMap::<_, u32>::new(), 0);
    for seed in 0..count {
        let units = layout::draw(&mut fastrand::Rng::with_seed(seed));
        let set = Set::write(&units);
        let (outcomes, findings) = (LINKERS.map(|(_, command)| set.link(command)), set.check());
        match judge(&units, &outcomes, &findings) {
            Ok(row) => *rows.entry(row).or_default() += 1,
            Err(mistake) => {
                mistakes += 1;
                println!("seed {seed}: {mistake}\n{outcomes:?}");
                units.iter().for_each(|unit| println!("  {unit:?}"));
                findings
                    .iter()
                    .for_each(|it| println!("  {}: {} {}", it.file, it.level, it.message()));
            }
        }
    }
    println!("{rows:#?}");
    assert_eq!(mistakes, 0);
    assert!(rows.len() >= 4, "the sets should have every kind of outcome");
}
