//! Each target's instructions, unwind entries and CREL tables, against llvm-mc's.

use crate::support::{Sandbox, assert_contains};

const SPEC: &str = r#"
[[item]]
kind = "function"
name = "f"
section = ".text"
unwind = true
code = ["nop", "trap", { call = "g" }, { jump = "h" }, { return = 42 }, { return = -2000 }, "ret"]

[[item]]
kind = "data"
name = "d"
section = ".data"
bytes = [{ address = "g", addend = 4 }, { zeros = 400 }, { address = "h" }]
"#;

const X86: &str = "nop; ud2; call g; jmp h; mov $42, %eax; ret; mov $-2000, %eax; ret; ret";
const AARCH64: &str = "nop; brk #1; bl g; b h; mov w0, #42; ret; mov w0, #-2000; ret; ret";
const ARM: &str = "mov r0, r0; udf #0xfdee; bl g; b h; mov r0, #42; bx lr; \
                   mov r0, #208; orr r0, r0, #1792; rsb r0, r0, #0; bx lr; bx lr";
const THUMB: &str = "mov r8, r8; udf #254; bl g; b.w h; movs r0, #42; bx lr; \
                     movs r0, #7; lsls r0, r0, #8; adds r0, #208; negs r0, r0; bx lr; bx lr";
const RISCV: &str = "nop; unimp; call g; tail h; li a0, 42; ret; li a0, -2000; ret; ret";
const S390X: &str = "nopr %r0; .long 0xa7f40001; brasl %r14, g@PLT; jg h@PLT; \
                     lghi %r2, 42; br %r14; lghi %r2, -2000; br %r14; br %r14";
const POWERPC: &str = "nop; trap; bl g; nop; b h; li 3, 42; blr; li 3, -2000; blr; blr";
const LOONGARCH: &str = "nop; break 0; bl g; b h; addi.w $a0, $zero, 42; ret; \
                         addi.w $a0, $zero, -2000; ret; ret";

const TARGETS: [(&str, &str); 13] = [
    ("x86_64-linux", X86),
    ("i686-linux", X86),
    ("aarch64-linux", AARCH64),
    ("aarch64_be-linux", AARCH64),
    ("armv7-linux", ARM),
    ("armebv7-linux", ARM),
    ("thumbv7m-none-eabi", THUMB),
    ("riscv32-linux", RISCV),
    ("riscv64-linux", RISCV),
    ("s390x-linux", S390X),
    ("powerpc64-linux-musl", POWERPC),
    ("powerpc64le-linux", POWERPC),
    ("loongarch64-linux", LOONGARCH),
];

/// Writes `ours.o` from the spec, and `llvm.o` from the same in assembly.
fn both(triple: &str, code: &str, keys: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.emit("ours", &format!("target = '{triple}'\n{keys}{SPEC}"));
    let code = code.replace("; ", "\n");
    let data = ".data\n.dc.a g + 4\n.zero 400\n.dc.a h\n";
    sandbox.write("llvm.s", format!("f:\n.cfi_startproc\n{code}\n.cfi_endproc\n{data}"));
    // The float ABI must be that of our other object.
    let abi = match &triple[..7] {
        "riscv32" => "-mattr=+d -target-abi=ilp32d",
        "riscv64" | "loongar" => "-mattr=+d -target-abi=lp64d",
        _ => "",
    };
    sandbox.run(&format!("llvm-mc -triple={triple} {abi} -filetype=obj llvm.s -o llvm.o"));
    sandbox
}

/// The bytes of `.text` and `.data`, and their relocations.
fn contents(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let bytes = sandbox.run(&format!("llvm-objdump -s -j .text -j .data {file}"));
    let relocations = sandbox.run(&format!("llvm-objdump -r {file}"));
    let is_ours =
        |line: &&str| line.split_whitespace().nth(2).is_some_and(|it| it.starts_with(['g', 'h']));
    let relocations = relocations.lines().filter(|line| line.contains(" R_")).filter(is_ours);
    bytes
        .lines()
        .filter(|line| line.starts_with(' '))
        .chain(relocations)
        .map(str::to_owned)
        .collect()
}

/// Links `NAME.o` with the functions that it calls, as `NAME`.
fn link(sandbox: &Sandbox, triple: &str, name: &str) {
    let function = |name| {
        format!("{{ kind = 'function', name = '{name}', section = '.other', code = 'ret' }}")
    };
    sandbox.emit(
        "callees",
        &format!("target = '{triple}'\nitem = [{}, {}]", function("g"), function("h")),
    );
    let places = "--image-base=0 -Ttext=0x1000 --section-start=.other=0x2000 -Tdata=0x8000";
    sandbox.run(&format!("ld.lld {places} -e 0 --eh-frame-hdr {name}.o callees.o -o {name}"));
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn pieces_assemble_as_llvm_mc_assembles_them() {
    for (triple, code) in TARGETS {
        let sandbox = both(triple, code, "");
        let ours = contents(&sandbox, "ours.o");
        assert_eq!(ours.iter().filter(|line| line.contains(" R_")).count(), 4, "{ours:?}");
        assert_eq!(ours, contents(&sandbox, "llvm.o"), "{triple}");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn crel_links_as_the_usual_relocations_do() {
    for (triple, code) in TARGETS {
        let sandbox = both(triple, code, "relocation-format = 'crel'");
        assert_contains(&sandbox.run("llvm-readelf -S ours.o"), ".crel.text");
        assert_contains(&sandbox.run("llvm-readelf -r ours.o"), "g + 4");
        // lld 22 ignores CREL on this target, llvm-mc's included.
        if triple.starts_with("s390x") {
            continue;
        }
        ["ours", "llvm"].iter().for_each(|name| link(&sandbox, triple, name));
        assert_eq!(contents(&sandbox, "ours"), contents(&sandbox, "llvm"), "{triple}");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn an_unwind_entry_has_llvm_mcs_range_and_rules() {
    for (triple, code) in TARGETS {
        let sandbox = both(triple, code, "");
        let [ours, llvm] = ["ours", "llvm"].map(|name| {
            link(&sandbox, triple, name);
            let dump = sandbox.run(&format!("llvm-dwarfdump --eh-frame {name}"));
            let facts = dump.lines().filter_map(|line| match line.split_once("pc=") {
                Some((_, range)) => Some(range),
                None => {
                    ["CFA=", "Return address"].iter().any(|it| line.contains(it)).then_some(line)
                }
            });
            facts.map(str::to_owned).collect::<Vec<_>>()
        });
        assert_eq!((ours.len(), &ours), (4, &llvm), "{triple}");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn an_unwind_entry_follows_code_that_the_linker_shortens() {
    let sandbox = Sandbox::new();
    let function = |name| {
        format!(
            "[[item]]\nkind = 'function'\nname = '{name}'\nsection = '.text'\nunwind = true\n\
             code = [{{ jump = 'a' }}]\nrelocations = [{{ offset = 0, type = 'R_RISCV_RELAX' }}]\n"
        )
    };
    sandbox.emit("a", &format!("target = 'riscv64'\n{}{}", function("a"), function("b")));
    sandbox.run("ld.lld --image-base=0 -Ttext=0x1000 -e a a.o -o a");
    let dump = sandbox.run("llvm-dwarfdump --eh-frame a");
    assert_contains(&dump, "pc=00001000...00001002");
    assert_contains(&dump, "pc=00001004...00001006");
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn data_among_arm_code_is_marked_and_aix_gets_its_own_relocations() {
    let sandbox = Sandbox::new();
    let code = "code = [{ call = 'g' }, { address = 'g' }, { return = 1 }]";
    sandbox.write("a.toml", format!("[[item]]\nkind = 'function'\nname = 'f'\n{code}"));
    sandbox.run("probelf emit a.toml --target aarch64 -o a.o");
    let symbols = sandbox.run("llvm-nm --special-syms --numeric-sort --defined-only --radix=d a.o");
    let marks: Vec<_> = symbols.lines().filter(|it| it.contains('$')).map(|it| &it[14..]).collect();
    assert_eq!(marks, ["00 t $x", "04 t $d", "12 t $x"]);

    for target in ["powerpc-ibm-aix", "powerpc64-ibm-aix"] {
        sandbox.write(
            "a.toml",
            "[[item]]\nkind = 'function'\nname = 'f'\ncode = [{ call = 'g' }, { return = 1 }]",
        );
        sandbox.run(&format!("probelf emit a.toml --target {target} -o a.o"));
        let listing = sandbox.run("llvm-objdump -dr a.o");
        ["R_RBR\t.g", "nop", "li 3, 1", "blr"].iter().for_each(|it| assert_contains(&listing, it));
    }
}

#[test]
#[ignore = "needs LLVM 22 and GNU ld for RISC-V; run `cargo xtask test`"]
fn both_linkers_shorten_the_calls_that_may_relax() {
    let sandbox = Sandbox::new();
    let code = "[{ call = 'f', relax = true }, { call = 'f' }, { call = 'f', relax = true }]";
    sandbox.write("a.toml", format!("[[item]]\nkind = 'function'\nname = 'f'\ncode = {code}"));
    for (target, linker, size) in [
        ("riscv64", "ld.lld", 16),
        ("riscv64", "riscv64-linux-gnu-ld", 16),
        ("x86_64", "ld.lld", 15),
    ] {
        sandbox.run(&format!("probelf emit a.toml --target {target} -o a.o"));
        sandbox.run(&format!("{linker} -e f a.o -o a"));
        assert_contains(&sandbox.run("llvm-nm --print-size a"), &format!(" {size:016x} T f"));
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_branch_to_a_label_stays_in_thumb_code() {
    let sandbox = Sandbox::new();
    let code = "[{ call = 'called' }, { jump = 'inner' }, { label = 'called', type = 'func' }, 'nop', \
                { label = 'inner' }, 'ret', { label = 'text' }, { string = 'a' }, { label = 'end' }]";
    let item = format!("[[item]]\nkind = 'function'\nname = 'f'\ncode = {code}");
    sandbox.emit("a", &format!("target = 'thumbv7m-none-eabi'\n{item}"));
    sandbox.run("ld.lld --image-base=0 -Ttext=0 -e f a.o -o a");
    let symbols = sandbox.run("llvm-readelf --symbols a");
    let named = symbols.lines().map(|line| Vec::from_iter(line.split_whitespace()));
    let named = named.filter(|it| it.len() == 8 && it[7].starts_with(char::is_lowercase));
    assert_eq!(
        Vec::from_iter(named.map(|it| format!("{} {} {}", it[7], &it[1][6..], it[3]))),
        ["called 09 FUNC", "inner 0b FUNC", "text 0c NOTYPE", "end 0e NOTYPE", "f 01 FUNC"]
    );
    assert!(!symbols.contains("Thunk"), "{symbols}");
}
