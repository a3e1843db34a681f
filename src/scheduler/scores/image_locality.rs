//! ImageLocality: `pkg/scheduler/framework/plugins/imagelocality`. A pulled image counts by its size, and by the share
//! of all nodes that have it.

use std::cell::OnceCell;

use super::score::{MAX_SCORE, Score, ScoreContext};
use crate::cluster::NodeId;

const LEAST: i64 = 23 << 20;
const MOST_PER_CONTAINER: i64 = 1000 << 20;

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Score<'s>> {
    let context = &scoring.model.context;
    let nodes = context.nodes;
    let share_with = |image| (image, f64::from(nodes.holding(image)) / nodes.count() as f64);
    let containers = context.affordable(scoring.pod().spec.all_containers());
    let mut shares: Vec<_> = containers.map(|(_, container)| share_with(container.image)).collect();
    let most = MOST_PER_CONTAINER * shares.len().max(1) as i64;
    shares.retain(|&(_, share)| share > 0.0);
    // By node, each worked out when it is first sampled.
    let scores = vec![OnceCell::new(); if shares.is_empty() { 0 } else { nodes.all().len() }];
    let score_of = move |node: NodeId| {
        let size_of = |image| nodes.get(node)?.images.size_of(image);
        let scaled = shares.iter().filter_map(|&(image, share)| Some((size_of(image)? as f64 * share) as i64));
        (MAX_SCORE * (scaled.fold(0, i64::saturating_add).clamp(LEAST, most) - LEAST) / (most - LEAST)) as u8
    };
    Some(Box::new(move |_, sampled| {
        let known = |node: NodeId| Some(*scores.get(node as usize)?.get_or_init(|| score_of(node)));
        Some(sampled.iter().map(|&node| known(node).map_or(0, i64::from)).collect())
    }))
}
