//! The API server's validation, as far as it covers what we read. Mutating webhooks run before it, and a patch must
//! neither hide nor add to its complaint.

use foldhash::HashSet;

use crate::cluster::fields::labels::is_a_label_value;
use crate::cluster::{Amount, Cluster, Manifest, NodeTerm, PodSpec, Requirement, Selector, Unsatisfiable, Workload};
use crate::kinds::controller::InvalidStrategy;
use crate::kinds::controller_of;

/// Why the API server would reject a workload.
pub struct Invalid {
    /// A JSON pointer.
    pub at: &'static str,
    pub why: String,
}

impl From<String> for Invalid {
    fn from(why: String) -> Self {
        Self { at: "", why }
    }
}

fn require(holds: bool, complaint: &str) -> Result<(), String> {
    if holds { Ok(()) } else { Err(complaint.to_owned()) }
}

pub fn check(manifest: &Manifest, previous: Option<&Workload>) -> Result<(), Invalid> {
    let Workload { id, selector, template, .. } = &manifest.workload;
    require(!id.name.is_empty(), "metadata.name is missing").map_err(|why| Invalid { at: "/metadata/name", why })?;
    if manifest.workload.argo.as_ref().is_some_and(|argo| argo.workload_ref.is_some())
        && template.spec.containers.is_empty()
    {
        return Ok(());
    }
    require(!selector.is_empty() && selector.is_well_formed(), "spec.selector is empty or malformed")
        .and(require(selector.matches(&template.labels), "spec.selector does not match spec.template.metadata.labels"))
        .and(require(previous.is_none_or(|previous| previous.selector == *selector), "spec.selector cannot be changed"))
        .map_err(|why| Invalid { at: "/spec/selector", why })?;
    check_strategy(manifest)?;
    Ok(check_pod(&template.spec)?)
}

/// A node is asked for by label values. In required node affinity that is checked from 1.33, unless the stored object has
/// a bad one too. The webhook leaves this to the API server, and judges such a rule as the scheduler would.
pub fn check_node_labels(cluster: &Cluster, workload: &Workload, previous: Option<&Workload>) -> Result<(), Invalid> {
    let in_affinity =
        |workload: &Workload| workload.template.spec.node_terms().iter().find_map(NodeTerm::invalid_value).cloned();
    let mut selected = workload.template.spec.node_selector.entries().map(|(_, value)| value);
    let is_let_in = matches!(cluster.nodes.minor_version(), 1..33) || previous.and_then(in_affinity).is_some();
    let (at, value) = match (selected.find(|value| !is_a_label_value(value)), in_affinity(workload)) {
        (Some(value), _) => ("/spec/template/spec/nodeSelector", value),
        (None, Some(value)) if !is_let_in => ("/spec/template/spec/affinity/nodeAffinity", value),
        (None, _) => return Ok(()),
    };
    let why =
        format!("{value:?} is not a label value, which has up to 63 letters, digits, dashes, dots and underscores");
    Err(Invalid { at, why })
}

fn check_strategy(manifest: &Manifest) -> Result<(), String> {
    let kind = manifest.workload.id.kind;
    let strategy = manifest.workload.strategy;
    if strategy.is_rolling() {
        require(!matches!(strategy.max_unavailable, Amount::Percent(101..)), "maxUnavailable is over 100%")?;
        require(
            !(strategy.max_surge.is_zero() && strategy.max_unavailable.is_zero()),
            "maxSurge and maxUnavailable are both 0",
        )?;
    }
    let has_rolling_update = manifest.strategy.as_ref().is_some_and(|written| written.rolling_update.is_some());
    controller_of(&manifest.workload).check_strategy(strategy, has_rolling_update).map_err(|invalid| match invalid {
        InvalidStrategy::NoSuchType => format!("a {kind} has no strategy {:?}", strategy.kind),
        InvalidStrategy::StrayRollingUpdate => {
            "rollingUpdate is set, but the strategy's type is not RollingUpdate".into()
        }
        InvalidStrategy::BothSurgeAndUnavailable => format!("a {kind} with maxSurge needs maxUnavailable: 0"),
    })
}

fn check_pod(spec: &PodSpec) -> Result<(), String> {
    require(!spec.containers.is_empty(), "the template has no container")?;
    for (_, container) in spec.all_containers() {
        let requests = &container.resources.requests;
        let limits = &container.resources.limits;
        require(!container.name.is_empty(), "a container has no name")?;
        require(requests.iter().chain(limits.iter()).all(|(_, &amount)| amount >= 0), "a resource is negative")?;
        require(limits.iter().all(|(name, &limit)| requests.amount(name) <= limit), "a request is above its limit")?;
    }
    if let Some(required) = spec.required_nodes() {
        let terms = &required.node_selector_terms;
        let mut requirements = terms.iter().flat_map(|term| term.match_expressions.iter().chain(&term.match_fields));
        require(!terms.is_empty(), "nodeSelectorTerms is empty")?;
        require(
            requirements.all(Requirement::is_well_formed),
            "a node affinity operator has the wrong number of values",
        )?;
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
    for spread in &spec.topology_spread_constraints {
        require(
            spread.max_skew >= 1 && !spread.topology_key.is_empty(),
            "a spread constraint needs a topologyKey and maxSkew ≥ 1",
        )?;
        require(
            seen.insert((&spread.topology_key, spread.when_unsatisfiable)),
            "two spread constraints have the same key and mode",
        )?;
        require(is_sound(&spread.label_selector), "a spread constraint's selector is malformed")?;
        let may_have_minimum = |least| least >= 1 && spread.when_unsatisfiable == Unsatisfiable::DoNotSchedule;
        require(
            spread.min_domains.is_none_or(may_have_minimum),
            "minDomains must be at least 1, and needs DoNotSchedule",
        )?;
    }
    Ok(())
}
