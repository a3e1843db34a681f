//! Helm's and Argo CD's hooks: Jobs that run at some point of a release, which waits for them.

use super::meta::Meta;

/// Which of the release's pods a hook meets. For a hook with several events, the last of these counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    /// Before an install, or after a delete.
    Alone,
    /// Before an upgrade, a rollback or a delete.
    BesideOld,
    BesideNew,
}

impl Hook {
    /// Any hook of Argo CD's turns Helm's off.
    pub fn marked_on(meta: &Meta) -> Option<Self> {
        let events = meta.annotation(|all| all.argo_hook.clone().or(all.helm_hook.clone()))?;
        let hook = |event: &str| match event.trim().to_lowercase().as_str() {
            "pre-install" | "post-delete" | "postdelete" => Self::Alone,
            "pre-upgrade" | "pre-rollback" | "pre-delete" | "presync" | "predelete" => Self::BesideOld,
            _ => Self::BesideNew,
        };
        events.split(',').map(hook).max()
    }
}
