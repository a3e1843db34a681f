//! Fills the cache from the API server: a watch for each kind, and the probes that confirm them.

use std::sync::Arc;

use kube::Client;

use super::cache::Cache;
use super::probe;
use super::watch::{Follower, Position};
use crate::cluster::labels::Text;
use crate::cluster::record::Kind;

/// Never returns.
pub async fn keep_in_step(client: Client, cache: Arc<Cache>, autoscaler_namespaces: &[Text]) {
    let follower = |kind| Follower::new(&client, &cache, kind, autoscaler_namespaces);
    let followers: Vec<_> = Kind::watched().map(follower).collect();
    // A pod whose template is known needs no copy of it, and copies that are freed later leave holes in the heap.
    let has_templates = |follower: &&Follower| matches!(follower.kind, Kind::ReplicaSet | Kind::ControllerRevision);
    let follow = async |follower: &Follower| {
        for first in followers.iter().filter(has_templates).filter(|_| follower.kind == Kind::Pod) {
            _ = first.position.subscribe().wait_for(|position| !matches!(position, Position::Listing)).await;
        }
        follower.follow().await;
    };
    let watches = futures::future::join_all(followers.iter().map(follow));
    futures::join!(watches, probe::keep_confirming(&cache, &followers));
}
