//! Functions, with their probes and attached sections.

use super::contents::{
    Contents, Placement, contents_setters, exact_placement_setters, placement_setters,
};
use super::counters::{Counted, Counters};
use super::frames::OpenFrame;
use super::mapping::Mapping;
use super::probes::{Prepared, StagedProbes};
use super::request::Request;
use super::{Assembler, Builder, Object, Section, Unwind};
use crate::format::probe::encode::ProbeList;
use crate::format::probe::{CfgHash, Guid, Inlinee, Probe};
use crate::format::target::Architecture;
use crate::write::error::{Cause, Error};
use crate::write::index::SymbolIndex;
use crate::write::sections::Destination;
use crate::write::symbols::{Binding, Symbol, SymbolId, SymbolKind};

/// A function's code and everything that must be kept or dropped with it.
///
/// It goes in `.text.<name>` unless told otherwise. It does not borrow its [`Object`], so it can
/// be built on another thread; [`reset`](Self::reset) reuses its memory for the next one.
///
/// ```
/// use probelf::{CfgHash, Function, Guid, Inlinee, Object, ProbeSite, Relocation};
/// use probelf::{RelocationType, Target};
///
/// let mut object = Object::new(Target::X86_64);
/// let (outer, puts) = (object.symbol("outer")?, object.symbol("puts")?);
///
/// let mut function = Function::new(outer);
/// function.comdat().cfg_hash(CfgHash(7)).code(&[0xe9, 0, 0, 0, 0]);
/// function.relocation(Relocation::new(1, RelocationType::X86_64_PLT32, puts, -4));
/// function.probe(ProbeSite::block(1).at(0));
/// // `inner` was inlined at probe 2, and exists nowhere else.
/// let inner = Inlinee { function: Guid::of("inner"), call_site: 2 };
/// function.inlined_probe(ProbeSite::block(1).at(0), &[inner]);
/// object.add_function(&function)?;
/// object.add_descriptor("inner", CfgHash(9))?;
/// object.write(std::io::sink())?;
/// # Ok::<(), probelf::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Function {
    pub(super) placement: Placement,
    pub(super) contents: Contents,
    pub(super) probes: ProbeList,
    /// Made by the first call of `prepare`.
    pub(super) prepared: Option<Box<Prepared>>,
    attached: Vec<Section>,
    pub(super) source: Option<SymbolId>,
    /// The label that the probes count from, in place of the function's own symbol.
    pub(super) anchor: Option<SymbolId>,
    pub(super) cfg_hash: Option<CfgHash>,
    counters: Option<Counters>,
    unwind: Option<Box<Unwind>>,
    /// `None` leaves the choice to the target.
    thumb: Option<bool>,
}

impl Function {
    /// An empty function that defines `symbol`.
    pub fn new(symbol: impl Into<Symbol>) -> Self {
        Self {
            placement: Placement::new(symbol.into()),
            contents: Contents::default(),
            probes: ProbeList::default(),
            prepared: None,
            attached: Vec::new(),
            source: None,
            anchor: None,
            cfg_hash: None,
            counters: None,
            unwind: None,
            thumb: None,
        }
    }

    /// Starts over as [`new`](Self::new) would, but reuses the allocations.
    #[inline]
    pub fn reset(&mut self, symbol: impl Into<Symbol>) -> &mut Self {
        self.placement.reset(symbol.into());
        self.contents.clear();
        self.probes.clear();
        self.prepared.iter_mut().for_each(|prepared| prepared.forget());
        self.attached.clear();
        (self.source, self.anchor, self.cfg_hash) = (None, None, None);
        (self.counters, self.unwind, self.thumb) = (None, None, None);
        self
    }

    /// Appends machine code.
    #[inline]
    pub fn code(&mut self, code: &[u8]) -> &mut Self {
        self.contents.bytes.extend_from_slice(code);
        self
    }

    /// Appends to it through an [`Assembler`]. On ARM, say first whether it is [Thumb](Self::thumb).
    pub fn assembler<'a>(&'a mut self, object: &'a mut Object) -> Assembler<'a> {
        let mut assembler = Assembler::new(object, &mut self.contents, true);
        assembler.target.is_thumb = self.thumb.unwrap_or(assembler.target.is_thumb);
        assembler
    }

    /// Gives it an entry in `.eh_frame`.
    pub fn unwind(&mut self, unwind: Unwind) -> &mut Self {
        self.unwind = Some(Box::new(unwind));
        self
    }

    contents_setters!();
    placement_setters!();

    /// Marks ARM code as Thumb, which sets the low bit of the symbol's value. That is the default
    /// if the target is a Thumb triple, such as `thumbv7m-none-eabi`.
    pub fn thumb(&mut self) -> &mut Self {
        self.thumb = Some(true);
        self
    }

    /// Marks the code as not Thumb, even if the target is a Thumb triple.
    pub fn arm(&mut self) -> &mut Self {
        self.thumb = Some(false);
        self
    }

    /// Names the source function that the probes describe, if that differs from the symbol's name.
    /// For example, `foo` is the source of `foo.cold` and of `foo.llvm.42`. The name need not be a
    /// defined symbol.
    ///
    /// ```
    /// use probelf::probes::Probes;
    /// use probelf::{CfgHash, Function, Guid, Object, ProbeSite, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let mut cold = Function::new(object.symbol("foo.cold")?);
    /// cold.source(object.symbol("foo")?).cfg_hash(CfgHash(7));
    /// object.add_function(cold.code(&[0x0f, 0x0b]).probe(ProbeSite::block(3).at(0)))?;
    ///
    /// let bytes = object.to_bytes()?;
    /// assert_eq!(Probes::decode(&bytes)?.iter().next().unwrap().function(), Guid::of("foo"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn source(&mut self, name: SymbolId) -> &mut Self {
        self.source = Some(name);
        self
    }

    /// Makes the probes count from `label`, which must be at the function's start. That tells them
    /// from the probes of another function whose symbol has the same name.
    pub(crate) fn count_probes_from(&mut self, label: SymbolId) -> &mut Self {
        self.anchor = Some(label);
        self
    }

    /// Gives the source function a descriptor with this checksum. XCOFF has no such descriptors, and
    /// uses the checksum only for [`counters`](Self::counters).
    #[inline]
    pub fn cfg_hash(&mut self, hash: CfgHash) -> &mut Self {
        self.cfg_hash = Some(hash);
        self
    }

    /// Defines the profile counters that [`Object::declare_counters`] declared. The function must
    /// have a [`cfg_hash`](Self::cfg_hash). If it is local, the object must also have an
    /// [`Options::unit_name`](crate::Options::unit_name).
    pub fn counters(&mut self, counters: Counters) -> &mut Self {
        self.counters = Some(counters);
        self
    }

    /// Adds a probe of the source function itself. Probes may be added in any order.
    ///
    /// If the function's relocations let a RISC-V or LoongArch linker shorten its code, each probe
    /// follows its instruction.
    ///
    /// ```
    /// use probelf::probes::Probes;
    /// use probelf::{CfgHash, Function, Object, ProbeSite, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let mut function = Function::new(object.symbol("apply")?);
    /// function.cfg_hash(CfgHash(7)).code(&[0x50, 0xff, 0xd7, 0x59, 0xc3]); // push; call; pop; ret
    /// function.probe(ProbeSite::block(1).at(0)).probe(ProbeSite::indirect_call(2).at(1));
    /// object.add_function(&function)?;
    ///
    /// let bytes = object.to_bytes()?;
    /// assert!(Probes::decode(&bytes)?.call_at(1).is_some());
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn probe(&mut self, probe: Probe) -> &mut Self {
        self.inlined_probe(probe, &[])
    }

    /// Adds a probe of an inlined function.
    ///
    /// `stack` lists the inlined calls from the outermost to the innermost. Its first function was
    /// inlined into the source function, and the probe belongs to its last.
    ///
    /// ```
    /// use probelf::probes::Probes;
    /// use probelf::{CfgHash, Function, Guid, Inlinee, Object, ProbeSite, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let mut outer = Function::new(object.symbol("outer")?);
    /// outer.cfg_hash(CfgHash(1)).code(&[0xc3]);
    /// // `inner` replaced call 2 of `outer`. This is the probe of its entry block.
    /// let stack = [Inlinee { function: Guid::of("inner"), call_site: 2 }];
    /// object.add_function(outer.inlined_probe(ProbeSite::block(1).at(0), &stack))?;
    /// object.add_descriptor("inner", CfgHash(2))?;
    ///
    /// let bytes = object.to_bytes()?;
    /// assert_eq!(Probes::decode(&bytes)?.iter().next().unwrap().function(), Guid::of("inner"));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    #[inline]
    pub fn inlined_probe(&mut self, probe: Probe, stack: &[Inlinee]) -> &mut Self {
        self.probes.push(probe, None, stack);
        self
    }

    /// Attaches a section, such as a jump table or an exception table. It follows the code in the
    /// file and joins the function's group.
    ///
    /// ```
    /// use probelf::{Function, Object, Relocation, Section, SectionRef, Target};
    ///
    /// let mut object = Object::new(Target::X86_64);
    /// let symbol = object.symbol("choose")?;
    ///
    /// // A jump table with one entry, which points one byte into the function's section.
    /// let (pointer, code) = (object.target().pointer_relocation(), SectionRef::of(symbol));
    /// let mut table = Section::new(".rodata.choose");
    /// table.zeros(8).align(8).relocation(Relocation::new(0, pointer, code, 1));
    ///
    /// let mut function = Function::new(symbol);
    /// object.add_function(function.comdat().code(&[0x90, 0xc3]).attach(table))?;
    /// # Ok::<(), probelf::Error>(())
    /// ```
    pub fn attach(&mut self, section: Section) -> &mut Self {
        self.attached.push(section);
        self
    }
}

/// # Exact control
///
/// These exist to reproduce the sections and symbols of another tool's object, as `lift` does.
/// A code generator rarely needs them.
impl Function {
    exact_placement_setters!();

    /// Sets the size of its symbol.
    pub(crate) fn set_size(&mut self, size: u64) {
        self.placement.symbol.size = Some(size);
    }

    /// Like [`inlined_probe`](Self::inlined_probe), but the stack starts from `root` instead of the
    /// source function. Without `-g`, clang does not know the call site of inlined code, and
    /// records its probes this way.
    pub fn rooted_probe(&mut self, root: Guid, probe: Probe, stack: &[Inlinee]) -> &mut Self {
        self.probes.push(probe, Some(root), stack);
        self
    }
}

impl Builder {
    pub(super) fn add_function(&mut self, function: &Function) -> Result<u64, Error> {
        let symbol =
            self.symbols.resolve(function.placement.symbol.id).map_err(Error::in_object)?;
        let (offset, probes) = self
            .transact(|object| object.stage_function(symbol, function))
            .map_err(|cause| Error::new("function", self.symbols.name(symbol), cause))?;
        self.commit_probes(symbol, function, &probes);
        if let Some(unwind) = &function.unwind {
            let size = unwind.size.unwrap_or(function.contents.size() as u32);
            self.frames.push(OpenFrame {
                function: symbol,
                offset,
                size,
                unwind: Unwind::clone(unwind),
            });
        }
        self.sections.end_item();
        Ok(offset)
    }

    /// Returns the function's offset in its section, and what is left to do for its probes.
    #[inline]
    fn stage_function<'f>(
        &mut self,
        symbol: SymbolIndex,
        function: &'f Function,
    ) -> Result<(u64, StagedProbes<'f>), Cause> {
        let Function { placement, contents, .. } = function;
        let is_thumb = function.thumb.unwrap_or(self.target.is_thumb);
        let mapping = match (self.target.architecture(), is_thumb) {
            (Architecture::Arm, true) => Some(Mapping::Thumb),
            (Architecture::Arm, false) => Some(Mapping::Arm),
            (_, true) => return Err(Cause::ThumbOffArm),
            (_, false) => None,
        };
        if let Some(unwind) = &function.unwind {
            self.check_unwind(unwind, self.may_relax(contents))?;
        }
        let wish = self.wish(placement, contents)?;
        let destination = self.sections.for_code(&wish, &mut self.symbols)?;
        let probes = self.stage_probes(symbol, function)?;
        let request = Request::item(placement, contents, symbol, self.target.function_alignment())
            .mapped_as(mapping);
        let offset = self.stage_contents(destination, &request)?;
        if probes.is_relaxed {
            self.stage_probe_distances(&destination, offset)?;
        }
        let value = offset | u64::from(is_thumb);
        self.stage_item_symbol(placement.symbol, SymbolKind::Function, value, contents.size())?;
        self.stage_attached(function, &destination)?;
        if let Some(counters) = function.counters {
            let hash = function.cfg_hash.ok_or(Cause::CountersWithoutHash)?;
            let is_local = placement.symbol.binding == Some(Binding::Local);
            let counted = Counted { symbol, is_local, group: destination.group, hash };
            self.stage_counters(counters, &counted)?;
        }
        Ok((offset, probes))
    }

    #[inline(always)]
    fn stage_attached(&mut self, function: &Function, text: &Destination) -> Result<(), Cause> {
        for section in &function.attached {
            self.stage_attachment(section, text.group)
                .map_err(|cause| Cause::InAttached(section.blame(cause)))?;
        }
        Ok(())
    }
}
