//! What comes of taking nodes away.

pub mod drain;
pub mod size;
pub mod upgrade;
