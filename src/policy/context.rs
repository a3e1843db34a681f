//! What one request is judged against.

use super::settings::Settings;
use crate::cluster::Cluster;
use crate::placement::budget::Budget;

#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cluster: &'a Cluster,
    pub settings: &'a Settings,
    /// False while the cache is not known to be current.
    pub fresh: bool,
    pub budget: &'a Budget,
}
