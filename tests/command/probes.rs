//! The output of `probelf probes`.

use crate::support::{Sandbox, assert_contains, decoded, repository};

fn inlining() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.run_with("probelf emit -o a.o", [repository("golden/inlining.toml")]);
    sandbox
}

#[test]
fn as_a_tree() {
    let expected = "\
top at 0x0, 8 bytes
  top, CFG hash 0x10000ffffffff
    0x0  block 1
    inlined at 2: mid
      0x0  block 1
      inlined at 2: leaf
        0x0  block 1
      inlined at 3: leaf
        0x3  block 1, discriminator 1
";
    assert_eq!(inlining().run("probelf probes a.o"), expected);
}

#[test]
fn as_json_at_an_address() {
    let sandbox = inlining();
    let expected = format!(
        r#"{{"address":3,"symbol":"top","function":"leaf","guid":"{}","index":1,"type":"block","discriminator":1,"inlined_at":["top:2","mid:3"]}}"#,
        probelf::Guid::of("leaf"),
    );
    for address in ["3", "0x3", "1..0x4"] {
        assert_eq!(
            sandbox.run(&format!("probelf probes a.o --json --address {address}")),
            format!("{expected}\n")
        );
    }
    assert_contains(
        &sandbox.attempt("probelf probes a.o --address 2").stderr,
        "no probe is at that address",
    );
    assert_contains(
        &sandbox.refused("probelf probes a.o --address 4f"),
        "decimal, or hex after 0x",
    );
    assert_eq!(
        [
            decoded(&sandbox, "a.o --function top").len(),
            decoded(&sandbox, "a.o --function leaf").len()
        ],
        [4, 0]
    );
}

#[test]
fn as_a_summary() {
    let sandbox = Sandbox::new();
    let spec = std::fs::read_to_string(repository("golden/inlining.toml")).unwrap();
    let strays = "probes = [{ symbol = 'mid', index = 1, offset = 0 }, { symbol = 'mid', index = 2, offset = 0 }]";
    sandbox
        .emit("a", &format!("{spec}[[item]]\nkind = 'section'\nname = '.pseudo_probe'\n{strays}"));
    let expected = "\
probes:       4 in 1 symbols, 72 bytes
descriptors:  3, 61 bytes
undescribed:  0 functions
discarded:    2 probes in 1 records, 16 bytes
  dead: 2 probes in 1 records, 16 bytes
    mid
";
    assert_eq!(sandbox.run("probelf probes --summary a.o"), expected);
}

#[test]
fn demangled() {
    let sandbox = Sandbox::new();
    for (name, expected) in [
        ("_ZN4tree6branchEi", "tree::branch(int)"),
        ("_ZL4leafv.__uniq.123", "leaf() [clone .__uniq.123]"),
        ("_ZN5tally4main17h4009bc0cd8b193aaE", "tally::main"),
        ("_RNvCs1234_5tally4main", "tally::main"),
        ("f", "f"),
    ] {
        let keys = "code = 'c3'\ncfg-hash = 1\nprobes = [{ index = 1, offset = 0 }]";
        sandbox.emit(
            "a",
            &format!("target = 'x86_64'\n[[item]]\nkind = 'function'\nname = '{name}'\n{keys}"),
        );
        let probe = &decoded(&sandbox, "--demangle a.o")[0];
        assert_eq!([&probe["symbol"], &probe["function"]], [expected; 2]);
    }
}
