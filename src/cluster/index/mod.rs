//! The containers that hold the records, so that a question seldom visits every node or pod.

mod column;
pub mod group;
mod label_index;
pub mod moved;
pub mod nodes;
mod pod_name;
pub mod pods;
pub mod revisions;
pub mod room_needs;
mod shared;
pub mod table;
mod taint_index;
pub mod topology;
