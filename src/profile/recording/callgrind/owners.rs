//! Works out which object an address of a callgrind file is in.
//!
//! `ob=` names the object of the function that callgrind believes to be running. After `vfork`,
//! `siglongjmp` or `swapcontext` it is mistaken, and lists the program's code under the C library
//! or the other way round. The addresses of both count from 0, so they cannot be told apart. But the
//! source file of each instruction is always right, and each object has its own numbers for its
//! source files, even for the unknown one, `???`:
//!
//! ```text
//! ob=(5) /bin/program
//! fl=(146) main.c          source 146 is the program's
//! fn=(540) spawn
//! cob=(3) /lib/libc.so.6
//! cfi=(147) vfork.S        source 147 is the library's
//! ...
//! fi=(147)
//! 0xd3af8 67 1             so this instruction is the library's too
//! ```

use crate::util::hash::Map;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Object {
    /// The one that the listener wants.
    Chosen,
    /// `???`.
    Unknown,
    #[default]
    Other,
}

/// The number of a source file.
pub(super) type Source = u64;

#[derive(Default)]
pub(super) struct Owners {
    by_source: Map<Source, Object>,
    /// The last address, and its object if that was known.
    last: Option<(u64, Object)>,
}

impl Owners {
    /// A function of `object` is defined in `source`. Returns whether that source is new.
    pub fn define(&mut self, source: Source, object: Object) -> bool {
        self.by_source.insert(source, object).is_none()
    }

    pub fn of(&self, source: Source) -> Option<Object> {
        self.by_source.get(&source).copied()
    }

    /// Notes the next address of the listing, and its object if that is known.
    pub fn pass(&mut self, address: u64, object: Option<Object>) {
        self.last = object.map(|object| (address, object));
    }

    /// A header that is only ever inlined defines no function. It belongs to the object whose code
    /// runs straight into it.
    pub fn of_neighbour(&self, address: u64) -> Option<Object> {
        const LONGEST_INSTRUCTION: u64 = 15;
        let (last, object) = self.last?;
        (address.wrapping_sub(last) <= LONGEST_INSTRUCTION).then_some(object)
    }
}
