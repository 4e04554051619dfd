//! Parses a long list on a thread of its own, while the caller builds what is already parsed.

use std::sync::mpsc::sync_channel;
use std::thread;

use super::list::{Place, parse_each};
use super::table::Read;
use crate::spec::fault::Fault;
use crate::spec::syntax::{Mark, Source};

/// The elements of this many bytes of text are handed over together.
const BATCH_BYTES: usize = 32 << 10;
/// How many batches the parser may be ahead.
const LEAD: usize = 4;

/// Does what `List::visit` does, with the same result. Returns `None`, having visited nothing, if
/// the text is too short to gain from a thread or none can be started.
pub(super) fn visit<'a, T: Read<'a> + Send>(
    source: Source<'a>,
    start: Mark,
    key: &'static str,
    visit: &mut dyn FnMut(Place, &T) -> Result<(), Fault>,
) -> Option<Result<bool, Fault>> {
    // In a spec of many objects, a list near the start may be short too, but a thread costs little.
    if source.text.len() - start.offset < LEAD * BATCH_BYTES {
        return None;
    }
    let (sender, batches) = sync_channel::<Vec<(Place, T)>>(LEAD);
    let parse = move || {
        let (mut batch, mut batch_start) = (Vec::new(), start.offset);
        let outcome = parse_each(source.reader(start), key, |place, element| {
            batch.push((place, element));
            let offset = place.mark.map_or(0, |mark| mark.offset);
            if offset - batch_start >= BATCH_BYTES {
                let next = Vec::with_capacity(batch.len() + 1);
                let sent = sender.send(std::mem::replace(&mut batch, next));
                sent.map_err(|_| Fault::new("the caller has stopped"))?;
                batch_start = offset;
            }
            Ok(())
        });
        // The elements before a mistake are visited, since one of them may have an earlier one.
        _ = sender.send(batch);
        outcome
    };
    thread::scope(|scope| {
        let parser = thread::Builder::new().spawn_scoped(scope, parse).ok()?;
        let visited = batches.into_iter().try_for_each(|batch| {
            batch.iter().try_for_each(|(place, element)| {
                visit(*place, element).map_err(|fault| place.blame(key, fault))
            })
        });
        let parsed = parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic));
        Some(visited.and(parsed))
    })
}
