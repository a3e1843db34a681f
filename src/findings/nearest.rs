//! The real name that a mistyped one most likely stands for.

use crate::cluster::{HOST_KEY, Nodes, Text, ZONE_KEY};

/// Retired labels and common guesses, with the label that nodes really carry.
const MEANT: [(&str, &str); 13] = [
    ("node", HOST_KEY),
    ("host", HOST_KEY),
    ("hostname", HOST_KEY),
    ("topology.kubernetes.io/hostname", HOST_KEY),
    ("topology.kubernetes.io/node", HOST_KEY),
    ("zone", ZONE_KEY),
    ("kubernetes.io/zone", ZONE_KEY),
    ("failure-domain.beta.kubernetes.io/zone", ZONE_KEY),
    ("failure-domain.beta.kubernetes.io/region", "topology.kubernetes.io/region"),
    ("node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane"),
    ("beta.kubernetes.io/os", "kubernetes.io/os"),
    ("beta.kubernetes.io/arch", "kubernetes.io/arch"),
    ("beta.kubernetes.io/instance-type", "node.kubernetes.io/instance-type"),
];

/// What follows the complaint about a name, if anything is near.
pub fn hint(nearest: Option<impl std::fmt::Display>) -> String {
    nearest.map(|name| format!("; the nearest is {name}")).unwrap_or_default()
}

pub fn node_label_key(nodes: &Nodes, key: &str) -> Option<Text> {
    let pairs = MEANT.iter().flat_map(|&(guess, real)| [(guess, real), (real, guess)]);
    let mut meant = pairs.filter(|(guess, real)| guess.eq_ignore_ascii_case(key) && real.contains('/'));
    let known = meant.find_map(|(_, real)| nodes.topology(real)).map(|topology| topology.key.clone());
    let keys = || nodes.topologies().map(|topology| topology.key.as_str());
    let same_name = || keys().filter(|real| real.rsplit('/').next() == key.rsplit('/').next()).min();
    known.or_else(|| closest(key, keys()).or_else(same_name).map(Text::from))
}

/// The candidate within a few typing errors, whatever the case.
pub fn closest<'a>(typed: &str, candidates: impl Iterator<Item = &'a str>) -> Option<&'a str> {
    // No real label or field name is longer, and the distance is quadratic.
    if typed.len() > 320 {
        return None;
    }
    let typed = typed.to_lowercase();
    let allowed = (typed.len() / 4).clamp(1, 3);
    let near = candidates.filter(|candidate| candidate.len().abs_diff(typed.len()) <= allowed);
    let scored = near.map(|candidate| (strsim::osa_distance(&typed, &candidate.to_lowercase()), candidate));
    scored.min().filter(|&(distance, _)| distance <= allowed).map(|(_, candidate)| candidate)
}
