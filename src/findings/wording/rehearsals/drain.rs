//! What a drain meets on its nodes, besides budgets and a lack of room.

use crate::findings::wording::lists::some_of;
use crate::findings::wording::pods::ailing::{READ_THE_KUBELETS_LOG, RESTORE_OR_FENCE};
use crate::findings::{Code, Finding, Fix};
use crate::simulate::obstacles::{Met, Obstacle};

const DO_NOT_DISRUPT: &str = "karpenter.sh/do-not-disrupt";
const MOST_NAMED: usize = 5;
const MOST_TOLD: usize = 20;

/// One finding for each obstacle that takes more than a flag. They are sorted.
pub fn obstacles(met: &[Met]) -> Vec<Finding> {
    met.chunk_by(|a, b| a.obstacle == b.obstacle).filter_map(obstacle).take(MOST_TOLD).collect()
}

fn obstacle(alike: &[Met]) -> Option<Finding> {
    let names = some_of(alike.iter().map(|met| met.pod.clone()), MOST_NAMED);
    let [pods, is, has, them] =
        if alike.len() == 1 { ["pod", "is", "has", "it"] } else { ["pods", "are", "have", "them"] };
    let mut nodes: Vec<_> = alike.iter().map(|met| met.node.to_string()).collect();
    nodes.dedup();
    let nodes = some_of(nodes.into_iter(), MOST_NAMED);
    let (code, message, advice) = match &alike[0].obstacle {
        Obstacle::DeadNode => (
            Code::DrainBlocked,
            format!(
                "The drain of {nodes} would wait for ever for {pods} {names}: no pod finishes terminating on a node that \
                 is not Ready. Until it has, a StatefulSet makes no successor, and its volumes stay attached."
            ),
            RESTORE_OR_FENCE.into(),
        ),
        Obstacle::Overdue(Some(finalizer)) => (
            Code::DrainBlocked,
            format!(
                "The drain of {nodes} would wait for ever for deleted {pods} {names}, which finalizer {finalizer} keeps."
            ),
            format!("get the controller behind {finalizer} to finish"),
        ),
        Obstacle::Overdue(None) => (
            Code::DrainBlocked,
            format!(
                "The drain of {nodes} would wait for {pods} {names}, which {is} still Terminating long after the grace period."
            ),
            READ_THE_KUBELETS_LOG.into(),
        ),
        Obstacle::UndisruptableNode => (
            Code::DrainBlocked,
            format!("Karpenter would not replace {nodes}, because of the annotation {DO_NOT_DISRUPT}."),
            format!("take {DO_NOT_DISRUPT} off for the upgrade, at the cost of what it protects"),
        ),
        Obstacle::UndisruptablePod => (
            Code::DrainBlocked,
            format!("Karpenter would not replace {nodes} while {pods} {names} {is} there, annotated {DO_NOT_DISRUPT}."),
            format!(
                "wait until that work has ended, or take {DO_NOT_DISRUPT} off for the upgrade, at the cost of what it protects"
            ),
        ),
        Obstacle::Finalizer(finalizer) => {
            let message = format!(
                "The drain of {nodes} may wait for {pods} {names}, until a controller takes finalizer {finalizer} off {them}."
            );
            return Some(Finding::new(Code::DrainBlocked, message));
        }
        Obstacle::Ownerless => (
            Code::PodDestroyed,
            format!(
                "On {nodes}, {pods} {names} {has} no controller. kubectl drain refuses {them} without --force, and \
                 nothing makes {them} again after that, or after an upgrade."
            ),
            format!("give {them} a controller, or move {them} yourself"),
        ),
        Obstacle::ToleratesTheCordon => (
            Code::PodReturns,
            format!(
                "On {nodes}, {pods} {names} {has} a toleration for the cordon, and may come straight back. kubectl drain \
                 then succeeds, but the node is not empty. An upgrade that waits for that fails."
            ),
            "narrow the tolerations, so that they leave out node.kubernetes.io/unschedulable".into(),
        ),
        Obstacle::EmptyDir | Obstacle::Daemon => return None,
    };
    Some(Finding { fixes: vec![Fix::elsewhere(advice)], ..Finding::new(code, message) })
}
