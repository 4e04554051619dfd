//! What a spec aligns is aligned in the program too, however the linker shortens the code before it.

use fastrand::Rng;
use serde_json::json;

use crate::support::{Sandbox, assert_contains, decoded, installed_tool};

/// `pcaddu18i $ra, 0; jirl $ra, $ra, 0`.
const LOONGARCH_CALL: &str = "0100001e 2100004c";

/// Functions in one section, with symbols called `aligned<alignment>_<number>`. It also has a label
/// called `listed<number>` in `symbols` for each `mark<number>` among the pieces, at the same place.
fn random_spec(target: &str, rng: &mut Rng) -> String {
    let is_loongarch = target == "loongarch64";
    let mut items =
        vec![json!({"kind": "function", "name": "_start", "section": ".text", "code": "ret"})];
    for function in 0..6 {
        let (mut code, mut symbols, mut relocations) = (Vec::new(), Vec::new(), Vec::new());
        let (mut offset, mut probes) = (0u32, Vec::new());
        for piece in 0..rng.u8(1..8) {
            let number = format!("{function}{piece}");
            let mut relocate = |kind: &str, symbol: &str| {
                relocations.push(json!({"offset": offset, "type": kind, "symbol": symbol}));
            };
            match rng.u8(..4) {
                0 | 1 if is_loongarch => {
                    relocate("R_LARCH_CALL36", "_start");
                    relocate("R_LARCH_RELAX", "");
                    code.push(json!(LOONGARCH_CALL));
                    offset += 8;
                }
                0 => {
                    code.push(json!({"jump": "_start", "relax": true}));
                    offset += 8;
                }
                1 => {
                    relocate("R_RISCV_CALL_PLT", "_start");
                    relocate("R_RISCV_RELAX", "");
                    code.push(json!("97000000 e7800000"));
                    offset += 8;
                }
                _ => {
                    let align = 4 << rng.u8(..4);
                    code.extend([
                        json!({"align": align}),
                        json!({"label": format!("aligned{align}_{number}")}),
                    ]);
                    offset = offset.next_multiple_of(align);
                    code.extend([json!({"label": format!("mark{number}")}), json!("nop")]);
                    symbols.push(json!({"name": format!("listed{number}"), "offset": offset}));
                    probes.push(
                        json!({"index": number.parse::<u32>().unwrap() + 100, "offset": offset}),
                    );
                    offset += 4;
                }
            }
        }
        let align = 4 << rng.u8(..4);
        items.push(json!({
            "kind": "function", "name": format!("aligned{align}_{function}"), "section": ".text",
            "align": align, "code": code, "symbols": symbols, "relocations": relocations,
            "probes": probes, "cfg-hash": 1,
        }));
    }
    json!({"target": target, "item": items}).to_string()
}

#[test]
#[ignore = "needs LLVM 22 and GNU ld for RISC-V; run `cargo xtask test`"]
fn alignment_survives_relaxation() {
    let gnu = installed_tool("PROBELF_RISCV_LD", "riscv-ld/bin/riscv64-conda-linux-gnu-ld");
    let gnu = format!("{} --no-warn-rwx-segments", gnu.display());
    let links = [
        ("riscv64", "ld.lld"),
        ("riscv64", &gnu),
        ("riscv32", "ld.lld"),
        ("riscv64im-none-elf", "ld.lld"),
        ("loongarch64", "ld.lld"),
    ];
    let (sandbox, mut shortened) = (Sandbox::new(), 0);
    for (seed, (target, linker)) in (0..30).zip(links.into_iter().cycle()) {
        sandbox.write("a.json", random_spec(target, &mut Rng::with_seed(seed)));
        sandbox.run("probelf emit a.json -o a.o");
        sandbox.run(&format!("{linker} a.o -o a"));
        let symbols = sandbox.run("llvm-nm --radix=d a");
        let address_of = |name: &str| {
            let line = symbols.lines().find(|line| line.ends_with(&format!(" {name}"))).unwrap();
            line.split(' ').next().unwrap().parse::<u64>().unwrap()
        };
        let probes = decoded(&sandbox, "a");
        for name in symbols.lines().filter_map(|line| line.split(' ').nth(2)) {
            let context = format!("seed {seed}, {target}, {name}");
            if let Some((align, _)) = name.strip_prefix("aligned").and_then(|it| it.split_once('_'))
            {
                assert_eq!(address_of(name) % align.parse::<u64>().unwrap(), 0, "{context}");
            } else if let Some(number) = name.strip_prefix("mark") {
                assert_eq!(address_of(&format!("listed{number}")), address_of(name), "{context}");
                let index = number.parse::<u32>().unwrap() + 100;
                let probe = probes.iter().find(|probe| probe["index"] == index).unwrap();
                assert_eq!(probe["address"], address_of(name), "{context}");
            }
        }
        let code = sandbox.run("llvm-objdump -d a");
        shortened += usize::from(!code.contains("auipc") && !code.contains("pcaddu18i"));
    }
    assert_eq!(shortened, 30);
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn code_can_run_through_any_padding() {
    let sandbox = Sandbox::new();
    let compressed = "kind = 'function'\nname = 'f'\ncode = ['0145', { align = 8 }, 'ret']";
    sandbox.emit("a", &format!("target = 'riscv64'\n[[item]]\n{compressed}"));
    assert_contains(&sandbox.run("llvm-objdump -s a.o"), "01450100 13000000 67800000");

    let raw = "kind = 'section'\nname = '.init'\nbytes = ['nop', { align = 4 }, 'ret']";
    sandbox.emit("a", &format!("target = 'x86_64'\n[[item]]\n{raw}"));
    assert_contains(&sandbox.run("llvm-objdump -s a.o"), "90909090 c3");
}

#[test]
fn an_item_is_aligned_as_much_as_its_pieces() {
    let sandbox = Sandbox::new();
    let item = "kind = 'function'\nname = 'f'\noffset = 4\ncode = ['nop', { align = 16 }, 'ret']";
    sandbox.write("a.toml", format!("target = 'x86_64'\n[[item]]\n{item}"));
    assert_contains(
        &sandbox.refused("probelf emit a.toml -o a.o"),
        "not a multiple of its alignment, 16",
    );
}
