//! Ends the command with an error, and not an abort, when the system refuses it memory.
//!
//! The size limits keep memory in proportion to the input, but an input can simply be too large for
//! a limit such as `ulimit -v`. Stable Rust has no hook for that, other than the allocator itself.

use std::alloc::{GlobalAlloc, Layout, System};
use std::fmt::Display;
use std::sync::{PoisonError, RwLock};

static SUBJECT: RwLock<Option<String>> = RwLock::new(None);

/// From now on, running out of memory is an error about `subject`.
pub fn blame(subject: impl Display) {
    // The text is made first, because `give_up` would wait for the lock.
    let subject = subject.to_string();
    *SUBJECT.write().unwrap_or_else(PoisonError::into_inner) = Some(subject);
}

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

fn checked(memory: *mut u8, size: usize) -> *mut u8 {
    if memory.is_null() {
        give_up(size);
    }
    memory
}

/// Nothing here allocates.
fn give_up(size: usize) {
    let subject = SUBJECT.read().unwrap_or_else(PoisonError::into_inner);
    let Some(subject) = &*subject else { return };
    let cause = "would be past the system's limit";
    super::diagnose("error", format_args!("{subject}: out of memory: {size} more bytes {cause}"));
    signal_hook::low_level::exit(super::BAD_INPUT.into());
}

// SAFETY: each method passes its arguments to `System`, and returns the result unchanged.
#[allow(unsafe_code, reason = "an allocator cannot be written without it")]
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        checked(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        checked(unsafe { System.realloc(memory, layout, size) }, size)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}
