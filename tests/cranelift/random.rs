//! Seeded random programs, as CLIF and as an interpreter that knows the true counts.
//!
//! Each function mixes a number `x`, and branches on its bits. Calls go to later functions and
//! branches to later blocks, except for loops, which use up fuel: so every program ends.

use std::collections::BTreeMap;
use std::fmt::Write;

use fastrand::Rng;

/// The functions that may call one another.
const CLUSTER: usize = 4;
const FUEL: i64 = 4;
/// Values that stay live throughout a function, to keep the register allocator busy.
const LIVE: u64 = 6;

pub struct Program(pub Vec<Vec<Block>>);

pub struct Block {
    steps: Vec<Step>,
    exit: Exit,
}

enum Step {
    Mix(u32),
    Flip(u64),
    AddLive(u64),
    AddMemory,
    Call(Callee),
}

#[derive(Clone, Copy)]
enum Callee {
    Near(usize),
    Far(usize),
    /// One of two, through a pointer.
    Either(usize, usize),
}

enum Exit {
    Jump(usize),
    Branch {
        bit: u32,
        set: usize,
        clear: usize,
    },
    /// A branch on a constant, which the optimizer removes.
    Always {
        taken: usize,
        never: usize,
    },
    Table([usize; 4]),
    Loop {
        back: usize,
        on: usize,
    },
    TryCall {
        callee: Callee,
        on: usize,
        handler: usize,
    },
    TailCall(Callee),
    Return,
}

impl Block {
    /// Whether it does something that no optimizer can remove.
    pub fn must_have_code(&self) -> bool {
        self.calls() > 0 || matches!(self.exit, Exit::Table(_) | Exit::Return)
    }

    pub fn calls(&self) -> usize {
        let in_steps = self.steps.iter().filter(|step| matches!(step, Step::Call(_))).count();
        in_steps + usize::from(matches!(self.exit, Exit::TryCall { .. } | Exit::TailCall(_)))
    }

    fn random(random: &mut Rng, position: usize, blocks: usize, function: usize) -> Self {
        let callees = function + 1..(function + 1).next_multiple_of(CLUSTER);
        let callee = |random: &mut Rng| {
            let (one, other) = (random.choice(callees.clone())?, random.choice(callees.clone())?);
            random.choice([
                Callee::Near(one),
                Callee::Near(one),
                Callee::Far(one),
                Callee::Either(one, other),
            ])
        };
        let steps = Vec::from_iter((0..random.usize(..4)).map(|_| match random.u8(..6) {
            0 => Step::AddLive(random.u64(..LIVE)),
            1 => Step::AddMemory,
            // Its last byte reads as a prefix of the instruction after it.
            2 => Step::Flip(0x41),
            3 if let Some(callee) = callee(random) => Step::Call(callee),
            _ => Step::Mix(random.u32(..)),
        }));
        let later = |random: &mut Rng| random.usize(position + 1..blocks.min(position + 4));
        let exit = match random.u8(..12) {
            0..4 if position + 1 == blocks => callee(random).map_or(Exit::Return, Exit::TailCall),
            _ if position + 1 == blocks => Exit::Return,
            0..3 => Exit::Jump(later(random)),
            3 => Exit::Table([(); 4].map(|()| later(random))),
            4 => Exit::Always { taken: later(random), never: later(random) },
            5 | 6 if position > 0 => {
                Exit::Loop { back: random.usize(1..=position), on: later(random) }
            }
            7 if let Some(callee) = callee(random) => {
                Exit::TryCall { callee, on: later(random), handler: later(random) }
            }
            _ => Exit::Branch { bit: random.u32(..64), set: later(random), clear: later(random) },
        };
        Self { steps, exit }
    }
}

impl Program {
    pub fn random(seed: u64, clusters: usize) -> Self {
        let random = &mut Rng::with_seed(seed);
        Self(Vec::from_iter((0..clusters * CLUSTER).map(|function| {
            let blocks = random.usize(1..14);
            (0..blocks).map(|position| Block::random(random, position, blocks, function)).collect()
        })))
    }

    /// The functions `%f0`, `%f1` and so on, then `%run`, which calls each in turn.
    pub fn clif(&self) -> Vec<String> {
        let mut run = Text::default();
        run.line("function %run(i64) -> i64 system_v {".into());
        run.declare_functions(0..self.0.len());
        run.line("block0(v0: i64):".into());
        let last = (0..self.0.len()).fold("v0".into(), |x, at| {
            run.value(format!("call {}({x})", run.reference(at, false)))
        });
        run.line(format!("return {last}\n}}"));
        (0..self.0.len()).map(|at| self.function_clif(at)).chain([run.text]).collect()
    }

    fn function_clif(&self, function: usize) -> String {
        let mut text = Text::default();
        text.line(format!("function %f{function}(i64) -> i64 tail {{\nss0 = explicit_slot 8"));
        text.declare_functions(function + 1..(function + 1).next_multiple_of(CLUSTER));
        text.line("block0(v0: i64):".into());
        let live = Vec::from_iter((1..=LIVE).map(|n| text.with_constant("rotl", "v0", n)));
        let slot = text.value("stack_addr.i64 ss0".into());
        text.line(format!("store notrap v0, {slot}"));
        let (mut x, mut fuel) = ("v0".to_owned(), text.value(format!("iconst.i64 {FUEL}")));

        for (position, block) in self.0[function].iter().enumerate() {
            if position > 0 {
                (x, fuel) = (text.fresh(), text.fresh());
                text.line(format!("block{position}({x}: i64, {fuel}: i64):"));
            }
            for step in &block.steps {
                x = match *step {
                    Step::Mix(constant) => {
                        let product = text.with_constant("imul", &x, u64::from(constant) | 1);
                        text.with_constant("rotl", &product, 17)
                    }
                    Step::Flip(bits) => text.with_constant("bxor", &x, bits),
                    Step::AddLive(n) => text.value(format!("iadd.i64 {x}, {}", live[n as usize])),
                    Step::AddMemory => {
                        let old = text.value(format!("load.i64 notrap {slot}"));
                        text.line(format!("store.i64 notrap {x}, {slot}"));
                        text.value(format!("iadd.i64 {x}, {old}"))
                    }
                    Step::Call(callee) => {
                        let call = text.call(callee, &x, false);
                        text.value(call)
                    }
                };
            }
            text.exit(&block.exit, &x, &fuel);
        }
        text.text + "}"
    }

    /// What `%run` returns when it is fed its own result `rounds` times, and the counts.
    pub fn interpret(&self, rounds: usize) -> (u64, Truth) {
        let mut truth = Truth::default();
        let calls = (0..rounds).flat_map(|_| 0..self.0.len());
        (calls.fold(1, |x, function| self.call(function, x, &mut truth)), truth)
    }

    fn call(&self, function: usize, argument: u64, truth: &mut Truth) -> u64 {
        let blocks = &self.0[function];
        let (mut x, mut memory, mut fuel, mut position) = (argument, argument, FUEL, 0);
        loop {
            *truth.blocks.entry((function, position)).or_default() += 1;
            let mut site = blocks[..position].iter().map(Block::calls).sum();
            let mut call = |callee, x: u64| {
                let callee = match callee {
                    Callee::Either(_, other) if x & 1 == 0 => other,
                    Callee::Near(one) | Callee::Far(one) | Callee::Either(one, _) => one,
                };
                *truth.calls.entry((function, site)).or_default().entry(callee).or_default() += 1;
                site += 1;
                self.call(callee, x, truth)
            };
            for step in &blocks[position].steps {
                x = match *step {
                    Step::Mix(constant) => x.wrapping_mul(u64::from(constant) | 1).rotate_left(17),
                    Step::Flip(bits) => x ^ bits,
                    Step::AddLive(n) => x.wrapping_add(argument.rotate_left(n as u32 + 1)),
                    Step::AddMemory => x.wrapping_add(std::mem::replace(&mut memory, x)),
                    Step::Call(callee) => call(callee, x),
                };
            }
            position = match blocks[position].exit {
                Exit::Jump(to) | Exit::Always { taken: to, .. } => to,
                Exit::Branch { bit, set, clear } => [clear, set][(x >> bit & 1) as usize],
                Exit::Table(targets) => targets[(x & 3) as usize],
                Exit::Loop { back, on } => {
                    fuel -= 1;
                    if fuel > 0 { back } else { on }
                }
                Exit::TryCall { callee, on, .. } => {
                    x = call(callee, x);
                    on
                }
                Exit::TailCall(callee) => return call(callee, x),
                Exit::Return => return x,
            };
        }
    }
}

/// Counts by function and position. What never ran is absent.
#[derive(Default)]
pub struct Truth {
    pub blocks: BTreeMap<(usize, usize), u64>,
    /// By callee.
    pub calls: BTreeMap<(usize, usize), BTreeMap<usize, u64>>,
}

#[derive(Default)]
struct Text {
    text: String,
    values: usize,
    first_callee: usize,
}

impl Text {
    fn line(&mut self, line: String) {
        writeln!(self.text, "{line}").unwrap();
    }

    fn fresh(&mut self) -> String {
        self.values += 1;
        format!("v{}", self.values)
    }

    fn value(&mut self, instruction: String) -> String {
        let value = self.fresh();
        self.line(format!("{value} = {instruction}"));
        value
    }

    fn with_constant(&mut self, opcode: &str, x: &str, constant: u64) -> String {
        let constant = self.value(format!("iconst.i64 {constant:#x}"));
        self.value(format!("{opcode}.i64 {x}, {constant}"))
    }

    fn declare_functions(&mut self, functions: std::ops::Range<usize>) {
        self.line("sig0 = (i64) -> i64 tail".into());
        self.first_callee = functions.start;
        for at in functions {
            self.line(format!("{} = colocated u0:{at} sig0", self.reference(at, false)));
            self.line(format!("{} = u0:{at} sig0", self.reference(at, true)));
        }
    }

    fn reference(&self, function: usize, is_far: bool) -> String {
        format!("fn{}", 2 * (function - self.first_callee) + usize::from(is_far))
    }

    fn call(&mut self, callee: Callee, x: &str, is_try: bool) -> String {
        match callee {
            Callee::Near(at) => format!("call {}({x})", self.reference(at, false)),
            Callee::Far(at) => format!("call {}({x})", self.reference(at, true)),
            Callee::Either(one, other) => {
                let [one, other] = [one, other]
                    .map(|at| self.value(format!("func_addr.i64 {}", self.reference(at, false))));
                let is_odd = self.with_constant("band", x, 1);
                let pointer = self.value(format!("select {is_odd}, {one}, {other}"));
                format!("call_indirect {}{pointer}({x})", if is_try { "" } else { "sig0, " })
            }
        }
    }

    fn exit(&mut self, exit: &Exit, x: &str, fuel: &str) {
        let to = |block: usize| format!("block{block}({x}, {fuel})");
        let line = match *exit {
            Exit::Jump(block) => format!("jump {}", to(block)),
            Exit::Branch { bit, set, clear } => {
                format!(
                    "brif {}, {}, {}",
                    self.with_constant("band", x, 1 << bit),
                    to(set),
                    to(clear)
                )
            }
            Exit::Always { taken, never } => {
                format!("brif {}, {}, {}", self.value("iconst.i8 1".into()), to(taken), to(never))
            }
            Exit::Table(targets) => {
                let index = self.with_constant("band", x, 3);
                let index = self.value(format!("ireduce.i32 {index}"));
                let [first, second, third, default] = targets.map(to);
                format!("br_table {index}, {default}, [{first}, {second}, {third}]")
            }
            Exit::Loop { back, on } => {
                let left = self.with_constant("isub", fuel, 1);
                let zero = self.value("iconst.i64 0".into());
                let again = self.value(format!("icmp sgt {left}, {zero}"));
                format!("brif {again}, block{back}({x}, {left}), block{on}({x}, {left})")
            }
            Exit::TryCall { callee, on, handler } => {
                let call = self.call(callee, x, true);
                format!("try_{call}, sig0, block{on}(ret0, {fuel}), [default: {}]", to(handler))
            }
            Exit::TailCall(callee) => format!("return_{}", self.call(callee, x, false)),
            Exit::Return => format!("return {x}"),
        };
        self.line(line);
    }
}
