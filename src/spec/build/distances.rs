//! The integer pieces, and the sizes of those that hold a distance in LEB128.
//!
//! Such a field is as short as it can be, but its value may depend on later items, and on its own
//! size. So, as in an assembler, each starts with one byte. If some turn out to need more, the object
//! is built again with those, until all fit.

use super::Builder;
use super::assembly::Assembly;
use super::site::Site;
use crate::format::integer::IntegerKind;
use crate::spec::fault::Fault;
use crate::spec::model::scalars::Integer;
use crate::util::limits;
use crate::write::Object;

/// The distances that one attempt at an object has met.
#[derive(Default)]
pub(super) struct Distances {
    /// Where each is in the spec, its kind, and the size that it was given.
    met: Vec<(Site, IntegerKind, u8)>,
    /// The sizes for this attempt, as far as earlier ones have shown them.
    sizes: Vec<u8>,
    /// Whether the others get all the room that they could need, and not one byte.
    is_generous: bool,
}

impl Distances {
    /// Makes attempts until one has room for every distance. `attempt` adds the items.
    pub fn settle<'b, 's>(
        mut attempt: impl FnMut(&mut Self) -> Result<Builder<'b, 's>, Fault>,
    ) -> Result<Builder<'b, 's>, Fault> {
        let mut distances = Self::default();
        for round in 0..limits::LAYOUT_ROUNDS {
            let mut builder = match attempt(&mut distances) {
                // A listed offset may be outside its item only because the fields are still too short.
                Err(fault) if round == 0 && distances.has_leb128() => {
                    distances = Self { is_generous: true, ..Self::default() };
                    attempt(&mut distances).or(Err(fault))?
                }
                other => other?,
            };
            let Some(sizes) = distances.next_sizes(&builder.object) else {
                builder.distances = distances;
                return Ok(builder);
            };
            if round + 1 == limits::LAYOUT_ROUNDS {
                let grown = distances.met.iter().zip(&sizes).position(|(met, size)| met.2 != *size);
                let rounds = limits::LAYOUT_ROUNDS;
                let why = format!("its size still changes after the limit of {rounds} rounds");
                return Err(distances.blame(grown.unwrap_or(0), why));
            }
            distances = Self { sizes, ..Self::default() };
        }
        unreachable!("the last round returns")
    }

    /// Takes the sizes, for an attempt that has met no distance yet.
    pub fn restarted(&mut self) -> Self {
        Self { met: Vec::new(), ..std::mem::take(self) }
    }

    fn has_leb128(&self) -> bool {
        self.met.iter().any(|it| it.1.fixed_size().is_none())
    }

    /// `None` if those of this attempt will do. Sizes never shrink, or they might never settle.
    fn next_sizes(&self, object: &Object) -> Option<Vec<u8>> {
        if !self.has_leb128() {
            return None;
        }
        let next = |(&(_, _, given), needed): (&(Site, IntegerKind, u8), Option<u8>)| {
            needed.unwrap_or(1).max(if self.is_generous { 1 } else { given })
        };
        let sizes = Vec::from_iter(self.met.iter().zip(object.distance_sizes()).map(next));
        let is_changed = |(met, size): (&(Site, IntegerKind, u8), &u8)| met.2 != *size;
        (self.is_generous || self.met.iter().zip(&sizes).any(is_changed)).then_some(sizes)
    }

    /// A fault at the piece that has the distance with this position in the object.
    pub fn blame(&self, position: usize, message: impl ToString) -> Fault {
        match self.met.get(position) {
            Some(&(site, kind, _)) => site.blame(Fault::at(kind.name(), message)),
            None => Fault::new(message),
        }
    }

    fn next_size(&mut self, site: Site, kind: IntegerKind) -> u8 {
        let first_guess = if self.is_generous { IntegerKind::LONGEST } else { 1 };
        let size = kind.fixed_size().or(self.sizes.get(self.met.len()).copied());
        self.met.push((site, kind, size.unwrap_or(first_guess)));
        size.unwrap_or(first_guess)
    }
}

impl<'s> Builder<'_, 's> {
    pub(super) fn add_integer(
        &mut self,
        assembly: &mut Assembly<'_, 's>,
        (kind, integer): (IntegerKind, &Integer),
        addend: i64,
        site: Site,
    ) -> Result<(), Fault> {
        match integer {
            Integer::Value(value) => {
                let value = value + i128::from(addend);
                assembly.assemble(&mut self.object, |it| it.integer(kind, value).map(drop))
            }
            Integer::Distance { from, to } => {
                let ends = [self.symbol_not_section(from)?, self.symbol_not_section(to)?];
                let size = self.distances.next_size(site, kind);
                assembly.assemble(&mut self.object, |it| {
                    it.sized_distance(kind, size, ends, addend);
                    Ok(())
                })
            }
        }
    }
}
