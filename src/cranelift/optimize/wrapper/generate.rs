//! The stage that runs the remaining passes on one function, and generates its machine code.

use std::sync::Arc;
use std::{iter, slice};

use super::body::{Body, Code, Evidence, Output, Prepared, State};
use super::expand::{Callees, Expansion};
use super::frames::{Meter, PlainStack};
use super::passes::block_counts::scaled;
use super::passes::{CallGraphNode, size, spilling, stores, waiting};
use super::plan::{self, Choice, Outline};
use super::prelude::*;
use super::shallow::Shallow;
use super::shared::Shared;
use super::steps::{Job, LATE_STEPS, last_steps};
use super::summary::{Obstacle, Summary};
use super::variants::{UP_TO_NO_SPILLING, VARIANTS, Variant};
use super::{Pass, weighing};
use cranelift::error::catching;
use cranelift::marks::Marks;
use cranelift::references::declared_callee;

/// A function that is about to be compiled. It shares in the functions that it copies, so that each
/// is freed after its last use.
pub(super) struct Task {
    pub function: Arc<Prepared>,
    pub outline: Outline,
    pub callees: Callees,
    /// How many variants of it may be compiled.
    pub variants: usize,
}

/// A function that is ready to be defined.
pub(super) struct Generated {
    pub id: FuncId,
    pub output: Output,
    /// What runs in it. `None` if the function was not optimized by counts.
    pub activity: Option<CallGraphNode>,
    pub never_ran: bool,
    /// What the passes did to it.
    pub summary: Summary,
}

/// One variant of a function, compiled.
struct Finished {
    code: Code,
    /// What the inner module gets, if that is not the code.
    for_module: Option<Output>,
    cost: f64,
    summary: Summary,
}

/// Compiles one function.
pub(super) struct Generator<'a> {
    pub shared: &'a Shared<'a>,
    pub shallow: &'a Shallow,
    pub context: &'a mut Context,
}

impl Generator<'_> {
    pub fn generate(mut self, task: &Task) -> ModuleResult<Generated> {
        let (function, id, mut summary) = (&*task.function, task.function.id, Summary::default());
        self.shared.snapshot(id, "the front end", &function.original, &mut summary);
        let optimized = match &function.state {
            State::Plain => Err(None),
            State::LeftAlone(obstacle) => Err(Some(obstacle.clone())),
            State::Warm(_) => self.optimized(task, &mut summary)?.map_err(Some),
        };
        let (output, activity) = match optimized {
            Ok((output, activity)) => (output, function.runs.then_some(activity)),
            Err(obstacle) => {
                if let Some(obstacle) = obstacle {
                    summary.leave_alone(self.shared.host.declarations, id, obstacle);
                }
                (self.plain(function)?, None)
            }
        };
        let never_ran = matches!(function.evidence, Evidence::NeverRan);
        Ok(Generated { id, output, activity, never_ran, summary })
    }

    fn plain(&mut self, function: &Prepared) -> ModuleResult<Output> {
        let Prepared { ref original, wants_disassembly, ref plain_code, .. } = *function;
        if !self.shared.host.takes_code {
            Ok(Output::Body { function: original.clone(), wants_disassembly })
        } else if let Some(Some(code)) = plain_code.get() {
            Ok(Output::Code(Code::clone(code)))
        } else {
            self.shared.host.compile_plainly(self.context, function).map(Output::Code)
        }
    }

    /// Inlines less and less, until the frame is small enough.
    fn optimized(
        &mut self,
        task: &Task,
        summary: &mut Summary,
    ) -> ModuleResult<Result<(Output, CallGraphNode), Obstacle>> {
        let (mut choices, mut least_variants) = (task.outline.choices.clone(), 1);
        loop {
            let mut done = Summary { optimized: 1, ..task.function.planned().summary.clone() };
            match catching(|| self.attempt(task, &choices, least_variants, &mut done)) {
                Ok(Some(result)) => {
                    summary.add(&mut done);
                    return Ok(Ok(result));
                }
                // The slots of spilling may be what is too much.
                Ok(None) if choices.is_empty() && least_variants == 1 => {
                    least_variants = UP_TO_NO_SPILLING
                }
                Ok(None) if choices.is_empty() => return Ok(Err(Obstacle::FrameTooLarge)),
                Ok(None) => self.drop_heavier_half(&mut choices, &task.callees),
                Err(error) if self.shared.settings.verify_passes => return Err(error),
                // Cranelift does not support every shape on every target. If the function itself is
                // at fault, the plain compile will say so.
                Err(error) => {
                    *self.context = Context::new();
                    return Ok(Err(Obstacle::Failed(error.to_string())));
                }
            }
        }
    }

    /// `None` if the frame has grown too much.
    fn attempt(
        &mut self,
        Task { function: root, outline, callees, variants: allotted }: &Task,
        choices: &[Choice],
        least_variants: usize,
        summary: &mut Summary,
    ) -> ModuleResult<Option<(Output, CallGraphNode)>> {
        let (shared, context, id) = (self.shared, &mut *self.context, root.id);
        let mut expansion = Expansion { callees, choices, stack: PlainStack::new(root) };
        let (body, marks) = (root.planned().body.clone(), Marks::default());
        let job =
            Job { shared, context, id, body, marks, expansion: Some(&mut expansion), summary };
        let (body, marks) = job.run(LATE_STEPS)?;
        let activity = activity(id, &body, outline.calls);

        let mut variants = self.variants(&body.function);
        variants.truncate(
            if shared.settings.runs(Pass::Variants) { *allotted } else { 1 }.max(least_variants),
        );
        let mut shaped = Vec::<(Body, Summary)>::new();
        for (body, variant) in iter::repeat_n(body, variants.len()).zip(variants) {
            let (body, summary) = self.shape(id, body, variant)?;
            // Where registers are not scarce, several variants come out the same.
            if shaped.iter().all(|it| it.0.function != body.function) {
                shaped.push((body, summary));
            }
        }
        summary.dropped_variants = shaped.len() - 1;
        let is_weighed = shaped.len() > 1;
        let finished = shaped.into_iter().map(|it| self.finish(root, it, &marks, is_weighed));
        let mut finished = finished.collect::<ModuleResult<Vec<_>>>()?;
        finished.sort_by(|a, b| a.cost.total_cmp(&b.cost));
        let mut meter = Meter { shared, context: self.context };
        let mut fitting = finished
            .into_iter()
            .filter(|it| expansion.stack.allows(&mut meter, self.shallow, &it.code));
        let Some(Finished { code, for_module, summary: mut last, .. }) = fitting.next() else {
            return Ok(None);
        };
        summary.add(&mut last);
        Ok(Some((for_module.unwrap_or(Output::Code(code)), activity)))
    }

    /// The variants that are possible for this function.
    fn variants(&self, function: &ir::Function) -> Vec<Variant> {
        let Shared { host, settings, .. } = self.shared;
        // A module that generates the code would optimize the spills away.
        let spills = settings.runs(Pass::Spilling)
            && host.takes_code
            && spilling::applies(host.isa, function);
        VARIANTS.into_iter().filter(|it| spills || it.spare_registers.is_none()).collect()
    }

    /// Runs the passes in which the variants differ.
    fn shape(&mut self, id: FuncId, body: Body, variant: Variant) -> ModuleResult<(Body, Summary)> {
        let (shared, context, marks) = (self.shared, &mut *self.context, Marks::default());
        let mut summary = Summary::default();
        let job = Job { shared, context, id, body, marks, expansion: None, summary: &mut summary };
        Ok((job.run(&last_steps(variant))?.0, summary))
    }

    fn finish(
        &mut self,
        root: &Prepared,
        (Body { mut function, counts }, summary): (Body, Summary),
        marks: &Marks,
        is_weighed: bool,
    ) -> ModuleResult<Finished> {
        let (shared, context) = (self.shared, &mut *self.context);
        // If the inner module is to compile the function, we do so too, only to judge it.
        let wants_disassembly = root.wants_disassembly;
        let for_module = (!shared.host.takes_code).then(|| {
            stores::protect_from(shared.host.isa, &mut function);
            waiting::protect(&mut function);
            Output::Body { function: function.clone(), wants_disassembly }
        });
        let mut code = shared.host.compile_optimized(context, root, function, marks, is_weighed)?;
        let listing = code.machine_code.vcode.take();
        let cost = listing.as_ref().and_then(|it| weighing::cost(&code.function, &counts, it));
        code.machine_code.vcode = listing.filter(|_| wants_disassembly);
        Ok(Finished { code, for_module, cost: cost.unwrap_or(f64::INFINITY), summary })
    }

    /// Keeps the calls whose callees have the smallest frames. Among equals, the best come first.
    /// Forced ones go only when no other is left, and those of one size go together.
    fn drop_heavier_half(&mut self, choices: &mut Vec<Choice>, callees: &Callees) {
        let mut meter = Meter { shared: self.shared, context: self.context };
        let mut weight = |choice: &Choice| {
            let copies = plan::flatten(slice::from_ref(choice));
            copies.map(|it| meter.plain_frame(&callees[&it.site.callee], u64::MAX)).max()
        };
        choices.sort_by_cached_key(|choice| (!choice.site.is_forced, weight(choice)));
        let forced = choices.partition_point(|choice| choice.site.is_forced);
        if forced < choices.len() {
            return choices.truncate(forced.midpoint(choices.len()));
        }
        let mut weights = Vec::from_iter(choices.iter().map(&mut weight));
        weights.dedup();
        choices.retain(|choice| weight(choice) < weights[weights.len() / 2]);
    }
}

/// What runs in the copy of a function that is not inlined. `calls` is how many of the calls that its
/// counts tell of still come to this copy.
fn activity(id: FuncId, Body { function, counts }: &Body, calls: u64) -> CallGraphNode {
    let all_calls = counts.entry(function);
    let share = |count| if calls < all_calls { scaled(count, calls, all_calls) } else { count };
    let mut node = CallGraphNode::new(id, 0, 0);
    for block in function.layout.blocks() {
        let count = share(counts[block]);
        for inst in function.layout.block_insts(block) {
            let size = size::of_instruction(function, inst);
            node.size += size;
            node.work = node.work.saturating_add(count.saturating_mul(size.max(1)));
            node.calls.extend(declared_callee(function, inst).map(|callee| (callee, count)));
        }
    }
    node
}
