//! Lets one thread make values while the caller's uses those that are already made.

use std::sync::mpsc::{channel, sync_channel};
use std::thread;

use super::fault::Fault;

/// Values are handed over together once they stand for this many bytes of input.
const BATCH_BYTES: usize = 32 << 10;
/// How many batches the producer may be ahead.
const LEAD: usize = 4;
/// Less input than this is not worth a thread.
pub(crate) const LEAST_BYTES: usize = LEAD * BATCH_BYTES;

/// The consumer has failed, so the producer should return. This never reaches the caller.
pub(crate) struct Stopped;

impl From<Stopped> for Fault {
    fn from(Stopped: Stopped) -> Self {
        Self::new("stopped")
    }
}

/// Takes a value, and the bytes of input that it stands for.
pub(crate) type Yield<'a, T> = dyn FnMut(T, usize) -> Result<(), Stopped> + 'a;

/// Runs two jobs, at the same time if `may_spawn` and a thread can be started.
pub(crate) fn both<A: Send, B>(
    may_spawn: bool,
    a: impl Fn() -> A + Sync,
    b: impl FnOnce() -> B,
) -> (A, B) {
    thread::scope(|scope| {
        let other =
            may_spawn.then(|| thread::Builder::new().spawn_scoped(scope, &a).ok()).flatten();
        let b = b();
        (other.map_or_else(&a, finish), b)
    })
}

fn finish<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Passes each value that `produce` yields to `consume`, in order, until either fails.
///
/// With `may_spawn`, `produce` runs on a thread of its own if one can be started. The result is the
/// same either way.
pub(crate) fn run<T: Send, R: Send, E: Send>(
    may_spawn: bool,
    produce: impl Fn(&mut Yield<T>) -> Result<R, E> + Sync,
    mut consume: impl FnMut(&T) -> Result<(), E>,
) -> Result<R, E> {
    if may_spawn && let Some(outcome) = on_two_threads(&produce, &mut consume) {
        return outcome;
    }
    let mut consumed = Ok(());
    let produced = produce(&mut |value, _| {
        consumed = consume(&value);
        consumed.as_ref().map(drop).map_err(|_| Stopped)
    });
    consumed.and(produced)
}

fn on_two_threads<T: Send, R: Send, E: Send>(
    produce: &(impl Fn(&mut Yield<T>) -> Result<R, E> + Sync),
    consume: &mut impl FnMut(&T) -> Result<(), E>,
) -> Option<Result<R, E>> {
    let (sender, batches) = sync_channel::<Vec<T>>(LEAD);
    // Used batches go back to be freed. An allocator is much slower to free another thread's memory.
    let (returner, used) = channel::<Vec<T>>();
    let producer = move || {
        let (mut batch, mut bytes) = (Vec::new(), 0);
        let produced = produce(&mut |value, size| {
            batch.push(value);
            bytes += size;
            if bytes >= BATCH_BYTES {
                let mut next = used.try_iter().last().unwrap_or_default();
                next.clear();
                sender.send(std::mem::replace(&mut batch, next)).map_err(|_| Stopped)?;
                bytes = 0;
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
        Some(consumed.and(finish(producer)))
    })
}
