//! Pods on nodes in a search, where nodes of one class are interchangeable.

use smallvec::SmallVec;

use crate::scheduler::constraints::PodTypeId;

/// A node, as the `index`th of its class.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ClassNode {
    pub class: u16,
    pub index: u16,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Stage {
    /// Unready on a dead node, so it never turns ready.
    OnDeadNode,
    Unready,
    Ready,
    /// Picked for deletion, which the scheduler has yet to see.
    ChosenForDeletion,
    /// No longer counted by spread, but still by every other rule.
    Terminating,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Placed {
    pub node: ClassNode,
    pub pod_type: PodTypeId,
    pub stage: Stage,
}

impl std::hash::Hash for Placed {
    fn hash<H: std::hash::Hasher>(&self, hasher: &mut H) {
        let ClassNode { class, index } = self.node;
        hasher.write_u64(
            u64::from(class) << 32 | u64::from(index) << 16 | u64::from(self.pod_type) << 8 | self.stage as u64,
        );
    }
}

/// Renumbers the nodes within each class, so that states that differ only by swapping equivalent nodes become equal.
pub fn canonical(pods: &mut [Placed]) {
    pods.sort_unstable();
    for class in pods.chunk_by_mut(|a, b| a.node.class == b.node.class) {
        if class[0].node == class[class.len() - 1].node {
            class.iter_mut().for_each(|pod| pod.node.index = 0);
            continue;
        }
        let before: SmallVec<[Placed; 32]> = SmallVec::from_slice(class);
        let mut by_node: SmallVec<[_; 16]> = before.chunk_by(|a, b| a.node == b.node).collect();
        by_node.sort_unstable_by(|a, b| contents(a).cmp(contents(b)));
        let renumbered = (0..).zip(by_node).flat_map(|(index, together)| together.iter().map(move |pod| (index, pod)));
        for (slot, (index, pod)) in class.iter_mut().zip(renumbered) {
            *slot = Placed { node: ClassNode { index, ..pod.node }, ..*pod };
        }
    }
}

/// The pods on each occupied node of a canonical state, skipping nodes that are like the one before.
pub fn on_distinct_nodes(pods: &[Placed]) -> impl Iterator<Item = &[Placed]> {
    let mut previous: &[Placed] = &[];
    pods.chunk_by(|a, b| a.node == b.node).filter(move |together| {
        let before = std::mem::replace(&mut previous, together);
        before.first().is_none_or(|pod| pod.node.class != together[0].node.class)
            || contents(before).ne(contents(together))
    })
}

fn contents(together: &[Placed]) -> impl Iterator<Item = (PodTypeId, Stage)> {
    together.iter().map(|pod| (pod.pod_type, pod.stage))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn state(pods: &[(u16, u16, PodTypeId)]) -> Vec<Placed> {
        let placed =
            |&(class, index, pod_type)| Placed { node: ClassNode { class, index }, pod_type, stage: Stage::Ready };
        let mut state: Vec<_> = pods.iter().map(placed).collect();
        canonical(&mut state);
        state
    }

    #[test]
    fn swapping_like_nodes_changes_nothing_and_swapping_classes_does() {
        assert_eq!(state(&[(0, 4, 1), (0, 2, 0), (0, 4, 0)]), state(&[(0, 0, 0), (0, 0, 1), (0, 1, 0)]));
        assert_ne!(state(&[(0, 0, 0), (1, 0, 1)]), state(&[(0, 0, 1), (1, 0, 0)]));
        assert_eq!(on_distinct_nodes(&state(&[(0, 0, 0), (0, 1, 0), (0, 2, 1), (1, 0, 1)])).count(), 3);
    }
}
