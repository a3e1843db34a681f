//! What to do about a verdict: findings, repairs, injection and modes.

pub mod assessor;
pub mod audit;
mod authorship;
mod cause;
pub mod check;
mod doubt;
pub mod drain;
mod edit;
mod eviction;
mod evidence;
pub mod explain;
pub mod finding;
mod fixes;
mod injection;
mod lint;
pub mod mutate;
pub mod nearest;
pub mod repair;
pub mod scale;
pub mod settings;
mod strategy_search;
pub mod submission;
pub mod validate;
mod validity;
mod way_out;

use settings::Settings;

use crate::cluster::Cluster;
use crate::placement::budget::Budget;

/// What one request is judged against.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub cluster: &'a Cluster,
    pub settings: &'a Settings,
    /// False while the cache is unsynced or stale.
    pub fresh: bool,
    pub budget: &'a Budget,
}
