//! Inputs and outputs that go wrong, and those that are not plain files.
#![cfg(target_os = "linux")]

use std::fs::File;
use std::os::unix::fs::{FileTypeExt, symlink};
use std::process::Stdio;

use crate::support::{Sandbox, assert_contains, outcome, repository, succeed};

const PROBELF: &str = env!("CARGO_BIN_EXE_probelf");

fn with_object() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.emit("a", &std::fs::read_to_string(repository("golden/comdat-pair.toml")).unwrap());
    sandbox
}

fn names(sandbox: &Sandbox) -> Vec<String> {
    let entries = sandbox.path("").read_dir().unwrap();
    let mut names: Vec<_> =
        entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

/// Runs probelf under limits set by shell commands.
pub fn limited(sandbox: &Sandbox, limits: &str, arguments: &str) -> crate::support::Outcome {
    outcome(sandbox.command("sh -c").arg(format!("{limits}; exec \"$0\" {arguments}")).arg(PROBELF))
}

#[test]
fn standard_streams() {
    let sandbox = with_object();
    let piped = "\"$0\" lift - < a.o | \"$0\" emit - -o - | \"$0\" groups -";
    assert_eq!(
        succeed(sandbox.command("sh -c").args([piped, PROBELF])),
        sandbox.run("probelf groups a.o")
    );
}

#[test]
fn a_bad_spec_or_a_full_disk_leaves_the_old_file() {
    let sandbox = with_object();
    let old = sandbox.read("a.o");
    sandbox.write("bad.toml", "target = 'x86_64'\n[[item]]");
    sandbox.refused("probelf emit bad.toml -o a.o");
    // A limit on file size fails a write half way, as a full disk does.
    let full = limited(
        &sandbox,
        "trap '' XFSZ; ulimit -f 1",
        "emit a.toml -o a.o --probe-naming suffixed",
    );
    assert_eq!(full.code, Some(2));
    assert_contains(&full.stderr, "error: cannot write a.o: File too large");
    assert_eq!(
        (sandbox.read("a.o"), names(&sandbox)),
        (old, ["a.o", "a.toml", "bad.toml"].map(String::from).to_vec())
    );
}

#[test]
fn outputs_that_cannot_be_written() {
    let sandbox = with_object();
    assert_contains(
        &sandbox.refused("probelf emit a.toml -o missing/a.o"),
        "cannot write missing/a.o: No such file",
    );
    assert_contains(&sandbox.refused("probelf lift a.o -o ."), "cannot write .: Is a directory");
    assert_contains(&sandbox.refused("probelf lift a.o -o new/"), "new/: is a directory");
    assert_contains(
        &sandbox.refused("probelf emit a.toml -o /dev/full"),
        "cannot write /dev/full: No space left",
    );
    for line in ["emit a.toml -o -", "lift a.o", "groups a.o", "probes a.o"] {
        let full = outcome(
            sandbox.command(&format!("probelf {line}")).stdout(File::create("/dev/full").unwrap()),
        );
        assert_eq!(full.code, Some(2), "{line}");
        assert_contains(&full.stderr, "cannot write to stdout: No space left");

        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let closed =
            outcome(sandbox.command(&format!("probelf {line}")).stdout(Stdio::from(writer)));
        assert_eq!((closed.code, &*closed.stderr), (Some(0), ""), "{line}");
    }
}

#[test]
fn an_output_may_have_the_longest_name_that_the_system_allows() {
    let (sandbox, name) = (with_object(), "x".repeat(255));
    sandbox.run(&format!("probelf emit a.toml -o {name}"));
    assert_eq!(sandbox.read(&name), sandbox.read("a.o"));
}

#[test]
fn an_input_is_never_overwritten() {
    let sandbox = with_object();
    let before = [sandbox.read("a.toml"), sandbox.read("a.o")];
    symlink("a.toml", sandbox.path("link")).unwrap();
    for line in ["emit a.toml -o a.toml", "emit a.toml -o ./link", "lift ./a.o -o a.o"] {
        assert_contains(
            &sandbox.refused(&format!("probelf {line}")),
            "the output would overwrite the input",
        );
    }
    assert_contains(
        &limited(&sandbox, ":", "emit - -o a.toml < a.toml").stderr,
        "the output would overwrite the input",
    );
    assert_eq!([sandbox.read("a.toml"), sandbox.read("a.o")], before);
}

#[test]
fn links_and_pipes_are_written_through() {
    let sandbox = with_object();
    sandbox.write("real.o", "old");
    symlink("real.o", sandbox.path("link.o")).unwrap();
    sandbox.run("probelf emit a.toml -o link.o");
    assert!(sandbox.path("link.o").is_symlink() && sandbox.read("real.o") == sandbox.read("a.o"));

    symlink("not-yet.o", sandbox.path("dangling.o")).unwrap();
    sandbox.run("probelf emit a.toml -o dangling.o");
    assert!(
        sandbox.path("dangling.o").is_symlink() && sandbox.read("not-yet.o") == sandbox.read("a.o")
    );

    sandbox.run("chmod 600 real.o");
    sandbox.run("probelf emit a.toml -o real.o");
    assert_eq!(sandbox.run("stat -c %a real.o"), "600\n");

    // A link of our own to stdout, as `/dev/stdout` is.
    symlink("/proc/self/fd/1", sandbox.path("stdout")).unwrap();
    let twice = "echo kept > log; { \"$0\" lift a.o -o stdout; \"$0\" lift a.o -o stdout; } >> log";
    succeed(sandbox.command("sh -c").args([twice, PROBELF]));
    assert_eq!(
        sandbox.read_text("log"),
        format!("kept\n{}", sandbox.run("probelf lift a.o").repeat(2))
    );
    assert!(sandbox.path("stdout").is_symlink());

    sandbox.run("mkfifo pipe");
    let pipe = sandbox.path("pipe");
    let reader = std::thread::spawn(|| std::fs::read(pipe).unwrap());
    sandbox.run("probelf emit a.toml -o pipe");
    assert_eq!(reader.join().unwrap(), sandbox.read("a.o"));
    assert!(sandbox.path("pipe").metadata().unwrap().file_type().is_fifo());
}

#[test]
fn inputs_that_cannot_be_read() {
    let sandbox = with_object();
    sandbox.write("empty", "");
    sandbox.write("cut.o", &sandbox.read("a.o")[..200]);
    for command in ["lift", "groups", "probes"] {
        for (file, cause) in [
            ("nothing", "cannot read nothing: No such file"),
            (".", "cannot read .: Is a directory"),
            ("empty", "empty: not an ELF file: it is empty"),
            ("a.toml", "a.toml: not an ELF file"),
            ("cut.o", "cut.o: malformed or cut off"),
        ] {
            assert_contains(&sandbox.refused(&format!("probelf {command} {file}")), cause);
        }
    }
    sandbox.refused("probelf groups a.o cut.o");
}

#[test]
fn a_small_spec_cannot_ask_for_much() {
    let sandbox = Sandbox::new();
    let emit = |keys: &str| {
        let first = "[[item]]\nkind = 'data'\nname = 'a'\nsection = '.data'\nbytes = '01'";
        sandbox
            .write("a.toml", format!("target = 'x86_64'\n{first}\n[[item]]\nname = 'b'\n{keys}"));
        limited(&sandbox, "ulimit -v 1048576", "emit a.toml -o a.o")
    };
    for keys in [
        "kind = 'data'\nsection = '.data'\nsize = 0x7fff_ffff_ffff",
        "kind = 'data'\nsection = '.data'\nsize = 1\nalign = 0x8000_0000",
        "kind = 'data'\nsection = '.data'\nsize = '0xffffffffffffffff'",
        "kind = 'function'\ncode = 'c3'\noffset = 0x1_0000_0000",
        "kind = 'function'\ncode = 'c3'\ncfg-hash = 1\ncounters = 4_000_000_000",
        "kind = 'section'\nsize = 0x1_0000_0000",
    ] {
        let refused = emit(keys);
        assert_eq!(refused.code, Some(2), "{keys}");
        assert_contains(&refused.stderr, "past the limit of");
    }
    // These take no room in the file.
    for keys in [
        "kind = 'data'\nsize = 0x7fff_ffff_ffff",
        "kind = 'function'\ncode = 'c3'\nalign = 0x8000_0000",
    ] {
        assert_eq!(emit(keys).code, Some(0), "{keys}");
        assert!(sandbox.read("a.o").len() < 1000);
    }
    let endless = limited(&sandbox, "ulimit -v 1048576", "groups /dev/zero");
    assert_contains(&endless.stderr, "cannot read /dev/zero: a stream must be under 256 MiB");
}

#[test]
fn a_write_that_fails_or_is_killed_leaves_no_file() {
    let sandbox = with_object();
    std::fs::create_dir(sandbox.path("links")).unwrap();
    symlink("../second.o", sandbox.path("links/first.o")).unwrap();
    symlink("real.o", sandbox.path("second.o")).unwrap();
    symlink("loop.o", sandbox.path("loop.o")).unwrap();
    let before = names(&sandbox);
    // Unless its signal is ignored, the limit kills the process in the middle of the write.
    for (limits, code) in
        [("trap '' XFSZ; ulimit -f 1", Some(2)), ("ulimit -c 0; ulimit -f 1", None)]
    {
        for output in ["links/first.o", "new.o", "a.o"] {
            assert_eq!(limited(&sandbox, limits, &format!("emit a.toml -o {output}")).code, code);
            assert_eq!(names(&sandbox), before);
        }
    }
    assert_contains(&sandbox.refused("probelf emit a.toml -o loop.o"), "loop.o: too many levels");
    sandbox.run("probelf emit a.toml -o links/first.o");
    assert_eq!(sandbox.read("real.o"), sandbox.read("a.o"));
    assert!(sandbox.path("second.o").is_symlink());
}

#[test]
fn a_read_only_golden_is_not_blessed() {
    use std::os::unix::fs::PermissionsExt;
    let (sandbox, old) = (with_object(), "There are no section groups in this file.\n");
    sandbox.write("old.groups", old);
    sandbox.write("new.groups", sandbox.run("probelf groups a.o"));
    for name in ["old.groups", "new.groups"] {
        std::fs::set_permissions(sandbox.path(name), PermissionsExt::from_mode(0o444)).unwrap();
    }
    assert_contains(&sandbox.refused("probelf diff old.groups a.o --bless"), "it is read-only");
    assert_eq!(sandbox.read_text("old.groups"), old);
    sandbox.run("probelf diff new.groups a.o --bless");
}

#[test]
fn a_json_spec_needs_no_telling_name() {
    let sandbox = with_object();
    sandbox.run("probelf lift a.o -o a.json");
    sandbox.run("probelf emit a.json -o named.o");
    sandbox.write("spec", [b"\xef\xbb\xbf\n", &sandbox.read("a.json")[..]].concat());
    for input in ["spec", "- < spec"] {
        assert_eq!(limited(&sandbox, ":", &format!("emit {input} -o b.o")).code, Some(0));
        assert_eq!(sandbox.read("b.o"), sandbox.read("named.o"));
    }
}
