//! The key `unwind`, and what it implies for the data item that is a function's exception table.

use super::Builder;
use crate::spec::fault::Fault;
use crate::spec::hex;
use crate::spec::model::scalars::Text;
use crate::spec::model::{Item, Unwinding};
use crate::write::sections::SectionChoice;
use crate::write::{Data, Unwind};

impl<'s> Builder<'_, 's> {
    /// The entry that a function with `size` bytes of code asks for.
    pub(super) fn unwind(&mut self, item: &Item, size: u64) -> Result<Option<Unwind>, Fault> {
        let mut unwind = Unwind::default();
        unwind.size = Some(size as u32);
        let keys = match &item.unwind {
            None | Some(Unwinding::Plain(false)) => return Ok(None),
            Some(Unwinding::Plain(true)) => return Ok(Some(unwind)),
            Some(Unwinding::Table(keys)) => keys,
        };
        let mut symbol = |key, name: &Option<Text>| {
            let symbol = name.as_deref().map(|name| self.symbol_not_section(name));
            symbol.transpose().map_err(|fault| fault.under(key))
        };
        if let Some(personality) = symbol("personality", &keys.personality)? {
            unwind = unwind.personality(personality);
        }
        if let Some(table) = symbol("lsda", &keys.lsda)? {
            unwind = unwind.table(table);
        }
        let mut rules = Vec::new();
        let text = keys.rules.as_deref().unwrap_or_default();
        hex::decode(text, &mut rules).map_err(|fault| fault.under("rules"))?;
        Ok(Some(unwind.rules(&rules)))
    }

    /// If `item` holds the `lsda` of some functions, gives it a section named after the first, and the
    /// group that they are all in, unless it has the keys for those.
    pub(super) fn place_as_table(&mut self, item: &Item, data: &mut Data) -> Result<(), Fault> {
        let users = self.names.users_of_table(item)?;
        let Some(first) = users.first() else { return Ok(()) };
        if item.section.is_none() {
            data.choose_section(SectionChoice::ExceptionTable, &first.name);
        }
        let is_in_item =
            item.section.as_deref().is_some_and(|it| self.names.section_item(it).is_some());
        if item.comdat.is_none() && item.group.is_none() && !is_in_item {
            let mut groups = Vec::new();
            for user in users {
                // A mistake in the function is reported when its turn comes.
                let function = self.names.defined(&user.name, user.id.as_deref(), &mut self.object);
                groups.push(self.group(user, function.ok()).unwrap_or_default());
            }
            data.contents_mut().group =
                groups[0].filter(|_| groups.iter().all(|it| *it == groups[0]));
        }
        Ok(())
    }
}
