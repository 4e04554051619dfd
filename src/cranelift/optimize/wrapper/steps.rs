//! The one list of what is done to an optimized function, and the loop that does it.

use std::mem;

use super::body::{Body, take_function};
use super::expand::Expansion;
use super::passes::{
    chains, fusion, layout, loads, merging, parameters, sinking, spilling, stores, switch,
    threading, waiting,
};
use super::prelude::*;
use super::settings::Pass;
use super::shared::Shared;
use super::summary::Summary;
use super::variants::Variant;
use codegen::verify_function;
use cranelift::error::backend;
use cranelift::marks::Marks;

#[derive(Clone, Copy)]
pub(super) enum Step {
    /// Cranelift's own optimizer, so that the function's size can be judged.
    FirstSimplification,
    Run(Pass),
    /// Moves the marks into a table, since every later step would take them for fences.
    SetMarksAside,
    /// [`Pass::Spilling`], which leaves this many registers to Cranelift.
    Spill {
        spare: usize,
    },
    /// Cranelift's own optimizer again, on all that inlining has brought together.
    LastSimplification,
}

/// So far a function is what the plain build makes of it.
pub(super) const FIRST_STEPS: &[Step] = &[Step::FirstSimplification];

/// Every function goes through these too before any inlining is planned.
pub(super) const EARLY_STEPS: &[Step] = &[Step::Run(Pass::Parameters), Step::Run(Pass::Threading)];

pub(super) const LATE_STEPS: &[Step] = &[
    Step::Run(Pass::Inlining),
    Step::Run(Pass::Threading),
    Step::Run(Pass::Parameters),
    Step::SetMarksAside,
    Step::Run(Pass::Loads),
    Step::LastSimplification,
    Step::Run(Pass::Cases),
    Step::Run(Pass::Fusion),
    Step::Run(Pass::Sinking),
];

/// These run once for each [`Variant`].
pub(super) fn last_steps(variant: Variant) -> Vec<Step> {
    let layout = variant.lays_out.then_some(Step::Run(Pass::Layout));
    variant.spare_registers.map(|spare| Step::Spill { spare }).into_iter().chain(layout).collect()
}

impl Step {
    fn name(self) -> &'static str {
        match self {
            Self::FirstSimplification | Self::LastSimplification => "simplification",
            Self::SetMarksAside => "setting marks aside",
            Self::Spill { .. } => Pass::Spilling.name(),
            Self::Run(pass) => pass.name(),
        }
    }
}

#[derive(Debug, thiserror::Error)]
#[error("{0} has left it invalid: {1}")]
struct Broken(&'static str, String);

/// A function on its way through the steps.
pub(super) struct Job<'a, 'plan> {
    pub shared: &'a Shared<'a>,
    pub context: &'a mut Context,
    pub id: FuncId,
    pub body: Body,
    /// Cranelift's optimizer must not see marks. They are here until the first simplification is
    /// done, then in the function, and here again once they are set aside.
    pub marks: Marks,
    pub expansion: Option<&'a mut Expansion<'plan>>,
    pub summary: &'a mut Summary,
}

impl Job<'_, '_> {
    pub fn run(mut self, steps: &[Step]) -> ModuleResult<(Body, Marks)> {
        for &step in steps {
            if matches!(step, Step::Run(pass) if !self.shared.settings.runs(pass)) {
                continue;
            }
            self.take(step)?;
            if !matches!(step, Step::SetMarksAside) {
                self.shared.snapshot(self.id, step.name(), &self.body.function, self.summary);
            }
            if self.shared.settings.verify_passes {
                verify_function(&self.body.function, self.shared.host.isa)
                    .map_err(|errors| backend(Broken(step.name(), errors.to_string())))?;
            }
        }
        Ok((self.body, self.marks))
    }

    fn take(&mut self, step: Step) -> ModuleResult<()> {
        let host = &self.shared.host;
        let Body { function, counts } = &mut self.body;
        match step {
            Step::FirstSimplification => {
                simplify(self.context, function, &*host.early_isa)?;
                if host.reads_marks() {
                    self.marks.put_back(function, self.id);
                }
            }
            Step::SetMarksAside => self.marks = Marks::take(function, self.id, |_| true),
            Step::LastSimplification => {
                host.instrument(function, &self.marks)?;
                let fences = waiting::protect(function);
                simplify(self.context, function, &*host.late_isa)?;
                waiting::remove(function, fences);
            }
            Step::Run(Pass::Inlining) => {
                if let Some(expansion) = &mut self.expansion {
                    expansion.carry_out(&mut self.body, host.keeps_inline_stacks(), self.summary);
                }
            }
            // Only inlining gives a second round of threading something new to find.
            Step::Run(Pass::Threading)
                if self.expansion.is_some() && self.summary.inlined_calls == 0 => {}
            Step::Run(Pass::Threading) => {
                self.summary.threaded_jumps += threading::thread_checked(function, counts)
            }
            Step::Run(Pass::Cases) => {
                self.marks.forget(&chains::rebuild(function, counts));
                self.summary.tested_cases += switch::test_checked(function, counts)
            }
            Step::Run(Pass::Parameters) => {
                parameters::remove_redundant(function);
                merging::merge_blocks(function);
            }
            Step::Run(Pass::Loads) => loads::remove_repeated(host.isa, function),
            Step::Run(Pass::Fusion) => fusion::fuse(function),
            Step::Spill { spare } => spilling::spill(function, counts, spare),
            Step::Run(Pass::Sinking) => _ = sinking::sink_checked(function, counts),
            Step::Run(Pass::Layout) => layout::lay_out_checked(function, counts),
            Step::Run(Pass::Promotion | Pass::Order | Pass::Spilling | Pass::Variants) => {
                unreachable!("none of these is a step of its own")
            }
        }
        Ok(())
    }
}

fn simplify(
    context: &mut Context,
    function: &mut ir::Function,
    isa: &dyn TargetIsa,
) -> ModuleResult<()> {
    stores::protect_from(isa, function);
    context.clear();
    mem::swap(&mut context.func, function);
    context.optimize(isa, &mut ControlPlane::default())?;
    *function = take_function(context);
    Ok(())
}
