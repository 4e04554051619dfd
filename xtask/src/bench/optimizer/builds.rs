//! Compiles, links, trains and counts one program. A build is known by the name of its executable.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use xshell::{Cmd, Shell, cmd};

use super::programs::Program;
use crate::bench::setting::Bench;
use crate::{callgrind, tools};

/// The build without a profile.
pub const PLAIN: &str = "plain";

pub struct Builds<'a> {
    pub shell: &'a Shell,
    pub program: &'a Program,
    probelf: &'a Path,
    clif: &'a Path,
    /// The objects of the program's companions.
    objects: Vec<PathBuf>,
    /// What the plain build prints for the measuring input.
    expected: Vec<u8>,
}

/// What a build does on the measuring input.
#[derive(Clone, Copy)]
pub struct Counts {
    /// Of the whole process.
    pub instructions: f64,
    /// Of the executable, without its shared libraries.
    pub taken_branches: f64,
}

/// Runs a command, and shows what it printed on stderr only if it fails.
fn output(command: Cmd) -> Result<Vec<u8>> {
    let shown = command.to_string();
    let output = command.quiet().ignore_status().output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "`{shown}` ended with {}\n{complaint}", output.status);
    Ok(output.stdout)
}

impl<'a> Builds<'a> {
    /// Makes the plain build, in the shell's directory like all others.
    pub fn new(bench: &'a Bench, clif: &'a Path, program: &'a Program) -> Result<Self> {
        let Bench { shell, probelf, .. } = bench;
        let mut objects = Vec::new();
        for (number, source) in program.main.iter().chain(&program.assembly).enumerate() {
            let object = PathBuf::from(format!("companion-{number}.o"));
            output(cmd!(shell, "cc -O2 -c {source} -o {object}"))?;
            objects.push(object);
        }
        let mut builds = Self { shell, program, probelf, clif, objects, expected: Vec::new() };
        builds.make(PLAIN, &[])?;
        builds.expected = output(builds.run(PLAIN))?;
        Ok(builds)
    }

    pub fn clif(&self, source: &Path, build: &str, options: &[&str]) -> Cmd<'a> {
        let clif = self.clif;
        cmd!(self.shell, "{clif} {source} -o {build}.o {options...}")
    }

    pub fn compile(&self, build: &str, options: &[&str]) -> Result<()> {
        output(self.clif(&self.program.clif, build, options)).map(drop)
    }

    pub fn make(&self, build: &str, options: &[&str]) -> Result<()> {
        self.compile(build, options)?;
        self.link(build, self.shell.cmd("cc"))
    }

    /// Compiles the program's C source with `clang -O2`, if there is any, and counts that build.
    pub fn make_with_clang(&self, build: &str) -> Result<Option<Counts>> {
        let (llvm, Program { c_source, main, .. }) = (tools::llvm_bin(), self.program);
        if c_source.is_empty() {
            return Ok(None);
        }
        output(cmd!(self.shell, "{llvm}/clang -O2 -fPIE -w -r {c_source...} -o {build}.o"))?;
        output(cmd!(self.shell, "cc -O2 {build}.o {main...} -lm -o {build}"))?;
        self.count(build).map(Some)
    }

    fn link(&self, build: &str, linker: Cmd) -> Result<()> {
        output(linker.arg(format!("{build}.o")).args(&self.objects).args(["-lm", "-o", build]))
            .map(drop)
    }

    fn path(&self, file: &str) -> PathBuf {
        self.shell.current_dir().join(file)
    }

    /// The command that runs a build on the measuring input.
    pub fn run(&self, build: &str) -> Cmd<'a> {
        self.shell.cmd(self.path(build)).arg(&self.program.measuring_input)
    }

    /// The bytes of code in a build's object.
    pub fn code_size(&self, build: &str) -> Result<f64> {
        let llvm = tools::llvm_bin();
        let sections = cmd!(self.shell, "{llvm}/llvm-size -A {build}.o").read()?;
        let code = sections.lines().filter(|line| line.starts_with(".text"));
        code.map(|line| Ok(line.split_whitespace().nth(1).unwrap_or_default().parse::<f64>()?))
            .sum()
    }

    /// Writes a profile of a build's run on the training input.
    pub fn record(&self, build: &str, options: &[&str], profile: &str) -> Result<()> {
        let (probelf, input) = (self.probelf, &self.program.training_input);
        output(cmd!(self.shell, "{probelf} record {options...} -o {profile} -- ./{build} {input}"))
            .map(drop)
    }

    /// Writes the counters of a run on the training input.
    pub fn record_counters(&self, profile: &str) -> Result<()> {
        let (build, llvm) = ("counting", tools::llvm_bin());
        self.compile(build, &["--counters"])?;
        self.link(build, cmd!(self.shell, "{llvm}/clang -fprofile-instr-generate"))?;
        let run = self.shell.cmd(self.path(build)).arg(&self.program.training_input);
        output(run.env("LLVM_PROFILE_FILE", profile)).map(drop)
    }

    /// Runs a build under callgrind, checks what it prints, and returns the total of one event.
    fn simulate(&self, build: &str, options: &[&str], event: &str) -> Result<f64> {
        // The length of its path would move the program's stack, so every build has the same.
        self.shell.copy_file(build, "measured")?;
        let valgrind = cmd!(self.shell, "valgrind -q --tool=callgrind --callgrind-out-file=trace");
        let printed =
            output(valgrind.args(options).arg("./measured").arg(&self.program.measuring_input))?;
        ensure!(
            printed == self.expected,
            "the build `{build}` prints something else than `{PLAIN}`"
        );

        let trace = String::from_utf8_lossy(&self.shell.read_binary_file("trace")?).into_owned();
        let words = |key| {
            trace.lines().filter_map(move |it| it.strip_prefix(key)).flat_map(str::split_whitespace)
        };
        let total = words("events:").zip(words("summary:")).find(|it| it.0 == event);
        Ok(total.with_context(|| format!("callgrind counted no {event}"))?.1.parse()?)
    }

    pub fn count(&self, build: &str) -> Result<Counts> {
        let instructions =
            self.simulate(build, &["--dump-instr=yes", "--collect-jumps=yes"], "Ir")?;
        let taken_branches = callgrind::read(&self.path("trace"), None)?.taken_branches() as f64;
        Ok(Counts { instructions, taken_branches })
    }

    pub fn make_and_count(&self, build: &str, options: &[&str]) -> Result<Counts> {
        self.make(build, options)?;
        self.count(build)
    }

    /// Of the instruction cache. The sizes are given so that the machine's own do not matter.
    pub fn cache_misses(&self, build: &str) -> Result<f64> {
        let caches =
            ["--cache-sim=yes", "--I1=32768,8,64", "--D1=32768,8,64", "--LL=8388608,16,64"];
        self.simulate(build, &caches, "I1mr")
    }
}
