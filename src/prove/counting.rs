//! The two questions by which a controller settles a verdict without a search.

use super::bounds::{fewest_blockers, most_pods, quota_slots};
use super::contenders::Contenders;
use crate::cluster::NodeSet;
use crate::rollout::{Plan, Simulation};
use crate::scheduler::OutOfSteps;

impl Simulation<'_> {
    /// Whether no `allowance` of the floating pods can leave the pod without a node or without quota.
    pub fn cannot_block(
        &self,
        contenders: Contenders,
        within: Option<&NodeSet>,
        allowance: u64,
        plan: Plan,
    ) -> Result<bool, OutOfSteps> {
        let constraints = self.model.constraints(contenders.pod);
        let can_use_spares = plan.spare_nodes > 0 && constraints.are_local() && constraints.affinity().is_none();
        let enough = (allowance + 1).saturating_sub(if can_use_spares { plan.spare_nodes.into() } else { 0 });
        Ok(quota_slots(&self.model, contenders.pod, contenders.floating, contenders.perhaps_in_place()) > allowance
            && fewest_blockers(&self.model, contenders, within, enough)? == enough)
    }

    /// At most this many of the floating pods can be created and placed. Counting stops at `enough`.
    pub fn room(&self, contenders: Contenders, enough: u64) -> Result<u64, OutOfSteps> {
        let Contenders { pod, floating, staying, .. } = contenders;
        let created = if floating.has(self.revisions.new) { self.revisions.submitted().pending.into() } else { 0 };
        let by_quota = quota_slots(&self.model, pod, floating, staying).max(created);
        most_pods(&self.model, contenders, enough.min(by_quota))
    }
}
