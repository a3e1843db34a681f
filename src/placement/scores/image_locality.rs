//! ImageLocality: `pkg/scheduler/framework/plugins/imagelocality`. A pulled image counts by its size, and by the share
//! of all nodes that have it.

use super::{MAX_SCORE, OwnPlacement, Score, ScoreContext, looked_up};
use crate::cluster::topology::NodeId;

const LEAST: i64 = 23 << 20;
const MOST_PER_CONTAINER: i64 = 1000 << 20;

struct ImageLocality {
    scores: Vec<i64>,
}

pub fn compile<'s>(scoring: ScoreContext<'s, '_>) -> Option<Box<dyn Score + 's>> {
    let context = &scoring.model.context;
    let share_with = |image| {
        let holders = context.nodes.iter().filter(|(_, node)| node.images.size_of(image).is_some()).count();
        (image, holders as f64 / context.nodes.count() as f64)
    };
    let containers = context.affordable(scoring.pod().spec.all_containers());
    let images: Vec<_> = containers.map(|(_, container)| share_with(container.image)).collect();
    let most = MOST_PER_CONTAINER * images.len().max(1) as i64;
    let scores = scoring.table_by_node(|node| {
        let scaled =
            images.iter().filter_map(|&(image, share)| Some((node.images.size_of(image)? as f64 * share) as i64));
        MAX_SCORE * (scaled.fold(0, i64::saturating_add).clamp(LEAST, most) - LEAST) / (most - LEAST)
    });
    Some(Box::new(ImageLocality { scores }))
}

impl Score for ImageLocality {
    fn score(&self, _: &OwnPlacement, nodes: &[NodeId]) -> Option<Vec<i64>> {
        Some(looked_up(&self.scores, nodes))
    }
}
