//! What to do about a forecast. Each part builds on those before it.
//!
//! [`assessment`] finds the facts, [`advice`] puts them into words and checks fixes, [`admission`] decides a request, and
//! [`offline`] runs the commands.

pub mod admission;
pub mod advice;
pub mod assessment;
mod context;
pub mod offline;
pub mod settings;

pub use context::Context;
