//! Finds the cheapest circulation in a graph whose arcs have convex costs.
//!
//! In a circulation, each node passes on all that it receives. Take a ring of three arcs, measured at
//! 10, 10 and 7, where each unit that an arc is moved from its measure costs 1:
//!
//! ```text
//! a ──10──▶ b ──10──▶ c ──7──▶ a
//! ```
//!
//! `c` receives 3 more than it passes on, and `a` 3 less. Raising the last arc to 10 mends that at a
//! cost of 3, and lowering the other two to 7 at a cost of 6. So all three end at 10.
//!
//! Every arc starts at the flow where its own cost is lowest. Some nodes then receive more than they
//! pass on, and others less. The method of *successive shortest paths* sends each surplus to the
//! nearest deficit along the cheapest path, forwards along an arc to raise its flow or backwards to
//! lower it, until none is left.
//!
//! Undoing an earlier step has a negative cost, which Dijkstra's search cannot take. Adding to each
//! cost the difference of its nodes' *potentials* keeps all of them positive or zero, and does not
//! change which path is the cheapest.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// What one more unit of flow costs, in stretches. The slopes ascend.
#[derive(Clone, Copy)]
pub(super) struct Cost {
    /// The flow at which each stretch ends, and its slope. The last never ends.
    stretches: [(u64, i64); Self::STRETCHES],
}

impl Cost {
    const STRETCHES: usize = 9;
    pub const FREE: Self = Self { stretches: [(u64::MAX, 0); Self::STRETCHES] };

    pub fn new<const N: usize>(bounded: [(u64, i64); N], last_slope: i64) -> Self {
        let mut stretches = [(u64::MAX, last_slope); Self::STRETCHES];
        stretches[..N].copy_from_slice(&bounded);
        Self { stretches }
    }

    /// How far `flow` can rise at one cost per unit, and that cost.
    fn of_raising(&self, flow: u64) -> Option<(u64, i64)> {
        self.stretches.iter().find(|&&(end, _)| flow < end).map(|&(end, slope)| (end - flow, slope))
    }

    /// The same for lowering it. `None` at 0.
    fn of_lowering(&self, flow: u64) -> Option<(u64, i64)> {
        let stretch =
            self.stretches.iter().position(|&(end, _)| flow <= end).filter(|_| flow > 0)?;
        let start = stretch.checked_sub(1).map_or(0, |previous| self.stretches[previous].0);
        Some((flow - start, -self.stretches[stretch].1))
    }
}

#[derive(Clone, Copy)]
pub(super) struct ArcId(usize);

struct Arc {
    from: usize,
    to: usize,
    flow: u64,
    cost: Cost,
}

/// One way along an arc.
#[derive(Clone, Copy)]
struct Move {
    arc: usize,
    is_forwards: bool,
}

#[derive(Clone, Default)]
struct Node {
    moves: Vec<Move>,
    /// What flows in, less what flows out.
    surplus: i128,
    potential: i64,
    /// How far the current search has found it to be, and by which last move.
    reached: Option<(i64, Option<Move>)>,
}

pub(super) struct Network {
    nodes: Vec<Node>,
    arcs: Vec<Arc>,
    /// How many more moves may be looked at. See [`Network::balance`].
    work_left: usize,
}

impl Network {
    pub fn new(nodes: usize) -> Self {
        Self { nodes: vec![Node::default(); nodes], arcs: Vec::new(), work_left: 0 }
    }

    /// `flow` must be one at which `cost` is lowest.
    pub fn add_arc(&mut self, from: usize, to: usize, flow: u64, cost: Cost) -> ArcId {
        let arc = self.arcs.len();
        self.arcs.push(Arc { from, to, flow, cost });
        for (node, is_forwards, sign) in [(from, true, -1), (to, false, 1)] {
            self.nodes[node].moves.push(Move { arc, is_forwards });
            self.nodes[node].surplus += sign * i128::from(flow);
        }
        ArcId(arc)
    }

    pub fn flow(&self, arc: ArcId) -> u64 {
        self.arcs[arc.0].flow
    }

    /// Removes every surplus. A search seldom goes far, but a contrived graph could make each cover
    /// all of it. Past a generous amount of work, the rest is therefore left unbalanced.
    pub fn balance(&mut self) {
        self.work_left = (1 << 24) + 1024 * self.arcs.len();
        let mut touched = Vec::new();
        for source in 0..self.nodes.len() {
            while self.nodes[source].surplus > 0 {
                let Some(sink) = self.search(source, &mut touched) else { return };
                self.send(source, sink);
                let distance = self.distance(sink);
                for node in touched.drain(..) {
                    self.nodes[node].potential += self.distance(node).min(distance) - distance;
                    self.nodes[node].reached = None;
                }
            }
        }
    }

    fn distance(&self, node: usize) -> i64 {
        self.nodes[node].reached.map_or(i64::MAX, |(distance, _)| distance)
    }

    /// Where a move starts and ends.
    fn ends(&self, step: Move) -> (usize, usize) {
        let Arc { from, to, .. } = self.arcs[step.arc];
        if step.is_forwards { (from, to) } else { (to, from) }
    }

    /// How much a move can carry at one cost per unit, and that cost.
    fn offer(&self, step: Move) -> Option<(u64, i64)> {
        let Arc { flow, cost, .. } = &self.arcs[step.arc];
        if step.is_forwards { cost.of_raising(*flow) } else { cost.of_lowering(*flow) }
    }

    /// Finds the nearest node with a deficit, and lists in `touched` those that it reached.
    fn search(&mut self, source: usize, touched: &mut Vec<usize>) -> Option<usize> {
        // Of nodes that are equally far, those found first come first. That keeps searches local.
        let (mut queue, mut order) = (BinaryHeap::from([Reverse((0, 0_usize, source))]), 0);
        self.nodes[source].reached = Some((0, None));
        touched.push(source);
        while let Some(Reverse((distance, _, node))) = queue.pop() {
            if distance > self.distance(node) {
                continue;
            } else if self.nodes[node].surplus < 0 {
                return Some(node);
            }
            self.work_left = self.work_left.checked_sub(self.nodes[node].moves.len())?;
            for position in 0..self.nodes[node].moves.len() {
                let step = self.nodes[node].moves[position];
                let Some((_, cost)) = self.offer(step) else { continue };
                let (_, next) = self.ends(step);
                let further =
                    distance + cost + self.nodes[node].potential - self.nodes[next].potential;
                if further < self.distance(next) {
                    if self.nodes[next].reached.replace((further, Some(step))).is_none() {
                        touched.push(next);
                    }
                    order += 1;
                    queue.push(Reverse((further, order, next)));
                }
            }
        }
        None
    }

    /// Sends as much as the path that the search found can carry at its cost.
    fn send(&mut self, source: usize, sink: usize) {
        let last_move = |node: usize| self.nodes[node].reached.and_then(|(_, step)| step);
        let path = std::iter::successors(last_move(sink), |&step| last_move(self.ends(step).0));
        let path = Vec::from_iter(path);
        let wanted = self.nodes[source].surplus.min(-self.nodes[sink].surplus);
        let room = path.iter().filter_map(|&step| self.offer(step)).map(|(room, _)| room);
        let amount = room.fold(wanted.try_into().unwrap_or(u64::MAX), u64::min);
        for step in path {
            let flow = &mut self.arcs[step.arc].flow;
            *flow = if step.is_forwards { *flow + amount } else { *flow - amount };
        }
        self.nodes[source].surplus -= i128::from(amount);
        self.nodes[sink].surplus += i128::from(amount);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn around(count: u64, weight: i64) -> Cost {
        Cost::new([(count, -weight)], weight)
    }

    /// On a ring every arc has the same flow, so the cheapest is the weighted median of the counts.
    #[test]
    fn a_ring_settles_on_the_weighted_median() {
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..200 {
            let arcs = Vec::from_iter(
                (0..random.usize(2..8)).map(|_| (random.u64(..50), random.i64(1..9))),
            );
            let mut network = Network::new(arcs.len());
            let add = |(at, &(count, weight))| {
                network.add_arc(at, (at + 1) % arcs.len(), count, around(count, weight))
            };
            let ids = Vec::from_iter(arcs.iter().enumerate().map(add));
            network.balance();

            let flow = network.flow(ids[0]);
            assert!(ids.iter().all(|&arc| network.flow(arc) == flow));
            let cost = |flow: u64| {
                arcs.iter()
                    .map(|&(count, weight)| weight * count.abs_diff(flow) as i64)
                    .sum::<i64>()
            };
            assert_eq!(Some(cost(flow)), (0..50).map(cost).min(), "{arcs:?}");
        }
    }
}
