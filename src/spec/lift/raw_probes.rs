//! Spells a raw probe section as a list of probes, if that list gives the same bytes again.

use super::probe_spelling::{StackBudget, name_or_guid, spelled};
use crate::format::probe::decode::{self, Encoding, WireProbe};
use crate::format::probe::walk::{Anchor, Step, Walker};
use crate::format::probe::{Guid, Inlinee, Probe};
use crate::spec::build::probes::ProbeReader;
use crate::spec::model::scalars::Text;
use crate::spec::model::{self, List};
use crate::util::hash::Map;

pub(super) struct RawProbeSpeller<'a> {
    encoding: Encoding,
    names: Map<Guid, &'a str>,
    stacks: StackBudget,
    reader: ProbeReader,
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
        let names = symbols.chain(described.flatten().map(|descriptor| descriptor.name));
        let names = names.flat_map(str::from_utf8).map(|name| (Guid::of(name), name)).collect();
        Self { encoding, names, stacks: StackBudget::default(), reader: ProbeReader::default() }
    }

    pub fn spell(&mut self, bytes: &[u8]) -> Option<List<'a, model::Probe<'a>>> {
        let name = |guid| name_or_guid(self.names.get(&guid).copied(), guid);
        let mut walker = Walker::new(bytes, self.encoding);
        let (mut probes, mut stack) = (Vec::new(), Vec::new());
        while let Some(step) = walker.next().ok()? {
            let tree = walker.tree();
            match step {
                Step::Node { function, call_site, depth } => {
                    stack.truncate(depth.saturating_sub(1));
                    stack.extend((depth > 0).then_some(Inlinee { function, call_site }));
                }
                Step::Probe { probe, offset, .. } if tree.anchor == Anchor::Symbol => {
                    let WireProbe { index, kind, reserved, discriminator, .. } = probe;
                    let offset = offset.try_into().ok()?;
                    let probe = Probe { index, offset, kind, discriminator, reserved };
                    let probe = model::Probe {
                        symbol: Some(name(tree.symbol)),
                        ..spelled(&probe, tree.root, &stack, tree.symbol, name)
                    };
                    let frames = stack.iter().map(|frame| frame.function);
                    let names = frames.chain([tree.root, tree.symbol]).map(name);
                    self.stacks
                        .spend(names.map(|name: Text| StackBudget::cost(&name)).sum())
                        .ok()?;
                    probes.push(probe);
                }
                Step::Probe { .. } => return None,
                Step::End(_) => {}
            }
        }
        let (probes, mut again) = (Some(probes.into()), Vec::new());
        self.reader.encode(&probes, self.encoding.byte_order, &mut again).ok()?;
        probes.filter(|_| !bytes.is_empty() && again == bytes)
    }
}
