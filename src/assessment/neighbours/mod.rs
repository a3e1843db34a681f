//! What workloads do to each other: whom an apply preempts or crowds out, and who has taken the room that one lacks.

pub mod applies;
mod crowd;
pub mod holders;
pub mod maxima;
mod neighbour;
pub mod spare_room;
pub mod toll;

pub use neighbour::Neighbour;
pub use toll::{Depth, Toll};
