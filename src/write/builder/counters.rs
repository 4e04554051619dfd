//! Instrumentation counters, with the record and name that LLVM's profile runtime needs.

use super::staging::Request;
use super::{Data, Object, Relocation};
use crate::format::counters::{
    self as format, COUNTER_SIZE, NAME_SEPARATOR, POINTER_OFFSET, Record,
};
use crate::format::probe::{CfgHash, Guid};
use crate::format::target::{Architecture, RelocationType};
use crate::write::error::{Cause, Error};
use crate::write::index::SymbolIndex;
use crate::write::options::CounterLinkage;
use crate::write::sections::{DataKind, Group, GroupKey, SectionChoice};
use crate::write::symbols::{Binding, Symbol, SymbolId, Visibility};

/// A function's profile counters: 64-bit integers that start at zero, for its code to increment.
///
/// Link with `clang -fprofile-instr-generate`, and the program writes them out at exit for
/// llvm-profdata, which takes the first for the number of calls.
///
/// ```
/// use probelf::{CfgHash, Function, Object, Relocation, RelocationType, Target};
///
/// let mut object = Object::new(Target::X86_64);
/// let symbol = object.symbol("counted")?;
/// let counters = object.declare_counters(symbol, 1)?;
///
/// let mut function = Function::new(symbol);
/// function.cfg_hash(CfgHash(1)).counters(counters);
/// function.code(&[0x48, 0xff, 0x05, 0, 0, 0, 0, 0xc3]); // incq counter(%rip); ret
/// function.relocation(Relocation::new(3, RelocationType::X86_64_PC32, counters.symbol(), -4));
/// object.add_function(&function)?;
/// # Ok::<(), probelf::Error>(())
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Counters {
    symbol: SymbolId,
    record: SymbolId,
    count: u32,
}

impl Counters {
    /// `__profc_<function>`: the address of the first counter. It is never preempted, so code can
    /// reach it directly.
    pub const fn symbol(self) -> SymbolId {
        self.symbol
    }
}

/// What a function's counters take from the function.
pub(super) struct Counted {
    pub symbol: SymbolIndex,
    pub is_local: bool,
    pub group: Option<GroupKey>,
    pub hash: CfgHash,
}

/// Memory reused from one function's counters to the next.
#[derive(Debug, Default)]
pub(super) struct Scratch {
    name: String,
    data: Option<Data>,
}

impl Object {
    /// Names `count` counters for `function`, so that its code can refer to them.
    /// [`Function::counters`](crate::Function::counters) defines them.
    ///
    /// # Errors
    ///
    /// If `count` is 0, which llvm-profdata rejects.
    pub fn declare_counters(&mut self, function: SymbolId, count: u32) -> Result<Counters, Error> {
        let function = self.symbols.resolve(function).map_err(Error::in_object)?;
        let is_distinct = self.symbols.interned(function) != function;
        let mut prefixed = |prefix: &str, distinct: bool| {
            let name = &mut self.counter_scratch.name;
            prefix.clone_into(name);
            name.push_str(&String::from_utf8_lossy(self.symbols.name(function)));
            let index = if distinct { self.symbols.fresh(name) } else { self.symbols.intern(name) };
            index.map(|index| self.symbols.handle(index))
        };
        let mut declare = || match count {
            0 => Err(Cause::NoCounters),
            _ => Ok(Counters {
                symbol: prefixed(format::COUNTER_PREFIX, is_distinct)?,
                record: prefixed(format::RECORD_PREFIX, is_distinct)?,
                count,
            }),
        };
        declare().map_err(|cause| Error::new("function", self.symbols.name(function), cause))
    }

    /// Defines the counters of a function that this object holds only inlined. They are local, and
    /// the profile has them under the function's name, qualified if `function` is local.
    ///
    /// # Errors
    ///
    /// If they are defined already.
    pub fn add_counters(
        &mut self,
        counters: Counters,
        function: impl Into<Symbol>,
        hash: CfgHash,
    ) -> Result<(), Error> {
        let function = function.into();
        let symbol = self.symbols.resolve(function.id).map_err(Error::in_object)?;
        let is_local = function.binding == Some(Binding::Local);
        let counted = Counted { symbol, is_local, group: None, hash };
        self.transact(|object| object.stage_counters(counters, &counted))
            .map_err(|cause| Error::new("function", self.symbols.name(symbol), cause))?;
        self.sections.end_item();
        Ok(())
    }

    pub(super) fn stage_counters(
        &mut self,
        counters: Counters,
        function: &Counted,
    ) -> Result<(), Cause> {
        let Scratch { mut name, data } = std::mem::take(&mut self.counter_scratch);
        let mut data = data.unwrap_or_else(|| Data::new(counters.symbol));
        self.profile_name(function, &mut name)?;

        // Copies of a function are dropped together only if it is comdat, and a local function in
        // another's group may share its name with one that is no copy.
        let has_copies = function.group.is_some_and(|group| {
            group.comdat && (!function.is_local || group.signature == function.symbol)
        });
        let local = Symbol::new(counters.symbol).binding(Binding::Local);
        let (symbol, group) = match self.options.counter_linkage {
            CounterLinkage::Comdat if has_copies => (
                local.binding(Binding::Weak).visibility(Visibility::Hidden),
                Some(Group::Comdat(counters.symbol)),
            ),
            // Were a weak function's counters weak too, each copy's record would point to the one
            // set that won, and the counts would be added once per copy.
            CounterLinkage::Comdat => (local, Some(Group::Plain(counters.symbol))),
            CounterLinkage::Private => (local, None),
        };
        let stage = |object: &mut Self, data: &mut Data, section, id| {
            data.kind(DataKind::Writable).choose_section(section, "").align(8);
            // Nothing refers to a record, so only its group or this flag keeps it.
            match group {
                Some(group) => data.group(group),
                None => data.retain(),
            };
            object.stage_data(object.symbols.resolve(id)?, data)
        };
        data.reset(symbol).zeros(u64::from(counters.count) * COUNTER_SIZE);
        stage(self, &mut data, SectionChoice::Counters, counters.symbol)?;

        data.reset(Symbol::new(counters.record).binding(Binding::Local));
        let record =
            Record { name: Guid::of(&name), hash: function.hash, counters: counters.count };
        record.encode(
            self.target.byte_order(),
            self.target.pointer_size(),
            &mut data.contents.bytes,
        );
        self.point_at_counters(counters, &mut data);
        stage(self, &mut data, SectionChoice::CounterRecords, counters.record)?;

        self.stage_profile_name(&name, &mut data)?;
        self.counter_scratch = Scratch { name, data: Some(data) };
        Ok(())
    }

    /// The symbol's name and not the source function's, or the counters of `foo` and `foo.cold` would
    /// be added up. A local function's is qualified by its unit, as in clang.
    fn profile_name(&self, function: &Counted, name: &mut String) -> Result<(), Cause> {
        name.clear();
        if function.is_local {
            name.extend([self.options.unit_name.as_deref().ok_or(Cause::NoUnitName)?, ":"]);
        }
        name.push_str(&String::from_utf8_lossy(self.symbols.name(function.symbol)));
        if name.bytes().any(|byte| byte <= NAME_SEPARATOR) {
            return Err(Cause::BadProfileName { name: name.clone() });
        }
        Ok(())
    }

    /// The pointer is the distance from the start of the record, so it needs no dynamic relocation.
    fn point_at_counters(&self, counters: Counters, record: &mut Data) {
        let mut relocate = |kind, to, addend| {
            record.relocation(Relocation::new(POINTER_OFFSET, kind, to, addend));
        };
        let pc_relative = match self.target.architecture() {
            Architecture::X86_64 => RelocationType::X86_64_PC64,
            Architecture::Aarch64 => RelocationType::AARCH64_PREL64,
            Architecture::S390x => RelocationType::S390_PC64,
            Architecture::Ppc64 => RelocationType::PPC64_REL64,
            Architecture::LoongArch64 => RelocationType::LARCH_64_PCREL,
            Architecture::I686 | Architecture::Arm => self.target.relative32_relocation(),
            Architecture::Riscv32 => {
                relocate(RelocationType::RISCV_ADD32, counters.symbol, 0);
                return relocate(RelocationType::RISCV_SUB32, counters.record, 0);
            }
            Architecture::Riscv64 => {
                relocate(RelocationType::RISCV_ADD64, counters.symbol, 0);
                return relocate(RelocationType::RISCV_SUB64, counters.record, 0);
            }
        };
        relocate(pc_relative, counters.symbol, POINTER_OFFSET.into());
    }

    fn stage_profile_name(&mut self, name: &str, data: &mut Data) -> Result<(), Cause> {
        data.contents.clear();
        format::encode_name(name, &mut data.contents.bytes);
        let destination = self.sections.for_counter_names(&mut self.symbols)?;
        self.stage_contents(destination, &Request::raw(&data.contents).retained(), false).map(drop)
    }
}
