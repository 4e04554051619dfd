//! Tells whether a file is too orderly to have been linked with `--shuffle-sections`.
//!
//! A shuffle leaves no mark, and can leave a few sections in order by chance. But it shuffles the
//! inputs' code and the descriptors too, each independently of the records. So the more of those
//! are in order, the less of a chance there is that a shuffle made the file. Nine inputs whose code
//! is in link order, for example, are one outcome among 362,880.

use super::layout::Layout;
use super::matcher::Matcher;
use crate::read::probes::Descriptor;

/// How the code runs, compared with link order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Direction {
    Forward,
    /// After `--reverse-sections`.
    Backward,
}

/// How orderly a file is.
#[derive(Clone, Copy)]
pub(super) struct Orderliness {
    pub direction: Direction,
    /// Whether nothing at all is out of order.
    pub is_perfect: bool,
    /// The logarithm of the number of shuffles that it takes to get one that is so orderly.
    rarity: f64,
}

impl Orderliness {
    /// Whether a shuffle is ruled out for namesakes that have escorts. To exchange their records,
    /// it would also have to put each among the other's escorts, and all code back in its place.
    pub fn suffices_with_escorts(self) -> bool {
        self.rarity >= 140_f64.ln()
    }

    pub fn suffices_alone(self) -> bool {
        self.rarity >= 100_000_f64.ln()
    }

    pub fn of(matcher: &Matcher, layout: &Layout, descriptors: &[Descriptor]) -> Orderliness {
        // One address for each input, in link order. The C runtime's symbols have no size, which
        // parts them from the others even without file symbols.
        let mut symbols: Vec<_> = matcher.code.candidates.iter().collect();
        symbols.retain(|it| matcher.link.lists_with_its_input(it) && !layout.is_moved(it));
        symbols.sort_unstable_by_key(|it| it.symbol);
        symbols.dedup_by_key(|it| (it.input, it.size == 0 && it.input.is_none()));
        let inputs: Vec<_> = symbols.iter().map(|it| it.address).collect();
        let falls = descents(&inputs);
        let rises = inputs.len().saturating_sub(falls + 1);
        let is_reversed = falls > rises && matcher.link.can_shuffle();
        let direction = if is_reversed { Direction::Backward } else { Direction::Forward };

        // Where each sure record's descriptor is in the file, in the order of their code.
        let position = |guid| {
            let found = descriptors.get(descriptors.partition_point(|it| it.guid < guid))?;
            (found.guid == guid).then_some(found.name.as_ptr())
        };
        let sure = layout
            .functions
            .iter()
            .filter(|it| it.sure_record.is_some() && !layout.is_moved(&it.symbol));
        let described: Vec<_> = sure.filter_map(|it| position(it.symbol.guid)).collect();
        let rarity =
            rarity(inputs.len(), falls.min(rises)) + rarity(described.len(), descents(&described));
        Self { direction, is_perfect: falls + descents(&described) == 0, rarity }
    }
}

fn descents<T: Ord>(items: &[T]) -> usize {
    items.array_windows().filter(|[a, b]| a > b).count()
}

/// Of the `count!` orders of some items, at most `(descents + 1) ^ count` have so few descents.
/// This is the logarithm of the ratio.
fn rarity(count: usize, descents: usize) -> f64 {
    (1..=count).map(|item| (item as f64 / (descents + 1) as f64).ln()).sum()
}
