//! `probelf check -- COMMAND`, under both drivers and four linkers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

use super::{KEY, LOSER, assemble};
use crate::support::{Outcome, Sandbox, assert_contains, llvm_bin, outcome, succeed};

const LINKERS: [&str; 4] = ["lld", "bfd", "gold", "mold"];

/// `probelf check` with LLVM 22 first on the PATH.
fn check_command(sandbox: &Sandbox, line: &str, more: &[&str]) -> Command {
    let path = format!("{}:{}", llvm_bin().display(), std::env::var("PATH").unwrap());
    let mut command = sandbox.command(&format!("probelf check {line}"));
    command.args(more).env("PATH", path);
    command
}

fn check(sandbox: &Sandbox, line: &str, more: &[&str]) -> Outcome {
    outcome(&mut check_command(sandbox, line, more))
}

/// The status, and each error as its name and file.
fn errors(sandbox: &Sandbox, link: &str) -> (i32, Vec<String>) {
    let Outcome { code, stdout, stderr } = check(sandbox, &format!("--json -- {link}"), &[]);
    let report: Value =
        serde_json::from_str(&stdout).unwrap_or_else(|_| panic!("{link}: {stderr}"));
    let errors = report["findings"].as_array().unwrap().iter().filter(|it| it["level"] == "error");
    let shown =
        |it: &Value| format!("{} {}", it["name"], it["file"]).replace('"', "").replace("./", "");
    (code.unwrap(), errors.map(shown).collect())
}

fn snapshot(sandbox: &Sandbox) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let paths = sandbox.run("find .");
    paths.lines().map(|path| (path.into(), std::fs::read(sandbox.path(path)).ok())).collect()
}

/// `table` in its own group, with this many bytes, and a function that uses it.
fn sized(function: &str, size: u32) -> String {
    format!(
        ".section .bss.table,\"awG\",@nobits,table,comdat; .weak table; .type table,@object
         table: .zero {size}; .size table,{size}
         .text; .globl {function}; {function}: movb $1, table(%rip); xor %eax, %eax; ret"
    )
}

fn calling(callees: &str) -> String {
    let calls = callees.split(' ').map(|callee| format!("call {callee}; "));
    format!(
        ".text; .globl main; main: push %rax; {} pop %rax; xor %eax, %eax; ret",
        String::from_iter(calls)
    )
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn only_the_members_that_are_loaded_count() {
    let sandbox = Sandbox::new();
    assemble(&sandbox, "main", &format!("{}\n{}", sized("first", 8), calling("used")));
    assemble(&sandbox, "used", &sized("used", 8));
    assemble(&sandbox, "spare", &sized("spare", 16));
    sandbox.run("mkdir sub");
    sandbox.run("llvm-ar rc libfull.a spare.o used.o");
    sandbox.run("llvm-ar rcT sub/libthin.a spare.o used.o");
    sandbox.write("script.ld", "GROUP(libfull.a)");
    for linker in LINKERS {
        for driver in ["clang", "gcc"] {
            let link = format!("{driver} -fuse-ld={linker} main.o");
            for library in ["-L. -lfull", "script.ld", "-Lsub -lthin", "libfull.a libfull.a"] {
                assert_eq!(errors(&sandbox, &format!("{link} {library}")), (0, vec![]), "{link}");
            }
            for asked in
                ["-Wl,-u,spare libfull.a", "-Wl,--whole-archive libfull.a -Wl,--no-whole-archive"]
            {
                let expected = (1, vec!["odr-violation libfull.a(spare.o)".to_owned()]);
                assert_eq!(errors(&sandbox, &format!("{link} {asked}")), expected, "{link}");
            }
            let (status, found) = errors(&sandbox, &format!("{link} -u spare sub/libthin.a"));
            assert!(status == 1 && found[0].contains("spare.o"), "{link}: {found:?}");
        }
    }
    for linker in ["lld", "gold", "mold"] {
        let link =
            format!("clang -fuse-ld={linker} main.o -Wl,--start-lib spare.o used.o -Wl,--end-lib");
        assert_eq!(errors(&sandbox, &link), (0, vec![]), "{linker}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn members_of_one_name_are_told_apart() {
    let sandbox = Sandbox::new();
    sandbox.run("mkdir a b c");
    for (folder, size) in [("a", 16), ("b", 8), ("c", 32)] {
        assemble(&sandbox, &format!("{folder}/u(1)"), &sized(&format!("of_{folder}"), size));
    }
    sandbox.run("llvm-ar qc lib(x).a a/u(1).o b/u(1).o c/u(1).o");
    for (callees, sizes) in
        [("of_b", ""), ("of_c", "has 32 bytes, but 8"), ("of_b of_a", "has 16 bytes, but 8")]
    {
        assemble(&sandbox, "main", &format!("{}\n{}", sized("first", 8), calling(callees)));
        for linker in LINKERS {
            let report =
                check(&sandbox, &format!("-- clang -fuse-ld={linker} main.o lib(x).a"), &[]);
            assert_eq!(report.code, Some((!sizes.is_empty()).into()), "{linker}: {report:?}");
            assert_contains(&report.stdout, sizes);
            assert!(!report.stdout.contains("more like it"), "{linker}: {report:?}");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn a_failed_link_has_the_linker_s_message_and_the_cause() {
    let sandbox = Sandbox::new();
    assemble(&sandbox, "main", &format!("{KEY}\n{}", calling("needs_extra")));
    assemble(&sandbox, "idle", &format!("{KEY}\n{}", calling("key")));
    assemble(&sandbox, "loser", LOSER);
    sandbox.run("llvm-ar rc libloser.a loser.o");
    for linker in LINKERS {
        let expected = (1, vec!["discarded-definition libloser.a(loser.o)".to_owned()]);
        for files in
            ["main.o -L. -lloser", "idle.o -Wl,--whole-archive -L. -lloser -Wl,--no-whole-archive"]
        {
            assert_eq!(
                errors(&sandbox, &format!("clang -fuse-ld={linker} {files}")),
                expected,
                "{linker}"
            );
        }
        for (files, message) in
            [("main.o", "needs_extra"), ("main.o -lnone", "none"), ("none.o", "none.o")]
        {
            let failed = check(&sandbox, &format!("-- clang -fuse-ld={linker} {files}"), &[]);
            assert_eq!((failed.code, &*failed.stdout), (Some(1), ""), "{linker}");
            assert_contains(&failed.stderr, message);
            assert_contains(&failed.stderr, "error: the link failed");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn a_lost_definition_is_an_error_just_if_the_link_or_the_program_fails() {
    let sandbox = Sandbox::new();
    assemble(&sandbox, "busy", &format!("{KEY}\n{}", calling("needs_extra")));
    assemble(&sandbox, "idle", &format!("{KEY}\n{}", calling("key")));
    assemble(&sandbox, "strong", LOSER);
    assemble(&sandbox, "weak", &LOSER.replace(".globl extra", ".weak extra"));
    assemble(&sandbox, "extra", ".text; .globl extra; .type extra,@function; extra: ret");
    sandbox.run("clang -shared extra.o -o libextra.so");
    let mut seen = [0; 3];
    for linker in LINKERS {
        for files in ["busy.o strong.o", "busy.o weak.o", "idle.o strong.o", "idle.o weak.o"] {
            for more in [
                "",
                "-Wl,--gc-sections",
                "-Wl,--gc-sections,-x",
                "-s -Wl,--gc-sections",
                "./libextra.so",
            ] {
                let link = format!("clang -fuse-ld={linker} {files} {more} -o program");
                let links = sandbox.attempt(&link).code == Some(0);
                let works = links && sandbox.attempt("./program").code == Some(0);
                let (status, found) = errors(&sandbox, &link);
                // Without `--gc-sections`, the dead call to 0 is still in the program.
                let is_latent = works && more.is_empty();
                assert_eq!(status == 0, works && !is_latent, "{link}: {found:?}");
                assert_eq!(
                    found.iter().any(|it| it.starts_with("discarded-definition")),
                    status == 1,
                    "{link}"
                );
                seen[usize::from(links) + usize::from(works)] += 1;
            }
        }
    }
    assert!(!seen.contains(&0), "links should fail, crash and work: {seen:?}");
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn the_symbols_of_the_output_do_not_mislead() {
    let sandbox = Sandbox::new();
    let weak = LOSER.replace(".globl extra", ".weak extra");
    assemble(&sandbox, "busy", &format!("{KEY}\n{}", calling("needs_extra")));
    assemble(&sandbox, "idle", &format!("{KEY}\n{}", calling("key")));
    assemble(&sandbox, "weak", &weak);
    assemble(&sandbox, "namesake", ".type extra,@function; extra: ret");
    assemble(&sandbox, "nameless", &format!("{weak}\n.section .data.dead,\"aw\"; .quad extra"));
    assemble(&sandbox, "local", &LOSER.replace(".globl extra;", "").replace("@PLT", ""));
    for linker in LINKERS {
        let status = |files: &str| errors(&sandbox, &format!("clang -fuse-ld={linker} {files}"));
        assert_eq!(status("idle.o nameless.o -Wl,--gc-sections"), (0, vec![]), "{linker}");
        assert_eq!(
            status("busy.o weak.o namesake.o"),
            (1, vec!["discarded-definition weak.o".into()]),
            "{linker}"
        );
        assert_eq!(
            status("busy.o local.o -s"),
            (1, vec!["discarded-reference local.o".into()]),
            "{linker}"
        );
        assert_eq!(status("busy.o weak.o -Wl,--defsym=extra=main"), (0, vec![]), "{linker}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn shared_libraries_and_partial_links_are_checked() {
    let sandbox = Sandbox::new();
    let hidden = |function, size| sized(function, size) + "; .hidden table";
    assemble(&sandbox, "first", &format!("{}\n{}", hidden("first", 8), calling("used@PLT")));
    assemble(&sandbox, "spare", &hidden("spare", 32));
    for size in [8, 16] {
        assemble(&sandbox, "used", &hidden("used", size));
        sandbox.run("llvm-ar rc lib.a spare.o used.o");
        for linker in LINKERS {
            for kind in ["-r", "-shared"] {
                let expected =
                    Vec::from_iter((size != 8).then(|| "odr-violation lib.a(used.o)".to_owned()));
                assert_eq!(
                    errors(&sandbox, &format!("ld.{linker} {kind} first.o lib.a")).1,
                    expected,
                    "{linker} {kind}"
                );
            }
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn what_an_option_allows_is_no_error() {
    let sandbox = Sandbox::new();
    let defining =
        |group| format!(".section .text.f,\"axG\",@progbits,{group},comdat; .globl f; f: ret");
    assemble(&sandbox, "one", &format!("{}\n{}", defining("one"), calling("f")));
    assemble(&sandbox, "two", &defining("two"));
    for linker in LINKERS {
        let link = format!("clang -fuse-ld={linker} one.o two.o");
        assert_eq!(
            errors(&sandbox, &link),
            (1, vec!["duplicate-definition two.o".to_owned()]),
            "{linker}"
        );
        assert_eq!(
            errors(&sandbox, &format!("{link} -Wl,--allow-multiple-definition")),
            (0, vec![])
        );
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn no_file_is_written_or_left_behind() {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", "int main(void) { return 0; }");
    sandbox.run("clang -c main.c");
    ["kept", "kept map", "kept.d", "kept.tar"]
        .iter()
        .for_each(|name| sandbox.write(name, "precious"));
    sandbox.write("outer.rsp", "-Wl,@inner.rsp\r\n-o kept\r\n");
    sandbox.write("inner.rsp", "-Map 'kept map'");
    let wide = "\u{feff}-Wl,-Map=kept.d".encode_utf16().flat_map(u16::to_le_bytes);
    sandbox.write("wide.rsp", Vec::from_iter(wide));
    sandbox.run("mkdir t,mp");
    let before = snapshot(&sandbox);
    let run = |link: &str, more: &[&str]| {
        let mut command = check_command(&sandbox, &format!("-- {link}"), more);
        let result = outcome(command.env("TMPDIR", "t,mp"));
        assert_eq!(
            (result.code, &*result.stdout),
            (Some(0), ""),
            "{link} {more:?}: {}",
            result.stderr
        );
        assert!(snapshot(&sandbox) == before, "{link} {more:?}");
    };
    for linker in LINKERS {
        for driver in ["clang", "gcc"] {
            let link = format!("{driver} -fuse-ld={linker}");
            for given in [
                "",
                "-okept",
                "-Wl,-o,kept",
                "@outer.rsp",
                "-Wl,-M",
                "-Wl,--dependency-file=kept.d",
            ] {
                run(&format!("{link} main.o {given}"), &[]);
            }
            for given in [
                "-MD -MF kept.d -save-temps -o kept",
                "-MMD -MFkept.d @outer.rsp",
                "-Wp,-MD,kept.d",
            ] {
                run(&format!("{link} main.c {given}"), &[]);
            }
            run(
                &format!("{link} main.o -Xlinker"),
                &["--Map=kept map", "-Wl,-soname,$(touch x);`touch y`"],
            );
        }
        run(&format!("ld.{linker} main.o -e main --output=kept -Map kept.d"), &[]);
    }
    run(
        "ld.lld main.o -e main --reproduce=kept.tar --why-extract=kept.d --print-archive-stats=kept",
        &[],
    );
    run("ccache clang main.o -fsave-optimization-record", &[]);
    run("clang -o kept -- main.o", &[]);
    run("clang main.o @wide.rsp", &[]);
    // The last option lacks its value, and so takes the first word that is added.
    for program in ["ld.bfd", "ld.gold", "ld.lld", "mold", "gcc", "clang"] {
        for last in ["-L", "-o", "-Wl,-rpath"] {
            check(&sandbox, &format!("-- {program} main.o -o kept {last}"), &[]);
            assert!(snapshot(&sandbox) == before, "{program} {last}");
        }
    }
    run("mold -run cc main.o", &[]);
}

#[test]
#[ignore = "needs clang and make; run `cargo xtask test`"]
fn a_command_that_is_no_link_is_refused_and_writes_nothing() {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", "int main(void) { return 0; }");
    sandbox.write("Makefile", "all:\n\ttouch made\n");
    let before = snapshot(&sandbox);
    for (command, cause) in [
        (&["sh", "-c", "touch made"][..], "sh is neither a compiler, nor lld"),
        (&["make"], "make is neither"),
        (&["echo", "main.o"], "echo is neither"),
        (&["clang", "-c", "main.c"], "the command does not link"),
        (&["clang", "main.c", "-Wl,--save-temps"], "`save-temps` would write beside your files"),
        (&["./none", "main.c"], "cannot run ./none"),
        (&["clang", "@/dev/stdin"], "a response file must be a regular file"),
    ] {
        let refused = check(&sandbox, "--", command);
        assert_eq!((refused.code, &*refused.stdout), (Some(2), ""), "{command:?}");
        assert_contains(&refused.stderr, cause);
    }
    assert!(snapshot(&sandbox) == before);
}

#[test]
#[ignore = "needs LLVM 22, GCC and four linkers; run `cargo xtask test`"]
fn objects_that_the_command_compiles_are_checked_or_reported() {
    let sandbox = Sandbox::new();
    sandbox.run("mkdir sub");
    let source = |size, function| {
        format!("inline char table[{size}]; int {function}() {{ return table[0]; }}")
    };
    sandbox.write("main.cpp", source(4, "main"));
    ["other.cpp", "sub/main.cpp"].iter().for_each(|name| sandbox.write(name, source(9, "other")));
    for driver in ["clang++", "g++"] {
        let found = check(&sandbox, &format!("-- {driver} -std=c++17 main.cpp other.cpp"), &[]);
        assert_contains(
            &found.stdout,
            "other.o: error[odr-violation]: symbol `table` has 9 bytes, but 4 in ",
        );
        let unseen = check(&sandbox, &format!("-- {driver} -std=c++17 main.cpp sub/main.cpp"), &[]);
        assert_eq!(unseen.stdout.matches("warning[not-examined]").count(), 2, "{unseen:?}");
    }
    let others = ["bfd", "gold", "mold"].map(|linker| format!("g++ -fuse-ld={linker}"));
    for driver in others.iter().map(String::as_str).chain(["clang++ -fuse-ld=lld"]) {
        sandbox.run(&format!("{driver} -std=c++17 -flto -c main.cpp"));
        let unseen = check(&sandbox, &format!("-- {driver} -flto main.o"), &[]);
        assert_contains(&unseen.stdout, ".o: warning[not-examined]");
        assert_eq!((unseen.code, unseen.stdout.lines().count()), (Some(0), 2), "{unseen:?}");
    }
}

#[test]
#[ignore = "needs LLVM 22 and four linkers; run `cargo xtask test`"]
fn the_linked_file_is_checked_too() {
    let sandbox = Sandbox::new();
    let item = "{ kind = 'function', name = 'main', comdat = true, cfg-hash = 1, code = [{ probe = 1 }, 'ret'] }";
    sandbox.emit("main", &format!("target = 'x86_64'\nprobe-naming = 'suffixed'\nitem = [{item}]"));
    sandbox.write("merge.ld", sandbox.run("probelf linker-script"));
    for linker in LINKERS {
        let found = check(&sandbox, &format!("-- clang -fuse-ld={linker} main.o -o program"), &[]);
        assert_contains(&found.stdout, "program: warning[unmerged-probe-sections]");
    }
    assert_eq!(check(&sandbox, "-- clang -fuse-ld=lld main.o -T merge.ld", &[]).stdout, "");
}

/// A linker that takes its time, and leaves the file `started` when it begins to link.
fn write_slow_linker(sandbox: &Sandbox) {
    let script =
        "#!/bin/sh\ncase \"$*\" in *--trace*) : > started; sleep 2;; esac\nexec ld.bfd \"$@\"\n";
    sandbox.write("slow", script);
    sandbox.run("chmod +x slow");
    assemble(sandbox, "main", ".globl _start; _start: ret");
}

#[test]
#[ignore = "needs GNU ld, and script from util-linux; run `cargo xtask test`"]
fn a_long_run_shows_progress_only_on_a_terminal() {
    let sandbox = Sandbox::new();
    write_slow_linker(&sandbox);
    let mut terminal = sandbox.command("script --quiet --return /dev/null --command");
    terminal
        .arg("\"$PROBELF\" check -- ./slow main.o")
        .env("PROBELF", env!("CARGO_BIN_EXE_probelf"));
    assert_contains(&succeed(terminal.env("TERM", "xterm")), "linking ");
    assert_eq!(check(&sandbox, "-- ./slow main.o", &[]).stderr, "");
}

#[cfg(unix)]
#[test]
#[ignore = "needs GNU ld; run `cargo xtask test`"]
fn a_signal_leaves_no_scratch_folder() {
    let sandbox = Sandbox::new();
    write_slow_linker(&sandbox);
    sandbox.run("mkdir tmp");
    let mut command = sandbox.command("probelf check -- ./slow main.o");
    let mut child = command.env("TMPDIR", "tmp").spawn().unwrap();
    while !sandbox.path("started").exists() {
        assert_eq!(child.try_wait().unwrap(), None);
        std::thread::sleep(std::time::Duration::from_millis(10));
    }
    let pid = nix::unistd::Pid::from_raw(child.id() as i32);
    nix::sys::signal::kill(pid, nix::sys::signal::SIGTERM).unwrap();
    assert_eq!(child.wait().unwrap().code(), Some(2));
    assert_eq!(sandbox.run("ls -A tmp"), "");
}
