//! Fills the cache from the API server: a watch for each kind, and the probes that confirm them.

use std::sync::Arc;

use kube::Client;

use super::cache::Cache;
use super::probe;
use super::watch::Follower;
use crate::cluster::labels::Text;
use crate::cluster::record::Kind;

/// Never returns.
pub async fn keep_in_step(client: Client, cache: Arc<Cache>, autoscaler_namespaces: &[Text]) {
    let follower = |kind| Follower::new(&client, &cache, kind, autoscaler_namespaces);
    let followers: Vec<_> = Kind::watched().map(follower).collect();
    let watches = futures::future::join_all(followers.iter().map(Follower::follow));
    futures::join!(watches, probe::keep_confirming(&cache, &followers));
}
