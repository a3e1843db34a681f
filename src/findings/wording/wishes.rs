//! What `place` promises, and why it cannot.

use std::fmt::Display;

use super::landing::domain;
use super::strategy;
use crate::assessment::{AutoscalerName, Label, Wish};
use crate::cluster::{NodeSet, Nodes, Text, Workload};
use crate::findings::nearest::{closest, node_label_key};
use crate::findings::{Code, Finding, counted};

#[derive(Default)]
pub struct Promises {
    pub guaranteed: Vec<String>,
    pub likely: Vec<String>,
    pub broken_by: Vec<String>,
}

/// The least and the most replicas on some nodes.
#[derive(Clone, Copy)]
pub struct Share {
    pub apply: (u32, u32),
    pub next_rollout: (u32, u32),
}

fn range((least, most): (u32, u32)) -> String {
    if least == most { least.to_string() } else { format!("{least} to {most}") }
}

fn nodes_with(Label { key, value }: &Label) -> String {
    format!("nodes with {key}={value}")
}

/// Why no rule could meet the wish. `fewest` is the replicas that the workload may be scaled down to.
pub fn out_of_reach(nodes: &Nodes, usable: &NodeSet, workload: &Workload, fewest: u32, wish: &Wish) -> Option<String> {
    let key = wish.key();
    let hint = |nearest: Option<&str>| nearest.map(|name| format!(" The nearest is {name}.")).unwrap_or_default();
    if !workload.api().has_replicas {
        return Some(format!("{workload} runs one pod on each node, so it has no replicas to place."));
    }
    let Some(topology) = nodes.topology(key) else {
        return Some(format!("No node has the label {key}.{}", hint(node_label_key(nodes, key).as_deref())));
    };
    let label = wish.label()?;
    match (topology.with_value(&label.value), wish) {
        (None, _) => {
            let values = topology.domains().map(|(_, domain)| domain.value.as_str());
            Some(format!("No node has the label {key}={}.{}", label.value, hint(closest(&label.value, values))))
        }
        (Some(domain), _) if !domain.meets(usable) => {
            Some(format!("Its nodeSelector, its nodeAffinity or a taint keeps it off all the {}.", nodes_with(label)))
        }
        (_, Wish::AtLeast(least, _)) if *least > fewest => {
            let has = if fewest < workload.replicas { "may be scaled down to" } else { "has only" };
            Some(format!("It {has} {}, which is fewer than {least}.", counted(fewest, "replica")))
        }
        _ => None,
    }
}

pub fn would_hang(finding: Option<&Finding>) -> String {
    let outcome = match finding.map(|finding| finding.code) {
        Some(Code::NotJudged) => "nothing can be promised",
        _ => "a rollout would not finish",
    };
    format!("With the rules for it, {outcome}. {}", finding.map_or("", |finding| &finding.message))
}

pub fn would_hang_another(other: impl Display, finding: Option<&Finding>) -> String {
    format!("With the rules for it, {other} would stall. {}", finding.map_or("", |finding| &finding.message))
}

pub fn may_hang_another(other: impl Display) -> String {
    format!("Beside these pods {other} may stall. `elbowroom check` says why.")
}

/// `lacked` is the key of a hard spread that those nodes do not have.
pub fn shut_out(preferred: &Label, lacked: Option<&Text>) -> String {
    let why = match lacked {
        Some(key) => format!("they lack the label {key}, which a spread requires"),
        None => "the other wishes require other nodes".into(),
    };
    format!("No replica could run on the preferred {}: {why}.", nodes_with(preferred))
}

pub fn never_preferred(preferred: &Label, outscored: Option<&Finding>) -> String {
    let why = outscored.map_or("They lack room, or the other rules leave no replica for them.", |it| &it.message);
    format!("No replica would land on the preferred {}. {why}", nodes_with(preferred))
}

pub fn would_not_move() -> String {
    "Even after a rollout its pods would not stand so: its strategy or its volumes keep some where they are.".into()
}

pub fn contradictory() -> String {
    "A spread cannot keep that many there, and holding every replica there would not be even.".into()
}

impl Promises {
    fn breaks(&mut self, text: String) {
        if !self.broken_by.contains(&text) {
            self.broken_by.push(text);
        }
    }

    pub fn add_wish(
        &mut self,
        workload: &Workload,
        wish: &Wish,
        are_all_there: bool,
        share: Option<Share>,
        fewest: u32,
    ) {
        let each = domain(wish.key());
        let has_volumes = workload.stateful.as_ref().is_some_and(|stateful| !stateful.claim_templates.is_empty());
        let scale_down = format!(
            "A scale-down, which deletes pods without regard to spread. {}",
            if has_volumes { "Their volumes may then hold the rest in place." } else { "The next rollout mends that." }
        );
        match wish {
            Wish::OnePer(_) => {
                self.guaranteed.push(format!("No two replicas of a revision share a {each}."));
                self.breaks(format!("A replica that finds no free {each}, as after a scale-up: it stays Pending."));
            }
            Wish::EvenOver(_) => {
                self.guaranteed.push(format!("The counts per {each} differ by at most one, after every rollout too."));
                self.breaks(scale_down);
                self.breaks(format!("A full {each}: pods stay Pending rather than go elsewhere."));
            }
            Wish::AtLeast(_, label) if are_all_there => {
                let nodes = nodes_with(label);
                self.guaranteed.push(format!("Every replica runs on {nodes}. No spread keeps just that many there."));
                self.breaks(format!("No room on the {nodes}: pods stay Pending rather than go elsewhere."));
            }
            Wish::AtLeast(least, label) => {
                let nodes = nodes_with(label);
                self.guaranteed.push(format!(
                    "At least {least} on {nodes}, after every rollout too, and as many on each other {each}."
                ));
                self.breaks(scale_down);
                self.breaks(format!("Fewer than {}, or a new {each}: run place again.", counted(fewest, "replica")));
                self.breaks(format!(
                    "No room on some {each}: pods stay Pending. With no node left, it no longer counts."
                ));
            }
            Wish::Prefer(label) => {
                let nodes = nodes_with(label);
                self.likely.push(match share {
                    Some(Share { apply, next_rollout }) => format!(
                        "{} of {} on {nodes} after the apply, and {} after the next rollout.",
                        range(apply),
                        workload.replicas,
                        range(next_rollout)
                    ),
                    None => format!("Replicas go to {nodes} first. No landing is forecast on today's nodes."),
                });
                self.breaks(format!(
                    "No room on the {nodes}: pods go elsewhere, and stay there until the next rollout."
                ));
            }
        }
    }

    pub fn add_restart(&mut self) {
        self.breaks("The pods that run now: the apply does not move them all, and the next rollout will.".into());
    }

    pub fn add_keyless(&mut self, nodes: &Nodes, usable: &NodeSet, wish: &Wish) {
        let keyless = nodes.topology(wish.key()).map_or(0, |topology| usable.difference_count(topology.carriers()));
        if keyless > 0 && !matches!(wish, Wish::Prefer(_)) {
            self.guaranteed.push(format!(
                "No replica runs on the {} without the label {}.",
                counted(keyless, "node"),
                wish.key()
            ));
        }
    }

    pub fn add_rollouts<'f>(
        &mut self,
        written: &Workload,
        placed: &Workload,
        complete: bool,
        findings: impl Iterator<Item = &'f Finding>,
    ) {
        let change = (placed.strategy != written.strategy).then(|| {
            let differences = strategy::differences(written.strategy, placed.strategy);
            format!(", with {differences} ({})", strategy::serving(placed, placed.strategy))
        });
        let finish = format!("The apply and the next rollout finish on this cluster{}.", change.unwrap_or_default());
        if complete {
            self.guaranteed.push(finish)
        } else {
            self.likely.push(finish)
        }
        for finding in findings {
            if finding.code == Code::HpaExceedsRoom { &mut self.broken_by } else { &mut self.likely }
                .push(finding.message.clone());
        }
    }

    pub fn add_autoscaler(&mut self, autoscaler: Option<(AutoscalerName, (u32, u32))>) {
        if let Some((name, replicas)) = autoscaler {
            self.breaks(format!("{name} scales it from {} replicas, and so also scales it down.", range(replicas)));
        }
    }
}
