//! The volumes of a StatefulSet's ordinals during one run.

use std::rc::Rc;

use crate::cluster::{NodeId, NodeSet, Topology};
use crate::scheduler::supply::Pool;

#[derive(Clone, Default)]
pub struct Volumes<'s> {
    pub first_ordinal: u32,
    /// From the first ordinal on.
    pub claims: Vec<Claims>,
    /// The volumes that are still to be had.
    pub pools: Vec<Pool>,
    pub zones: Option<&'s Topology>,
}

/// One ordinal's.
#[derive(Clone)]
pub struct Claims {
    /// The nodes that can mount the volumes that it has. `None` if all can.
    pub reach: Option<Rc<NodeSet>>,
    pub are_bound: bool,
    pub draw_on_pools: bool,
}

impl Claims {
    fn narrow_to(&mut self, nodes: &NodeSet) {
        self.reach = Some(Rc::new(self.reach.as_deref().map_or_else(|| nodes.clone(), |reach| reach & nodes)));
    }
}

impl Volumes<'_> {
    /// Among the ordinals that the StatefulSet should have.
    pub fn position(&self, ordinal: Option<u32>) -> Option<usize> {
        Some(ordinal?.checked_sub(self.first_ordinal)? as usize).filter(|&position| position < self.claims.len())
    }

    /// The nodes on which the ordinal's pod has its volumes or can get them. `None` if they restrict nothing.
    pub fn pin(&self, ordinal: Option<u32>) -> Option<Rc<NodeSet>> {
        let mut claims = self.claims[self.position(ordinal)?].clone();
        if claims.draw_on_pools {
            claims.narrow_to(&self.pools.iter().fold(NodeSet::new(), |all, pool| &all | &pool.nodes));
        }
        claims.reach
    }

    /// Gives the ordinal the volumes that it lacks, where its pod is.
    pub fn bind(&mut self, ordinal: Option<u32>, node: NodeId) {
        let Some(position) = self.position(ordinal) else { return };
        let claims = &mut self.claims[position];
        let mut is_provisioned = !claims.are_bound;
        if claims.draw_on_pools
            && let Some(pool) = self.pools.iter_mut().find(|pool| pool.nodes.contains(node as usize))
        {
            claims.narrow_to(&pool.nodes);
            is_provisioned = pool.volumes.is_none();
            pool.volumes = pool.volumes.map(|left| left.saturating_sub(1));
            self.pools.retain(|pool| pool.volumes != Some(0));
        }
        // A volume that is made for its first pod is taken to stay in that pod's zone, as a cloud's disks do.
        if is_provisioned
            && let Some(zones) = self.zones
            && let Some(zone) = zones.domain_of(node)
        {
            let mut nodes = NodeSet::new();
            zones.domain(zone).add_to(&mut nodes);
            claims.narrow_to(&nodes);
        }
        (claims.are_bound, claims.draw_on_pools) = (true, false);
    }
}
