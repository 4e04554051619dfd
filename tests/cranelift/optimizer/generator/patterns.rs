//! The shapes that one pass looks for, with what that pass might get wrong. Each gives a number that
//! depends on all that it has computed.

use std::fmt::Write;

use super::calls::Call;
use super::function::{LOCAL, Writer, emit, value};

const WIDTHS: [&str; 4] = ["i8", "i16", "i32", "i64"];

fn bits(kind: &str) -> u32 {
    kind[1..].parse().unwrap()
}

impl Writer<'_> {
    fn number(&mut self, kind: &str, number: u64) -> String {
        value!(self, "iconst.{kind} {:#x}", number & u64::MAX >> (64 - bits(kind)))
    }

    /// Compares one value with many constants, which may be close or far apart, repeat, and wrap
    /// round. Each test may load and extend the value anew.
    pub fn chain(&mut self, x: &str) -> String {
        let kind = self.pick(&WIDTHS);
        let first = self.pick(&[0, 3, 0x7b, 0x7ffb, 0xffff_fffb, -5_i64 as u64]);
        let stride = self.pick(&[1, 1, 2, 77, 1 << 32 | 1]);
        let choice = self.with("band", x, 15);
        let scaled = self.with("imul", &choice, stride);
        let wide = self.with("iadd", &scaled, first);
        let subject = self.convert(&wide, "i64", kind);
        emit!(self, "store notrap {subject}, {LOCAL}");

        let (join, result, is_reloaded) = (self.fresh_block(), self.fresh(), self.random.bool());
        let mut passed = x.to_owned();
        for _ in 0..self.random.u8(2..12) {
            let mut sides = [subject.clone(), String::new()];
            if is_reloaded {
                sides[0] = value!(self, "load.{kind} notrap {LOCAL}");
            }
            let constant = first.wrapping_add(stride * self.random.u64(..16));
            sides[1] = self.number(kind, constant);
            let wider = self.pick(&WIDTHS[WIDTHS.iter().position(|&it| it == kind).unwrap()..]);
            let [left, right] = sides.map(|it| self.convert(&it, kind, wider));
            if self.random.u8(..3) == 0 {
                passed = self.mix(&passed, &choice);
            }
            let (hit, next) = (format!("{join}({passed})"), self.fresh_block());
            match self.random.bool() {
                true => {
                    emit!(self, "brif {}, {hit}, {next}", value!(self, "icmp eq {left}, {right}"))
                }
                false => {
                    emit!(self, "brif {}, {next}, {hit}", value!(self, "icmp ne {left}, {right}"))
                }
            }
            emit!(self, "{next}:");
        }
        emit!(self, "jump {join}({})\n{join}({result}: i64):", value!(self, "bnot {passed}"));
        result
    }

    /// Loads and stores of all widths that overlap, through two pointers that may be the same.
    pub fn accesses(&mut self, x: &str) -> String {
        let start = value!(self, "stack_addr.i64 {}", self.slot(24));
        let mut sum = x.to_owned();
        for offset in [0, 8, 16] {
            sum = self.mix(&sum, x);
            emit!(self, "store notrap {sum}, {start}+{offset}");
        }
        let distance = self.with("band", x, 8);
        let other = value!(self, "iadd {start}, {distance}");
        let kinds = [self.pick(&WIDTHS), self.pick(&WIDTHS)];
        for _ in 0..self.random.u8(4..14) {
            let (base, kind) = (self.pick(&[&start, &start, &other]), self.pick(&kinds));
            let offset = self.pick(&[0, 0, 1, 4, 8]);
            let place = match self.random.u8(..3) {
                0 => self.with("iadd", base, offset),
                1 => format!("{}+{}", self.with("isub", base, 3), offset + 3),
                _ => format!("{base}+{offset}"),
            };
            let stored = self.convert(&sum, "i64", kind);
            match self.random.u8(..9) {
                0 | 1 => emit!(self, "store notrap {stored}, {place}"),
                2 => emit!(self, "istore16 notrap {sum}, {place}"),
                3 => sum = value!(self, "atomic_rmw.i64 notrap add {base}, {sum}"),
                4 => {
                    let (arm, join) = (self.fresh_block(), self.fresh_block());
                    emit!(self, "brif {}, {arm}, {join}", self.with("band", &sum, 0x20));
                    emit!(self, "{arm}:\nstore notrap {stored}, {place}\njump {join}\n{join}:");
                }
                _ => {
                    let loaded = value!(self, "load.{kind} {place}");
                    for _ in 0..2 {
                        let wide = self.convert(&loaded, kind, "i64");
                        sum = self.mix(&sum, &wide);
                    }
                }
            }
        }
        sum
    }

    /// Shifts, masks and extensions, which leave some bits known.
    pub fn bit_fields(&mut self, x: &str) -> String {
        let (mut field, mut kind, mut sum) = (x.to_owned(), "i64", x.to_owned());
        for _ in 0..self.random.u8(1..4) {
            for opcode in ["resize", "ushr", "band", "bor", "iadd", "resize", "ishl", "resize"] {
                if self.random.u8(..3) < if matches!(opcode, "bor" | "iadd") { 2 } else { 1 } {
                    continue;
                }
                let constant = match opcode {
                    "resize" => {
                        let other = self.pick(&WIDTHS);
                        (field, kind) = (self.convert(&field, kind, other), other);
                        continue;
                    }
                    "ushr" | "ishl" => self.pick(&[1, 3, 4, 7, 15, 24, 33]),
                    _ => self.pick(&[0x7f, 0xff, 0x1f0, 0x7fff, 0x7fff_ffff, 0xffff_ffff]),
                };
                field = value!(self, "{opcode} {field}, {}", self.number(kind, constant));
            }
            let wide = self.convert(&field, kind, "i64");
            sum = self.mix(&sum, &wide);
            (field, kind) = (sum.clone(), "i64");
        }
        sum
    }

    /// A loop that carries more values than there are registers. They change places, and a rare path
    /// makes a call.
    pub fn crowded_loop(&mut self, x: &str) -> String {
        let most = self.pick(&[5, 16, 40]);
        let kinds = ["i64", "i64", "i32", "i8", "f64", "f64"];
        let kinds = Vec::from_iter((0..self.random.usize(2..most)).map(|_| self.pick(&kinds)));
        let [head, rare, tail, exit] = [(); 4].map(|()| self.fresh_block());
        let mut sum = x.to_owned();
        let first = Vec::from_iter(kinds.iter().map(|kind| {
            sum = self.mix(&sum, x);
            self.of_number(&sum, kind)
        }));
        emit!(self, "jump {head}({}, {x}, {})", value!(self, "iconst.i64 5"), first.join(", "));

        let (turns, sum) = (self.fresh(), self.fresh());
        let carried = self.start_block(&head, &format!("{turns}: i64, {sum}: i64"), &kinds);
        let (sum, usual) = self.stir(&sum, &carried, &kinds);
        emit!(
            self,
            "brif {}, {tail}({sum}, {}), {rare}\n{rare}:",
            self.with("band", &sum, 3),
            usual.join(", ")
        );
        let result = self.call(&Call::shared("may_throw", &sum), &sum);
        let (sum, changed) = self.stir(&result, &usual, &kinds);
        emit!(self, "jump {tail}({sum}, {})", changed.join(", "));

        let sum = self.fresh();
        let last = self.start_block(&tail, &format!("{sum}: i64"), &kinds);
        let left = self.with("isub", &turns, 1);
        emit!(self, "brif {left}, {head}({left}, {sum}, {}), {exit}\n{exit}:", last.join(", "));
        let all = last.iter().chain(&first).zip(kinds.iter().cycle());
        all.fold(sum, |sum, (value, kind)| self.mix_in(&sum, value, kind))
    }

    /// Starts a block with parameters of these kinds after the `fixed` ones, and gives them.
    fn start_block(&mut self, block: &str, fixed: &str, kinds: &[&str]) -> Vec<String> {
        let values = Vec::from_iter(kinds.iter().map(|_| self.fresh()));
        let typed = values.iter().zip(kinds).map(|(value, kind)| format!(", {value}: {kind}"));
        emit!(self, "{block}({fixed}{}):", String::from_iter(typed));
        values
    }

    /// Reads some of `values`, and gives them with some replaced, repeated or exchanged.
    fn stir(&mut self, sum: &str, values: &[String], kinds: &[&str]) -> (String, Vec<String>) {
        let (mut sum, mut values) = (sum.to_owned(), values.to_vec());
        for _ in 0..self.random.usize(..=values.len()) {
            let [one, other] = [(); 2].map(|()| self.random.usize(..values.len()));
            match self.random.u8(..6) {
                0 | 1 if kinds[one] == kinds[other] => values.swap(one, other),
                2 if kinds[one] == kinds[other] => values[one] = values[other].clone(),
                3 => values[one] = self.of_number(&sum, kinds[one]),
                4 => {
                    let remainder = self.with("urem", &sum, 1021);
                    let divisor = self.with("bor", &remainder, 1);
                    sum = value!(self, "udiv {sum}, {divisor}");
                }
                _ => sum = self.mix_in(&sum, &values[one], kinds[one]),
            }
        }
        (sum, values)
    }

    fn of_number(&mut self, number: &str, kind: &str) -> String {
        match (kind, self.random.u8(..8)) {
            ("f64", 0) => value!(self, "f64const 0x1.8p3"),
            ("f64", _) => value!(self, "fcvt_from_sint.f64 {number}"),
            (_, 0) => self.number(kind, 77),
            _ => self.convert(number, "i64", kind),
        }
    }

    fn mix_in(&mut self, sum: &str, value: &str, kind: &str) -> String {
        let number = match kind {
            "f64" => value!(self, "bitcast.i64 {value}"),
            _ => self.convert(value, kind, "i64"),
        };
        self.mix(sum, &number)
    }
}
