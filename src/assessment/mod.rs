//! The facts about one workload: whether it stalls, why, and what the cluster says of it. No words, and no decisions.

mod assessor;
pub mod autoscalers;
mod causes;
pub mod context;
mod diagnosis;
mod doubt;
pub mod down_nodes;
pub mod evidence;
pub mod growth;
pub mod landing;
pub mod modes;
pub mod neighbours;
pub mod pods;
pub mod replica_range;
pub mod rivals;
pub mod severity;
pub mod simulator;
mod stall;

pub use assessor::{Assessor, AssessorCache};
pub use autoscalers::AutoscalerName;
pub use causes::Causes;
pub use context::Context;
pub use diagnosis::Diagnosis;
pub use doubt::Doubt;
pub use down_nodes::DownNodes;
pub use evidence::Evidence;
pub use landing::aims::{Aim, Miss};
pub use landing::piles::Pile;
pub use landing::wishes::{Label, Wish};
pub use landing::{Ending, Sample, Sampler};
pub use replica_range::ReplicaRange;
pub use severity::Severity;
pub use stall::Stall;
