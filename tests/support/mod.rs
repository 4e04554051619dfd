//! Runs `probelf` and the tools that judge its output.

#![allow(dead_code, reason = "each test program uses a different part")]

pub mod snapshot;
pub mod synthetic;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

/// A folder that is deleted at the end of the test. Commands run inside it, so tests use bare
/// file names.
pub struct Sandbox(tempfile::TempDir);

impl Sandbox {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), contents).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn read_text(&self, name: impl AsRef<Path>) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }

    /// The command for a line of words, none of which holds a space.
    ///
    /// `probelf` is the one under test, `./name` is in the sandbox, and LLVM's tools without a
    /// version in their name are those of LLVM 22.
    pub fn command(&self, line: &str) -> Command {
        let mut words = line.split_whitespace();
        let program = words.next().unwrap();
        let is_llvm = program.starts_with("llvm-")
            || [
                "clang", "clang++", "dsymutil", "ld.lld", "ld64.lld", "lld-link", "obj2yaml",
                "yaml2obj",
            ]
            .contains(&program);
        let mut command = Command::new(match program {
            "probelf" => env!("CARGO_BIN_EXE_probelf").into(),
            _ if is_llvm => llvm_bin().join(program),
            _ if program.starts_with("./") => self.path(program),
            _ => program.into(),
        });
        command.args(words).current_dir(self.0.path());
        command
    }

    /// Runs a [`command`](Self::command) that must succeed, and returns its stdout.
    #[track_caller]
    pub fn run(&self, line: &str) -> String {
        succeed(&mut self.command(line))
    }

    /// Like [`run`](Self::run), with further arguments that may hold anything.
    #[track_caller]
    pub fn run_with(&self, line: &str, more: impl IntoIterator<Item: AsRef<OsStr>>) -> String {
        succeed(self.command(line).args(more))
    }

    /// Runs a [`command`](Self::command), however it ends.
    #[track_caller]
    pub fn attempt(&self, line: &str) -> Outcome {
        outcome(&mut self.command(line))
    }

    /// Runs a command that must refuse its input without any result, and returns the message.
    #[track_caller]
    pub fn refused(&self, line: &str) -> String {
        let Outcome { code, stdout, stderr } = self.attempt(line);
        assert_eq!((code, stdout.as_str()), (Some(2), ""), "{line}: {stderr}");
        stderr
    }

    /// Writes `NAME.toml` and emits it as `NAME.o`.
    #[track_caller]
    pub fn emit(&self, name: &str, spec: &str) {
        self.write(format!("{name}.toml"), spec);
        self.run(&format!("probelf emit {name}.toml -o {name}.o"));
    }

    /// Copies in a file, or the files of a folder, from `tests/programs`.
    pub fn copy_program(&self, name: &str) {
        let source = repository("tests/programs").join(name);
        let files = match source.read_dir() {
            Ok(entries) => entries.map(|entry| entry.unwrap().path()).collect(),
            Err(_) => vec![source],
        };
        for file in files {
            std::fs::copy(&file, self.path(file.file_name().unwrap())).unwrap();
        }
    }
}

#[derive(Debug)]
pub struct Outcome {
    /// `None` after a signal.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

#[track_caller]
pub fn outcome(command: &mut Command) -> Outcome {
    let Output { status, stdout, stderr } = match command.output() {
        Ok(output) => output,
        Err(error) => {
            panic!("cannot run {command:?}: {error}\n`cargo xtask test` installs the tools")
        }
    };
    let text = |bytes: Vec<u8>| String::from_utf8_lossy(&bytes).into_owned();
    Outcome { code: status.code(), stdout: text(stdout), stderr: text(stderr) }
}

#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let Outcome { code, stdout, stderr } = outcome(command);
    assert!(code == Some(0), "{command:?} ended with {code:?}\n{stdout}\n{stderr}");
    stdout
}

#[track_caller]
pub fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "expected to find\n  {part}\nin\n  {text}");
}

/// The probes that `probelf probes --json` prints for these arguments.
#[track_caller]
pub fn decoded(sandbox: &Sandbox, arguments: &str) -> Vec<serde_json::Value> {
    let lines = sandbox.run(&format!("probelf probes --json {arguments}"));
    lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The bytes of each object of a spec file.
pub fn objects_of(spec: &Path, naming: probelf::ProbeNaming) -> Vec<Vec<u8>> {
    use probelf::spec::{Format, Spec};
    let text = std::fs::read(spec).unwrap();
    let objects = Spec::new(&text, Format::of_path(spec)).probe_naming(naming).build_all().unwrap();
    objects.into_iter().map(|named| named.object.into_bytes().unwrap()).collect()
}

/// An archive of one member, made without `ar`.
pub fn archive_of(name: &str, contents: &[u8]) -> Vec<u8> {
    let header = format!("!<arch>\n{:48}{:<10}`\n", format!("{name}/"), contents.len());
    [header.as_bytes(), contents].concat()
}

pub fn repository(path: &str) -> PathBuf {
    // `cargo xtask versions` builds the tests as part of another package.
    Path::new(option_env!("PROBELF_REPOSITORY").unwrap_or(env!("CARGO_MANIFEST_DIR"))).join(path)
}

/// A program that `cargo xtask` puts at `path` in `target/tools`, unless `variable` names another.
pub fn installed_tool(variable: &str, path: &str) -> PathBuf {
    std::env::var_os(variable).map_or(repository("target/tools").join(path), PathBuf::from)
}

pub fn llvm_bin() -> PathBuf {
    std::env::var_os("PROBELF_LLVM_BIN").map_or("/usr/lib/llvm-22/bin".into(), PathBuf::from)
}
