//! An ARM object records its triple's architecture, and has only instructions of that architecture.

use crate::support::snapshot::{self, Identify};
use crate::support::{Sandbox, assert_contains};

const FUNCTION: &str = "[[item]]\nkind = 'function'\nname = 'f'\ncomdat = true\ncfg-hash = 1\n";

/// The attributes that a triple decides, each with its value.
fn attributes(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let dump = sandbox.run(&format!("llvm-readelf -A {file}"));
    let tags = ["CPU_arch", "CPU_arch_profile", "ARM_ISA_use", "THUMB_ISA_use", "ABI_VFP_args"];
    let ours = dump
        .split("Attribute {")
        .filter(|it| tags.iter().any(|tag| it.contains(&format!(": {tag}\n"))));
    ours.map(|it| it.split('}').next().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn attributes_are_clangs_and_survive_lifting() {
    let sandbox = Sandbox::new();
    sandbox.write("f.c", "void f(void) {}");
    let machines = "armv4 armv4t thumbv4t armv5 armv5te armv5tej xscale armv6 armv6k armv6kz armv6t2 \
                    thumbv6 thumbv6m armv6m armv7 armv7l armv7a armebv7 armv7eb armv7ve armv7r thumbv7 \
                    thumbv7m thumbv7em thumbebv7m armv8 armv8.2a armv8r armv9a thumbv8m.base \
                    thumbv8m.main thumbv8.1m.main";
    let systems = "linux-gnueabi linux-gnueabihf linux-musleabihf linux-androideabi none-eabi \
                   none-eabihf freebsd netbsd netbsd-eabi netbsd-eabihf openbsd fuchsia haiku";
    let triples = (machines.split(' ').map(|it| format!("{it}-none-eabi")))
        .chain(systems.split(' ').map(|it| format!("arm-unknown-{it}")))
        .chain(["armv7-linux-gnueabihf", "thumbv7em-none-eabihf"].map(str::to_owned));
    let body = format!("{FUNCTION}code = [{{ probe = 1 }}, 'ret']");
    sandbox.emit("bare", &format!("target = 'arm'\n{body}"));
    assert!(attributes(&sandbox, "bare.o").is_empty());
    for triple in triples {
        sandbox.run(&format!("clang -w --target={triple} -c f.c"));
        sandbox.emit("ours", &format!("target = '{triple}'\n{body}"));
        let expected = attributes(&sandbox, "f.o");
        assert!(expected.len() >= 2, "{triple}");
        assert_eq!(attributes(&sandbox, "ours.o"), expected, "{triple}");
        assert_eq!(sandbox.run("llvm-readelf -g ours.o"), sandbox.run("llvm-readelf -g bare.o"));
        // An OS ABI other than System V or GNU adds a key, but the form stays ordinary.
        assert_eq!(sandbox.attempt("probelf lift ours.o -o again.toml").stderr, "");
        sandbox.run("probelf emit again.toml -o again.o");
        let [before, after] = ["ours.o", "again.o"].map(|it| sandbox.read(it));
        snapshot::assert_same(&before, &after, Identify::ByIndex, &triple);
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_specs_own_attributes_replace_the_implied_ones() {
    let sandbox = Sandbox::new();
    let own = "kind = 'section'\nname = '.ARM.attributes'\ntype = 'SHT_ARM_ATTRIBUTES'\n\
               bytes = '41 11000000 616561626900 01 07000000 0606'";
    sandbox.emit("a", &format!("target = 'armv7-linux-gnueabihf'\n[[item]]\n{own}"));
    let found = attributes(&sandbox, "a.o");
    assert_eq!(found.len(), 1);
    assert_contains(&found[0], "ARM v6");
}

#[test]
fn an_instruction_that_the_cpu_lacks_is_refused() {
    let sandbox = Sandbox::new();
    for (target, keys, why) in [
        ("thumbv6m-none-eabi", "code = [{ jump = 'g' }]", "has no jump"),
        ("thumbv4t-none-eabi", "code = [{ jump = 'g' }]", "has no jump"),
        ("armv6-none-eabi", "thumb = true\ncode = [{ jump = 'g' }]", "has no jump"),
        ("thumbv7m-none-eabi", "thumb = false\ncode = 'ret'", "has only Thumb code"),
        ("armv4-none-eabi", "thumb = true\ncode = 'nop'", "has no Thumb code"),
    ] {
        sandbox.write("a.toml", format!("target = '{target}'\n{FUNCTION}{keys}"));
        assert_contains(&sandbox.refused("probelf emit a.toml -o a.o"), why);
    }
}
