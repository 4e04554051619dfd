//! The example programs, and the way from a run back to the next compile.

use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

use crate::case::{Case, with_main};
use crate::harness::*;
use crate::support::{Outcome, Sandbox, assert_contains, outcome, succeed};
use crate::trace::Trace;

/// Builds the examples, which `cargo test --test cranelift` alone would not.
fn example(name: &str) -> PathBuf {
    static BUILT: LazyLock<String> = LazyLock::new(|| {
        succeed(&mut cargo("build --features cranelift --examples --message-format=json"))
    });
    let messages =
        BUILT.lines().map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap());
    let mut messages = messages.filter(|message| message["target"]["name"] == name);
    messages.find_map(|message| message["executable"].as_str().map(PathBuf::from)).unwrap()
}

pub fn clif(sandbox: &Sandbox, arguments: &str) -> Outcome {
    outcome(Command::new(example("clif")).args(arguments.split(' ')).current_dir(sandbox.path("")))
}

#[track_caller]
pub fn compile(sandbox: &Sandbox, arguments: &str) {
    let Outcome { code, stderr, .. } = clif(sandbox, arguments);
    assert_eq!((code, stderr.as_str()), (Some(0), ""));
}

#[test]
#[ignore = "needs a C compiler; run `cargo xtask test`"]
fn the_minimal_example_links_twice_and_runs() {
    let sandbox = Sandbox::new();
    succeed(Command::new(example("minimal")).current_dir(sandbox.path("")));
    sandbox.write("main.c", "int answer(void); int main(void) { return answer(); }");
    link(&sandbox, HOST, "gcc", "main.c answer.o answer.o");
    assert_eq!(sandbox.attempt("./program").code, Some(42));
}

#[test]
#[ignore = "needs cross compilers and qemu; run `cargo xtask test`"]
fn clif_compiles_for_the_file_s_target_or_the_host() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("cranelift/imports.clif");
    sandbox.copy_program("cranelift/imports_main.c");
    let text = sandbox.read_text("imports.clif");
    for target in [None].into_iter().chain(ARCHITECTURES.map(Some)) {
        let header = target.map_or("\u{feff}".into(), |target| format!("target {target}\n"));
        sandbox.write("unit.clif", (header + &text).replace('\n', "\r\n"));
        compile(&sandbox, "unit.clif -o unit.o --comdat greet --comdat %twice");
        let architecture = target.unwrap_or(HOST);
        link(&sandbox, architecture, "gcc", "imports_main.c unit.o unit.o");
        assert_eq!(run(&sandbox, architecture), "hello\n42\n", "{target:?}");
    }
}

#[test]
fn clif_refuses_bad_input_and_keeps_the_old_object() {
    let function = |body: &str| format!("\nfunction %f() {{\n{body}\n}}\n");
    let good = function("block0:\nreturn");
    let tail_call = "set preserve_frame_pointers=false\ntarget x86_64\n\
                     function %f() tail {\nfn0 = %f() tail\nblock0:\nreturn_call fn0()\n}";
    let cases = [
        (good.clone(), "absent.clif -o out.o", "cannot read absent.clif: "),
        (good.clone(), "in.clif -o in.clif", "in.clif is both an input and the output"),
        (good.clone(), "in.clif -o absent/out.o", "cannot write absent/out.o: "),
        (good.clone(), "in.clif -o out.o --comdat g", "--comdat: in.clif does not define %g"),
        (good.clone(), "in.clif -o out.o --profile in.clif", "in.clif: line 2: expected `NAME:"),
        (function("block0:\nretrun"), "in.clif -o out.o", "in.clif: line 4: "),
        (function("block0:"), "in.clif -o out.o", "in.clif: line 2: %f: block0"),
        (good.repeat(2), "in.clif -o out.o", "in.clif: line 7: %f: Duplicate definition"),
        (
            good.replace("%f", "u0:1"),
            "in.clif -o out.o",
            "in.clif: line 2: u0:1: u0:1 names no symbol",
        ),
        (
            format!("target s390x\ntarget x86_64{good}"),
            "in.clif -o out.o",
            "in.clif: it has 2 `target`",
        ),
        (
            format!("target x86_64-unknown-none-xcoff{good}"),
            "in.clif -o out.o",
            "binary format xcoff",
        ),
        (format!("target pulley64{good}"), "in.clif -o out.o", "`target` is not one that"),
        (
            tail_call.into(),
            "in.clif -o out.o",
            "in.clif: line 3: %f: Cranelift cannot compile this: frame",
        ),
    ];
    let sandbox = Sandbox::new();
    sandbox.write("out.o", "old");
    for (text, arguments, message) in cases {
        sandbox.write("in.clif", &text);
        let Outcome { code, stderr, .. } = clif(&sandbox, arguments);
        assert_contains(&stderr, message);
        assert_eq!((code, stderr.lines().count()), (Some(2), 1), "{stderr}");
        assert_eq!(
            (sandbox.read_text("out.o"), sandbox.read_text("in.clif")),
            ("old".into(), text)
        );
    }
}

#[test]
fn clif_warns_of_a_profile_that_it_cannot_use() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("cranelift/checksum.clif");
    compile(&sandbox, "checksum.clif -o guessed.o --guess");
    for (name, warning) in
        [("checksum", "its profile is stale"), ("other", "has no counts for any")]
    {
        sandbox.write("profile", format!("{name}:9:9\n 1: 9\n 3: 0\n !CFGChecksum: 1\n"));
        let Outcome { code, stderr, .. } =
            clif(&sandbox, "checksum.clif -o out.o --profile profile");
        assert_contains(&stderr, warning);
        assert!(code == Some(0) && sandbox.read("out.o") == sandbox.read("guessed.o"));
    }
}

fn taken_branches(sandbox: &Sandbox) -> u64 {
    count_instructions(sandbox);
    let totals = outcome(cargo("xtask callgrind").arg(sandbox.path("trace"))).stderr;
    let (totals, _) = totals.split_once(" taken branches").unwrap();
    totals.rsplit(' ').next().unwrap().parse().unwrap()
}

#[test]
#[ignore = "needs valgrind, clang and its profile runtime; run `cargo xtask test`"]
fn a_profile_from_callgrind_or_counters_halves_the_taken_branches() {
    let sandbox = Sandbox::new();
    sandbox.copy_program("cranelift/checksum.clif");
    sandbox.copy_program("cranelift/checksum_main.c");
    let build = |options: &str, compiler: &str| {
        compile(&sandbox, &format!("checksum.clif -o checksum.o{options}"));
        sandbox.run(&format!("{compiler} -O2 checksum_main.c checksum.o -o program"));
    };
    build(" --counters", "clang -fprofile-instr-generate");
    succeed(sandbox.command("./program").env("LLVM_PROFILE_FILE", "counted"));
    build("", "cc");
    sandbox.run("probelf record --exact -o recorded -- ./program");
    let before = taken_branches(&sandbox);
    for profile in ["recorded", "counted"] {
        build(&format!(" --profile {profile}"), "cc");
        assert_eq!(run(&sandbox, HOST), "6578782312500 with 400 escapes\n");
        // 99,600 turns of the loop lose a taken branch, and the other 400 gain one.
        assert_eq!(before - taken_branches(&sandbox), 99_600 - 400, "{profile}");
    }
}

/// Test machines cannot sample branches, so the branch records are those of an emulated run. They
/// cover every instruction once.
#[test]
#[ignore = "needs qemu and LLVM; run `cargo xtask test`"]
fn branch_records_give_true_counts() {
    let case = Case::new(9, 25);
    let mut module = host_module("random");
    case.define(&mut module);
    let sandbox = with_main(module.finish().emit().unwrap());
    link(&sandbox, HOST, "gcc", "-no-pie random_main.c random.o");
    sandbox.write("records", Trace::record(&sandbox, HOST).as_perf_script(&sandbox));

    let profgen = "llvm-profgen --binary=program --perfscript=records --format=text --output=-";
    for command in ["probelf profile program records -o -", profgen] {
        let profile = probelf::profile::Profile::parse(sandbox.run(command)).unwrap();
        assert!(case.check(&profile, false) > 0.9, "{command}");
    }
}
