//! From facts to sentences.

pub mod autoscalers;
pub mod down_nodes;
pub mod landing;
pub mod lists;
pub mod neighbours;
pub mod notes;
pub mod notices;
pub mod pods;
pub mod refusals;
pub mod rehearsals;
pub mod release;
pub mod running;
pub mod stall;
pub mod strategy;
pub mod watching;
pub mod wishes;
