//! Reads callgrind's file format as a stream of events.
//!
//! ```text
//! positions: instr line    what the first columns of a cost line are
//! events: Ir               what the other columns count; Ir is instructions
//! ob=(1) /bin/program      the file that the code below is in; `(1)` alone names it again
//! fl=(1) main.c            the source file of the function below; `fi=` and `fe=` change it midway
//! fn=(2) main
//! 0x1130 7 40              a cost line: the instruction at 0x1130, on source line 7, ran 40 times
//! +4 * 40                  a position can be relative to the one before
//! jcnd=6/40 +12 *          a branch was taken 6 times out of 40, to here ...
//! * *                      ... from here
//! cob=(3) /lib/libc.so.6   the next call goes to another file
//! calls=34 0x78ec0 25      a call was made 34 times, to here ...
//! * * 2299                 ... from here; this cost is the callee's
//! * * 38                   the cost of the PLT stub that the call went through
//! totals: 2451
//! ```
//!
//! Addresses are the linker's, whatever address the file was loaded at. But code that is not in the
//! `.text` section of its file is listed under the object `???`, by its address in memory.

use std::io::Read;

use bstr::ByteSlice;

use super::owners::{Object, Owners, Source};
use crate::profile::recording::error::RecordingError;
use crate::profile::recording::lines::{self, decimal, expected, hex, words};
use crate::util::hash::Map;
use crate::util::limits;

const ADVICE: &str =
    "record it with `valgrind --tool=callgrind --dump-instr=yes --collect-jumps=yes`";

/// Takes the events of a file. Addresses are the linker's, in the object that it has chosen.
pub(super) trait Listener {
    /// The command line that was run.
    fn command(&mut self, _line: &[u8]) {}
    /// Whether the file at this path is the one to listen to. It is asked once for each.
    fn chooses(&mut self, path: &[u8]) -> Result<bool, RecordingError>;
    /// The linker's address for one under `???`, if it is in the chosen file. `function` is the
    /// name that it is listed under, or empty.
    fn locate(&mut self, _function: &[u8], _address: u64) -> Option<u64> {
        None
    }
    /// The instructions that follow are listed under the function with this name.
    fn function(&mut self, _name: &[u8]) {}
    /// A call from any object reached this function.
    fn called(&mut self, _function: &[u8], _address: u64) {}
    /// `address` is `None` for code in other objects, or in the PLT.
    fn fact(&mut self, address: Option<u64>, fact: Fact);
}

/// Returns whether the file has jumps, which callgrind records only on request.
pub(super) fn read(
    text: &mut dyn Read,
    listener: &mut impl Listener,
) -> Result<bool, RecordingError> {
    let mut parser = Parser { listener, state: State::default() };
    lines::for_each(text, |line| parser.line(line.trim_ascii()))?;
    parser.settle_suspect(false)?;
    parser.report_waiting();
    if !parser.state.is_complete {
        return Err(RecordingError::malformed(
            "it is cut off: its last line, `totals:`, is missing",
        ));
    }
    Ok(parser.state.has_jumps)
}

struct Parser<'a, L> {
    listener: &'a mut L,
    state: State,
}

#[derive(Default)]
struct State {
    /// How many columns give the position, if the first is an address.
    position_columns: Option<usize>,
    /// Which of the columns after those counts instructions.
    instruction_column: Option<usize>,
    objects: Map<u64, Object>,
    function_names: Map<u64, Vec<u8>>,
    owners: Owners,
    /// What ran in source files whose objects were not known yet, and the objects that listed it.
    waiting: Vec<(Source, Object, u64, Fact)>,
    /// The memory that those four take.
    name_bytes: usize,
    /// That of the current function.
    object: Object,
    /// The source file of the current function, and that of the code if it is another.
    own_source: Option<Source>,
    other_source: Option<Source>,
    /// Set if the next call says which object it goes to.
    callee_object: Option<Object>,
    /// The names of the current function and of the next call's target.
    function: Vec<u8>,
    callee: Vec<u8>,
    /// The last address, which the next may be relative to.
    address: u64,
    /// A call or jump whose own address is on the next line.
    transfer: Option<(Transfer, u64, u64)>,
    /// Whether the last cost line was that of a call.
    follows_call: bool,
    /// The address of a call, and a cost there right after it. That is a PLT stub's cost, unless
    /// another call follows. Then it is the call's own, from a block that holds nothing else.
    suspect: Option<(Origin, u64, u64)>,
    has_jumps: bool,
    is_complete: bool,
}

/// The object that an address is in, or the source file that will show it.
#[derive(Clone, Copy)]
enum Origin {
    Known(Object),
    Awaited(Source),
}

/// What a cost line says of the instruction at its address.
#[derive(Clone, Copy)]
pub(super) enum Fact {
    /// It ran this many times.
    Ran(u64),
    /// It jumped this far, so many times.
    Jumped { distance: u64, count: u64 },
    /// It called this address in the chosen file.
    Called { to: u64, count: u64 },
}

impl Object {
    /// The linker's address for one in this object, if that is in the chosen file.
    fn locate(self, listener: &mut impl Listener, function: &[u8], address: u64) -> Option<u64> {
        match self {
            Self::Chosen => Some(address),
            Self::Unknown => listener.locate(function, address),
            Self::Other => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Transfer {
    Call,
    Jump,
}

impl<L: Listener> Parser<'_, L> {
    fn line(&mut self, line: &[u8]) -> Result<(), RecordingError> {
        match line.first() {
            None | Some(b'#') => return Ok(()),
            Some(b'0'..=b'9' | b'+' | b'-' | b'*') => return self.cost_line(line),
            Some(_) => {}
        }
        let Some(end) = line.find_byteset(b"=:") else { return Ok(()) };
        let (state, value) = (&mut self.state, line[end + 1..].trim_ascii());
        match &line[..=end] {
            b"cmd:" => self.listener.command(value),
            b"positions:" => {
                state.position_columns = value.starts_with(b"instr").then(|| words(value).count());
            }
            b"events:" => state.instruction_column = words(value).position(|event| event == b"Ir"),
            b"totals:" => state.is_complete = true,
            b"ob=" => {
                self.leave_code()?;
                self.state.object = self.object(value)?;
            }
            b"cob=" => self.state.callee_object = Some(self.object(value)?),
            b"fl=" => {
                state.own_source = numbered(value).0;
                self.define_source(value, self.state.object)?;
            }
            b"cfi=" | b"cfl=" => {
                let object = state.callee_object.unwrap_or(state.object);
                self.define_source(value, object)?;
            }
            b"fi=" | b"fe=" => {
                state.other_source = numbered(value).0.filter(|&it| Some(it) != state.own_source);
            }
            b"fn=" => {
                self.leave_code()?;
                self.function(value, true)?;
            }
            b"cfn=" | b"jfn=" => self.function(value, false)?,
            b"calls=" => self.transfer(Transfer::Call, value)?,
            b"jump=" | b"jcnd=" => self.transfer(Transfer::Jump, value)?,
            _ => {}
        }
        Ok(())
    }

    fn leave_code(&mut self) -> Result<(), RecordingError> {
        (self.state.follows_call, self.state.other_source) = (false, None);
        self.state.owners.pass(0, None);
        self.settle_suspect(false)
    }

    fn define_source(&mut self, value: &[u8], object: Object) -> Result<(), RecordingError> {
        match numbered(value).0 {
            Some(source) if self.state.owners.define(source, object) => self.spend(0),
            _ => Ok(()),
        }
    }

    fn object(&mut self, value: &[u8]) -> Result<Object, RecordingError> {
        let (number, object) = match numbered(value) {
            (Some(number), []) => {
                return Ok(self.state.objects.get(&number).copied().unwrap_or_default());
            }
            (number, b"???") => (number, Object::Unknown),
            (number, path) if self.listener.chooses(path)? => (number, Object::Chosen),
            (number, _) => (number, Object::Other),
        };
        if let Some(number) = number {
            self.spend(0)?;
            self.state.objects.insert(number, object);
        }
        Ok(object)
    }

    /// A name is spelled out only where it first occurs, which may be as a callee.
    fn function(&mut self, value: &[u8], is_current: bool) -> Result<(), RecordingError> {
        let (number, mut name) = numbered(value);
        if let Some(number) = number {
            if !name.is_empty() {
                self.spend(name.len())?;
                self.state.function_names.insert(number, name.to_vec());
            }
            name = self.state.function_names.get(&number).map_or(&[], Vec::as_slice);
        }
        // `foo'2` is a recursive call of `foo`.
        let name = name.split_once_str("'").map_or(name, |(name, _)| name);
        name.clone_into(if is_current { &mut self.state.function } else { &mut self.state.callee });
        if is_current {
            self.listener.function(name);
        }
        Ok(())
    }

    fn spend(&mut self, name_size: usize) -> Result<(), RecordingError> {
        const OVERHEAD: usize = 64;
        self.state.name_bytes += name_size + OVERHEAD;
        if self.state.name_bytes > limits::RECORDED_NAMES {
            let cause = format_args!("its names take more than {} bytes", limits::RECORDED_NAMES);
            return Err(RecordingError::over_limit(cause));
        }
        Ok(())
    }

    /// Reads `COUNT TARGET`, where a conditional jump's count is `TAKEN/EXECUTED`.
    fn transfer(&mut self, kind: Transfer, value: &[u8]) -> Result<(), RecordingError> {
        let mut words = words(value);
        let count = words.next().and_then(|word| number(word.split_str("/").next()?));
        let to = words.next().and_then(|word| self.position(word));
        let (count, to) = count.zip(to).ok_or_else(|| expected("a count and an address", value))?;
        self.state.transfer = Some((kind, to, count));
        self.state.has_jumps |= kind == Transfer::Jump;
        Ok(())
    }

    fn cost_line(&mut self, line: &[u8]) -> Result<(), RecordingError> {
        let (Some(positions), Some(column)) =
            (self.state.position_columns, self.state.instruction_column)
        else {
            let cause = format_args!("it does not count instructions by address; {ADVICE}");
            return Err(RecordingError::unsupported(cause));
        };
        let mut words = words(line);
        let address = words.next().and_then(|word| self.position(word));
        let address = address.ok_or_else(|| expected("an address", line))?;
        // Zeros at the end of a line are left out.
        let cost = words.nth(positions - 1 + column).unwrap_or(b"0");
        let cost = number(cost).ok_or_else(|| expected("a count", cost))?;

        let transfer = self.state.transfer.take();
        let is_same_place = address == self.state.address;
        self.settle_suspect(is_same_place && transfer.is_some())?;
        let origin = self.origin(address)?;
        let (state, listener) = (&mut self.state, &mut *self.listener);
        let is_call = matches!(transfer, Some((Transfer::Call, ..)));
        let fact = match transfer {
            None if state.follows_call && is_same_place => {
                state.suspect = Some((origin, address, cost));
                None
            }
            None => Some(Fact::Ran(cost)),
            Some((Transfer::Jump, to, count)) => {
                Some(Fact::Jumped { distance: to.wrapping_sub(address), count })
            }
            Some((Transfer::Call, to, count)) => {
                let object = state.callee_object.take().unwrap_or(state.object);
                let to = object.locate(listener, &state.callee, to).filter(|_| count > 0);
                to.inspect(|&to| listener.called(&state.callee, to))
                    .map(|to| Fact::Called { to, count })
            }
        };
        state.follows_call = is_call || (is_same_place && state.follows_call && transfer.is_some());
        (state.address, state.is_complete) = (address, false);
        fact.map_or(Ok(()), |fact| self.report(origin, address, fact))
    }

    fn origin(&mut self, address: u64) -> Result<Origin, RecordingError> {
        let State { owners, object, other_source, .. } = &mut self.state;
        let Some(source) = *other_source else {
            owners.pass(address, Some(*object));
            return Ok(Origin::Known(*object));
        };
        let owner = owners.of(source).or_else(|| owners.of_neighbour(address));
        owners.pass(address, owner);
        if owner.is_some_and(|owner| owners.define(source, owner)) {
            self.spend(0)?;
        }
        Ok(owner.map_or(Origin::Awaited(source), Origin::Known))
    }

    fn report(&mut self, origin: Origin, address: u64, fact: Fact) -> Result<(), RecordingError> {
        let (state, listener) = (&mut self.state, &mut *self.listener);
        match origin {
            Origin::Known(object) => {
                let function = if object == state.object { &state.function[..] } else { &[] };
                let linked = object.locate(listener, function, address);
                listener.fact(linked, fact);
                Ok(())
            }
            Origin::Awaited(source) => {
                state.waiting.push((source, state.object, address, fact));
                self.spend(0)
            }
        }
    }

    /// Where nothing has shown the object of a source file, callgrind is believed.
    fn report_waiting(&mut self) {
        self.listener.function(&[]);
        for (source, listed_under, address, fact) in self.state.waiting.drain(..) {
            let object = self.state.owners.of(source).unwrap_or(listed_under);
            let linked = object.locate(self.listener, &[], address);
            self.listener.fact(linked, fact);
        }
    }

    fn settle_suspect(&mut self, is_own: bool) -> Result<(), RecordingError> {
        let Some((origin, address, count)) = self.state.suspect.take() else { return Ok(()) };
        let origin = if is_own { origin } else { Origin::Known(Object::Other) };
        self.report(origin, address, Fact::Ran(count))
    }

    fn position(&self, word: &[u8]) -> Option<u64> {
        match word {
            b"*" => Some(self.state.address),
            [b'+', distance @ ..] => Some(self.state.address.wrapping_add(number(distance)?)),
            [b'-', distance @ ..] => Some(self.state.address.wrapping_sub(number(distance)?)),
            _ => number(word),
        }
    }
}

pub(super) fn no_jumps() -> RecordingError {
    RecordingError::unsupported(format_args!("it has no jumps; {ADVICE}"))
}

fn number(word: &[u8]) -> Option<u64> {
    if word.starts_with(b"0x") { hex(word) } else { decimal(word) }
}

/// Splits `(number) name`, either half of which may be missing.
fn numbered(value: &[u8]) -> (Option<u64>, &[u8]) {
    let parts = value.strip_prefix(b"(").and_then(|rest| rest.split_once_str(")"));
    match parts.and_then(|(digits, name)| Some((decimal(digits)?, name))) {
        Some((number, name)) => (Some(number), name.trim_ascii()),
        None => (None, value),
    }
}
