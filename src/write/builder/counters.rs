//! Instrumentation counters, in the records that LLVM 22's profile runtime dumps.
//!
//! The runtime finds three sections by name: the counters, one record per function that says where
//! its counters are, and the functions' names.

use object::elf;

use super::staging::Request;
use super::{Data, Object, Relocation};
use crate::format::probe::{CfgHash, Guid, encode};
use crate::format::target::{Architecture, RelocationType};
use crate::write::error::{Cause, Error};
use crate::write::index::SymbolIndex;
use crate::write::options::CounterLinkage;
use crate::write::sections::name::Name;
use crate::write::sections::{DataKind, Group, GroupKey};
use crate::write::symbols::{Binding, Symbol, SymbolId, Visibility};

const COUNTER_SECTION: &str = "__llvm_prf_cnts";
const RECORD_SECTION: &str = "__llvm_prf_data";
const NAME_SECTION: &str = "__llvm_prf_names";

const COUNTER_SIZE: u64 = 8;
/// A record starts with the hash of the name and the CFG hash.
const POINTER_OFFSET: u32 = 16;
/// Between the names in one block of the name section.
const NAME_SEPARATOR: u8 = 1;

/// A function's profile counters: 64-bit integers that start at zero, for its code to increment.
///
/// Link with `clang -fprofile-instr-generate`, and the program writes them out at exit for
/// llvm-profdata, which takes the first for the number of calls.
///
/// ```
/// use probelf::{CfgHash, Function, Object, Relocation, Target};
///
/// let mut object = Object::new(Target::X86_64);
/// let pc32 = Target::X86_64.relocation("R_X86_64_PC32").unwrap();
/// let symbol = object.symbol("counted")?;
/// let counters = object.declare_counters(symbol, 1)?;
///
/// let mut function = Function::new(symbol);
/// function.cfg_hash(CfgHash(1)).counters(counters);
/// function.code(&[0x48, 0xff, 0x05, 0, 0, 0, 0, 0xc3]); // incq counter(%rip); ret
/// function.relocation(Relocation::new(3, pc32, counters.symbol(), -4));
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
    bytes: Vec<u8>,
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
                symbol: prefixed("__profc_", is_distinct)?,
                record: prefixed("__profd_", is_distinct)?,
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
        let Scratch { mut name, mut bytes, data } = std::mem::take(&mut self.counter_scratch);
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
            data.kind(DataKind::Writable).section(section).align(8);
            // Nothing refers to a record, so only its group or this flag keeps it.
            match group {
                Some(group) => data.group(group),
                None => data.retain(),
            };
            object.stage_data(object.symbols.resolve(id)?, data)
        };
        data.reset(symbol).zeros(u64::from(counters.count) * COUNTER_SIZE);
        stage(self, &mut data, COUNTER_SECTION, counters.symbol)?;

        self.encode_record(Guid::of(&name), function.hash, counters.count, &mut bytes);
        data.reset(Symbol::new(counters.record).binding(Binding::Local)).bytes(&bytes);
        self.point_at_counters(counters, &mut data);
        stage(self, &mut data, RECORD_SECTION, counters.record)?;

        self.stage_profile_name(&name, &mut bytes, &mut data)?;
        self.counter_scratch = Scratch { name, bytes, data: Some(data) };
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

    /// After the two hashes come four pointers: to the counters, and three that only other kinds of
    /// profiling use. After the count come three 16-bit counts and a 32-bit one, likewise unused.
    fn encode_record(&self, name: Guid, hash: CfgHash, count: u32, bytes: &mut Vec<u8>) {
        let count_offset = POINTER_OFFSET as usize + 4 * if self.target.is_64() { 8 } else { 4 };
        bytes.clear();
        bytes.resize(count_offset + 16, 0);
        let order = self.target.byte_order;
        order.write(name.0, &mut bytes[..8]);
        order.write(hash.0, &mut bytes[8..16]);
        order.write(count.into(), &mut bytes[count_offset..count_offset + 4]);
    }

    /// The pointer is the distance from the start of the record, so it needs no dynamic relocation.
    fn point_at_counters(&self, counters: Counters, record: &mut Data) {
        let mut relocate = |kind: elf::RelocationType, to, addend| {
            record.relocation(Relocation::new(POINTER_OFFSET, RelocationType(kind.0), to, addend));
        };
        let pc_relative = match self.target.architecture() {
            Architecture::X86_64 => elf::R_X86_64_PC64,
            Architecture::I686 => elf::R_386_PC32,
            Architecture::Aarch64 => elf::R_AARCH64_PREL64,
            Architecture::Arm => elf::R_ARM_REL32,
            Architecture::S390x => elf::R_390_PC64,
            Architecture::Ppc64 => elf::R_PPC64_REL64,
            Architecture::LoongArch64 => elf::R_LARCH_64_PCREL,
            Architecture::Riscv32 => {
                relocate(elf::R_RISCV_ADD32, counters.symbol, 0);
                return relocate(elf::R_RISCV_SUB32, counters.record, 0);
            }
            Architecture::Riscv64 => {
                relocate(elf::R_RISCV_ADD64, counters.symbol, 0);
                return relocate(elf::R_RISCV_SUB64, counters.record, 0);
            }
        };
        relocate(pc_relative, counters.symbol, POINTER_OFFSET.into());
    }

    /// Each name is a block of its own: its length, 0 for "not compressed", and its bytes.
    fn stage_profile_name(
        &mut self,
        name: &str,
        bytes: &mut Vec<u8>,
        data: &mut Data,
    ) -> Result<(), Cause> {
        bytes.clear();
        encode::unsigned(bytes, name.len() as u64);
        bytes.push(0);
        data.contents.clear();
        data.bytes(bytes).bytes(name.as_bytes());
        let section = Name::intern(NAME_SECTION, &mut self.symbols)?;
        let destination = self.sections.shared(
            section,
            DataKind::ReadOnly.header(),
            true,
            None,
            &self.symbols,
        )?;
        self.stage_contents(destination, &Request::raw(&data.contents).retained(), false).map(drop)
    }
}
