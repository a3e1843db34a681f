//! The annotation `elbowroom.dev/repaired`, which records the old and new value of each repaired field.

use serde::{Deserialize, Serialize};

use super::authorship::Authorship;
use super::submission::Submission;
use crate::cluster::{Amount, Manifest, Strategy};

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
struct Replacement {
    old: Amount,
    new: Amount,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Record {
    #[serde(skip_serializing_if = "Option::is_none")]
    max_surge: Option<Replacement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_unavailable: Option<Replacement>,
}

#[derive(Clone, Copy)]
pub enum Field {
    Surge,
    Unavailable,
}

impl Field {
    pub const BOTH: [Self; 2] = [Self::Surge, Self::Unavailable];

    pub fn name(self) -> &'static str {
        match self {
            Self::Surge => "maxSurge",
            Self::Unavailable => "maxUnavailable",
        }
    }

    pub fn of(self, strategy: Strategy) -> Amount {
        match self {
            Self::Surge => strategy.max_surge,
            Self::Unavailable => strategy.max_unavailable,
        }
    }

    fn recorded(self, record: Record) -> Option<Replacement> {
        match self {
            Self::Surge => record.max_surge,
            Self::Unavailable => record.max_unavailable,
        }
    }
}

impl Record {
    pub fn of(manifest: &Manifest) -> Self {
        manifest.meta.annotation(|all| serde_json::from_str(all.repaired.as_ref()?).ok()).unwrap_or_default()
    }

    pub fn between(old: Strategy, new: Strategy) -> Self {
        let change = |field: Field| {
            (field.of(old) != field.of(new)).then(|| Replacement { old: field.of(old), new: field.of(new) })
        };
        Self { max_surge: change(Field::Surge), max_unavailable: change(Field::Unavailable) }
    }

    pub fn made(self, strategy: Strategy) -> Strategy {
        self.applied(strategy, |replacement| replacement.new)
    }

    pub fn undone(self, strategy: Strategy) -> Strategy {
        self.applied(strategy, |replacement| replacement.old)
    }

    fn applied(self, strategy: Strategy, side: fn(Replacement) -> Amount) -> Strategy {
        let max_surge = self.max_surge.map_or(strategy.max_surge, side);
        Strategy { max_surge, max_unavailable: self.max_unavailable.map_or(strategy.max_unavailable, side), ..strategy }
    }

    pub fn annotation(self) -> Option<String> {
        if self == Self::default() { None } else { serde_json::to_string(&self).ok() }
    }

    /// The stored object's record, without the fields that the author has since set.
    pub fn standing(Submission { new, old }: &Submission) -> Self {
        let carried = Self::of(new);
        let stored = old.as_ref().map(Self::of).unwrap_or_default();
        if (carried, stored) == Default::default() || !new.workload.strategy.is_rolling() {
            return Self::default();
        }
        let author = Authorship::of(new);
        let author_before = old.as_ref().map(Authorship::of).unwrap_or_default();
        let standing = |field: Field| {
            let name = field.name();
            let value = field.of(new.workload.strategy);
            let value_before = old.as_ref().map(|old| field.of(old.workload.strategy));
            let newly_managed = author.is_managed(name) && !author_before.is_managed(name);
            if author.applied_amount(name) == Some(value)
                && field.recorded(stored).or(field.recorded(carried))?.new == value
            {
                return None;
            }
            // The object's own annotation may be a ReplicaSet's stale one. It counts only if it came with a change to
            // the field, as on a second pass.
            let field_changed = value_before != Some(value)
                || newly_managed
                || author.applied_amount(name) != author_before.applied_amount(name);
            let this_request = field
                .recorded(carried)
                .filter(|&made| made.new == value && field_changed && Some(made) != field.recorded(stored));
            let earlier = field.recorded(stored).filter(|made| Some(made.new) == value_before);
            this_request.or(earlier.filter(|made| value == made.old || (value == made.new && !newly_managed)))
        };
        Self { max_surge: standing(Field::Surge), max_unavailable: standing(Field::Unavailable) }
    }
}
