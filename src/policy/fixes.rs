//! Ways out of a stall. Each is offered only if both verdicts are `completes` with it.

use super::assessor::{Assessor, Scratch, Stall};
use super::edit::{self, Edit, Site};
use super::explain::pod_names;
use super::finding::{Fix, counted};
use super::scale;
use super::strategy_search::{self, Latitude, least_that_works};
use crate::cluster::labels::Text;
use crate::cluster::meta::HOST_KEY;
use crate::cluster::pod_spec::{Inclusion, SpreadConstraint, Unsatisfiable};
use crate::cluster::quantity::display;
use crate::cluster::strategy::{Strategy, StrategyType};
use crate::cluster::topology::ids;
use crate::cluster::workload::{Workload, WorkloadKind};
use crate::placement::rules::Refusal;
use crate::placement::scene::Rule;
use crate::placement::taints;
use crate::rollout::{Forecast, Phase, Plan, Verdicts};

pub fn for_stall(assessor: &Assessor, stall: &Stall, causes: &[Rule]) -> Vec<Fix> {
    let mut fixes = Vec::new();
    if causes.contains(&Rule::OutdatedPod) {
        fixes.extend(delete_outdated_pods(assessor, stall.plan));
    }
    if !stall.self_inflicted {
        fixes.extend(uncordon(assessor, stall.plan));
        fixes.extend(raise_quota(assessor, stall.plan).filter(|_| causes.contains(&Rule::Quota)));
        fixes.extend(narrow_selector(assessor));
    }
    if causes.contains(&Rule::Spread) {
        fixes.extend(mend_spread(assessor));
    }
    let by_strategy = change_strategy(assessor, stall.plan, causes);
    let needs_more = by_strategy.is_none();
    fixes.extend(by_strategy);
    if causes.contains(&Rule::AntiAffinity) {
        fixes.extend(per_revision(assessor, stall.plan));
        let advice = "make the anti-affinity preferred instead of required";
        let soften = || {
            checked(assessor, &[Edit::SoftenAntiAffinity], advice.into(), Some("replicas may then share a node".into()))
        };
        fixes.extend(needs_more.then(soften).flatten());
    }
    if causes.contains(&Rule::Spread) || causes.is_empty() {
        fixes.extend(soften_spread(assessor));
    }
    fixes.extend(fewer_replicas(assessor, stall.plan));
    fixes.extend(more_nodes(assessor, stall.plan, causes));
    if fixes.is_empty() {
        fixes.extend(tolerate(assessor));
    }
    fixes
}

/// The fix, if the edited workload passes the engine.
pub fn checked(assessor: &Assessor, edits: &[Edit], advice: String, effect: Option<String>) -> Option<Fix> {
    if edits.is_empty() {
        return None;
    }
    let (edited, patch) = edit::apply(assessor.workload(), edits);
    assessor.verdicts_on(&edited, assessor.previous()).all_complete().then_some(Fix {
        advice,
        effect,
        patch: Some(patch),
        ..Fix::default()
    })
}

/// For an edit that the engine has already passed.
fn passed(workload: &Workload, edit: Edit, advice: String, effect: Option<String>) -> Fix {
    Fix { advice, effect, patch: Some(edit::apply(workload, &[edit]).1), ..Fix::default() }
}

/// How many replicas keep serving during a rollout.
pub fn serving(kind: WorkloadKind, replicas: u32, strategy: Strategy) -> String {
    match replicas - strategy.unavailable(replicas) {
        _ if kind == WorkloadKind::DaemonSet => "each node is briefly without its pod".into(),
        0 => "downtime: no replica serves during a rollout".into(),
        1 => format!("1 of {replicas} keeps serving"),
        serving => format!("{serving} of {replicas} keep serving"),
    }
}

/// "maxSurge: 0 and maxUnavailable: 1", for the fields that differ.
pub fn differences(from: Strategy, to: Strategy) -> String {
    let surge = (from.max_surge != to.max_surge).then(|| format!("maxSurge: {}", to.max_surge));
    let unavailable =
        (from.max_unavailable != to.max_unavailable).then(|| format!("maxUnavailable: {}", to.max_unavailable));
    unavailable.into_iter().chain(surge).collect::<Vec<_>>().join(" and ")
}

fn change_strategy(assessor: &Assessor, plan: Plan, causes: &[Rule]) -> Option<Fix> {
    let (workload, kind) = (assessor.workload(), assessor.workload().id.kind);
    let recreate = || {
        let strategy = Strategy { kind: StrategyType::Recreate, ..plan.strategy };
        let applies = kind == WorkloadKind::Deployment && plan.strategy.is_rolling();
        (applies && assessor.verdicts(Plan { strategy, ..plan }).all_complete()).then_some(strategy)
    };
    let latitude = Latitude { gentle: false, least_surge: Some(0), as_percentage: false };
    let rolling = || strategy_search::smallest(assessor, plan, latitude, Verdicts::all_complete);
    // Recreate waits for the volume to be released, so the new pod does not sit in a mount error.
    let strategy = if causes == [Rule::Volume] { recreate().or_else(rolling) } else { rolling().or_else(recreate) }?;
    let advice = match strategy.is_rolling() {
        true => format!("set spec.{}.rollingUpdate.{}", kind.strategy_field(), differences(plan.strategy, strategy)),
        false => "set spec.strategy to {type: Recreate}".into(),
    };
    let means_downtime = kind == WorkloadKind::Deployment && strategy.unavailable(plan.replicas) == plan.replicas;
    Some(Fix {
        means_downtime,
        ..passed(workload, Edit::Strategy(strategy), advice, Some(serving(kind, plan.replicas, strategy)))
    })
}

fn delete_outdated_pods(assessor: &Assessor, plan: Plan) -> Option<Fix> {
    let forecast = assessor.deciding();
    let names = pod_names(assessor.workload(), &forecast.simulation()?.outdated_pending_ordinals());
    let verdicts = Forecast::new(forecast.question, forecast.lens.ignoring(Rule::OutdatedPod)).verdicts(plan);
    verdicts.all_complete().then(|| Fix { advice: format!("delete pod {names}"), ..Fix::default() })
}

fn per_revision(assessor: &Assessor, plan: Plan) -> Option<Fix> {
    let workload = assessor.workload();
    let (key, terms) = (workload.id.kind.revision_key(), workload.template.spec.required_anti_affinity());
    let is_revisioned = |keys: &[Text]| keys.iter().any(|held| held == key);
    let on_itself = terms.iter().enumerate().filter(|(_, term)| {
        term.selects(&workload.template.labels)
            && !is_revisioned(&term.match_label_keys)
            && !is_revisioned(&term.mismatch_label_keys)
    });
    let edits: Vec<_> = on_itself.map(|(index, _)| Edit::PerRevision(Site::AntiAffinity(index))).collect();
    let advice = format!("add matchLabelKeys: [{key}] to {} term", if edits.len() == 1 { "the" } else { "each" });
    let serving = match plan.strategy.unavailable(plan.replicas) {
        0 if plan.replicas > 1 => format!("all {} keep serving; ", plan.replicas),
        0 => "no downtime; ".into(),
        _ => String::new(),
    };
    checked(assessor, &edits, advice, Some(format!("{serving}old and new pods may share a node")))
}

fn narrow_selector(assessor: &Assessor) -> Option<Fix> {
    let workload = assessor.workload();
    let terms = workload.template.spec.required_anti_affinity().iter().enumerate();
    let broad = terms.filter(|(_, it)| {
        it.selects(&workload.template.labels) && it.label_selector.as_ref() != Some(&workload.selector)
    });
    let edits: Vec<_> = broad.map(|(index, _)| Edit::OwnSelector(Site::AntiAffinity(index))).collect();
    checked(assessor, &edits, format!("narrow the anti-affinity's labelSelector to {}", workload.selector), None)
}

fn hard_spread_edits(
    workload: &Workload,
    applies: impl Fn(&SpreadConstraint) -> bool,
    edit: fn(usize) -> Edit,
) -> Vec<Edit> {
    let constraints = workload.template.spec.topology_spread_constraints.iter().enumerate();
    let hard = constraints.filter(|(_, it)| it.when_unsatisfiable == Unsatisfiable::DoNotSchedule && applies(it));
    hard.map(|(index, _)| edit(index)).collect()
}

fn mend_spread(assessor: &Assessor) -> impl Iterator<Item = Fix> {
    let workload = assessor.workload();
    let key = workload.id.kind.revision_key();
    let counts_tainted =
        hard_spread_edits(workload, |it| it.node_taints_policy != Some(Inclusion::Honor), Edit::HonorTaints);
    let has_minimum = hard_spread_edits(workload, |it| it.min_domains.is_some(), Edit::DropMinDomains);
    let counts_old =
        |it: &SpreadConstraint| it.label_selector.is_some() && !it.match_label_keys.iter().any(|held| held == key);
    let counts_old = hard_spread_edits(workload, counts_old, |index| Edit::PerRevision(Site::Spread(index)));
    [
        (
            counts_tainted,
            "set nodeTaintsPolicy: Honor in the spread constraint".to_owned(),
            "tainted nodes no longer count as empty",
        ),
        (
            has_minimum,
            "remove minDomains from the spread constraint".to_owned(),
            "it spreads over the domains that exist",
        ),
        (
            counts_old,
            format!("add matchLabelKeys: [{key}] to the spread constraint"),
            "each revision is spread by itself",
        ),
    ]
    .into_iter()
    .filter_map(|(edits, advice, effect)| checked(assessor, &edits, advice, Some(effect.into())))
}

fn soften_spread(assessor: &Assessor) -> Option<Fix> {
    let constraints = &assessor.workload().template.spec.topology_spread_constraints;
    let has_no_soft_twin =
        |hard: &SpreadConstraint| constraints.iter().filter(|it| it.topology_key == hard.topology_key).count() == 1;
    let edits = hard_spread_edits(assessor.workload(), has_no_soft_twin, Edit::SoftenSpread);
    checked(
        assessor,
        &edits,
        "set whenUnsatisfiable: ScheduleAnyway".into(),
        Some("the spread may then be uneven".into()),
    )
}

fn fewer_replicas(assessor: &Assessor, plan: Plan) -> Option<Fix> {
    let workload = assessor.workload();
    let most_dropped = plan.replicas.checked_sub(1).filter(|_| workload.id.kind != WorkloadKind::DaemonSet)?;
    // An autoscaler would undo anything below its minimum.
    let held_at = scale::autoscalers_of(assessor.context.cluster, workload).map(|(_, hpa)| hpa.range().0).max();
    let most_dropped = most_dropped.min(plan.replicas.saturating_sub(held_at.unwrap_or(0)));
    let replicas = least_that_works(1, most_dropped, |dropped| {
        let replicas = plan.replicas - dropped;
        assessor.verdicts(Plan { replicas, ..plan }).all_complete().then_some(replicas)
    })?;
    Some(passed(workload, Edit::Replicas(replicas), format!("run {}", counted(replicas, "replica")), None))
}

fn more_nodes(assessor: &Assessor, plan: Plan, causes: &[Rule]) -> Option<Fix> {
    let (workload, simulation) = (assessor.workload(), assessor.today.simulation()?);
    // A new node must be able to match the pod, and must not be a new zone in disguise.
    let is_by_node = |key: &Text| key == HOST_KEY;
    let terms = &simulation.pod().shape.repels;
    let is_pinned =
        simulation.rules().standing.refusals.iter().any(|(why, _)| matches!(why, Refusal::OutOfVolumeReach(_)));
    let mut asked = workload.template.spec.required_nodes().into_iter().flat_map(|it| &it.node_selector_terms);
    let names_nodes = simulation.pod().node_selector.iter().any(|(key, _)| is_by_node(key))
        || asked
            .any(|term| !term.match_fields.is_empty() || term.match_expressions.iter().any(|it| is_by_node(&it.key)));
    let helps = matches!(causes, [Rule::AntiAffinity | Rule::HostPort | Rule::Resources])
        && workload.id.kind != WorkloadKind::DaemonSet
        && terms.iter().all(|term| is_by_node(&term.topology_key))
        && !(is_pinned || names_nodes || assessor.can_grow())
        && simulation.scene.fits_alone(simulation.kind(Phase::Apply));
    let works =
        |spare_nodes| assessor.today.verdicts(Plan { spare_nodes, ..plan }).all_complete().then_some(spare_nodes);
    let count = helps.then(|| least_that_works(1, plan.replicas.saturating_add(1), works))??;
    let advice = match causes {
        [Rule::Resources] => format!("add room for {}", counted(count, "more pod")),
        _ => format!("add {}", counted(count, "node")),
    };
    Some(Fix { advice, ..Fix::default() })
}

fn uncordon(assessor: &Assessor, plan: Plan) -> Option<Fix> {
    let question = assessor.today.question;
    let refusals = &assessor.today.simulation()?.rules().standing.refusals;
    let (_, cordoned) = refusals.iter().find(|(why, _)| *why == Refusal::Cordoned)?;
    question.budget.spend(20 * question.nodes.all().len()).ok()?;
    let mut nodes = question.nodes.clone();
    ids(cordoned).for_each(|id| taints::set_cordon(&mut nodes, id, false));
    let mut names: Vec<_> = ids(cordoned).map(|id| question.nodes.name(id).as_str()).collect();
    names.sort_unstable();
    let advice = if names.len() > 3 {
        format!("uncordon the {} nodes", names.len())
    } else {
        format!("uncordon {}", names.join(", "))
    };
    let scratch = Scratch::default();
    let verdicts =
        Assessor::on_nodes(assessor.context, &nodes, question.workload, question.previous, &scratch).verdicts(plan);
    verdicts.all_complete().then_some(Fix { advice, ..Fix::default() })
}

/// Room for one pod more than the replicas, each at its largest revision's cost, is room for any rollout.
fn raise_quota(assessor: &Assessor, plan: Plan) -> Option<Fix> {
    let forecast = assessor.deciding();
    let scene = &forecast.simulation()?.scene;
    let at_once = i64::from(plan.replicas) + i64::from(plan.strategy.unavailable(plan.replicas) == 0);
    let short = scene.quota.iter().filter_map(|limit| {
        let cost = (0..scene.kinds.len()).map(|kind| limit.cost(kind as u8)).max()?;
        let (name, resource, missing) =
            (&limit.quota, &limit.resource, cost.checked_mul(at_once)?.checked_sub(limit.room)?);
        (missing > 0).then(|| {
            format!("{resource} in ResourceQuota {name} to {}", display(resource, limit.hard.saturating_add(missing)))
        })
    });
    let short: Vec<_> = short.collect();
    let helps = !short.is_empty()
        && assessor.workload().id.kind != WorkloadKind::DaemonSet
        && Forecast::new(forecast.question, forecast.lens.ignoring(Rule::Quota)).verdicts(plan).all_complete();
    helps.then(|| Fix { advice: format!("raise {}", short.join(" and ")), ..Fix::default() })
}

/// A last resort, since a taint is somebody's decision.
fn tolerate(assessor: &Assessor) -> Option<Fix> {
    let simulation = assessor.today.simulation()?;
    let lasting = taints::untolerated(simulation.question.nodes, simulation.pod()).map(|(taint, _)| taint);
    let mut lasting = lasting.filter(|taint| !taints::is_passing(assessor.context.cluster, taint)).take(3);
    lasting.find_map(|taint| {
        checked(assessor, &[Edit::Tolerate(taint.key.clone())], format!("tolerate the taint {}", taint.key), None)
    })
}
