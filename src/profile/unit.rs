//! What one count of a sample profile stands for.

use std::fmt;
use std::num::NonZeroU64;

/// What one count of a sample profile stands for. Counts in different units are never added: a
/// single timer sample would outweigh hundreds of exact calls.
///
/// It displays as a plural, such as `exact counts`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Unit {
    /// Each time that the code ran, as callgrind counts.
    Exact,
    /// Each time that the code was seen to run, between two branches of a branch stack.
    BranchStacks,
    /// An estimate from samples of `cpu-clock` or `task-clock`, or of an event that is not named.
    Timer,
    /// An estimate from samples of the event that perf calls by this name, such as `cycles`.
    Event(String),
}

impl Unit {
    /// The period of a profile that states none: perf's timer takes 4,000 samples a second unless
    /// it is told otherwise.
    pub(super) fn usual_period(&self) -> Option<NonZeroU64> {
        NonZeroU64::new(250_000).filter(|_| *self == Self::Timer)
    }

    /// The unit that displays as `text`.
    pub(super) fn parse(text: &str) -> Option<Self> {
        let is_word = |name: &&str| name.bytes().all(|byte| byte.is_ascii_graphic());
        let event = text.strip_prefix("samples of ").filter(is_word);
        let units = [Self::Exact, Self::BranchStacks, Self::Timer].into_iter();
        units.chain(event.map(|name| Self::Event(name.into()))).find(|it| it.to_string() == text)
    }
}

impl fmt::Display for Unit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Exact => f.write_str("exact counts"),
            Self::BranchStacks => f.write_str("counts from branch stacks"),
            Self::Timer => f.write_str("timer samples"),
            Self::Event(name) => write!(f, "samples of {name}"),
        }
    }
}
