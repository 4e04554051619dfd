//! `emit` needs less than twice the memory of the spec and the object together.

use crate::support::Sandbox;

/// The exit status of `emit`, and its peak resident memory in bytes.
fn emit(sandbox: &Sandbox, name: &str, spec: &str) -> (i32, u64) {
    sandbox.write(name, spec);
    let command = format!(
        "/usr/bin/time -q -o peak -f %M {} emit {name} -o a.o",
        env!("CARGO_BIN_EXE_probelf")
    );
    let status = sandbox.attempt(&command).code.unwrap();
    (status, sandbox.read_text("peak").trim().parse::<u64>().unwrap() << 10)
}

#[test]
#[ignore = "needs GNU time; run `cargo xtask test`"]
fn for_many_items_one_huge_item_and_mistakes() {
    let joined =
        |count: usize, part: &dyn Fn(usize) -> String| String::from_iter((0..count).map(part));
    let function =
        |number: usize| format!("[[item]]\nkind = 'function'\nname = 'f{number}'\ncfg-hash = 1\n");
    let probes = |count| joined(count, &|at| format!("  {{ index = {at}, offset = 0 }},\n"));
    let many = joined(8_000, &|number| {
        format!("{}code = 'ret'\nprobes = [\n{}]\n", function(number), probes(8))
    });
    let data = "[[item]]\nkind = 'data'\nname = 'd'\nbytes = ";
    let sandbox = Sandbox::new();
    // The program itself, and one batch of parsed text.
    let overhead =
        emit(&sandbox, "a.toml", &format!("target = 'x86_64'\n{}code = ''", function(0))).1
            + (1 << 20);
    for (items, status) in [
        (many.clone(), 0),
        (format!("{many}comdt = true"), 2),
        (format!("{many}[[item.symbols]]\nname = 'f0'"), 2),
        (format!("{}code = 'ret'\nprobes = [\n{}]", function(0), probes(100_000)), 0),
        (format!("{data}[{}]", "{ address = 'd' },".repeat(100_000)), 0),
        (format!("{data}'''\n{}'''", "00112233 44556677 8899aabb ccddeeff\n".repeat(100_000)), 0),
        (format!("{data}['01', {{ zeros = 50_000_000 }}, '01']"), 0),
    ] {
        let (actual, peak) = emit(&sandbox, "a.toml", &format!("target = 'x86_64'\n{items}"));
        // A spec with a mistake is measured by the object of the one before it.
        let sizes = items.len() as u64 + sandbox.path("a.o").metadata().unwrap().len();
        assert_eq!(actual, status, "{}", &items[..80]);
        assert!(peak < overhead + 2 * sizes, "{peak} for {sizes} in {}", &items[..80]);
    }
}
