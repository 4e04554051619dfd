//! One function of a random program.
//!
//! It mixes a number `x`. Every block takes `x`, the fuel that loops use up, and a flag that many
//! jumps set to a constant.

use std::fmt::Write;

use fastrand::Rng;

use super::generator::{CALLABLE, CLUSTER, Kind, LEAVES};

const FLAG_TYPES: [&str; 6] = ["i8", "i8", "i16", "i32", "i64", "i128"];

/// What a block holds. The flag has the type of the block's parameter.
#[derive(Clone)]
struct State {
    block: usize,
    x: String,
    fuel: String,
    flag: String,
}

struct Writer<'a> {
    random: &'a mut Rng,
    kinds: &'a [Kind],
    own: usize,
    text: String,
    values: usize,
    flag_types: Vec<&'static str>,
}

/// The text of the function at position `own`.
pub fn random_function(random: &mut Rng, kinds: &[Kind], own: usize) -> String {
    let (text, values, flag_types) = Default::default();
    Writer { random, kinds, own, text, values, flag_types }.function()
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

impl Writer<'_> {
    fn fresh(&mut self) -> String {
        self.values += 1;
        format!("v{}", self.values + 9)
    }

    fn pick<T: Copy>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())]
    }

    fn with(&mut self, opcode: &str, x: &str, constant: u64) -> String {
        let constant = value!(self, "iconst.i64 {constant:#x}");
        value!(self, "{opcode} {x}, {constant}")
    }

    fn convert(&mut self, value: &str, from: &str, to: &str) -> String {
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

    fn function(mut self) -> String {
        let (own, base) = (self.own, self.own / CLUSTER * CLUSTER);
        emit!(self, "function %f{own}{} {{", self.kinds[own].signature());
        emit!(self, "ss0 = explicit_slot {}", if own % CLUSTER < CALLABLE { 8 } else { 64 });
        emit!(self, "gv0 = symbol u1:{}\ngv1 = symbol tls u1:2", self.random.u8(..2));
        emit!(self, "gv2 = symbol u1:{}+8", self.random.u8(..2));
        for at in 0..CLUSTER {
            emit!(self, "sig{at} = {}", self.kinds[base + at].signature());
        }
        emit!(self, "sig{CLUSTER} = (i64) -> i64 system_v");
        for at in 0..CLUSTER {
            emit!(self, "fn{at} = {} u0:{} sig{at}", self.pick(&["colocated", ""]), base + at);
        }
        emit!(self, "fn{CLUSTER} = u0:{} sig{CLUSTER}", self.kinds.len());

        // The last block only returns.
        let blocks = self.random.usize(2..if own % CLUSTER < LEAVES { 7 } else { 13 });
        self.flag_types = (0..=blocks).map(|_| self.pick(&FLAG_TYPES)).collect();
        emit!(self, "block0(v0: i64, v1: i64):\nv2 = stack_addr.i64 ss0\nstore notrap v0, v2");
        emit!(self, "v3 = iconst.i64 1\nv4 = isub v1, v3\nv5 = iconst.i64 3");
        let flag = self.convert("v0", "i64", self.flag_types[0]);
        let entry = State { block: 0, x: "v0".into(), fuel: "v5".into(), flag };
        let (deeper, out) = (self.arm(&entry, 1), self.arm(&entry, blocks));
        if own % CLUSTER < LEAVES {
            emit!(self, "jump {deeper}");
        } else {
            emit!(self, "brif v1, {deeper}, block{}", blocks + 1);
            emit!(self, "block{}:\njump {out}", blocks + 1);
        }

        let targets = Vec::from_iter((0..=blocks).map(|block| self.targets(block, blocks)));
        let mut states = vec![entry];
        for block in 1..=blocks {
            let (x, fuel, flag) = (self.fresh(), self.fresh(), self.fresh());
            emit!(self, "block{block}({x}: i64, {fuel}: i64, {flag}: {}):", self.flag_types[block]);
            let mut state = State { block, x, fuel, flag };
            let dominators = Vec::from_iter(
                states.iter().filter(|it| dominates(&targets, it.block, block)).cloned(),
            );
            for _ in 0..self.pick(&[0, 0, 1, 1, 2, 3]) {
                state.x = self.step(&state, &dominators, block < blocks);
            }
            self.exit(&state, &targets[block], &dominators);
            states.push(state);
        }
        self.text + "}\n"
    }

    /// The successors of a block. A loop may go back to any block, so some have several entries.
    fn targets(&mut self, block: usize, last: usize) -> Vec<usize> {
        let later = |random: &mut Rng| random.usize(block + 1..=last.min(block + 3));
        match self.random.u8(..12) {
            _ if block == 0 => vec![1, last],
            _ if block == last => vec![],
            0..3 => vec![later(self.random)],
            3 => vec![self.random.usize(1..=block), block + 1],
            4 | 5 => (0..self.random.u8(3..6)).map(|_| later(self.random)).collect(),
            _ => vec![block + 1, later(self.random)],
        }
    }

    fn address(&mut self) -> String {
        let places = ["symbol_value.i64 gv0", "symbol_value.i64 gv2", "tls_value.i64 gv1"];
        value!(self, "{}", self.pick(&places))
    }

    /// Returns the new `x`.
    fn step(&mut self, state: &State, dominators: &[State], may_call: bool) -> String {
        let (x, role) = (&state.x, self.own % CLUSTER);
        let addend = match self.random.u8(..12) {
            0 => {
                let old = value!(self, "load.i64 notrap v2");
                emit!(self, "store notrap {x}, v2");
                old
            }
            // The first leaf stores to no global, so it can promise that none changes.
            1..4 if role == 0 => {
                value!(self, "load.i64 notrap readonly can_move {}", self.address())
            }
            1 | 2 => {
                let address = self.address();
                let old = value!(self, "load.i64 notrap {address}");
                emit!(self, "store notrap {x}, {address}");
                old
            }
            3 | 10 if role < CALLABLE => value!(self, "call fn{CLUSTER}({x})"),
            4..7 if may_call && (LEAVES..CALLABLE).contains(&role) => {
                let callee = self.random.usize(..CALLABLE);
                let (call, result, flag) =
                    (self.call(callee, x, false), self.fresh(), self.fresh());
                if self.kind(callee).returns_flag {
                    emit!(self, "{result}, {flag} = {call}");
                    value!(self, "select {flag}, {result}, {x}")
                } else {
                    emit!(self, "{result} = {call}");
                    result
                }
            }
            7 | 8 => dominators[self.random.usize(..dominators.len())].x.clone(),
            9 => self.convert(&state.flag, self.flag_types[state.block], "i64"),
            _ => {
                let factor = self.random.u64(..) | 1;
                let product = self.with("imul", x, factor);
                return self.with("rotl", &product, 17);
            }
        };
        let rotated = self.with("rotl", x, 7);
        value!(self, "iadd {rotated}, {addend}")
    }

    fn kind(&self, member: usize) -> Kind {
        self.kinds[self.own / CLUSTER * CLUSTER + member]
    }

    fn call(&mut self, callee: usize, x: &str, is_try: bool) -> String {
        if self.random.u8(..3) > 0 {
            return format!("call fn{callee}({x}, v4)");
        }
        let alike = Vec::from_iter((0..CALLABLE).filter(|&it| self.kind(it) == self.kind(callee)));
        let other = if callee < CALLABLE { self.pick(&alike) } else { callee };
        let [usual, rare] = [callee, other].map(|it| value!(self, "func_addr.i64 fn{it}"));
        let pointer = value!(self, "select {}, {usual}, {rare}", self.with("band", x, 0x700));
        let signature = if is_try { String::new() } else { format!("sig{callee}, ") };
        format!("call_indirect {signature}{pointer}({x}, v4)")
    }

    fn flag(&mut self, state: &State, kind: &str) -> String {
        match self.random.u8(..6) {
            0 => self.convert(&state.flag, self.flag_types[state.block], kind),
            1 => {
                let bits = self.with("band", &state.x, 0x8181);
                self.convert(&bits, "i64", kind)
            }
            _ => self.constant(kind),
        }
    }

    fn arm(&mut self, state: &State, to: usize) -> String {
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
        let (x, role, own) = (&state.x, self.own % CLUSTER, self.kinds[self.own]);
        let callee = self.random.usize(..CALLABLE);
        let calls = (LEAVES..CALLABLE).contains(&role);
        match *targets {
            [] if role >= CALLABLE => {
                let call = self.call(role ^ 1, x, false);
                emit!(self, "brif v1, block100, block101\nblock100: return_{call}");
                emit!(self, "block101: return {x}");
            }
            [] if calls && own.convention == "tail" && self.kind(callee) == own => {
                let call = self.call(callee, x, false);
                emit!(self, "brif v1, block100, block101\nblock100: return_{call}");
                emit!(self, "block101:");
                self.leave(state);
            }
            [] => self.leave(state),
            [to] => emit!(self, "jump {}", self.arm(state, to)),
            [back, on] if back <= state.block => {
                let state = State { fuel: self.with("isub", &state.fuel, 1), ..state.clone() };
                let again = self.with("icmp sgt", &state.fuel, 0);
                emit!(self, "brif {again}, {}, {}", self.arm(&state, back), self.arm(&state, on));
            }
            [on, handler]
                if calls && self.kind(callee).convention != "fast" && self.random.bool() =>
            {
                let call = self.call(callee, x, true);
                let on = self.arm(state, on).replacen(x, "ret0", 1);
                emit!(
                    self,
                    "try_{call}, sig{callee}, {on}, [default: {}]",
                    self.arm(state, handler)
                );
            }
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

    fn leave(&mut self, state: &State) {
        if self.kinds[self.own].returns_flag {
            emit!(self, "return {}, {}", state.x, self.flag(state, "i8"));
        } else {
            emit!(self, "return {}", state.x);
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
