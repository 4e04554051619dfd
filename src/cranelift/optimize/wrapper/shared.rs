//! [`Shared`]: what all threads read while the pipeline runs.

use super::error::FinishError;
use super::host::Host;
use super::prelude::*;
use super::settings::{Settings, Wishes};
use super::summary::{Snapshot, Summary};
use cranelift::inlined::Inlined;
use cranelift::parallel;

pub(super) struct Shared<'a> {
    pub host: Host<'a>,
    pub settings: &'a Settings,
    pub wishes: &'a Wishes,
}

impl Shared<'_> {
    /// Does `work` for each function, on all threads. `describe` gives a function's id and size.
    pub fn for_each<T: Send, R: Send>(
        &self,
        functions: Vec<T>,
        describe: impl Fn(&T) -> (FuncId, u64),
        work: impl Fn(&mut Context, T) -> ModuleResult<R> + Sync,
    ) -> Result<Vec<R>, FinishError> {
        let ids = Vec::from_iter(functions.iter().map(|it| describe(it).0));
        let results = parallel::map(self.settings.threads, functions, |it| describe(it).1, work);
        let blame = |id, cause| FinishError::new(self.host.declarations, id, cause);
        results.into_iter().zip(ids).map(|(it, id)| it.map_err(|cause| blame(id, cause))).collect()
    }

    /// Keeps a copy of `function`, if the front end has asked for that.
    pub fn snapshot(
        &self,
        id: FuncId,
        after: &'static str,
        function: &ir::Function,
        summary: &mut Summary,
    ) {
        if self.wishes.dumped.contains(&id) {
            let mut body = function.clone();
            if let Some(inlined) = Inlined::of(function) {
                inlined.remove_from(&mut body);
            }
            summary.snapshots.push(Snapshot { function: id, after, body });
        }
    }
}
