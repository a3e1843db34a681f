//! Where may this pod go, and where will it?
//!
//! Each of the scheduler's [`filters`] compiles to [`constraints`], which a [`PlacementModel`] holds for one workload's
//! pods. [`ranking`] orders the nodes that pass by their [`scores`].

pub mod constraints;
pub mod devices;
mod feasibility;
pub mod filters;
pub mod holders;
pub mod lone_pod;
mod model;
pub mod pod_admission;
pub mod quota;
pub mod ranking;
pub mod refusal;
pub mod scores;
pub mod storage_capacity;
pub mod supply;
pub mod usable;
pub mod work;

pub use constraints::{Affinity, Capacity, Conflict, Constraint, DomainCounts, PodType, Refusals, Skew, SpreadDomains};
pub use lone_pod::{LONE, LonePod};
pub use model::PlacementModel;
pub use pod_admission::AdmittedPod;
pub use pod_admission::claim_quota::ClaimShortage;
pub use ranking::{MissedPreference, Preference, Ranking, Scorer};
pub use refusal::{Contested, Refusal, Rule};
pub use scores::Plugin;
pub use scores::score::OwnPlacement;
pub use supply::{MOST_POOLS, Supply};
pub use work::{OutOfSteps, WorkLimit};
