//! `probelf check -- COMMAND`: runs a link, and checks what the linker says that it loaded.
//!
//! The command is run with more options after it, and the last of an option wins:
//!
//! ```text
//! given   c++ main.o -lfoo -o prog
//! run     c++ main.o -lfoo -o prog  -o SCRATCH/output -Xlinker --trace
//! prints  main.o
//!         ./libfoo.a(used.o)
//! ```
//!
//! `command` adds those options, `arguments` takes a few away, and `words` reads the rest. `trace` reads
//! what is printed, which `mold` must sift for that linker. `members` finds the bytes behind each line.

mod arguments;
mod command;
mod members;
mod mold;
mod trace;
mod words;

use std::ffi::OsString;
use std::io::{self, Write};
use std::path::Path;
use std::process::ExitStatus;

use anyhow::{Context, ensure};
use command::LinkCommand;
use members::{Archives, Loaded};
use probelf::check::{Checker, Linker};

use crate::cli::files;
use crate::cli::folders::{BITCODE, is_bitcode};
use crate::cli::progress::Progress;
use crate::cli::signals::Signals;

/// Runs the link, gives `checker` its files, and returns how the link ended. What the linker has to
/// say goes to stderr.
pub fn check(words: &[OsString], checker: &mut Checker) -> anyhow::Result<ExitStatus> {
    // A signal waits until the scratch folder, which can be large, is gone.
    let signals = Signals::catch()?;
    let scratch = tempfile::Builder::new().prefix("probelf-").tempdir();
    let scratch = scratch.context("cannot make a scratch folder")?;
    let command = LinkCommand::new(words, &std::path::absolute(scratch.path())?, &signals)?;

    let progress = Progress::waiting("linking");
    let linker = match command.linker()? {
        Ok(linker) => linker,
        Err(refusal) => {
            drop(progress);
            pass_on(&refusal.stdout, &refusal.stderr);
            return Ok(refusal.status);
        }
    };
    let link = command.link(linker)?;
    let (named, others) = trace::read(&link.stdout, command.scratch());
    let mut archives = Archives::default();
    let loaded = match linker {
        Linker::Mold => mold::loaded(&command, &mut archives),
        _ => archives.loaded(&named, command.words()),
    };
    drop(progress);
    pass_on(&others, &link.stderr);
    let loaded = loaded?;

    if link.status.success() {
        ensure!(!loaded.is_empty(), "{linker} did not say which files it loaded");
        let (name, output) = (command.words().output(), files::mapped(&command.output())?);
        if let Err(error) = checker.follow(linker, Some((&name, &output))) {
            checker.pass_over(&name, &format!("unreadable: {error}"));
        }
    } else {
        checker.follow(linker, None)?;
    }
    let progress = Progress::counting("checking", loaded.len());
    let mut gone = Vec::new();
    for file in &loaded {
        signals.check()?;
        // What the driver compiled on the way is in the scratch folder, whose name means nothing.
        let name = file.name.strip_prefix(command.scratch()).unwrap_or(&file.name);
        if archives.with_bytes(&file.source, |bytes| add(checker, name, bytes))?.is_none() {
            gone.push(name);
        }
        progress.advance();
    }
    // The objects that LTO makes need no finding if its inputs have one. gold does not list those.
    let is_lto = |file: &Loaded| {
        matches!(archives.with_bytes(&file.source, members::is_lto), Ok(Some(true)))
    };
    if !gone.is_empty() && !loaded.iter().any(is_lto) {
        gone.iter().for_each(|name| {
            checker.pass_over(name, "gone, as the compiler made it only for this link")
        });
    }
    Ok(link.status)
}

fn pass_on(stdout: &[u8], stderr: &[u8]) {
    let _ = io::stderr().write_all(&[stdout, stderr].concat());
}

fn add(checker: &mut Checker, name: &Path, bytes: &[u8]) {
    if is_bitcode(bytes) {
        checker.pass_over(name, BITCODE);
    } else if let Err(error) = checker.add(name, bytes) {
        // The linker has judged this file already, and its verdict decides the status.
        checker.pass_over(name, &format!("unreadable: {error}"));
    }
}
