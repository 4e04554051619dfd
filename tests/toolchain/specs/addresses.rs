//! The `address-of` piece: against llvm-mc, and in programs that qemu runs.

use crate::support::{Sandbox, assert_contains};

/// A triple, its emulator, and its assembly for `pc`, `got` and any thread-local models, of `x`.
struct Machine(&'static str, &'static str, &'static [&'static str]);

const X86_64: &[&str] = &[
    "lea x(%rip), %rax",
    "mov x@GOTPCREL(%rip), %rax",
    "mov %fs:0, %rax; lea x@TPOFF(%rax), %rax",
    "mov %fs:0, %rax; add x@GOTTPOFF(%rip), %rax",
];
const I686: &[&str] = &[
    "call 1f; 1: pop %eax; lea x - 1b(%eax), %eax",
    "call 1f; 1: pop %eax; 2: add $_GLOBAL_OFFSET_TABLE_ + (2b - 1b), %eax; mov x@GOT(%eax), %eax",
];
const AARCH64: &[&str] = &[
    "adrp x0, x; add x0, x0, :lo12:x",
    "adrp x0, :got:x; ldr x0, [x0, :got_lo12:x]",
    "mrs x0, tpidr_el0; add x0, x0, :tprel_hi12:x; add x0, x0, :tprel_lo12_nc:x",
    "adrp x0, :gottprel:x; ldr x0, [x0, :gottprel_lo12:x]; mrs x1, tpidr_el0; add x0, x1, x0",
];
const ARM: &[&str] = &[
    "ldr r0, 2f; 1: add r0, pc, r0; b 3f; 2: .word x - (1b + 8); 3:",
    "ldr r0, 2f; 1: ldr r0, [pc, r0]; b 3f; 2: .word x(GOT_PREL) - (1b + 8 - 2b); 3:",
];
const THUMB: &[&str] = &[
    "ldr r0, 2f; 1: add r0, pc; mov r8, r8; b 3f; 2: .word x - (1b + 4); 3:",
    "ldr r0, 2f; 1: add r0, pc; ldr r0, [r0]; b 3f; 2: .word x(GOT_PREL) - (1b + 4 - 2b); 3:",
];
const RISCV: &[&str] = &[
    "lla a0, x",
    "lga a0, x",
    "lui a0, %tprel_hi(x); add a0, a0, tp, %tprel_add(x); addi a0, a0, %tprel_lo(x)",
    "la.tls.ie a0, x; add a0, a0, tp",
];
const S390X: &[&str] = &["1: larl %r2, 1b; .short 0xc228; .long x - 1b", "lgrl %r2, x@GOT"];
const PPC64: &[&str] = &[
    "mflr 0; bcl 20, 31, 1f; 1: mflr 3; mtlr 0; addis 3, 3, x - 1b@ha; addi 3, 3, x - 1b@l",
    "mflr 0; bcl 20, 31, 1f; 1: mflr 3; mtlr 0; mr 4, 2; addis 2, 3, .TOC. - 1b@ha; \
     addi 2, 2, .TOC. - 1b@l; addis 3, 2, x@got@ha; ld 3, x@got@l(3); mr 2, 4",
];
const LOONGARCH: &[&str] = &["la.pcrel $a0, x", "la.got $a0, x"];

const MACHINES: [Machine; 15] = [
    Machine("x86_64-linux", "x86_64", X86_64),
    Machine("i686-linux", "i386", I686),
    Machine("aarch64-linux", "aarch64", AARCH64),
    Machine("aarch64_be-linux", "aarch64_be", AARCH64),
    Machine("armv4t-linux-gnueabi", "arm", ARM),
    Machine("armv7-linux-gnueabihf", "arm", ARM),
    Machine("armebv7-linux-gnueabihf", "armeb", ARM),
    Machine("thumbv7-linux-gnueabihf", "arm", THUMB),
    Machine("thumbebv7-linux-gnueabihf", "armeb", THUMB),
    Machine("riscv32-linux", "riscv32", RISCV),
    Machine("riscv64-linux", "riscv64", RISCV),
    Machine("s390x-linux", "s390x", S390X),
    Machine("powerpc64-linux-musl", "ppc64", PPC64),
    Machine("powerpc64le-linux", "ppc64le", PPC64),
    Machine("loongarch64-linux", "loongarch64", LOONGARCH),
];

const VIAS: [&str; 4] = ["pc", "got", "tls-le", "tls-ie"];

/// The bytes and relocations of `.text`, without the numbers in the names of labels.
fn text(sandbox: &Sandbox, file: &str) -> String {
    super::section(sandbox, file, ".text").replace(".Lpcrel_hi0", ".Lpcrel_hi")
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn the_instructions_are_llvm_mcs_and_lift_again() {
    let sandbox = Sandbox::new();
    for Machine(triple, _, codes) in MACHINES {
        for (position, via) in VIAS.into_iter().enumerate() {
            let piece = format!("{{ address-of = 'x', via = '{via}' }}");
            let item =
                format!("{{ kind = 'function', name = 'f', section = '.text', code = [{piece}] }}");
            sandbox.write("ours.toml", format!("target = '{triple}'\nitem = [{item}]"));
            let Some(code) = codes.get(position) else {
                let message = sandbox.refused("probelf emit ours.toml -o ours.o");
                assert_contains(
                    &message,
                    "address-of: thread-local addresses are only for x86-64,",
                );
                continue;
            };
            sandbox.run("probelf emit ours.toml -o ours.o");
            sandbox.write("llvm.s", code.replace("; ", "\n") + "\n");
            sandbox.run(&format!("llvm-mc -triple={triple} -filetype=obj llvm.s -o llvm.o"));
            assert_eq!(text(&sandbox, "ours.o"), text(&sandbox, "llvm.o"), "{triple} {via}");

            let lifted = super::lifted(&sandbox, "ours.o");
            let is_arm = triple.starts_with("arm") || triple.starts_with("thumb");
            assert_eq!(lifted.contains("address-of = \"x\""), !is_arm, "{lifted}");
        }
    }
}

/// Ends with the number of the first wrong address. It sets a thread pointer that is only compared.
const START: &str = r#"
char *own_address(void), *far_by_pc(void), *far_by_got(void), *by_le(void), *by_ie(void);
void *code_by_got(void);
char before[0x19a45] = {1}, far[8] = {7};
extern __thread char local;

__attribute__((noinline)) static long wrong(void) {
    return *own_address() != 42 ? 1 : far_by_pc() != far + 3 ? 2 : far_by_got() != far ? 3
        : code_by_got() != (void *)far_by_got ? 4
#if __aarch64__ || __riscv
        : by_le() != &local ? 5 : by_ie() != &local ? 6
#endif
        : 0;
}

#define EXIT(number_register, number, argument_register, instruction) \
    register long first __asm__(argument_register) = status, call __asm__(number_register) = number; \
    __asm__ volatile(instruction : : "r"(first), "r"(call))

void start(void) {
#if __aarch64__
    __asm__ volatile("msr tpidr_el0, %0" : : "r"(0x5000000L) : "memory");
#elif __riscv
    __asm__ volatile("mv tp, %0" : : "r"(0x5000000L) : "memory");
#endif
    long status = wrong();
#if __x86_64__
    EXIT("rax", 60, "rdi", "syscall");
#elif __i386__
    __asm__ volatile("int $0x80" : : "a"(1), "b"(status));
#elif __aarch64__
    EXIT("x8", 93, "x0", "svc 0");
#elif __arm__
    EXIT("r1", 1, "r0", "mov r7, r1; svc 0");
#elif __riscv
    EXIT("a7", 93, "a0", "ecall");
#elif __s390x__
    EXIT("r1", 1, "r2", "svc 0");
#elif __powerpc64__
    EXIT("r0", 1, "r3", "sc");
#else
    EXIT("$a7", 93, "$a0", "syscall 0");
#endif
}
"#;

/// `own` has an odd address. The `nop`s put Thumb's literal out of line.
const NEAR: &str = "item = [
    { kind = 'data', name = 'odd', section = '.data', align = 2, bytes = '00' },
    { kind = 'data', name = 'own', section = '.data', binding = 'local', bytes = '2a' },
    { kind = 'function', name = 'own_address', code = ['nop', { address-of = 'own' }, 'ret'] },
    { kind = 'function', name = 'far_by_pc', code = [{ address-of = 'far', addend = 3 }, 'ret'] },
]";
const FAR: &str = "item = [
    { kind = 'function', name = 'far_by_got', code = [{ address-of = 'far', via = 'got' }, 'ret'] },
    { kind = 'function', name = 'code_by_got', code = ['nop', { address-of = 'far_by_got', via = 'got' }, 'ret'] },
]";
const THREAD_LOCAL: &str = "item = [
    { kind = 'data', name = 'filler', section = '.tdata', size = 0x12945 },
    { kind = 'data', name = 'local', section = '.tdata', bytes = '01' },
    { kind = 'function', name = 'by_le', code = [{ address-of = 'local', via = 'tls-le' }, 'ret'] },
    { kind = 'function', name = 'by_ie', code = [{ address-of = 'local', via = 'tls-ie' }, 'ret'] },
]";

#[test]
#[ignore = "needs LLVM 22, GNU ld for three targets, and qemu-user; run `cargo xtask test`"]
fn programs_get_the_right_addresses() {
    let sandbox = Sandbox::new();
    sandbox.write("start.c", START);
    for Machine(triple, emulator, codes) in MACHINES {
        let thread_local = if codes.len() > 2 { THREAD_LOCAL } else { "" };
        for (name, items) in [("near", NEAR), ("far", FAR), ("tls", thread_local)] {
            sandbox.emit(name, &format!("target = '{triple}'\n{items}"));
        }
        let mode = if triple.starts_with("thumb") { "-mthumb" } else { "" };
        sandbox.run(&format!("clang --target={triple} {mode} -O1 -ffreestanding -fPIE -c start.c"));
        let order = if emulator == "armeb" { "--be8" } else { "" };
        let mut linkers = vec![format!("ld.lld {order}"), format!("ld.lld {order} --no-relax")];
        if ["aarch64", "riscv64", "s390x"].contains(&emulator) {
            linkers.push(format!("{emulator}-linux-gnu-ld --no-relax"));
        }
        for linker in linkers {
            sandbox.run(&format!("{linker} -e start start.o near.o far.o tls.o -o program"));
            let outcome = sandbox.attempt(&format!("qemu-{emulator} ./program"));
            assert_eq!(outcome.code, Some(0), "{triple}, {linker}: {}", outcome.stderr);
        }
        sandbox.run("ld.lld -pie -z text -e start start.o near.o far.o tls.o -o program");
        sandbox.run("ld.lld -shared -z text far.o -o library");
        assert_contains(&sandbox.run("llvm-readelf -r library"), " far");
    }
}

#[test]
#[ignore = "needs LLVM 22 and the linkers; run `cargo xtask test`"]
fn each_thread_gets_its_own_variable() {
    let sandbox = Sandbox::new();
    sandbox.emit("tls", &format!("target = 'x86_64'\n{THREAD_LOCAL}"));
    sandbox.write(
        "main.c",
        "#include <pthread.h>
         extern __thread char local;
         char *by_le(void), *by_ie(void);
         void *wrong(void *_) { return (void *)(long)(by_le() != &local || by_ie() != &local || local != 1); }
         int main(void) {
             pthread_t thread;
             void *result;
             return wrong(0) || pthread_create(&thread, 0, wrong, 0) || pthread_join(thread, &result) || result;
         }",
    );
    for linker in ["lld", "bfd", "gold", "mold"] {
        sandbox.run(&format!("clang -fuse-ld={linker} -pthread main.c tls.o -o program"));
        sandbox.run("./program");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn an_arm_literal_is_marked_as_data_up_to_the_next_instruction() {
    let sandbox = Sandbox::new();
    let code = "[{ address-of = 'f' }, { address-of = 'f' }, { u32 = 1 }, { address-of = 'f' }]";
    sandbox.emit(
        "a",
        &format!(
            "target = 'thumbv7-linux'\nitem = [{{ kind = 'function', name = 'f', code = {code} }}]"
        ),
    );
    let symbols = sandbox.run("llvm-nm --special-syms --numeric-sort --radix=d a.o");
    let marks = Vec::from_iter(symbols.lines().filter(|it| it.contains('$')).map(|it| &it[6..]));
    assert_eq!(marks, ["00 t $t", "08 t $d", "12 t $t", "20 t $d", "28 t $t", "36 t $d"]);
}
