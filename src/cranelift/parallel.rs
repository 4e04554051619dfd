//! Spreads the functions over threads.

use std::cmp::Reverse;
use std::num::NonZeroUsize;
use std::sync::{Mutex, PoisonError};
use std::{iter, panic, thread};

use super::error::catching;
use super::prelude::*;

/// As much as a main thread usually has, so that what compiles there compiles on any thread.
const STACK_SIZE: usize = 8 << 20;

/// Does `work` on each item, and returns the results in the order of the items. Each thread lends
/// `work` a context to reuse. A panic becomes that item's error.
///
/// The costliest items start first, so that no thread is left with a large one at the end.
pub(super) fn map<T: Send, R: Send>(
    threads: NonZeroUsize,
    items: Vec<T>,
    cost: impl Fn(&T) -> u64,
    work: impl Fn(&mut Context, T) -> ModuleResult<R> + Sync,
) -> Vec<ModuleResult<R>> {
    let helpers = threads.get().min(items.len()).saturating_sub(1);
    let mut queue = Vec::from_iter(items.into_iter().enumerate());
    queue.sort_by_cached_key(|(_, item)| Reverse(cost(item)));
    let queue = Mutex::new(queue.into_iter());
    let drain = || {
        let mut context = Context::new();
        let items = iter::from_fn(|| queue.lock().unwrap_or_else(PoisonError::into_inner).next());
        Vec::from_iter(items.map(|(position, item)| {
            let result = catching(|| work(&mut context, item));
            (position, result.inspect_err(|_| context = Context::new()))
        }))
    };

    let mut results = thread::scope(|scope| {
        // If the system has no more threads to give, those that there are do the work.
        let spawn =
            |_| thread::Builder::new().stack_size(STACK_SIZE).spawn_scoped(scope, drain).ok();
        let helpers = Vec::from_iter((0..helpers).map_while(spawn));
        let mut results = drain();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        results
    });
    results.sort_by_cached_key(|&(position, _)| position);
    results.into_iter().map(|(_, result)| result).collect()
}
