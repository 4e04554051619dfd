//! Limits the text that a spec gives once, and that is repeated for each of many things.

use crate::spec::fault::Fault;
use crate::util::limits;
use crate::write::Cause;

/// The bytes repeated so far, in all the objects of a spec.
#[derive(Clone, Copy, Default)]
pub(crate) struct Repeats(u64);

impl Repeats {
    pub fn spend(&mut self, bytes: usize) -> Result<(), Fault> {
        self.0 += bytes as u64;
        if self.0 > limits::REPEATED {
            let unit = "bytes of repeated unit names and inherited keys";
            return Err(Fault::new(Cause::LimitExceeded { limit: limits::REPEATED, unit }));
        }
        Ok(())
    }
}
