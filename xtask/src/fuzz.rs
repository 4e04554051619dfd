//! `cargo xtask fuzz`: runs libFuzzer on each parser, starting from real inputs.

use std::path::Path;

use xshell::{Shell, cmd};

use crate::tools;

#[path = "../../tests/support/synthetic/perf_data.rs"]
mod perf_data;

/// Each parser in `tests/support/exercise.rs`, and the extensions of the seeds that suit it.
const PARSERS: &[(&str, &[&str])] = &[
    ("spec", &["toml", "json"]),
    ("lift", &["o"]),
    ("probes", &["o", "so"]),
    ("check", &["o", "so"]),
    ("dump", &["groups"]),
    ("profile", &["profile"]),
    ("profraw", &["profraw"]),
    ("callgrind", &["callgrind"]),
    ("perf-data", &["perf"]),
    ("perf-script", &["script"]),
    ("unsymbolized", &["counts"]),
];

#[derive(clap::Args)]
pub struct Args {
    /// The parsers to fuzz; all by default
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(PARSERS.iter().map(|parser| parser.0)))]
    parsers: Vec<String>,
    /// How long to fuzz each
    #[arg(long, default_value_t = 300)]
    seconds: u32,
}

pub fn run(shell: &Shell, args: &Args) -> anyhow::Result<()> {
    tools::ensure(shell, &[tools::LLVM, tools::FOR_TESTS].concat())?;
    if which::which("cargo-fuzz").is_err() {
        // The newest versions of its dependencies may need a newer Rust than ours.
        cmd!(shell, "cargo install --locked cargo-fuzz").run()?;
    }
    let work = shell.create_dir("target/fuzz")?;
    let seeds = shell.create_dir(work.join("seeds"))?;
    make_seeds(shell, &seeds)?;
    make_binary_profile_seeds(shell, &seeds)?;

    let is_chosen =
        |name: &str| args.parsers.is_empty() || args.parsers.iter().any(|it| it == name);
    for &(name, extensions) in PARSERS.iter().filter(|parser| is_chosen(parser.0)) {
        let corpus = shell.create_dir(work.join(name))?;
        for seed in shell.read_dir(&seeds)? {
            if extensions.iter().any(|&extension| seed.extension() == Some(extension.as_ref())) {
                shell.copy_file(seed, &corpus)?;
            }
        }
        // The parsers are safe Rust, so overflow checks find more than a sanitizer would.
        let seconds = args.seconds.to_string();
        cmd!(shell, "cargo fuzz run --fuzz-dir xtask/fuzz --target-dir {work} --sanitizer none --debug-assertions --release parsers {corpus}")
            .args(["--", &format!("-max_total_time={seconds}"), "-timeout=10", "-rss_limit_mb=1024", "-max_len=32768"])
            .arg(format!("-artifact_prefix={}/{name}-", work.display()))
            .env("PROBELF_FUZZ", name)
            .run()?;
    }
    Ok(())
}

/// The test inputs and their objects, and compiler output in both encodings, linked and lifted.
fn make_seeds(shell: &Shell, seeds: &Path) -> anyhow::Result<()> {
    let probelf = || cmd!(shell, "cargo run --quiet --bin probelf --").quiet();
    let folders =
        ["golden", "tests/programs/broken", "tests/programs/profiles"].map(|it| shell.read_dir(it));
    for file in folders.into_iter().collect::<Result<Vec<_>, _>>()?.concat() {
        shell.copy_file(&file, seeds)?;
        if let Some(name) = file
            .file_name()
            .filter(|_| file.extension().is_some_and(|it| it == "toml" || it == "json"))
        {
            let has_several = shell.read_file(&file)?.contains("[[object]]");
            probelf()
                .arg("emit")
                .arg(&file)
                .arg("-o")
                .arg(seeds.join(name).with_extension(if has_several { "a" } else { "o" }))
                .run()?;
        }
    }
    let llvm = tools::llvm_bin();
    let compilers = [
        ("new", llvm.join("clang++")),
        ("unlinked", "clang++-16".into()),
        ("absolute", "clang++-14".into()),
    ];
    for (name, compiler) in compilers {
        let object = seeds.join(name).with_extension("o");
        cmd!(shell, "{compiler} -O2 -fPIC -fpseudo-probe-for-profiling -c tests/programs/freestanding.cpp -o {object}").quiet().run()?;
        for (suffix, linker) in [
            ("lld.so", llvm.join("ld.lld")),
            ("gold.so", "ld.gold".into()),
            ("mold.so", "mold".into()),
        ] {
            let library = object.with_extension(suffix);
            cmd!(shell, "{linker} -shared -z muldefs {object} {object} -o {library}")
                .quiet()
                .run()?;
        }
    }
    // GNU as lays objects out differently from LLVM and from us.
    let object = seeds.join("gnu.o");
    cmd!(shell, "g++ -O2 -c tests/programs/freestanding.cpp -o {object}").quiet().run()?;
    for spec in ["new.toml", "new.json"] {
        probelf().arg("lift").arg(seeds.join("new.o")).arg("-o").arg(seeds.join(spec)).run()?;
    }
    Ok(())
}

/// Synthesised `perf.data`, and real raw profiles with compressed names and value profiles.
fn make_binary_profile_seeds(shell: &Shell, seeds: &Path) -> anyhow::Result<()> {
    for (number, bytes) in perf_data::seeds().into_iter().enumerate() {
        shell.write_file(seeds.join(format!("{number}.perf")), bytes)?;
    }
    let (clang, program) = (tools::llvm_bin().join("clang"), seeds.join("flow"));
    for kind in ["instr-generate", "generate"] {
        cmd!(shell, "{clang} -O2 -fprofile-{kind} tests/programs/flow.c -o {program}")
            .quiet()
            .run()?;
        shell
            .cmd(&program)
            .env("LLVM_PROFILE_FILE", seeds.join(format!("{kind}.profraw")))
            .read()?;
    }
    Ok(())
}
