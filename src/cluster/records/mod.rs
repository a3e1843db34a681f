//! What is kept of each kind of API object.

pub mod autoscalers;
pub mod claim;
pub mod devices;
pub mod disruption;
pub mod evidence;
pub mod limits;
pub mod manifest;
pub mod node;
pub mod pod;
pub mod pod_shape;
pub mod record;
pub mod storage;
pub mod storage_capacity;
pub mod unready;
pub mod workload;
pub mod workload_kind;
