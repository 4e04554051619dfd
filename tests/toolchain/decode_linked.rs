//! What linkers do to probes, where llvm-profgen goes wrong. Each test knows the answer from its
//! inputs: a function returns a number, and its probes have that number as their index.

use probelf::{
    Binding, CfgHash, Function, Guid, Inlinee, Object, Probe, ProbeKind, Relocation, Symbol, Target,
};
use probelf::{Definition, SymbolKind};

use crate::support::{Sandbox, assert_contains, decoded};

const LINKERS: [&str; 4] = ["lld", "bfd", "gold", "mold"];

struct Unit(Object);

impl Unit {
    fn new(file: &str) -> Self {
        let mut object = Object::new(Target::X86_64);
        let file = Symbol::new(object.symbol(file).unwrap()).kind(SymbolKind::File);
        object.add_symbol(file, Definition::Absolute(0)).unwrap();
        object.add_descriptor("inlined", CfgHash(9)).unwrap();
        Self(object)
    }

    /// `size` bytes that return `number`, with probes on the first byte and the last.
    fn function(
        mut self,
        name: &str,
        binding: Binding,
        number: u8,
        size: u32,
        more: impl FnOnce(&mut Function, &mut Object),
    ) -> Self {
        let mut function =
            Function::new(Symbol::new(self.0.symbol(name).unwrap()).binding(binding));
        function.code(&[0xb8, number, 0, 0, 0]).code(&vec![0x90; size as usize - 6]).code(&[0xc3]);
        function.cfg_hash(CfgHash(1)).probe(Probe::block(number.into(), 0));
        let stack = [Inlinee { function: Guid::of("inlined"), call_site: 2 }];
        function.inlined_probe(Probe::block(number.into(), size - 1), &stack);
        more(&mut function, &mut self.0);
        self.0.add_function(&function).unwrap();
        self
    }

    fn local(self, name: &str, number: u8, size: u32) -> Self {
        self.function(name, Binding::Local, number, size, |_, _| {})
    }

    /// A global function that keeps `callees` alive.
    fn global(self, name: &str, number: u8, callees: &[&str]) -> Self {
        self.function(name, Binding::Global, number, 6, |function, object| {
            for (callee, offset) in callees.iter().zip((7..).step_by(5)) {
                let plt32 = probelf::RelocationType::X86_64_PLT32;
                function.code(&[0xe9, 0, 0, 0, 0]);
                function.relocation(Relocation::new(
                    offset,
                    plt32,
                    object.symbol(callee).unwrap(),
                    -4,
                ));
            }
        })
    }
}

struct Linked {
    /// The symbol and number of each function that has probes, sorted.
    functions: Vec<(String, u64)>,
    reasons: Vec<String>,
    warnings: String,
}

/// Links the units, and checks against the code that every decoded probe is on its own function.
fn link(units: &[Unit], linker: &str, flags: &str) -> Linked {
    let sandbox = Sandbox::new();
    let names: Vec<_> = (0..units.len()).map(|number| format!("{number}.o")).collect();
    for (name, unit) in names.iter().zip(units) {
        sandbox.write(name, unit.0.to_bytes().unwrap());
    }
    sandbox.run_with(&format!("clang -fuse-ld={linker} {flags} -o program"), &names);
    let listing = sandbox.run("llvm-objdump -d --no-show-raw-insn --no-print-imm-hex program");
    let instruction = |address: &serde_json::Value| {
        let prefix = format!(" {:x}:", address.as_u64().unwrap());
        let line = listing.lines().find(|line| line.contains(&prefix)).unwrap();
        line.split_whitespace().skip(1).collect::<Vec<_>>().join(" ")
    };

    let mut functions = Vec::new();
    let probes = decoded(&sandbox, "program");
    for pair in probes.chunks(2) {
        assert_eq!(
            instruction(&pair[0]["address"]),
            format!("movl ${}, %eax", pair[0]["index"]),
            "{linker}"
        );
        assert_eq!(instruction(&pair[1]["address"]), "retq");
        assert_eq!(
            (&pair[1]["function"], &pair[1]["index"]),
            (&"inlined".into(), &pair[0]["index"])
        );
        let (symbol, source) =
            (pair[0]["symbol"].as_str().unwrap(), pair[0]["function"].as_str().unwrap());
        assert_eq!(symbol.split('.').next(), Some(source));
        functions.push((symbol.to_owned(), pair[0]["index"].as_u64().unwrap()));
    }
    functions.sort();
    let summary = &decoded(&sandbox, "--summary program")[0];
    let discarded = summary["discarded"].as_array().unwrap();
    assert!(discarded.iter().all(|record| record["probes"] == 2));
    let reasons =
        discarded.iter().map(|record| record["reason"].as_str().unwrap().to_owned()).collect();
    Linked { functions, reasons, warnings: sandbox.attempt("probelf probes program").stderr }
}

impl Linked {
    #[track_caller]
    fn has(&self, functions: &[(&str, u64)], reasons: &[&str]) {
        let found: Vec<_> =
            self.functions.iter().map(|(name, number)| (&**name, *number)).collect();
        assert_eq!(
            (&found[..], &self.reasons),
            (functions, &reasons.iter().map(ToString::to_string).collect())
        );
    }
}

fn keeps_dead_probes(linker: &str) -> bool {
    matches!(linker, "gold" | "mold")
}

fn part_of(source: &'static str) -> impl FnOnce(&mut Function, &mut Object) {
    move |function, object| _ = function.source(object.symbol(source).unwrap())
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn split_and_renamed_functions() {
    let units = [Unit::new("a.c")
        .function("main.cold", Binding::Local, 2, 9, part_of("main"))
        .global("main", 1, &["main.cold", "foo.llvm.42"])
        .function("foo.llvm.42", Binding::Global, 3, 7, part_of("foo"))];
    for linker in LINKERS {
        link(&units, linker, "").has(&[("foo.llvm.42", 3), ("main", 1), ("main.cold", 2)], &[]);
    }
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn dead_functions() {
    let units = [Unit::new("a.c")
        .global("main", 1, &["last"])
        .local("dead", 2, 6)
        .function("main.cold", Binding::Local, 3, 6, part_of("main"))
        .local("last", 4, 6)];
    for linker in LINKERS {
        let reasons = if keeps_dead_probes(linker) { &["dead", "dead"][..] } else { &[] };
        link(&units, linker, "-Wl,--gc-sections").has(&[("last", 4), ("main", 1)], reasons);
    }
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn local_namesakes_each_get_their_own() {
    // Two linkers put cold code first, so that addresses are not in link order.
    let cold =
        |function: &mut Function, _: &mut Object| _ = function.section(".text.unlikely.init");
    let units = [
        Unit::new("a.c").local("init", 11, 8).global("main", 1, &["init", "b", "c"]),
        Unit::new("b.c").function("init", Binding::Local, 12, 8, cold).global("b", 2, &["init"]),
        Unit::new("c.c").local("init", 13, 8).global("c", 3, &["init"]),
    ];
    for linker in LINKERS {
        let all = [("b", 2), ("c", 3), ("init", 11), ("init", 12), ("init", 13), ("main", 1)];
        link(&units, linker, "").has(&all, &[]);
    }
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn a_dead_namesake_is_told_by_size_or_by_neighbours_or_not_at_all() {
    let gc = |first: Unit, linker| {
        let second = Unit::new("b.c").local("init", 12, 8).global("b", 2, &["init"]);
        link(&[first, second], linker, "-Wl,--gc-sections")
    };
    for linker in LINKERS {
        let dropped = if keeps_dead_probes(linker) { &["duplicate"][..] } else { &[] };
        let larger = Unit::new("a.c").global("main", 1, &["b"]).local("init", 11, 30);
        gc(larger, linker).has(&[("b", 2), ("init", 12), ("main", 1)], dropped);

        let before_a_local = Unit::new("a.c").local("init", 11, 8).local("own", 3, 6).global(
            "main",
            1,
            &["own", "b"],
        );
        gc(before_a_local, linker).has(&[("b", 2), ("init", 12), ("main", 1), ("own", 3)], dropped);

        let alike = gc(Unit::new("a.c").global("main", 1, &["b"]).local("init", 11, 8), linker);
        if keeps_dead_probes(linker) {
            alike.has(&[("b", 2), ("main", 1)], &["ambiguous", "ambiguous"]);
            assert_contains(&alike.warnings, "left out 2 ambiguous records, the first of `init`");
        } else {
            alike.has(&[("b", 2), ("init", 12), ("main", 1)], &[]);
        }
    }
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn weak_duplicates_count_once() {
    let weak =
        |unit: Unit, number, size| unit.function("hook", Binding::Weak, number, size, |_, _| {});
    let first = |number, size| {
        weak(Unit::new("a.c").global("main", 1, &["hook"]), number, size).local("end", 3, 6)
    };
    for linker in LINKERS {
        println!("{linker}");
        for (number, size) in [(11, 9), (12, 6), (12, 20)] {
            let units = [first(11, 9), weak(Unit::new("b.c"), number, size)];
            link(&units, linker, "").has(&[("end", 3), ("hook", 11), ("main", 1)], &["duplicate"]);
        }
        let strong = Unit::new("b.c").function("hook", Binding::Global, 12, 6, |_, _| {});
        link(&[first(11, 20), strong], linker, "")
            .has(&[("end", 3), ("hook", 12), ("main", 1)], &["duplicate"]);
    }
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn sorted_records_need_not_start_with_the_winner() {
    let hook = |file, binding, number, size, section: &'static str| {
        Unit::new(file)
            .function("hook", binding, number, size, |function, _| _ = function.section(section))
    };
    let main = || Unit::new("main.c").global("main", 1, &["hook"]);
    let cold_loser = [
        hook("a.c", Binding::Weak, 11, 300, ".text"),
        hook("b.c", Binding::Weak, 12, 6, ".text.unlikely"),
        main(),
    ];
    let overridden = [
        hook("a.c", Binding::Weak, 12, 6, ".text"),
        hook("b.c", Binding::Global, 11, 300, ".text"),
        main(),
    ];
    for linker in ["lld", "bfd"] {
        link(&cold_loser, linker, "").has(&[("hook", 11), ("main", 1)], &["duplicate"]);
        link(&overridden, linker, "").has(&[("hook", 11), ("main", 1)], &["duplicate"]);
    }
}

#[test]
#[ignore = "needs clang 16 and GNU ld; run `cargo xtask test`"]
fn namesakes_whose_order_is_unknown_are_ambiguous() {
    let sandbox = Sandbox::new();
    for (name, placed) in [("main", ""), ("other", ", section(\".text.unlikely\")")] {
        let helper = format!("static int helper(int x) {{ return in_{name}(x); }}");
        let source = format!(
            "extern volatile int v; static int in_{name}(int x) {{ return x + v; }} __attribute__((noinline{placed})) {helper} int {name}(int x) {{ return helper(x) + 1; }}"
        );
        sandbox.write(
            format!("{name}.c"),
            source + if name == "main" { "volatile int v;" } else { "" },
        );
    }
    sandbox.run("clang++-16 -x c -w -O2 -g -ffunction-sections -fpseudo-probe-for-profiling -fno-unique-internal-linkage-names -c main.c other.c");
    sandbox.run("clang -fuse-ld=bfd main.o other.o -o program");
    assert_contains(&sandbox.run("probelf probes --summary program"), "by order:     2 symbols");
    // Only their callers settled that, so calls through a pointer leave no evidence.
    sandbox.write(
        "other.c",
        sandbox
            .read_text("other.c")
            .replace("return helper(x) + 1;", "int (*volatile f)(int) = helper; return f(x);"),
    );
    sandbox.run("clang++-16 -x c -w -O2 -g -ffunction-sections -fpseudo-probe-for-profiling -fno-unique-internal-linkage-names -c other.c");
    sandbox.run("clang -fuse-ld=bfd main.o other.o -o program");
    assert_contains(
        &sandbox.run("probelf probes --summary program"),
        "  ambiguous: 4 probes in 2 records",
    );

    // Nothing but their order parts these two records, in one of the two orders.
    let unit = |file, source, number| {
        Unit::new(file).function("part.1", Binding::Local, number, 8, part_of(source))
    };
    for [first, second] in [["alpha", "beta"], ["beta", "alpha"]] {
        sandbox.write("a.o", unit("a.c", first, 11).0.to_bytes().unwrap());
        sandbox.write("b.o", unit("b.c", second, 12).0.to_bytes().unwrap());
        sandbox.run("ld.lld -shared a.o b.o -o parts.so");
        let probes = decoded(&sandbox, "parts.so");
        let addresses: std::collections::HashSet<_> =
            probes.iter().map(|probe| probe["address"].as_u64()).collect();
        assert_eq!(addresses.len(), probes.len());
    }
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn folded_functions_count_once() {
    let units = [Unit::new("a.c")
        .global("main", 1, &["one", "two"])
        .local("one", 7, 16)
        .local("two", 7, 16)];
    for linker in ["lld", "gold", "mold"] {
        let linked = link(&units, linker, "-Wl,--icf=all");
        assert_eq!(
            linked.functions.iter().filter(|function| function.1 == 7).count(),
            1,
            "{linker}"
        );
        assert_eq!(linked.reasons.len(), usize::from(keeps_dead_probes(linker)), "{linker}");
    }
}

#[test]
#[ignore = "needs clang 14 and the linkers; run `cargo xtask test`"]
fn absolute_addresses_beside_relative_ones_and_in_dropped_code() {
    let sandbox = Sandbox::new();
    sandbox.write("old.c", "int dead(int x) { return x ? 3 : x + 7; }\nint new(int);\nint main(int n) { return new(n); }");
    sandbox.write("new.c", "int new(int x) { return x - 1; }");
    sandbox
        .run("clang++-14 -x c -w -O0 -g -ffunction-sections -fpseudo-probe-for-profiling -c old.c");
    sandbox.run("clang -O0 -g -fpseudo-probe-for-profiling -c new.c");
    // All but mold put both encodings in one section. Only mold keeps the probes of dropped code.
    for (linker, objects) in [
        ("lld", "old.o new.o"),
        ("bfd", "new.o old.o"),
        ("gold", "old.o new.o"),
        ("mold", "-Wl,--gc-sections old.o new.o"),
    ] {
        sandbox.run(&format!("clang -fuse-ld={linker} {objects} -o program"));
        let mut probes: Vec<_> = decoded(&sandbox, "program")
            .iter()
            .map(|it| format!("{} {} {}", it["symbol"], it["function"], it["index"]))
            .collect();
        probes.sort();
        let dead = probes.extract_if(.., |probe| probe.starts_with(r#""dead" "dead""#)).count();
        assert_eq!(dead, if linker == "mold" { 0 } else { 4 });
        assert_eq!(probes, [r#""main" "main" 1"#, r#""main" "main" 2"#, r#""new" "new" 1"#]);
    }
    assert_contains(
        &sandbox.run("probelf probes --summary program"),
        "  dead: 4 probes in 1 records",
    );
}

#[test]
#[ignore = "needs the linkers; run `cargo xtask test`"]
fn suffixed_sections_and_shared_call_addresses() {
    let sandbox = Sandbox::new();
    let mut options = probelf::Options::default();
    options.probe_naming = probelf::ProbeNaming::Suffixed;
    let mut object = Object::with_options(Target::X86_64, options);
    for name in ["main", "other"] {
        let mut function = Function::new(object.symbol(name).unwrap());
        function.comdat().code(&[0xff, 0xe0]).cfg_hash(CfgHash(1)).probe(Probe::block(1, 0));
        function.probe(Probe::new(ProbeKind::IndirectCall, 5, 0)).probe(Probe::new(
            ProbeKind::DirectCall,
            3,
            0,
        ));
        object.add_function(&function).unwrap();
    }
    sandbox.write("unit.o", object.to_bytes().unwrap());
    for linker in LINKERS {
        sandbox.run(&format!("clang -fuse-ld={linker} unit.o -o program"));
        let bytes = sandbox.read("program");
        let probes = probelf::probes::Probes::decode(&bytes).unwrap();
        assert_eq!(probes.iter().len(), 6);
        assert!(
            probes.symbols().all(|symbol| probes.call_at(symbol.address).unwrap().index() == 5)
        );
    }
}

#[test]
#[ignore = "needs LLVM 22; run `cargo xtask test`"]
fn files_that_cannot_be_decoded_say_why() {
    let sandbox = Sandbox::new();
    sandbox.write("main.c", "int main(void) { return 0; }");
    sandbox.run("clang -fpseudo-probe-for-profiling main.c -Wl,--strip-all -o stripped");
    assert_contains(&sandbox.refused("probelf probes stripped"), "stripped: it is stripped");
    sandbox.run("clang main.c -o plain");
    let plain = sandbox.attempt("probelf probes plain");
    assert_eq!((plain.code, &*plain.stdout), (Some(0), ""));
    assert_contains(&plain.stderr, "plain: the file has no probes");
    for (target, format) in
        [("x86_64-windows", "COFF"), ("aarch64-windows", "COFF"), ("arm64-apple-macos", "Mach-O")]
    {
        sandbox.run(&format!("clang --target={target} -c main.c -o other.o"));
        assert_contains(
            &sandbox.refused("probelf probes other.o"),
            &format!("not an ELF file but a {format} file"),
        );
    }

    let cut = "target = 'x86_64'\n[[item]]\nkind = 'section'\nname = '.pseudo_probe'\nbytes = '1111111111111111 01 00 0180ff'";
    sandbox.emit("cut", cut);
    sandbox.run("clang main.c cut.o -o cut");
    assert_contains(
        &sandbox.refused("probelf probes cut"),
        "`.pseudo_probe`, offset 0xc: the data is cut off",
    );
}
