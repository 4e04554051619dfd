//! The stage that runs the remaining passes on one function, and generates its machine code.

use std::slice;

use super::activity::Activity;
use super::body::{Shared, Source};
use super::expand::{Expansion, Sources};
use super::frames::{Meter, PlainStack};
use super::passes::stores;
use super::plan::{self, Choice, Outline};
use super::prelude::*;
use super::shallow::Shallow;
use super::steps::{Job, STEPS, take_function};
use super::{Obstacle, Summary};
use crate::format::probe::CfgHash;
use cranelift::error::catching;
use cranelift::marks::Marks;
use cranelift::probes::ProbeSites;

const FRONT_END: &str = "the front end";

/// A function that is about to be compiled.
pub(super) struct Task {
    pub id: FuncId,
    pub hash: CfgHash,
    pub wants_disassembly: bool,
    /// Its size in instructions, once inlining is done.
    pub size: u64,
    pub work: Work,
}

#[expect(clippy::large_enum_variant, reason = "most functions are plain")]
pub(super) enum Work {
    /// With why it is not optimized, if it otherwise would be.
    Plain(ir::Function, Marks, Option<Obstacle>),
    Optimize {
        /// The function's own position in the plan.
        position: usize,
        outline: Outline,
        sources: Sources,
        /// Whether its counts say how much it runs.
        runs: bool,
    },
}

/// A function that is ready to be defined.
pub(super) struct Generated {
    pub id: FuncId,
    pub hash: CfgHash,
    pub wants_disassembly: bool,
    pub output: Output,
    /// `None` if the function was not optimized by counts.
    pub activity: Option<Activity>,
    /// What the passes did to it.
    pub summary: Box<Summary>,
}

pub(super) struct Output {
    pub function: ir::Function,
    /// `None` if the inner module is to compile the function.
    pub code: Option<CompiledCode>,
    pub probes: ProbeSites,
}

/// Compiles one function.
struct Generator<'a> {
    shared: Shared<'a>,
    shallow: &'a Shallow,
    context: &'a mut Context,
    wants_disassembly: bool,
}

impl Shared<'_> {
    pub fn generate(
        &self,
        context: &mut Context,
        shallow: &Shallow,
        task: Task,
    ) -> ModuleResult<Generated> {
        let Task { id, hash, wants_disassembly, work, .. } = task;
        let mut summary = Box::<Summary>::default();
        let mut generator = Generator { shared: *self, shallow, context, wants_disassembly };
        let (output, activity) = match work {
            Work::Plain(function, marks, obstacle) => {
                self.snapshot(id, FRONT_END, &function, &mut summary);
                obstacle.into_iter().for_each(|it| summary.leave_alone(self.declarations, id, it));
                (generator.plain(function, &marks)?, None)
            }
            Work::Optimize { position, outline, sources, runs } => {
                let root = &*sources[&position];
                self.snapshot(id, FRONT_END, &root.original, &mut summary);
                match generator.optimized(root, outline, &sources, &mut summary)? {
                    Ok((output, activity)) => (output, runs.then_some(activity)),
                    Err(obstacle) => {
                        summary.leave_alone(self.declarations, id, obstacle);
                        (generator.plain(root.original.clone(), &root.marks)?, None)
                    }
                }
            }
        };
        Ok(Generated { id, hash, wants_disassembly, output, activity, summary })
    }
}

impl Generator<'_> {
    fn plain(&mut self, function: ir::Function, marks: &Marks) -> ModuleResult<Output> {
        let (shared, context) = (self.shared, self.start(function));
        let probes = if shared.generates_code() {
            shared.compile_plainly(context, marks)?
        } else {
            ProbeSites::default()
        };
        Ok(Output { function: take_function(context), code: context.take_compiled_code(), probes })
    }

    /// Inlines less and less, until the frame is small enough.
    fn optimized(
        &mut self,
        root: &Source,
        Outline { mut choices, calls }: Outline,
        sources: &Sources,
        summary: &mut Summary,
    ) -> ModuleResult<Result<(Output, Activity), Obstacle>> {
        loop {
            let mut expansion =
                Expansion { sources, choices: &choices, stack: PlainStack::new(root) };
            let mut done = Summary { optimized: 1, ..root.warm.summary.clone() };
            match catching(|| self.attempt(root, &mut expansion, calls, &mut done)) {
                Ok(Some(result)) => {
                    summary.add(&mut done);
                    return Ok(Ok(result));
                }
                Ok(None) if choices.is_empty() => return Ok(Err(Obstacle::FrameTooLarge)),
                Ok(None) => self.drop_heavier_half(&mut choices, sources),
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
        root: &Source,
        expansion: &mut Expansion,
        calls: u64,
        summary: &mut Summary,
    ) -> ModuleResult<Option<(Output, Activity)>> {
        let (shared, shallow, id, marks) = (self.shared, self.shallow, root.id, Marks::default());
        let (context, body) = (&mut *self.context, root.warm.body.clone());
        let job = Job { shared, context, id, body, marks, expansion: Some(expansion), summary };
        let (mut body, marks) = job.run(STEPS[1])?;
        let activity = Activity::of(id, &body.function, &body.counts, calls);

        // If the inner module is to compile the function, we do so too, only to see its frame.
        let for_module = (!shared.generates_code()).then(|| {
            stores::protect_from(&*shared.targets.whole, &mut body.function);
            body.function.clone()
        });
        let (context, control_plane) = (self.start(body.function), &mut ControlPlane::default());
        let mut probes = ProbeSites::default();
        match shared.own {
            Some(own) => probes = own.lower(context, control_plane, &marks)?,
            None if for_module.is_some() => {
                _ = context.compile(&*shared.targets.whole, control_plane)?
            }
            None => _ = context.compile(&*shared.targets.lowering, control_plane)?,
        }
        let code = context.take_compiled_code().expect("it was just compiled");
        let (compiled, meter) = (take_function(context), &mut Meter { shared, context });
        if !expansion.stack.allows(meter, shallow, &compiled, &code) {
            return Ok(None);
        }
        let code = for_module.is_none().then_some(code);
        let function = for_module.unwrap_or(compiled);
        Ok(Some((Output { function, code, probes }, activity)))
    }

    /// Keeps the calls whose callees have the smallest frames. Among equals, the best come first.
    /// Forced ones go only when no other is left, and those of one size go together.
    fn drop_heavier_half(&mut self, choices: &mut Vec<Choice>, sources: &Sources) {
        let mut meter = Meter { shared: self.shared, context: self.context };
        let mut weight = |choice: &Choice| {
            let copies = plan::flatten(slice::from_ref(choice));
            copies.map(|it| meter.plain_frame(&sources[&it.site.callee], u64::MAX)).max()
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

    fn start(&mut self, function: ir::Function) -> &mut Context {
        self.context.clear();
        self.context.func = function;
        self.context.set_disasm(self.wants_disassembly);
        self.context
    }
}
