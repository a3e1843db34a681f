//! Helm's and Argo CD's hooks, which run at some point of a release that waits for them, and Argo CD's sync waves.

use super::labels::Text;
use super::meta::Meta;

/// Which of the release's pods a hook meets. For a hook with several events, the last of these counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Hook {
    /// Before an install, or after a delete.
    Alone,
    /// Before an upgrade, a rollback or a delete.
    BesideOld,
    /// Argo CD's `Sync`: those of the earlier waves, and at the next sync the old ones of the later.
    InItsWave,
    BesideNew,
}

impl Hook {
    /// Any hook of Argo CD's turns Helm's off.
    pub fn marked_on(meta: &Meta) -> Option<Self> {
        let events = meta.annotation(|all| all.argo_hook.clone().or(all.helm_hook.clone()))?;
        let hook = |event: &str| match event.trim().to_lowercase().as_str() {
            "pre-install" | "post-delete" | "postdelete" => Self::Alone,
            "pre-upgrade" | "pre-rollback" | "pre-delete" | "presync" | "predelete" => Self::BesideOld,
            "sync" => Self::InItsWave,
            _ => Self::BesideNew,
        };
        events.split(',').map(hook).max()
    }
}

/// When a release applies an object: `sync-waves.md` in Argo CD's user guide.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Turn {
    pub phase: SyncPhase,
    pub wave: i32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum SyncPhase {
    PreSync,
    #[default]
    Sync,
    PostSync,
}

/// What an object's annotations tell Argo CD.
#[derive(Clone, Copy, Debug, Default)]
pub struct Syncing {
    pub turn: Turn,
    /// It has an annotation of Argo CD's own.
    pub is_marked: bool,
    /// It is a hook of something other than a sync, such as a delete or a test.
    pub is_apart: bool,
    pub is_skipped: bool,
}

impl Syncing {
    pub fn marked_on(meta: &Meta) -> Self {
        let Some(all) = &meta.annotations else { return Self::default() };
        let phase = match Hook::marked_on(meta) {
            Some(Hook::Alone | Hook::BesideOld) => SyncPhase::PreSync,
            Some(Hook::InItsWave) | None => SyncPhase::Sync,
            Some(Hook::BesideNew) => SyncPhase::PostSync,
        };
        let wave = [&all.sync_wave, &all.hook_weight].into_iter().find_map(|it| it.as_ref()?.parse().ok());
        let is_of_a_sync = |events: &Text| ["Sync", "install", "upgrade"].iter().any(|event| events.contains(event));
        Self {
            turn: Turn { phase, wave: wave.unwrap_or(0) },
            is_marked: all.sync_wave.is_some() || all.argo_hook.is_some(),
            is_apart: all.argo_hook.as_ref().or(all.helm_hook.as_ref()).is_some_and(|events| !is_of_a_sync(events)),
            is_skipped: all.argo_hook.as_ref().is_some_and(|events| events.trim() == "Skip"),
        }
    }

    /// For any object. Annotations that are not text are no marks.
    pub fn of(object: &serde_json::Value) -> Self {
        let metadata = serde_json::json!({"annotations": object["metadata"]["annotations"]}).to_string();
        serde_json::from_str(&metadata).map(|meta| Self::marked_on(&meta)).unwrap_or_default()
    }

    /// Helm and kubectl wait for no claim, so one of the two must be marked.
    pub fn waits_for(self, other: Self) -> bool {
        (self.is_marked || other.is_marked) && !self.is_apart && !other.is_apart && self.turn > other.turn
    }
}
