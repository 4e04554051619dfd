//! Random items of every kind, each written as a spec and as assembly, must give the same sections,
//! contents, symbols and relocations.

use std::collections::HashSet;

use fastrand::Rng;
use serde_json::{Value, json};

use crate::support::Sandbox;
use crate::support::snapshot::{self, Identify};

/// How a target spells things in assembly.
#[derive(Clone, Copy)]
struct Dialect {
    /// `nop`, `trap`, `ret`, a call of `F`, a jump to `F`, and the load of 7 as a result.
    instructions: [&'static str; 6],
    /// Four bytes that refer to the thread-local `V`: in assembly, in hex, and their relocation.
    thread_local: [&'static str; 3],
    /// The directive that pads code as the `align` piece does, with `N` for the alignment.
    padding: &'static str,
}

const X86: [&str; 6] = ["nop", "ud2", "ret", "call F", "{disp32} jmp F", "mov $7, %eax"];
const X86_64: Dialect = Dialect {
    instructions: X86,
    thread_local: [".long V@tpoff", "00000000", "R_X86_64_TPOFF32"],
    padding: ".balign N, 0x90",
};
const I686: Dialect =
    Dialect { thread_local: [".long V@ntpoff", "00000000", "R_386_TLS_LE"], ..X86_64 };
const AARCH64: Dialect = Dialect {
    instructions: ["nop", "brk #1", "ret", "bl F", "b F", "mov w0, #7"],
    thread_local: ["adrp x0, :gottprel:V", "00000090", "R_AARCH64_TLSIE_ADR_GOTTPREL_PAGE21"],
    padding: ".balign N",
};
const ARM: Dialect = Dialect {
    instructions: ["mov r0, r0", "udf #0xfdee", "bx lr", "bl F", "b F", "mov r0, #7"],
    thread_local: [".long V(gottpoff)", "00000000", "R_ARM_TLS_IE32"],
    padding: ".balignl N, 0xe1a00000",
};
const ARM_V4: Dialect = Dialect {
    instructions: ["mov r0, r0", "udf #0xfdee", "mov pc, lr", "bl F", "b F", "mov r0, #7"],
    ..ARM
};
const THUMB_2: Dialect = Dialect {
    instructions: ["mov r8, r8", "udf #254", "bx lr", "bl F", "b.w F", "movs r0, #7"],
    padding: ".balignw N, 0x46c0",
    ..ARM
};
const THUMB_1: Dialect = Dialect {
    instructions: ["mov r8, r8", "udf #254", "bx lr", "bl F", "", "movs r0, #7"],
    ..THUMB_2
};
const RISCV: Dialect = Dialect {
    instructions: ["nop", "unimp", "ret", "call F", "tail F", "li a0, 7"],
    thread_local: ["lui a0, %tprel_hi(V)", "37050000", "R_RISCV_TPREL_HI20"],
    padding: ".balign N",
};
const S390X: Dialect = Dialect {
    instructions: [
        "nopr %r0",
        ".long 0xa7f40001",
        "br %r14",
        "brasl %r14, F@PLT",
        "jg F@PLT",
        "lghi %r2, 7",
    ],
    thread_local: [".long V@ntpoff", "00000000", "R_390_TLS_LE32"],
    padding: ".balignw N, 0x0700",
};
const POWERPC: Dialect = Dialect {
    instructions: ["nop", "trap", "blr", "bl F\nnop", "b F", "li 3, 7"],
    thread_local: ["add 3, 3, V@tls", "7c636a14", "R_PPC64_TLS"],
    padding: ".balign N",
};
const POWERPC_LE: Dialect =
    Dialect { thread_local: ["add 3, 3, V@tls", "146a637c", "R_PPC64_TLS"], ..POWERPC };
const LOONGARCH: Dialect = Dialect {
    instructions: ["nop", "break 0", "ret", "bl F", "b F", "addi.w $a0, $zero, 7"],
    thread_local: ["lu12i.w $a0, %le_hi20(V)", "04000014", "R_LARCH_TLS_LE_HI20"],
    padding: ".balign N",
};

/// Our target, and llvm-mc's triple and options.
const TARGETS: [(&str, &str, Dialect); 19] = [
    ("x86_64", "x86_64", X86_64),
    ("i686", "i686", I686),
    ("aarch64", "aarch64", AARCH64),
    ("aarch64_be", "aarch64_be", AARCH64),
    ("arm", "armv7-linux-gnueabi", ARM),
    ("armebv7-none-eabi", "armebv7-none-eabi", ARM),
    ("armv4-none-eabi", "armv4-none-eabi", ARM_V4),
    ("armv4t-none-eabi", "armv4t-none-eabi", ARM),
    ("thumbv4t-none-eabi", "thumbv4t-none-eabi", THUMB_1),
    ("thumbv6m-none-eabi", "thumbv6m-none-eabi", THUMB_1),
    ("thumbv7em-none-eabihf", "thumbv7em-none-eabihf", THUMB_2),
    ("thumbv8m.base-none-eabi", "thumbv8m.base-none-eabi", THUMB_2),
    ("riscv32i-none-elf", "riscv32", RISCV),
    ("riscv32", "riscv32 -mattr=+c,+d -target-abi=ilp32d", RISCV),
    ("riscv64", "riscv64 -mattr=+c,+d -target-abi=lp64d", RISCV),
    ("s390x", "s390x", S390X),
    ("ppc64", "ppc64-linux-musl", POWERPC),
    ("ppc64le", "ppc64le", POWERPC_LE),
    ("loongarch64", "loongarch64 -mattr=+d -target-abi=lp64d", LOONGARCH),
];

const WITH_BYTES: &str = ".rodata .rodata1 .rodata.x .data .data1 .data.rel.ro .tdata .tdata.x \
    .init_array .fini_array.5 .preinit_array .gcc_except_table .note.x .notes .comment .debug_info \
    .debug_line .debug_info.dwo .llvm_stackmaps .stack_sizes .sframe";
const WITH_STRINGS: &str = ".debug_str .debug_line_str .debug_str.dwo";
const WITH_ZEROS: &str = ".bss .bss.x .tbss";

struct Case {
    rng: Rng,
    target: &'static str,
    dialect: Dialect,
    items: Vec<Value>,
    assembly: String,
    /// The sections that exist, and those among them that a linker may shorten.
    sections: HashSet<String>,
    relaxable: HashSet<String>,
}

impl Case {
    fn line(&mut self, line: impl AsRef<str>) {
        self.assembly.extend([line.as_ref(), "\n"]);
    }

    fn pick(&mut self, names: &'static str) -> &'static str {
        self.rng.choice(Vec::from_iter(names.split_whitespace())).unwrap()
    }

    /// Gives the symbol of `item` a random binding and visibility.
    fn link(&mut self, name: &str, item: &mut Value) {
        let (binding, visibility) =
            (self.pick("global weak"), self.pick("default hidden protected"));
        (item["binding"], item["visibility"]) = (binding.into(), visibility.into());
        self.line(format!(".{binding} {name}"));
        if visibility != "default" {
            self.line(format!(".{visibility} {name}"));
        }
    }

    /// Random code for `section`, and the largest alignment that it asks for.
    fn code(&mut self, section: &str, is_function: bool) -> (Vec<Value>, u64) {
        let Dialect { instructions: [nop, trap, ret, call, jump, load], padding, .. } =
            self.dialect;
        let (is_riscv, is_thumb) =
            (self.target.starts_with("riscv"), self.target.starts_with("thumb"));
        // After another item's relaxable code we keep a fixed gap, and align the item instead.
        let mut may_align = !self.relaxable.contains(section);
        let (mut pieces, mut largest) = (Vec::new(), 1);
        for position in 0..self.rng.u8(2..12) {
            let callee = format!("outside{}", self.rng.u8(..3));
            let (piece, text) = match if position == 0 { 0 } else { self.rng.u8(..8) } {
                0 => (json!("trap"), trap.to_owned()),
                1 => (json!({"return": 7}), format!("{load}\n{ret}")),
                2 => (json!({"call": callee}), call.replace('F', &callee)),
                3 if !jump.is_empty() => (json!({"jump": callee}), jump.replace('F', &callee)),
                4 if is_riscv => {
                    self.relaxable.insert(section.to_owned());
                    may_align = true;
                    let text = format!(".option relax\ncall {callee}\n.option norelax");
                    (json!({"call": callee, "relax": true}), text)
                }
                5 if may_align => {
                    let align = 1u64 << self.rng.u8(1..6);
                    largest = largest.max(align);
                    (json!({"align": align}), padding.replace('N', &align.to_string()))
                }
                6 => {
                    let label = format!("label{}", self.assembly.len());
                    let is_typed = self.rng.bool();
                    pieces.push(json!({"label": label, "type": is_typed.then_some("func")}));
                    pieces
                        .last_mut()
                        .unwrap()
                        .as_object_mut()
                        .unwrap()
                        .retain(|_, it| !it.is_null());
                    if is_typed || (is_thumb && is_function) {
                        self.line(format!(".type {label},%function"));
                    }
                    (json!("nop"), format!("{label}:\n{nop}"))
                }
                7 if !is_riscv => {
                    pieces.push(json!({"address": callee, "addend": 4}));
                    (json!("ret"), format!(".dc.a {callee}+4\n{ret}"))
                }
                _ => (json!("ret"), ret.to_owned()),
            };
            pieces.push(piece);
            // The `nop`s of padding may be compressed, but no other instruction of a piece is.
            match is_riscv && !text.starts_with(".balign") {
                true => self.line(format!(".option push\n.option norvc\n{text}\n.option pop")),
                false => self.line(text),
            }
        }
        (pieces, largest)
    }

    fn function(&mut self, name: &str) {
        let own = format!(".text.{name}");
        let section = self.rng.choice([".text", ".text", ".text.shared", ".fini", &own]).unwrap();
        let mut item = json!({"kind": "function", "name": name, "section": section});
        if section == own && self.rng.bool() {
            item["comdat"] = true.into();
            self.line(format!(".section {section},\"axG\",%progbits,{name},comdat"));
        } else {
            self.line(format!(".section {section}"));
        }
        self.link(name, &mut item);
        let is_padded_for_linker = self.relaxable.contains(section);
        self.line(format!("ALIGN\n.type {name},%function\n{name}:"));
        let (code, largest) = self.code(section, true);
        let align = 4 << self.rng.u8(..4);
        (item["code"], item["align"]) = (code.into(), align.into());
        let fill = match self.target {
            _ if is_padded_for_linker => "",
            "x86_64" | "i686" => ", 0xcc",
            _ => ", 0",
        };
        let directive = format!(".balign {}{fill}", largest.max(align));
        self.assembly = self.assembly.replace("ALIGN", &directive);
        self.line(format!(".size {name}, .-{name}"));
        self.items.push(item);
        if self.rng.u8(..4) == 0 {
            let alias = format!("{name}_alias");
            let mut item = json!({"kind": "symbol", "name": alias, "alias-of": name});
            self.link(&alias, &mut item);
            self.line(format!(".set {alias}, {name}"));
            self.items.push(item);
        }
    }

    fn thread_local_user(&mut self, name: &str) {
        let [text, hex, relocation] = self.dialect.thread_local;
        let variable = format!("{name}_variable");
        self.line(format!(
            ".section .text.{name}\n.balign 4\n.globl {name}\n.type {name},%function"
        ));
        self.line(format!("{name}:\n{}\n.size {name}, 4", text.replace('V', &variable)));
        let mut code = vec![json!(hex)];
        if self.target.starts_with("arm") || self.target.starts_with("thumb") {
            code.insert(0, json!({"label": "$d", "id": format!("{name}_data"), "type": "notype"}));
        }
        self.items.push(json!({
            "kind": "function", "name": name, "code": code, "align": 4,
            "relocations": [{"offset": 0, "type": relocation, "symbol": variable}],
        }));
        if self.rng.bool() {
            let mut item = json!({"kind": "symbol", "name": variable});
            self.link(&variable, &mut item);
            self.items.push(item);
        }
    }

    /// A data item, or the first item of a section as a raw one.
    fn data(&mut self, name: &str) {
        let names = self.rng.choice([WITH_BYTES, WITH_BYTES, WITH_STRINGS, WITH_ZEROS]).unwrap();
        let section = self.pick(names);
        let is_raw = self.sections.insert(section.to_owned()) && self.rng.bool();
        let align = if names == WITH_STRINGS { 1 } else { 1 << self.rng.u8(..5) };
        let mut item = match is_raw {
            true => json!({"kind": "section", "name": section, "align": align}),
            false => json!({"kind": "data", "name": name, "section": section, "align": align}),
        };
        self.line(format!(".section {section}\n.balign {align}"));
        if !is_raw {
            self.link(name, &mut item);
            self.line(format!(".type {name},%object\n{name}:"));
        }
        let (count, label) = (self.rng.u8(1..9), json!({"label": format!("{name}_end")}));
        let (bytes, text) = match names {
            WITH_ZEROS => (json!([{"zeros": count}, label]), format!(".zero {count}")),
            _ if names == WITH_STRINGS || section.ends_with(".dwo") => {
                (json!([{"string": name}, label]), format!(".asciz \"{name}\""))
            }
            _ => (
                json!([{"zeros": count}, {"address": "outside0", "addend": count}, label]),
                format!(".zero {count}\n.dc.a outside0+{count}"),
            ),
        };
        item["bytes"] = bytes;
        self.line(format!("{text}\n{name}_end:"));
        if !is_raw {
            self.line(format!(".size {name}, .-{name}"));
        }
        self.items.push(item);
    }

    fn raw_code(&mut self) {
        if self.sections.insert(".init".to_owned()) {
            self.line(".section .init\n.balign 4");
            let (code, _) = self.code(".init", false);
            self.items.push(json!({"kind": "section", "name": ".init", "align": 4, "bytes": code}));
        }
    }

    fn sectionless(&mut self, name: &str) {
        let (keys, text) = match self.rng.u8(..3) {
            0 => (
                json!({"binding": "weak"}),
                format!(".weak {name}\n.pushsection .text\n.popsection"),
            ),
            1 => (json!({"value": 9}), format!(".globl {name}\n.set {name}, 9")),
            _ => (json!({"common": true, "size": 9, "align": 8}), format!(".comm {name}, 9, 8")),
        };
        let mut item = keys;
        (item["kind"], item["name"]) = ("symbol".into(), name.into());
        self.items.push(item);
        self.line(text);
    }
}

/// Leaves out `.ARM.attributes`, which llvm-mc does not write by default. Mapping symbols count only
/// where linkers heed them, which is in sections that have ARM or AArch64 instructions.
fn meaning(object: &[u8], target: &str) -> String {
    let snapshot = snapshot::of(object, Identify::ByIndex);
    let is_in_code =
        |line: &str| ["].text", "].init+", "].fini+"].iter().any(|it| line.contains(it));
    let mut is_in_attributes = false;
    let lines = snapshot.lines().filter(|line| {
        is_in_attributes =
            line.contains(".ARM.attributes") || (is_in_attributes && line.starts_with(' '));
        let is_idle_mapping = line.starts_with("`$")
            && (target.starts_with("riscv") || !is_in_code(line) || line.contains(".text.tls"));
        !is_in_attributes && !is_idle_mapping
    });
    Vec::from_iter(lines).join("\n")
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn random_items_equal_llvm_mcs_on_every_target() {
    let sandbox = Sandbox::new();
    let count = std::env::var("PROBELF_SEEDS").map_or(190, |it| it.parse().unwrap());
    let mut differences = Vec::new();
    for (seed, (target, triple, dialect)) in (0..count).zip(TARGETS.into_iter().cycle()) {
        let (items, assembly, sections, relaxable) = Default::default();
        let rng = Rng::with_seed(seed);
        let mut case = Case { rng, target, dialect, items, assembly, sections, relaxable };
        case.line(if target.starts_with("ppc") { ".abiversion 2" } else { "" });
        case.line(".text\n.balign 4");
        for number in 0..16 {
            let name = format!("item{number}");
            match case.rng.u8(..10) {
                0..4 => case.function(&name),
                4..7 => case.data(&name),
                7 => case.thread_local_user(&format!("tls{number}")),
                8 => case.raw_code(),
                _ => case.sectionless(&name),
            }
        }
        sandbox.write("case.s", &case.assembly);
        let spec = json!({"target": target, "gnu-stack": false, "item": case.items});
        sandbox.write("case.json", spec.to_string());
        sandbox.run(&format!("llvm-mc -triple={triple} -filetype=obj case.s -o llvm.o"));
        sandbox.run("probelf emit case.json -o ours.o");
        let [llvm, ours] = ["llvm.o", "ours.o"].map(|it| meaning(&sandbox.read(it), target));
        if llvm != ours {
            let difference =
                similar_asserts::SimpleDiff::from_str(&llvm, &ours, "llvm-mc", "probelf");
            differences.push(format!("seed {seed}, {target}: {difference}"));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
}
