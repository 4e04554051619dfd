//! Brings a profile back to a function's blocks and calls.

mod circulation;
mod cold;
mod flow;

use super::prelude::{self, *};

pub use flow::Flow;
pub(super) use flow::LARGEST_COUNT;

use super::numbering::Numbering;
use super::object_module::ObjectModule;
use super::profile_names::{self, LocalNames};
use crate::profile::{FunctionProfile, Profile, ProfileKind, StaleProfile};

/// How often the blocks and calls of one function ran.
///
/// [`block`](Self::block) and [`call`](Self::call) give what the profile says, where `None` means
/// unknown, not zero. [`infer`](Self::infer) makes that whole, and adds the edges.
///
/// ```
/// use probelf::cranelift::codegen::ir::Block;
/// use probelf::cranelift::{Counts, Numbering};
/// use probelf::profile::Profile;
///
/// let function = cranelift_reader::parse_functions(
///     "function %f(i8) {
///      block0(v0: i8): brif v0, block1, block2
///      block1: jump block3
///      block2: jump block3
///      block3: return
///      }",
/// )?.remove(0);
/// let numbering = Numbering::of(&function);
/// let hash = numbering.cfg_hash().0;
/// let profile = Profile::parse(format!("f:0:0\n 1: 100\n 2: 97\n !CFGChecksum: {hash}"))?;
///
/// let counts = Counts::new("f", &numbering, &profile)?.unwrap();
/// let [entry, _, rare, _] = [0, 1, 2, 3].map(Block::from_u32);
/// assert_eq!(counts.block(rare), None);
/// assert_eq!(counts.infer(&function).edge(entry, rare), 3);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Counts<'a> {
    profile: &'a FunctionProfile,
    numbering: &'a Numbering,
    /// The index of the block that each counter counts. `None` for samples.
    counted_blocks: Option<Vec<u32>>,
}

impl ObjectModule {
    /// The counts of a function, summed over its inlined and outlined copies. `None` if the
    /// profile does not mention it, as can happen to a sampled function that ran only briefly.
    ///
    /// # Errors
    ///
    /// If the profile was taken from a version of the function with another checksum.
    pub fn counts<'a>(
        &self,
        function: FuncId,
        numbering: &'a Numbering,
        profile: &'a Profile,
    ) -> Result<Option<Counts<'a>>, StaleProfile> {
        if self.items.function(function).is_err() {
            return Ok(None);
        }
        let unit = self.config.unit_name();
        Counts::of_declared(&self.items.declarations, unit, function, numbering, profile)
    }
}

impl<'a> Counts<'a> {
    /// The counts of the function that the profile calls `name`, or `None` if it has none such.
    ///
    /// # Errors
    ///
    /// If the profile was taken from a version of the function with another checksum.
    pub fn new(
        name: &str,
        numbering: &'a Numbering,
        profile: &'a Profile,
    ) -> Result<Option<Self>, StaleProfile> {
        let found = profile.function(name, numbering.cfg_hash())?;
        Ok(found.map(|found| {
            let has_counters = profile.kind() == ProfileKind::Counters;
            Self {
                profile: found,
                numbering,
                counted_blocks: has_counters.then(|| numbering.block_indices()),
            }
        }))
    }

    /// Like [`ObjectModule::counts`], for a function of any module, such as a JIT's or one that
    /// writes Mach-O.
    ///
    /// `unit` is the name that the profiled build gave its [`ObjectBuilder`](super::ObjectBuilder).
    /// Local and anonymous functions are found by it.
    ///
    /// # Errors
    ///
    /// If the profile was taken from a version of the function with another checksum.
    ///
    /// # Panics
    ///
    /// If `module` has not declared `function`.
    pub fn in_module(
        module: &(impl Module + ?Sized),
        unit: &str,
        function: FuncId,
        numbering: &'a Numbering,
        profile: &'a Profile,
    ) -> Result<Option<Self>, StaleProfile> {
        Self::of_declared(module.declarations(), unit, function, numbering, profile)
    }

    pub(super) fn of_declared(
        declarations: &ModuleDeclarations,
        unit: &str,
        function: FuncId,
        numbering: &'a Numbering,
        profile: &'a Profile,
    ) -> Result<Option<Self>, StaleProfile> {
        let is_local = declarations.get_function_decl(function).linkage == Linkage::Local;
        for &naming in if is_local { &LocalNames::ALL[..] } else { &[LocalNames::Plain] } {
            // If the profile tells this unit's locals apart, the plain name is another function's.
            if is_local
                && naming == LocalNames::Plain
                && profile.has_suffix(&LocalNames::Both.suffix(unit))
            {
                break;
            }
            let mut name = profile_names::of_function(declarations, function, unit, naming);
            if is_local && profile.kind() == ProfileKind::Counters {
                name = profile_names::of_local_counters(unit, &name).into();
            }
            if let Some(counts) = Self::new(&name, numbering, profile)? {
                return Ok(Some(counts));
            }
        }
        Ok(None)
    }

    /// Says which blocks had counters, for a numbering that has since lost some of them.
    pub(super) fn set_counted_blocks(&mut self, indices: &[u32]) {
        if let Some(counted) = &mut self.counted_blocks {
            *counted = indices.to_vec();
        }
    }

    pub(super) fn is_all_zero(&self) -> bool {
        self.profile.counts().all(|(_, count)| count == 0)
    }

    /// How often a block was entered.
    pub fn block(&self, block: Block) -> Option<u64> {
        let index = self.numbering.block(block)?;
        self.profile.count(match &self.counted_blocks {
            Some(indices) => indices.binary_search(&index).ok()? as u32 + 1,
            None => index,
        })
    }

    /// How often a call was made. Counters know only how often its block was entered, which is
    /// more if an earlier call in the block did not return.
    pub fn call(&self, call: Inst) -> Option<u64> {
        let call = self.numbering.calls.get(&call)?;
        match self.counted_blocks {
            Some(_) => self.block(call.block?),
            None => self.profile.count(call.index),
        }
    }

    /// The symbols that a call reached and how often, the most frequent first. Counters and plain
    /// address samples do not tell.
    pub fn call_targets(&self, call: Inst) -> Vec<(&'a str, u64)> {
        self.numbering.call(call).map_or_else(Vec::new, |index| self.profile.call_targets(index))
    }

    /// A count for every block and edge of `function`, which must be as it was numbered.
    ///
    /// What flows into a block must flow out of it, which fills in the blocks that have no probe.
    /// Counts that obey this already stay as they are. Sampled ones do not, and are changed as
    /// little as is needed.
    pub fn infer(&self, function: &ir::Function) -> Flow {
        Flow::infer(function, |block| self.block(block))
    }

    /// Marks the rarely run blocks as cold, so that Cranelift moves them out of the way, and
    /// returns how many there are. It goes by the [inferred](Self::infer) counts.
    ///
    /// Rarely is less than once in 20 calls of the function, or in 20 turns of a loop around the
    /// block. So the code before and after a hot loop is not cold, but a rare path inside it is.
    pub fn mark_cold_blocks(&self, function: &mut ir::Function) -> usize {
        cold::mark(function, &self.infer(function))
    }
}
