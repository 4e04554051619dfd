//! Emitted objects under four real linkers. `docs/probes.md` states what these tests find.

mod broken;
mod collection;
mod duplicates;
mod emulated;
mod script;

use probelf::Guid;

use crate::ledger::profgen_listing;
use crate::support::Sandbox;

const LINKERS: [&str; 4] = ["lld", "bfd", "gold", "mold"];

/// An x86-64 spec with these items.
fn spec(items: &[&str]) -> String {
    format!("target = 'x86_64'\n{}", items.concat())
}

/// A function item. `keys` are further lines of TOML.
fn function(name: &str, code: &str, keys: &str) -> String {
    format!("[[item]]\nkind = 'function'\nname = '{name}'\ncode = '{code}'\n{keys}\n")
}

/// A function that only jumps to `callee`, and so returns what that does.
fn forwarder(name: &str, callee: &str) -> String {
    let jump =
        format!("{{ offset = 1, type = 'R_X86_64_PLT32', symbol = '{callee}', addend = -4 }}");
    function(name, "e9 00000000", &format!("relocations = [{jump}]"))
}

/// A sandbox with `main.o`, whose program exits with what `foo` returns.
fn sandbox_with_main() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.emit("main", &spec(&[&forwarder("main", "foo")]));
    sandbox
}

/// Links `program`, and returns its exit status.
#[track_caller]
fn link_and_run(sandbox: &Sandbox, linker: &str, arguments: &str) -> i32 {
    sandbox.run(&format!("clang -fuse-ld={linker} {arguments} -o program"));
    sandbox.attempt("./program").code.expect("the program was killed")
}

/// Each probe that llvm-profgen finds, as `symbol+offset function:index`, sorted.
fn probes(sandbox: &Sandbox, file: &str) -> Vec<String> {
    let listing = profgen_listing(sandbox, file);
    let (mut found, mut waiting) = (Vec::new(), Vec::new());
    let (mut symbol, mut start) = ("", None);
    for line in listing.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            [label] if label.starts_with('<') => {
                (symbol, start) = (label.trim_matches(['<', '>', ':']), None)
            }
            ["[Probe]:", "FUNC:", function, "Index:", index, ..] => waiting.push((function, index)),
            [address, ..] => {
                let Ok(address) = u64::from_str_radix(address.trim_end_matches(':'), 16) else {
                    continue;
                };
                let offset = address - *start.get_or_insert(address);
                let describe = |(function, index)| format!("{symbol}+{offset} {function}:{index}");
                found.extend(waiting.drain(..).map(describe));
            }
            [] => {}
        }
    }
    found.sort();
    found
}

/// How many records of `function` the section holds. llvm-profgen cannot count these: it merges
/// descriptors, and gives the probes of dead code to another function.
fn records(sandbox: &Sandbox, file: &str, section: &str, function: &str) -> usize {
    let dump = sandbox.run(&format!("llvm-readelf --hex-dump={section} {file}"));
    // A row is an address, up to 16 bytes in hex, and the same as text.
    let rows = dump.lines().filter(|line| line.starts_with("0x")).map(|row| &row[11..46]);
    let guid = format!("{:016x}", Guid::of(function).0.swap_bytes());
    rows.collect::<String>().replace(' ', "").matches(&guid).count()
}
