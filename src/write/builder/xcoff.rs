//! The checks that an item must pass only if the object is XCOFF.

use super::bounds::fits_32_bits;
use super::request::Request;
use super::{Builder, Reference};
use crate::format::target::Effect;
use crate::write::error::Cause;
use crate::write::sections::Destination;
use crate::write::symbols::{Symbol, SymbolKind};
use crate::write::xcoff::support;

impl Builder {
    #[cold]
    pub(super) fn check_xcoff_request(
        &self,
        destination: &Destination,
        request: &Request,
    ) -> Result<(), Cause> {
        let contents = request.contents;
        support::check_section(destination, request.retain, &self.symbols)?;
        for &(offset, label) in &contents.labels {
            // The binder finds a label's csect by its address.
            if offset > contents.size() {
                return support::refuse("a label past the end of its section");
            }
            self.check_xcoff_symbol(label)?;
        }
        let mut fields = Vec::new();
        for (position, relocation) in contents.relocations.iter().enumerate() {
            let (offset, has_symbol) = (relocation.offset, relocation.to != Reference::None);
            let blame = |(field, why)| Cause::BadXcoffRelocation { position, offset, field, why };
            support::check_relocation(self.target, relocation.kind, offset, has_symbol)
                .map_err(blame)?;
            if relocation.is_unchecked {
                return Err(blame(("unchecked", "must be checked, since XCOFF stores its value")));
            } else if !self.target.is_64() && !fits_32_bits(relocation.addend) {
                return Err(blame(("addend", "has an addend that does not fit in 32 bits")));
            }
            let kind = self.target.xcoff_relocation(relocation.kind);
            if kind.is_some_and(|kind| kind.effect == Effect::Branch) && relocation.addend % 4 != 0
            {
                return Err(blame((
                    "addend",
                    "is a branch, so its addend must be a multiple of 4",
                )));
            }
            let kind = kind.filter(|kind| kind.effect != Effect::KeepAlive);
            fields.extend(kind.map(|kind| (offset, position, kind)));
        }

        // Each field holds its own addend, so only the terms of one sum can share bytes.
        fields.sort_unstable_by_key(|field| (field.0, field.1));
        for pair in fields.windows(2) {
            let [(start, _, first), (offset, position, second)] = [pair[0], pair[1]];
            let is_sum = (start, first.size) == (offset, second.size)
                && [first, second]
                    .iter()
                    .all(|it| matches!(it.effect, Effect::Add | Effect::Subtract));
            if ((offset - start) as usize) < first.size && !is_sum {
                let (field, why) = ("offset", "overlaps another");
                return Err(Cause::BadXcoffRelocation { position, offset, field, why });
            }
        }
        Ok(())
    }

    /// Checks the attributes of a symbol that is defined in a section.
    #[cold]
    pub(super) fn check_xcoff_symbol(&self, symbol: Symbol) -> Result<(), Cause> {
        let kind = symbol.kind.unwrap_or(SymbolKind::NoType);
        support::check_symbol(kind, symbol.other, false)
    }
}
