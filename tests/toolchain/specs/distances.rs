//! Integers, relocations in place and distances: against llvm-mc, and after relaxation.

use crate::support::{Sandbox, assert_contains, installed_tool};

const KINDS: [(&str, &str); 6] = [
    ("u8", ".byte"),
    ("u16", ".short"),
    ("u32", ".long"),
    ("u64", ".quad"),
    ("uleb128", ".uleb128"),
    ("sleb128", ".sleb128"),
];

/// The pieces and the assembly of three items in one section, whose distances run to and fro.
fn random_items(random: &mut fastrand::Rng, relocation: &str) -> (String, String) {
    const LABELS: usize = 12;
    let (mut items, mut assembly) = (String::new(), ".data\n".to_owned());
    let mut pieces = Vec::new();
    for label in 0..LABELS {
        let mut push = |piece: String, line: String| {
            pieces.push(format!("{{ {piece} }}"));
            assembly += &(line + "\n");
        };
        push(format!("label = 'l{label}'"), format!("l{label}:"));
        for _ in 0..random.usize(..5) {
            let (key, directive) = KINDS[random.usize(..6)];
            let (a, b) = (random.usize(..LABELS), random.usize(..LABELS));
            let (to, from) = if key == "uleb128" { (a.max(b), a.min(b)) } else { (a, b) };
            let value = match random.u8(..4) {
                0 if key == "uleb128" => (random.u64(..) >> random.u32(1..64)).to_string(),
                0 if key.len() > 2 && key != "u16" && key != "u32" => {
                    (random.i64(..) >> random.u32(..64)).to_string()
                }
                _ if key == "u8" => random.i16(-128..256).to_string(),
                _ => format!("l{to} - l{from}"),
            };
            push(format!("{key} = '{value}'"), format!("{directive} {value}"));
        }
        // Most distances are near a size at which LEB128 needs another byte.
        let zeros = [0, 3, 20, 50, 110, 5000][random.usize(..6)];
        push(format!("zeros = {zeros}"), format!(".zero {zeros}"));
        if random.bool() {
            let line = format!(".reloc ., {relocation}, x\n.long 0");
            push(format!("relocation = '{relocation}', symbol = 'x' }}, {{ u32 = 0"), line);
        }
        if label % 4 == 3 {
            let bytes = std::mem::take(&mut pieces).join(", ");
            items += &format!(
                "[[item]]\nkind = 'data'\nname = 'd{label}'\nsection = '.data'\nbytes = [{bytes}]\n"
            );
        }
    }
    (items, assembly)
}

fn data(sandbox: &Sandbox, file: &str) -> String {
    super::section(sandbox, file, ".data")
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn random_integers_and_distances_are_llvm_mcs() {
    let sandbox = Sandbox::new();
    let targets = [
        ("x86_64", "R_X86_64_32"),
        ("s390x", "R_390_32"),
        ("i686", "R_386_32"),
        ("riscv32", "R_RISCV_32"),
    ];
    for (seed, (target, relocation)) in (0..60).zip(targets.into_iter().cycle()) {
        let (items, assembly) = random_items(&mut fastrand::Rng::with_seed(seed), relocation);
        sandbox.emit("ours", &format!("target = '{target}'\n{items}"));
        sandbox.write("llvm.s", assembly);
        sandbox.run(&format!("llvm-mc -triple={target} -filetype=obj llvm.s -o llvm.o"));
        similar_asserts::assert_eq!(
            data(&sandbox, "ours.o"),
            data(&sandbox, "llvm.o"),
            "seed {seed}"
        );
    }
}

/// A table of distances, and then the code that they measure, which has 20 calls of eight bytes.
fn relaxable(target: &str, call: &str, table: &str) -> String {
    let calls = [call; 20].join(", ");
    format!(
        "target = '{target}'\nitem = [
           {{ kind = 'section', name = '.data', bytes = [{table}] }},
           {{ kind = 'function', name = 'f', section = '.text', code = [
             {{ label = 'a' }}, 'nop', {{ label = 'b' }}, {calls}, {{ label = 'c' }}, 'ret'] }},
         ]"
    )
}

const RISCV_CALL: &str = "{ call = 'f', relax = true }";
const LOONGARCH_CALL: &str = "{ relocation = 'R_LARCH_CALL36', symbol = 'f' }, \
                              { relocation = 'R_LARCH_RELAX' }, { u32 = 0x1e000001 }, { u32 = 0x4c000021 }";

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn a_distance_over_relaxable_code_has_llvm_mcs_relocations_and_lifts_again() {
    let sandbox = Sandbox::new();
    let table = "{ u8 = 'c - b' }, { u16 = 'b - c', addend = 3 }, { u32 = 'b - a' }, { address = 'x' }, \
                 { u32 = 'c - a' }, { u64 = 'c - b' }, { uleb128 = 'c - b' }, { uleb128 = 'b - a' }";
    let directives = ".byte c - b\n.short b - c + 3\n.long b - a\n.dc.a x\n\
                      .long c - a\n.quad c - b\n.uleb128 c - b\n.uleb128 b - a\n";
    for (target, piece, call) in [
        ("riscv64", RISCV_CALL, "call f"),
        ("riscv32", RISCV_CALL, "call f"),
        ("loongarch64", LOONGARCH_CALL, "call36 f"),
    ] {
        sandbox.emit("ours", &relaxable(target, piece, table));
        sandbox.write(
            "llvm.s",
            format!("f: a: nop\nb: .rept 20\n{call}\n.endr\nc: ret\n.data\n{directives}"),
        );
        sandbox
            .run(&format!("llvm-mc -triple={target} -mattr=+relax -filetype=obj llvm.s -o llvm.o"));
        assert_eq!(data(&sandbox, "ours.o"), data(&sandbox, "llvm.o"), "{target}");
        for object in ["ours.o", "llvm.o"] {
            let lifted = super::lifted(&sandbox, object);
            assert_contains(&lifted, "{ u16 = \"b - c\", addend = 3 }");
            assert_contains(&lifted, "{ uleb128 = \"c - b\" }");
        }
    }
}

#[test]
#[ignore = "needs LLVM 22 and GNU ld for RISC-V; run `cargo xtask test`"]
fn a_distance_follows_the_code_that_a_linker_shortens() {
    let sandbox = Sandbox::new();
    let table = "{ u8 = 'c - b' }, { u8 = 'b - a' }, { u16 = 'b - c' }, { uleb128 = 'c - b' }, \
                 { sleb128 = 'c - b' }, { sleb128 = 'b - c' }";
    let gnu = installed_tool("PROBELF_RISCV_LD", "riscv-ld/bin/riscv64-conda-linux-gnu-ld");
    for (target, call, linker) in [
        ("riscv64", RISCV_CALL, "ld.lld"),
        ("riscv64", RISCV_CALL, gnu.to_str().unwrap()),
        ("loongarch64", LOONGARCH_CALL, "ld.lld"),
    ] {
        sandbox.emit("a", &relaxable(target, call, table));
        sandbox.run(&format!("{linker} -e f a.o -o a"));
        // The calls now take 80 bytes.
        assert_contains(&sandbox.run("llvm-readelf -x .data a"), " 5004b0ff d000d000 b07f ");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn an_override_finds_its_relocation_among_the_pairs() {
    let sandbox = Sandbox::new();
    let marked = |addend| {
        format!(
            "{{ relocation = 'R_RISCV_32', symbol = 'x', override.r-addend = {addend} }}, {{ u32 = 0 }}"
        )
    };
    let table = format!(
        "{}, {{ u32 = 'c - b' }}, {{ u32 = 'b - a' }}, {}, {{ u8 = 'c - a' }}",
        marked(1),
        marked(2)
    );
    sandbox.emit("a", &relaxable("riscv64", RISCV_CALL, &table));
    let listed = data(&sandbox, "a.o");
    let values = listed
        .lines()
        .filter(|it| it.contains(" R_"))
        .filter_map(|it| it.split_whitespace().last());
    assert_eq!(Vec::from_iter(values), ["x+0x1", "c", "b", "x+0x2", "c", "a"]);
}
