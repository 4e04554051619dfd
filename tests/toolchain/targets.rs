//! What each target's constants should be, according to LLVM.

use probelf::{Function, Object, Reference, Relocation, RelocationFormat, RelocationType, Target};

use crate::support::Sandbox;

const TRIPLES: [&str; 11] = [
    "x86_64-linux-gnu",
    "x86_64-unknown-freebsd",
    "i686-linux-gnu",
    "aarch64-linux-gnu",
    "armv7-linux-gnueabihf",
    "riscv32-linux-gnu",
    "riscv64-linux-gnu",
    "s390x-linux-gnu",
    "powerpc64le-linux-gnu",
    "powerpc64-linux-musl",
    "loongarch64-linux-gnu",
];

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn default_headers_are_clangs() {
    let sandbox = Sandbox::new();
    sandbox.write("one.c", "int one(void) { return 1; }");
    let header = |name: &str| {
        let text = sandbox.run(&format!("llvm-readelf -h {name}"));
        let fields = ["Class:", "Data:", "OS/ABI:", "Machine:", "Flags:"];
        text.lines()
            .filter(|line| fields.iter().any(|field| line.contains(field)))
            .collect::<Vec<_>>()
            .join("\n")
    };
    for triple in TRIPLES {
        sandbox.run(&format!("clang --target={triple} -c one.c"));
        sandbox.emit("ours", &format!("target = '{triple}'"));
        assert_eq!(header("ours.o"), header("one.o"), "{triple}");
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn every_relocation_name_of_llvm_readelf_is_known() {
    let sandbox = Sandbox::new();
    for triple in TRIPLES {
        let target =
            triple.parse::<Target>().unwrap().with_relocation_format(RelocationFormat::Rela);
        let mut object = Object::new(target);
        let mut function = Function::new(object.symbol("all").unwrap());
        function.code(&[0; 1200]);
        for number in 0..if triple.starts_with("aarch64") { 1100 } else { 256 } {
            function.relocation(Relocation::new(
                number,
                RelocationType(number),
                Reference::None,
                0,
            ));
        }
        object.add_function(&function).unwrap();
        sandbox.write("all.o", object.to_bytes().unwrap());

        let listing = sandbox.run("llvm-readelf -r all.o");
        // These are of an ABI that is not supported, or are mere numbers.
        let has_name = |line: &&str| {
            line.contains(" R_")
                && !["_P32_", "_PRIVATE_", "_CUSTOM"].iter().any(|part| line.contains(part))
        };
        assert!(listing.lines().filter(has_name).count() > 30);
        for line in listing.lines().filter(has_name) {
            let words: Vec<_> = line.split_whitespace().collect();
            let number = u32::from_str_radix(words[0], 16).unwrap();
            assert_eq!(target.relocation(words[2]), Some(RelocationType(number)), "{line}");
        }
    }
}
