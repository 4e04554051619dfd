//! How the counters of a program were placed, which a profile of counters states at its start.

/// The flags of a profile of counters, as the bits of a raw profile's version field.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Instrumentation(u64);

const LOOP_ENTRIES: u64 = 1 << 55;
const IR: u64 = 1 << 56;
const CONTEXT_SENSITIVE: u64 = 1 << 57;
const ENTRY_FIRST: u64 = 1 << 58;

/// Each flag of the text format under which a record holds plain counts, and its bits.
const FLAGS: [(&str, u64); 6] = [
    (":csir", IR | CONTEXT_SENSITIVE),
    (":ir", IR),
    (":entry_first", ENTRY_FIRST),
    (":instrument_loop_entries", LOOP_ENTRIES),
    (":fe", 0),
    (":not_entry_first", 0),
];

/// The bits under which a raw profile holds something other than plain counts, and what that is.
const OTHER_CONTENTS: [(u64, &str); 5] = [
    (1 << 59, "counters whose records are in the debug information"),
    (1 << 60, "single-byte coverage"),
    (1 << 61, "function entry coverage"),
    (1 << 62, "a memory profile"),
    (1 << 63, "time stamps from -ftemporal-profile"),
];

impl Instrumentation {
    /// The error says what the profile holds instead of plain counts.
    pub fn of_raw_version(version: u64) -> Result<Self, &'static str> {
        match OTHER_CONTENTS.iter().find(|(bit, _)| version & bit != 0) {
            Some(&(_, what)) => Err(what),
            None => Ok(Self(version & (LOOP_ENTRIES | IR | CONTEXT_SENSITIVE | ENTRY_FIRST))),
        }
    }

    /// Adds a flag of the text format. `None` if it is not one for plain counts.
    pub fn with_flag(self, flag: &str) -> Option<Self> {
        let (_, bits) = FLAGS.iter().find(|known| flag.eq_ignore_ascii_case(known.0))?;
        Some(Self(self.0 | bits))
    }

    /// The flags that the text format needs.
    pub fn flags(self) -> impl Iterator<Item = &'static str> {
        let mut left = self.0;
        FLAGS.into_iter().filter_map(move |(flag, bits)| {
            let applies = bits != 0 && left & bits == bits;
            left &= !if applies { bits } else { 0 };
            applies.then_some(flag)
        })
    }

    /// The same for any two profiles whose counters mean the same.
    pub fn description(self) -> &'static str {
        match (self.0 & IR != 0, self.0 & ENTRY_FIRST != 0, self.0 & LOOP_ENTRIES != 0) {
            (false, ..) => "front-end counters",
            (true, false, false) => "IR counters",
            (true, true, false) => "IR counters that start with the entry",
            (true, false, true) => "IR counters on loop entries",
            (true, true, true) => "IR counters on loop entries that start with the entry",
        }
    }

    pub fn union(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}
