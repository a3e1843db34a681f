//! The API server's validation, as far as it covers what we read. Mutating webhooks run before it, and a patch must
//! neither hide nor add to its complaint.

use foldhash::HashSet;

use crate::cluster::labels::Selector;
use crate::cluster::pod_spec::{PodSpec, Unsatisfiable};
use crate::cluster::strategy::{Amount, StrategyType};
use crate::cluster::workload::{Manifest, Workload, WorkloadKind};

fn require(holds: bool, complaint: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint.to_owned()) }
}

pub fn check(manifest: &Manifest, previous: Option<&Workload>) -> Result<(), String> {
    let Workload { id, selector, template, .. } = &manifest.workload;
    require(!id.name.is_empty(), "metadata.name is missing")?;
    require(!selector.is_empty() && selector.is_well_formed(), "spec.selector is empty or malformed")?;
    require(selector.matches(&template.labels), "spec.selector does not match spec.template.metadata.labels")?;
    require(previous.is_none_or(|previous| previous.selector == *selector), "spec.selector cannot be changed")?;
    check_strategy(manifest)?;
    check_pod(&template.spec)
}

fn check_strategy(manifest: &Manifest) -> Result<(), String> {
    let (kind, strategy) = (manifest.workload.id.kind, manifest.workload.strategy);
    let (surge, unavailable) = (strategy.max_surge, strategy.max_unavailable);
    let has_rolling_update = manifest.strategy.as_ref().is_some_and(|written| written.rolling_update.is_some());
    match (kind, strategy.kind) {
        (_, StrategyType::RollingUpdate) => {
            require(!matches!(unavailable, Amount::Percent(101..)), "maxUnavailable is over 100%")?;
            require(!(surge.is_zero() && unavailable.is_zero()), "maxSurge and maxUnavailable are both 0")?;
            let only_one = kind != WorkloadKind::DaemonSet || surge.is_zero() || unavailable.is_zero();
            require(only_one, "a DaemonSet with maxSurge needs maxUnavailable: 0")
        }
        (WorkloadKind::Deployment, StrategyType::Recreate) | (WorkloadKind::StatefulSet, StrategyType::OnDelete) => {
            require(!has_rolling_update, "rollingUpdate is set, but the strategy's type is not RollingUpdate")
        }
        (WorkloadKind::DaemonSet, StrategyType::OnDelete) => Ok(()),
        (_, other) => Err(format!("a {kind} has no strategy {other:?}")),
    }
}

fn check_pod(spec: &PodSpec) -> Result<(), String> {
    require(!spec.containers.is_empty(), "the template has no container")?;
    for (_, container) in spec.all_containers() {
        let (requests, limits) = (&container.resources.requests, &container.resources.limits);
        require(!container.name.is_empty(), "a container has no name")?;
        require(requests.iter().chain(limits.iter()).all(|(_, &amount)| amount >= 0), "a resource is negative")?;
        require(limits.iter().all(|(name, &limit)| requests.amount(name) <= limit), "a request is above its limit")?;
    }
    if let Some(required) = spec.required_nodes() {
        let terms = &required.node_selector_terms;
        let mut requirements = terms.iter().flat_map(|term| term.match_expressions.iter().chain(&term.match_fields));
        require(!terms.is_empty(), "nodeSelectorTerms is empty")?;
        require(requirements.all(|it| it.is_well_formed()), "a node affinity operator has the wrong number of values")?;
    }
    let is_sound = |selector: &Option<Selector>| selector.as_ref().is_none_or(Selector::is_well_formed);
    for term in spec.all_pod_terms() {
        require(!term.topology_key.is_empty(), "a pod affinity term has no topologyKey")?;
        require(
            is_sound(&term.label_selector) && is_sound(&term.namespace_selector),
            "a pod affinity selector is malformed",
        )?;
    }
    let mut seen = HashSet::default();
    for it in &spec.topology_spread_constraints {
        require(
            it.max_skew >= 1 && !it.topology_key.is_empty(),
            "a spread constraint needs a topologyKey and maxSkew ≥ 1",
        )?;
        require(
            seen.insert((&it.topology_key, it.when_unsatisfiable)),
            "two spread constraints have the same key and mode",
        )?;
        require(is_sound(&it.label_selector), "a spread constraint's selector is malformed")?;
        let may_have_minimum = |least| least >= 1 && it.when_unsatisfiable == Unsatisfiable::DoNotSchedule;
        require(it.min_domains.is_none_or(may_have_minimum), "minDomains must be at least 1, and needs DoNotSchedule")?;
    }
    Ok(())
}
