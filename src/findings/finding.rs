//! A finding about a workload, with its code and its fixes.

use std::borrow::Cow;
use std::fmt::Write;

use json_patch::Patch;
use serde::{Serialize, Serializer};

macro_rules! codes {
    ($($variant:ident = $name:literal,)+) => {
        /// Stable names. Each has an entry in `docs/findings.md`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize)]
        pub enum Code { $(#[serde(rename = $name)] $variant,)+ }

        impl Code {
            pub const ALL: &[Self] = &[$(Self::$variant,)+];

            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)+ }
            }
        }
    };
}

// Stalls come first, up to `stuck-reported`.
codes! {
    RolloutDeadlock = "rollout-deadlock",
    ReplicasUnplaceable = "replicas-unplaceable",
    NoNodeFits = "no-node-fits",
    RolloutBlocked = "rollout-blocked",
    RolloutMayStall = "rollout-may-stall",
    QuotaExhausted = "quota-exhausted",
    PodRejected = "pod-rejected",
    VolumeUnavailable = "volume-unavailable",
    SingleNodeVolume = "single-node-volume",
    DeadNodes = "dead-nodes",
    OtherOs = "other-os",
    SyncWaveHangs = "sync-wave-hangs",
    StuckReported = "stuck-reported",
    HpaExceedsRoom = "hpa-exceeds-room",
    PreemptsOthers = "preempts-others",
    CrowdsOutOthers = "crowds-out-others",
    UnknownTopologyKey = "unknown-topology-key",
    UnknownNodeLabel = "unknown-node-label",
    LabelCaseMismatch = "label-case-mismatch",
    SelectorTooBroad = "selector-too-broad",
    SelectorMatchesNothing = "selector-matches-nothing",
    SpreadDrifts = "spread-drifts",
    PreferenceOutscored = "preference-outscored",
    LandsUneven = "lands-uneven",
    DriftsAfterRollout = "drifts-after-rollout",
    ScaleDownBreaksSpread = "scale-down-breaks-spread",
    SpreadBroken = "spread-broken",
    NoSpareNode = "no-spare-node",
    ReplicasPiledUp = "replicas-piled-up",
    PodLingers = "pod-lingers",
    DrainBlocked = "drain-blocked",
    PodStranded = "pod-stranded",
    PodDestroyed = "pod-destroyed",
    PodReturns = "pod-returns",
    BudgetNeverAllows = "budget-never-allows",
    NeedsNewNodes = "needs-new-nodes",
    LeftOut = "left-out",
    NotJudged = "not-judged",
    CacheStale = "cache-stale",
    InvalidSetting = "invalid-setting",
    Repaired = "repaired",
    RepairUndone = "repair-undone",
    SpreadInjected = "spread-injected",
    SpreadKeptSoft = "spread-kept-soft",
    SpreadMerged = "spread-merged",
}

impl Code {
    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|code| code.name() == name)
    }

    pub fn is_a_stall(self) -> bool {
        self <= Self::StuckReported
    }
}

/// What `kubectl apply` meets.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    #[default]
    Allow,
    Warn,
    Patch,
    Deny,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Warn => "warn",
            Self::Patch => "patch",
            Self::Deny => "deny",
        }
    }
}

/// What a fix costs, least first.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Harm {
    /// A gentle change of strategy, or one that makes a spread or a soft rule hold.
    Gentle,
    /// Something other than the workload has to change.
    #[default]
    Elsewhere,
    /// It changes a required rule, lowers a request, tolerates a taint, or lets many pods stop at once.
    Costly,
    /// No replica would serve during a rollout, which even a warning must say.
    Downtime,
    FewerReplicas,
}

/// A change with which the engine forecasts that the rollout completes.
#[derive(Clone, Debug, Default)]
pub struct Fix {
    pub advice: String,
    /// What the text says of its effect or its price, in brackets after the advice.
    pub effect: Option<String>,
    pub harm: Harm,
    /// It is needed only while a node is down or an autoscaler is held up, but would stay in place afterwards.
    pub answers_a_passing_obstacle: bool,
    /// The same as a JSON Patch on the workload. `None` where something else has to change.
    pub patch: Option<Patch>,
}

impl Fix {
    /// One for which something other than the workload has to change.
    pub fn elsewhere(advice: String) -> Self {
        Self { advice, ..Self::default() }
    }

    /// Whether `check --fix` may make it.
    pub fn may_be_written(&self) -> bool {
        self.harm == Harm::Gentle && !self.answers_a_passing_obstacle
    }

    /// Whether it may be printed as a command, which people paste.
    pub fn may_be_a_command(&self) -> bool {
        self.harm != Harm::FewerReplicas && !self.answers_a_passing_obstacle
    }

    /// Fixes are listed in this order.
    pub fn rank(&self) -> impl Ord + use<> {
        (self.harm == Harm::FewerReplicas, self.answers_a_passing_obstacle, self.harm)
    }
}

impl std::fmt::Display for Fix {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&self.advice)?;
        self.effect.iter().try_for_each(|effect| write!(f, " ({effect})"))
    }
}

#[derive(Clone, Debug)]
pub struct Finding {
    pub code: Code,
    /// Short enough for a warning.
    pub summary: String,
    /// The numbers and the cause in full.
    pub message: String,
    pub fixes: Vec<Fix>,
    /// Where to make a fix so that it lasts, and for a denial how to get past it.
    pub way_out: Option<String>,
    /// The field that it is about, as a JSON pointer.
    pub at: Cow<'static, str>,
    /// Shown by `check` and `audit` only.
    pub quiet: bool,
    /// Another workload surely loses a pod for good, or stalls, which fails `check` as a stall does.
    pub fails_others: bool,
    /// Findings with the same are due to one thing outside their workloads. It is never shown.
    pub shared_cause: Option<String>,
}

/// The API server cuts longer warnings once there are many.
const LONGEST_WARNING: usize = 256;

impl Finding {
    /// The shared cause of all that waits for nodes that are down.
    pub const DEAD_NODES: &str = "nodes that are down";

    pub fn new(code: Code, message: String) -> Self {
        Self {
            code,
            summary: message.clone(),
            message,
            fixes: Vec::new(),
            way_out: None,
            at: Cow::default(),
            quiet: false,
            fails_others: false,
            shared_cause: None,
        }
    }

    pub fn quiet(self) -> Self {
        Self { quiet: true, ..self }
    }

    pub fn add_sentence(&mut self, sentence: &str) {
        self.message.extend([" ", sentence]);
    }

    pub fn add_to_warning_if_it_fits(&mut self, sentence: &str) {
        if self.summary.len() + sentence.len() < self.room_in_a_warning() {
            self.summary.extend([" ", sentence]);
        }
    }

    /// Adds it to the message and to the warning. If that grows too long, what comes before this sentence is cut.
    pub fn end_with(&mut self, sentence: &str) {
        self.add_sentence(sentence);
        let room = self.room_in_a_warning().saturating_sub(sentence.len() + 1).max(80);
        self.summary = format!("{} {sentence}", printable_within(&self.summary, room));
    }

    fn room_in_a_warning(&self) -> usize {
        LONGEST_WARNING - "elbowroom:  []".len() - self.code.name().len()
    }

    /// Whether it makes the action `warn`. Announcing an injection does not.
    pub fn is_a_concern(&self) -> bool {
        !self.quiet && self.code != Code::SpreadInjected
    }

    /// One line, with the first fix if there is room for it and its price. A control character would make the API
    /// server drop it.
    pub fn warning(&self) -> String {
        let room = self.room_in_a_warning();
        let with_fix = self.fixes.first().map(|fix| match fix.harm {
            Harm::Gentle | Harm::Elsewhere => format!("{} Fix: {}.", self.summary, fix.advice),
            Harm::Downtime => format!("{} Fix: {} (downtime).", self.summary, fix.advice),
            Harm::Costly | Harm::FewerReplicas => format!("{} Fix: {fix}.", self.summary),
        });
        let text = printable_within(with_fix.as_ref().filter(|text| text.len() <= room).unwrap_or(&self.summary), room);
        format!("elbowroom: {text} [{}]", self.code.name())
    }

    pub fn denial(&self) -> String {
        let mut text = printable(&self.message).replacen(". ", ".\n  ", 1);
        if !self.fixes.is_empty() {
            text.push_str(if self.fixes.len() == 1 { " This fixes it:" } else { " Any one of these fixes it:" });
        }
        for fix in &self.fixes {
            _ = write!(text, "\n  - {}", printable(&fix.to_string()));
        }
        _ = write!(text, "\n  {} [{}]", printable(self.way_out.as_deref().unwrap_or_default()), self.code.name());
        text
    }
}

impl Serialize for Finding {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::json!({
            "code": self.code,
            "message": self.message,
            "fixes": self.fixes.iter().map(Fix::to_string).collect::<Vec<_>>(),
            "fixPatches": self.fixes.iter().map(|fix| &fix.patch).collect::<Vec<_>>(),
        })
        .serialize(serializer)
    }
}

/// Text from a manifest, with nothing in it that a header, a log or a terminal would act on.
pub fn printable(text: &str) -> String {
    let acts = |c: char| c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(acts) {
        return text.to_owned();
    }
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// The same in at most `room` bytes.
pub fn printable_within(text: &str, room: usize) -> String {
    let text = printable(text);
    if text.len() <= room { text } else { format!("{}...", &text[..text.floor_char_boundary(room - 3)]) }
}

/// "1 node", "3 nodes".
pub fn counted(count: impl TryInto<u64>, noun: &str) -> String {
    let count = count.try_into().unwrap_or(u64::MAX);
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
