//! Asks the engine about one workload, with the autoscaler's help where there is one.

use std::cell::OnceCell;

use super::Context;
use super::doubt::{self, Doubt};
use super::settings::Settings;
use crate::cluster::nodes::Nodes;
use crate::cluster::workload::{Workload, WorkloadKind};
use crate::placement::scene::Lens;
use crate::rollout::growth::Growth;
use crate::rollout::{Forecast, Note, Phase, Plan, Question, Verdict, Verdicts};

/// Holds what an [`Assessor`] builds and then borrows.
#[derive(Default)]
pub struct Scratch(OnceCell<Growth>);

pub struct Assessor<'a> {
    pub context: Context<'a>,
    pub today: Forecast<'a>,
    scratch: &'a Scratch,
    grown: OnceCell<Option<Forecast<'a>>>,
    lifted: OnceCell<Forecast<'a>>,
}

/// A stall, certain or possible, that no new node would cure.
#[derive(Clone, Debug)]
pub struct Stall {
    pub plan: Plan,
    pub phase: Phase,
    pub certain: bool,
    /// Certain, and due to the workload's own pods alone. Only such a stall is ever patched or denied.
    pub self_inflicted: bool,
    pub verdicts: Verdicts,
    pub doubt: Option<Doubt>,
}

impl<'a> Assessor<'a> {
    pub fn new(
        context: Context<'a>,
        workload: &'a Workload,
        previous: Option<&'a Workload>,
        scratch: &'a Scratch,
    ) -> Self {
        Self::on_nodes(context, &context.cluster.nodes, workload, previous, scratch)
    }

    pub fn on_nodes(
        context: Context<'a>,
        nodes: &'a Nodes,
        workload: &'a Workload,
        previous: Option<&'a Workload>,
        scratch: &'a Scratch,
    ) -> Self {
        let question = Question { cluster: context.cluster, nodes, workload, previous, budget: context.budget };
        Self {
            context,
            today: Forecast::new(question, Lens::default()),
            scratch,
            grown: OnceCell::new(),
            lifted: OnceCell::new(),
        }
    }

    pub fn workload(&self) -> &'a Workload {
        self.today.question.workload
    }

    pub fn previous(&self) -> Option<&'a Workload> {
        self.today.question.previous
    }

    /// The verdicts on another version of the workload.
    pub fn verdicts_on(&self, workload: &Workload, previous: Option<&Workload>) -> Verdicts {
        let scratch = Scratch::default();
        Assessor::on_nodes(self.context, self.today.question.nodes, workload, previous, &scratch)
            .verdicts(Plan::of(workload))
    }

    fn growth(&self) -> &'a Growth {
        self.scratch.0.get_or_init(|| {
            let Question { cluster, nodes, workload, .. } = self.today.question;
            // A new node brings a DaemonSet one more pod to place, and helps none of the others.
            let pod =
                self.today.simulation().filter(|_| workload.id.kind != WorkloadKind::DaemonSet).map(|it| it.pod());
            let most_pods = workload.replicas as usize + 1;
            let Settings { elastic, autoscaler_namespaces, .. } = self.context.settings;
            pod.map(|pod| Growth::new(cluster, nodes, *elastic, autoscaler_namespaces, pod, most_pods))
                .unwrap_or_default()
        })
    }

    pub fn can_grow(&self) -> bool {
        self.growth().is_possible()
    }

    /// The forecast that decides: on the nodes that may come, if any may.
    pub fn deciding(&self) -> &Forecast<'a> {
        let grown = self.grown.get_or_init(|| {
            let (growth, today) = (self.growth(), self.today.question);
            let question = Question { nodes: growth.nodes.as_ref().unwrap_or(today.nodes), ..today };
            let lens = if growth.untold { Lens::default().roomy() } else { Lens::default() };
            growth.is_possible().then(|| Forecast::new(question, lens))
        });
        grown.as_ref().unwrap_or(&self.today)
    }

    /// The same with every passing obstacle out of the way.
    pub fn lifted(&self) -> &Forecast<'a> {
        self.lifted.get_or_init(|| {
            let Forecast { question, lens, .. } = self.deciding();
            Forecast::new(*question, if lens.roomy { Lens::LIFTED.roomy() } else { Lens::LIFTED })
        })
    }

    /// What happens once the autoscaler has done what it can.
    pub fn verdicts(&self, plan: Plan) -> Verdicts {
        self.with_growth(plan, self.today.verdicts(plan))
    }

    pub fn with_growth(&self, plan: Plan, today: Verdicts) -> Verdicts {
        if today.trouble().is_none() || !self.can_grow() {
            return today;
        }
        let grown = self.deciding().verdicts(plan);
        if grown.trouble().is_some() && self.growth().truncated {
            return Verdicts::unknown("it needs more new nodes than are simulated");
        }
        grown
    }

    pub fn stall(&self, plan: Plan, verdicts: &Verdicts) -> Option<Stall> {
        let (phase, verdict) = verdicts.trouble()?;
        let certain = verdict == Verdict::Stalls;
        let one_would_fit =
            || self.deciding().after_preemption().is_some_and(|it| it.scene.fits_alone(it.kind(Phase::Apply)));
        let self_inflicted = certain
            && !matches!(verdicts.note, Some(Note::Rejected(_) | Note::DeadNodes(_)))
            && one_would_fit()
            && self.lifted().verdicts(plan).of(phase) == Some(Verdict::Stalls);
        let doubt = self_inflicted.then(|| doubt::about(self, plan, phase)).flatten();
        Some(Stall { plan, phase, certain, self_inflicted, verdicts: verdicts.clone(), doubt })
    }

    /// Whether the stored workload already has pods without a node, or could not place its replicas today.
    pub fn is_short_of_room(&self) -> bool {
        self.today.simulation().is_some_and(|simulation| simulation.has_pending_pods())
            || self.previous().is_some_and(|previous| self.verdicts_on(previous, None).apply == Verdict::Stalls)
    }
}

/// The verdicts to report: a stall that only new nodes would cure is a possible one.
pub fn reported(today: &Verdicts, grown: &Verdicts) -> Verdicts {
    let blend = |today: Option<Verdict>, grown: Verdict| match (today, grown) {
        (Some(Verdict::Completes), _) => Verdict::Completes,
        (Some(Verdict::Unknown), _) | (_, Verdict::Stalls) => grown,
        _ => Verdict::MayStall,
    };
    let apply = blend(Some(today.apply), grown.apply);
    let next_rollout = match grown.next_rollout {
        _ if apply == Verdict::Stalls => None,
        Some(next) => Some(blend(today.next_rollout, next)),
        None => today.next_rollout,
    };
    Verdicts { apply, next_rollout, ..grown.clone() }
}
