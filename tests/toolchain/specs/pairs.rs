//! The linker tests in `programs/pairs`, each of which is written as a spec and as assembly.

use std::path::PathBuf;

use crate::support::{Sandbox, assert_contains, llvm_bin, repository, succeed};

/// The path of each spec, its text, and its assembly.
fn pairs() -> Vec<(PathBuf, String, String)> {
    let files = repository("tests/programs/pairs").read_dir().unwrap().map(|it| it.unwrap().path());
    let read = |path| std::fs::read_to_string(path).unwrap();
    let specs = files.filter(|path| path.extension().unwrap() == "toml");
    specs.map(|it| (it.clone(), read(it.clone()), read(it.with_extension("s")))).collect()
}

/// Each file of an assembly, which has several if lines such as `#--- b.s` divide it.
fn files(assembly: &str) -> Vec<(&str, &str)> {
    match assembly.strip_prefix("#--- ") {
        Some(files) => files.split("#--- ").map(|it| it.split_once(".s\n").unwrap()).collect(),
        None => vec![("a", assembly)],
    }
}

/// The bytes of each section that has no indices, and is not padded as the writer pleases.
fn contents(sandbox: &Sandbox, object: &str) -> Vec<String> {
    let dump = sandbox.run(&format!("llvm-objdump -s {object}.o"));
    let tables = [".strtab", ".symtab", ".rela", ".group", ".llvm_addrsig", ".eh_frame"];
    let sections = dump.split("Contents of section ").skip(1);
    let mut sections =
        Vec::from_iter(sections.filter(|it| !tables.iter().any(|name| it.starts_with(name))));
    sections.sort();
    sections.into_iter().map(str::to_owned).collect()
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_spec_and_its_assembly_have_the_same_bytes_and_pass_the_same_test() {
    for (path, spec, assembly) in pairs() {
        let (ours, llvm, files) = (Sandbox::new(), Sandbox::new(), files(&assembly));
        let output = if files.len() > 1 { "." } else { "a.o" };
        ours.run_with(&format!("probelf emit --target x86_64 -o {output}"), [&path]);
        for (name, text) in files {
            llvm.write("in.s", text);
            llvm.run(&format!("llvm-mc -triple=x86_64-linux -filetype=obj in.s -o {name}.o"));
            assert_eq!(contents(&ours, name), contents(&llvm, name), "{path:?}");
        }
        let search = format!("{}:{}", llvm_bin().display(), std::env::var("PATH").unwrap());
        for sandbox in [ours, llvm] {
            sandbox.write("test.toml", &spec);
            for line in spec.lines().filter_map(|it| it.strip_prefix("# RUN: ")) {
                let line = line.replace("%s", "test.toml");
                succeed(sandbox.command("bash -o pipefail -c").arg(line).env("PATH", &search));
            }
        }
    }
}

#[test]
fn the_manual_has_the_lengths_of_the_specs_and_of_their_assembly() {
    let is_counted = |line: &&str| line.starts_with("#---") || !line.starts_with('#');
    let (mut lengths, mut ratios) = ([Vec::new(), Vec::new()], Vec::new());
    for (path, spec, assembly) in pairs() {
        let lines = Vec::from_iter(spec.lines().filter(is_counted));
        assert!(lines.iter().all(|it| it.len() <= 100 && !it.contains("offset")), "{path:?}");
        let counts = [lines.len(), assembly.lines().filter(is_counted).count()];
        lengths.iter_mut().zip(counts).for_each(|(all, count)| all.push(count as f64));
        ratios.push(counts[0] as f64 / counts[1] as f64);
    }
    let median = |mut all: Vec<f64>| {
        all.sort_by(f64::total_cmp);
        all[(all.len() - 1) / 2].midpoint(all[all.len() / 2])
    };
    let (count, ratio, [spec, assembly]) = (ratios.len(), median(ratios), lengths.map(median));
    assert!(ratio <= 1.0 && spec <= assembly);
    let manual =
        std::fs::read_to_string(repository("docs/linker-tests.md")).unwrap().replace('\n', " ");
    assert_contains(&manual, &format!("has {count} tests"));
    assert_contains(&manual, &format!("has {spec} lines and the median assembly {assembly}"));
    assert_contains(&manual, &format!("median of their ratios is {ratio:.2}"));
}
