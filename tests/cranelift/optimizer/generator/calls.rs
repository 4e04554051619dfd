//! How a random function calls, handles exceptions and returns.
//!
//! A `default` handler catches, and one with `tag0` cleans up and lets the unwinding go on.

use std::fmt::Write;

use super::SHARED;
use super::function::{ARGUMENT, DEPTH, EXTRA, LESS_DEPTH, LOCAL, State, Writer, emit, value};
use super::program::{CALLERS, Extra, Feature, JUMPERS, Kind, LEAVES, MAIN, WALKER};

/// A call whose arguments are ready.
pub struct Call {
    /// The number of its `fn` and its `sig`.
    callee: usize,
    /// What to call instead of that `fn`.
    pub pointer: Option<String>,
    arguments: String,
    results: Vec<&'static str>,
    /// The address of a structure that was passed, or is to be filled.
    structure: Option<String>,
}

impl Call {
    /// A call of one of the functions that all programs share.
    pub fn shared(name: &str, arguments: &str) -> Self {
        let position = SHARED.iter().position(|it| it.0 == name).unwrap();
        let results = Vec::from_iter(SHARED[position].1.contains("->").then_some("i64"));
        let (callee, arguments) = (MAIN + position, arguments.to_owned());
        Self { callee, pointer: None, arguments, results, structure: None }
    }

    pub fn address(&self) -> String {
        format!("func_addr.i64 fn{}", self.callee)
    }

    fn plain(&self) -> String {
        let Self { callee, arguments, .. } = self;
        match &self.pointer {
            None => format!("call fn{callee}({arguments})"),
            Some(pointer) => format!("call_indirect sig{callee}, {pointer}({arguments})"),
        }
    }

    /// The start of a `try_call`, up to where it continues.
    fn tried(&self) -> String {
        let Self { callee, arguments, .. } = self;
        match &self.pointer {
            None => format!("try_call fn{callee}({arguments}), sig{callee}"),
            Some(pointer) => format!("try_call_indirect {pointer}({arguments}), sig{callee}"),
        }
    }
}

impl Writer<'_> {
    /// Prepares a call of the function with this role, or at times of another of its kind.
    fn prepare(&mut self, callee: usize, x: &str, depth: &str) -> Call {
        let (kinds, kind) = (&self.program.kinds, self.program.kinds[callee]);
        let (mut arguments, mut structure) = (format!("{x}, {depth}"), None);
        if let Some(extra) = kind.extra {
            let argument = self.give_extra(extra, x);
            write!(arguments, ", {argument}").unwrap();
            structure = matches!(extra, Extra::Structure(_) | Extra::Result).then_some(argument);
        }
        let pointer = (self.role != MAIN && self.random.u8(..3) == 0).then(|| {
            let mut alike = self.callees();
            alike.retain(|&it| callee < CALLERS.end && kinds[it] == kind);
            let other = self.random.choice(alike).unwrap_or(callee);
            let [usual, rare] = [callee, other].map(|it| value!(self, "func_addr.i64 fn{it}"));
            value!(self, "select {}, {usual}, {rare}", self.with("band", x, 0x700))
        });
        match pointer {
            Some(pointer) if kind == Kind::PLAIN && self.random.bool() => {
                Call::shared("call_back", &format!("{arguments}, {pointer}"))
            }
            _ => Call { callee, pointer, arguments, results: kind.results(), structure },
        }
    }

    /// The roles that this function may call from any block but the last.
    pub fn callees(&self) -> Vec<usize> {
        let roles = match self.role {
            WALKER => LEAVES,
            role if CALLERS.contains(&role) => 0..CALLERS.end,
            _ => 0..0,
        };
        let takes_structure =
            |&role: &usize| matches!(self.program.kinds[role].extra, Some(Extra::Structure(_)));
        roles.filter(|role| !(self.has(Feature::References) && takes_structure(role))).collect()
    }

    /// Prepares a call of one of the `callees`, or of the runtime if there are none.
    pub fn prepare_any(&mut self, x: &str) -> Call {
        match self.random.choice(self.callees()) {
            Some(callee) => self.prepare(callee, x, LESS_DEPTH),
            None => Call::shared("may_throw", x),
        }
    }

    /// Whether a call in this function may be a `try_call`. Cranelift 0.130 gives that no stack map.
    fn may_try(&self) -> bool {
        !(cfg!(cranelift = "0.130") && self.has(Feature::References))
    }

    fn can_be_tried(&self, call: &Call) -> bool {
        self.may_try()
            && (call.callee >= MAIN || self.program.kinds[call.callee].convention != "fast")
    }

    /// Makes the call with no handler, and gives its results.
    pub fn call_plainly(&mut self, call: &Call) -> Vec<String> {
        let results = Vec::from_iter(call.results.iter().map(|_| self.fresh()));
        let equals = if results.is_empty() { "" } else { "=" };
        emit!(self, "{} {equals} {}{}", results.join(", "), call.plain(), self.stack_map);
        results
    }

    /// Makes the call, perhaps with a clean-up, and gives a number that depends on all its results.
    pub fn call(&mut self, call: &Call, x: &str) -> String {
        let cleans_up = self.has(Feature::CleanUps) && self.can_be_tried(call);
        let results = if cleans_up && self.random.bool() {
            self.try_call(call, "tag0", |this, exception| this.clean_up(x, exception))
        } else {
            self.call_plainly(call)
        };
        self.outcome(call, &results, x)
    }

    /// Writes a `try_call` and its handler, and starts the block that gets the results.
    fn try_call(
        &mut self,
        call: &Call,
        tag: &str,
        handle: impl FnOnce(&mut Self, &str),
    ) -> Vec<String> {
        let (on, handler, exception) = (self.fresh_block(), self.fresh_block(), self.fresh());
        let results = Vec::from_iter(call.results.iter().map(|_| self.fresh()));
        let passed = Vec::from_iter((0..results.len()).map(|at| format!("ret{at}"))).join(", ");
        let handlers = format!("[{tag}: {handler}(exn0)]");
        emit!(self, "{}, {on}({passed}), {handlers}{}", call.tried(), self.stack_map);
        emit!(self, "{handler}({exception}: i64){}:", self.pick(&["", " cold"]));
        handle(self, &exception);
        let parameters =
            results.iter().zip(&call.results).map(|(it, kind)| format!("{it}: {kind}"));
        emit!(self, "{on}({}):", Vec::from_iter(parameters).join(", "));
        results
    }

    fn clean_up(&mut self, x: &str, exception: &str) {
        let mut seen = value!(self, "load.i64 notrap {LOCAL}");
        // Another exception may start here, and be caught or take the place of this one.
        if self.random.u8(..4) == 0 {
            let call = Call::shared("may_throw", &seen);
            seen = self.call(&call, x);
        }
        if self.has(Feature::References) {
            seen = self.use_object(&seen);
        }
        let seen = value!(self, "bxor {seen}, {x}");
        self.call_plainly(&Call::shared("clean_up", &seen));
        self.call_plainly(&Call::shared("_Unwind_Resume", exception));
        emit!(self, "trap user1");
    }

    fn outcome(&mut self, call: &Call, results: &[String], x: &str) -> String {
        // A callee that got the structure by value has written to its own copy only.
        let stored = call.structure.as_ref().map(|it| value!(self, "load.i64 notrap {it}"));
        match (results, stored) {
            ([], Some(stored)) => stored,
            ([first, ..], Some(stored)) => value!(self, "isub {first}, {stored}"),
            ([first, flag], _) if call.results[1] == "i8" => {
                value!(self, "select {flag}, {first}, {x}")
            }
            ([first, second], _) => {
                value!(self, "iadd {first}, {}", self.narrow(second, call.results[1]))
            }
            _ => results[0].clone(),
        }
    }

    pub fn wants_catch(&mut self) -> bool {
        let sixths = if CALLERS.contains(&self.role) { 3 } else { 1 };
        !JUMPERS.contains(&self.role) && self.random.u8(..6) < sixths
    }

    /// Ends a block with a call that goes to block `on`, or to `handler` if it throws.
    pub fn call_and_catch(&mut self, state: &State, on: usize, handler: usize) {
        let (x, call) = (&state.x, self.prepare_any(&state.x));
        let results = if !self.can_be_tried(&call) {
            self.call_plainly(&call)
        } else if call.structure.is_none() && self.random.bool() {
            let on = self.arm(state, on).replacen(x, "ret0", 1);
            let handler = self.arm(state, handler);
            return emit!(self, "{}, {on}, [default: {handler}]{}", call.tried(), self.stack_map);
        } else {
            self.try_call(&call, "default", |this, _| {
                emit!(this, "jump {}", this.arm(state, handler));
            })
        };
        let mut after = state.clone();
        after.x = self.outcome(&call, &results, x);
        let condition = self.with("band", &after.x, 0x30);
        emit!(self, "brif {condition}, {}, {}", self.arm(&after, on), self.arm(&after, handler));
    }

    /// Ends the last block, which makes one more call in some roles if there is depth left.
    pub fn leave(&mut self, state: &State) {
        let (x, own) = (&state.x, self.kind());
        let callee = match self.role {
            WALKER => Some(WALKER),
            role if JUMPERS.contains(&role) => Some(role ^ 1),
            _ => self.random.choice(self.callees()).filter(|&callee| {
                let other = self.program.kinds[callee];
                [own.convention, other.convention] == ["tail"; 2] && own.second == other.second
            }),
        };
        if let Some(callee) = callee {
            let (deeper, out) = (self.fresh_block(), self.fresh_block());
            emit!(self, "brif {DEPTH}, {deeper}, {out}\n{deeper}:");
            if self.role == WALKER {
                let call = self.prepare_any(x);
                let x = value!(self, "bxor {}, {DEPTH}", self.call(&call, x));
                let call = self.prepare(WALKER, &x, LESS_DEPTH);
                let result = self.call(&call, &x);
                let result = self.mix(&x, &result);
                self.give_back(state, &result);
            } else {
                let call = self.prepare(callee, x, LESS_DEPTH);
                emit!(self, "return_{}", call.plain());
            }
            emit!(self, "{out}:");
        }
        self.give_back(state, x);
    }

    fn give_back(&mut self, state: &State, x: &str) {
        let x = if self.has(Feature::References) { &self.use_object(x) } else { x };
        match self.kind() {
            Kind { extra: Some(Extra::Result), .. } => {
                emit!(self, "store notrap {x}, {EXTRA}\nreturn");
            }
            Kind { second: Some("i8"), .. } => {
                emit!(self, "return {x}, {}", self.flag(state, "i8"))
            }
            Kind { second: Some(kind), .. } => emit!(self, "return {x}, {}", self.widen(x, kind)),
            _ => emit!(self, "return {x}"),
        }
    }

    /// The body of a program's main function, whose third parameter is a role.
    pub fn call_what_is_asked_for(&mut self) {
        let cases = Vec::from_iter((0..MAIN).map(|_| self.fresh_block()));
        emit!(self, "br_table {EXTRA}, {}, [{}]", cases[0], cases.join(", "));
        for (role, case) in cases.iter().enumerate() {
            emit!(self, "{case}:");
            let call = self.prepare(role, ARGUMENT, DEPTH);
            emit!(self, "return {}", self.call(&call, ARGUMENT));
        }
    }
}
