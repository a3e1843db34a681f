//! A pod without a node: why none takes it, what it waits for, and what would let it in.

use std::collections::BTreeSet;

use crate::assessment::Assessor;
use crate::assessment::growth::WayOut;
use crate::assessment::neighbours::Neighbour;
use crate::assessment::pods::Wait;
use crate::assessment::pods::refusing::{Line, Refusing, Room};
use crate::cluster::fields::quantity::display;
use crate::cluster::{Quote, Text};
use crate::findings::finding::Harm;
use crate::findings::wording::lists::some_of;
use crate::findings::wording::refusals::describe;
use crate::findings::wording::stall::storage;
use crate::findings::wording::{autoscalers, notes};
use crate::findings::{Code, Finding, Fix, counted};
use crate::rollout::storage::supplies;
use crate::rollout::{Note, Wanted};
use crate::scheduler::Refusal;
use crate::scheduler::filters::node_unschedulable::cordon_taint;
use crate::simulate::named_pod::NamedPod;

const MOST_NAMED: usize = 3;

/// What follows "It waits".
pub fn wait(wait: Wait) -> &'static str {
    match wait {
        Wait::Gates => "until its scheduling gates are taken off",
        Wait::Scheduler => "for the scheduler",
        Wait::Termination => "for a pod that is terminating",
        Wait::NewNode => "for a node that an autoscaler adds",
        Wait::Batch => "for other pods to finish",
        Wait::Rollout => "for old pods that its rollout will stop",
    }
}

/// `assessor` is about a stand-in for the pod. It comes without fixes.
pub fn finding(assessor: &Assessor, Refusing { lines, room, .. }: &Refusing, said: Option<&Quote>) -> Finding {
    let (pod, settings) = (assessor.workload(), assessor.context.settings);
    let forecast = assessor.forecast(assessor.plan());
    let quote = said.map(|Quote(why)| format!(" The scheduler says: {why}")).unwrap_or_default();
    let reported = |text: String| Finding::new(Code::StuckReported, format!("{pod} has no node, {text}.{quote}"));
    let Some(nearest) = lines.first() else {
        return Finding::new(Code::NoNodeFits, format!("There is no node for {pod}."));
    };
    if nearest.refusals.is_empty() {
        return match forecast.note {
            Some(Note::Unmodelled(why)) => reported(format!("and is outside the model: {}", notes::unmodelled(why))),
            _ => reported(format!("although by the model {} would take it", nodes(nearest))),
        };
    }
    let unserved = assessor.today.simulation().and_then(|simulation| {
        let is_refused =
            |claim: &Text| nearest.refusals.iter().any(|(why, _)| *why == Refusal::NoVolume(Some(claim.clone())));
        let mut claims = supplies(simulation).into_iter();
        let (wanted, supply) =
            claims.find(|(wanted, _)| matches!(wanted, Wanted::Claim(claim) if is_refused(claim)))?;
        Some(storage::shortage(simulation, &wanted, &supply))
    });
    let mut finding = match (unserved, room) {
        (Some(why), _) => Finding::new(Code::VolumeUnavailable, format!("No node takes {pod}: {why}.")),
        (None, Some(room)) if nearest.gauge.is_some() => {
            Finding::new(Code::NoNodeFits, format!("No node takes {pod}. {}", lack_of(room)))
        }
        (None, _) => Finding::new(
            Code::NoNodeFits,
            format!("No node takes {pod}. Of the nearest, {} {}.", nodes(nearest), why_not(nearest)),
        ),
    };
    if !nearest.holders.is_empty() {
        finding.add_sentence(&format!("In its way: {}.", holders_with_pods(nearest)));
    }
    let obstacle =
        WayOut::of(assessor, assessor.plan(), &forecast).map(|it| autoscalers::obstacle(settings, it.obstacle));
    let misfits = assessor.growth().misfits.iter().take(MOST_NAMED).map(|misfit| autoscalers::misfit(settings, misfit));
    obstacle.into_iter().chain(misfits).for_each(|sentence| finding.add_sentence(&sentence));
    if forecast.trouble().is_none() && assessor.growth().is_coming() {
        finding.add_sentence("An autoscaler could add a node for it and has not, so read that autoscaler's log.");
    }
    finding
}

fn lack_of(Room { resource, need, nodes, free_in_all, most_free, largest }: &Room) -> String {
    let [need_shown, in_all, most] = [need, free_in_all, most_free].map(|amount| display(resource, *amount));
    let (those, have) =
        if *nodes == 1 { ("the one node".into(), "has") } else { (format!("the {nodes} nodes"), "have") };
    let why = match largest {
        _ if resource == "pods" => {
            return format!("It is short of pod slots: {those} that it could use {have} none left.");
        }
        Some(largest) if largest < need => format!(
            "and the largest node that it could use has {}: no node is large enough",
            display(resource, *largest)
        ),
        Some(largest) => format!(
            "and the largest node that it could use has {}, less what must stay there: no node is large enough",
            display(resource, *largest)
        ),
        None if free_in_all >= need => {
            format!(
                "and {those} that it could use {have} {in_all} free in all, but at most {most} on one: the room is fragmented"
            )
        }
        None => format!("and {those} that it could use {have} only {in_all} free in all: that is a real shortage"),
    };
    format!("It requests {need_shown} {resource}, {why}.")
}

/// "node-0, node-1 and 3 more".
pub fn nodes(line: &Line) -> String {
    let shown = if line.nodes.len() <= MOST_NAMED { MOST_NAMED } else { 1 };
    some_of(line.nodes.iter().map(Text::to_string), shown)
}

/// What follows the nodes' names.
pub fn why_not(Line { nodes, refusals, are_too_small, .. }: &Line) -> String {
    // Pods of one workload mostly keep each other away, and a cordon comes with a taint.
    let is_implied = |why: &Refusal| match why {
        Refusal::Repelled => refusals.iter().any(|(it, _)| matches!(it, Refusal::Avoided(_))),
        Refusal::Tainted(key) => *key == cordon_taint().key && refusals.iter().any(|(it, _)| *it == Refusal::Cordoned),
        _ => false,
    };
    let mut told: Vec<_> =
        refusals.iter().filter(|(why, _)| !is_implied(why)).map(|(why, _)| describe(why, nodes.len())).collect();
    told.dedup();
    match some_of(told.into_iter(), usize::MAX) {
        told if told.is_empty() => "would take it".into(),
        told if *are_too_small => format!("{told}, whichever pods move"),
        told => told,
    }
}

/// "Deployment shop/web (pod web-x7k2p and 2 more)".
fn holders_with_pods(line: &Line) -> String {
    let with_pods = |owner: &Neighbour| {
        let pods = line.holders.iter().filter(|(_, its)| its == owner).map(|(pod, _)| pod.to_string());
        if owner.is_a_pod() { owner.to_string() } else { format!("{owner} (pod {})", some_of(pods, 1)) }
    };
    some_of(owners(line).map(with_pods), MOST_NAMED)
}

fn owners(line: &Line) -> impl Iterator<Item = &Neighbour> {
    let mut seen = BTreeSet::new();
    line.holders.iter().map(|(_, owner)| owner).filter(move |owner| seen.insert(*owner))
}

/// The owners of the pods that hold these nodes.
pub fn holders(line: &Line) -> String {
    some_of(owners(line).map(Neighbour::to_string), 2)
}

/// `alone` is one of them that no other replica stands in for.
pub fn move_pods(node: &Text, pods: &[NamedPod], alone: Option<&NamedPod>, has_rivals: bool) -> Fix {
    let names = some_of(pods.iter().map(NamedPod::path), usize::MAX);
    let them = if pods.len() == 1 { "it runs" } else { "they run" };
    let in_turn = if pods.len() == 1 { "" } else { " one at a time" };
    let mut effect = vec!["the engine finds another node for each, and no budget refuses".to_owned()];
    effect.extend(alone.map(|pod| format!("{} may be down while it moves", pod.owner_path())));
    let has_local_data = pods.iter().any(|pod| pod.pod.made_from.spec().volumes.has_empty_dir);
    effect.extend(has_local_data.then(|| "what is in an emptyDir is lost".into()));
    effect.extend(has_rivals.then(|| "another Pending pod may take the room first".into()));
    let advice = format!(
        "move {}: cordon {node}, evict {names}{in_turn}, and uncordon it once {them} elsewhere",
        counted(pods.len(), "pod")
    );
    Fix { effect: Some(effect.join("; ")), ..Fix::elsewhere(advice) }
}

pub fn add_a_node(model: &Text) -> Fix {
    Fix::elsewhere(format!("add a node like {model}"))
}

pub fn stop_pods(node: &Text, pods: &[NamedPod]) -> Fix {
    let owners: BTreeSet<_> = pods.iter().map(|it| Neighbour::owning(&it.namespace, &it.name, &it.pod.owner)).collect();
    let advice = format!(
        "free {node} of {}, by scaling down or changing {}",
        some_of(pods.iter().map(NamedPod::path), MOST_NAMED),
        some_of(owners.iter().map(Neighbour::to_string), MOST_NAMED)
    );
    Fix { effect: Some("what those pods do stops".into()), harm: Harm::Downtime, ..Fix::elsewhere(advice) }
}
