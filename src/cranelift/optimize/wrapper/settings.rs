//! [`Settings`] and [`Treatment`]: how hard the optimizer works, and on what.

use std::num::NonZeroUsize;

use super::prelude::*;
use crate::util::hash::{Map, Set};

/// The settings of an [`OptimizingModule`](super::OptimizingModule). Start from the default, and
/// change its fields.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Settings {
    /// How many threads compile, the calling one included. The output does not depend on it. The
    /// default is 1.
    pub threads: NonZeroUsize,
    /// By how many percent inlining may grow the module's code. A small module may grow by 128
    /// instructions regardless, unless this is 0. The default is 20.
    pub growth_percent: u32,
    /// How many bytes of stack slots inlining may add to one function. The default is 256. Whatever
    /// this is, a frame at most doubles if its function may be recursive.
    pub frame_growth: u32,
    /// Whether a function in a comdat group may be inlined. Turn it on if all definitions of such a
    /// function do the same, as in C++ and Rust. Off by default, since the linker may pick another.
    pub inline_comdats: bool,
    /// Whether to optimize the functions that have no counts, by guessing those from their shape. On
    /// by default. With it off and no profile, the wrapper only compiles.
    pub guess_counts: bool,
    /// Whether functions may get other addresses than the order of their definitions gives: hot ones
    /// together, and unlikely ones apart. Off by default, since a runtime may search a table of
    /// functions that it takes to be sorted by address.
    pub reorder_functions: bool,
    /// Whether to run Cranelift's verifier after each pass, and to fail if the optimized function
    /// does not compile. Off by default, and such a function is then compiled as it came.
    pub verify_passes: bool,
    /// The passes not to run.
    pub skipped: Vec<Pass>,
    /// For a module that is not probelf's: the name that the profiled build gave its
    /// [`ObjectBuilder`](cranelift::ObjectBuilder). The profile knows local functions by it.
    pub unit_name: String,
    /// For a module that is not probelf's: whether to generate machine code on the wrapper's
    /// threads too, and hand it over with `define_function_bytes`. The module then makes no unwind
    /// info for it. Off by default, so that the module generates code itself, on one thread.
    pub define_as_bytes: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            threads: NonZeroUsize::MIN,
            growth_percent: 20,
            frame_growth: 256,
            inline_comdats: false,
            guess_counts: true,
            reorder_functions: false,
            verify_passes: false,
            skipped: Vec::new(),
            unit_name: String::new(),
            define_as_bytes: false,
        }
    }
}

impl Settings {
    pub(super) fn runs(&self, pass: Pass) -> bool {
        !self.skipped.contains(&pass) && (pass != Pass::Order || self.reorder_functions)
    }
}

/// What the optimizer may do to one function.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Treatment {
    /// Whatever the profile suggests.
    #[default]
    ByProfile,
    /// It is optimized, but not copied into any caller.
    NeverInline,
    /// It is copied to each direct call where that is safe, with or without a profile, and beyond
    /// the budget for growth.
    AlwaysInline,
    /// It is compiled as it came, and not copied into any caller.
    LeaveAlone,
}

/// What the front end has asked for, apart from the settings.
#[derive(Default)]
pub(super) struct Wishes {
    pub treatments: Map<FuncId, Treatment>,
    pub dumped: Set<FuncId>,
    /// Whether it has a callback that gets each function with its code.
    pub sees_code: bool,
}

impl Wishes {
    pub fn treatment(&self, id: FuncId) -> Treatment {
        self.treatments.get(&id).copied().unwrap_or_default()
    }

    pub fn has_always_inlined(&self) -> bool {
        self.treatments.values().any(|&it| it == Treatment::AlwaysInline)
    }
}

/// One of the optimizer's passes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Pass {
    /// [`inline_call`](cranelift::optimize::inline_call).
    Inlining,
    /// [`promote_call`](cranelift::optimize::promote_call). A call is promoted only to be
    /// inlined, so this needs [`Inlining`](Self::Inlining).
    Promotion,
    /// [`thread_jumps`](cranelift::optimize::thread_jumps).
    Threading,
    /// Turns chains of comparisons into tables or orders them, and then does
    /// [`test_dominant_cases`](cranelift::optimize::test_dominant_cases).
    Cases,
    /// [`sink_to_rare_uses`](cranelift::optimize::sink_to_rare_uses).
    Sinking,
    /// [`lay_out`](cranelift::optimize::lay_out).
    Layout,
    /// [`order_functions`](cranelift::optimize::order_functions), and the sections for hot
    /// and unlikely code. It needs [`Settings::reorder_functions`].
    Order,
    /// Removes the block parameters that are always one value or that nothing reads, and merges the
    /// blocks that then only follow each other.
    Parameters,
    /// Removes a load of what an earlier load or store has told.
    Loads,
    /// Rewrites instructions into the forms for which Cranelift makes the least code.
    Fusion,
    /// Decides by the counts which values leave their registers, and where. Only on x86-64.
    Spilling,
    /// Compiles the hottest functions in several ways, and keeps the cheapest.
    Variants,
}

impl Pass {
    /// Every pass.
    pub const ALL: &[Self] = &[
        Self::Parameters,
        Self::Inlining,
        Self::Promotion,
        Self::Threading,
        Self::Loads,
        Self::Cases,
        Self::Fusion,
        Self::Sinking,
        Self::Spilling,
        Self::Layout,
        Self::Variants,
        Self::Order,
    ];

    /// A word for it, such as `inlining`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Inlining => "inlining",
            Self::Promotion => "promotion",
            Self::Threading => "threading",
            Self::Cases => "cases",
            Self::Sinking => "sinking",
            Self::Layout => "layout",
            Self::Order => "order",
            Self::Parameters => "parameters",
            Self::Loads => "loads",
            Self::Fusion => "fusion",
            Self::Spilling => "spilling",
            Self::Variants => "variants",
        }
    }
}
