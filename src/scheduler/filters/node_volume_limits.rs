//! NodeVolumeLimits: `pkg/scheduler/framework/plugins/nodevolumelimits/csi.go`. A node attaches only so many volumes of
//! a driver, and a volume that several pods share counts once. A driver may also keep its pods off nodes that lack it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;

use super::filter::Incoming;
use crate::cluster::{Claim, Cluster, Group, GroupId, Kind, LARGEST, NodeId, NodeSet, Nodes, Staying, Text, ids};
use crate::scheduler::constraints::{Exclusions, FilterContext, Stock};
use crate::scheduler::work::cost;
use crate::scheduler::{AdmittedPod, Capacity, Constraint, Refusal, Rule};

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    let FilterContext { cluster, nodes, .. } = *context;
    let is_required =
        |driver: &&Text| cluster.storage_drivers.named(driver).is_some_and(|it| it.prevent_pod_scheduling_if_missing);
    for driver in claims_of(context, pod).filter_map(|(_, claim)| driver_of(cluster, claim)).filter(is_required) {
        if cluster.gaps.has_all(Kind::StorageNode) && context.can_afford(cost::NODE_SORTED * nodes.count()) {
            let has_it =
                |&node: &NodeId| nodes.model_of(node).is_none_or(|it| cluster.storage_nodes.has_driver(it, driver));
            let having = ids(nodes.all()).filter(has_it).map(|node| node as usize).collect();
            exclusions.keep_only(&having, Refusal::LacksDriver(driver.clone()));
        }
    }
    for room in Attachments::for_each_driver(context, pod).filter(|room| room.per_pod == 0) {
        exclusions.refuse(Refusal::Lacks(room.name()), &room.short_of(0, &exclusions.open.clone()));
    }
}

pub fn constrain<'a>(context: &FilterContext<'a>, incoming: &Incoming<'_, 'a>, list: &mut Vec<Constraint<'a>>) {
    for mut room in Attachments::for_each_driver(context, incoming.pod).filter(|room| room.per_pod > 0) {
        let own = incoming.own;
        for pod in own.residents.iter().filter(|pod| room.staying.includes(own.shape(pod.pod_type).priority)) {
            *room.own.entry(pod.node).or_default() += room.per_pod;
        }
        let capacity = Capacity::of_stock(context, own, &room.name(), room.per_pod, Rc::new(room));
        list.push(Constraint::Capacity(capacity));
    }
}

/// What the nodes have left of one driver's attachments, once the workload's shared volumes are on them.
struct Attachments<'a> {
    cluster: &'a Cluster,
    nodes: &'a Nodes,
    namespace: &'a str,
    staying: Staying,
    own_groups: Vec<GroupId>,
    driver: &'a Text,
    lowest_limit: i64,
    shared: Vec<Text>,
    /// How many volumes each pod has to itself, and how many of those are on each node.
    per_pod: i64,
    own: HashMap<NodeId, i64>,
    /// Each bound asks about the same first nodes.
    known_free: RefCell<HashMap<NodeId, i64>>,
}

fn driver_of<'c>(cluster: &'c Cluster, claim: &'c Claim) -> Option<&'c Text> {
    match cluster.volumes.named(&claim.volume_name) {
        Some(volume) => volume.csi_driver.as_ref(),
        None => cluster.storage_class(claim.class.as_ref())?.1.provisioner.as_ref(),
    }
}

/// Those that its pods share, each with its name, and those that each pod gets for itself.
fn claims_of<'a, 'p>(
    context: &FilterContext<'a>,
    pod: &'p AdmittedPod<'a>,
) -> impl Iterator<Item = (Option<&'p Text>, &'a Claim)> + use<'a, 'p> {
    let FilterContext { cluster, namespace, .. } = *context;
    let shared =
        pod.shape.claims.iter().filter_map(move |name| Some((Some(name), cluster.claims.get(namespace, name)?)));
    let templates = context.claim_templates.iter().chain(&pod.spec.volumes.ephemeral);
    let is_heeded = pod.is_scheduled() && context.assumptions.heed(Rule::Storage);
    shared.chain(templates.map(|template| (None, &template.claim))).take_while(move |_| is_heeded)
}

impl<'a> Attachments<'a> {
    fn for_each_driver(context: &FilterContext<'a>, pod: &AdmittedPod<'a>) -> impl Iterator<Item = Self> + use<'a> {
        let FilterContext { cluster, nodes, namespace, assumptions, .. } = *context;
        let mut by_driver = BTreeMap::<&Text, Self>::new();
        for (name, claim) in claims_of(context, pod) {
            let Some(driver) = driver_of(cluster, claim) else { continue };
            let Some(lowest_limit) = cluster.storage_nodes.lowest_attach_limit(driver) else { continue };
            let room = by_driver.entry(driver).or_insert_with(|| Self {
                cluster,
                nodes,
                namespace,
                staying: assumptions.staying,
                own_groups: context.own_groups().map(|group| group.id).collect(),
                driver,
                lowest_limit: lowest_limit.into(),
                shared: Vec::new(),
                per_pod: 0,
                own: HashMap::default(),
                known_free: RefCell::default(),
            });
            room.per_pod += i64::from(name.is_none());
            room.shared.extend(name.filter(|name| !room.shared.contains(name)).cloned());
        }
        by_driver.into_values()
    }

    fn name(&self) -> Text {
        format!("room to attach a volume of {}", self.driver).into()
    }

    fn is_the_drivers(&self, namespace: &str, claim: &str) -> bool {
        self.cluster.claims.get(namespace, claim).and_then(|claim| driver_of(self.cluster, claim)) == Some(self.driver)
    }

    fn count_free(&self, node: NodeId) -> i64 {
        let limit =
            self.nodes.model_of(node).and_then(|name| self.cluster.storage_nodes.attach_limit(name, self.driver));
        let Some(limit) = limit else { return LARGEST };
        let stays = |group: &&Group| {
            self.staying.includes(group.shape.priority) && self.own_groups.binary_search(&group.id).is_err()
        };
        let users = self.cluster.claim_users_on(self.nodes, node).filter(stays);
        let claims = users.flat_map(|group| group.shape.claims.iter().map(|claim| (group.namespace.as_str(), claim)));
        let mut attached: Vec<_> = claims.filter(|(namespace, claim)| self.is_the_drivers(namespace, claim)).collect();
        attached.extend(self.shared.iter().map(|claim| (self.namespace, claim)));
        attached.sort_unstable();
        attached.dedup();
        i64::from(limit) - attached.len() as i64 - self.own.get(&node).copied().unwrap_or(0)
    }
}

impl Stock for Attachments<'_> {
    fn filter(&self) -> &'static str {
        "NodeVolumeLimits"
    }

    fn taken_by(&self, group: &Group) -> i64 {
        group.shape.claims.iter().filter(|claim| self.is_the_drivers(&group.namespace, claim)).count() as i64
    }

    fn free(&self, node: NodeId) -> i64 {
        *self.known_free.borrow_mut().entry(node).or_insert_with(|| self.count_free(node))
    }

    fn short_of(&self, amount: i64, among: &NodeSet) -> NodeSet {
        let harmless = (self.lowest_limit - self.shared.len() as i64).saturating_sub(amount);
        let mut suspects = self.nodes.mounting_more_than(harmless, among);
        suspects.extend(self.own.keys().map(|&node| node as usize).filter(|&node| among.contains(node)));
        ids(&suspects).filter(|&node| self.free(node) < amount).map(|node| node as usize).collect()
    }
}
