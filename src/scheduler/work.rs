//! A limit on work, in steps rather than time so that answers repeat.

use std::cell::Cell;

/// A step is roughly one look at a node, a pod or a rule.
pub struct WorkLimit {
    left: Cell<u64>,
    exhausted: Cell<bool>,
    for_counting_only: Cell<bool>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct OutOfSteps;

impl WorkLimit {
    /// For a whole request, fixes included.
    pub const FULL: u64 = 12_000_000;
    /// For one search, so that one hard question leaves steps for the others.
    pub const ONE_SEARCH: u64 = 8_000_000;
    /// For all the fixes of one finding. One that is hard to check is not worth a slow answer.
    pub const FIXES: u64 = 3_000_000;
    /// For all the runs that show what an apply does to other workloads.
    pub const NEIGHBOURS: u64 = 8_000_000;
    /// For the verdict on one of those.
    pub const ONE_NEIGHBOUR: u64 = 500_000;
    /// For what a command plays of several workloads. No API server waits for that.
    pub const UNHURRIED: u64 = 200_000_000;
    /// What a request may take on an HTTP worker.
    pub const QUICK: u64 = 250_000;

    pub fn new(steps: u64) -> Self {
        Self { left: Cell::new(steps), exhausted: Cell::new(false), for_counting_only: Cell::new(false) }
    }

    pub fn spend(&self, steps: usize) -> Result<(), OutOfSteps> {
        let left = self.left.get().checked_sub(steps as u64);
        self.left.set(left.unwrap_or(0));
        self.exhausted.set(self.exhausted.get() || left.is_none());
        left.map(drop).ok_or(OutOfSteps)
    }

    pub fn left(&self) -> u64 {
        self.left.get()
    }

    /// Whether any question went unanswered for lack of steps.
    pub fn is_exhausted(&self) -> bool {
        self.exhausted.get()
    }

    /// Runs `work` without any search of a Deployment's rollout. What counting leaves open is then `unknown`.
    pub fn counting_only<T>(&self, work: impl FnOnce() -> T) -> T {
        let before = self.for_counting_only.replace(true);
        let result = work();
        self.for_counting_only.set(before);
        result
    }

    pub fn is_for_counting_only(&self) -> bool {
        self.for_counting_only.get()
    }

    /// Runs `work` on at most `steps` of what is left.
    pub fn limited<T>(&self, steps: u64, work: impl FnOnce() -> T) -> T {
        let withheld = self.left.get().saturating_sub(steps);
        self.left.set(self.left.get() - withheld);
        let result = work();
        self.left.set(self.left.get() + withheld);
        result
    }
}

/// The steps that each piece of work is charged. Only their ratios matter, and those follow measured times.
pub mod cost {
    /// Looking at a group of pods, besides one step for each member.
    pub const POD_GROUP: usize = 8;
    /// Matching a selector that no index serves against a group, which is seldom in the processor's cache.
    pub const GROUP_SCANNED: usize = 32;
    /// Matching an affinity term against one set of labels.
    pub const TERM_MATCH: usize = 8;
    /// Finding what a budget allows.
    pub const BUDGET_ASKED: usize = 100;
    /// Setting up the question about another workload.
    pub const WORKLOAD_ASKED: usize = 1000;
    /// Describing a node, besides one step for each thing that can set it apart.
    pub const NODE_SIGNATURE: usize = 8;
    /// Sorting a node into its domain.
    pub const NODE_SORTED: usize = 4;
    /// Judging one node of a DaemonSet, or making room for one ordinal of a StatefulSet.
    pub const POD_JUDGED: usize = 8;
    /// Setting up one ordinal for the search.
    pub const ORDINAL_SEARCHED: usize = 64;
    /// Counting the free devices of one node.
    pub const DEVICES_COUNTED: usize = 60;
    /// Copying a node with its share of the indexes.
    pub const NODE_COPIED: usize = 20;
    /// Putting a pod on such a copy, or taking it off.
    pub const POD_MOVED: usize = 40;
    /// Asking whether a node is in an autoscaler's group.
    pub const NODE_GROUPED: usize = 8;
    /// Adding a node that an autoscaler may bring.
    pub const NODE_IMAGINED: usize = 100;
    /// Measuring the edit distance between two names.
    pub const NAME_COMPARED: usize = 50;

    /// Compiling one rule, which takes a few sets of nodes.
    pub fn rule(nodes: usize) -> usize {
        200 + nodes / 8
    }

    /// Copying the nodes, where the copy shares what it does not change.
    pub fn nodes_shared(nodes: usize) -> usize {
        100 + nodes / 4
    }

    /// One operation on a bit set of nodes.
    pub fn node_set(nodes: usize) -> usize {
        nodes / 16
    }

    /// Working out what a NodePool would launch, for a pod whose node affinity names so many values.
    pub fn node_pool(values: usize) -> usize {
        400 + 100 * values
    }

    /// Finding the nodes that reach one volume.
    pub fn volume(nodes: usize) -> usize {
        50 + node_set(nodes)
    }
}
