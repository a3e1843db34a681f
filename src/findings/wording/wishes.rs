//! What `place` promises, and why it cannot.

use std::fmt::Display;

use super::landing::domain;
use super::strategy;
use crate::assessment::landing::range::{RoundTrip, WayBack};
use crate::assessment::{AutoscalerName, Label, Wish};
use crate::cluster::{NodeSet, Nodes, Text, Workload};
use crate::findings::nearest::{closest, node_label_key};
use crate::findings::{Code, Finding, counted};

#[derive(Default)]
pub struct Promises {
    pub guaranteed: Vec<String>,
    pub likely: Vec<String>,
    pub broken_by: Vec<String>,
    pub over_the_range: Vec<String>,
    pub with_keep_spread: Vec<String>,
    /// The autoscaler will undo `--at-least`.
    pub lacks_a_floor: bool,
}

/// The replica counts that one wish has to bear.
pub struct Scaling {
    pub fewest: u32,
    /// Its autoscaler's, if that scales at all.
    pub range: Option<(u32, u32)>,
    pub trip: Option<RoundTrip>,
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

fn there_and_back(wish: &Wish, RoundTrip { fewest, top, at_fewest, at_the_top, back, .. }: &RoundTrip) -> String {
    let at = |span, replicas: &u32| match wish {
        Wish::EvenOver(_) => format!("a gap of {} at {}", range(span), counted(*replicas, "replica")),
        _ => format!("{} of {replicas}", range(span)),
    };
    let WayBack { held, runs, .. } = back;
    let first = at_fewest.map(|span| format!("{}, then ", at(span, fewest))).unwrap_or_default();
    let lost =
        if held < runs { format!(" The way back breaks it in {} of {runs} runs.", runs - held) } else { String::new() };
    format!("{first}{}, and back down {}.{lost}", at(*at_the_top, top), at(back.at_fewest, fewest))
}

/// How to use the two Deployments whose fields follow.
pub fn split(
    whole: &Workload,
    base: &Workload,
    rest: &Workload,
    label: &Label,
    autoscaler: Option<(AutoscalerName, (u32, u32))>,
) -> String {
    let (least, whole, base, rest) = (base.replicas, &whole.id.name, &base.id.name, &rest.id.name);
    let less_the_base = |replicas: u32| replicas.saturating_sub(least).max(1);
    let rescaled = autoscaler.map(|(name, (fewest, most))| {
        format!(" Point {name} at {rest}, with {} replicas.", range((less_the_base(fewest), less_the_base(most))))
    });
    format!(
        "Two Deployments can meet the wish at any size: {base} keeps {least} on {}, and {rest} has the others. Both run \
         and roll here at today's size. Copy the manifest twice, and put in the fields below, where null removes \
         one.{} A Service for the old labels gets the pods of both. Once they have as many pods, delete {whole}.",
        nodes_with(label),
        rescaled.unwrap_or_default()
    )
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
        scaling: &Scaling,
    ) {
        let each = domain(wish.key());
        self.add_scaling(wish, are_all_there, scaling);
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
                self.until_a_scale_down(format!("The counts per {each} differ by at most one"), "", scaling);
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
                let others = format!(", and as many on each other {each}");
                self.until_a_scale_down(format!("At least {least} on {nodes}"), &others, scaling);
                self.lacks_a_floor = scaling.range.is_some();
                self.breaks(scale_down);
                let fewest = counted(scaling.fewest, "replica");
                self.breaks(format!("A rollout at fewer than {fewest}, or a new {each}: run place again."));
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

    /// An autoscaler scales down unasked, so beside one it is no guarantee.
    fn until_a_scale_down(&mut self, what: String, besides: &str, scaling: &Scaling) {
        match scaling.range {
            None => self.guaranteed.push(format!("{what}, after every rollout too{besides}.")),
            Some(_) => {
                self.likely.push(format!("{what} after a rollout{besides}, but only until the next scale-down."))
            }
        }
    }

    fn add_scaling(&mut self, wish: &Wish, are_all_there: bool, Scaling { range, trip, .. }: &Scaling) {
        let subject = match wish {
            Wish::OnePer(_) => return,
            Wish::AtLeast(..) if are_all_there => return,
            Wish::EvenOver(key) => format!("Between the fullest and the emptiest {}", domain(key)),
            Wish::AtLeast(_, label) | Wish::Prefer(label) => format!("On {}", nodes_with(label)),
        };
        if let Some((_, most)) = *range {
            let forecast = trip.as_ref().map(|trip| format!("{subject}: {}", there_and_back(wish, trip)));
            let unplayed = trip.as_ref().is_none_or(|trip| trip.top < most);
            let gap =
                unplayed.then(|| format!("No landing of {} is forecast on today's nodes.", counted(most, "replica")));
            self.over_the_range.retain(|line| Some(line) != gap.as_ref());
            self.over_the_range.extend(forecast.into_iter().chain(gap));
        }
        if let Some(RoundTrip { fewest, top, back, back_if_ranked: Some(ranked), .. }) = trip {
            let what = match wish {
                Wish::AtLeast(least, label) => format!("at least {least} on {}", nodes_with(label)),
                Wish::EvenOver(key) => format!("the counts per {} within one", domain(key)),
                Wish::OnePer(_) | Wish::Prefer(_) => return,
            };
            self.with_keep_spread.push(format!(
                "Scale-downs from {top} to as few as {fewest} keep {what} in {} of {} runs, against {} without it.",
                ranked.held, ranked.runs, back.held
            ));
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
