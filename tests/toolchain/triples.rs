//! Every triple of clang and rustc for our architectures gives the compiler's ABI, or is refused.

use probelf::{Function, Object, Target};

use crate::support::{Sandbox, assert_contains};

/// The class, byte order, OS ABI, machine and flags of an object with one function, and whether
/// that function is Thumb. `None` if it is not ELF.
fn abi(bytes: &[u8]) -> Option<(Vec<u8>, bool)> {
    let flags = if bytes.strip_prefix(b"\x7fELF")?[0] == 2 { 48 } else { 36 };
    // GNU only says that the object uses an extension, such as a retained section.
    let os_abi = [if bytes[7] == 3 { 0 } else { bytes[7] }];
    let fields = [&bytes[4..6], &os_abi, &bytes[18..20], &bytes[flags..flags + 4]].concat();
    Some((fields, bytes.windows(3).any(|name| name == b"$t\0")))
}

/// Compares our object for `triple` with the compiler's. Returns the difference, if there is one.
fn difference(triple: &str, theirs: &[u8]) -> Option<String> {
    let theirs = abi(theirs)?;
    let target = match triple.parse::<Target>() {
        Ok(target) => target,
        Err(error) => {
            let message = error.to_string();
            assert_contains(&message, triple);
            let is_elf_v1 = message.contains("ELFv1") && theirs.0.last() != Some(&2);
            let is_narrow = message.contains("32-bit ABIs") && theirs.0[0] == 1;
            return (!is_elf_v1 && !is_narrow).then_some(message);
        }
    };
    let mut object = Object::new(target);
    let mut function = Function::new(object.symbol("f").unwrap());
    object.add_function(function.code(&[0; 4])).unwrap();
    let ours = abi(&object.to_bytes().unwrap()).unwrap();
    (ours != theirs).then(|| format!("{triple}: {ours:?}, not {theirs:?}"))
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn clangs_triples() {
    let sandbox = Sandbox::new();
    sandbox.write("f.c", "void f(void) {}");
    let machines = "x86_64 i686 aarch64 aarch64_be armv7 armebv7 armv7m riscv32 riscv64 s390x \
                    powerpc64 powerpc64le loongarch64";
    let systems = "elf none-elf linux-gnu linux-musl linux-android linux-ohos freebsd freebsd12 \
                   kfreebsd openbsd netbsd dragonfly fuchsia solaris haiku rtems hermit hurd ps4 \
                   ps5 serenity liteos managarm";
    let others = "loongarch64-linux-gnuf32 loongarch64-linux-gnuf64 loongarch64-linux-muslsf \
                  armv6m-none-eabi armv8.1m.main-none-eabi armv7r-none-eabihf xscale-none-eabi \
                  x86_64-linux-gnux32 powerpc64-unknown-freebsd13.1 riscv64-elf";
    let each =
        |machine| systems.split(' ').map(move |system| format!("{machine}-unknown-{system}"));
    let triples = machines.split(' ').flat_map(each).chain(others.split(' ').map(str::to_owned));
    let (mut compared, mut differences) = (0, Vec::new());
    for triple in triples {
        if sandbox.attempt(&format!("clang -w --target={triple} -c f.c")).code == Some(0) {
            compared += 1;
            differences.extend(difference(&triple, &sandbox.read("f.o")));
        }
    }
    assert!(compared > 290 && differences.is_empty(), "{compared}: {}", differences.join("\n"));
}

#[test]
#[ignore = "runs rustc for every target; run `cargo xtask test`"]
fn rustcs_triples() {
    let sandbox = Sandbox::new();
    // With no `core`, no target needs to be installed.
    sandbox.write(
        "f.rs",
        r#"#![feature(no_core, lang_items)] #![no_core] #![crate_type = "lib"]
           #[lang = "pointee_sized"] trait P {} #[lang = "meta_sized"] trait M: P {}
           #[lang = "sized"] trait S: M {} #[unsafe(no_mangle)] pub fn f() {}"#,
    );
    let ours = [
        "x86_64",
        "i586",
        "i686",
        "aarch64",
        "arm",
        "thumb",
        "riscv",
        "s390x",
        "powerpc64",
        "loongarch64",
    ];
    let (mut compared, mut differences) = (0, Vec::new());
    for triple in sandbox.run("rustc --print target-list").lines() {
        if !ours.iter().any(|machine| triple.starts_with(machine)) || triple.contains("-apple-") {
            continue;
        }
        let mut rustc = sandbox.command(&format!("rustc --target={triple} --emit=obj=f.o f.rs"));
        crate::support::succeed(rustc.env("RUSTC_BOOTSTRAP", "1"));
        compared += 1;
        // clang knows this triple too, and its meaning wins: ARM code, where rustc has Thumb.
        let differs = difference(triple, &sandbox.read("f.o"));
        differences.extend(differs.filter(|_| triple != "armv7-linux-androideabi"));
    }
    assert!(compared > 200 && differences.is_empty(), "{compared}: {}", differences.join("\n"));
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_spec_for_elf_v1_must_write_its_own_function_descriptors() {
    let sandbox = Sandbox::new();
    let triple = "powerpc64-unknown-linux-gnu";
    sandbox.write("f.c", "void f(void) {}");
    sandbox.run(&format!("clang --target={triple} -c f.c"));
    assert_eq!(sandbox.run("probelf check f.o"), "");
    let function = |keys: &str| {
        format!("target = '{triple}'\n[[item]]\nkind = 'function'\ncode = 'ret'\n{keys}\n")
    };
    for keys in ["", "binding = 'local'", "comdat = true", "visibility = 'hidden'"] {
        sandbox.write("bad.toml", function(&format!("name = 'g'\n{keys}")));
        assert_contains(&sandbox.refused("probelf emit bad.toml -o bad.o"), "ELFv1");
    }
    for (code, keys) in [(".g", ""), ("g_code", "binding = 'local'")] {
        let entry = format!(
            "[[item]]\nkind = 'data'\nname = 'g'\ntype = 'func'\nsection = '.opd'\nsize = 24\n\
             bytes = [{{ address = '{code}' }}]"
        );
        sandbox.emit("ours", &(function(&format!("name = '{code}'\n{keys}")) + &entry));
        assert_eq!(abi(&sandbox.read("ours.o")), abi(&sandbox.read("f.o")));
        assert_eq!(sandbox.run("probelf check ours.o"), "");
    }
}
