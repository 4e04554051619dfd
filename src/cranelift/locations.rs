//! Finds the source location and the inline stack of each stretch of a function's machine code.

use std::ops::Range;

use super::inlined::{Inlined, lost_locations};
use super::prelude::*;
use crate::util::hash::Set;

/// A stretch of a function's machine code, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InlineStack {
    /// From the start of the function, in bytes.
    pub offsets: Range<u32>,
    /// Outermost first, so the first is in the function itself. The last has the location of the
    /// code, and each of the others that of an inlined call.
    pub frames: Vec<InlineFrame>,
}

/// One level of an [`InlineStack`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct InlineFrame {
    /// The function, as the front end built it.
    pub function: FuncId,
    /// What the front end gave the instruction in that function, if anything.
    pub location: Option<SourceLoc>,
}

/// The locations of one function's machine code.
#[derive(Clone, Default)]
pub(super) struct Locations {
    /// Where each stretch starts, and its location, which may be a stand-in or the default. The
    /// first starts at 0, unless there are none.
    stretches: Vec<(u32, SourceLoc)>,
    inlined: Inlined,
}

impl Locations {
    /// Has `compile` generate the code of the function in `context`, and finds its locations.
    ///
    /// If `is_shown`, the front end may read the context afterwards, and must find only its own
    /// locations there. Those of compiled code cannot be changed, so a function with inlined code is
    /// then compiled twice. Locations have no effect on the code.
    pub fn find<T>(
        context: &mut Context,
        is_shown: bool,
        mut compile: impl FnMut(&mut Context) -> ModuleResult<T>,
    ) -> ModuleResult<(T, Self)> {
        let inlined = Inlined::of(&context.func).unwrap_or_default();
        if inlined.is_empty() || !is_shown {
            return Ok((compile(context)?, Self::of(context, inlined)));
        }
        let mut twin = Context::for_function(context.func.clone());
        inlined.remove_from(&mut context.func);
        let result = compile(context)?;
        compile(&mut twin)?;
        Ok((result, Self::of(&twin, inlined)))
    }

    fn of(context: &Context, inlined: Inlined) -> Self {
        let (function, code) = (&context.func, context.compiled_code().expect("it was compiled"));
        let lost = function.layout.blocks().flat_map(|block| lost_locations(function, block));
        let follows_lost = Set::from_iter(lost.map(|(_, location)| location));

        let (mut stretches, mut end) = (Vec::new(), 0);
        for (offsets, location) in differences::locations(code).filter(|it| !it.1.is_default()) {
            // A gap at the start is the prologue.
            if end < offsets.start {
                let is_lost = end > 0 && follows_lost.contains(&location);
                stretches.push((end, if is_lost { location } else { SourceLoc::default() }));
            }
            stretches.push((offsets.start, location));
            end = offsets.end;
        }
        if end < code.buffer.total_size() {
            stretches.push((end, SourceLoc::default()));
        }
        stretches.dedup_by_key(|stretch| stretch.1);
        Self { stretches, inlined }
    }

    /// The stacks of the function `id`, which has `size` bytes.
    pub fn stacks(&self, id: FuncId, size: u32) -> Vec<InlineStack> {
        let frame = |function, location: SourceLoc| InlineFrame {
            function,
            location: (!location.is_default()).then_some(location),
        };
        let unknown = [(0, SourceLoc::default())];
        let stretches = if self.stretches.is_empty() { &unknown } else { &self.stretches[..] };
        let ends = stretches.iter().skip(1).map(|next| next.0).chain([size]);
        let stacks = stretches.iter().zip(ends).map(|(&(start, location), end)| {
            let callees = self.inlined.origins(location).map(|it| frame(it.function, it.location));
            let mut frames =
                Vec::from_iter(callees.chain([frame(id, self.inlined.outermost(location))]));
            frames.reverse();
            InlineStack { offsets: start..end, frames }
        });
        stacks.filter(|stack| !stack.offsets.is_empty()).collect()
    }
}
