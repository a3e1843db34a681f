//! What a kubelet says of a pod that it has, and that is not ready.

use serde::Deserialize;

use crate::cluster::fields::meta::{Condition, Object, Time, condition, time};
use crate::cluster::{Quote, Text};

/// A run of this many seconds resets the kubelet's back-off, and so is no part of a crash loop.
const STABLE_RUN: Time = 600;
/// An application may crash once or twice while what it needs is still starting.
const FEWEST_CRASHES: u32 = 3;
/// A pull that has failed once is tried again within this many seconds.
const FIRST_PULLS: Time = 60;

#[derive(Clone, Debug, PartialEq)]
pub struct Unready {
    pub symptom: Symptom,
    /// Empty if the symptom is the whole pod's.
    pub container: Text,
    /// Such as `ImagePullBackOff`. It is empty for a container that runs.
    pub reason: Text,
    pub message: Quote,
    /// `None` if nothing says since when.
    pub since: Option<Time>,
    /// The seconds that the probes give a container to start.
    pub allowance: Time,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Symptom {
    CannotPull,
    CannotStart,
    Crashes {
        restarts: u32,
        /// The exit code and the reason of its last end.
        last: Option<(i32, Text)>,
    },
    /// It waits for its sandbox, its volumes or its images.
    Creating,
    Initializing,
    /// It runs, and the probe of this name has yet to pass.
    Probing(&'static str),
    /// Its containers are ready, and this condition is not true.
    Gated(Text),
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Spec {
    containers: Vec<Container>,
    init_containers: Vec<Container>,
    readiness_gates: Vec<Gate>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Container {
    name: Text,
    restart_policy: Text,
    startup_probe: Option<Probe>,
    readiness_probe: Option<Probe>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Probe {
    initial_delay_seconds: Option<Time>,
    period_seconds: Option<Time>,
    failure_threshold: Option<Time>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Gate {
    condition_type: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: Text,
    start_time: Option<Text>,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
    init_container_statuses: Vec<ContainerStatus>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ContainerStatus {
    name: Text,
    ready: bool,
    started: Option<bool>,
    restart_count: u32,
    state: Option<State>,
    last_state: State,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    waiting: Option<Details>,
    running: Option<Details>,
    terminated: Option<Details>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Details {
    reason: Text,
    message: Quote,
    exit_code: i32,
    started_at: Option<Text>,
    finished_at: Option<Text>,
}

impl Container {
    fn allowance(&self) -> Time {
        let delay = |probe: &Option<Probe>| probe.as_ref().and_then(|it| it.initial_delay_seconds).unwrap_or(0);
        let tries = |it: &Probe| it.period_seconds.unwrap_or(10).saturating_mul(it.failure_threshold.unwrap_or(3));
        let startup = delay(&self.startup_probe).saturating_add(self.startup_probe.as_ref().map_or(0, tries));
        startup.max(delay(&self.readiness_probe))
    }
}

impl ContainerStatus {
    /// The reasons are those of `pkg/kubelet/images/types.go` and `pkg/kubelet/kuberuntime`.
    fn failure(&self, unready_since: Option<Time>) -> Option<(Symptom, Option<&Details>)> {
        let (state, earlier) = (self.state.as_ref().filter(|_| !self.ready)?, self.last_state.terminated.as_ref());
        let crashes = |last: Option<&Details>| Symptom::Crashes {
            restarts: self.restart_count,
            last: last.map(|last| (last.exit_code, last.reason.clone())),
        };
        if let Some(waiting) = &state.waiting {
            let symptom = match waiting.reason.as_str() {
                "CrashLoopBackOff" => crashes(earlier),
                "ErrImagePull" | "ImagePullBackOff" | "ErrImageNeverPull" | "InvalidImageName" => Symptom::CannotPull,
                "ImageInspectError" | "RegistryUnavailable" | "SignatureValidationFailed" => Symptom::CannotPull,
                reason if reason.ends_with("Error") => Symptom::CannotStart,
                _ => return None,
            };
            return Some((symptom, Some(waiting)));
        }
        // Between two back-offs it runs, or has just ended. What it wrote as it ended is not ours to quote.
        let [started, finished] =
            [|it: &Details| time(it.started_at.as_ref()), |it: &Details| time(it.finished_at.as_ref())];
        let is_brief =
            |run: &&Details| finished(run).unwrap_or(0).saturating_sub(started(run).unwrap_or(0)) < STABLE_RUN;
        let last = match &state.terminated {
            Some(ended) => Some(ended).filter(|_| earlier.is_some()).filter(is_brief),
            None => earlier.filter(|run| unready_since.is_some() && started(run) >= unready_since),
        };
        last.map(|last| (crashes(Some(last)), None))
    }
}

impl Unready {
    /// A pod that is only slow has `patience` seconds, and what its probes allow.
    pub fn is_stuck_at(&self, present: Time, patience: Time) -> bool {
        let has_lasted = |seconds: Time| self.since.is_some_and(|since| since.saturating_add(seconds) < present);
        match self.symptom {
            Symptom::CannotPull if self.reason == "ErrImagePull" => has_lasted(FIRST_PULLS),
            Symptom::CannotPull | Symptom::CannotStart | Symptom::Crashes { restarts: FEWEST_CRASHES.., .. } => true,
            _ => has_lasted(patience.saturating_add(self.allowance)),
        }
    }

    /// Few pods are unready at any time, so these fields are read in a second pass.
    pub fn decode(json: &str) -> serde_json::Result<Self> {
        let Object::<Spec, Status> { metadata, spec, status } = serde_json::from_str(json)?;
        let statuses = || status.init_container_statuses.iter().chain(&status.container_statuses);
        let turned = condition(&status.conditions, "Ready").and_then(|ready| time(ready.transition.as_ref()));
        let began = time(status.start_time.as_ref()).or(time(metadata.creation_timestamp.as_ref()));
        // Where the states were cut out, it may have been ready until a moment ago.
        let since = turned.or(began.filter(|_| statuses().all(|it| it.state.is_some())));
        let containers = || spec.init_containers.iter().chain(&spec.containers);
        let allowance = containers().map(Container::allowance).fold(0, Time::saturating_add);
        let of = |symptom, container: Option<&ContainerStatus>, details: Option<&Details>| Self {
            symptom,
            container: container.map(|it| it.name.clone()).unwrap_or_default(),
            reason: details.map(|it| it.reason.clone()).unwrap_or_default(),
            message: details.map(|it| it.message.clone()).unwrap_or_default(),
            since,
            allowance,
        };
        if let Some((container, (symptom, details))) = statuses().find_map(|it| Some((it, it.failure(turned)?))) {
            return Ok(of(symptom, Some(container), details));
        }
        let runs = |it: &&ContainerStatus| !it.ready && it.state.as_ref().is_some_and(|state| state.running.is_some());
        let is_closed =
            |gate: &&Gate| condition(&status.conditions, &gate.condition_type).is_none_or(|it| it.status != "True");
        let running = statuses().find(runs);
        let symptom = match (running, spec.readiness_gates.iter().find(is_closed)) {
            (Some(running), _)
                if spec.init_containers.iter().any(|it| it.name == running.name && it.restart_policy.is_empty()) =>
            {
                Symptom::Initializing
            }
            (Some(running), _) if running.started == Some(false) => Symptom::Probing("startup"),
            (None, _) if status.phase == "Pending" => Symptom::Creating,
            (None, Some(gate)) => Symptom::Gated(gate.condition_type.clone()),
            _ => Symptom::Probing("readiness"),
        };
        Ok(of(symptom, running, None))
    }
}
