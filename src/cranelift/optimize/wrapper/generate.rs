//! The stage that runs the remaining passes on one function, and generates its machine code.

use super::body::{Body, Shared};
use super::codegen::control::ControlPlane;
use super::codegen::{CompiledCode, Context, ir};
use super::expand::Expander;
use super::heat::Activity;
use super::module::{FuncId, ModuleResult};
use super::plan::Outline;
use super::prepare::take_function;
use super::root::marks::Marks;
use super::root::optimize::{lay_out, sink_to_rare_uses, test_dominant_cases, thread_jumps};
use super::root::probes::ProbeSites;
use super::{Pass, Summary};
use crate::format::probe::CfgHash;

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
    Plain(ir::Function, Marks),
    /// The function's position in the plan, and its outline.
    Optimize(usize, Outline),
}

/// A function that is ready to be defined.
pub(super) struct Generated {
    pub id: FuncId,
    pub hash: CfgHash,
    pub wants_disassembly: bool,
    pub function: ir::Function,
    /// `None` if the inner module is to compile the function.
    pub code: Option<CompiledCode>,
    pub probes: ProbeSites,
    /// `None` if the function was not optimized.
    pub activity: Option<Activity>,
    /// What the passes did to it.
    pub summary: Summary,
}

impl Expander<'_> {
    pub fn generate(&self, context: &mut Context, task: Task) -> ModuleResult<Generated> {
        let Task { id, hash, wants_disassembly, .. } = task;
        let settings = self.shared.settings;
        context.clear();
        context.set_disasm(wants_disassembly);
        let (mut summary, mut activity) = (Summary::default(), None);
        let probes = match task.work {
            Work::Plain(function, marks) => {
                context.func = function;
                self.shared.compile(context, &marks, None)?
            }
            Work::Optimize(position, outline) => {
                let body = self.expand(position, &outline.choices, &mut summary)?;
                let Body { mut function, mut counts } = body.into_owned();
                if settings.runs(Pass::Threading) && summary.inlined_calls > 0 {
                    summary.threaded_jumps = thread_jumps(&mut function, &mut counts);
                }
                if settings.runs(Pass::Cases) {
                    summary.tested_cases = test_dominant_cases(&mut function, &mut counts);
                }
                activity = Some(Activity::of(id, &function, &counts, outline.calls));
                let marks = Marks::take(&mut function, id, |_| true);
                context.func = function;
                let last_pass = |function: &mut ir::Function| {
                    if settings.runs(Pass::Sinking) {
                        sink_to_rare_uses(function, &counts);
                    }
                    if settings.runs(Pass::Layout) {
                        lay_out(function, &counts);
                    }
                };
                self.shared.compile(context, &marks, Some(&last_pass))?
            }
        };
        let (function, code) = (take_function(context), context.take_compiled_code());
        Ok(Generated { id, hash, wants_disassembly, function, code, probes, activity, summary })
    }
}

impl Shared<'_> {
    /// Takes the function in `context` as far towards machine code as the inner module allows.
    /// `last_pass` runs after Cranelift's optimizer.
    fn compile(
        &self,
        context: &mut Context,
        marks: &Marks,
        last_pass: Option<&dyn Fn(&mut ir::Function)>,
    ) -> ModuleResult<ProbeSites> {
        let control_plane = &mut ControlPlane::default();
        if let Some(own) = self.own {
            return own.generate_code(context, control_plane, marks, last_pass);
        }
        let (targets, as_bytes) = (self.targets, self.settings.define_as_bytes);
        if let Some(pass) = last_pass {
            context.optimize(
                if as_bytes { &*targets.whole } else { &*targets.early },
                control_plane,
            )?;
            pass(&mut context.func);
        }
        if as_bytes {
            let isa = if last_pass.is_some() { &targets.lowering } else { &targets.whole };
            context.compile(&**isa, control_plane)?;
        }
        Ok(ProbeSites::default())
    }
}
