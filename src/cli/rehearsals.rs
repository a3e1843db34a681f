//! The flags of `audit` that take nodes away.

use anyhow::{Context, Result, ensure};

use super::selector::selector;
use crate::cluster::{Cluster, NodeId, Nodes, Selector, Text, ZONE_KEY, ids};
use crate::commands::audit::Audited;
use crate::commands::rehearse::drain::Drains;
use crate::commands::rehearse::{Rehearsed, upgrade};
use crate::findings::nearest::{closest, hint, node_label_key};
use crate::settings::Settings;
use crate::simulate::Method;

#[derive(clap::Args)]
pub struct RehearsalOptions {
    /// Also say what draining this node would do. Repeat it for several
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

    /// Play a rolling upgrade of the nodes with these labels, such as pool=blue. '' selects all
    #[arg(long, value_name = "SELECTOR", value_parser = selector)]
    replace_nodes: Option<Selector>,

    /// How many new nodes come before old ones are drained
    #[arg(long, value_name = "COUNT", default_value_t = 1, requires = "replace_nodes")]
    surge: u16,

    /// How many more old nodes are drained at a time, before their successors come
    #[arg(long, value_name = "COUNT", default_value_t = 0, requires = "replace_nodes")]
    max_unavailable: u16,
}

/// The nodes that each rehearsal takes away.
pub struct Rehearsals {
    drained: Vec<Text>,
    each: Option<Vec<(Option<Text>, Vec<Text>)>>,
    replaced: Option<(Vec<Text>, Method)>,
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
            each.extend(nodes.iter().map(|(id, _)| (None, vec![nodes.name(id).clone()])));
        }
        if self.each_zone {
            each.extend(zones().map(|zone| (Some(zone.value.clone()), names(nodes, zone.members().iter().copied()))));
        }
        Ok(Rehearsals {
            drained: self.drained(nodes)?,
            each: (self.each_node || self.each_zone).then_some(each),
            replaced: self.replace_nodes.as_ref().map(|selector| self.replaced(nodes, selector)).transpose()?,
        })
    }

    fn drained(&self, nodes: &Nodes) -> Result<Vec<Text>> {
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
        Ok(names(nodes, ids(&drained)))
    }

    fn replaced(&self, nodes: &Nodes, selector: &Selector) -> Result<(Vec<Text>, Method)> {
        ensure!(self.surge > 0 || self.max_unavailable > 0, "--surge and --max-unavailable cannot both be 0");
        let chosen = names(nodes, nodes.iter().filter(|(_, node)| selector.matches(&node.labels)).map(|(id, _)| id));
        let nearest = selector.requirements().iter().find_map(|demand| match nodes.topology(&demand.key) {
            None => node_label_key(nodes, &demand.key),
            Some(_) => {
                Some(format!("{}={}", demand.key, nearest_value(nodes, &demand.key, demand.values.first()?)?).into())
            }
        });
        ensure!(!chosen.is_empty(), "--replace-nodes: no node matches {selector}{}", hint(nearest));
        let (surge, max_unavailable) = (self.surge.into(), self.max_unavailable.into());
        Ok((chosen, Method { surge, max_unavailable, ..Method::default() }))
    }
}

fn nearest_value<'n>(nodes: &'n Nodes, key: &str, typed: &str) -> Option<&'n str> {
    closest(typed, nodes.topology(key)?.domains().map(|(_, domain)| domain.value.as_str()))
}

impl Rehearsals {
    /// A drain can block a rollout in any namespace, so it needs every workload's audit.
    pub fn judge_every_workload(&self) -> bool {
        !self.drained.is_empty() || self.each.is_some()
    }

    pub fn play(self, cluster: &mut Cluster, settings: &Settings, audited: &[Audited]) -> Rehearsed {
        let mut rehearsed = Rehearsed::default();
        if self.judge_every_workload() {
            let mut drains = Drains::on(cluster, settings, audited);
            rehearsed.drain = (!self.drained.is_empty()).then(|| drains.of(self.drained));
            rehearsed.drains = self.each.map(|sets| drains.each(sets.into_iter()));
        }
        rehearsed.upgrade = self.replaced.map(|(nodes, method)| upgrade::rehearse(cluster, settings, nodes, &method));
        rehearsed
    }
}
