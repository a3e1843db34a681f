//! DynamicResources: `pkg/scheduler/framework/plugins/dynamicresources`, for devices that can be counted. A node needs
//! as many free ones as the pod asks for. No pod is preempted for its devices.

use std::cell::RefCell;
use std::rc::Rc;

use foldhash::HashMap;

use super::filter::Incoming;
use crate::cluster::records::devices::Devices;
use crate::cluster::{Cluster, Group, GroupId, LARGEST, NodeId, Nodes, Origin, PodShape, Resource, Staying, Text};
use crate::scheduler::constraints::{Exclusions, FilterContext, Stock};
use crate::scheduler::devices::{Demand, demands, overlap};
use crate::scheduler::work::cost;
use crate::scheduler::{AdmittedPod, Capacity, Constraint, Refusal, Rule};

pub fn exclude(context: &FilterContext, pod: &AdmittedPod, exclusions: &mut Exclusions) {
    let FilterContext { cluster, namespace, nodes, .. } = *context;
    if pod.shape.devices.is_empty() {
        return;
    }
    let mut templates = pod.shape.devices.iter().filter_map(|claim| claim.template.as_ref());
    if let Some(name) = templates.find(|name| cluster.device_requests.get(namespace, name).is_none()) {
        exclusions.refuse(Refusal::AwaitsObject("ResourceClaimTemplate", name.clone()), nodes.all());
    }
    if let Some(demand) = demands(cluster, namespace, &pod.shape).iter().find(|demand| demand.class.is_none()) {
        exclusions.refuse(Refusal::AwaitsObject("DeviceClass", demand.class_name.clone()), nodes.all());
    }
}

pub fn constrain<'a>(context: &FilterContext<'a>, incoming: &Incoming<'_, 'a>, list: &mut Vec<Constraint<'a>>) {
    let FilterContext { cluster, namespace, nodes, assumptions, .. } = *context;
    let (own, all) = (incoming.own, demands(cluster, namespace, &incoming.pod.shape));
    let steps = cost::DEVICES_COUNTED * cluster.resource_slices.node_count() + cost::NODE_SORTED * incoming.open.len();
    for (index, demand @ Demand { class_name, resource, .. }) in all.iter().enumerate() {
        let is_first = all[..index].iter().all(|earlier| earlier.devices() != demand.devices());
        let Some(devices) = demand.devices() else { continue };
        if !is_first || !assumptions.heed(Rule::Devices) || !context.can_afford(steps) {
            continue;
        }
        let mut stock = FreeDevices {
            cluster,
            nodes,
            staying: assumptions.staying,
            own_groups: context.own_groups().map(|group| group.id).collect(),
            devices: devices.clone(),
            resource: resource.as_deref().map(Resource::named),
            own: HashMap::default(),
            known_free: RefCell::default(),
        };
        let taken: Vec<_> = own.types.iter().map(|pod| stock.asked_by(namespace, &pod.shape)).collect();
        for pod in own.residents.iter().filter(|pod| assumptions.staying.includes(own.shape(pod.pod_type).priority)) {
            *stock.own.entry(pod.node).or_default() += taken[pod.pod_type as usize];
        }
        let name = resource.as_ref().map_or(format!("a free device of DeviceClass {class_name}"), Text::to_string);
        let need = stock.asked_by(namespace, &incoming.pod.shape);
        if need > 0 {
            list.push(Constraint::Capacity(
                Capacity::of_stock(context, own, &name, need, Rc::new(stock)).taking(&taken),
            ));
        }
    }
}

struct FreeDevices<'a> {
    cluster: &'a Cluster,
    nodes: &'a Nodes,
    staying: Staying,
    own_groups: Vec<GroupId>,
    devices: Devices,
    /// The extended resource that they serve, where a node does not list it.
    resource: Option<Resource>,
    /// What the workload's own pods take on each node.
    own: HashMap<NodeId, i64>,
    known_free: RefCell<HashMap<NodeId, i64>>,
}

impl FreeDevices<'_> {
    fn asked_by(&self, namespace: &str, pod: &PodShape) -> i64 {
        let could_take_one = |demand: &Demand| demand.devices().is_some_and(|theirs| overlap(theirs, &self.devices));
        demands(self.cluster, namespace, pod).into_iter().filter(could_take_one).map(|demand| demand.count).sum()
    }

    fn count_free(&self, node: NodeId) -> i64 {
        let lists = |resource: &&Resource| self.nodes.free(node, resource, Staying::None) > 0;
        if let Some(resource) = self.resource.as_ref().filter(lists) {
            return self.nodes.free(node, resource, self.staying);
        }
        let Some(model) = self.nodes.model_of(node) else { return LARGEST };
        let slices = self.cluster.resource_slices.on(model).filter(|slice| self.devices.include(&slice.pool.0));
        let all: i64 = slices.map(|slice| i64::from(slice.devices)).sum();
        let others = if all > 0 && self.staying != Staying::None { self.held_by_others(node) } else { 0 };
        all - others - self.own.get(&node).copied().unwrap_or(0)
    }

    /// A claim that is allocated tells exactly. For a pod without one, such as one that is played, its template does.
    fn held_by_others(&self, node: NodeId) -> i64 {
        let Self { cluster, nodes, .. } = *self;
        let is_another = |group: &Group| self.own_groups.binary_search(&group.id).is_err();
        let stored = cluster.pods_on(nodes, node).into_iter().filter(|(_, group, _)| is_another(group));
        let mut pods: Vec<_> =
            stored.map(|(_, group, member)| (group, cluster.pods.name_of(group, member), false)).collect();
        for group in nodes.moved().added() {
            pods.extend(group.active_nodes().filter(|&host| host == node).map(|_| (group, Text::default(), false)));
        }
        let is_real = nodes.get(node).is_some_and(|node| node.origin == Origin::Cluster);
        let slices =
            cluster.resource_slices.on(nodes.name(node)).filter(|it| is_real && self.devices.include(&it.pool.0));
        let mut pools: Vec<_> = slices.map(|slice| &slice.pool).collect();
        pools.sort();
        pools.dedup();
        let mut held = 0;
        for pool in pools {
            for (namespace, allocation) in cluster.allocations.in_pool(pool) {
                // One that is kept only for pods that have gone is about to be freed.
                let mut is_kept = allocation.pods.is_empty();
                for (_, _, has_a_claim) in pods
                    .iter_mut()
                    .filter(|(group, name, _)| group.namespace == *namespace && allocation.pods.contains(name))
                {
                    (is_kept, *has_a_claim) = (true, true);
                }
                held += if is_kept { allocation.devices.iter().filter(|held| *held == pool).count() as i64 } else { 0 };
            }
        }
        let without_a_claim = pods.iter().filter(|(_, _, has_a_claim)| !has_a_claim);
        held + without_a_claim.map(|(group, ..)| self.asked_by(&group.namespace, &group.shape)).sum::<i64>()
    }
}

impl Stock for FreeDevices<'_> {
    fn filter(&self) -> &'static str {
        "DynamicResources"
    }

    fn taken_by(&self, group: &Group) -> i64 {
        self.asked_by(&group.namespace, &group.shape)
    }

    fn free(&self, node: NodeId) -> i64 {
        *self.known_free.borrow_mut().entry(node).or_insert_with(|| self.count_free(node))
    }
}
