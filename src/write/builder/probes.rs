//! Checks a function's probes, and encodes them into the store.

use super::{Builder, Function};
use crate::format::probe::Guid;
use crate::format::probe::encode::{Context, ProbeList, RelaxedCode, TreeEncoder};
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
            encoder.encode(&self.probes, &Context::plain(BLANK, target.byte_order()), bytes);
            *made_for = Some((self.probes.len(), target.byte_order()));
        }
        self
    }
}

/// What [`Builder::commit_probes`] must do once the function is in the object.
#[derive(Default)]
pub(super) struct StagedProbes<'f> {
    /// The descriptor that the function's CFG hash implies.
    descriptor: Option<Descriptor>,
    /// The source function's GUID, if it has been computed.
    guid: Option<Guid>,
    /// Where the store has a blank for that GUID.
    blank: Option<usize>,
    /// The encoder of `Function::prepare`, if its bytes were used.
    prepared: Option<&'f TreeEncoder>,
    /// Whether the linker may move the probes.
    pub is_relaxed: bool,
}

impl Builder {
    #[inline]
    pub(super) fn stage_probes<'f>(
        &mut self,
        symbol: SymbolIndex,
        function: &'f Function,
    ) -> Result<StagedProbes<'f>, Cause> {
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
        let is_new = descriptor.is_some_and(|it| self.symbols[it.name].descriptor.is_none());
        if let Some(descriptor) = descriptor.as_ref().filter(|_| !is_new) {
            self.sections.descriptors.check(descriptor, &self.symbols)?;
        }
        if probes.is_empty() {
            return Ok(StagedProbes { descriptor, ..StagedProbes::default() });
        }

        // The usual function needs its GUID only at the start of its probes, so that can wait.
        let can_wait = is_new && source == symbol && probes.is_own_tree();
        let [symbol, source] = if can_wait { [BLANK; 2] } else { self.guids_of(symbol, source) };
        let pair = if self.may_relax(contents) { self.find_sites(contents, probes)? } else { None };
        let shrinkage = &self.relaxation_scratch.shrinkage;
        let relaxed = pair.map(|pair| RelaxedCode { shrinkage, pair });

        let (out, byte_order) = (&mut self.sections.store.probes, self.target.byte_order());
        let (blank, guid) = if can_wait { (Some(out.len()), None) } else { (None, Some(source)) };
        let prepared = function.prepared.as_deref();
        let prepared =
            prepared.filter(|it| can_wait && pair.is_none() && it.is_for(probes, byte_order));
        if let Some(prepared) = prepared {
            out.extend_from_slice(&prepared.bytes);
        } else {
            let context = Context { symbol, source, byte_order, relaxed: relaxed.as_ref() };
            self.encoder.encode(probes, &context, out);
        }
        let prepared = prepared.map(|it| &it.encoder);
        Ok(StagedProbes { descriptor, guid, blank, prepared, is_relaxed: pair.is_some() })
    }

    /// The GUIDs of a function's symbol and of its source function.
    fn guids_of(&self, symbol: SymbolIndex, source: SymbolIndex) -> [Guid; 2] {
        let descriptors = &self.sections.descriptors;
        let guid = descriptors.guid(source, &self.symbols);
        // `api@@V1` counts as `api`, as in LLVM, because some linkers drop the version from the
        // name.
        let is_source = source == symbol
            || names::without_version(self.symbols.name(symbol)) == Some(self.symbols.name(source));
        [if is_source { guid } else { descriptors.guid(symbol, &self.symbols) }, guid]
    }

    #[inline]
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
        // which are needed. Writing checks that they all arrived.
        if !self.options.require_descriptors || function.probes.is_empty() {
            return;
        }
        let functions = staged.prepared.unwrap_or(&self.encoder).functions();
        let described = staged.descriptor.and(staged.guid);
        for &guid in &functions[usize::from(staged.blank.is_some())..] {
            if Some(guid) != described {
                descriptors.want(guid, symbol);
            }
        }
    }
}

#[inline]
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
