//! The first stage: finds a function's counts, and simplifies it so that its size can be judged.

use std::collections::BTreeMap;
use std::mem;

use cranelift_codegen::control::ControlPlane;
use cranelift_codegen::{Context, ir};
use cranelift_module::{FuncId, ModuleResult};

use super::body::{Body, Prepared, Reason, Shared, State, Warm};
use super::{Pass, Pending};
use crate::cranelift::Counts;
use crate::cranelift::numbering::{callee, calls_of};
use crate::cranelift::optimize::passes::{hazards, size};
use crate::cranelift::optimize::{BlockCounts, thread_jumps};
use crate::cranelift::sources::{Numbered, Sources};
use crate::profile::Profile;

impl Shared<'_> {
    pub fn prepare(
        &self,
        context: &mut Context,
        id: FuncId,
        Pending { function, wants_disassembly }: Pending,
        profile: Option<&Profile>,
    ) -> ModuleResult<Prepared> {
        context.clear();
        context.func = function;
        context.verify_if(&*self.targets.whole)?;
        let none = Sources::default();
        let sources = self.own.map_or(&none, |own| &own.sources);
        let numbered = sources.take_marks(id, &mut context.func);
        if let Some(own) = self.own {
            own.check_symbols(id, &context.func, &numbered.marks)?;
        }

        let counts = profile.map(|profile| {
            Counts::of_declared(
                self.declarations,
                self.unit_name(),
                id,
                &numbered.numbering,
                profile,
            )
        });
        let plain = |context: &mut Context, reason| State::Plain(take_function(context), reason);
        let state = match counts.transpose().map(Option::flatten) {
            Err(stale) => plain(context, Reason::Stale(stale)),
            Ok(None) => plain(context, Reason::NotInProfile),
            Ok(Some(counts)) if counts.is_all_zero() => plain(context, Reason::NeverRan),
            Ok(Some(_)) if hazards::has_hidden_control_flow(&context.func, self.declarations) => {
                plain(context, Reason::HiddenControlFlow)
            }
            Ok(Some(mut counts)) => {
                if let Some(source) = sources.get(id).filter(|_| numbered.was_marked) {
                    counts.set_counted_blocks(&source.blocks);
                }
                State::Warm(self.simplify(context, id, &numbered, &counts)?)
            }
        };
        let size = match &state {
            State::Warm(warm) => size::of_function(&warm.body.function),
            State::Plain(function, _) if profile.is_some() => size::of_function(function),
            State::Plain(function, _) => function.dfg.num_insts() as u64,
        };
        Ok(Prepared { id, wants_disassembly, numbered, size, state })
    }

    fn simplify(
        &self,
        context: &mut Context,
        id: FuncId,
        numbered: &Numbered,
        measured: &Counts,
    ) -> ModuleResult<Warm> {
        let flow = measured.infer(&context.func);
        let mut counts = BlockCounts::new(&mut context.func, &flow);
        context.optimize(&*self.targets.early, &mut ControlPlane::default())?;
        let mut function = take_function(context);
        if self.own.is_some_and(|own| own.config.is_profiled()) {
            numbered.marks.put_back(&mut function, id);
        }
        let threaded_jumps = if self.settings.runs(Pass::Threading) {
            thread_jumps(&mut function, &mut counts)
        } else {
            0
        };

        let indirect = calls_of(&function).filter(|&call| callee(&function.dfg, call).is_none());
        let targets = BTreeMap::from_iter(indirect.map(|call| {
            let targets = measured.call_targets(call).into_iter();
            (call, targets.map(|(name, count)| (name.to_owned(), count)).collect())
        }));
        Ok(Warm { body: Body { function, counts }, targets, threaded_jumps })
    }
}

pub(super) fn take_function(context: &mut Context) -> ir::Function {
    mem::replace(&mut context.func, ir::Function::new())
}
