//! Runs the examples in the README and the manual. Their Rust blocks are doctests.
//!
//! Each page gets a folder with a copy of `golden/` and `tests/programs/`. A fenced block with
//! `title="NAME"` is saved there under that name. In a `console` block, each line after `$ ` goes to
//! the shell, and the lines below must be what it prints; `...` stands for any lines. A command that
//! fails is followed by `echo $?`.

use std::path::Path;

use crate::support::{Sandbox, llvm_bin, outcome, repository};

/// Each fenced block's info string and contents.
fn blocks(page: &str) -> impl Iterator<Item = (&str, &str)> {
    page.split("\n```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap())
}

fn matches(expected: &[&str], actual: &[&str]) -> bool {
    match expected {
        [] => actual.is_empty(),
        ["...", rest @ ..] => (0..=actual.len()).any(|skipped| matches(rest, &actual[skipped..])),
        [line, rest @ ..] => actual.first() == Some(line) && matches(rest, &actual[1..]),
    }
}

/// Returns how many commands it ran.
fn run_console(sandbox: &Sandbox, block: &str) -> usize {
    let probelf = Path::new(env!("CARGO_BIN_EXE_probelf")).parent().unwrap();
    let path = format!(
        "{}:{}:{}",
        probelf.display(),
        llvm_bin().display(),
        std::env::var("PATH").unwrap()
    );
    let block = format!("\n{block}");
    let mut status = 0;
    for step in block.split("\n$ ").skip(1) {
        let mut lines = step.split('\n');
        let (command, expected) = (lines.next().unwrap(), lines.collect::<Vec<_>>());
        assert!(status == 0 || command == "echo $?", "the command before `{command}` failed");
        // Cargo would only build the command that is built already.
        let command = command.replace("cargo run -q --", "probelf");
        let script = format!("exec 2>&1; (exit {status}); {command}");
        let result = outcome(sandbox.command("sh -c").arg(script).env("PATH", &path));
        let actual: Vec<_> = result.stdout.lines().collect();
        assert!(matches(&expected, &actual), "$ {command}\n{}", result.stdout);
        status = result.code.unwrap();
    }
    assert_eq!(status, 0, "the last command failed in{block}");
    block.matches("\n$ ").count()
}

#[test]
#[ignore = "needs LLVM 22 and the linkers; run `cargo xtask test`"]
fn every_example_prints_what_its_page_says() {
    let pages = repository("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let mut commands = 0;
    for path in pages.chain([repository("README.md")]) {
        println!("{}", path.display());
        let sandbox = Sandbox::new();
        sandbox.run("mkdir tests");
        sandbox.run_with("cp -r -t .", [repository("golden")]);
        sandbox.run_with("cp -r -t tests", [repository("tests/programs")]);
        for (info, contents) in blocks(&std::fs::read_to_string(&path).unwrap()) {
            match info.split_once("title=\"") {
                Some((_, name)) => {
                    sandbox.write(name.trim_end_matches('"'), format!("{contents}\n"))
                }
                None if info == "console" => commands += run_console(&sandbox, contents),
                None => {}
            }
        }
    }
    assert!(commands > 20);
}
