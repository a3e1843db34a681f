//! How wishes fare as a workload is scaled up and down again.

use super::Sampler;
use super::aims::{Evenness, skew};
use super::wishes::Wish;
use crate::assessment::assessor::Assessor;
use crate::assessment::modes::may_be_ranked;
use crate::cluster::{NodeId, Workload};

/// The least and the most in any run: of the pods on a wish's nodes, or of the skew over its key.
pub type Span = (u32, u32);

pub struct RoundTrip {
    pub fewest: u32,
    /// The most replicas that were played, which are today's if more do not fit today's nodes.
    pub top: u32,
    /// After a rollout.
    pub at_fewest: Option<Span>,
    pub at_the_top: Span,
    pub back: WayBack,
    /// The same with `--keep-spread`. `None` if the server would leave the workload alone.
    pub back_if_ranked: Option<WayBack>,
}

/// Scale-downs from the top: to the fewest replicas, and to some counts in between.
pub struct WayBack {
    pub at_fewest: Span,
    /// The runs in which the wish holds at each of those counts.
    pub held: usize,
    pub runs: usize,
}

impl RoundTrip {
    /// `None` where no landing is forecast.
    pub fn of(assessor: &Assessor, wish: &Wish, (fewest, most): (u32, u32)) -> Option<Self> {
        let workload = assessor.workload();
        let play = |replicas: u32, is_ranked: bool| {
            at(assessor, replicas, is_ranked, |sampler| there_and_back(sampler, wish, (fewest, replicas)))
        };
        let mut tops = [most, workload.replicas].into_iter().filter(|&top| top > fewest);
        let (top, (at_the_top, back)) = tops.find_map(|top| Some((top, play(top, false)?)))?;
        let ranked = may_be_ranked(assessor.context, workload).then(|| play(top, true)).flatten();
        let at_fewest = at(assessor, fewest, false, |sampler| {
            let measure = measure(sampler, wish)?;
            span(sampler.samples().filter_map(|sample| Some(measure(&sample.next_rollout?.nodes))))
        });
        Some(Self { fewest, top, at_fewest, at_the_top, back, back_if_ranked: ranked.map(|(_, back)| back) })
    }
}

fn at<T>(assessor: &Assessor, replicas: u32, is_ranked: bool, ask: impl FnOnce(&Sampler) -> Option<T>) -> Option<T> {
    let scaled = Workload { replicas, paused: false, ..assessor.workload().clone() };
    assessor.about_edited(&scaled, |scaled| scaled.with_ranks(is_ranked, |it| it.sample_landings(ask)))
}

fn there_and_back(sampler: &Sampler, wish: &Wish, (fewest, top): (u32, u32)) -> Option<(Span, WayBack)> {
    let mut counts: Vec<_> = (0..4).map(|quarter| fewest + (top - fewest) * quarter / 4).collect();
    counts.dedup();
    let (runs, measure) = (sampler.descents(&counts)?, measure(sampler, wish)?);
    let holds = |pods: &Vec<NodeId>| match wish {
        Wish::AtLeast(least, _) => measure(pods) >= *least,
        Wish::OnePer(_) | Wish::EvenOver(_) => measure(pods) <= 1,
        Wish::Prefer(_) => true,
    };
    let back = WayBack {
        at_fewest: span(runs.iter().map(|run| measure(&run.back[0])))?,
        held: runs.iter().filter(|run| run.back.iter().all(holds)).count(),
        runs: runs.len(),
    };
    Some((span(runs.iter().map(|run| measure(&run.top)))?, back))
}

fn measure<'m>(sampler: &'m Sampler, wish: &'m Wish) -> Option<impl Fn(&[NodeId]) -> u32> {
    let evenness = Evenness::over(sampler.simulation, wish.key())?;
    let topology = sampler.simulation.question.nodes.topology(wish.key())?;
    Some(move |pods: &[NodeId]| match wish.label() {
        Some(label) => {
            let domains = pods.iter().filter_map(|&node| topology.domain_of(node));
            domains.filter(|&domain| topology.domain(domain).value == label.value).count() as u32
        }
        None => skew(&evenness.counts(pods)),
    })
}

fn span(values: impl Iterator<Item = u32>) -> Option<Span> {
    values.map(|value| (value, value)).reduce(|(least, most), (value, _)| (least.min(value), most.max(value)))
}
