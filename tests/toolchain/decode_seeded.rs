//! Seeded links of units that each have a local `helper`, judged by the linker's own map.
//!
//! Unit N inlines a function `in_N` into its helper. So wherever a probe of `in_N` is decoded, the
//! map must show code from unit N's object.

use std::ops::Range;

use fastrand::Rng;
use probelf::probes::Probes;

use crate::support::Sandbox;

const UNITS: usize = 6;
const SEEDS: u64 = 160;
const PROBES: &str = "-fpseudo-probe-for-profiling -fno-unique-internal-linkage-names";

/// The ways to compile a unit: the folder of the objects, and the command.
const BUILDS: [(&str, &str); 4] = [
    ("new", "clang -ffunction-sections"),
    ("shared", "clang"),
    ("old", "clang++-16 -x c -ffunction-sections"),
    ("old-shared", "clang++-16 -x c"),
];

/// The helpers of the first four units have the same shape, so that only order tells them apart.
fn source(unit: usize) -> String {
    let section = ["", "", ".text.unlikely.helper", ".text.startup.helper", "", ""][unit];
    let section =
        if section.is_empty() { String::new() } else { format!(", section({section:?})") };
    let more = ["", "", "", "", "outside(v);", "v += x; v ^= x; outside(x);"][unit];
    format!(
        "extern volatile int v; void outside(int);
         static inline int in_{unit}(int x) {{ v = x; return x + 1; }}
         static __attribute__((noinline{section})) int helper(int x) {{ {more} return in_{unit}(x) ^ 7; }}
         int entry_{unit}(int x) {{ return helper(x) + 1; }}
         int other_{unit}(int x) {{ return v + x; }}"
    )
}

/// It calls every unit but the second, whose code `--gc-sections` drops.
const MAIN: &str = "
    volatile int v; __attribute__((noinline)) void outside(int x) { v = x; }
    #define CALL(f) extern int f(int) __attribute__((weak)); if (f) f(1);
    int main(void) { CALL(entry_0) CALL(entry_2) CALL(entry_3) CALL(entry_4) CALL(entry_5) }";

fn compile() -> Sandbox {
    let sandbox = Sandbox::new();
    (0..UNITS).for_each(|unit| sandbox.write(format!("u{unit}.c"), source(unit)));
    sandbox.write("main.c", MAIN);
    for (folder, compiler) in BUILDS {
        std::fs::create_dir(sandbox.path(folder)).unwrap();
        let mut command =
            sandbox.command(&format!("{compiler} -O2 -g -fPIC {PROBES} -c ../main.c"));
        command.args((0..UNITS).map(|unit| format!("../u{unit}.c")));
        crate::support::succeed(command.current_dir(sandbox.path(folder)));
    }
    sandbox
}

/// The addresses of each section of code in a link map, with its object.
fn code_in_map(map: &str, linker: &str) -> Vec<(Range<u64>, String)> {
    let hex = |word: &str| u64::from_str_radix(word.trim_start_matches("0x"), 16).ok();
    let (mut found, mut section) = (Vec::new(), "");
    for line in map.lines() {
        let words: Vec<_> = line.split_whitespace().collect();
        // GNU ld and gold put a long section name on a line of its own.
        section = words.first().filter(|word| word.starts_with('.')).unwrap_or(&section);
        let (start, size, object) = match (linker, &words[..]) {
            ("lld", [start, _, size, _, input]) if input.contains(":(.text") => {
                (hex(start), hex(size), input)
            }
            ("mold", [start, size, _, input]) if input.contains(":(.text") => {
                (hex(start), size.parse().ok(), input)
            }
            ("bfd" | "gold", [.., start, size, input]) if section.starts_with(".text") => {
                (hex(start), hex(size), input)
            }
            _ => continue,
        };
        if let (Some(start @ 1..), Some(size)) = (start, size) {
            found.push((start..start + size, (*object).to_owned()));
        }
    }
    found
}

struct Case {
    linker: &'static str,
    arguments: String,
    units: usize,
    is_stripped: bool,
    /// Whether nothing disturbs the order, so that every helper must get its probes.
    is_ordinary: bool,
}

impl Case {
    fn new(seed: u64) -> Self {
        let rng = &mut Rng::with_seed(seed);
        let linker = ["lld", "bfd", "gold", "mold"][seed as usize % 4];
        let mut units: Vec<_> = (0..UNITS).map(|unit| format!("u{unit}")).collect();
        rng.shuffle(&mut units);
        units.truncate(rng.usize(2..=UNITS));
        units.insert(rng.usize(..=units.len()), "main".to_owned());
        let builds = rng.choice([0..1, 1..2, 0..2, 2..4, 0..4, 0..4]).unwrap();
        let object = |unit| format!("{}/{unit}.o", BUILDS[rng.usize(builds.clone())].0);
        let objects = units.iter().map(object).collect::<Vec<_>>().join(" ");
        let upset = match (linker, rng.u8(..6)) {
            (_, 0) => "-Wl,--gc-sections".to_owned(),
            ("mold", 1) => "-Wl,--reverse-sections".to_owned(),
            ("mold", 2 | 3) => format!("-Wl,--shuffle-sections={seed}"),
            ("lld", 1) => format!("-Wl,--shuffle-sections=*={}", seed + 1),
            ("bfd" | "gold", 1) => "-Wl,--sort-section=name".to_owned(),
            _ => String::new(),
        };
        Self {
            linker,
            arguments: format!("{upset} {} {objects}", rng.choice(["", "", "-shared"]).unwrap()),
            units: units.len() - 1,
            is_stripped: rng.u8(..3) == 0,
            is_ordinary: upset.is_empty() && (builds.end <= 2 || builds.start >= 2),
        }
    }
}

#[test]
#[ignore = "needs clang 16, LLVM 22 and four linkers; run `cargo xtask test`"]
fn no_helper_gets_the_probes_of_another() {
    let sandbox = compile();
    let (mut faults, mut placed_in_disorder, mut in_disorder) = (Vec::new(), 0, 0);
    for seed in 0..SEEDS {
        let Case { linker, arguments, units, is_stripped, is_ordinary } = Case::new(seed);
        let link = format!("clang -fuse-ld={linker} {arguments} -Wl,-Map=map -o program");
        sandbox.run(&link);
        if is_stripped {
            sandbox.run("llvm-strip -g program");
        }
        let (code, bytes) =
            (code_in_map(&sandbox.read_text("map"), linker), sandbox.read("program"));
        let probes = Probes::decode(&bytes).unwrap();
        let mut placed = 0;
        for probe in probes.iter() {
            let is_of = |unit: &usize| probe.function() == probelf::Guid::of(format!("in_{unit}"));
            let Some(unit) = (0..UNITS).find(is_of) else { continue };
            let (_, object) = code.iter().find(|it| it.0.contains(&probe.address())).unwrap();
            placed += 1;
            if !object.contains(&format!("u{unit}.o")) {
                faults.push(format!("{link}, stripped: {is_stripped}: in_{unit} is in {object}"));
            }
        }
        if is_ordinary && placed != units {
            faults.push(format!("{link}, stripped: {is_stripped}: {placed} of {units} placed"));
        } else if !is_ordinary {
            (placed_in_disorder, in_disorder) = (placed_in_disorder + placed, in_disorder + units);
        }
    }
    assert!(faults.is_empty(), "{}", faults.join("\n"));
    println!("{placed_in_disorder} of {in_disorder} helpers were placed despite disorder");
    assert!(2 * placed_in_disorder > in_disorder);
}

#[test]
#[ignore = "needs clang 16, LLVM 22 and mold; run `cargo xtask test`"]
fn only_what_rests_on_order_is_marked() {
    let sandbox = compile();
    let helpers = |link: &str| {
        sandbox.run(&format!("clang {link} new/main.o -o program"));
        let listing = sandbox.run("probelf probes program");
        let helpers = listing.lines().filter(|line| line.starts_with("helper at"));
        helpers.map(|line| line.ends_with(", placed by order")).collect::<Vec<_>>()
    };
    assert_eq!(helpers("-fuse-ld=lld new/u0.o new/u1.o new/u4.o"), [true, true, false]);
    let lines = crate::support::decoded(&sandbox, "--function helper program");
    assert_eq!(
        [&lines[0]["by_order"], &lines[lines.len() - 1]["by_order"]],
        [&true.into(), &serde_json::Value::Null]
    );
    assert_eq!(helpers("-fuse-ld=mold -Wl,--reverse-sections new/u0.o new/u1.o"), [true, true]);
    // The calls of these two are at different offsets, which no shuffle can hide.
    assert_eq!(helpers("-fuse-ld=mold -Wl,--shuffle-sections=1 new/u4.o new/u5.o"), [false, false]);
}
