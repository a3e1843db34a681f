//! What one request is judged against.

use crate::cluster::Cluster;
use crate::scheduler::WorkLimit;
use crate::settings::Settings;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cluster: &'a Cluster,
    pub settings: &'a Settings,
    /// False while the cache is not known to be current.
    pub fresh: bool,
    pub work: &'a WorkLimit,
}
