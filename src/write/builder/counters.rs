//! Instrumentation counters, with the record and name that LLVM's profile runtime needs.

use std::fmt::Write;

use super::request::Request;
use super::{Builder, Data, Relocation};
use crate::format::counters::{
    self as format, COUNTER_SIZE, NAME_SEPARATOR, POINTER_OFFSET, Record,
};
use crate::format::probe::{CfgHash, Guid};
use crate::format::target::{Architecture, RelocationType};
use crate::write::error::{Cause, Error};
use crate::write::index::SymbolIndex;
use crate::write::options::{CounterKey, CounterLinkage};
use crate::write::sections::{DataKind, Group, GroupKey, SectionChoice};
use crate::write::symbols::{Binding, Symbol, SymbolId, Visibility};

/// A function's profile counters: 64-bit integers that start at zero, for its code to increment.
///
/// Link with `clang -fprofile-instr-generate`, and the program writes them out at exit for
/// llvm-profdata. That tool treats the first counter as the number of calls to the function.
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
    /// reach it directly. In the file, a comdat function's has a longer name: see [`CounterKey`].
    pub const fn symbol(self) -> SymbolId {
        self.symbol
    }
}

/// The facts about a function that decide the name and linkage of its counters.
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
    key: String,
    data: Option<Data>,
}

impl Builder {
    pub(super) fn declare_counters(
        &mut self,
        function: SymbolId,
        count: u32,
    ) -> Result<Counters, Error> {
        let function = self.symbols.resolve(function).map_err(Error::in_object)?;
        // Local functions can share a name, and then their counters need distinct symbols too.
        let is_distinct = self.symbols.interned(function) != function;
        let mut prefixed = |prefix: &str, distinct: bool| {
            let name = &mut self.counter_scratch.name;
            prefix.clone_into(name);
            name.push_str(&String::from_utf8_lossy(self.symbols.name(function)));
            let index =
                if distinct { self.symbols.add_distinct(name) } else { self.symbols.intern(name) };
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

    pub(super) fn add_counters(
        &mut self,
        counters: Counters,
        function: Symbol,
        hash: CfgHash,
    ) -> Result<(), Error> {
        let symbol = self.symbols.resolve(function.id).map_err(Error::in_object)?;
        let is_local = function.binding == Some(Binding::Local);
        let counted = Counted { symbol, is_local, group: None, hash };
        self.transact(|object| object.stage_counters(counters, &counted))
            .map_err(|cause| Error::new("function", self.symbols.name(symbol), cause))?;
        self.sections.end_item();
        Ok(())
    }

    pub(super) fn counter_bias(&mut self) -> Result<SymbolId, Error> {
        let index = self.symbols.intern(format::BIAS).map_err(Error::in_object)?;
        let bias = self.symbols.handle(index);
        if self.check_undefined(index).is_ok() {
            // The runtime has a default, but it enters continuous mode only if an object overrides
            // it.
            let size = self.target.pointer_size() as u64;
            let mut data = Data::new(Symbol::new(bias).visibility(Visibility::Hidden));
            self.add_data(data.comdat().zeros(size).align(size))?;
        }
        Ok(bias)
    }

    /// Stages the three things that the runtime needs: the counters, their record, and the name.
    pub(super) fn stage_counters(
        &mut self,
        counters: Counters,
        function: &Counted,
    ) -> Result<(), Cause> {
        let Scratch { mut name, mut key, data } = std::mem::take(&mut self.counter_scratch);
        let mut data = data.unwrap_or_else(|| Data::new(counters.symbol));
        self.profile_name(function, &mut name)?;

        // The counters can be deduplicated by name only if the function is, which takes a COMDAT
        // group. A local function in another symbol's group does not qualify: an unrelated function
        // in another object may have the same name.
        let has_copies = function.group.is_some_and(|group| {
            group.comdat && (!function.is_local || group.signature == function.symbol)
        });
        let is_keyed = self.options.counter_key == CounterKey::NameHashAndCount;
        let mask = if is_keyed { !format::CONTEXT_SENSITIVE } else { !0 };
        let hash = CfgHash(function.hash.0 & mask);
        let record = Record { name: Guid::of(&name), hash, counters: counters.count };
        // AIX's binder cannot drop part of a csect. If counters were weak there, the record of a
        // losing copy would stay, and its distance to the counters would be garbage.
        let is_xcoff = self.target.is_xcoff();
        let linkage = if is_xcoff { CounterLinkage::Private } else { self.options.counter_linkage };
        let is_shared = has_copies && linkage == CounterLinkage::Comdat;
        let id = match is_shared && is_keyed {
            true => self.keyed_symbol(counters, record, &mut key)?,
            false => counters.symbol,
        };
        let local = Symbol::new(id).binding(Binding::Local);
        let (symbol, group) = match linkage {
            CounterLinkage::Comdat if has_copies => (
                local.binding(Binding::Weak).visibility(Visibility::Hidden),
                Some(Group::Comdat(id)),
            ),
            // These counters are local even for a weak function. If they were weak, the record of
            // every copy would point to the one set that won, and the profile would add up its
            // counts once per copy.
            CounterLinkage::Comdat => (local, Some(Group::Plain(counters.symbol))),
            CounterLinkage::Private => (local, None),
        };
        let stage = |object: &mut Self, data: &mut Data, section, id| {
            data.kind(DataKind::Writable).choose_section(section, "").align(8);
            // Nothing refers to a record, so `--gc-sections` would drop it unless it shares a group
            // with the counters or is retained. XCOFF's writer has another way to keep it.
            match group {
                Some(group) => data.group(group),
                None if is_xcoff => data,
                None => data.retain(),
            };
            object.stage_data(object.symbols.resolve(id)?, data)
        };
        data.reset(symbol).zeros(u64::from(counters.count) * COUNTER_SIZE);
        stage(self, &mut data, SectionChoice::Counters, id)?;
        if id != counters.symbol {
            self.stage_renaming(counters.symbol, self.symbols.resolve(id)?)?;
        }

        data.reset(Symbol::new(counters.record).binding(Binding::Local));
        record.encode(
            self.target.byte_order(),
            self.target.pointer_size(),
            &mut data.contents.bytes,
        );
        self.point_at_counters(counters, &mut data);
        stage(self, &mut data, SectionChoice::CounterRecords, counters.record)?;

        self.stage_profile_name(&name, &mut data)?;
        self.counter_scratch = Scratch { name, key, data: Some(data) };
        Ok(())
    }

    /// The symbol that names shared counters and their group, with `key` as scratch space.
    ///
    /// Renaming only the group would not do. The linker would keep the counters of both copies, but
    /// resolve their one weak symbol to the first.
    fn keyed_symbol(
        &mut self,
        counters: Counters,
        record: Record,
        key: &mut String,
    ) -> Result<SymbolId, Cause> {
        let plain = self.symbols.resolve(counters.symbol)?;
        self.check_undefined(plain)?;
        let name = String::from_utf8_lossy(self.symbols.name(plain));
        key.clear();
        write!(key, "{name}.{:x}.{}", record.hash.0, record.counters).expect("a string has room");
        let is_distinct = self.symbols.interned(plain) != plain;
        let keyed =
            if is_distinct { self.symbols.add_distinct(key) } else { self.symbols.intern(key) }?;
        Ok(self.symbols.handle(keyed))
    }

    /// Sets `name` to the name under which a profile lists the function's counters.
    ///
    /// It is the symbol's name and not the source function's, since otherwise the counters of `foo`
    /// and `foo.cold` would be added together. As in clang, a local function's name is prefixed
    /// with the name of its unit.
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

    /// Adds the relocations that fill in the record's pointer to its counters.
    ///
    /// The pointer is stored as a distance from the start of the record, so it needs no dynamic
    /// relocation. A PC-relative relocation counts from the pointer itself, and its addend makes up
    /// the difference. On RISC-V and in XCOFF, a pair of relocations subtracts one symbol from the
    /// other.
    fn point_at_counters(&self, counters: Counters, record: &mut Data) {
        let mut relocate = |kind, to, addend| {
            record.relocation(Relocation::new(POINTER_OFFSET, kind, to, addend));
        };
        let pc_relative = match self.target.architecture() {
            Architecture::X86_64 => RelocationType::X86_64_PC64,
            Architecture::Aarch64 => RelocationType::AARCH64_PREL64,
            Architecture::S390x => RelocationType::S390_PC64,
            Architecture::Ppc64 if !self.target.is_xcoff() => RelocationType::PPC64_REL64,
            Architecture::Ppc | Architecture::Ppc64 => {
                relocate(RelocationType::XCOFF_POS, counters.symbol, 0);
                return relocate(RelocationType::XCOFF_NEG, counters.record, 0);
            }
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
        let request = Request::raw(&data.contents).retained(!self.target.is_xcoff());
        self.stage_contents(destination, &request).map(drop)
    }
}
