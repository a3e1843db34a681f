//! How the Deployment controller resizes its ReplicaSets when `replicas` changes, before any rollout goes on:
//! `scale` in `pkg/controller/deployment/sync.go`.

use smallvec::SmallVec;

use crate::rollout::revisions::RevisionPods;
use crate::rollout::{Plan, Revisions};

pub type Sizes = SmallVec<[u32; 4]>;

/// The size of each set once the change is absorbed.
pub fn sizes(revisions: &Revisions, Plan { replicas, strategy, .. }: Plan) -> Sizes {
    let sets = &revisions.all;
    let mut sizes: Sizes = sets.iter().map(|set| set.desired).collect();
    let mut active: SmallVec<[usize; 4]> = (0..sets.len()).filter(|&index| sets[index].desired > 0).collect();
    let is_resized = active.iter().any(|&index| sets[index].sized_for.is_some_and(|sized_for| sized_for != replicas));
    let new = revisions.submitted();
    match *active {
        _ if !is_resized => {}
        [only] => sizes[only] = replicas,
        _ if (new.desired, new.placed, new.sized_for) == (replicas, replicas, Some(replicas)) => {
            sizes[..revisions.old().len()].fill(0);
        }
        _ if strategy.is_rolling() => {
            let allowed = i64::from(replicas) + i64::from(strategy.surge(replicas));
            let total: i64 = sizes.iter().copied().map(i64::from).sum();
            // Largest first. Of equals, the newer grows first and the older shrinks first.
            if allowed > total {
                active.reverse();
            }
            active.sort_by_key(|&index| std::cmp::Reverse(sets[index].desired));
            let mut left = allowed - total;
            for &index in &active {
                let share = share_of(&sets[index], allowed, total, left);
                sizes[index] = resized(sizes[index], share);
                left -= share;
            }
            sizes[active[0]] = resized(sizes[active[0]], left);
        }
        _ => {}
    }
    sizes
}

fn share_of(set: &RevisionPods, allowed: i64, total: i64, left: i64) -> i64 {
    let allowed_before = set.sized_for_at_most.filter(|&most| most > 0).map_or(total, i64::from);
    let in_proportion = (f64::from(set.desired) * allowed as f64 / allowed_before as f64).round() as i64;
    let change = in_proportion - i64::from(set.desired);
    match allowed - total {
        _ if left == 0 => 0,
        1.. => change.min(left),
        _ => change.max(left),
    }
}

fn resized(size: u32, by: i64) -> u32 {
    (i64::from(size) + by).clamp(0, i32::MAX.into()) as u32
}
