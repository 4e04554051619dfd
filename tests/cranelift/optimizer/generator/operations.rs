//! What a random function does within a block.
//!
//! The offsets into globals and objects are those of the structures in `generated_main.c`.

use std::fmt::Write;

use super::PAGE;
use super::calls::Call;
use super::function::{ARGUMENT, EXTRA, LOCAL, ROOTS, State, Writer, emit, value};
use super::program::{Extra, Feature, JUMPERS};

const ATOMIC_OPERATIONS: [&str; 8] = ["add", "sub", "xor", "or", "nand", "xchg", "umax", "smin"];

impl Writer<'_> {
    pub fn mix(&mut self, x: &str, addend: &str) -> String {
        let rotated = self.with("rotl", x, 7);
        value!(self, "iadd {rotated}, {addend}")
    }

    /// Changes `x`.
    pub fn step(&mut self, state: &mut State, dominators: &[State], may_call: bool) {
        let x = &state.x.clone();
        let feature = self.random.choice(self.features.clone()).filter(|_| self.random.u8(..5) < 2);
        let addend = match feature {
            Some(feature) => self.use_feature(feature, state, dominators),
            None => match self.random.u8(..17) {
                13 => self.bit_fields(x),
                14 if !JUMPERS.contains(&self.role) => self.chain(x),
                15 if !JUMPERS.contains(&self.role) => self.accesses(x),
                16 if !JUMPERS.contains(&self.role) => self.crowded_loop(x),
                0 => self.exchange(LOCAL, x),
                12 if !JUMPERS.contains(&self.role) => self.loop_with_rare_path(x),
                1 | 2 if self.role > 0 => {
                    let address = self.address();
                    self.exchange(&address, x)
                }
                // The first leaf stores to none of these, so it can promise that none changes.
                1..4 if self.role == 0 => {
                    value!(self, "load.i64 notrap readonly can_move {}", self.address())
                }
                3 if !JUMPERS.contains(&self.role) => self.call(&Call::shared("may_throw", x), x),
                4..9 if may_call && !self.callees().is_empty() => {
                    let call = self.prepare_any(x);
                    self.call(&call, x)
                }
                4 | 5 if !JUMPERS.contains(&self.role) => {
                    self.call(&Call::shared("may_throw", x), x)
                }
                8 | 9 => dominators[self.random.usize(..dominators.len())].x.clone(),
                10 => self.convert(&state.flag, self.flag_types[state.block], "i64"),
                _ => {
                    let factor = self.random.u64(..) | 1;
                    self.with("imul", x, factor)
                }
            },
        };
        state.x = self.mix(x, &addend);
    }

    fn use_feature(&mut self, feature: Feature, state: &mut State, dominators: &[State]) -> String {
        let x = &state.x.clone();
        match feature {
            Feature::CleanUps => self.call(&Call::shared("may_throw", x), x),
            Feature::References => self.replace_object(x),
            Feature::ThreadLocals => {
                let address = value!(self, "tls_value.i64 gv1");
                self.exchange(&address, x)
            }
            Feature::Atomics => self.atomic(x),
            Feature::WideAtomics => self.wide_atomic(x),
            Feature::WideIntegers => self.compute("i128", state, dominators),
            Feature::Vectors => {
                let kind = self.pick(&["i8x16", "i16x8", "i32x4", "i32x4", "i64x2"]);
                self.compute(kind, state, dominators)
            }
            Feature::StructureArguments => {
                let page = self.structure(PAGE, x);
                self.call(&Call::shared("digest", &page), x)
            }
            Feature::Contexts if self.kind().extra == Some(Extra::Context) => {
                let counter = self.with("iadd", EXTRA, 48);
                self.exchange(&counter, x)
            }
            Feature::Hooks => self.call_hook(x),
            Feature::LargeFrames => self.spill(x),
            Feature::Contexts | Feature::StructureResults => self.exchange(LOCAL, x),
        }
    }

    /// Cranelift hoists what the rare path computes out of the loop, and sinking moves it back.
    fn loop_with_rare_path(&mut self, x: &str) -> String {
        let [head, rare, tail, exit] = [(); 4].map(|()| self.fresh_block());
        let [turns, before, after] = [(); 3].map(|()| self.fresh());
        emit!(self, "jump {head}({}, {x})", value!(self, "iconst.i64 6"));
        emit!(self, "{head}({turns}: i64, {before}: i64):");
        let usual = self.mix(&before, &turns);
        emit!(self, "brif {}, {tail}({usual}), {rare}\n{rare}:", self.with("band", &usual, 0x1f));
        let invariant = if self.role > 0 && self.random.bool() {
            let address = self.address();
            self.exchange(&address, &usual)
        } else {
            let factor = self.random.u64(..);
            self.with("imul", ARGUMENT, factor)
        };
        emit!(self, "jump {tail}({})", value!(self, "bxor {usual}, {invariant}"));
        emit!(self, "{tail}({after}: i64):");
        let left = self.with("isub", &turns, 1);
        emit!(self, "brif {left}, {head}({left}, {after}), {exit}\n{exit}:");
        after
    }

    fn address(&mut self) -> String {
        value!(self, "symbol_value.i64 {}", self.pick(&["gv0", "gv2"]))
    }

    /// The address of a field of `first` or `second`.
    fn field(&mut self, offset: u64) -> String {
        let globals = value!(self, "symbol_value.i64 gv0");
        self.with("iadd", &globals, offset)
    }

    fn exchange(&mut self, address: &str, x: &str) -> String {
        let old = value!(self, "load.i64 notrap {address}");
        emit!(self, "store notrap {x}, {address}");
        old
    }

    /// The address of a structure on the stack. Only its first and last words are ever read.
    fn structure(&mut self, size: usize, x: &str) -> String {
        let (address, other) =
            (value!(self, "stack_addr.i64 {}", self.slot(size)), value!(self, "bswap {x}"));
        emit!(self, "store notrap {x}, {address}\nstore notrap {other}, {address}+{}", size - 8);
        address
    }

    /// The argument for a callee's third parameter.
    pub fn give_extra(&mut self, extra: Extra, x: &str) -> String {
        match extra {
            Extra::Value(kind) => self.widen(x, kind),
            Extra::Twin if self.random.u8(..3) > 0 => x.to_owned(),
            Extra::Twin => value!(self, "bnot {x}"),
            Extra::Reference if self.has(Feature::References) => self.root(),
            Extra::Reference => self.allocate(x, None),
            Extra::Structure(size) => self.structure(size, x),
            Extra::Result => value!(self, "stack_addr.i64 {}", self.slot(8)),
            Extra::Context => self.field(0),
        }
    }

    /// The first `x`, which depends on the function's third parameter.
    pub fn take_extra(&mut self) -> String {
        let addend = match self.kind().extra {
            Some(Extra::Value(kind)) => self.narrow(EXTRA, kind),
            Some(Extra::Twin) => self.wide_atomic(ARGUMENT),
            Some(Extra::Structure(size)) => {
                let last = value!(self, "load.i64 notrap {EXTRA}+{}", size - 8);
                self.exchange(EXTRA, &last)
            }
            Some(Extra::Context) => value!(self, "load.i64 notrap {EXTRA}+48"),
            Some(Extra::Reference | Extra::Result) | None => return ARGUMENT.into(),
        };
        self.mix(ARGUMENT, &addend)
    }

    /// An `Export` function may be inlined at a direct call, so `hook` is called only by pointer.
    fn call_hook(&mut self, x: &str) -> String {
        let name = self.pick(&["hook", "hook", "weak_hook"]);
        let mut call = Call::shared(name, x);
        call.pointer = match (name, self.random.bool()) {
            ("hook", true) => Some(value!(self, "load.i64 notrap {}", self.field(32))),
            ("weak_hook", true) => None,
            _ => Some(value!(self, "{}", call.address())),
        };
        self.call(&call, x)
    }

    /// Keeps more values across a call than there are registers.
    fn spill(&mut self, x: &str) -> String {
        let mut values = Vec::new();
        for _ in 0..self.random.u8(6..16) {
            let last = values.last().map_or(x, String::as_str);
            values.push(value!(self, "atomic_rmw.i64 notrap add {LOCAL}, {last}"));
        }
        let result = self.call(&Call::shared("may_throw", x), x);
        values.iter().fold(result, |sum, it| value!(self, "isub {it}, {sum}"))
    }
}

/// Objects of the collector. A reference is in a register only while nothing can collect.
impl Writer<'_> {
    pub fn make_roots(&mut self) {
        let is_given = self.kind().extra == Some(Extra::Reference);
        let object = if is_given { EXTRA.into() } else { self.allocate(ARGUMENT, None) };
        let slot = self.slot(16);
        emit!(self, "{ROOTS} = stack_addr.i64 {slot}");
        emit!(self, "store notrap {object}, {ROOTS}\nstore notrap {object}, {ROOTS}+8");
        self.stack_map = format!(", stack_map=[i64 @ {slot}+0, i64 @ {slot}+8]");
    }

    fn root(&mut self) -> String {
        value!(self, "load.i64 notrap {ROOTS}+{}", self.pick(&[0, 8]))
    }

    fn allocate(&mut self, x: &str, next: Option<String>) -> String {
        let next = next.unwrap_or_else(|| value!(self, "iconst.i64 0"));
        self.call_plainly(&Call::shared("allocate", &format!("{x}, {next}"))).remove(0)
    }

    fn replace_object(&mut self, x: &str) -> String {
        let next = self.root();
        let object = self.allocate(x, Some(next));
        emit!(self, "store notrap {object}, {ROOTS}+{}", self.pick(&[0, 8]));
        self.use_object(x)
    }

    /// Changes the value of an object, and gives a number that depends on its old one.
    pub fn use_object(&mut self, x: &str) -> String {
        let mut object = self.root();
        if self.random.bool() {
            object = value!(self, "load.i64 notrap {object}+8");
        }
        let old = self.exchange(&object, x);
        self.mix(x, &old)
    }
}

/// Vectors, 128-bit integers and atomics.
impl Writer<'_> {
    /// A vector or a 128-bit integer that is made from `x`.
    pub fn widen(&mut self, x: &str, kind: &str) -> String {
        let Some((lane, _)) = kind.split_once('x') else {
            return value!(self, "iconcat {x}, {}", self.with("rotl", x, 23));
        };
        let same = value!(self, "splat.{kind} {}", self.convert(x, "i64", lane));
        let offsets = value!(self, "vconst.{kind} {:#034x}", self.random.u128(..));
        value!(self, "iadd {same}, {offsets}")
    }

    pub fn narrow(&mut self, wide: &str, kind: &str) -> String {
        let Some((lane, lanes)) = kind.split_once('x') else {
            let (low, high) = (self.fresh(), self.fresh());
            emit!(self, "{low}, {high} = isplit {wide}");
            return self.mix(&low, &high);
        };
        let at = self.random.u8(..lanes.parse::<u8>().unwrap());
        let element = value!(self, "extractlane {wide}, {at}");
        self.convert(&element, lane, "i64")
    }

    fn compute(&mut self, kind: &'static str, state: &mut State, dominators: &[State]) -> String {
        let left = self.widen(&state.x, kind);
        let earlier = dominators.iter().chain([&*state]).flat_map(|it| &it.kept);
        let right = match earlier.rev().find(|it| it.1 == kind) {
            Some((value, _)) => value.clone(),
            None => self.widen(ARGUMENT, kind),
        };
        let result = match self.random.u8(..4) {
            _ if kind == "i8x16" => {
                let lanes = self.random.u128(..) & u128::from_le_bytes([0x1f; 16]);
                value!(self, "shuffle {left}, {right}, {lanes:#034x}")
            }
            0 => value!(self, "{} {right}, {}", self.pick(&["ishl", "ushr", "sshr"]), state.x),
            1 => value!(self, "select {}, {left}, {right}", self.with("band", &state.x, 0x10)),
            _ => value!(self, "{} {left}, {right}", self.pick(&["iadd", "isub", "imul", "bxor"])),
        };
        state.kept.push((result.clone(), kind));
        self.narrow(&result, kind)
    }

    fn atomic(&mut self, x: &str) -> String {
        let kind = self.pick(&["i8", "i16", "i32", "i64", "i64"]);
        let operand = self.convert(x, "i64", kind);
        let old = self.access_atomically(&operand, kind);
        self.convert(&old, kind, "i64")
    }

    /// The halves are never one value in the function itself, since Cranelift gets that wrong.
    fn wide_atomic(&mut self, x: &str) -> String {
        let operand = match self.random.u8(..4) {
            0 => self.widen(x, "i128"),
            _ => value!(self, "iconcat {ARGUMENT}, {EXTRA}"),
        };
        let old = self.access_atomically(&operand, "i128");
        self.narrow(&old, "i128")
    }

    /// Gives what was in memory before.
    fn access_atomically(&mut self, operand: &str, kind: &str) -> String {
        let address = self.field(16);
        if self.random.bool() {
            let operation = self.pick(&ATOMIC_OPERATIONS);
            return value!(self, "atomic_rmw.{kind} notrap {operation} {address}, {operand}");
        }
        let old = value!(self, "atomic_load.{kind} notrap {address}");
        if self.random.u8(..3) == 0 {
            let expected = if self.random.bool() { &old } else { operand };
            return value!(self, "atomic_cas notrap {address}, {expected}, {operand}");
        }
        emit!(self, "atomic_store notrap {operand}, {address}\n{}", self.pick(&["", "fence"]));
        old
    }
}
