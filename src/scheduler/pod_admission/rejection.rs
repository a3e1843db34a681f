//! Why the API server would refuse every pod of a template.

use crate::cluster::Text;

#[derive(Clone, Debug, PartialEq)]
pub enum Rejection {
    NoRuntimeClass(Text),
    ContradictsRuntimeClass {
        class: Text,
        key: Text,
    },
    /// OpenShift's node selector for the namespace.
    ContradictsProject {
        key: Text,
    },
    OtherOverhead {
        class: Text,
    },
    NoPriorityClass(Text),
    /// `class` is empty for a pod that has none.
    ContradictsPriorityClass {
        class: Text,
        field: &'static str,
    },
    /// What it said to a dry run.
    InADryRun(Text),
    OutsideLimitRange {
        range: Text,
        of_the_pod: bool,
        resource: Text,
        bound: BrokenBound,
    },
    /// A quota tracks this, such as `requests.cpu`, and a container does not state it.
    Unstated {
        quota: Text,
        tracked: Text,
    },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum BrokenBound {
    /// The request is above the limit that the range filled in.
    Limit(i64),
    Min(i64),
    Max(i64),
    Ratio,
}
