//! Reads manifests and snapshots, and edits manifests.

pub mod editing;
pub mod kustomize;
mod located;
pub mod manifests;
pub mod object;
pub mod overlays;
mod proofread;
pub mod redact;
mod scalars;
pub mod snapshot;
mod templates;
mod yaml;
