//! Finds where in the machine code each numbered block and call ends up.
//!
//! Cranelift reports the offset of a `sequence_point`, an instruction that emits nothing, together
//! with its debug tags. But the optimizer treats a sequence point as a fence, so leaving them in
//! throughout would make the code worse. The probe indices therefore travel in three stages:
//!
//! 1. During inlining, they are in debug tags: see `marks`.
//! 2. During optimization, they are in a table, [`Marks`], and our sequence points are gone. This
//!    works because the optimizer keeps the identity of blocks and calls.
//! 3. During lowering, new sequence points stand wherever we need an offset: see `placement`.

mod machine_code;
mod placement;

use super::control_flow::callee;
use super::error::backend;
use super::marks::{Frame, Marks, Site};
use super::object_module::ObjectModule;
use super::prelude::{self, *};
use super::profile_names::LocalNames;
use crate::format::probe::{Guid, Inlinee, LARGEST_PROFILE_INDEX, Probe, ProbeKind};
use crate::format::target::Architecture;
use crate::util::hash::Set;
use crate::write::{Function, Symbol, SymbolKind, Visibility};
use placement::Markers;

/// Where the probes of a compiled function are.
#[derive(Clone, Default)]
pub(super) struct ProbeSites {
    /// The offset, kind and inline stack of each probe.
    probes: Vec<(u32, ProbeKind, Vec<Frame>)>,
    /// The offsets at which code goes on after an x86-64 jump table.
    table_ends: Vec<u32>,
}

impl ObjectModule {
    /// Generates code for the function in `context`, which is optimized already, and finds its
    /// probes.
    pub(super) fn lower_with_probes(
        &self,
        context: &mut Context,
        control_plane: &mut ControlPlane,
        marks: &Marks,
    ) -> ModuleResult<ProbeSites> {
        let markers = Markers::insert(&mut context.func, marks);
        let compiled = context.compile(&*self.config.lowering_isa, control_plane);
        let compiled = compiled.map(drop).map_err(|error| error.inner);
        markers.remove(&mut context.func);
        compiled?;

        let (function, architecture) = (&context.func, self.config.target.architecture());
        let code = context.compiled_code().expect("it was just compiled");
        let placed = markers.place(function, code, architecture);
        let partly_placed = stacks_without_offset(function, marks, &placed);
        let mut sites = ProbeSites::default();
        for (offset, site) in placed {
            let kind = match site {
                Site::Block(_) => ProbeKind::Block,
                Site::Call(call) if callee(&function.dfg, call).is_some() => ProbeKind::DirectCall,
                Site::Call(_) => ProbeKind::IndirectCall,
            };
            // llvm-profdata would reject a whole profile for one larger index.
            let fits = |stack: &&[Frame]| stack.iter().all(|it| it.index <= LARGEST_PROFILE_INDEX);
            let stacks =
                marks.stacks_at(site).filter(fits).filter(|it| !partly_placed.contains(it));
            sites.probes.extend(stacks.map(|stack| (offset, kind, stack.to_vec())));
        }
        if architecture == Architecture::X86_64 {
            sites.table_ends = markers.jump_table_ends(function, code);
        }
        Ok(sites)
    }

    /// Keeps the probes of `output`, which is the function `id` and has `size` bytes, from being
    /// taken for those of another unit's function.
    ///
    /// Probes find their code by a symbol's name. Another unit may have a local function of the
    /// same name, or the definition that replaces a weak one. So the probes of such a function count
    /// from a further symbol, whose name is unique.
    pub(super) fn set_identity(
        &mut self,
        id: FuncId,
        size: usize,
        output: &mut Function,
    ) -> ModuleResult<()> {
        let item = FuncOrDataId::Func(id);
        let is_local = match self.items.linkage(item) {
            Linkage::Local if self.symbol_name(id) != self.source_name(id) => true,
            Linkage::Preemptible if self.items.get(item)?.group.is_none() => false,
            _ => return Ok(()),
        };
        let name = self.name_of(id, LocalNames::Both).into_owned();
        let anchor = self.object.symbol(&name).map_err(backend)?;
        let label = Symbol::new(anchor);
        if is_local {
            // The profile knows it by this name too. llvm-profgen then needs it to be a function's.
            output.source(anchor).label(0, label.kind(SymbolKind::Function).size(size as u64));
        } else {
            output.label(0, label.visibility(Visibility::Hidden));
        }
        output.count_probes_from(anchor);
        Ok(())
    }

    /// Gives `output`, which is the function `id`, its probes.
    pub(super) fn add_probes(
        &mut self,
        id: FuncId,
        sites: &ProbeSites,
        code: &[u8],
        output: &mut Function,
    ) -> ModuleResult<()> {
        for &(offset, kind, ref stack) in &sites.probes {
            let mut inlinees = Vec::new();
            for pair in stack.windows(2) {
                let function = self.describe(pair[1].function)?;
                inlinees.push(Inlinee { function, call_site: pair[0].index });
            }
            if let Some(&Frame { index, .. }) = stack.last() {
                output.inlined_probe(Probe::new(kind, index, offset), &inlinees);
            }
        }
        sites.table_ends.iter().try_for_each(|&offset| self.resynchronize(id, offset, code, output))
    }

    /// Adds a label at `offset`, where the code goes on after a jump table.
    ///
    /// Cranelift puts jump tables among the code. llvm-profgen disassembles straight through them,
    /// so on x86 it loses the instruction boundaries and overlooks the probes that follow. But it
    /// starts afresh at each symbol. The label is hidden so that `perf` does not take it for a
    /// function.
    ///
    /// llvm-symbolizer would name all that follows after the label, whatever the debug info says.
    /// So with debug info, the label covers just the table's last two bytes. In a function under
    /// 64 KiB they are `00 00` or `ff ff`, and the disassembler takes either in one step.
    fn resynchronize(
        &mut self,
        id: FuncId,
        offset: u32,
        code: &[u8],
        output: &mut Function,
    ) -> ModuleResult<()> {
        let name = format!("{}.after_table.{offset}", self.symbol_name(id));
        let label = self.object.distinct_symbol(&name).map_err(backend)?;
        let label = Symbol::new(label).visibility(Visibility::Hidden);
        match code.get(..offset as usize) {
            Some([.., 0, 0] | [.., 0xff, 0xff]) if self.locations.is_some() => {
                output.label((offset - 2).into(), label.size(2))
            }
            _ => output.label(offset.into(), label),
        };
        Ok(())
    }

    /// Makes sure that an inlined function has a descriptor, and returns its GUID.
    fn describe(&mut self, id: FuncId) -> ModuleResult<Guid> {
        if let Some(guid) = self.sources.get(id).and_then(|source| source.guid) {
            return Ok(guid);
        }
        let name = self.source_name(id).into_owned();
        let source = self.sources.get_mut(id).expect("only numbered functions leave marks");
        self.object.add_descriptor(&name, source.hash).map_err(backend)?;
        Ok(*source.guid.insert(Guid::of(name)))
    }
}

/// The stacks of the blocks that got no offset. If such a block has a copy that did get one, a
/// probe there would give part of the block's count as the whole, which is worse than no count.
fn stacks_without_offset<'a>(
    function: &ir::Function,
    marks: &'a Marks,
    placed: &[(u32, Site)],
) -> Set<&'a [Frame]> {
    let mut has_offset = EntitySet::new();
    for &(_, site) in placed {
        if let Site::Block(block) = site {
            has_offset.insert(block);
        }
    }
    let others = function.layout.blocks().filter(|&block| !has_offset.contains(block));
    others.flat_map(|block| marks.stacks_at(Site::Block(block))).collect()
}
