//! The plan of one program: its features, and the role and signature of each function.

use std::ops::Range;

use fastrand::Rng;

use super::function::Writer;

// The roles of a program's functions, by position. `generated_main.c` knows them too.

/// They call only the runtime.
pub const LEAVES: Range<usize> = 0..3;
/// They call the leaves and each other.
pub const CALLERS: Range<usize> = 3..6;
/// They tail-call each other, many times over.
pub const JUMPERS: Range<usize> = 6..8;
/// It calls leaves, and recurses deeply.
pub const WALKER: usize = 8;
/// It calls the function that the runtime asks for.
pub const MAIN: usize = 9;
pub const FUNCTIONS: usize = 10;

/// What only some programs have. Any may have catches and tail calls.
#[derive(Clone, Copy, PartialEq)]
pub enum Feature {
    CleanUps,
    /// References to objects that the collector moves, and stack maps.
    References,
    ThreadLocals,
    Atomics,
    WideAtomics,
    WideIntegers,
    Vectors,
    StructureArguments,
    StructureResults,
    /// `vmctx` parameters and stack limits.
    Contexts,
    /// Calls of functions that another module may replace.
    Hooks,
    /// Large stack slots, and many spills.
    LargeFrames,
}

impl Feature {
    /// Those that Cranelift has on this architecture.
    pub fn all_of(architecture: &str) -> Vec<Self> {
        use Feature::*;
        let everywhere =
            [CleanUps, References, Atomics, WideIntegers, StructureResults, Contexts, Hooks];
        let more: &[Self] = match architecture {
            "x86_64" => &[Vectors, WideAtomics, StructureArguments],
            "riscv64" => &[],
            _ => &[Vectors],
        };
        [&everywhere, more, &[ThreadLocals, LargeFrames]].concat()
    }
}

/// A function's third parameter. The first two are a number and the depth that is left.
#[derive(Clone, Copy, PartialEq)]
pub enum Extra {
    /// A value of this type.
    Value(&'static str),
    /// A number that is often the same as the first, which only inlining reveals.
    Twin,
    Reference,
    /// A structure of so many bytes, by value.
    Structure(usize),
    /// Where to put the result.
    Result,
    Context,
}

impl Extra {
    pub fn value_type(self) -> &'static str {
        if let Self::Value(name) = self { name } else { "i64" }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    pub convention: &'static str,
    pub extra: Option<Extra>,
    /// The type of a second result.
    pub second: Option<&'static str>,
}

impl Kind {
    /// The kind that C can call.
    pub const PLAIN: Self = Self { convention: "system_v", extra: None, second: None };

    fn random(random: &mut Rng, features: &[Feature]) -> Self {
        let extra = match random.choice(features).filter(|_| random.u8(..4) > 0) {
            Some(Feature::References) => Some(Extra::Reference),
            Some(Feature::WideAtomics) => Some(Extra::Twin),
            Some(Feature::WideIntegers) => Some(Extra::Value("i128")),
            Some(Feature::Vectors) => Some(Extra::Value("i32x4")),
            Some(Feature::StructureArguments) => Some(Extra::Structure(16 << random.u8(..5))),
            Some(Feature::StructureResults) => Some(Extra::Result),
            Some(Feature::Contexts) => Some(Extra::Context),
            _ => None,
        };
        let convention = match extra {
            Some(Extra::Structure(_) | Extra::Result) => "system_v",
            _ => {
                random.choice(["tail", "tail", "system_v", "system_v", "system_v", "fast"]).unwrap()
            }
        };
        let second = match (random.u8(..3), extra) {
            (_, Some(Extra::Result)) => None,
            (0, _) => Some("i8"),
            (1, Some(Extra::Value(name))) if convention == "tail" => Some(name),
            _ => None,
        };
        Self { convention, extra, second }
    }

    pub fn results(self) -> Vec<&'static str> {
        let first = (self.extra != Some(Extra::Result)).then_some("i64");
        first.into_iter().chain(self.second).collect()
    }

    pub fn signature(self) -> String {
        let extra = match self.extra {
            None => String::new(),
            Some(Extra::Structure(size)) => format!(", i64 sarg({size})"),
            Some(Extra::Result) => ", i64 sret".into(),
            Some(Extra::Context) => ", i64 vmctx".into(),
            Some(other) => format!(", {}", other.value_type()),
        };
        let results = self.results().join(", ");
        let arrow = if results.is_empty() { "" } else { "->" };
        format!("(i64, i64{extra}) {arrow} {results} {}", self.convention)
    }
}

pub struct Program {
    pub seed: u64,
    /// The position of its first function in the unit.
    pub first: usize,
    pub features: Vec<Feature>,
    pub kinds: Vec<Kind>,
}

impl Program {
    /// A feature can keep the optimizer away from a function, and so hide a fault with another.
    /// That is why a program has only about half of those that are `allowed`.
    pub fn text(seed: u64, first: usize, allowed: &[Feature]) -> String {
        let random = &mut Rng::with_seed(seed);
        let features = Vec::from_iter(allowed.iter().copied().filter(|_| random.bool()));
        let mut kinds = Vec::new();
        for role in 0..MAIN {
            kinds.push(match role {
                _ if JUMPERS.contains(&role) => Kind { convention: "tail", ..Kind::PLAIN },
                WALKER if random.bool() => Kind::PLAIN,
                // An indirect call chooses between functions of one kind.
                1..WALKER if random.u8(..3) == 0 => kinds[random.usize(..role)],
                _ => Kind::random(random, &features),
            });
        }
        kinds.push(Kind { extra: Some(Extra::Value("i32")), ..Kind::PLAIN });
        let program = Self { seed, first, features, kinds };
        (0..FUNCTIONS).map(|role| Writer::new(random, &program, role).function()).collect()
    }
}
