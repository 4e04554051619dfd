//! Programs for other architectures, run by qemu-user.

use super::{function, probes, records};
use crate::support::Sandbox;

struct Machine {
    name: &'static str,
    /// A jump to another function, and its relocation.
    jump: (&'static str, &'static str),
    /// Two instructions that return 1, and the same for 2.
    bodies: [&'static str; 2],
}

fn first_copy_runs_and_keeps_its_probes(Machine { name, jump, bodies }: Machine) {
    let sandbox = Sandbox::new();
    let emit =
        |object: &str, item: String| sandbox.emit(object, &format!("target = '{name}'\n{item}"));
    let relocation =
        format!("relocations = [{{ offset = 0, type = '{}', symbol = 'foo' }}]", jump.1);
    emit("main", function("main", jump.0, &relocation));
    for (copy, body) in (1..).zip(bodies) {
        let keys = format!(
            "comdat = true\ncfg-hash = {copy}\nprobes = [{{ index = {copy}, offset = 4 }}]"
        );
        emit(&format!("copy{copy}"), function("foo", body, &keys));
    }
    let (gnu, lld) =
        (format!("{name}-linux-gnu-gcc"), format!("clang --target={name}-linux-gnu -fuse-ld=lld"));
    for driver in [gnu, lld] {
        for (first, second) in [(1, 2), (2, 1)] {
            sandbox.run(&format!("{driver} main.o copy{first}.o copy{second}.o -o program"));
            let run = sandbox.attempt(&format!("qemu-{name} -L /usr/{name}-linux-gnu program"));
            assert_eq!(run.code, Some(first), "{driver}: {}", run.stderr);
            assert_eq!(probes(&sandbox, "program"), [format!("foo+4 foo:{first}")], "{driver}");
            assert_eq!(records(&sandbox, "program", ".pseudo_probe_desc", "foo"), 1);
        }
    }
}

#[test]
#[ignore = "needs LLVM 22, qemu-user and a cross compiler; run `cargo xtask test`"]
fn aarch64() {
    first_copy_runs_and_keeps_its_probes(Machine {
        name: "aarch64",
        jump: ("00000014", "R_AARCH64_JUMP26"),
        bodies: ["20008052 c0035fd6", "40008052 c0035fd6"],
    });
}

#[test]
#[ignore = "needs LLVM 22, qemu-user and a cross compiler; run `cargo xtask test`"]
fn riscv64() {
    first_copy_runs_and_keeps_its_probes(Machine {
        name: "riscv64",
        jump: ("17030000 67000300", "R_RISCV_CALL_PLT"),
        bodies: ["13051000 67800000", "13052000 67800000"],
    });
}
