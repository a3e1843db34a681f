//! A filter is one of these two functions, or both.

use crate::cluster::{NodeSet, PodShape};
use crate::scheduler::constraints::{Constraints, Exclusions, FilterContext, Matched, OwnPods};
use crate::scheduler::{AdmittedPod, Constraint};

/// Rules out the nodes that refuse the pod wherever the workload's other pods stand.
pub type Exclude = fn(&FilterContext, &AdmittedPod, &mut Exclusions);

/// Adds how the workload's other pods bear on it.
pub type Constrain = for<'a> fn(&FilterContext<'a>, &Incoming<'_, 'a>, &mut Vec<Constraint<'a>>);

/// The pod to be placed, among the workload's others.
pub struct Incoming<'s, 'a> {
    pub pod: &'s AdmittedPod<'a>,
    pub own: &'s OwnPods<'a>,
    /// The nodes that no filter excludes.
    pub open: &'s NodeSet,
    /// The constraints of an earlier revision of its template. What other workloads' pods decide can be reused.
    pub like: Option<&'s Constraints<'a>>,
}

impl Incoming<'_, '_> {
    pub fn matching(&self, matches: impl Fn(&PodShape) -> bool) -> Matched {
        Matched { types: self.own.types_where(&matches), itself: matches(&self.pod.shape) }
    }
}
