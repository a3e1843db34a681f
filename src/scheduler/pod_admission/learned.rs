//! What other admission plugins will do to a workload's pods, as far as a dry run or its running pods show it.

use super::{limit_ranger, vertical};
use crate::cluster::{Additions, Cluster, DryRun, Group, Requirements, Role, Workload};

pub fn dry_run<'c>(cluster: &'c Cluster, workload: &Workload) -> Option<&'c DryRun> {
    if cluster.dry_runs.is_empty() {
        return None;
    }
    cluster.dry_runs.get(&(workload.namespace.clone(), workload.id.clone()))
}

/// `None` if the built-in plugins explain everything.
pub fn additions(cluster: &Cluster, workload: &Workload) -> Option<Additions> {
    let mut additions = shown(cluster, workload).unwrap_or_default();
    vertical::add_target(cluster, &workload.namespace, &workload.id, &workload.template.spec, &mut additions);
    Some(additions).filter(|additions| !additions.is_empty())
}

fn shown(cluster: &Cluster, workload: &Workload) -> Option<Additions> {
    let (mut additions, runtime_class) = match dry_run(cluster, workload) {
        Some(DryRun::Admitted(additions)) => (Additions::clone(additions), &workload.template.spec.runtime_class_name),
        _ => {
            let group = latest_pods(cluster, workload).filter(|group| !group.made_from.is_as_written)?;
            let spec = group.made_from.spec();
            (
                Additions::between(&cluster.template_of(group)?.1.spec, spec, &group.shape.labels),
                &spec.runtime_class_name,
            )
        }
    };
    let mut blank = [(Role::App, Requirements::default())];
    limit_ranger::fill_in_defaults(cluster, &workload.namespace, &mut blank);
    let [(_, Requirements { requests, limits })] = &blank;
    additions.resizes.retain(|resize| {
        !(resize.fills_a_gap() && if resize.is_limit { limits } else { requests }.contains(&resize.resource))
    });
    if let Some(class) = cluster.runtime_classes.named(runtime_class).map(|class| &class.scheduling) {
        additions.tolerations.retain(|toleration| !class.tolerations.contains(toleration));
        additions.node_selector =
            additions.node_selector.entries().filter(|(key, _)| !class.node_selector.contains(key)).collect();
    }
    if let Some(project) = cluster.project_selector(&workload.namespace) {
        additions.node_selector = additions.node_selector.entries().filter(|(key, _)| !project.contains(key)).collect();
    }
    additions
        .priority_class
        .take_if(|name| cluster.priority_classes.named(name).is_none_or(|class| class.global_default));
    additions.runtime_class.take_if(|name| cluster.runtime_classes.named(name).is_none());
    Some(additions)
}

/// The newest pod of the latest revision that has any, since admission may have changed. Among pods of one age the
/// commonest counts.
fn latest_pods<'c>(cluster: &'c Cluster, workload: &Workload) -> Option<&'c Group> {
    let groups = || cluster.pods.of_workload(&workload.namespace, &workload.id);
    groups().find(|group| !group.made_from.is_as_written)?;
    let ranked = groups().filter_map(|group| {
        let (revision, _) = cluster.template_of(group)?;
        let first_name = cluster.pods.names_in(group, |_| true).min();
        let newest = group.members.iter().map(|pod| pod.since).max();
        Some(((revision.number, revision.created, newest, group.members.len(), first_name), group))
    });
    ranked.max_by_key(|(rank, _)| rank.clone()).map(|(_, group)| group)
}
