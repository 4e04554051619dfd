//! Gets fresh memory from the system in large steps.
//!
//! The first write to each page of a new allocation stops the program while the kernel supplies the
//! page. For a large object those faults would take longer than all the work. Linux has two ways to
//! supply many pages at once. Both are only advice: they change no byte, and if the kernel refuses,
//! the pages arrive one by one as usual. On other systems this module does nothing.

use std::mem::MaybeUninit;

/// The size of a huge page on most machines, and a multiple of every ordinary page size.
const HUGE_PAGE: usize = 2 << 20;

/// Ordinary pages are asked for in blocks of this size, which is a multiple of every page size.
const BLOCK: usize = 64 << 10;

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

/// Supplies the pages of vectors that grow with each item, a little before they are needed.
///
/// Huge pages would be quicker still, but up to one of them would be wasted on each vector.
#[derive(Clone, Copy)]
pub(crate) struct Growth {
    items: usize,
}

impl Growth {
    /// How many items pass between two supplies.
    const INTERVAL: usize = 512;

    /// Smaller vectors are left alone, and no more than this is ever supplied in advance.
    const LARGE: usize = 256 << 10;

    /// `None` unless it is time to supply, now that there are this many items.
    #[inline(always)]
    pub fn after(items: usize) -> Option<Self> {
        (items + 1).is_multiple_of(Self::INTERVAL).then_some(Self { items: items + 1 })
    }

    /// Supplies what `vector` will need until the next time, if it goes on growing as it has.
    #[inline(never)]
    pub fn supply<T>(self, vector: &mut Vec<T>) {
        let size = size_of_val(&vector[..]);
        if size >= Self::LARGE {
            let expected = (size / (self.items / Self::INTERVAL)).min(Self::LARGE);
            advise(vector.spare_capacity_mut(), expected, BLOCK, Advice::SupplyNow);
        }
    }
}

/// Gives `advice` for the blocks of `size` bytes that lie wholly within `memory`, and start within
/// its first `wanted` bytes.
#[cfg(all(target_os = "linux", not(miri)))]
fn advise<T>(memory: &mut [MaybeUninit<T>], wanted: usize, size: usize, advice: Advice) {
    let address = memory.as_ptr().addr();
    let wanted_end = address + wanted.min(size_of_val(memory));
    let start = address.next_multiple_of(size);
    let end = wanted_end.next_multiple_of(size).min((address + size_of_val(memory)) / size * size);
    if start >= end {
        return;
    }
    let advice = match advice {
        Advice::UseHugePages => libc::MADV_HUGEPAGE,
        Advice::SupplyNow => libc::MADV_POPULATE_WRITE,
    };
    // SAFETY: the range is within `memory`, which we have borrowed exclusively, and neither kind of
    // advice changes what it holds.
    #[allow(unsafe_code, reason = "`madvise` is unsafe because other advice discards memory")]
    let _ =
        unsafe { libc::madvise(memory.as_mut_ptr().with_addr(start).cast(), end - start, advice) };
}

#[cfg(not(all(target_os = "linux", not(miri))))]
fn advise<T>(_: &mut [MaybeUninit<T>], _: usize, _: usize, _: Advice) {}
