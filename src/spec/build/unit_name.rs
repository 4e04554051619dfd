//! Works out the unit name of a spec that has counters and gives none.
//!
//! It is the name of the `file` symbol if there is one. Otherwise it is a hash of the names of the
//! global functions and data: objects that are linked together cannot have those in common, and
//! they stay the same when code is edited. If there are no such names either, all names and code
//! are hashed.

use twox_hash::XxHash3_64;

use crate::spec::fault::Fault;
use crate::spec::model::scalars::Signature;
use crate::spec::model::{Item, Kind, Piece, Pieces};
use crate::spec::{hex, vocabulary};
use crate::write::{Binding, SymbolKind};

#[derive(Default)]
pub(super) struct UnitName {
    has_counters: bool,
    file: Option<String>,
    of_globals: Option<u64>,
    of_everything: u64,
}

impl UnitName {
    pub fn add(&mut self, item: &Item) -> Result<(), Fault> {
        // Profiles hold this name, so the way it is hashed must never change.
        let mix = |hash: &mut u64, bytes: &[u8]| {
            *hash = hash.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ XxHash3_64::oneshot(bytes);
        };
        self.has_counters |= item.counters.is_some();
        let is_file = |kind| matches!(vocabulary::symbol_type(kind), Ok(SymbolKind::File));
        if item.kind != Kind::Section && item.elf_type.as_ref().is_some_and(is_file) {
            self.file.get_or_insert_with(|| item.name.to_string());
        }
        if matches!(item.kind, Kind::Function | Kind::Data)
            && matches!(item.binding, None | Some(Binding::Global))
            && Signature::is_unset(&item.comdat)
        {
            mix(self.of_globals.get_or_insert(0), item.name.as_bytes());
        }
        mix(&mut self.of_everything, item.name.as_bytes());
        if self.of_globals.is_some() {
            return Ok(());
        }
        Pieces::each(&item.code, "code", |_, piece| {
            let mut bytes = Vec::new();
            match piece {
                Piece::Text(text) if hex::instruction(text).is_none() => {
                    hex::decode(text, &mut bytes)?
                }
                Piece::Text(name) => bytes.extend(name.bytes()),
                Piece::Table(table) => bytes.extend(table.keys().flat_map(str::bytes)),
                Piece::Bytes(_) => {}
            }
            mix(&mut self.of_everything, &bytes);
            Ok(())
        })
    }

    /// It is `None` if no item has counters.
    pub fn finish(self) -> Option<String> {
        let hash = self.of_globals.unwrap_or(self.of_everything);
        self.has_counters.then(|| self.file.unwrap_or_else(|| format!("unit-{hash:016x}")))
    }
}
