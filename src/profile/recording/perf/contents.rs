//! Tells what a mapping holds, from the name and offset that perf gives it.

use std::ops::Range;

use bstr::ByteSlice;

use crate::profile::recording::error::RecordingError;
use crate::profile::recording::identity::{KERNEL_NAME, Recognizer};
use crate::profile::recording::program::{PAGE, Program};
use crate::read::elf::image::Image;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Contents {
    /// A part of the program's file. `bias` is what to subtract to get the linker's addresses, if
    /// the mapping shows that.
    Program { bias: Option<u64> },
    /// Memory that a process fills itself.
    Anonymous,
    /// Some other file.
    Other,
}

/// A mapping, as perf reports it.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Mapped<'a> {
    pub addresses: Range<u64>,
    /// In the file.
    pub offset: u64,
    pub path: &'a [u8],
    pub build_id: Option<Vec<u8>>,
}

impl Mapped<'_> {
    pub fn contents(
        &self,
        program: &Program,
        recognizer: &mut Recognizer,
    ) -> Result<Contents, RecordingError> {
        let name = file_name(self.path);
        if !recognizer.is_program(name, self.build_id.as_deref())? {
            return Ok(if is_anonymous(name) { Contents::Anonymous } else { Contents::Other });
        }
        let bias = match self.path.strip_prefix(KERNEL_NAME) {
            Some(symbol) => self.kernel_bias(program, symbol),
            None => self.file_bias(&program.image),
        };
        Ok(Contents::Program { bias })
    }

    /// A kernel moves itself at boot, by whole pages. So perf names a symbol, as in
    /// `[kernel.kallsyms]_text`, and gives its address in place of the offset. Both are 0 if perf
    /// was not allowed to know.
    fn kernel_bias(&self, program: &Program, symbol: &[u8]) -> Option<u64> {
        let address = [self.offset, self.addresses.start].into_iter().find(|&it| it != 0)?;
        let (_, linked) = program.kernel_symbols.iter().find(|(name, _)| *name == symbol)?;
        Some((address / PAGE).wrapping_sub(linked / PAGE).wrapping_mul(PAGE))
    }

    /// `None` if the program has no code there, as another build of it might.
    fn file_bias(&self, image: &Image) -> Option<u64> {
        let (offset, length) = (self.offset, self.addresses.end - self.addresses.start);
        let linked = image.code.iter().find_map(|segment| {
            let Range { start, end } = segment.addresses;
            let Some(stored) = segment.offset else {
                // A debug file has no true offsets. But a loader maps a whole segment, in whole pages.
                let pages =
                    |size: u64| (start / size * size, end.div_ceil(size).saturating_mul(size));
                let fit = [4 << 10, 16 << 10, 64 << 10]
                    .map(pages)
                    .into_iter()
                    .find(|it| it.1 - it.0 == length);
                return fit.map(|(first_page, _)| first_page);
            };
            let overlaps = offset < stored.saturating_add(end - start)
                && stored < offset.saturating_add(length);
            overlaps.then(|| start.wrapping_sub(stored).wrapping_add(offset))
        })?;
        Some(self.addresses.start.wrapping_sub(linked))
    }
}

/// What the file of a mapping is called in samples and in the table of build IDs.
pub(super) fn file_name(path: &[u8]) -> &[u8] {
    if path.starts_with(KERNEL_NAME) { KERNEL_NAME } else { path }
}

pub(super) fn is_library(path: &[u8]) -> bool {
    path.ends_with(b".so") || path.contains_str(".so.") || path.ends_with(b".so (deleted)")
}

/// Whether the kernel or perf calls memory by this name when no program or library is behind it.
pub(super) fn is_anonymous(path: &[u8]) -> bool {
    const STARTS: [&str; 7] =
        ["//anon", "[anon", "/anon_hugepage", "/dev/zero", "/dev/shm/", "/SYSV", "/memfd:"];
    // hugetlbfs can be mounted anywhere. Its files for code are deleted as soon as they are open.
    let is_scratch_file = path.ends_with(b" (deleted)") && path.contains_str("huge");
    let is_in_hugetlbfs =
        ["/hugepages", "/hugetlb", "/huge/"].iter().any(|it| path.contains_str(it));
    // In a sample, perf puts the name of the file where a JIT compiler would list its symbols.
    let is_symbol_list = path.starts_with(b"/tmp/perf-") && path.ends_with(b".map");
    let has_start = STARTS.iter().any(|start| path.starts_with_str(start));
    (has_start || is_scratch_file || is_in_hugetlbfs || is_symbol_list) && !is_library(path)
}
