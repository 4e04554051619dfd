//! Links units of generated programs with their runtime, and runs them.

use crate::harness::*;
use crate::support::{Outcome, Sandbox};

/// How a unit is linked.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    Executable,
    /// The program that loads it replaces both hooks.
    SharedLibrary,
}

pub struct Runner {
    pub sandbox: Sandbox,
    architecture: &'static str,
}

/// The line that the runtime printed for one program.
pub struct Line(pub String);

impl Line {
    /// All but the use of the stack, which is what optimizing must not change.
    pub fn behaviour(&self) -> &str {
        self.0.split(" stack=").next().unwrap()
    }

    /// `None` if the program was killed.
    pub fn count(&self, name: &str) -> Option<u64> {
        self.0.split(' ').find_map(|it| it.strip_prefix(name)?.strip_prefix('=')?.parse().ok())
    }
}

impl Runner {
    pub fn new(architecture: &'static str) -> Self {
        let sandbox = Sandbox::new();
        sandbox.copy_program("cranelift/generated_main.c");
        let compile = format!("{architecture}-linux-gnu-gcc -O1 -fPIC -fexceptions -c");
        sandbox.run(&format!("{compile} generated_main.c -o main.o"));
        sandbox.run(&format!("{compile} generated_main.c -DINTERPOSE -o interposer.o"));
        Self { sandbox, architecture }
    }

    /// Links the object, and gives the name of the file to run.
    pub fn link(&self, object: &[u8], form: Form) -> &'static str {
        let Self { sandbox, architecture } = self;
        sandbox.write("unit.o", object);
        let gcc = format!("{architecture}-linux-gnu-gcc -Wl,--fatal-warnings");
        if let Form::Executable = form {
            sandbox.run(&format!("{gcc} -no-pie main.o unit.o -o program"));
            return "program";
        }
        sandbox.run(&format!("{gcc} -shared unit.o -o libunit.so"));
        if !sandbox.path("loader").exists() {
            sandbox.run(&format!("{gcc} -pie interposer.o ./libunit.so -o loader"));
        }
        "loader"
    }

    /// Runs each program on a stack of its size. Unless `is_ordered`, the runtime first sorts its
    /// table of functions.
    pub fn run(&self, object: &[u8], form: Form, is_ordered: bool, stacks: &[u64]) -> Vec<Line> {
        let Self { sandbox, architecture } = self;
        let emulator = if *architecture == HOST { String::new() } else { emulator(architecture) };
        let (file, sort) = (self.link(object, form), if is_ordered { "" } else { "sort" });
        let sizes = Vec::from_iter(stacks.iter().map(u64::to_string)).join(" ");
        let Outcome { code, stdout, stderr } =
            sandbox.attempt(&format!("{emulator} ./{file} {sort} {sizes}"));
        let ending = format!("the runtime ended with {code:?}: {stderr}");
        let lines = stdout.lines().chain(std::iter::repeat(&*ending));
        lines.take(stacks.len()).map(|line| Line(line.into())).collect()
    }
}
