//! How many new and stable pods each step of an Argo Rollout runs together: `utils/replicaset/canary.go`.

use crate::cluster::ArgoStrategy;
use crate::cluster::fields::argo::{Canary, CanaryScale};
use crate::kinds::deployment::gates::Gate;
use crate::rollout::Plan;

/// No real canary has more, and each is looked at for every state.
const MOST_STEPS: usize = 200;

/// From the step of this index on. Past the last, only the promotion is left.
pub fn gates(strategy: &ArgoStrategy, plan: Plan, first_step: usize) -> Vec<Gate> {
    let replicas = plan.replicas;
    let Some(canary) = &strategy.canary else {
        let preview = strategy.blue_green.as_ref().map_or(0, |blue_green| blue_green.preview_replica_count);
        return vec![Gate::of(replicas.max(if first_step == 0 { preview } else { 0 }), replicas)];
    };
    let mut gates = match canary.traffic_routing {
        Some(_) => by_traffic(canary, replicas, first_step),
        None => {
            let weights = canary.steps.iter().take(MOST_STEPS).skip(first_step).filter_map(|step| step.set_weight);
            weights.map(|weight| by_pods(replicas, weight.min(100), plan.strategy.surge(replicas) > 0)).collect()
        }
    };
    if let Some(threshold) = &canary.replica_progress_threshold {
        gates.iter_mut().for_each(|gate| gate.needed = threshold.of(gate.new));
        // The promotion also takes all the replicas for enough.
        if let Some(last) = gates.last_mut().filter(|_| canary.traffic_routing.is_some()) {
            last.needed = last.needed.min(last.new);
        }
    }
    gates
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
    nearest.map_or(Gate::of(0, replicas), |(new, total, _)| Gate::of(new, total - new))
}

/// The stable set shrinks, if at all, only once the traffic has left it. So the canary grows first.
fn by_traffic(canary: &Canary, replicas: u32, first_step: usize) -> Vec<Gate> {
    let full = canary.traffic_routing.as_ref().and_then(|routing| routing.max_traffic_weight).unwrap_or(100).max(1);
    let lifted = |pods: u32| if pods == 0 { 0 } else { pods.max(canary.min_pods_per_replica_set.min(replicas)) };
    let pods_for = |weight: u32| {
        lifted((u64::from(replicas) * u64::from(weight)).div_ceil(full.into()).try_into().unwrap_or(u32::MAX))
    };
    let stable_at =
        |weight: u32| if canary.dynamic_stable_scale { pods_for(full.saturating_sub(weight)) } else { replicas };
    let (mut traffic, mut scale) = (0, CanaryScale::default());
    let mut gates = Vec::new();
    for (index, step) in canary.steps.iter().take(MOST_STEPS).enumerate() {
        let for_its_traffic = stable_at(traffic);
        (traffic, scale) = (step.set_weight.unwrap_or(traffic).min(full), step.set_canary_scale.unwrap_or(scale));
        // A scale takes the place of the weight for the stable set too, and a fixed one leaves that whole.
        let (new, weight) = match scale {
            CanaryScale { replicas: Some(fixed), .. } if canary.dynamic_stable_scale => (lifted(fixed), 0),
            CanaryScale { replicas: Some(fixed), .. } => (fixed, 0),
            CanaryScale { weight, .. } => (pods_for(weight.unwrap_or(traffic)), weight.unwrap_or(traffic)),
        };
        let is_a_move = step.set_weight.is_some() || step.set_canary_scale.is_some();
        gates.extend((is_a_move && index >= first_step).then(|| Gate::of(new, for_its_traffic.max(stable_at(weight)))));
    }
    gates.push(Gate::of(replicas, stable_at(traffic)));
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
            assert_eq!(by_pods(replicas, weight, may_surge), Gate::of(new, old), "{weight}% of {replicas}");
        }
    }
}
