//! Asks the engine about one workload, with the autoscaler's help where there is one.

use std::cell::OnceCell;
use std::sync::Arc;

use super::autoscalers::is_autoscaled;
use super::context::Context;
use super::landing::{Sampler, with_sampler};
use super::modes::is_ranked;
use super::simulator::Simulator;
use crate::autoscaler::{Growth, Launched, Need, Uncertainty};
use crate::cluster::{Additions, Nodes, PodState, Strategy, Workload};
use crate::kinds::controller::Controller;
use crate::kinds::controller_of;
use crate::prove::StrategyLimits;
use crate::rollout::{Forecast, Note, Plan, Question, Simulation, Unmodelled, Verdict, storage};
use crate::scheduler::constraints::Assumptions;
use crate::scheduler::pod_admission::learned;
use crate::scheduler::{Rule, WorkLimit};
use crate::settings::Settings;

/// What an [`Assessor`] works out once and then borrows, and so cannot own.
#[derive(Default)]
pub struct AssessorCache {
    growth: OnceCell<Growth>,
    growth_at_best: OnceCell<Growth>,
    /// The workload and the stored one, with the templates that their controller really uses.
    real: [OnceCell<Option<Workload>>; 2],
    /// The workload with what admission adds to its pods.
    admitted: OnceCell<Option<(Workload, Additions)>>,
}

pub struct Assessor<'a> {
    pub context: Context<'a>,
    /// As it was submitted.
    written: Question<'a>,
    /// On the nodes that exist, with the pods that will really be made.
    pub today: Simulator<'a>,
    cache: &'a AssessorCache,
    grown: OnceCell<Option<Simulator<'a>>>,
    best_case: OnceCell<Simulator<'a>>,
}

impl<'a> Assessor<'a> {
    pub fn new(
        context: Context<'a>,
        workload: &'a Workload,
        previous: Option<&'a Workload>,
        cache: &'a AssessorCache,
    ) -> Self {
        Self::on(context, &context.cluster.nodes, workload, previous, cache)
    }

    /// On a copy of the nodes, where other workloads' pods may have moved.
    pub fn on(
        context: Context<'a>,
        nodes: &'a Nodes,
        workload: &'a Workload,
        previous: Option<&'a Workload>,
        cache: &'a AssessorCache,
    ) -> Self {
        let Context { cluster, work, .. } = context;
        let question = Question { cluster, nodes, workload, previous, is_ranked: is_ranked(context, workload), work };
        Self::asking(context, question, Assumptions::default(), cache)
    }

    /// As if the rule were out of the way.
    pub fn ignoring(
        rule: Rule,
        context: Context<'a>,
        workload: &'a Workload,
        previous: Option<&'a Workload>,
        cache: &'a AssessorCache,
    ) -> Self {
        let Context { cluster, work, .. } = context;
        let is_ranked = is_ranked(context, workload);
        let question = Question { cluster, nodes: &cluster.nodes, workload, previous, is_ranked, work };
        Self::asking(context, question, Assumptions::default().ignoring(rule), cache)
    }

    fn asking(
        context: Context<'a>,
        question: Question<'a>,
        assumptions: Assumptions,
        cache: &'a AssessorCache,
    ) -> Self {
        let real = |index: usize, workload: &'a Workload| {
            let real =
                cache.real[index].get_or_init(|| controller_of(workload).with_real_template(context.cluster, workload));
            real.as_ref().unwrap_or(workload)
        };
        let workload = real(0, question.workload);
        let admitted = cache.admitted.get_or_init(|| {
            let additions = learned::additions(context.cluster, workload)?;
            let mut admitted = workload.clone();
            additions.apply_to(&mut Arc::make_mut(&mut admitted.template).spec);
            Some((admitted, additions))
        });
        let workload = admitted.as_ref().map_or(workload, |(admitted, _)| admitted);
        let previous = question.previous.map(|previous| real(1, previous));
        let today = Simulator::new(Question { workload, previous, ..question }, assumptions);
        Self { context, written: question, today, cache, grown: OnceCell::new(), best_case: OnceCell::new() }
    }

    pub fn workload(&self) -> &'a Workload {
        self.written.workload
    }

    pub fn previous(&self) -> Option<&'a Workload> {
        self.written.previous
    }

    /// What admission is taken to add to its pods.
    pub fn additions(&self) -> Option<&'a Additions> {
        self.cache.admitted.get()?.as_ref().map(|(_, additions)| additions)
    }

    /// Asks about pods that are just as their template says. `None` if they are taken to be so anyway.
    pub fn without_additions<T>(&self, ask: impl FnOnce(&Assessor) -> T) -> Option<T> {
        self.additions()?;
        Some(ask(&Assessor::asking(
            self.context,
            self.written,
            self.today.assumptions,
            &AssessorCache { admitted: None.into(), ..AssessorCache::default() },
        )))
    }

    pub fn controller(&self) -> &'static dyn Controller {
        controller_of(self.workload())
    }

    /// As it was submitted.
    pub fn plan(&self) -> Plan {
        Plan::of(self.workload())
    }

    /// What happens once the autoscaler has done what it can.
    pub fn forecast(&self, plan: Plan) -> Forecast {
        self.with_growth(plan, self.today.forecast(plan))
    }

    /// For another version of the workload.
    pub fn forecast_for(&self, workload: &Workload, previous: Option<&Workload>) -> Forecast {
        self.about_another(workload, previous, |other| other.forecast(Plan::of(workload)))
    }

    /// Asks about another version of the workload, within the same work limit.
    pub fn about_another<T>(
        &self,
        workload: &Workload,
        previous: Option<&Workload>,
        ask: impl FnOnce(&Assessor) -> T,
    ) -> T {
        let question = Question { workload, previous, ..self.written };
        ask(&Assessor::asking(self.context, question, self.today.assumptions, &AssessorCache::default()))
    }

    /// Asks about the cluster once every node is Ready, uncordoned and rid of its passing taints.
    pub fn with_nodes_restored<T>(&self, ask: impl FnOnce(&Assessor) -> T) -> T {
        ask(&Assessor::asking(self.context, self.written, self.today.assumptions.restored(), &AssessorCache::default()))
    }

    /// Asks about pods whose deletion costs the server sets, or does not.
    pub fn with_ranks<T>(&self, is_ranked: bool, ask: impl FnOnce(&Assessor) -> T) -> T {
        let question = Question { is_ranked, ..self.written };
        ask(&Assessor::asking(self.context, question, self.today.assumptions, &AssessorCache::default()))
    }

    /// Asks about pods whose PriorityClass has `preemptionPolicy: Never`.
    pub fn never_preempting<T>(&self, ask: impl FnOnce(&Assessor) -> T) -> T {
        let assumptions = self.today.assumptions.never_preempting();
        ask(&Assessor::asking(self.context, self.written, assumptions, &AssessorCache::default()))
    }

    pub fn with_growth(&self, plan: Plan, today: Forecast) -> Forecast {
        if today.trouble().is_none() || !self.can_grow() {
            return today;
        }
        let grown = self.deciding().forecast(plan);
        if grown.trouble().is_some() && self.growth().truncated {
            return Forecast::unknown(Unmodelled::TooManyNewNodes);
        }
        grown
    }

    /// The nodes that can be counted on.
    pub fn growth(&self) -> &'a Growth {
        self.cache.growth.get_or_init(|| self.growth_lifting(None))
    }

    /// With all that spares the workload a repair.
    pub fn growth_at_best(&self) -> &'a Growth {
        let counted = self.growth();
        if counted.obstacles.is_empty() {
            return counted;
        }
        self.cache.growth_at_best.get_or_init(|| self.growth_lifting(Some(Uncertainty::SPARING_A_REPAIR)))
    }

    pub fn growth_lifting(&self, lifted: Option<Uncertainty>) -> Growth {
        let Question { cluster, nodes, workload, work, .. } = self.today.question;
        let Settings { elastic, autoscaler_namespaces, .. } = self.context.settings;
        // A workload with a pod on each node gets one more to place with a new node, which helps none of the others.
        let (Some(simulation), true) = (self.today.simulation(), workload.api().has_replicas) else {
            return Growth::default();
        };
        let prefixes: Vec<_> = workload.claim_templates().iter().map(|it| workload.claim_prefix(it)).collect();
        let need = Need {
            cluster,
            nodes,
            namespace: &workload.namespace,
            pod: simulation.pod(),
            most_pods: (self.controller().peak(workload, self.plan()) as usize).max(workload.replicas as usize + 1),
            claim_prefixes: &prefixes,
            depends_on_capacity: storage::depends_on_capacity(cluster, workload),
            lost_zones: &[],
            launched: &Launched::new(),
            lifted,
            work,
        };
        Growth::new(need, *elastic, autoscaler_namespaces)
    }

    /// Asks today's question with the new nodes.
    pub fn simulator_with<'g>(&self, growth: &'g Growth, assumptions: Assumptions) -> Simulator<'g>
    where
        'a: 'g,
    {
        let today = self.today.question;
        Simulator::new(Question { nodes: growth.nodes.as_ref().unwrap_or(today.nodes), ..today }, assumptions)
    }

    pub fn can_grow(&self) -> bool {
        self.growth().is_possible()
    }

    /// On the nodes that may come, if any may.
    pub fn deciding(&self) -> &Simulator<'a> {
        let grown = self.grown.get_or_init(|| {
            let growth = self.growth();
            growth.is_coming().then(|| self.simulator_with(growth, self.today.assumptions))
        });
        grown.as_ref().unwrap_or(&self.today)
    }

    /// The same with every passing obstacle out of the way.
    pub fn best_case(&self) -> &Simulator<'a> {
        self.best_case.get_or_init(|| self.simulator_with(self.growth_at_best(), Assumptions::BEST_CASE))
    }

    /// Lends a sampler on today's nodes. `None` where the scheduler's picks cannot be forecast.
    pub fn sample_landings<T>(&self, ask: impl FnOnce(&Sampler) -> Option<T>) -> Option<T> {
        let forecast = self.today.forecast(self.plan());
        let is_modelled = !matches!(forecast.note, Some(Note::Unmodelled(why)) if why != Unmodelled::OutOfSteps);
        if !is_modelled || forecast.apply == Verdict::Stalls || self.has_other_scores() {
            return None;
        }
        with_sampler(self.today.simulation()?, self.plan(), ask)
    }

    /// Whether its scheduler has the default filters, but picks among the nodes in a way that is not published.
    pub fn has_other_scores(&self) -> bool {
        self.today.question.workload.template.spec.is_packed() || self.context.cluster.packs_all_pods()
    }

    /// Asks about another version of the workload, with a work limit of its own.
    pub fn about_edited<T>(&self, workload: &Workload, ask: impl FnOnce(&Assessor) -> T) -> T {
        let context = Context { work: &WorkLimit::new(WorkLimit::FULL), ..self.context };
        ask(&Assessor::new(context, workload, self.previous(), &AssessorCache::default()))
    }

    /// The smallest change that makes its rollouts complete while some replica serves. `None` if they do already.
    pub fn strategy_to_complete(&self) -> Option<Strategy> {
        let plan = self.plan();
        if self.forecast(plan).all_complete() {
            return None;
        }
        self.strategy_to_suggest(plan).filter(|strategy| strategy.unavailable(plan.replicas) < plan.replicas)
    }

    /// The smallest change to the plan's rolling update with which both verdicts are `completes`, whatever it costs.
    pub fn strategy_to_suggest(&self, plan: Plan) -> Option<Strategy> {
        let as_percentage = is_autoscaled(self.context.cluster, self.workload());
        let limits = StrategyLimits { gentle: false, least_surge: Some(0), as_percentage };
        self.smallest_strategy(plan, limits, Forecast::all_complete)
    }

    /// How many of its pods are ready now.
    pub fn serving(&self) -> u32 {
        let (cluster, workload) = (self.context.cluster, self.today.question.workload);
        let pods = cluster.pods.matching(&workload.namespace, &workload.selector).flat_map(|group| &group.members);
        let hosts = pods.filter(|pod| pod.state == PodState::Ready).filter_map(|pod| pod.active_node());
        hosts.filter(|&node| !cluster.nodes.is_dead(node)).count() as u32
    }

    /// Whether its spread constraints are those that the webhook injected into one of its revisions.
    pub fn has_injected_spread(&self) -> bool {
        let workload = self.workload();
        let revisions = self.context.cluster.revisions(&workload.namespace, &workload.id);
        revisions.iter().any(|revision| revision.injected.is_some() && revision.digest.spread == workload.digest.spread)
    }

    /// The smallest change to the plan's rolling update with a forecast that is good enough.
    pub fn smallest_strategy(
        &self,
        plan: Plan,
        limits: StrategyLimits,
        is_enough: fn(&Forecast) -> bool,
    ) -> Option<Strategy> {
        let works = |strategy| strategy != plan.strategy && is_enough(&self.forecast(Plan { strategy, ..plan }));
        plan.strategy.is_rolling().then(|| self.controller().smallest_strategy(plan, limits, &works))?
    }

    /// Whether the stored workload already has pods without a node, or could not place its replicas today.
    pub fn is_short_of_room(&self) -> bool {
        self.today.simulation().is_some_and(Simulation::has_pending_pods)
            || self.previous().is_some_and(|previous| self.forecast_for(previous, None).apply == Verdict::Stalls)
    }
}
