//! Where a linker may delete bytes from a function, and what that means for its probes.
//!
//! On RISC-V and LoongArch a compiler emits the longest form of a call or an address, and the most
//! padding that an alignment could need. Relocations mark those places, which we call *sites*, and
//! the linker shortens them. That is *relaxation*. It moves the symbols after each site, and only
//! those: it does not adjust an addend. So a probe can follow its instruction only by way of a
//! label.
//!
//! Take a function with a call of two instructions at offsets 8..16, which may shrink to 2 bytes. A
//! probe at 20 gets a label at 20, and up to 6 bytes may vanish between it and one at 4. A probe at
//! 10 can have no label, since it is inside the site.

use crate::format::target::{Relaxation, Target};

const INSTRUCTION: u32 = 4;

/// The sites of one function. The vectors are reused from one function to the next.
#[derive(Debug, Default)]
pub(crate) struct Shrinkage {
    marks: Vec<(u32, Relaxation)>,
    /// In the order of the code.
    sites: Vec<Site>,
}

#[derive(Clone, Copy, Debug)]
struct Site {
    start: u32,
    end: u32,
    /// Whether it is a call of two instructions that can only become one of full size.
    is_full_size_call: bool,
    /// The most bytes that can be deleted from this site and all those before it.
    deletable_so_far: u64,
}

impl Shrinkage {
    /// The sites of a section, for measuring distances. Its code matters only to probes.
    pub fn of(target: Target, marks: impl IntoIterator<Item = (u32, Relaxation)>) -> Self {
        let mut shrinkage = Self::default();
        shrinkage.find(target, &[], marks.into_iter());
        shrinkage
    }

    /// Finds the sites of `code`, given the offset and the part of each relocation that plays one.
    /// Returns whether there are any.
    pub fn find(
        &mut self,
        target: Target,
        code: &[u8],
        marks: impl Iterator<Item = (u32, Relaxation)>,
    ) -> bool {
        self.marks.clear();
        self.sites.clear();
        self.marks.extend(marks);
        self.marks.sort_unstable();
        let allows_any = self.marks.iter().any(|mark| mark.1 == Relaxation::Allowed);
        let mut deletable_so_far = 0;
        for marks in self.marks.chunk_by(|a, b| a.0 == b.0) {
            let ((start, first), (_, last)) = (marks[0], marks[marks.len() - 1]);
            let (size, deletable) = match (first, last) {
                (_, Relaxation::Padding(size @ 1..)) => (size, size),
                (Relaxation::Allowed, Relaxation::Call) => (2 * INSTRUCTION, 2 * INSTRUCTION - 2),
                (Relaxation::Allowed, _) => (INSTRUCTION, INSTRUCTION),
                (_, Relaxation::Dependent) if allows_any => (INSTRUCTION, INSTRUCTION),
                _ => continue,
            };
            let is_full_size_call = last == Relaxation::Call
                && !target.may_compress_call(code.get(start as usize..).unwrap_or_default());
            deletable_so_far += u64::from(deletable);
            let end = start.saturating_add(size);
            self.sites.push(Site { start, end, is_full_size_call, deletable_so_far });
        }
        !self.sites.is_empty()
    }

    fn sites_before(&self, offset: u32) -> &[Site] {
        &self.sites[..self.sites.partition_point(|site| site.start < offset)]
    }

    /// The offset of the label that a probe at `offset` must keep its distance from. It is `None`
    /// inside a site, where linkers leave a label on no instruction in particular.
    ///
    /// The second instruction of a call is the exception. Whether or not the call is shortened,
    /// the instruction that jumps is its last four bytes.
    pub fn label_for(&self, offset: u32) -> Option<u32> {
        match self.sites_before(offset).last().filter(|site| offset < site.end) {
            None => Some(offset),
            Some(site) if site.is_full_size_call && site.end - offset == INSTRUCTION => {
                Some(site.end)
            }
            Some(_) => None,
        }
    }

    /// The most bytes that a linker can delete between two labels, given in either order.
    pub fn deletable_between(&self, a: u32, b: u32) -> u64 {
        let before = |offset| self.sites_before(offset).last().map_or(0, |it| it.deletable_so_far);
        before(a).abs_diff(before(b))
    }
}
