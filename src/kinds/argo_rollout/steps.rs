//! How many new and stable pods each step of an Argo Rollout runs together: `utils/replicaset/canary.go`.

use crate::cluster::ArgoStrategy;
use crate::cluster::fields::argo::{Canary, CanaryScale};
use crate::kinds::deployment::gates::Gate;
use crate::rollout::Plan;

/// No real canary has more, and each is looked at for every state.
const MOST_STEPS: usize = 200;

pub fn gates(strategy: &ArgoStrategy, plan: Plan) -> Vec<Gate> {
    let replicas = plan.replicas;
    match &strategy.canary {
        None => vec![Gate { new: replicas, old: replicas }],
        Some(canary) if canary.traffic_routing.is_some() => by_traffic(canary, replicas),
        Some(canary) => {
            let weights = canary.steps.iter().take(MOST_STEPS).filter_map(|step| step.set_weight);
            weights.map(|weight| by_pods(replicas, weight.min(100), plan.strategy.surge(replicas) > 0)).collect()
        }
    }
}

/// Without a router the pods' ratio makes the weight. The nearest wins, and of equals the first.
fn by_pods(replicas: u32, weight: u32, may_surge: bool) -> Gate {
    let hundredfold = |total: u32| u64::from(total) * u64::from(weight);
    let up = hundredfold(replicas).div_ceil(100) as u32;
    let down = (hundredfold(replicas) / 100) as u32;
    let may_be_empty = matches!(weight, 0 | 100) || (replicas == 1 && !may_surge);
    let may_round_down = |total: u32| hundredfold(total) % 100 != 50 && (down > 0 || may_be_empty);
    let choices = [
        (up, replicas, up < replicas || may_be_empty),
        (down, replicas, may_round_down(replicas)),
        (up, replicas + 1, may_surge),
        (down, replicas + 1, may_surge && may_round_down(replicas + 1)),
    ];
    let distance =
        |&(new, total, _): &(u32, u32, bool)| (f64::from(new) * 100.0 / f64::from(total) - f64::from(weight)).abs();
    let nearest =
        choices.into_iter().filter(|&(.., is_allowed)| is_allowed).min_by(|a, b| distance(a).total_cmp(&distance(b)));
    nearest.map_or(Gate { new: 0, old: replicas }, |(new, total, _)| Gate { new, old: total - new })
}

/// The stable set shrinks, if at all, only once the traffic has left it. So the canary grows first.
fn by_traffic(canary: &Canary, replicas: u32) -> Vec<Gate> {
    let full = canary.traffic_routing.as_ref().and_then(|routing| routing.max_traffic_weight).unwrap_or(100).max(1);
    let pods_for = |weight: u32| match (u64::from(replicas) * u64::from(weight.min(full))).div_ceil(full.into()) as u32
    {
        0 => 0,
        pods => pods.max(canary.min_pods_per_replica_set).min(replicas),
    };
    let stable_at =
        |weight: u32| if canary.dynamic_stable_scale { pods_for(full.saturating_sub(weight)) } else { replicas };
    let (mut weight, mut scale) = (0, CanaryScale::default());
    let mut gates = Vec::new();
    for step in canary.steps.iter().take(MOST_STEPS) {
        let old = stable_at(weight);
        (weight, scale) = (step.set_weight.unwrap_or(weight), step.set_canary_scale.unwrap_or(scale));
        gates.push(Gate { new: scale.replicas.unwrap_or(pods_for(scale.weight.unwrap_or(weight))), old });
    }
    gates.push(Gate { new: replicas, old: stable_at(weight) });
    gates
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_basic_canary_takes_the_nearest_ratio() {
        for (replicas, weight, may_surge, new, old) in [
            (1, 50, true, 1, 1),
            (1, 50, false, 1, 0),
            (10, 10, true, 1, 9),
            (10, 5, true, 1, 10),
            (10, 5, false, 1, 9),
            (3, 50, true, 2, 2),
            (4, 99, false, 3, 1),
            (4, 100, true, 4, 0),
        ] {
            assert_eq!(by_pods(replicas, weight, may_surge), Gate { new, old }, "{weight}% of {replicas}");
        }
    }
}
