//! Where a claim that is not bound can get its volume: `FindPodVolumes` in the scheduler's `volumebinding/binder.go`,
//! and `syncUnboundClaim` in `pkg/controller/volume/persistentvolume`.

use super::constraints::FilterContext;
use super::filters::node_affinity::matching_any;
use super::storage_capacity::nodes_with_room;
use super::usable::mounting_nodes;
use super::work::cost;
use crate::cluster::records::storage::StorageClass;
use crate::cluster::{Claim, Kind, NodeSet, Text, Volume};

/// A provisioner's domains are told apart up to this many, which covers zones and leaves out nodes.
pub const MOST_POOLS: usize = 16;

/// Volumes that the same nodes can mount.
#[derive(Clone, Debug, PartialEq)]
pub struct Pool {
    pub nodes: NodeSet,
    /// `None` where they are made on demand.
    pub volumes: Option<u32>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    /// The claim itself does not exist.
    NoClaim,
    NoDefaultClass,
    NoSuchClass(Text),
    /// Statically provisioned volumes of this class. As in `storageClassName`, "" means no class.
    ByHand(Text),
    Provisioned(Text),
    /// The same where its driver has room for so many bytes.
    WhereThereIsRoom(Text, i64),
}

#[derive(Clone, Debug, PartialEq)]
pub struct Supply {
    pub source: Source,
    pub pools: Vec<Pool>,
    /// Otherwise the volume is chosen without regard to the pod.
    pub waits_for_a_pod: bool,
}

impl Supply {
    /// `None` for a claim that is bound, that restricts nothing, or of which nothing is known.
    pub fn of_claim(context: &FilterContext, name: &str) -> Option<Self> {
        let Some(claim) = context.cluster.claims.get(context.namespace, name) else {
            let missing = Self { source: Source::NoClaim, pools: Vec::new(), waits_for_a_pod: false };
            return context.cluster.gaps.has_all(Kind::Claim).then_some(missing);
        };
        if !claim.volume_name.is_empty() {
            return None;
        }
        let mut on_offer = context.cluster.volumes.on_offer().take_while(|_| context.can_afford(1));
        let reserved = on_offer.find(|(_, volume)| volume.reserved_in(context.namespace).is_some_and(|it| it == name));
        let (source, pool) = match (reserved, &claim.selected_node) {
            (Some((_, volume)), _) => {
                (Source::ByHand(volume.offer.as_ref()?.class.clone()), volume_reach(context, volume))
            }
            (None, Some(node)) if context.nodes.id_of(node).is_some() => return None,
            _ => return Self::of_template(context, claim),
        };
        Some(Self { source, pools: vec![Pool { nodes: pool, volumes: Some(1) }], waits_for_a_pod: false })
    }

    /// The same for a claim that is yet to be made.
    pub fn of_template(context: &FilterContext, claim: &Claim) -> Option<Self> {
        let cluster = context.cluster;
        let (source, class) = match (cluster.storage_class(claim.class.as_ref()), &claim.class) {
            (Some((name, class)), _) if class.provisioner.is_some() => {
                return Self::provisioned(context, claim, name, class);
            }
            (Some((name, class)), _) => (Source::ByHand(name.clone()), Some((name, class))),
            (None, Some(name)) if name.is_empty() => (Source::ByHand(name.clone()), None),
            _ if !cluster.gaps.has_all(Kind::StorageClass) => return None,
            (None, Some(name)) => (Source::NoSuchClass(name.clone()), None),
            (None, None) => (Source::NoDefaultClass, None),
        };
        if !cluster.gaps.has_all(Kind::Volume) && !cluster.gaps.has_all(Kind::StorageClass) {
            return None;
        }
        let mut pools: Vec<Pool> = Vec::new();
        let mut places = foldhash::HashMap::default();
        for (_, volume) in suitable_volumes(context, claim) {
            let place = *places.entry(volume_reach(context, volume)).or_insert_with_key(|nodes| {
                pools.push(Pool { nodes: nodes.clone(), volumes: Some(0) });
                pools.len() - 1
            });
            pools[place].volumes = pools[place].volumes.map(|count| count + 1);
        }
        Some(Self { source, pools, waits_for_a_pod: class.is_some_and(|(_, class)| class.waits_for_a_pod) })
    }

    fn provisioned(context: &FilterContext, claim: &Claim, name: &Text, class: &StorageClass) -> Option<Self> {
        let nodes = context.nodes;
        let terms = class.allowed_nodes.iter().flat_map(|allowed| &allowed.node_selector_terms);
        let keys = terms.flat_map(|term| &term.match_expressions).map(|requirement| &requirement.key);
        let keys = keys.chain(context.cluster.storage_nodes.topology_keys(class.provisioner.as_ref()?));
        let narrowest = keys.filter_map(|key| nodes.topology(key)).max_by_key(|topology| topology.domain_count());
        let allowed = class.allowed_nodes.as_ref().map(|allowed| matching_any(nodes, allowed));
        let with_room = nodes_with_room(context, claim);
        let source = match with_room {
            Some(_) => Source::WhereThereIsRoom(name.clone(), claim.bytes),
            None => Source::Provisioned(name.clone()),
        };
        let allowed = allowed.into_iter().chain(with_room).reduce(|both, next| &both & &next);
        let places = match narrowest.filter(|topology| topology.domain_count() <= MOST_POOLS) {
            None => vec![allowed?],
            Some(topology) => {
                let mut domains: Vec<_> = topology.domains().map(|(_, domain)| domain).collect();
                domains.sort_by_key(|domain| &domain.value);
                let places = domains.into_iter().map(|domain| {
                    let mut place = nodes.none();
                    domain.add_to(&mut place);
                    allowed.iter().for_each(|allowed| place.intersect_with(allowed));
                    place
                });
                places.collect()
            }
        };
        let pools = places.into_iter().filter(|nodes| !nodes.is_clear()).map(|nodes| Pool { nodes, volumes: None });
        Some(Self { source, pools: pools.collect(), waits_for_a_pod: class.waits_for_a_pod })
    }

    /// The nodes that could mount some volume of it.
    pub fn reach(&self) -> NodeSet {
        self.pools.iter().fold(NodeSet::new(), |all, pool| &all | &pool.nodes)
    }

    /// Whether a volume is made wherever among these nodes its pod goes.
    pub fn follows_pods_to(&self, nodes: &NodeSet) -> bool {
        self.is_provisioned() && self.waits_for_a_pod && nodes.is_subset(&self.reach())
    }

    pub fn is_provisioned(&self) -> bool {
        matches!(self.source, Source::Provisioned(_) | Source::WhereThereIsRoom(..))
    }
}

/// The free volumes that could bind the claim.
pub fn suitable_volumes<'c>(
    context: &'c FilterContext,
    claim: &'c Claim,
) -> impl Iterator<Item = (&'c Text, &'c Volume)> {
    let class = context.cluster.storage_class(claim.class.as_ref()).map(|(name, _)| name).or(claim.class.as_ref());
    let on_offer = context.cluster.volumes.on_offer().take_while(|_| context.can_afford(1));
    let suitable = on_offer.filter(move |(_, volume)| volume.suits(claim, class.map_or("", Text::as_str)));
    suitable.take_while(|_| context.can_afford(cost::volume(context.nodes.all().len())))
}

pub fn volume_reach(context: &FilterContext, volume: &Volume) -> NodeSet {
    let mut reach = context.nodes.all().clone();
    mounting_nodes(context.nodes, volume).iter().for_each(|mounting| reach.intersect_with(mounting));
    reach
}
