//! Landings, and why they differ from what the rules ask.

use std::cmp::Ordering;

use crate::assessment::landing::hard_spreads::{Breach, LikelyBreach};
use crate::assessment::{Aim, Assessor, Ending, Miss};
use crate::cluster::{HOST_KEY, Workload, ZONE_KEY};
use crate::findings::{Code, Finding, counted};
use crate::rollout::Phase;
use crate::scheduler::ranking::Margin;
use crate::scheduler::{MissedPreference, Plugin, Preference};

const MOST_COUNTS: usize = 8;

/// "node", "zone", or "value of" any other key.
pub fn domain(key: &str) -> String {
    match key {
        HOST_KEY => "node".into(),
        ZONE_KEY => "zone".into(),
        _ => format!("value of {key}"),
    }
}

fn rule(preference: Preference) -> &'static str {
    match preference {
        Preference::Nodes => "preferred nodeAffinity",
        Preference::NearPods => "preferred podAffinity",
        Preference::ApartFromPods => "preferred podAntiAffinity",
        Preference::Spread => "spread constraint",
    }
}

pub fn phase(phase: Phase) -> &'static str {
    if phase == Phase::Apply { "the apply" } else { "the next rollout" }
}

/// "2, 1, 0", or only the range where there are many.
pub fn counts(counts: &[u32]) -> String {
    match counts {
        [most, .., least] if counts.len() > MOST_COUNTS => format!("{least} to {most}"),
        _ => counts.iter().map(u32::to_string).collect::<Vec<_>>().join(", "),
    }
}

/// Which plugin outscored the rule, by how many points, on which node.
pub fn why(assessor: &Assessor, missed_preference: &MissedPreference) -> String {
    let nodes = assessor.today.question.nodes;
    let picked = nodes.name(missed_preference.picked);
    let passed_over = nodes.name(missed_preference.passed_over);
    let rule = rule(missed_preference.preference);
    let Some(Margin { for_preference, winner, for_winner }) = missed_preference.margin else {
        return format!(
            "Its {rule} favours {passed_over} over {picked}, but in a cluster this large the scheduler scores only a \
             sample of the nodes, and it held no such node."
        );
    };
    let is_defaulted = assessor.workload().template.spec.topology_spread_constraints.is_empty();
    let meaning = match winner {
        Plugin::TaintToleration => "PreferNoSchedule taints",
        Plugin::NodeAffinity => "preferred nodeAffinity",
        Plugin::PodTopologySpread if is_defaulted => "the scheduler's default spread",
        Plugin::PodTopologySpread => "soft spread constraints",
        Plugin::InterPodAffinity => "pods' preferred affinity and anti-affinity",
        Plugin::NodeResourcesFit => "free CPU and memory",
        Plugin::NodeResourcesBalancedAllocation => "the balance of CPU and memory",
        Plugin::ImageLocality => "images already pulled",
    };
    let plugin = missed_preference.preference.plugin();
    let lead = counted(for_preference.max(0), "point");
    if for_preference <= 0 {
        return format!(
            "Its {rule} favours {passed_over} over {picked}, but other terms cancel that within {plugin:?}."
        );
    }
    let rest = match for_winner.cmp(&for_preference) {
        Ordering::Less => ", and other plugins close the gap",
        Ordering::Equal => ", which cancels it",
        Ordering::Greater => "",
    };
    format!(
        "Its {rule} gives {passed_over} a lead of {lead} over {picked}, but {winner:?} ({meaning}) gives {picked} \
         a lead of {for_winner}{rest}."
    )
}

pub fn missed(assessor: &Assessor, aim: &Aim, miss: &Miss) -> Finding {
    let workload = assessor.workload();
    let when = format!("in {} of {} runs of {}", miss.missed, miss.runs, phase(miss.phase));
    let rule = rule(aim.preference);
    let mut finding = match &aim.even {
        None => {
            let message =
                format!("{workload}: pods land against its {rule} {when}, although the preferred nodes have room.");
            Finding::new(Code::PreferenceOutscored, message)
        }
        Some(even) => {
            let code = if miss.phase == Phase::Apply { Code::LandsUneven } else { Code::DriftsAfterRollout };
            let landed = counts(&miss.counts);
            let allowed = counts(&miss.evenest);
            let per = domain(&even.key);
            let outcome = format!("most often with {landed} pods per {per}");
            Finding::new(code, format!("{workload} ends uneven {when}, {outcome}. The nodes allow {allowed}."))
        }
    };
    if aim.even.as_ref().is_some_and(|even| even.counts_outgoing)
        && (miss.phase == Phase::NextRollout || miss.missed_preference.is_none() && assessor.previous().is_some())
    {
        finding.add_sentence(&format!("Its {rule} also counts the outgoing pods, which are deleted afterwards."));
    } else if let Some(missed_preference) = &miss.missed_preference {
        finding.add_sentence(&why(assessor, missed_preference));
    }
    if miss.is_crowded_out
        && let Some(even) = &aim.even
    {
        finding.add_sentence(&format!("Some {} has no room for a new pod while its old ones run.", domain(&even.key)));
    }
    if aim.preference == Preference::Nodes && workload.template.spec.preferred_nodes().len() > 1 {
        finding.add_sentence("Weights rank the nodes for each pod, and are not shares of the replicas.");
    }
    finding
}

pub fn wholly_missed(assessor: &Assessor, aim: &Aim, ending: &Ending) -> Finding {
    let workload = assessor.workload();
    let (code, what) = match &aim.even {
        Some(even) => {
            let pods = ending.nodes.len();
            let one = domain(&even.key);
            let rule = rule(aim.preference);
            (Code::LandsUneven, format!("all {pods} replicas will likely share one {one}, despite its {rule}"))
        }
        None => (
            Code::PreferenceOutscored,
            "no replica is likely to land on its preferred nodes, although they have room".into(),
        ),
    };
    Finding::new(code, format!("{workload}: {what}. `elbowroom check --landing` says why."))
}

fn against_its_constraint(Breach { constraint, counts: pods, .. }: &Breach) -> String {
    let each = domain(&constraint.topology_key);
    format!("{} pods per {each}, against maxSkew {}", counts(pods), constraint.max_skew)
}

pub fn scale_down_breaks(workload: &Workload, LikelyBreach { breach, broken, runs }: &LikelyBreach) -> Finding {
    let what = format!("{workload}: the scale-down to {}", workload.replicas);
    let outcome = against_its_constraint(breach);
    let summary = format!("{what} {} leave {outcome}.", if 2 * broken > *runs { "will likely" } else { "may" });
    let message = format!(
        "{what} ends uneven in {broken} of {runs} runs, most often with {outcome}. Its controller deletes pods without \
         regard to spread."
    );
    Finding { summary, ..Finding::new(Code::ScaleDownBreaksSpread, message) }
}

pub fn spread_broken(workload: &Workload, breach: &Breach) -> Finding {
    let message = format!(
        "{workload} is uneven, with {}. The scheduler keeps a spread only as it places a pod, so a scale-down, a rollout \
         or a new node can break it.",
        against_its_constraint(breach)
    );
    Finding::new(Code::SpreadBroken, message).quiet()
}

/// Of a fix, where `miss` is what is left.
pub fn effect(aim: &Aim, miss: Option<&Miss>) -> String {
    let result = if aim.even.is_some() { "even" } else { "as preferred" };
    match miss {
        Some(miss) => format!("{result} in {} of {} runs", miss.runs - miss.missed, miss.runs),
        None => format!("{result} in every run, after the next rollout too"),
    }
}
