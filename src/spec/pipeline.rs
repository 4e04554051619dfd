//! Lets one thread make items while the caller's uses those that are already made.

use std::num::NonZeroUsize;
use std::sync::mpsc::{channel, sync_channel};
use std::thread;

use super::fault::Fault;
use super::model::Item;

/// How many items are handed over together.
const BATCH: usize = 16;
/// How many batches the producer may be ahead.
const LEAD: usize = 4;

/// Takes the next item. If it fails, no more are wanted.
pub(crate) type Yield<'y, 's> = dyn FnMut(Item<'s>) -> Result<(), Fault> + 'y;

/// Looks at an item, which comes with its position.
pub(crate) type Visitor<'v, 's> = dyn FnMut(usize, &Item<'s>) -> Result<(), Fault> + 'v;

/// Whether a second thread is allowed, and is worth starting for this much input.
pub(crate) fn may_spawn(threads: NonZeroUsize, bytes: usize) -> bool {
    threads.get() > 1 && bytes >= 128 << 10
}

/// Visits each item that `produce` yields, in order, until either fails.
///
/// With `may_spawn`, `produce` runs on a thread of its own if one can be started. The result is the
/// same either way.
pub(crate) fn run<'s>(
    may_spawn: bool,
    produce: impl Fn(&mut Yield<'_, 's>) -> Result<(), Fault> + Sync,
    visit: &mut Visitor<'_, 's>,
) -> Result<(), Fault> {
    let mut position = 0;
    let mut consume = |item: &Item<'s>| {
        visit(position, item).map_err(|fault| fault.in_item(position))?;
        position += 1;
        Ok(())
    };
    let outcome = may_spawn.then(|| on_two_threads(&produce, &mut consume)).flatten();
    outcome.unwrap_or_else(|| produce(&mut |item| consume(&item)))
}

/// It is `None` if no thread can be started.
fn on_two_threads<'s>(
    produce: &(impl Fn(&mut Yield<'_, 's>) -> Result<(), Fault> + Sync),
    consume: &mut impl FnMut(&Item<'s>) -> Result<(), Fault>,
) -> Option<Result<(), Fault>> {
    let (sender, batches) = sync_channel::<Vec<Item>>(LEAD);
    // Used batches go back to be freed. An allocator is much slower to free another thread's memory.
    let (returner, used) = channel::<Vec<Item>>();
    let producer = move || {
        let mut batch = Vec::new();
        let produced = produce(&mut |item| {
            batch.push(item);
            if batch.len() == BATCH {
                let mut next = used.try_iter().last().unwrap_or_default();
                next.clear();
                // This fails only after the consumer has, whose fault is the one reported.
                sender.send(std::mem::replace(&mut batch, next)).map_err(Fault::new)?;
            }
            Ok(())
        });
        // What came before a failure is consumed, since that may fail earlier.
        _ = sender.send(batch);
        produced
    };
    thread::scope(|scope| {
        let producer = thread::Builder::new().spawn_scoped(scope, producer).ok()?;
        let consumed = batches.into_iter().try_for_each(|batch| {
            batch.iter().try_for_each(&mut *consume)?;
            _ = returner.send(batch);
            Ok(())
        });
        let produced = producer.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Some(consumed.and(produced))
    })
}
