//! The flags of `audit` that take nodes away.

use anyhow::{Context, Result, ensure};

use super::selector::{nearest_match, nearest_value, selector};
use crate::cluster::{Cluster, NodeId, Nodes, Selector, Text, ZONE_KEY, ids};
use crate::commands::audit::Audited;
use crate::commands::rehearse::drain::{Drains, Loss};
use crate::commands::rehearse::{Rehearsed, upgrade};
use crate::findings::nearest::{closest, hint};
use crate::settings::Settings;
use crate::simulate::Method;

#[derive(clap::Args)]
pub struct RehearsalOptions {
    /// Also say what a drain or an outage of this node would do. Repeat it for several
    #[arg(long, value_name = "NAME")]
    without_node: Vec<String>,

    /// The same for every node of this zone
    #[arg(long, value_name = "NAME")]
    without_zone: Vec<String>,

    /// Say what the loss of each single node would do, worst first
    #[arg(long)]
    each_node: bool,

    /// The same for each zone
    #[arg(long)]
    each_zone: bool,

    /// Play a rolling upgrade that replaces the nodes with these labels, such as pool=blue. '' selects all
    #[arg(long, value_name = "SELECTOR", value_parser = selector, group = "upgrade")]
    replace_nodes: Option<Selector>,

    /// Play one that drains each such node and gives it back, with its name and its local disks
    #[arg(long, value_name = "SELECTOR", value_parser = selector, group = "upgrade")]
    reboot_nodes: Option<Selector>,

    /// How many new nodes come before old ones are drained
    #[arg(
        long,
        value_name = "COUNT",
        default_value_t = 1,
        requires = "replace_nodes",
        conflicts_with = "reboot_nodes"
    )]
    surge: u16,

    /// How many more old nodes are drained at a time, before their successors come [default: 0, or 1 with --reboot-nodes]
    #[arg(long, value_name = "COUNT", requires = "upgrade")]
    max_unavailable: Option<u16>,
}

/// The nodes that each rehearsal takes away.
pub struct Rehearsals {
    drained: Loss,
    each: Option<Vec<Loss>>,
    upgraded: Option<(Vec<Text>, Method)>,
}

fn names(nodes: &Nodes, chosen: impl Iterator<Item = NodeId>) -> Vec<Text> {
    chosen.map(|node| nodes.name(node).clone()).collect()
}

impl RehearsalOptions {
    /// Fails for a name or a selector that matches no node.
    pub fn among(&self, nodes: &Nodes) -> Result<Rehearsals> {
        let zones = || nodes.topology(ZONE_KEY).into_iter().flat_map(|zones| zones.domains()).map(|(_, zone)| zone);
        ensure!(!self.each_zone || zones().next().is_some(), "--each-zone: no node has the label {ZONE_KEY}");
        let mut each = Vec::new();
        if self.each_node {
            each.extend(nodes.iter().map(|(id, _)| Loss { nodes: vec![nodes.name(id).clone()], zones: Vec::new() }));
        }
        if self.each_zone {
            each.extend(zones().map(|zone| Loss {
                nodes: names(nodes, zone.members().iter().copied()),
                zones: vec![zone.value.clone()],
            }));
        }
        Ok(Rehearsals {
            drained: self.drained(nodes)?,
            each: (self.each_node || self.each_zone).then_some(each),
            upgraded: self
                .replace_nodes
                .as_ref()
                .or(self.reboot_nodes.as_ref())
                .map(|it| self.upgraded(nodes, it))
                .transpose()?,
        })
    }

    fn drained(&self, nodes: &Nodes) -> Result<Loss> {
        let mut drained = nodes.none();
        for name in &self.without_node {
            let nearest = || closest(name, nodes.iter().map(|(id, _)| nodes.name(id).as_str()));
            let id = nodes.id_of(name).with_context(|| format!("there is no node {name}{}", hint(nearest())))?;
            drained.insert(id as usize);
        }
        for name in &self.without_zone {
            let zone = nodes.topology(ZONE_KEY).and_then(|zones| zones.with_value(name));
            let nearest = || nearest_value(nodes, ZONE_KEY, name);
            zone.with_context(|| format!("no node is in zone {name}{}", hint(nearest())))?.add_to(&mut drained);
        }
        Ok(Loss { nodes: names(nodes, ids(&drained)), zones: self.without_zone.iter().map(Text::from).collect() })
    }

    fn upgraded(&self, nodes: &Nodes, selector: &Selector) -> Result<(Vec<Text>, Method)> {
        let gives_back = self.reboot_nodes.is_some();
        let (flag, surge) = if gives_back { ("--reboot-nodes", 0) } else { ("--replace-nodes", self.surge.into()) };
        let max_unavailable = self.max_unavailable.map_or(gives_back.into(), u32::from);
        ensure!(!gives_back || max_unavailable > 0, "--reboot-nodes needs a --max-unavailable of 1 or more");
        ensure!(surge > 0 || max_unavailable > 0, "--surge and --max-unavailable cannot both be 0");
        let chosen = names(nodes, nodes.iter().filter(|(_, node)| selector.matches(&node.labels)).map(|(id, _)| id));
        ensure!(!chosen.is_empty(), "{flag}: no node matches {selector}{}", hint(nearest_match(nodes, selector)));
        Ok((chosen, Method { surge, max_unavailable, gives_back, ..Method::default() }))
    }
}

impl Rehearsals {
    /// A drain can block a rollout in any namespace, so it needs every workload's audit.
    pub fn judge_every_workload(&self) -> bool {
        !self.drained.nodes.is_empty() || self.each.is_some()
    }

    pub fn play(self, cluster: &mut Cluster, settings: &Settings, audited: &[Audited]) -> Rehearsed {
        let mut rehearsed = Rehearsed::default();
        if self.judge_every_workload() {
            let mut drains = Drains::on(cluster, settings, audited);
            rehearsed.drain = (!self.drained.nodes.is_empty()).then(|| drains.of(self.drained));
            rehearsed.drains = self.each.map(|losses| drains.each(losses));
        }
        rehearsed.upgrade = self.upgraded.map(|(nodes, method)| upgrade::rehearse(cluster, settings, nodes, &method));
        rehearsed
    }
}
