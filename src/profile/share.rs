//! Percentages that are not rounded to nothing or to everything.

use std::fmt;

/// A part of a total count. It displays as a percentage, which is `0.0%` only for nothing and
/// `100.0%` only for all.
///
/// ```
/// use probelf::profile::Share;
///
/// let shown = [0, 4, 2500, 9996, 10_000].map(|part| Share::new(part, 10_000).to_string());
/// assert_eq!(shown, ["0.0%", "<0.1%", "25.0%", ">99.9%", "100.0%"]);
/// ```
#[derive(Clone, Copy, Debug)]
pub struct Share {
    part: u128,
    total: u128,
}

impl Share {
    /// The numbers are wide enough for sums of counts.
    pub fn new(part: u128, total: u128) -> Self {
        Self { part, total }
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rounded = format!("{:.1}%", 100.0 * self.part as f64 / self.total.max(1) as f64);
        f.pad(match &*rounded {
            "0.0%" if self.part > 0 => "<0.1%",
            "100.0%" if self.part < self.total => ">99.9%",
            rounded => rounded,
        })
    }
}
