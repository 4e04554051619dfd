//! One function of a random program: its entry, its blocks and the branches between them.
//!
//! It mixes a number `x`. Every block takes `x`, the fuel that loops use up, and a flag that many
//! jumps set to a constant.

use std::fmt::Write;

use fastrand::Rng;

use super::SHARED;
use super::program::{CALLERS, Extra, Feature, JUMPERS, Kind, MAIN, Program, WALKER};

const FLAG_TYPES: [&str; 6] = ["i8", "i8", "i16", "i32", "i64", "i128"];

// The values that the entry block defines.

/// `x` as it was passed.
pub const ARGUMENT: &str = "v0";
pub const DEPTH: &str = "v1";
pub const EXTRA: &str = "v2";
pub const LESS_DEPTH: &str = "v3";
/// The address of a word on the stack.
pub const LOCAL: &str = "v4";
/// The address of two references on the stack, if the function holds any.
pub const ROOTS: &str = "v5";

/// What a block holds. The flag has the type of the block's parameter.
#[derive(Clone)]
pub struct State {
    pub block: usize,
    pub x: String,
    fuel: String,
    pub flag: String,
    /// Vectors and 128-bit integers with their types, for the blocks that this one dominates.
    pub kept: Vec<(String, &'static str)>,
}

pub struct Writer<'a> {
    pub random: &'a mut Rng,
    pub program: &'a Program,
    pub role: usize,
    /// Those of the program's features that this function uses.
    pub features: Vec<Feature>,
    pub text: String,
    pub flag_types: Vec<&'static str>,
    /// The size of each stack slot.
    slots: Vec<usize>,
    /// What follows a call: nothing, or the stack map of the two roots.
    pub stack_map: String,
    /// The last number that a value, or a block beside the numbered ones, was given.
    last_number: usize,
}

/// Writes a line.
macro_rules! emit {
    ($writer:ident, $($format:tt)*) => {{
        let line = format!($($format)*);
        writeln!($writer.text, "{line}").unwrap()
    }};
}

/// Writes an instruction, and gives its result.
macro_rules! value {
    ($writer:ident, $($format:tt)*) => {{
        let (instruction, value) = (format!($($format)*), $writer.fresh());
        emit!($writer, "{value} = {instruction}");
        value
    }};
}

pub(super) use {emit, value};

impl<'a> Writer<'a> {
    pub fn new(random: &'a mut Rng, program: &'a Program, role: usize) -> Self {
        let extra = program.kinds[role].extra;
        let mut features = program.features.clone();
        features.retain(|feature| match feature {
            Feature::References if extra == Some(Extra::Reference) => true,
            Feature::References if matches!(extra, Some(Extra::Structure(_))) => role != WALKER,
            Feature::WideAtomics => extra == Some(Extra::Twin),
            // Their many turns would take too long.
            _ if JUMPERS.contains(&role) => random.u8(..8) == 0,
            _ => role != MAIN && random.u8(..3) > 0,
        });
        // Cranelift copies a structure with a call of `memcpy`, and its debug build asserts that a
        // stack map has only one call. So a function that holds references passes none.
        if features.contains(&Feature::References) {
            features.retain(|&it| it != Feature::StructureArguments);
        }
        let (text, flag_types, slots, stack_map) = Default::default();
        Self {
            random,
            program,
            role,
            features,
            text,
            flag_types,
            slots,
            stack_map,
            last_number: 20,
        }
    }

    pub fn has(&self, feature: Feature) -> bool {
        self.features.contains(&feature)
    }

    pub fn kind(&self) -> Kind {
        self.program.kinds[self.role]
    }

    pub fn fresh_block(&mut self) -> String {
        self.last_number += 1;
        format!("block{}", self.last_number)
    }

    /// Makes a stack slot, and gives its name.
    pub fn slot(&mut self, size: usize) -> String {
        self.slots.push(size);
        format!("ss{}", self.slots.len() - 1)
    }

    pub fn fresh(&mut self) -> String {
        self.last_number += 1;
        format!("v{}", self.last_number)
    }

    pub fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    pub fn with(&mut self, opcode: &str, x: &str, constant: u64) -> String {
        let constant = value!(self, "iconst.i64 {constant:#x}");
        value!(self, "{opcode} {x}, {constant}")
    }

    pub fn convert(&mut self, value: &str, from: &str, to: &str) -> String {
        let bits = |kind: &str| kind[1..].parse::<u32>().unwrap();
        match bits(from).cmp(&bits(to)) {
            std::cmp::Ordering::Less => {
                value!(self, "{}.{to} {value}", self.pick(&["uextend", "sextend"]))
            }
            std::cmp::Ordering::Equal => value.to_owned(),
            std::cmp::Ordering::Greater => value!(self, "ireduce.{to} {value}"),
        }
    }

    /// A constant near the edges of some type.
    fn constant(&mut self, kind: &str) -> String {
        let bits = self.pick(&[0, 0, 0, 1, 1, 2, 0x80, 0x100, 0x8000, 1 << 31, 1 << 32, u64::MAX]);
        if kind == "i128" {
            let (some, none) = (value!(self, "iconst.i64 {bits:#x}"), value!(self, "iconst.i64 0"));
            let (low, high) = if self.random.bool() { (some, none) } else { (none, some) };
            return value!(self, "iconcat {low}, {high}");
        }
        let mask = u64::MAX >> (64 - kind[1..].parse::<u32>().unwrap());
        value!(self, "iconst.{kind} {:#x}", bits & mask)
    }

    pub fn function(mut self) -> String {
        let extra = self.kind().extra.map(|it| format!(", {EXTRA}: {}", it.value_type()));
        emit!(self, "block0({ARGUMENT}: i64, {DEPTH}: i64{}):", extra.unwrap_or_default());
        if self.role == MAIN {
            self.call_what_is_asked_for();
        } else {
            self.blocks();
        }
        self.preamble() + &self.text + "}\n"
    }

    /// `fnN` and `sigN` are those of the function with role N, and the shared functions follow.
    fn preamble(&mut self) -> String {
        let (Program { seed, first, kinds, .. }, role) = (self.program, self.role);
        let linkage = self.pick(&["", "", "", "", "local_", "local_", "local_", "weak_"]);
        let body = std::mem::take(&mut self.text);
        emit!(self, "function %{linkage}seed{seed}_f{role}{} {{", self.kind().signature());
        for (at, size) in self.slots.iter().enumerate() {
            emit!(self, "ss{at} = explicit_slot {size}");
        }
        emit!(self, "gv0 = symbol u1:{}\ngv1 = symbol tls u1:2", self.random.u8(..2));
        emit!(self, "gv2 = symbol u1:{}+8", self.random.u8(..2));
        if self.kind().extra == Some(Extra::Context) && self.random.u8(..4) > 0 {
            emit!(self, "gv3 = vmctx\ngv4 = load.i64 notrap aligned gv3+40");
            emit!(self, "gv5 = load.i64 notrap aligned gv4\nstack_limit = gv5");
        }
        let own = kinds[..MAIN].iter().map(|kind| kind.signature()).zip(*first..);
        let shared = SHARED.iter().map(|(_, signature)| format!("{signature} system_v")).zip(0..);
        for (at, (signature, position)) in own.chain(shared).enumerate() {
            // Only x86-64 accepts even the signature of `digest`.
            let is_refused = signature.contains("sarg")
                && !self.program.features.contains(&Feature::StructureArguments);
            emit!(self, "sig{at} = {}", if is_refused { "()" } else { &signature });
            let distance = if at < MAIN { self.pick(&["colocated", ""]) } else { "" };
            emit!(self, "fn{at} = {distance} u0:{position} sig{at}");
        }
        std::mem::replace(&mut self.text, body)
    }

    fn blocks(&mut self) {
        // The last block only returns.
        let blocks = self.random.usize(2..if CALLERS.contains(&self.role) { 10 } else { 6 });
        self.flag_types = (0..=blocks).map(|_| self.pick(&FLAG_TYPES)).collect();
        let entry = self.entry();
        let (deeper, out) = (self.arm(&entry, 1), self.arm(&entry, blocks));
        if CALLERS.contains(&self.role) {
            emit!(self, "brif {DEPTH}, {deeper}, {out}");
        } else {
            emit!(self, "jump {deeper}");
        }

        let targets = Vec::from_iter((0..=blocks).map(|block| self.targets(block, blocks)));
        let mut states = vec![entry];
        for block in 1..=blocks {
            let (x, fuel, flag) = (self.fresh(), self.fresh(), self.fresh());
            emit!(self, "block{block}({x}: i64, {fuel}: i64, {flag}: {}):", self.flag_types[block]);
            let mut state = State { block, x, fuel, flag, kept: Vec::new() };
            let dominators = Vec::from_iter(
                states.iter().filter(|it| dominates(&targets, it.block, block)).cloned(),
            );
            match targets[block][..] {
                // A block that only tests its flag is what threading looks for.
                [set, clear] if set > block && self.random.u8(..4) == 0 => {
                    let arms = [set, clear].map(|to| self.arm(&state, to));
                    emit!(self, "brif {}, {}", state.flag, arms.join(", "));
                }
                _ => {
                    for _ in 0..self.pick(&[0, 1, 1, 1, 2, 3]) {
                        self.step(&mut state, &dominators, block < blocks);
                    }
                    self.exit(&state, &targets[block], &dominators);
                }
            }
            states.push(state);
        }
    }

    fn entry(&mut self) -> State {
        let size = match self.role {
            role if JUMPERS.contains(&role) => 64,
            WALKER => 8,
            _ if self.has(Feature::LargeFrames) => self.pick(&[64, 128, 240, 600]),
            _ => 8,
        };
        emit!(self, "{LOCAL} = stack_addr.i64 {}", self.slot(size));
        emit!(self, "store notrap {ARGUMENT}, {LOCAL}");
        let (one, fuel) = (value!(self, "iconst.i64 1"), value!(self, "iconst.i64 3"));
        emit!(self, "{LESS_DEPTH} = isub {DEPTH}, {one}");
        if self.has(Feature::References) {
            self.make_roots();
        }
        let (x, flag) = (self.take_extra(), self.convert(ARGUMENT, "i64", self.flag_types[0]));
        State { block: 0, x, fuel, flag, kept: Vec::new() }
    }

    /// The successors of a block. A loop may go back to any block, so some have several entries.
    fn targets(&mut self, block: usize, last: usize) -> Vec<usize> {
        let later = |random: &mut Rng| random.usize(block + 1..=last.min(block + 3));
        match self.random.u8(..12) {
            _ if block == 0 => vec![1, last],
            _ if block == last => vec![],
            0 | 1 => vec![later(self.random)],
            2 | 3 => vec![self.random.usize(1..=block), block + 1],
            4 | 5 => (0..self.random.u8(3..6)).map(|_| later(self.random)).collect(),
            _ => vec![block + 1, later(self.random)],
        }
    }

    pub fn flag(&mut self, state: &State, kind: &str) -> String {
        match self.random.u8(..6) {
            0 => self.convert(&state.flag, self.flag_types[state.block], kind),
            1 => {
                let bits = self.with("band", &state.x, 0x8181);
                self.convert(&bits, "i64", kind)
            }
            2 if self.random.bool() => {
                let (bit, one, other) =
                    (self.with("band", &state.x, 0x40), self.constant(kind), self.constant(kind));
                value!(self, "select {bit}, {one}, {other}")
            }
            2 => {
                let is_less = self.with("icmp slt", &state.x, 0);
                self.convert(&is_less, "i8", kind)
            }
            _ => self.constant(kind),
        }
    }

    pub fn arm(&mut self, state: &State, to: usize) -> String {
        let flag = self.flag(state, self.flag_types[to]);
        format!("block{to}({}, {}, {flag})", state.x, state.fuel)
    }

    fn condition(&mut self, state: &State, dominators: &[State]) -> String {
        let source = if self.random.u8(..4) > 0 { state } else { dominators.last().unwrap() };
        let (flag, kind) = (&source.flag, self.flag_types[source.block]);
        match self.random.u8(..9) {
            0 | 1 => flag.clone(),
            2 | 3 => {
                let wanted = self.pick(&FLAG_TYPES);
                let (flag, limit) = (self.convert(flag, kind, wanted), self.constant(wanted));
                let codes = ["eq", "ne", "ult", "ule", "ugt", "uge", "slt", "sle", "sgt", "sge"];
                value!(self, "icmp {} {flag}, {limit}", self.pick(&codes))
            }
            4 => {
                let operand = self.constant(kind);
                value!(self, "{} {flag}, {operand}", self.pick(&["band", "bor", "bxor"]))
            }
            5 => {
                // One time in four, the exponent is all ones.
                let bits = self.with("bor", &state.x, 0x7fc0 << 48);
                let (left, right) =
                    (value!(self, "bitcast.f64 {bits}"), value!(self, "f64const 0.0"));
                let codes = ["eq", "ne", "lt", "le", "gt", "ge", "uno", "ord"];
                value!(self, "fcmp {} {left}, {right}", self.pick(&codes))
            }
            _ => {
                let mask = self.pick(&[1, 3, 0x1f]) << self.random.u32(..59);
                let bits = self.with("band", &state.x, mask);
                if self.random.bool() { bits } else { self.with("icmp eq", &bits, 0) }
            }
        }
    }

    fn exit(&mut self, state: &State, targets: &[usize], dominators: &[State]) {
        let x = &state.x;
        match *targets {
            [] => self.leave(state),
            [to] => emit!(self, "jump {}", self.arm(state, to)),
            [back, on] if back <= state.block => {
                let state = State { fuel: self.with("isub", &state.fuel, 1), ..state.clone() };
                let again = self.with("icmp sgt", &state.fuel, 0);
                emit!(self, "brif {again}, {}, {}", self.arm(&state, back), self.arm(&state, on));
            }
            [on, handler] if self.wants_catch() => self.call_and_catch(state, on, handler),
            [set, clear] => {
                let condition = self.condition(state, dominators);
                emit!(
                    self,
                    "brif {condition}, {}, {}",
                    self.arm(state, set),
                    self.arm(state, clear)
                );
            }
            _ => {
                let index = if self.random.bool() {
                    self.convert(&state.flag, self.flag_types[state.block], "i32")
                } else {
                    let mask = self.pick(&[1, 3, 0x1f]);
                    value!(self, "ireduce.i32 {}", self.with("band", x, mask))
                };
                let mut arms = Vec::from_iter(targets.iter().map(|&to| self.arm(state, to)));
                let repeated = self.random.usize(..arms.len());
                arms.insert(repeated, arms[repeated].clone());
                emit!(self, "br_table {index}, {}, [{}]", arms[0], arms[1..].join(", "));
            }
        }
    }
}

/// Whether every path to `block` goes through `dominator`. Of a block that no path reaches, that is
/// said only of the entry.
fn dominates(targets: &[Vec<usize>], dominator: usize, block: usize) -> bool {
    let reaches = |avoided: Option<usize>| {
        let (mut seen, mut pending) = (vec![false; targets.len()], vec![0]);
        while let Some(at) = pending.pop() {
            if Some(at) != avoided && !std::mem::replace(&mut seen[at], true) {
                pending.extend(&targets[at]);
            }
        }
        seen[block]
    };
    dominator == 0 || (reaches(None) && !reaches(Some(dominator)))
}
