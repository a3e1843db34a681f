//! What admission is taken to add to a pod.

use crate::cluster::Additions;
use crate::findings::wording::lists::some_of;

const MOST_NAMED: usize = 4;

/// "container istio-proxy, another cpu request for main".
pub fn describe(additions: &Additions) -> String {
    let containers =
        additions.containers.iter().chain(additions.init_containers.iter().map(|(_, container)| container));
    let resizes = additions.resizes.iter().map(|resize| {
        let side = if resize.is_limit { "limit" } else { "request" };
        format!(
            "{} {} {side} for {}",
            if resize.fills_a_gap() { "a" } else { "another" },
            resize.resource,
            resize.container
        )
    });
    let rules = [
        (!additions.node_selector.is_empty(), "a node selector"),
        (!additions.node_terms.is_empty(), "node affinity"),
        (!additions.affinity.is_empty(), "pod affinity"),
        (!additions.anti_affinity.is_empty(), "pod anti-affinity"),
        (!additions.spread.is_empty(), "a spread constraint"),
        (!additions.tolerations.is_empty(), "a toleration"),
        (additions.priority_class.is_some(), "a PriorityClass"),
        (additions.runtime_class.is_some(), "a RuntimeClass"),
    ];
    let rules = rules.into_iter().filter(|(is_added, _)| *is_added).map(|(_, name)| name.to_owned());
    let all = containers.map(|container| format!("container {}", container.name)).chain(resizes).chain(rules);
    let by_whom = additions.vertical_autoscaler.as_ref().map(|name| format!(", by VerticalPodAutoscaler {name}"));
    some_of(all, MOST_NAMED) + &by_whom.unwrap_or_default()
}
