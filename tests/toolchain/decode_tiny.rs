//! Seeded links of a few small units, some without probes, rearranged in every way that we know.
//!
//! Unit N inlines a function `in_N`, whose code has a number that no other unit's has. So wherever a
//! probe of `in_N` is decoded, the function's bytes must have that number.

use fastrand::Rng;
use object::{Object as _, ObjectSection};
use probelf::probes::Probes;
use probelf::{Binding, CfgHash, Function, Guid, Inlinee, Probe, Relocation, RelocationType};
use probelf::{Object, Symbol, Target};

use crate::support::{Sandbox, succeed};

const SEEDS: u64 = 400;
const PROBES: &str = "-fpseudo-probe-for-profiling -fno-unique-internal-linkage-names";

/// What a unit does with its `helper`.
#[derive(Clone, Copy, PartialEq)]
enum Shape {
    /// Its only other function calls it.
    Called,
    /// The same, but it is in a section for cold code.
    Cold,
    /// Only a variable points to it.
    InTable,
    /// Nothing uses it, so that `--gc-sections` drops it.
    Unused,
    /// It is called, and `--icf` can fold it into another function.
    Copied,
    Weak,
    Strong,
}
use Shape::*;

const UNITS: [Shape; 13] = [
    Called, Called, Called, Cold, Cold, InTable, InTable, Unused, Unused, Copied, Weak, Weak,
    Strong,
];

/// The ways to compile a unit: the folder of the objects, the compiler, and whether it adds probes.
const BUILDS: [(&str, &str, bool); 6] = [
    ("new", "clang -ffunction-sections", true),
    ("shared", "clang", true),
    ("old", "clang++-16 -x c -ffunction-sections", true),
    ("old-shared", "clang++-16 -x c", true),
    ("plain", "clang -ffunction-sections", false),
    ("plain-shared", "clang", false),
];

fn number(unit: usize) -> u32 {
    0x7a5b_3c00 + unit as u32
}

fn source(unit: usize) -> String {
    let kind = match UNITS[unit] {
        Called | InTable | Copied => "static",
        Cold => "static __attribute__((section(\".text.unlikely.helper\")))",
        Unused => "static __attribute__((used))",
        Weak => "__attribute__((weak))",
        Strong => "",
    };
    let body = format!("(int x) {{ return in_{unit}(x); }}");
    let user = match UNITS[unit] {
        InTable => format!("int (*entry_{unit})(int) = helper;"),
        Unused => format!("int entry_{unit}(int x) {{ return x + {unit}; }}"),
        _ => format!("int entry_{unit}(int x) {{ return helper(x) + {unit} + 1; }}"),
    };
    let copy = if UNITS[unit] == Copied { format!("int copy{body}") } else { String::new() };
    format!(
        "static inline int in_{unit}(int x) {{ return x ^ {}; }} {copy}
         {kind} __attribute__((noinline)) int helper{body} {user}",
        number(unit)
    )
}

/// The unit as probelf writes it: `helper` comes first, and there is no file symbol.
fn ours(unit: usize) -> Vec<u8> {
    let mut object = Object::new(Target::X86_64);
    let (helper, inlined) = (object.symbol("helper").unwrap(), format!("in_{unit}"));
    let binding = match UNITS[unit] {
        Weak => Binding::Weak,
        Strong => Binding::Global,
        _ => Binding::Local,
    };
    let mut function = Function::new(Symbol::new(helper).binding(binding));
    function.code(&[0xb8]).code(&number(unit).to_le_bytes()).code(&[0xc3]).cfg_hash(CfgHash(1));
    let stack = [Inlinee { function: Guid::of(&inlined), call_site: 2 }];
    function.probe(Probe::block(1, 0)).inlined_probe(Probe::block(1, 0), &stack);
    if UNITS[unit] == Cold {
        function.section(".text.unlikely.helper");
    }
    object.add_function(&function).unwrap();
    object.add_descriptor(&inlined, CfgHash(2)).unwrap();

    let mut entry = Function::new(object.symbol(&format!("entry_{unit}")).unwrap());
    entry
        .code(&[0xb0, unit as u8, 0xe9, 0, 0, 0, 0])
        .cfg_hash(CfgHash(1))
        .probe(Probe::block(1, 0));
    if UNITS[unit] != Unused {
        entry.relocation(Relocation::new(3, RelocationType::X86_64_PLT32, helper, -4));
    }
    object.add_function(&entry).unwrap();
    object.to_bytes().unwrap()
}

fn compile() -> Sandbox {
    let sandbox = Sandbox::new();
    let units = || 0..UNITS.len();
    units().for_each(|unit| sandbox.write(format!("u{unit}.c"), source(unit)));
    sandbox.write("main.c", "int main(void) { return 0; }");
    for (folder, compiler, has_probes) in BUILDS {
        std::fs::create_dir(sandbox.path(folder)).unwrap();
        let probes = if has_probes { PROBES } else { "" };
        let mut command =
            sandbox.command(&format!("{compiler} -O2 -g -fPIC {probes} -c ../main.c"));
        command.args(units().map(|unit| format!("../u{unit}.c")));
        succeed(command.current_dir(sandbox.path(folder)));
    }
    std::fs::create_dir(sandbox.path("ours")).unwrap();
    units().for_each(|unit| sandbox.write(format!("ours/u{unit}.o"), ours(unit)));
    sandbox
}

/// The commands that make `program` for a seed.
fn commands(seed: u64, sandbox: &Sandbox) -> Vec<String> {
    let rng = &mut Rng::with_seed(seed);
    let linker = ["lld", "bfd", "gold", "mold"][seed as usize % 4];
    let mut units: Vec<_> = (0..*rng.choice(&[5, 10, 10, UNITS.len()]).unwrap()).collect();
    rng.shuffle(&mut units);
    units.truncate(rng.choice([2, 2, 2, 3, 3, 4, 5]).unwrap());
    let all = ["new", "shared", "old", "old-shared", "ours", "plain", "plain-shared"];
    let mut folders = Vec::from_iter((0..rng.usize(1..4)).map(|_| rng.choice(&all[..5]).unwrap()));
    if rng.bool() {
        folders.push(rng.choice(&all[5..]).unwrap());
    }
    let object = |unit| format!("{}/u{unit}.o", rng.choice(&folders).unwrap());
    let mut inputs: Vec<_> = units.iter().map(object).collect();

    let mut commands = Vec::new();
    if rng.u8(..5) == 0 {
        let input = &mut inputs[rng.usize(..units.len())];
        commands.push(format!("llvm-objcopy --strip-debug {input} bare.o"));
        *input = "bare.o".to_owned();
    }
    let start = rng.usize(..inputs.len());
    let some = start..rng.usize(start..inputs.len()) + 1;
    let bundle = match rng.u8(..12) {
        0 => Some(("ld.lld -r -o", "part.o")),
        1 => Some(("ld.bfd -r -o", "part.o")),
        2 => Some(("ld.gold -r -o", "part.o")),
        3 => Some(("llvm-ar qc", "part.a")),
        _ => None,
    };
    if let Some((tool, output)) = bundle {
        let members = Vec::from_iter(inputs.splice(some, [output.to_owned()])).join(" ");
        commands.extend([format!("rm -f {output}"), format!("{tool} {output} {members}")]);
    }
    let kind = rng.choice(["", "", "-shared", "-shared -nostdlib"]).unwrap();
    if kind.is_empty() {
        let folder = rng.choice(["new", "plain"]).unwrap();
        inputs.insert(rng.usize(..=inputs.len()), format!("{folder}/main.o"));
    }

    let mut names = Vec::from_iter(units.iter().map(|unit| format!("entry_{unit}")));
    let roots: String = names.iter().map(|name| format!(",-u,{name}")).collect();
    names.push("helper".to_owned());
    rng.shuffle(&mut names);
    names.truncate(rng.usize(1..=names.len()));
    let prefix = if linker == "gold" { ".text." } else { "" };
    sandbox.write("order", String::from_iter(names.iter().map(|it| format!("{prefix}{it}\n"))));
    let upset = match (linker, rng.u8(..8)) {
        ("mold", 0..3) => format!(",--shuffle-sections={seed}"),
        ("mold", 3) => ",--reverse-sections".to_owned(),
        ("lld", 0 | 1) => format!(",--shuffle-sections=*={}", seed + 1),
        ("lld", 2) => ",--shuffle-sections=*=-1".to_owned(),
        ("lld", 3) => ",--symbol-ordering-file=order".to_owned(),
        ("gold", 0) => ",--section-ordering-file=order".to_owned(),
        ("bfd" | "gold", 1) => ",--sort-section=name".to_owned(),
        ("lld" | "gold" | "mold", 4) => ",-z,keep-text-section-prefix".to_owned(),
        ("lld" | "gold" | "mold", 5) => ",--icf=all".to_owned(),
        _ => String::new(),
    };
    let collect = if rng.u8(..3) == 0 { ",--gc-sections" } else { "" };
    let inputs = inputs.join(" ");
    commands.push(format!(
        "clang -fuse-ld={linker} {kind} -Wl{roots}{upset}{collect} {inputs} -o program"
    ));
    if rng.u8(..4) == 0 {
        commands.push("llvm-strip -g program".to_owned());
    }
    commands
}

/// For each function that has probes of some `in_N`, whether it is of unit N.
fn placements(bytes: &[u8]) -> Vec<bool> {
    let (file, probes) = (object::File::parse(bytes).unwrap(), Probes::decode(bytes).unwrap());
    let judge = |symbol: probelf::probes::ProbedSymbol| {
        let is_inlined = |unit: &usize| {
            symbol.probes.iter().any(|probe| probe.function() == Guid::of(format!("in_{unit}")))
        };
        let number = number((0..UNITS.len()).find(is_inlined)?).to_le_bytes();
        let code = |it: object::Section<'_, '_>| {
            Some(it.data_range(symbol.address, symbol.size).ok()??.to_vec())
        };
        Some(file.sections().find_map(code).unwrap().windows(4).any(|bytes| bytes == number))
    };
    probes.symbols().filter_map(judge).collect()
}

#[test]
#[ignore = "needs clang 16, LLVM 22 and four linkers; run `cargo xtask test`"]
fn no_function_gets_the_probes_of_a_namesake() {
    let sandbox = compile();
    let (mut faults, mut placed) = (Vec::new(), 0);
    for seed in 0..SEEDS {
        let commands = commands(seed, &sandbox);
        // GNU ld refuses some mixtures of clang 16's probe sections with others.
        if !commands.iter().all(|command| sandbox.attempt(command).code == Some(0)) {
            continue;
        }
        let placements = placements(&sandbox.read("program"));
        placed += placements.len();
        if placements.contains(&false) {
            faults.push(format!("seed {seed}: {}", commands.join("; ")));
        }
    }
    println!("{placed} functions were given probes in {SEEDS} links");
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    assert!(placed >= 300, "too much was set aside");
}

#[test]
#[ignore = "needs mold; run `cargo xtask test`"]
fn a_shuffle_that_leaves_no_trace_misplaces_nothing() {
    let sandbox = Sandbox::new();
    (0..2).for_each(|unit| sandbox.write(format!("u{unit}.o"), ours(unit)));
    // Four functions have so few orders that some of these seeds leave the code as it was.
    for seed in 0..300 {
        sandbox.run(&format!("mold -shared --shuffle-sections={seed} u0.o u1.o -o program"));
        assert!(!placements(&sandbox.read("program")).contains(&false), "seed {seed}");
    }
}
