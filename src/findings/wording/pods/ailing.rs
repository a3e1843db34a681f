//! A pod that fails, is slow, or does not go. No engine can try these fixes, so they only say where to look.

use crate::assessment::pods::{Ailing, Ailment};
use crate::cluster::{Quote, Symptom, Text, Unready};
use crate::findings::finding::Harm;
use crate::findings::way_out::{kubectl_in, quoted};
use crate::findings::{Code, Finding, Fix, counted};
use crate::settings::Settings;

pub const RESTORE_OR_FENCE: &str =
    "restore the node, or once its machine is surely off, taint it node.kubernetes.io/out-of-service:NoExecute";
pub const READ_THE_KUBELETS_LOG: &str = "look in the kubelet's log for what it cannot stop or unmount";

/// `lead` is a sentence about its owner, or nothing.
pub fn finding(settings: &Settings, code: Code, lead: &str, namespace: &Text, pod: &Ailing) -> Finding {
    let mut finding =
        Finding::new(code, format!("{lead} Pod {} {}.", pod.name, state(settings, pod)).trim_start().into());
    if let Ailment::Unready(Unready { message: Quote(said), .. }) = pod.ailment
        && !said.is_empty()
    {
        finding.add_sentence(&format!("The kubelet says: {said}"));
    }
    Finding { fixes: fixes(settings, namespace, pod), shared_cause: shared_cause(namespace, pod), ..finding }
}

/// What follows the pod's name.
fn state(settings: &Settings, Ailing { node, ailment, is_stuck, .. }: &Ailing) -> String {
    let on = settings.named_or(format_args!("on {node} "), "");
    let node = settings.named_or(format_args!("node {node}"), "its node");
    match ailment {
        Ailment::OnADeadNode { is_deleted: true } => {
            format!("is Terminating on {node}, which is not Ready, and no pod finishes terminating there")
        }
        Ailment::OnADeadNode { is_deleted: false } => {
            format!("is on {node}, which is not Ready, so it gets no traffic and cannot be stopped")
        }
        Ailment::Terminating(_) if !is_stuck => "is Terminating".into(),
        Ailment::Terminating(pod) => match &pod.finalizer {
            Some(finalizer) => {
                format!("is still Terminating long after its grace period, kept by finalizer {finalizer}")
            }
            None => format!("is still Terminating on {node} long after its grace period"),
        },
        Ailment::AwaitsVolume { claim, holder, node: elsewhere } => {
            let elsewhere = settings.named_or(elsewhere, "another node");
            format!("{on}cannot mount claim {claim} (ReadWriteOnce), since pod {holder} holds it on {elsewhere}")
        }
        Ailment::Unready(unready) => on + &symptom(unready),
        Ailment::Unattended("" | "default-scheduler") => "has not been looked at by the scheduler".into(),
        Ailment::Unattended(scheduler) => format!("has not been looked at by its scheduler, {scheduler}"),
    }
}

pub fn symptom(Unready { symptom, container, reason, .. }: &Unready) -> String {
    let of_it = if container.is_empty() { String::new() } else { format!(" of container {container}") };
    match symptom {
        Symptom::CannotPull => format!("cannot pull the image{of_it} ({reason})"),
        Symptom::CannotStart => format!("cannot start container {container} ({reason})"),
        Symptom::Crashes { restarts, last } => {
            let last = last.iter().map(|(code, why)| match why.as_str() {
                "" | "Error" | "Completed" => format!("exit code {code}"),
                why => format!("{why}, exit code {code}"),
            });
            let facts = [reason.to_string(), counted(*restarts, "restart")].into_iter().chain(last);
            let facts: Vec<_> = facts.filter(|fact| !fact.is_empty()).collect();
            format!("crashes in container {container} ({})", facts.join(", "))
        }
        Symptom::Creating => "is not ready: its containers have not been created".into(),
        Symptom::Initializing => format!("is not ready: init container {container} has not finished"),
        Symptom::Probing(probe) => format!("is not ready: the {probe} probe{of_it} does not pass"),
        Symptom::Gated(condition) => format!("is not ready: its readiness gate {condition} is not met"),
    }
}

fn fixes(settings: &Settings, namespace: &Text, Ailing { name, ailment, .. }: &Ailing) -> Vec<Fix> {
    let kubectl = |verb: &str| format!("{} {verb} {}", kubectl_in(settings, namespace), quoted(name));
    let advice = match ailment {
        Ailment::OnADeadNode { .. } => RESTORE_OR_FENCE.into(),
        Ailment::Terminating(pod) => match &pod.finalizer {
            Some(finalizer) => {
                let by_hand = Fix {
                    effect: Some("what its controller was to clean up is left behind".into()),
                    harm: Harm::Costly,
                    ..Fix::elsewhere(format!("take {finalizer} off the pod"))
                };
                return vec![Fix::elsewhere(format!("get the controller behind {finalizer} to finish")), by_hand];
            }
            None => READ_THE_KUBELETS_LOG.into(),
        },
        Ailment::AwaitsVolume { holder, .. } => {
            let stop = Fix::elsewhere(format!("have pod {holder} stop, which needs a working kubelet on its node"));
            return vec![Fix { effect: Some("that pod no longer serves".into()), harm: Harm::Costly, ..stop }];
        }
        Ailment::Unattended(_) => "see that this scheduler runs, and that schedulerName is spelt right".into(),
        Ailment::Unready(Unready { symptom, container, .. }) => {
            let log = format!("{} -c {}", kubectl("logs"), quoted(container));
            match symptom {
                Symptom::CannotPull => {
                    "correct the image's name, its platform or its pull secret, or go back to the last one that ran"
                        .into()
                }
                Symptom::Crashes { last: Some((_, why)), .. } if why == "OOMKilled" => {
                    format!("give container {container} more memory, or go back to the last version that ran")
                }
                Symptom::Crashes { .. } => format!("read why it ends: {log} --previous"),
                Symptom::Initializing => format!("read what it waits for: {log}"),
                Symptom::Gated(condition) => format!("look at the controller that sets {condition}"),
                Symptom::CannotStart | Symptom::Creating | Symptom::Probing(_) => {
                    format!("read its Events: {}", kubectl("describe pod"))
                }
            }
        }
    };
    vec![Fix::elsewhere(advice)]
}

/// Two applications that crash seldom do so for one reason.
fn shared_cause(namespace: &Text, pod: &Ailing) -> Option<String> {
    Some(match &pod.ailment {
        Ailment::OnADeadNode { .. } => Finding::DEAD_NODES.into(),
        Ailment::Terminating(it) => format!("kept by {}", it.finalizer.as_ref().unwrap_or(&pod.node)),
        Ailment::Unattended(scheduler) => format!("scheduler {scheduler}"),
        Ailment::AwaitsVolume { .. } => return None,
        Ailment::Unready(Unready { symptom, message: Quote(said), .. }) => match symptom {
            Symptom::CannotPull => {
                let image = said.split('"').nth(1).unwrap_or_default();
                format!("registry {}", image.split_once('/').map_or(image, |(registry, _)| registry))
            }
            Symptom::CannotStart if !said.is_empty() => format!("{namespace} {said}"),
            Symptom::Creating => format!("kubelet of {}", pod.node),
            _ => return None,
        },
    })
}
