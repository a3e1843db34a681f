//! Fixes for a stall. Each is offered only if both verdicts are `completes` with it.

use super::edit::{self, Edit, Site};
use super::finding::{Fix, counted};
use super::wording::stall::{pod_names, storage};
use super::wording::{down_nodes, strategy};
use super::{harm, requests};
use crate::assessment::autoscalers::is_autoscaled;
use crate::assessment::{Assessor, Diagnosis, DownNodes, Stall};
use crate::cluster::fields::quantity::display;
use crate::cluster::{HOST_KEY, Inclusion, NodeTerm, OS_KEY, PodTerm, SpreadConstraint, Text, Unsatisfiable, Workload};
use crate::prove::strategy_search::least_that_works;
use crate::rollout::storage::supplies;
use crate::rollout::{Note, Phase, Plan};
use crate::scheduler::filters::taint_toleration;
use crate::scheduler::{Refusal, Rule, WorkLimit};

/// Least harmful first, behind the advice to restore the nodes that are down.
pub fn for_stall(assessor: &Assessor, diagnosis: &Diagnosis) -> Vec<Fix> {
    let plan = diagnosis.stall.plan;
    let once_restored = || assessor.with_nodes_restored(|restored| still_needed(restored, plan));
    // Checked first, so that this advice is not lost when the other fixes reach the work limit.
    let restored =
        DownNodes::of(assessor).map(|down| (down, assessor.context.work.limited(WorkLimit::FIXES / 2, once_restored)));
    let mut fixes = as_the_nodes_are(assessor, diagnosis);
    fixes.iter_mut().for_each(|fix| fix.answers_a_passing_obstacle = diagnosis.awaits_the_autoscaler);
    let Some((down, lasting)) = restored else { return fixes };

    let is_among = |fixes: &[Fix], fix: &Fix| fixes.iter().any(|other| other.advice == fix.advice);
    for fix in &mut fixes {
        fix.answers_a_passing_obstacle |= !is_among(lasting.as_deref().unwrap_or_default(), fix);
    }
    fixes.sort_by_key(Fix::rank);
    let restore = down_nodes::restore(assessor.context, &down);
    let first = match lasting {
        None => Some(Fix::elsewhere(restore)),
        Some(lasting) => lasting.into_iter().next().filter(|next| !is_among(&fixes, next)).map(|next| Fix {
            advice: format!("{restore}, then {}", next.advice),
            patch: None,
            ..next
        }),
    };
    first.into_iter().chain(fixes).collect()
}

/// The fixes for whatever stall is left. `None` if both verdicts are `completes`.
fn still_needed(assessor: &Assessor, plan: Plan) -> Option<Vec<Fix>> {
    let forecast = assessor.forecast(plan);
    if forecast.all_complete() {
        return None;
    }
    let stall = Stall::in_forecast(assessor, plan, &forecast);
    Some(stall.map(|stall| as_the_nodes_are(assessor, &Diagnosis::of(assessor, stall))).unwrap_or_default())
}

fn as_the_nodes_are(assessor: &Assessor, Diagnosis { stall, causes, .. }: &Diagnosis) -> Vec<Fix> {
    let causes = &causes.main[..];
    let mut fixes = Vec::new();
    if causes.contains(&Rule::OutdatedPod) {
        fixes.extend(delete_outdated_pods(assessor, stall.plan));
    }
    if let Some(Note::ClaimQuota(shortage)) = &stall.forecast.note {
        let helps = completes_without(assessor, stall.plan, Rule::Quota);
        fixes.extend(helps.then(|| Fix::elsewhere(storage::raise_quota(shortage))));
    }
    if let Some(Note::OtherOs(os, _)) = stall.forecast.note {
        let advice = format!("add {OS_KEY}: {} to its nodeSelector", os.name());
        let price = format!("it then has no pod on {} nodes", os.other().name());
        fixes.extend(checked(assessor, &[Edit::SelectOs(os)], &advice, Some(&price)));
    }
    if causes.contains(&Rule::Storage) {
        fixes.extend(provide_volumes(assessor, stall.plan));
    }
    if !stall.self_inflicted {
        fixes.extend(drop_repelled_label(assessor));
        if causes.contains(&Rule::Quota) {
            fixes.extend(raise_quota(assessor, stall.plan));
        }
        fixes.extend(narrow_selector(assessor));
    }
    if causes.contains(&Rule::Spread) {
        fixes.extend(adjust_spread(assessor));
    }
    fixes.extend(change_strategy(assessor, stall.plan, causes));
    let needs_more = !fixes.iter().any(Fix::may_be_written);
    if causes.contains(&Rule::AntiAffinity) {
        fixes.extend(per_revision(assessor, stall.plan));
    }
    if needs_more {
        fixes.extend(unpin(assessor));
        if causes.contains(&Rule::AntiAffinity) {
            let advice = "make the anti-affinity preferred instead of required";
            let price = "replicas may then share a node";
            fixes.extend(checked(assessor, &[Edit::SoftenAntiAffinity], advice, Some(price)));
        }
        if causes.contains(&Rule::Resources) || causes.contains(&Rule::Quota) {
            fixes.extend(lower_requests(assessor));
        }
    }
    if causes.contains(&Rule::Spread) || causes.is_empty() {
        fixes.extend(soften_spread(assessor));
    }
    let rolls_with = |replicas| assessor.forecast(Plan { replicas, ..stall.plan }).all_complete();
    fixes.extend(fewer_replicas(assessor, stall.plan, &rolls_with));
    fixes.extend(more_nodes(assessor, stall.plan, causes));
    if fixes.is_empty() {
        fixes.extend(tolerate(assessor));
    }
    fixes.sort_by_key(Fix::rank);
    fixes
}

/// The fix, if the edited workload passes the engine.
pub fn checked(assessor: &Assessor, edits: &[Edit], advice: &str, effect: Option<&str>) -> Option<Fix> {
    let passes = !edits.is_empty() && rolls_with(assessor, edits);
    passes.then(|| passed(assessor, edits, advice.into(), effect.map(String::from)))
}

fn rolls_with(assessor: &Assessor, edits: &[Edit]) -> bool {
    assessor.forecast_for(&edit::apply(assessor.workload(), edits).0, assessor.previous()).all_complete()
}

/// For edits that the engine has already passed.
pub fn passed(assessor: &Assessor, edits: &[Edit], advice: String, effect: Option<String>) -> Fix {
    let harm = edits.iter().map(|edit| harm::of_edit(assessor, edit)).max().unwrap_or_default();
    Fix { advice, effect, harm, patch: Some(edit::apply(assessor.workload(), edits).1), ..Fix::default() }
}

fn change_strategy(assessor: &Assessor, plan: Plan, causes: &[Rule]) -> Option<Fix> {
    let workload = assessor.workload();
    let recreate = || {
        let strategy = assessor.controller().recreating(plan.strategy)?;
        (plan.strategy.is_rolling() && assessor.forecast(Plan { strategy, ..plan }).all_complete()).then_some(strategy)
    };
    let rolling = || assessor.strategy_to_suggest(plan);
    // Recreate waits for the volume to be released, so the new pod does not sit in a mount error.
    let changed = if causes == [Rule::Volume] { recreate().or_else(rolling) } else { rolling().or_else(recreate) }?;
    let field = workload.api().strategy_field;
    let advice = if changed.is_rolling() {
        format!("set spec.{field}.rollingUpdate.{}", strategy::differences(plan.strategy, changed))
    } else {
        format!("set spec.{field} to {{type: Recreate}}")
    };
    let mut effect = strategy::serving(workload, changed);
    if let Some(fewest) = harm::downtime_once_scaled_down(assessor, changed) {
        effect += &format!("; downtime once it is scaled down to {fewest}");
    }
    Some(passed(assessor, &[Edit::Strategy(changed)], advice, Some(effect)))
}

/// Not for a pod that mounts a folder of its node, which it would leave behind.
fn unpin(assessor: &Assessor) -> Option<Fix> {
    let spec = &assessor.workload().template.spec;
    let mut terms = spec.node_terms().iter();
    let is_pinned = spec.node_selector.contains(HOST_KEY) || terms.any(NodeTerm::names_its_nodes);
    if !is_pinned || spec.volumes.has_host_path || !assessor.workload().api().has_replicas {
        return None;
    }
    let advice = "unpin it: take the host names out of its nodeSelector and nodeAffinity";
    let price = "it may then run on another node, away from whatever it needs on that host";
    checked(assessor, &[Edit::Unpin], advice, Some(price))
}

fn lower_requests(assessor: &Assessor) -> Option<Fix> {
    let (edits, advice) = requests::largest_that(assessor, &|edits| rolls_with(assessor, edits))?;
    Some(passed(assessor, &edits, advice, Some(requests::PRICE.into())))
}

/// Whether all goes well once the rule is out of the way.
fn completes_without(assessor: &Assessor, plan: Plan, rule: Rule) -> bool {
    let deciding = assessor.deciding();
    deciding.assuming(deciding.assumptions.ignoring(rule)).forecast(plan).all_complete()
}

fn delete_outdated_pods(assessor: &Assessor, plan: Plan) -> Option<Fix> {
    let names = pod_names(assessor.workload(), &assessor.deciding().simulation()?.outdated_pending_ordinals());
    completes_without(assessor, plan, Rule::OutdatedPod).then(|| Fix::elsewhere(format!("delete pod {names}")))
}

fn provide_volumes(assessor: &Assessor, plan: Plan) -> Option<Fix> {
    let supplies = supplies(assessor.today.simulation()?);
    let (wanted, supply) = supplies.iter().min_by_key(|(_, supply)| (supply.is_provisioned(), supply.pools.len()))?;
    let classes = assessor.context.cluster.storage_classes.within("");
    let unbounded =
        classes.filter(|(_, it)| it.provisioner.is_some() && it.waits_for_a_pod && it.allowed_nodes.is_none());
    let is_ample = supply.follows_pods_to(assessor.today.question.nodes.all());
    let names: Vec<_> = unbounded.take(3).map(|(name, _)| name.as_str()).collect();
    let classes = assessor.context.settings.named_or(names.join(" or "), "a class that makes volumes");
    let advice = storage::way_out(wanted, supply, (!names.is_empty()).then_some(&classes))?;
    (!is_ample && completes_without(assessor, plan, Rule::Storage)).then(|| Fix::elsewhere(advice))
}

/// A chart often gives a Job the labels of its main workload, whose pods then keep it away.
fn drop_repelled_label(assessor: &Assessor) -> Option<Fix> {
    let workload = assessor.workload();
    if !workload.api().runs_once {
        return None;
    }
    let refusals = &assessor.today.simulation()?.constraints(Phase::Apply).exclusions.refusals;
    refusals.iter().find(|(why, _)| *why == Refusal::Repelled)?;
    let price = "no Service, NetworkPolicy or anti-affinity then selects them by it";
    workload.template.labels.iter().filter(|(key, _)| !key.ends_with("job-name")).take(16).find_map(|(key, _)| {
        checked(assessor, &[Edit::DropLabel(key.clone())], &format!("take the label {key} off its pods"), Some(price))
    })
}

/// The edit for each of the workload's required anti-affinity terms that match its own pods, where it applies.
fn own_term_edits(workload: &Workload, applies: impl Fn(&PodTerm) -> bool, edit: fn(Site) -> Edit) -> Vec<Edit> {
    let terms = workload.template.spec.required_anti_affinity().iter().enumerate();
    let own = terms.filter(|(_, term)| term.selects(&workload.template.labels) && applies(term));
    own.map(|(index, _)| edit(Site::AntiAffinity(index))).collect()
}

fn per_revision(assessor: &Assessor, plan: Plan) -> Option<Fix> {
    let key = assessor.workload().api().revision_key;
    let ignores_revisions =
        |term: &PodTerm| term.match_label_keys.iter().chain(&term.mismatch_label_keys).all(|held| held != key);
    let edits = own_term_edits(assessor.workload(), ignores_revisions, Edit::PerRevision);
    let advice = format!("add matchLabelKeys: [{key}] to {} term", if edits.len() == 1 { "the" } else { "each" });
    let serving = match plan.unavailable() {
        0 if plan.replicas > 1 => format!("all {} keep serving; ", plan.replicas),
        0 => "no downtime; ".into(),
        _ => String::new(),
    };
    checked(assessor, &edits, &advice, Some(&format!("{serving}old and new pods may share a node")))
}

fn narrow_selector(assessor: &Assessor) -> Option<Fix> {
    let workload = assessor.workload();
    let edits =
        own_term_edits(workload, |term| term.label_selector.as_ref() != Some(&workload.selector), Edit::OwnSelector);
    let advice = format!("narrow the anti-affinity's labelSelector to {}", workload.selector);
    checked(assessor, &edits, &advice, Some("it then no longer keeps away from other workloads' pods"))
}

fn hard_spread_edits(
    workload: &Workload,
    applies: impl Fn(&SpreadConstraint) -> bool,
    edit: fn(usize) -> Edit,
) -> Vec<Edit> {
    let constraints = workload.template.spec.topology_spread_constraints.iter().enumerate();
    let hard =
        constraints.filter(|(_, spread)| spread.when_unsatisfiable == Unsatisfiable::DoNotSchedule && applies(spread));
    hard.map(|(index, _)| edit(index)).collect()
}

fn adjust_spread(assessor: &Assessor) -> impl Iterator<Item = Fix> {
    let workload = assessor.workload();
    let key = workload.api().revision_key;
    let counts_tainted = |spread: &SpreadConstraint| spread.node_taints_policy != Some(Inclusion::Honor);
    let counts_old = |spread: &SpreadConstraint| {
        spread.label_selector.is_some() && spread.match_label_keys.iter().all(|held| held != key)
    };
    [
        (
            hard_spread_edits(workload, counts_tainted, Edit::HonorTaints),
            "set nodeTaintsPolicy: Honor in the spread constraint".to_owned(),
            "tainted nodes no longer count as empty",
        ),
        (
            hard_spread_edits(workload, |spread| spread.min_domains.is_some(), Edit::DropMinDomains),
            "remove minDomains from the spread constraint".to_owned(),
            "it spreads over the domains that exist",
        ),
        (
            hard_spread_edits(workload, counts_old, |index| Edit::PerRevision(Site::Spread(index))),
            format!("add matchLabelKeys: [{key}] to the spread constraint"),
            "each revision is spread by itself",
        ),
    ]
    .into_iter()
    .filter_map(|(edits, advice, effect)| checked(assessor, &edits, &advice, Some(effect)))
}

fn soften_spread(assessor: &Assessor) -> Option<Fix> {
    let constraints = &assessor.workload().template.spec.topology_spread_constraints;
    let has_no_soft_twin = |hard: &SpreadConstraint| {
        constraints.iter().filter(|other| other.topology_key == hard.topology_key).count() == 1
    };
    let edits = hard_spread_edits(assessor.workload(), has_no_soft_twin, Edit::SoftenSpread);
    checked(assessor, &edits, "set whenUnsatisfiable: ScheduleAnyway", Some("the spread may then be uneven"))
}

/// Never fewer than serve now, and never for an autoscaler's target, where the load decides.
pub fn fewer_replicas(assessor: &Assessor, plan: Plan, will_do: &dyn Fn(u32) -> bool) -> Option<Fix> {
    let workload = assessor.workload();
    if !workload.api().has_scale() || is_autoscaled(assessor.context.cluster, workload) {
        return None;
    }
    let replicas = least_that_works(1, plan.replicas.saturating_sub(assessor.serving().max(1)), |dropped| {
        let replicas = plan.replicas - dropped;
        will_do(replicas).then_some(replicas)
    })?;
    let quorum = workload.api().has_ordinals.then(|| strategy::quorum(plan.replicas, replicas));
    Some(passed(assessor, &[Edit::Replicas(replicas)], format!("run {}", counted(replicas, "replica")), quorum))
}

fn more_nodes(assessor: &Assessor, plan: Plan, causes: &[Rule]) -> Option<Fix> {
    let simulation = assessor.today.simulation()?;
    let pod = simulation.pod();
    // A new node must be able to match the pod, and helps only if the anti-affinity is by host, not by zone.
    let is_by_node = |key: &Text| key == HOST_KEY;
    let refusals = &simulation.constraints(Phase::Apply).exclusions.refusals;
    let is_pinned = refusals.iter().any(|(why, _)| matches!(why, Refusal::OutOfVolumeReach(_)));
    let names_a_node = |term: &NodeTerm| {
        !term.match_fields.is_empty() || term.match_expressions.iter().any(|requirement| is_by_node(&requirement.key))
    };
    let names_nodes =
        pod.node_selector.iter().any(|(key, _)| is_by_node(key)) || pod.spec.node_terms().iter().any(names_a_node);
    let helps = matches!(causes, [Rule::AntiAffinity | Rule::HostPort | Rule::Resources])
        && assessor.workload().api().has_replicas
        && pod.shape.repels.iter().all(|term| is_by_node(&term.topology_key))
        && !(is_pinned || names_nodes || assessor.can_grow())
        && simulation.one_pod_fits();
    let works =
        |spare_nodes| assessor.today.forecast(Plan { spare_nodes, ..plan }).all_complete().then_some(spare_nodes);
    if !helps {
        return None;
    }
    let count = least_that_works(1, assessor.controller().peak(assessor.workload(), plan).saturating_add(1), works)?;
    Some(Fix::elsewhere(match causes {
        [Rule::Resources] => format!("add room for {}", counted(count, "more pod")),
        _ => format!("add {}", counted(count, "node")),
    }))
}

/// Any rollout fits a quota that allows its peak number of pods, each at the cost of its largest revision.
fn raise_quota(assessor: &Assessor, plan: Plan) -> Option<Fix> {
    let at_once = i64::from(assessor.controller().peak(assessor.workload(), plan));
    let short = assessor.deciding().simulation()?.model.quota.iter().filter_map(|limit| {
        let missing =
            limit.largest_cost().checked_mul(at_once)?.checked_sub(limit.room).filter(|&missing| missing > 0)?;
        let raised = display(&limit.resource, limit.hard.saturating_add(missing));
        Some(format!("{} in ResourceQuota {} to {raised}", limit.resource, limit.quota))
    });
    let short: Vec<_> = short.collect();
    let helps =
        !short.is_empty() && assessor.workload().api().has_replicas && completes_without(assessor, plan, Rule::Quota);
    helps.then(|| Fix::elsewhere(format!("raise {}", short.join(" and "))))
}

/// A last resort, since a taint is somebody's decision.
fn tolerate(assessor: &Assessor) -> Option<Fix> {
    let simulation = assessor.today.simulation()?;
    let untolerated =
        taint_toleration::untolerated(simulation.question.nodes, simulation.pod()).map(|(taint, _)| taint);
    let mut lasting =
        untolerated.filter(|taint| !taint_toleration::is_passing(assessor.context.cluster, taint)).take(3);
    lasting.find_map(|taint| {
        let price = "its pods may then run on nodes that are reserved for others";
        checked(
            assessor,
            &[Edit::Tolerate(taint.key.clone())],
            &format!("tolerate the taint {}", taint.key),
            Some(price),
        )
    })
}
