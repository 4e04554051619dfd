//! Checks a function's probes, and encodes them into the store.

use super::{Builder, Function};
use crate::format::probe::Guid;
use crate::format::probe::encode::{ProbeList, TreeEncoder};
use crate::format::target::Target;
use crate::format::{ByteOrder, names};
use crate::util::limits;
use crate::write::error::Cause;
use crate::write::index::SymbolIndex;
use crate::write::sections::{Descriptor, SectionManager};
use crate::write::xcoff::support;

/// Stands in for a function's GUID until its name is hashed.
const BLANK: Guid = Guid(0);

/// A function's probes, encoded with a blank for its GUID.
#[derive(Clone, Debug, Default)]
pub(super) struct Prepared {
    /// How many probes the function had, and the byte order. Probes can only be added, so the bytes
    /// are right for as long as these two are.
    made_for: Option<(usize, ByteOrder)>,
    bytes: Vec<u8>,
    encoder: TreeEncoder,
}

impl Prepared {
    #[inline]
    pub fn forget(&mut self) {
        self.made_for = None;
    }

    #[inline]
    fn is_for(&self, probes: &ProbeList, byte_order: ByteOrder) -> bool {
        self.made_for == Some((probes.len(), byte_order))
    }
}

impl Function {
    /// Encodes the probes now, so that [`Object::add_function`](crate::Object::add_function) has less to do. This is for a code
    /// generator whose workers make functions faster than one thread can add them.
    ///
    /// The object's bytes are the same either way. If the function then gets more probes, or is
    /// added to an object of another byte order, it is simply encoded again.
    ///
    /// ```
    /// use probelf::{CfgHash, Function, Object, ProbeSite, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let (symbol, target) = (object.symbol("foo")?, object.target());
    /// let worker = std::thread::spawn(move || {
    ///     let mut function = Function::new(symbol);
    ///     function.cfg_hash(CfgHash(7)).code(&[0xc3]).probe(ProbeSite::block(1).at(0));
    ///     function.prepare(target);
    ///     function
    /// });
    /// object.add_function(&worker.join().unwrap())?;
    /// # Ok::<(), probelf::Error>(())
    /// ```
    pub fn prepare(&mut self, target: Target) -> &mut Self {
        if self.probes.is_own_tree() {
            let Prepared { made_for, bytes, encoder } =
                &mut **self.prepared.get_or_insert_default();
            bytes.clear();
            encoder.encode(&self.probes, BLANK, BLANK, target.byte_order(), bytes);
            *made_for = Some((self.probes.len(), target.byte_order()));
        }
        self
    }
}

/// What [`Builder::commit_probes`] must do once the function is in the object.
#[derive(Default)]
pub(super) struct StagedProbes {
    /// The descriptor that the function's CFG hash implies.
    descriptor: Option<Descriptor>,
    /// The source function's GUID, if it has been computed.
    guid: Option<Guid>,
    /// Where the store has a blank for that GUID.
    blank: Option<usize>,
    /// Whether the linker may move the probes.
    pub is_relaxed: bool,
}

impl Builder {
    #[inline(always)]
    pub(super) fn stage_probes(
        &mut self,
        symbol: SymbolIndex,
        function: &Function,
    ) -> Result<StagedProbes, Cause> {
        let Function { probes, contents, cfg_hash, .. } = function;
        let source = function.source.map_or(Ok(symbol), |source| self.symbols.resolve(source))?;
        let symbol = function.anchor.map_or(Ok(symbol), |anchor| self.symbols.resolve(anchor))?;
        if self.target.is_xcoff() {
            // A CFG hash is then only for the record of the function's counters.
            return match probes.is_empty() {
                true => Ok(StagedProbes::default()),
                false => support::refuse("pseudo probes; use counters"),
            };
        }
        check_probes(function)?;
        let descriptor = cfg_hash.map(|hash| Descriptor {
            hash,
            name: self.symbols.interned(source),
            placement: self.options.descriptor_placement,
            explicit: false,
        });
        let staged = StagedProbes { descriptor, ..StagedProbes::default() };
        let is_new = descriptor.is_some_and(|it| self.symbols[it.name].descriptor.is_none());
        if let Some(descriptor) = descriptor.as_ref().filter(|_| !is_new) {
            self.sections.descriptors.check(descriptor, &self.symbols)?;
        }
        if probes.is_empty() {
            return Ok(staged);
        }

        // The usual function needs its GUID only at the start of its probes, so that can wait.
        if is_new && source == symbol && probes.is_own_tree() && !self.may_relax(contents) {
            let (out, byte_order) = (&mut self.sections.store.probes, self.target.byte_order());
            let blank = Some(out.len());
            match function.prepared.as_deref().filter(|it| it.is_for(probes, byte_order)) {
                Some(prepared) => out.extend_from_slice(&prepared.bytes),
                None => self.encoder.encode(probes, BLANK, BLANK, byte_order, out),
            }
            return Ok(StagedProbes { blank, ..staged });
        }
        let (guid, is_relaxed) = self.stage_hashed_probes([symbol, source], function)?;
        Ok(StagedProbes { guid: Some(guid), is_relaxed, ..staged })
    }

    /// Encodes probes that need their GUIDs at once. Returns that of `source`, and whether the
    /// linker may move the probes.
    #[inline(never)]
    fn stage_hashed_probes(
        &mut self,
        [symbol, source]: [SymbolIndex; 2],
        Function { probes, contents, .. }: &Function,
    ) -> Result<(Guid, bool), Cause> {
        let descriptors = &self.sections.descriptors;
        let guid = descriptors.guid(source, &self.symbols);
        // `api@@V1` counts as `api`, as in LLVM, because some linkers drop the version from the
        // name.
        let is_source = source == symbol
            || names::without_version(self.symbols.name(symbol)) == Some(self.symbols.name(source));
        let symbol_guid = if is_source { guid } else { descriptors.guid(symbol, &self.symbols) };
        let is_relaxed = self.may_relax(contents)
            && self.stage_relaxed_probes(contents, probes, [symbol_guid, guid])?;
        if !is_relaxed {
            let out = &mut self.sections.store.probes;
            self.encoder.encode(probes, symbol_guid, guid, self.target.byte_order(), out);
        }
        Ok((guid, is_relaxed))
    }

    #[inline(always)]
    pub(super) fn commit_probes(
        &mut self,
        symbol: SymbolIndex,
        function: &Function,
        staged: &StagedProbes,
    ) {
        if !self.stage.probe_distances.is_empty() {
            self.sections.commit_probe_distances(&mut self.stage.probe_distances, &self.symbols);
        }
        let (sections_before, byte_order) = (self.sections.len(), self.target.byte_order());
        let SectionManager { descriptors, store, .. } = &mut self.sections;
        if let Some(descriptor) = staged.descriptor {
            descriptors.add(descriptor, sections_before, &mut self.symbols);
            if let Some(start) = staged.blank {
                descriptors.add_blank(start);
            }
            descriptors.hash_full_batch(&self.symbols, byte_order, &mut store.probes);
        }

        // The descriptors of inlined functions may be added later, so for the moment we only note
        // which are needed. `layout` checks that they all arrived.
        if !self.options.require_descriptors || function.probes.is_empty() {
            return;
        }
        if staged.blank.is_some() {
            let prepared =
                function.prepared.as_deref().filter(|it| it.is_for(&function.probes, byte_order));
            let inlined = &prepared.map_or(&self.encoder, |it| &it.encoder).functions()[1..];
            inlined.iter().for_each(|&guid| descriptors.want(guid, symbol));
        } else {
            let described = staged.descriptor.and(staged.guid);
            let others = self.encoder.functions().iter().filter(|&&guid| Some(guid) != described);
            others.for_each(|&guid| descriptors.want(guid, symbol));
        }
    }
}

#[inline(always)]
fn check_probes(function: &Function) -> Result<(), Cause> {
    // If the symbol is smaller than the code, the rest is padding, where no probe may be.
    let code_size = function.contents.size();
    let size = function.placement.symbol.size.filter(|&size| size > 0);
    let size = size.map_or(code_size, |size| size.min(code_size));
    if let Some((position, offset)) = function.probes.first_beyond(size) {
        Err(Cause::ProbeOutsideCode { position, offset, size })
    } else if let Some(position) = function.probes.first_deeper_than(limits::INLINE_DEPTH) {
        Err(Cause::InlinedTooDeep { position })
    } else {
        Ok(())
    }
}
