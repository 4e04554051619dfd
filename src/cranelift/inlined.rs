//! Carries the origin of inlined instructions through the passes and into machine code.
//!
//! All that Cranelift keeps of an instruction is its source location, which is one number. So an
//! inlined instruction gets a number that the function does not use, a *stand-in*, and a table says
//! what that stands for. For example, if `f` calls `g` at its location 16, and `g` calls `h` at 5:
//!
//! ```text
//! an instruction of   has    which stands for
//! f                   17     (itself)
//! g                   A      location 5 of g, called at 16
//! h                   B      location 2 of h, called at A
//! ```
//!
//! A pass that copies or moves an instruction with its location thus keeps its inline stack.
//!
//! The table travels in the function, so that it is there whoever inlines and on whichever thread.
//! It is one of the function's immediates, which has no effect since no instruction names it.

use super::control_flow::{has_effect, instructions};
use super::prelude::*;
use crate::util::hash::{Map, Set};

/// How the immediate that holds the table starts. Four words for each stand-in follow.
const HEADING: &[u8] = b"\xffprobelf's inlined locations";
/// The search for unused numbers starts here, far from offsets, lines and indices. From Cranelift
/// 0.137 on, a location has only 31 bits.
const FIRST_STAND_IN: u32 = 0x6000_0000;

/// What a stand-in stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub function: FuncId,
    /// As the front end gave it in `function`.
    pub location: SourceLoc,
    /// That of the call that was inlined. It may be a stand-in itself.
    pub call: SourceLoc,
}

/// The stand-ins of one function.
#[derive(Clone, Default)]
pub(super) struct Inlined(Map<SourceLoc, Origin>);

impl Inlined {
    /// `None` unless a table has been stored in `function`.
    pub fn of(function: &ir::Function) -> Option<Self> {
        let bytes = &function.dfg.immediates[table_in(function)?].as_slice()[HEADING.len()..];
        let entries = bytes.as_chunks().0.as_chunks().0.iter().map(|words: &[[u8; 4]; 4]| {
            let [stand_in, function, location, call] = words.map(u32::from_le_bytes);
            let [stand_in, location, call] = [stand_in, location, call].map(SourceLoc::new);
            (stand_in, Origin { function: FuncId::from_bits(function), location, call })
        });
        Some(Self(entries.collect()))
    }

    pub fn store(&self, function: &mut ir::Function) {
        let words = self.0.iter().flat_map(|(stand_in, it)| {
            [stand_in.bits(), it.function.as_bits(), it.location.bits(), it.call.bits()]
        });
        let bytes = HEADING.iter().copied().chain(words.flat_map(u32::to_le_bytes)).collect();
        match table_in(function) {
            Some(table) => function.dfg.immediates[table] = bytes,
            None => _ = function.dfg.immediates.push(bytes),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The origins behind a location, innermost first. There are none unless it is a stand-in.
    pub fn origins(&self, location: SourceLoc) -> impl Iterator<Item = &Origin> {
        std::iter::successors(self.0.get(&location), |origin| self.0.get(&origin.call))
    }

    /// The function's own location, which for inlined code is that of the outermost call.
    pub fn outermost(&self, location: SourceLoc) -> SourceLoc {
        self.origins(location).last().map_or(location, |origin| origin.call)
    }

    /// Leaves `function` with the locations that it would have if nobody had asked for origins.
    pub fn remove_from(&self, function: &mut ir::Function) {
        for inst in Vec::from_iter(instructions(function)) {
            function.set_srcloc(inst, self.outermost(function.srcloc(inst)));
        }
        Self::default().store(function);
    }
}

fn table_in(function: &ir::Function) -> Option<ir::Immediate> {
    let mut immediates = function.dfg.immediates.iter();
    immediates.find(|(_, bytes)| bytes.as_slice().starts_with(HEADING)).map(|it| it.0)
}

/// Hands out stand-ins while calls are inlined into one function.
pub(crate) struct StandIns {
    table: Inlined,
    numbers: Map<Origin, SourceLoc>,
    taken: Set<SourceLoc>,
    next: u32,
}

impl StandIns {
    pub fn new(function: &mut ir::Function) -> Self {
        let table = Inlined::of(function).unwrap_or_default();
        let mut taken = Set::from_iter(instructions(function).map(|inst| function.srcloc(inst)));
        taken.extend(table.0.iter().flat_map(|(&stand_in, origin)| [stand_in, origin.call]));
        // Cranelift stores a location as its distance from a base, and takes -1 to mean none.
        let unstorable = SourceLoc::new(ensure_base(function).bits().wrapping_sub(1));
        taken.extend([unstorable, SourceLoc::default()]);
        let numbers = table.0.iter().map(|(&stand_in, &origin)| (origin, stand_in)).collect();
        Self { table, numbers, taken, next: FIRST_STAND_IN }
    }

    /// The stand-in for `location` of the function `callee`, whose table is `within`, in a copy that
    /// replaces the call at `call`.
    pub fn of_copy(
        &mut self,
        (callee, within): (FuncId, &Inlined),
        location: SourceLoc,
        call: SourceLoc,
    ) -> SourceLoc {
        let first = Origin { function: callee, location: within.outermost(location), call };
        let first = self.stand_in(first);
        let nested = Vec::from_iter(within.origins(location));
        nested.into_iter().rfold(first, |call, &origin| self.stand_in(Origin { call, ..origin }))
    }

    fn stand_in(&mut self, origin: Origin) -> SourceLoc {
        *self.numbers.entry(origin).or_insert_with(|| {
            while !self.taken.insert(SourceLoc::new(self.next)) {
                self.next = self.next.wrapping_add(1);
            }
            self.table.0.insert(SourceLoc::new(self.next), origin);
            SourceLoc::new(self.next)
        })
    }

    pub fn store(self, function: &mut ir::Function) {
        self.table.store(function);
    }
}

/// Returns the base of the function's locations, and gives it one if it has none.
///
/// The first cursor to be given a location sets the base, even to none. The function then drops
/// every location, and only new parameters can change that.
fn ensure_base(function: &mut ir::Function) -> SourceLoc {
    let zero = SourceLoc::new(0);
    if function.params.ensure_base_srcloc(zero).is_default() {
        let former = std::mem::replace(&mut function.params, ir::Function::new().params);
        // Each name must keep its number, even one that is there twice.
        for (number, name) in former.user_named_funcs() {
            let unique = UserExternalName::new(u32::MAX, number.as_u32());
            let number = function.params.ensure_user_func_name(unique);
            function.params.reset_user_func_name(number, name.clone());
        }
        function.srclocs.clear();
    }
    function.params.ensure_base_srcloc(zero)
}

/// The computations in `block` that have no location, each with that of the instruction which they
/// lead up to.
///
/// What Cranelift's optimizer rewrites or recomputes loses its location, and is put right before
/// its first use. It never does that to an instruction with an effect.
pub(super) fn lost_locations(
    function: &ir::Function,
    block: Block,
) -> impl Iterator<Item = (Inst, SourceLoc)> {
    let mut next = SourceLoc::default();
    function.layout.block_insts(block).rev().filter_map(move |inst| {
        let own = function.srcloc(inst);
        if !own.is_default() || has_effect(function, inst) {
            next = own;
            return None;
        }
        (!next.is_default()).then_some((inst, next))
    })
}
