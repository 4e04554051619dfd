//! Gets fresh memory from the system in large steps.
//!
//! The first write to each page of a new allocation stops the program while the kernel supplies the
//! page. For a large object those faults would take longer than all the work. Linux has two ways to
//! supply many pages at once. Both are only advice: they change no byte, and if the kernel refuses,
//! the pages arrive one by one as usual. On other systems this module does nothing.

use std::mem::MaybeUninit;

/// The size of a huge page on most machines, and a multiple of every ordinary page size.
const HUGE_PAGE: usize = 2 << 20;

/// How much memory [`supply_ahead`] asks for at a time. It is a multiple of every page size.
const STEP: usize = 64 << 10;

#[derive(Clone, Copy)]
enum Advice {
    UseHugePages,
    SupplyNow,
}

/// Says that all of the spare capacity of `vector` is about to be filled.
///
/// The vector should not grow afterwards, because the allocator would then have to copy it.
pub(crate) fn will_fill<T>(vector: &mut Vec<T>) {
    advise(vector.spare_capacity_mut(), usize::MAX, HUGE_PAGE, Advice::UseHugePages);
}

/// Supplies the pages for the next `count` elements of `vector`, as far as its capacity goes.
pub(crate) fn supply_ahead<T>(vector: &mut Vec<T>, count: usize) {
    advise(vector.spare_capacity_mut(), count, STEP, Advice::SupplyNow);
}

/// Gives `advice` for the blocks of `size` bytes that lie wholly within `memory`, and start within
/// its first `count` elements.
#[cfg(all(target_os = "linux", not(miri)))]
fn advise<T>(memory: &mut [MaybeUninit<T>], count: usize, size: usize, advice: Advice) {
    use rustix::mm::{self, Advice::LinuxHugepage, Advice::LinuxPopulateWrite};

    let address = memory.as_ptr().addr();
    let wanted_end = address + count.min(memory.len()) * size_of::<T>();
    let start = address.next_multiple_of(size);
    let end = wanted_end.next_multiple_of(size).min((address + size_of_val(memory)) / size * size);
    if start >= end {
        return;
    }
    let advice = match advice {
        Advice::UseHugePages => LinuxHugepage,
        Advice::SupplyNow => LinuxPopulateWrite,
    };
    // SAFETY: the range is within `memory`, which we have borrowed exclusively, and neither kind of
    // advice changes what it holds.
    #[allow(unsafe_code, reason = "`madvise` is unsafe because other advice discards memory")]
    let _ = unsafe { mm::madvise(memory.as_mut_ptr().with_addr(start).cast(), end - start, advice) };
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn advise<T>(_: &mut [MaybeUninit<T>], _: usize, _: usize, _: Advice) {}
