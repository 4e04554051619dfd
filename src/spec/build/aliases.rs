//! Adds the aliases, each after the symbol that it names, whatever their order in the spec.

use super::Builder;
use crate::spec::fault::Fault;
use crate::spec::model::Place;
use crate::util::hash::Map;
use crate::write::{Definition, SymbolId};

impl Builder<'_, '_> {
    pub(super) fn add_aliases(&mut self) -> Result<(), Fault> {
        // The aliases of each symbol that is not defined yet.
        let mut waiting: Map<SymbolId, Vec<(Place, SymbolId)>> = Map::default();
        for place in std::mem::take(&mut self.aliases) {
            self.items.again(place, &mut |_, item| {
                let own = self.own_symbol(item)?.0;
                let name = item.alias_of.as_deref().unwrap_or_default();
                let original = self.names.symbol(name, &mut self.object);
                let original = original.map_err(|fault| fault.under("alias-of"))?;
                waiting.entry(original).or_default().push((place, own));
                Ok(())
            })?;
        }

        let mut ready: Vec<_> =
            waiting.keys().copied().filter(|&symbol| self.object.is_defined(symbol)).collect();
        while let Some(original) = ready.pop() {
            for (place, own) in waiting.swap_remove(&original).unwrap_or_default() {
                self.add_alias(place, original)?;
                ready.push(own);
            }
        }

        // What is left leads to an undefined symbol, or round in a circle.
        let mut left: Vec<_> = waiting
            .iter()
            .flat_map(|(&original, aliases)| aliases.iter().map(move |it| (it.0, it.1, original)))
            .collect();
        left.sort_by_key(|alias| alias.0.position);
        let owns: crate::util::hash::Set<_> = left.iter().map(|alias| alias.1).collect();
        match (left.iter().find(|alias| !owns.contains(&alias.2)), left.first()) {
            (Some(&(place, _, undefined)), _) => self.add_alias(place, undefined),
            (None, Some(&(place, ..))) => {
                let fault = Fault::at("alias-of", "it leads to aliases that name one another");
                Err(place.blame("item", fault))
            }
            (None, None) => Ok(()),
        }
    }

    fn add_alias(&mut self, place: Place, original: SymbolId) -> Result<(), Fault> {
        let definition = Some(Definition::Alias(original));
        self.items.again(place, &mut |_, item| self.define_symbol(place, item, definition))
    }
}
