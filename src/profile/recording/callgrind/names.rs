//! Finds out whether a callgrind file is of another build of the program.
//!
//! Callgrind records no build ID, so a program that was rebuilt in place looks like the one that
//! ran. But it lists each instruction under a function's name, and that shows if code has moved.
//!
//! The name is that of the function that callgrind believes to be running. It follows the stack
//! pointer, so after `vfork`, `siglongjmp` or `swapcontext` it lists one function's code under
//! another. Only the target of a call is sure to be named rightly. So stray instructions tell
//! against the program only if their function was called, and did not start where it does now.
//!
//! Say that the file lists 0x1040 under `leaf`, but the program has `main` there. If the file also
//! has a call of `leaf` at 0x1040, it is of another build. If its calls of `leaf` go to where `leaf`
//! is now, and that start is listed under `leaf` too, callgrind only lost its way.

use crate::profile::recording::error::RecordingError;
use crate::profile::recording::program::Program;
use crate::util::hash::Map;

pub(super) struct NameCheck<'a> {
    program: &'a Program<'a>,
    /// By the stem of each function that has probes.
    functions: Map<&'a [u8], Evidence>,
    /// The position of the one that callgrind is listing.
    current: Option<usize>,
    checked: u64,
}

#[derive(Default)]
struct Evidence {
    is_called: bool,
    is_called_at_start: bool,
    is_listed_at_start: bool,
    /// How many of the instructions under its name are in other functions, and how many in none.
    in_others: u64,
    in_none: u64,
}

impl Evidence {
    fn misfits(&self) -> u64 {
        match self.is_called {
            false => 0,
            true if self.is_called_at_start && self.is_listed_at_start => self.in_none,
            true => self.in_none + self.in_others,
        }
    }
}

/// `foo` for `foo.cold`. After a jump between the two, callgrind goes on under the name it had.
fn stem(name: &[u8]) -> &[u8] {
    name.split(|byte| b".@".contains(byte)).next().unwrap_or(name)
}

impl<'a> NameCheck<'a> {
    pub fn new(program: &'a Program<'a>) -> Self {
        let probed = program.functions.iter().filter(|function| function.has_probes);
        let functions = probed.map(|function| (stem(function.name), Evidence::default())).collect();
        Self { program, functions, current: None, checked: 0 }
    }

    /// The instructions that follow are listed under this name.
    pub fn function(&mut self, name: &[u8]) {
        self.current = self.functions.get_index_of(stem(name));
    }

    pub fn instruction(&mut self, address: u64) {
        let current = self.current.and_then(|current| self.functions.get_index_mut(current));
        let Some((name, evidence)) = current else { return };
        self.checked += 1;
        match self.program.function_at(address) {
            Some(function) if self.program.aliases(function).any(|alias| stem(alias) == *name) => {
                evidence.is_listed_at_start |= function.addresses.start == address
            }
            Some(_) => evidence.in_others += 1,
            None => evidence.in_none += 1,
        }
    }

    /// A call reached `address`, in the function of this name.
    pub fn called(&mut self, name: &[u8], address: u64) {
        let (program, name) = (self.program, stem(name));
        let Some(evidence) = self.functions.get_mut(name) else { return };
        evidence.is_called = true;
        evidence.is_called_at_start |= program.function_at(address).is_some_and(|function| {
            function.addresses.start == address
                && program.aliases(function).any(|alias| stem(alias) == name)
        });
    }

    /// A few misfits are allowed, since hand-written code may jump into the middle of other code.
    pub fn verdict(&self) -> Result<(), RecordingError> {
        let misfits: u64 = self.functions.values().map(Evidence::misfits).sum();
        let worst = self.functions.iter().max_by_key(|(_, evidence)| evidence.misfits());
        match worst {
            Some((name, _)) if misfits > self.checked / 100 => Err(RecordingError::moved(name)),
            _ => Ok(()),
        }
    }
}
