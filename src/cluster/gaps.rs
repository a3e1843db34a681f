//! What the cluster holds and we could not read. A stall that it could cure is never denied.

use std::collections::BTreeSet;

use foldhash::HashMap;

use super::fields::labels::hash_of_pair;
use super::index::table::{Keyed, Table};
use super::{Kind, Text, Workload, WorkloadId};

const MOST_LABELS: usize = 2000;

/// Whose verdicts, within its namespace, the unread part of an object can bear on. In another namespace it could
/// only stand in a pod's way or be missed as its neighbour, and neither makes a stall self-inflicted.
#[derive(Clone, Debug, Default)]
pub struct Reach {
    pub is_everyone: bool,
    /// The workload that it is, or belongs to.
    pub owner: Option<WorkloadId>,
    /// Those that mount this claim.
    pub claim: Option<Text>,
    /// Those whose pods have a label with one of these hashes, which are sorted.
    pub labels: Box<[u64]>,
    /// Those that claim devices.
    pub has_devices: bool,
    /// The rest is for a pod on a node: what was cut of all that it means to its neighbours.
    pub has_labels: bool,
    pub has_host_ports: bool,
    pub has_claims: bool,
    pub has_extended_resources: bool,
}

impl Reach {
    /// For an object of which only the kind and the name are known.
    pub fn by_name(kind: Kind, name: &Text) -> Self {
        match kind {
            Kind::Workload(kind) => Self { owner: Some(WorkloadId { kind, name: name.clone() }), ..Self::default() },
            Kind::Claim => Self { claim: Some(name.clone()), ..Self::default() },
            Kind::ResourceClaim | Kind::ResourceClaimTemplate => Self { has_devices: true, ..Self::default() },
            // A budget holds up no rollout, and an Event is only quoted.
            Kind::DisruptionBudget | Kind::CreateFailure | Kind::AutoscalerStatus | Kind::StorageCapacity => {
                Self::default()
            }
            _ => Self { is_everyone: true, ..Self::default() },
        }
    }

    /// Those whose pods have one of these labels. `None` stands for any label.
    pub fn by_labels<'a>(labels: impl Iterator<Item = Option<(&'a Text, &'a Text)>>) -> Self {
        let hashes: Option<BTreeSet<_>> =
            labels.map(|label| label.map(|(key, value)| hash_of_pair(key, value))).collect();
        match hashes.filter(|hashes| hashes.len() <= MOST_LABELS) {
            Some(hashes) => Self { labels: hashes.into_iter().collect(), ..Self::default() },
            None => Self { is_everyone: true, ..Self::default() },
        }
    }

    fn includes(&self, workload: &Workload) -> bool {
        let spec = &workload.template.spec;
        let lender = workload.argo.as_ref().and_then(|argo| argo.workload_ref.as_ref());
        let is_its_own = |owner: &WorkloadId| *owner == workload.id || lender.is_some_and(|it| it.name == owner.name);
        let selects_pods = || spec.all_pod_terms().next().is_some() || spec.hard_spread().next().is_some();
        let ports = || spec.all_containers().flat_map(|(_, container)| &container.ports);
        self.is_everyone
            || self.owner.as_ref().is_some_and(is_its_own)
            || self.claim.as_ref().is_some_and(|claim| workload.mounts(claim))
            || (self.has_devices && !spec.resource_claims.is_empty())
            || (self.has_labels && selects_pods())
            || (self.has_host_ports && ports().any(|port| spec.host_network || port.host_port != 0))
            || (self.has_claims && !spec.volumes.claims.is_empty())
            || (self.has_extended_resources && spec.extended_resources().next().is_some())
            || workload
                .template
                .labels
                .iter()
                .any(|(key, value)| self.labels.binary_search(&hash_of_pair(key, value)).is_ok())
    }
}

#[derive(Default)]
pub struct Gaps {
    /// Objects that did not decode, or were too large to keep whole.
    unread: HashMap<Kind, Table<Reach>>,
    forbidden: Vec<Kind>,
    listed: Vec<Kind>,
}

impl Gaps {
    pub fn undecoded_node(&self) -> Option<&Text> {
        self.unread.get(&Kind::Node)?.within("").next().map(|(name, _)| name)
    }

    /// An object of the workload's namespace that is missing, or a part of which is, and that can bear on its verdict.
    pub fn bearing_on(&self, workload: &Workload) -> Option<(Kind, &Text)> {
        let of_each_kind = self.unread.iter().filter_map(|(&kind, objects)| {
            Some((kind, objects.within(&workload.namespace).find(|(_, reach)| reach.includes(workload))?.0))
        });
        of_each_kind.min_by_key(|&(kind, name)| (name, kind.endpoint().kind))
    }

    pub fn keys(&self, kind: Kind) -> impl Iterator<Item = (&Text, &Text)> {
        self.unread.get(&kind).into_iter().flat_map(Keyed::keys)
    }

    pub fn open(&mut self, kind: Kind, namespace: &Text, name: &Text, reach: Reach) {
        self.unread.entry(kind).or_default().put(namespace, name, reach);
    }

    pub fn close(&mut self, kind: Kind, namespace: &str, name: &str) {
        if let Some(objects) = self.unread.get_mut(&kind) {
            objects.remove(namespace, name);
        }
    }

    /// Whether objects of this kind may exist that we may not list, or cannot decode. Those that tenants write count
    /// only within their [`Reach`].
    pub fn is_forbidden(&self, kind: Kind) -> bool {
        self.forbidden.contains(&kind) || (!kind.is_a_tenants() && self.keys(kind).next().is_some())
    }

    /// The kinds that we may not list.
    pub fn forbidden(&self) -> &[Kind] {
        &self.forbidden
    }

    /// Whether an object of this kind that the cluster lacks does not exist.
    pub fn has_all(&self, kind: Kind) -> bool {
        self.is_listed(kind) && !self.is_forbidden(kind)
    }

    pub fn is_listed(&self, kind: Kind) -> bool {
        self.listed.contains(&kind)
    }

    pub fn set_listed(&mut self, kind: Kind) {
        if !self.is_listed(kind) {
            self.listed.push(kind);
        }
    }

    pub fn set_forbidden(&mut self, kind: Kind, forbidden: bool) {
        self.forbidden.retain(|held| *held != kind);
        self.forbidden.extend(forbidden.then_some(kind));
    }
}
