//! `--landing`, and its drawing.

use std::collections::BTreeSet;
use std::fmt::Write;

use anyhow::{Result, bail};

use super::table::table;
use crate::cluster::{HOST_KEY, Nodes, Text, ZONE_KEY};
use crate::commands::landing::{Count, Counts, Distribution, Landing};
use crate::findings::counted;
use crate::findings::nearest::{hint, node_label_key};
use crate::scheduler::Plugin;

const MOST_ROWS: usize = 24;
const MOST_SCORED: usize = 8;
const BAR_WIDTH: u32 = 12;
const TEXT_WIDTH: usize = 96;

#[derive(clap::Args)]
pub struct LandingOptions {
    /// Forecast the pods on each node and zone, after the apply and after the next rollout
    #[arg(long)]
    landing: bool,

    /// The same, also by the values of this node label. Repeat it for several
    #[arg(long, value_name = "LABEL")]
    by: Vec<Text>,
}

impl LandingOptions {
    /// The labels to count by. `None` if no landing is wanted.
    pub fn labels(&self, nodes: &Nodes) -> Result<Option<&[Text]>> {
        if let Some(key) = self.by.iter().find(|key| nodes.topology(key).is_none()) {
            bail!("--by: no node has the label {key}{}", hint(node_label_key(nodes, key)));
        }
        Ok((self.landing || !self.by.is_empty()).then_some(&self.by))
    }
}

pub fn draw(landing: Option<&Landing>) -> String {
    let Some(landing) = landing else {
        return "No landing is forecast: its pods have no choice of node, do not all fit today's nodes, or are too many. Nor is \
            one for an Argo Rollout, or under GKE's optimize-utilization scheduler.\n".into();
    };
    let mut text = draw_counts(landing);
    if !landing.scores.is_empty() {
        text.push_str("\nPoints for the first new pod:\n");
        text += &table(&score_rows(landing));
    }
    let wrapping = textwrap::Options::new(TEXT_WIDTH).word_splitter(textwrap::WordSplitter::NoHyphenation);
    for why in &landing.why {
        _ = writeln!(text, "{}", textwrap::fill(why, &wrapping));
    }
    text
}

pub fn draw_counts(landing: &Landing) -> String {
    let mut text = format!("Landing over {} runs (# in every run, + in some):\n", landing.runs);
    let next = landing.next_rollout.as_ref();
    let mut rows = vec![["", "after the apply", "mean", "after the next rollout", "mean"].map(String::from).into()];
    rows.extend(section("zone ", &landing.apply.zones, next.map(|next| &next.zones)));
    for (key, counts) in landing.apply.by.iter().filter(|(key, _)| *key != HOST_KEY && *key != ZONE_KEY) {
        rows.extend(section(&format!("{key}="), counts, next.and_then(|next| next.by.get(key))));
    }
    rows.extend(section("", &landing.apply.nodes, next.map(|next| &next.nodes)));
    text += &table(&rows);
    let finished = |phase: Option<&Distribution>| phase.map_or(0, |phase| phase.finished);
    for (name, hung) in
        [("apply", landing.runs - landing.apply.finished), ("next rollout", landing.apply.finished - finished(next))]
    {
        if hung > 0 {
            _ = writeln!(text, "The {name} hung in {}, left out above.", counted(hung, "run"));
        }
    }
    text
}

fn section(prefix: &str, apply: &Counts, next: Option<&Counts>) -> Vec<Vec<String>> {
    let phases = || [Some(apply), next].into_iter().flatten();
    let places: BTreeSet<_> = phases().flat_map(Counts::keys).collect();
    let scale = phases().flat_map(Counts::values).map(|count| count.max.div_ceil(BAR_WIDTH)).max().unwrap_or(1).max(1);
    let mut places: Vec<_> = places.into_iter().collect();
    let count_of = |counts: &Counts, place: &Text| counts.get(place).copied().unwrap_or_default();
    if places.len() > MOST_ROWS {
        places.sort_by(|a, b| count_of(apply, b).mean.total_cmp(&count_of(apply, a).mean));
    }
    let cells = |Count { min, mean, max }: Count| {
        let sure = min.div_ceil(scale) as usize;
        let bar = format!("{}{}", "#".repeat(sure), "+".repeat(max.div_ceil(scale) as usize - sure));
        let range = if min == max { min.to_string() } else { format!("{min}-{max}") };
        [format!("{range:<5} {bar}"), format!("{mean:.1}")]
    };
    let row = |place: &&Text| {
        [format!("{prefix}{place}")]
            .into_iter()
            .chain(phases().flat_map(|counts| cells(count_of(counts, place))))
            .collect()
    };
    let rest = (places.len() > MOST_ROWS).then(|| vec![format!("and {} more (see -o json)", places.len() - MOST_ROWS)]);
    places.iter().take(MOST_ROWS).map(row).chain(rest).collect()
}

fn score_rows(landing: &Landing) -> Vec<Vec<String>> {
    let heading = |plugin: &Plugin| match plugin {
        Plugin::TaintToleration => "taints",
        Plugin::NodeAffinity => "node affinity",
        Plugin::PodTopologySpread => "spread",
        Plugin::InterPodAffinity => "pod affinity",
        Plugin::NodeResourcesFit => "free",
        Plugin::NodeResourcesBalancedAllocation => "balance",
        Plugin::ImageLocality => "images",
    };
    let mut nodes: Vec<_> =
        landing.scores.iter().map(|(node, scores)| (node, scores.values().sum::<i64>(), scores)).collect();
    nodes.sort_by_key(|&(_, total, _)| std::cmp::Reverse(total));
    let headings = ["", "total"].into_iter().chain(nodes[0].2.keys().map(heading)).map(String::from).collect();
    let rows = nodes.iter().take(MOST_SCORED).map(|(node, total, scores)| {
        [node.to_string(), total.to_string()].into_iter().chain(scores.values().map(i64::to_string)).collect()
    });
    [headings].into_iter().chain(rows).collect()
}
