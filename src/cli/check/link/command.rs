//! Runs a link command so that all it writes goes to a scratch folder.

use std::collections::HashSet;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use anyhow::{Context, bail, ensure};
use bstr::ByteSlice;
use probelf::check::Linker;

use super::arguments;
use super::words::Words;
use crate::cli::escape::{Quoted, shown};
use crate::cli::signals::Signals;

/// The options of the four linkers that name a file or folder to write. Not all linkers know all of
/// them, so each is overridden only if it is there. A name that ends in `=` counts only with a value.
const SIDE_OUTPUTS: &[&str] = &[
    "Map",
    "dependency-file",
    "out-implib",
    "reproduce",
    "why-extract",
    "print-archive-stats",
    "print-symbol-counts",
    "print-symbol-order",
    "print-gc-sections=",
    "stats=",
    "time-trace=",
    "time-trace-file",
    "separate-debug-file=",
    "lto-obj-path",
    "opt-remarks-filename",
    "thinlto-cache-dir",
    "plugin-opt=cache-dir=",
    "plugin-opt=dwo_dir=",
    "plugin-opt=obj-path=",
    "plugin-opt=opt-remarks-filename=",
    "plugin-opt=stats-file=",
];

/// How a compiler's options start that write files, and cannot be told where to. They do nothing in a
/// command that only links.
const STRAY_COMPILER_OUTPUTS: &[&str] = &[
    "MD",
    "MMD",
    "MF",
    "MJ",
    "Wp,-M",
    "Wa,-a",
    "dumpdir",
    "fsave-optimization-record",
    "foptimization-record-file",
    "save-stats",
];

/// The same for a linker.
const STRAY_OUTPUTS: &[&str] = &[
    "save-temps",
    "lto-emit-",
    "thinlto-emit-",
    "thinlto-index-only",
    "plugin-opt=emit-",
    "plugin-opt=save-temps",
    "plugin-opt=thinlto-emit-",
    "plugin-opt=thinlto-index-only",
];

/// Programs that go before a compiler. They do nothing for a link, except to write statistics.
const LAUNCHERS: &[&str] = &["ccache", "sccache", "distcc", "icecc"];

pub struct LinkCommand<'a> {
    program: &'a OsStr,
    arguments: Vec<OsString>,
    words: Words,
    /// Whether it is a compiler such as `cc`, and not the linker itself.
    is_driver: bool,
    scratch: Scratch<'a>,
}

/// Runs programs, whose temporary files go to a folder.
struct Scratch<'a> {
    folder: PathBuf,
    signals: &'a Signals,
}

impl<'a> LinkCommand<'a> {
    /// Refuses a command that could not be kept from writing the user's files.
    pub fn new(
        given: &'a [OsString],
        scratch: &Path,
        signals: &'a Signals,
    ) -> anyhow::Result<Self> {
        let (program, arguments) = given.split_first().context("the command is empty")?;
        let name = Path::new(program).file_name().unwrap_or_default();
        if !arguments.is_empty() && LAUNCHERS.iter().any(|launcher| name == *launcher) {
            return Self::new(arguments, scratch, signals);
        }
        let scratch = Scratch { folder: scratch.to_owned(), signals };
        let is_driver = is_driver(program, arguments, &scratch)?;
        let arguments = arguments::adjusted(arguments, is_driver);
        let words = Words::of(&arguments)?;
        let of_compiler =
            if words.sources().next().is_some() { STRAY_COMPILER_OUTPUTS } else { &[] };
        let strays = [STRAY_OUTPUTS, of_compiler].concat();
        let is_stray = |option: &&[u8]| strays.iter().any(|it| option.starts_with_str(it));
        if let Some(option) = words.options().find(is_stray) {
            bail!("the option {} would write beside your files; leave it out", Quoted(option));
        }
        Ok(Self { program, arguments, words, is_driver, scratch })
    }

    pub fn words(&self) -> &Words {
        &self.words
    }

    pub fn scratch(&self) -> &Path {
        &self.scratch.folder
    }

    /// Where [`link`](Self::link) writes the linked file.
    pub fn output(&self) -> PathBuf {
        self.scratch().join("output")
    }

    /// Asks which linker the command runs. The inner error is from a command that fails before that.
    pub fn linker(&self) -> anyhow::Result<Result<Linker, Output>> {
        let answer = self.run_with(&self.output(), vec!["--version".into()])?;
        match linker_in(&answer.stdout) {
            Some(linker) => Ok(Ok(linker)),
            None if !answer.status.success() => Ok(Err(answer)),
            None => bail!("the command does not link with lld, GNU ld, gold or mold"),
        }
    }

    /// Links, and has the linker list its files on stdout, unless it is mold.
    pub fn link(&self, linker: Linker) -> anyhow::Result<Output> {
        // GNU ld lists the members of archives only if it is asked twice.
        let count = if linker == Linker::Mold { 0 } else { 2 };
        self.run_with(&self.output(), vec!["--trace".into(); count])
    }

    /// Runs the command with more options for the linker.
    pub fn run_with(&self, output: &Path, options: Vec<OsString>) -> anyhow::Result<Output> {
        let to_output = ["-o".into(), OsString::from(output)];
        // If the command's last option lacks its value, it takes the first `-o` for that.
        let mut added = [to_output.clone(), to_output.clone()].concat();
        // A map on stdout names files too, and would be taken for a part of the trace.
        let prints_map = self.words.has("M") || self.words.has("print-map");
        for (position, &name) in SIDE_OUTPUTS.iter().enumerate() {
            if self.words.has(name) || (name == "Map" && prints_map) {
                added.push(valued(name, &self.scratch().join(format!("side-{position}"))));
            }
        }
        added.extend(options);
        if self.is_driver {
            added = added.into_iter().flat_map(|it| ["-Xlinker".into(), it]).collect();
            added.extend(self.can_keep_objects().then(|| "-save-temps=obj".into()));
            added.extend(to_output);
        }
        // To clang, all that follows `--` is an input.
        let end = self.arguments.iter().position(|it| it == "--");
        let (options, inputs) = self.arguments.split_at(end.unwrap_or(self.arguments.len()));
        self.scratch.run(self.program, &[options, &added, inputs].concat())
    }

    /// A driver deletes the objects that it compiles, unless it is told to keep them. It then names
    /// them after their sources, so no two of those may have one name.
    fn can_keep_objects(&self) -> bool {
        let mut stems = HashSet::new();
        self.words.sources().all(|source| stems.insert(source.file_stem())) && !stems.is_empty()
    }
}

impl Scratch<'_> {
    fn run(&self, program: &OsStr, arguments: &[OsString]) -> anyhow::Result<Output> {
        let mut command = Command::new(program);
        command.args(arguments).stdin(Stdio::null()).env("TMPDIR", &self.folder);
        // These two name files to write.
        command.env_remove("LLD_REPRODUCE").env_remove("LD_STATS");
        let output = command.output();
        self.signals.check()?;
        output.with_context(|| format!("cannot run {}", shown(program.as_ref())))
    }
}

/// Asks the program what it is. Anything but a driver or a linker is refused, since it might not pass
/// our options on.
fn is_driver(program: &OsStr, arguments: &[OsString], scratch: &Scratch) -> anyhow::Result<bool> {
    // `rust-lld -flavor gnu` and `mold -run cc` each name one program.
    let name = arguments.get(..2).filter(|it| it[0] == "-flavor" || it[0] == "-run");
    let ask =
        |option: &str| scratch.run(program, &[name.unwrap_or(&[]), &[option.into()]].concat());
    if linker_in(&ask("--version")?.stdout).is_some() {
        return Ok(false);
    }
    // Only a compiler answers this with a triple, such as `x86_64-linux-gnu`.
    let answer = ask("-dumpmachine")?;
    let triple = answer.stdout.trim_ascii();
    ensure!(
        answer.status.success()
            && triple.find_byte(b'-').is_some_and(|dash| dash > 0)
            && !triple.iter().any(u8::is_ascii_whitespace),
        "{} is neither a compiler, nor lld, GNU ld, gold or mold; give the link command itself, \
         without a shell or a build tool",
        shown(program.as_ref())
    );
    Ok(true)
}

/// `--name=path`.
pub fn valued(name: &str, path: &Path) -> OsString {
    let mut option = OsString::from(format!("--{}=", name.trim_end_matches('=')));
    option.push(path);
    option
}

/// The linker that printed this as its version.
fn linker_in(version: &[u8]) -> Option<Linker> {
    version.lines().find_map(|line| match line {
        _ if line.starts_with(b"GNU ld") => Some(Linker::Bfd),
        _ if line.starts_with(b"GNU gold") => Some(Linker::Gold),
        _ if line.starts_with(b"mold ") => Some(Linker::Mold),
        // A vendor's name can come first, as in `Debian LLD 22.1.8`.
        _ if line.contains_str("LLD ") && line.contains_str("GNU linkers") => Some(Linker::Lld),
        _ => None,
    })
}
