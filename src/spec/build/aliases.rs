//! Adds the aliases, each after the symbol that it names, whatever their order in the spec.

use super::Builder;
use crate::spec::fault::Fault;
use crate::util::hash::{Map, Set};
use crate::write::{Definition, SymbolId};

impl Builder<'_, '_> {
    pub(super) fn add_aliases(&mut self) -> Result<(), Fault> {
        // The aliases of each symbol that is not defined yet.
        let mut waiting: Map<SymbolId, Vec<(usize, SymbolId)>> = Map::default();
        for position in std::mem::take(&mut self.aliases) {
            self.items.again(position, &mut |_, item| {
                let own = self.own_symbol(item)?.0;
                let name = item.alias_of.as_deref().unwrap_or_default();
                let original = self.names.symbol(name, &mut self.object);
                let original = original.map_err(|fault| fault.under("alias-of"))?;
                waiting.entry(original).or_default().push((position, own));
                Ok(())
            })?;
        }

        let mut ready: Vec<_> =
            waiting.keys().copied().filter(|&symbol| self.object.is_defined(symbol)).collect();
        while let Some(original) = ready.pop() {
            for (position, own) in waiting.swap_remove(&original).unwrap_or_default() {
                self.add_alias(position, original)?;
                ready.push(own);
            }
        }

        // What is left leads to an undefined symbol, or round in a circle.
        let mut left: Vec<_> = waiting
            .iter()
            .flat_map(|(&original, aliases)| aliases.iter().map(move |it| (it.0, it.1, original)))
            .collect();
        left.sort_by_key(|alias| alias.0);
        let owns: Set<_> = left.iter().map(|alias| alias.1).collect();
        match (left.iter().find(|alias| !owns.contains(&alias.2)), left.first()) {
            (Some(&(position, _, undefined)), _) => self.add_alias(position, undefined),
            (None, Some(&(position, ..))) => {
                let fault = Fault::at("alias-of", "it leads to aliases that name one another");
                Err(fault.in_item(position))
            }
            (None, None) => Ok(()),
        }
    }

    fn add_alias(&mut self, position: usize, original: SymbolId) -> Result<(), Fault> {
        let definition = Some(Definition::Alias(original));
        self.items.again(position, &mut |_, item| self.define_symbol(position, item, definition))
    }
}
