//! Decides which calls to inline. It sees only numbers, and no code.
//!
//! A call is worth inlining if the instructions that this saves at run time, for each that it adds
//! to the code, reach a *bar*. Given a bar, the plan follows in two passes over the call graph:
//!
//! 1. Bottom-up, each function takes in the calls that reach the bar. A callee brings along what it
//!    took in itself, as far as that still reaches the bar with this one caller's share of its
//!    counts.
//! 2. Top-down, each function is left with the calls that were not inlined into its callers, and
//!    lets go of what that no longer pays for.
//!
//! The bar is the lowest at which the whole plan fits the budget, found by bisection.
//!
//! For example, `f` calls `g` 900 times, and each of those calls `h`. So do 100 calls of `g` from
//! elsewhere. Say that inlining either call adds 10 instructions, and saves 10 each time. The call in
//! `f` then has a *merit* of 900, and the one in `g` of 1,000. At a bar of 500, `g` takes in `h`, and
//! `f` takes in `g` with `h` nested in it. That leaves `g` 100 calls, so it lets go of `h` again.

use std::cell::Cell;

use super::guard::Guard;
use super::passes::block_counts::scaled;
use super::prelude::*;

/// How deeply copies nest.
const DEPTH_LIMIT: usize = 12;
/// How many instructions one function takes in. Compile time rises faster than size.
const FUNCTION_GROWTH_LIMIT: u64 = 8000;
/// By what factor the bar is lowered until a plan no longer fits, and how often that gap is halved.
const STEP: f64 = 8.0;
const BISECTIONS: usize = 18;
/// The search for the bar ends once a plan leaves no more than this part of the budget unspent.
const UNSPENT: u64 = 20;
/// How many copies one try at a plan may consider, for each instruction that the module may come to
/// have. At a low bar the copies multiply at each level of calls, and such a plan never fits.
const EFFORT: u64 = 4;
const LEAST_EFFORT: u64 = 4096;

/// A function.
#[derive(Default)]
pub(super) struct Node {
    pub size: u64,
    /// The bytes of its stack slots.
    pub frame: u64,
    /// How often it is called.
    pub calls: u64,
    pub sites: Vec<Site>,
}

/// A call that could be inlined. An indirect call has one for each target.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub call: Inst,
    /// How many calls come before it in its function.
    pub position: usize,
    /// The position of its node.
    pub callee: usize,
    pub count: u64,
    /// How many of those calls are known to be among the callee's own. The rest are only guessed.
    pub real_count: u64,
    /// How many fewer instructions would run, over all `count` calls.
    pub saving: u64,
    /// How many instructions the caller would gain.
    pub growth: u64,
    /// For an indirect call, what its target is tested against.
    pub guard: Option<Guard>,
    /// Whether the front end wants it inlined. It is then above any bar, and outside the budget.
    pub is_forced: bool,
}

/// A call to inline, and the calls to inline into that copy.
#[derive(Clone)]
pub(super) struct Choice {
    pub site: Site,
    /// How often this copy of the call runs. For a nested one, that is a share of the site's count.
    pub count: u64,
    pub nested: Vec<Choice>,
}

/// What becomes of one function.
#[derive(Clone, Default)]
pub(super) struct Outline {
    pub choices: Vec<Choice>,
    /// How often it is still called, rather than run as an inlined copy.
    pub calls: u64,
}

pub(super) struct Budget {
    /// Instructions, for the whole module.
    pub growth: u64,
    /// Bytes of stack, for each function.
    pub frame: u64,
    /// The bar below which inlining is not worth the compile time, however much room there is.
    pub lowest_bar: f64,
}

/// An outline for each node.
pub(super) fn make(nodes: &[Node], budget: &Budget) -> Vec<Outline> {
    let size = nodes.iter().map(|node| node.size).sum::<u64>();
    let effort = LEAST_EFFORT + EFFORT * (size + budget.growth);
    let at = |bar, effort| Planner { nodes, budget, bar, effort_left: Cell::new(effort) }.plan();
    let fitting = |bar| {
        let plan = at(bar, effort)?;
        let sites = plan.iter().flat_map(|it| flatten(&it.choices)).map(|it| &it.site);
        let spent = sites.filter(|it| !it.is_forced).map(|it| it.growth).sum::<u64>();
        Some((plan, budget.growth.checked_sub(spent)?))
    };
    // At the upper end, only calls that add nothing are inlined. A plan that is far too generous takes
    // the longest to make, so the bar comes down from there in steps.
    let savings = nodes.iter().flat_map(|node| &node.sites).map(|site| site.saving);
    let (lowest, mut high) = (budget.lowest_bar.max(1e-6), 2.0 * savings.max().unwrap_or(1) as f64);
    let mut low = loop {
        let next = lowest.max(high / STEP);
        match fitting(next) {
            Some((plan, _)) if next == lowest => return plan,
            Some(_) => high = next,
            None => break next,
        }
    };
    for _ in 0..BISECTIONS {
        let middle = (low * high).sqrt();
        match fitting(middle) {
            Some((plan, left)) if left < budget.growth / UNSPENT => return plan,
            Some(_) => high = middle,
            None => low = middle,
        }
    }
    at(high, u64::MAX).expect("the effort has no limit")
}

/// The choices and all that nest in them.
pub(super) fn flatten(choices: &[Choice]) -> impl Iterator<Item = &Choice> {
    let mut pending = Vec::from_iter(choices);
    std::iter::from_fn(move || pending.pop().inspect(|choice| pending.extend(&choice.nested)))
}

pub(super) fn growth(choices: &[Choice]) -> u64 {
    flatten(choices).map(|choice| choice.site.growth).sum()
}

struct Planner<'a> {
    nodes: &'a [Node],
    budget: &'a Budget,
    bar: f64,
    effort_left: Cell<u64>,
}

impl Planner<'_> {
    /// `None` if it takes too much effort.
    fn plan(&self) -> Option<Vec<Outline>> {
        let order = self.callees_first();
        let outline = |node: &Node| Outline { choices: Vec::new(), calls: node.calls };
        let mut plan = Vec::from_iter(self.nodes.iter().map(outline));
        for &function in &order {
            plan[function].choices = self.choose(function, &plan);
            if self.effort_left.get() == 0 {
                return None;
            }
        }
        for &function in order.iter().rev() {
            let (left, all) = (plan[function].calls, self.nodes[function].calls);
            if left < all {
                plan[function].choices =
                    self.share(&plan[function].choices, left, all, DEPTH_LIMIT);
            }
            for Choice { site, count, .. } in flatten(&plan[function].choices.clone()) {
                let calls = &mut plan[site.callee].calls;
                *calls = calls.saturating_sub(scaled(*count, site.real_count, site.count));
            }
        }
        Some(plan)
    }

    /// What `count` of a site's calls save, for each instruction that the site adds.
    fn merit(&self, site: &Site, count: u64) -> f64 {
        if site.is_forced {
            return f64::INFINITY;
        }
        // Without a slight difference between equal sites, a bar would let in all or none of them.
        let tie_break = 1.0 + f64::from((site.call.as_u32() + site.callee as u32) % 256) / 1e4;
        tie_break * scaled(site.saving, count, site.count) as f64 / site.growth as f64
    }

    fn is_worthwhile(&self, site: &Site, count: u64) -> bool {
        self.merit(site, count) >= self.bar
    }

    /// The calls that a function takes in, the best first while it has room. In a cycle of calls,
    /// one callee has no plan yet, and is copied as it is. So recursion is unrolled once.
    fn choose(&self, function: usize, plan: &[Outline]) -> Vec<Choice> {
        let sites = self.nodes[function].sites.iter();
        let mut sites = Vec::from_iter(sites.filter(|site| self.is_worthwhile(site, site.count)));
        sites.sort_by(|a, b| self.merit(b, b.count).total_cmp(&self.merit(a, a.count)));

        let (mut room, mut frame_room) = (FUNCTION_GROWTH_LIMIT, self.budget.frame);
        let mut take_room = |choice: &Choice| {
            let copies = || flatten(std::slice::from_ref(choice)).map(|it| it.site);
            let left = room.checked_sub(copies().map(|site| site.growth.max(1)).sum())?;
            let frames = copies().filter(|it| !it.is_forced).map(|it| self.nodes[it.callee].frame);
            frame_room = frame_room.checked_sub(frames.sum())?;
            room = left;
            Some(())
        };
        let choose = |&site: &Site| {
            let (own, all) = (&plan[site.callee].choices, self.nodes[site.callee].calls);
            let nested = self.share(own, site.count, all.max(site.count), DEPTH_LIMIT - 1);
            let with_and_without =
                [nested, Vec::new()].map(|nested| Choice { site, count: site.count, nested });
            with_and_without.into_iter().find(|choice| take_room(choice).is_some())
        };
        sites.into_iter().take_while(|_| self.effort_left.get() > 0).filter_map(choose).collect()
    }

    /// The choices that are still worthwhile in a copy that gets `part` of `whole` calls.
    fn share(&self, choices: &[Choice], part: u64, whole: u64, depth: usize) -> Vec<Choice> {
        let share = |choice: &Choice| {
            self.effort_left.update(|it| it.saturating_sub((!choice.site.is_forced).into()));
            let count = scaled(choice.count, part, whole);
            (depth > 0 && self.is_worthwhile(&choice.site, count)).then(|| Choice {
                site: choice.site,
                count,
                nested: self.share(&choice.nested, part, whole, depth - 1),
            })
        };
        choices.iter().filter_map(share).collect()
    }

    /// The functions, each after those that it has worthwhile calls of, as far as cycles allow.
    fn callees_first(&self) -> Vec<usize> {
        let mut is_seen = vec![false; self.nodes.len()];
        let mut order = Vec::new();
        let mut pending = Vec::from_iter((0..self.nodes.len()).map(|function| (function, false)));
        while let Some((function, are_callees_done)) = pending.pop() {
            if are_callees_done {
                order.push(function);
            } else if !std::mem::replace(&mut is_seen[function], true) {
                pending.push((function, true));
                let sites = self.nodes[function].sites.iter();
                let sites = sites.filter(|site| self.is_worthwhile(site, site.count));
                pending.extend(sites.map(|site| (site.callee, false)));
            }
        }
        order
    }
}
