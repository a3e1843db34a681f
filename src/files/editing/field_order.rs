//! The order in which people write the fields of a workload.

use serde_json::{Map, Value};

/// Each group is the fields of one kind of object. The others come after these, by name.
const GROUPS: &[&[&str]] = &[
    &["apiVersion", "kind", "metadata", "spec"],
    &["name", "namespace", "labels", "annotations"],
    &["replicas", "selector", "strategy", "updateStrategy", "template"],
    &["type", "rollingUpdate", "maxSurge", "maxUnavailable"],
    &["nodeAffinity", "podAffinity", "podAntiAffinity"],
    &["requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution"],
    &["weight", "preference", "podAffinityTerm"],
    &["maxSkew", "minDomains", "topologyKey", "whenUnsatisfiable", "labelSelector", "matchLabelKeys"],
    &["matchLabels", "matchExpressions"],
    &["key", "operator", "value", "values", "effect"],
];

fn rank(key: &str) -> Option<(usize, usize)> {
    let within = |(group, keys): (usize, &&[&str])| Some((group, keys.iter().position(|known| *known == key)?));
    GROUPS.iter().enumerate().find_map(within)
}

pub fn sorted(fields: &Map<String, Value>) -> Vec<(&str, &Value)> {
    let mut fields: Vec<_> = fields.iter().map(|(key, value)| (key.as_str(), value)).collect();
    fields.sort_by_key(|(key, _)| rank(key).unwrap_or((GROUPS.len(), 0)));
    fields
}

pub fn goes_before(key: &str, other: &str) -> bool {
    rank(key).zip(rank(other)).is_some_and(|(own, others)| own.0 == others.0 && own.1 < others.1)
}
