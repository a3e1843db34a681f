//! The facts about one pod that exists, whatever made it: whether it is stuck, and what is in its way.

pub mod ailing;
pub mod openings;
pub mod refusing;
pub mod strays;
pub mod waiting;

pub use ailing::{Ailing, Ailment};
pub use strays::Stray;
pub use waiting::Wait;
