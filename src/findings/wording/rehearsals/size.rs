//! Why a pool cannot be smaller, and what its count does not answer for.

use std::fmt::Display;

use super::upgrade::{Unplaced, plight_of};
use crate::cluster::fields::quantity::display;
use crate::cluster::fields::resources::is_extended;
use crate::cluster::{LARGEST, Node, Taint, Text, Workload, ZONE_KEY};
use crate::findings::wording::lists::some_of;
use crate::findings::wording::refusals::describe;
use crate::findings::{Code, Finding, Fix, counted};
use crate::scheduler::Refusal;

const MOST_NAMED: usize = 5;

/// When a pool is looked at.
#[derive(Clone)]
pub enum Moment {
    /// Its nodes have come and gone, and the input is applied.
    Settled,
    /// Some workloads have rolled since.
    Rolled,
    /// One node is unreachable, or this zone.
    Outage(Option<Text>),
    /// Those nodes have been deleted.
    Deleted(Option<Text>),
}

impl Moment {
    pub fn is_a_loss(&self) -> bool {
        matches!(self, Self::Outage(_) | Self::Deleted(_))
    }

    pub fn lost_zone(&self) -> Option<&Text> {
        match self {
            Self::Outage(zone) | Self::Deleted(zone) => zone.as_ref(),
            Self::Settled | Self::Rolled => None,
        }
    }

    fn clause(&self) -> String {
        match self {
            Self::Settled => String::new(),
            Self::Rolled => ", once other workloads have rolled".into(),
            _ => format!(", after the loss of {}", self.lost_zone().map_or("one", Text::as_str)),
        }
    }
}

/// Why a count does not answer for a workload or its pods.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum LeftOut {
    StallsToday,
    WaitsForSomethingElse,
    WaitsItsTurn,
    PeaksElsewhere,
    RollsOnOtherNodes,
    StallsAfterOthers,
    CannotMove,
    WaitsForDeletion,
    StallsAfterTheLoss,
    NeedsItsOperator,
    UnjudgedPods,
    UnjudgedRollout,
}

pub fn left_out(why: LeftOut, subjects: Vec<String>) -> Option<Finding> {
    let what = match why {
        LeftOut::StallsToday => "No room is kept for rollouts that stall today, which `elbowroom audit` explains",
        LeftOut::WaitsForSomethingElse => {
            "No room is kept for Pending pods that wait for something other than this pool"
        }
        LeftOut::WaitsItsTurn => "No room is kept for a Job's Pending pods, which wait their turn",
        LeftOut::PeaksElsewhere => "This pool's nodes do not help at the peak of what cannot use them",
        LeftOut::RollsOnOtherNodes => "This pool's nodes do not help rollouts that need an autoscaler's other nodes",
        LeftOut::StallsAfterOthers => "However many nodes there are, a rollout may stall once others have rolled",
        LeftOut::CannotMove => "Pods that are tied to a node or a zone stay down while it is lost",
        LeftOut::WaitsForDeletion => "Some pods' own rules keep them Pending until the lost nodes are deleted",
        LeftOut::StallsAfterTheLoss => {
            "However many nodes are left, some rollouts may stall until the lost ones are back"
        }
        LeftOut::NeedsItsOperator => "A drain gets past some budgets only if their operator makes way",
        LeftOut::UnjudgedPods => "Some pods are outside the model, and may need more room",
        LeftOut::UnjudgedRollout => "Some rollouts are outside the model, and may need more room",
    };
    let code = if why >= LeftOut::UnjudgedPods { Code::NotJudged } else { Code::LeftOut };
    naming(code, what, subjects)
}

/// Why a count is only likely.
pub enum Doubt {
    Unjudged,
    Obstacles,
    FewRuns(usize),
    Scores,
}

pub fn doubt(doubt: Doubt) -> String {
    match doubt {
        Doubt::Unjudged => "some of the cluster was not judged".into(),
        Doubt::Obstacles => "a drain may be held up".into(),
        Doubt::FewRuns(runs) => format!("so many pods were played in only {}", counted(runs, "run")),
        Doubt::Scores => {
            "it holds by the scheduler's default scores, but not for every placement or order of the pods".into()
        }
    }
}

fn prefixed(words: &str, finding: &Finding) -> Finding {
    Finding::new(finding.code, format!("{words} {}", finding.message))
}

pub fn with_a_count(nodes: usize, moment: &Moment, finding: &Finding) -> Finding {
    prefixed(&format!("With {}{}:", counted(nodes, "node"), moment.clause()), finding)
}

pub fn with_any_count(moment: &Moment, finding: &Finding) -> Finding {
    prefixed(&format!("With any number of nodes{}:", moment.clause()), finding)
}

pub fn stranded(subject: &impl Display, unplaced: &Unplaced) -> Finding {
    let mut finding = Finding::new(Code::PodStranded, plight_of(&a_pod_of(subject), unplaced));
    add_requests(&mut finding, unplaced, unplaced.refusals.iter().map(|(why, _)| why));
    finding
}

/// `refusals` are those of new nodes, and empty if the pod does not get as far as to ask them.
pub fn refused_by_new_nodes(subject: &impl Display, unplaced: &Unplaced, refusals: &[Refusal]) -> Finding {
    if refusals.is_empty() {
        return stranded(subject, unplaced);
    }
    let reasons = Vec::from_iter(refusals.iter().map(|why| describe(why, 1))).join(", or ");
    let message = format!("{} finds no node, and a new one {reasons}.", a_pod_of(subject));
    let mut finding = Finding::new(Code::PodStranded, message);
    add_requests(&mut finding, unplaced, refusals.iter());
    finding
}

fn a_pod_of(subject: &impl Display) -> String {
    let subject = subject.to_string();
    if subject.starts_with("Pod ") { subject } else { format!("A pod of {subject}") }
}

fn add_requests<'r>(
    finding: &mut Finding,
    Unplaced { pod, .. }: &Unplaced,
    refusals: impl Iterator<Item = &'r Refusal>,
) {
    let requested = |why: &Refusal| {
        let Refusal::Lacks(resource) = why else { return None };
        Some(format!("{} {resource}", display(resource, *pod.pod.shape.requests.get(resource)?)))
    };
    let amounts = some_of(refusals.filter_map(requested), MOST_NAMED);
    if !amounts.is_empty() {
        finding.add_sentence(&format!("It requests {amounts}."));
    }
}

pub fn left_pending(workload: &Workload) -> Finding {
    Finding::new(Code::PodStranded, format!("{} finds no node.", a_pod_of(workload)))
}

pub fn too_many_pods(workload: &Workload, most: u32) -> String {
    format!("{workload} would have {} replicas, and no workload is grown to more than {most}", workload.replicas)
}

pub fn stays(node: &Text, reason: &Finding) -> Finding {
    prefixed(&format!("Node {node} stays."), reason)
}

pub fn more_stay(nodes: Vec<String>) -> Option<Finding> {
    naming(Code::DrainBlocked, "Further nodes stay for such reasons", nodes)
}

pub fn runs_the_control_plane() -> Finding {
    Finding::new(Code::DrainBlocked, "It runs the control plane.".into())
}

pub fn has_data(claim: String) -> Finding {
    Finding::new(Code::DrainBlocked, format!("It has the volume of claim {claim}, which no other node can mount."))
}

pub fn is_the_last_node() -> Finding {
    Finding::new(Code::NoNodeFits, "With one fewer, the cluster would have no node.".into())
}

pub fn not_ready(nodes: Vec<String>) -> Option<Finding> {
    let finding =
        naming(Code::DeadNodes, "A node that is not Ready is taken to be deleted first, and gets no command", nodes)?;
    Some(Finding {
        fixes: vec![Fix::elsewhere("restore it and ask again, or delete it once its machine is surely off".into())],
        ..finding
    })
}

pub fn take_no_pods(nodes: Vec<String>) -> Option<Finding> {
    naming(Code::LeftOut, "The count includes nodes that take no new pod, being cordoned or not Ready", nodes)
}

/// `None` without a name.
fn naming(code: Code, what: &str, names: Vec<String>) -> Option<Finding> {
    names.first()?;
    Some(Finding::new(code, format!("{what}: {}.", some_of(names.into_iter(), MOST_NAMED))))
}

/// `zone` is the pool's only one.
pub fn lacks_zones(zone: Option<&Text>) -> Finding {
    match zone.filter(|zone| !zone.is_empty()) {
        Some(zone) => Finding::new(Code::NoNodeFits, format!("The whole pool is in {zone}, and is lost with it.")),
        None => Finding::new(Code::UnknownTopologyKey, format!("No node of the pool has the label {ZONE_KEY}.")),
    }
}

pub fn daemons_do_not_fit(resource: &str, room: i64, taken: i64) -> Finding {
    let [room, taken] = [room, taken].map(|amount| display(resource, amount));
    let message = format!(
        "Such a node has {room} {resource} beside its reserve, and its DaemonSets and static pods take {taken}."
    );
    Finding::new(Code::NoNodeFits, message)
}

/// As in "4 cpu and 16Gi memory, tainted dedicated". What is ample is left out.
pub fn machine<'t>(node: &Node, taints: impl Iterator<Item = &'t Taint>) -> String {
    let is_told = |name: &str| ["cpu", "memory"].contains(&name) || is_extended(name);
    let limited = node.allocatable.iter().filter(|&(name, amount)| is_told(name) && (1..LARGEST).contains(amount));
    let amounts = limited.map(|(name, &amount)| match name.as_str() {
        "memory" if amount > 1 << 30 && amount % (1 << 30) != 0 => {
            format!("{:.1}Gi memory", amount as f64 / f64::from(1 << 30))
        }
        _ => format!("{} {name}", display(name, amount)),
    });
    let amounts = Some(some_of(amounts, MOST_NAMED)).filter(|it| !it.is_empty()).unwrap_or("ample room".into());
    match some_of(taints.map(|taint| taint.key.to_string()), MOST_NAMED) {
        taints if taints.is_empty() => amounts,
        taints => format!("{amounts}, tainted {taints}"),
    }
}
