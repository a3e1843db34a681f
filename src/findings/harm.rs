//! What each edit costs, which decides whether it is written into a file, printed as a command, or only named.

use super::edit::{Edit, Site};
use super::finding::Harm;
use crate::assessment::Assessor;
use crate::assessment::autoscalers::fewest_replicas;
use crate::cluster::Strategy;

pub fn of_edit(assessor: &Assessor, edit: &Edit) -> Harm {
    match edit {
        Edit::Strategy(strategy) => of_strategy(assessor, *strategy),
        Edit::Replicas(_) => Harm::FewerReplicas,
        Edit::PerRevision(Site::Spread(_) | Site::PreferredAffinity(_) | Site::PreferredAntiAffinity(_))
        | Edit::HardenSpread(_)
        | Edit::AddSpread { .. } => Harm::Gentle,
        // They change where a pod may run.
        Edit::PerRevision(Site::Affinity(_) | Site::AntiAffinity(_))
        | Edit::HonorTaints(_)
        | Edit::SoftenSpread(_)
        | Edit::DropMinDomains(_)
        | Edit::SoftenAntiAffinity
        | Edit::RequireNodes(_)
        | Edit::RequirePods(_)
        | Edit::Tolerate(_)
        | Edit::SelectOs(_)
        | Edit::Unpin
        | Edit::Request { .. }
        | Edit::DropLabel(_) => Harm::Costly,
        // They guess at what the author meant.
        Edit::OwnSelector(_) | Edit::TopologyKey(..) | Edit::NodeLabel { .. } => Harm::Costly,
    }
}

/// A gentle one keeps a replica serving, and lets no more stop than a quarter, rounded up, or than stop already.
fn of_strategy(assessor: &Assessor, to: Strategy) -> Harm {
    let workload = assessor.workload();
    let targets = assessor.today.simulation().and_then(|simulation| assessor.controller().target_nodes(simulation));
    let pods = targets.map_or(workload.replicas, |nodes| nodes.count_ones(..) as u32);
    if to.unavailable(pods) == pods {
        Harm::Downtime
    } else if to.unavailable(pods) > pods.div_ceil(4).max(workload.strategy.unavailable(pods))
        || downtime_once_scaled_down(assessor, to).is_some()
    {
        Harm::Costly
    } else {
        Harm::Gentle
    }
}

/// Its autoscaler's minimum, if the strategy would newly let so many replicas all stop at once.
pub fn downtime_once_scaled_down(assessor: &Assessor, to: Strategy) -> Option<u32> {
    let workload = assessor.workload();
    let fewest = fewest_replicas(assessor.context.cluster, workload);
    let stops_all = |strategy: Strategy| strategy.unavailable(fewest) == fewest;
    (fewest < workload.replicas && stops_all(to) && !stops_all(workload.strategy)).then_some(fewest)
}
