//! ImageLocality: `pkg/scheduler/framework/plugins/imagelocality`. A pulled image counts by its size, and by the share
//! of all nodes that have it.

use std::cell::OnceCell;

use super::score::{MAX_SCORE, OwnPlacement, Score, ScoreContext};
use crate::cluster::fields::image::ImageId;
use crate::cluster::{NodeId, Nodes};

const LEAST: i64 = 23 << 20;
const MOST_PER_CONTAINER: i64 = 1000 << 20;

struct ImageLocality<'s> {
    nodes: &'s Nodes,
    /// Of the pod's images that some node has.
    shares: Vec<(ImageId, f64)>,
    most: i64,
    /// By node, each worked out when it is first sampled.
    scores: Vec<OnceCell<u8>>,
}

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Box<dyn Score + 's>> {
    let context = &scoring.model.context;
    let nodes = context.nodes;
    let share_with = |image| (image, f64::from(nodes.holding(image)) / nodes.count() as f64);
    let containers = context.affordable(scoring.pod().spec.all_containers());
    let mut shares: Vec<_> = containers.map(|(_, container)| share_with(container.image)).collect();
    let most = MOST_PER_CONTAINER * shares.len().max(1) as i64;
    shares.retain(|&(_, share)| share > 0.0);
    let scores = vec![OnceCell::new(); if shares.is_empty() { 0 } else { nodes.all().len() }];
    Some(Box::new(ImageLocality { nodes, shares, most, scores }))
}

impl ImageLocality<'_> {
    fn score_of(&self, node: NodeId) -> u8 {
        let size_of = |image| self.nodes.get(node)?.images.size_of(image);
        let scaled = self.shares.iter().filter_map(|&(image, share)| Some((size_of(image)? as f64 * share) as i64));
        (MAX_SCORE * (scaled.fold(0, i64::saturating_add).clamp(LEAST, self.most) - LEAST) / (self.most - LEAST)) as u8
    }
}

impl Score for ImageLocality<'_> {
    fn score(&self, _: &OwnPlacement, nodes: &[NodeId]) -> Option<Vec<i64>> {
        let known = |node: NodeId| Some(*self.scores.get(node as usize)?.get_or_init(|| self.score_of(node)));
        Some(nodes.iter().map(|&node| known(node).map_or(0, i64::from)).collect())
    }
}
