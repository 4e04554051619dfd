//! Spells a raw probe section as a list of probes, if that list gives the same bytes again.

use std::iter;

use super::trees::{FunctionNames, StackBudget, Tree};
use crate::format::probe::decode::{self, Encoding};
use crate::spec::build::probes::ProbeReader;
use crate::spec::model::{List, Probe};

pub(super) struct RawProbeSpeller<'a> {
    encoding: Encoding,
    names: FunctionNames<'a>,
    stacks: StackBudget,
}

impl<'a> RawProbeSpeller<'a> {
    /// Functions get their names from the symbols' and from the contents of descriptor sections.
    pub fn new(
        encoding: Encoding,
        symbols: impl Iterator<Item = &'a [u8]>,
        descriptors: impl Iterator<Item = &'a [u8]>,
    ) -> Self {
        let described =
            descriptors.flat_map(|bytes| decode::descriptors(bytes, encoding.byte_order));
        let mut names = FunctionNames::default();
        for name in symbols.chain(described.flatten().map(|descriptor| descriptor.name)) {
            names.add(name);
        }
        Self { encoding, names, stacks: StackBudget::default() }
    }

    pub fn spell(&mut self, bytes: &[u8]) -> Option<List<'a, Probe<'a>>> {
        let mut probes = Vec::new();
        for tree in Tree::all("", bytes, self.encoding).ok()? {
            for function in tree.frames().chain(iter::repeat_n(tree.symbol, tree.probe_count())) {
                self.stacks.spend(&self.names.get(function)).ok()?;
            }
            let with_symbol = |probe| Probe { symbol: Some(self.names.get(tree.symbol)), ..probe };
            probes.extend(tree.spell(tree.symbol, &self.names).map(with_symbol));
        }
        let (probes, mut again) = (Some(probes.into()), Vec::new());
        ProbeReader::default().encode(&probes, self.encoding.byte_order, &mut again).ok()?;
        probes.filter(|_| !bytes.is_empty() && again == bytes)
    }
}
