//! A workload's revisions and the pods that really run, sorted into the kinds that a scene needs.

use std::sync::Arc;

use super::{Note, Question};
use crate::cluster::Cluster;
use crate::cluster::labels::Text;
use crate::cluster::pod::{Owner, PodState};
use crate::cluster::pod_shape::PodShape;
use crate::cluster::pods::Group;
use crate::cluster::revisions::Revision;
use crate::cluster::topology::NodeId;
use crate::cluster::workload::{Template, Workload, WorkloadKind};
use crate::placement::admission::Blueprint;
use crate::placement::scene::{KindId, KindSet, Lens, PodKind, Resident, Rule, Scene, Setting};

/// Labels in which the pods of one StatefulSet or DaemonSet revision differ from its template.
pub const PER_POD_LABELS: [&str; 3] =
    ["statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index", "pod-template-generation"];

// No real label has these values, so they stand for hashes that the controller has yet to compute.
const NEW_HASH: Text = Text::new_static("<new>");
const NEXT_HASH: Text = Text::new_static("<next>");

/// One revision's pods.
#[derive(Clone, Debug, Default)]
pub struct Set {
    pub kinds: KindSet,
    /// The kind of the pods that it makes. `None` if it can make none.
    pub maker: Option<KindId>,
    pub desired: u32,
    pub placed: u32,
    pub pending: u32,
    pub sized_for: Option<u32>,
    pub sized_for_at_most: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct OwnPod {
    pub set: usize,
    pub kind: KindId,
    pub node: Option<NodeId>,
    pub state: PodState,
    pub ordinal: Option<u32>,
}

pub struct Lineup {
    /// The old revisions, oldest first; then the submitted one; then the one that a restart would make.
    pub sets: Vec<Set>,
    pub pods: Vec<OwnPod>,
    /// The kinds of the pods that the last two make.
    pub new: KindId,
    pub next: KindId,
}

struct Source<'a> {
    hash: Text,
    record: Option<&'a Revision>,
    groups: Vec<&'a Group>,
}

impl Lineup {
    pub fn new_set(&self) -> &Set {
        &self.sets[self.sets.len() - 2]
    }

    pub fn old_sets(&self) -> &[Set] {
        &self.sets[..self.sets.len() - 2]
    }

    pub fn is_old(&self, pod: &OwnPod) -> bool {
        pod.set < self.old_sets().len()
    }

    /// The old kinds that have a pod on a node.
    pub fn old_kinds(&self) -> KindSet {
        self.old_sets().iter().filter(|set| set.placed > 0).fold(KindSet::default(), |all, set| all | set.kinds)
    }

    pub fn build<'a>(question: Question<'a>, lens: Lens) -> Result<(Self, Scene<'a>), Note> {
        let Question { cluster, workload, .. } = question;
        let (mut sources, departing) = sources(question);
        let new = current(question, &sources).map(|index| sources.remove(index));
        sources.retain(|old| !old.groups.is_empty() || old.record.is_some_and(|it| replicas_of(question, it) > 0));
        sources.push(new.unwrap_or(Source { hash: NEW_HASH, record: None, groups: Vec::new() }));
        let own = sources.iter().flat_map(|source| &source.groups).chain(&departing).map(|group| group.id).collect();

        let mut builder = Builder {
            question,
            skips_pending: false,
            kinds: Vec::new(),
            residents: Vec::new(),
            pods: Vec::new(),
            sets: Vec::new(),
        };
        let blueprint = |template: &'a Template, hash| {
            Blueprint::new(cluster, &workload.namespace, workload.id.kind, template, hash)
        };
        let (submitted, old) = sources.split_last().expect("the submitted revision was just added");
        builder.skips_pending = !lens.heeds(Rule::OutdatedPod) && workload.stateful.is_some();
        for source in old {
            let template = source.record.and_then(|it| Some(&it.active.as_ref()?.template));
            let template = template.or(question.previous.map(|previous| &previous.template));
            builder.add_set(source, template.and_then(|template| blueprint(template, &source.hash).ok()), None)?;
        }
        builder.skips_pending = false;
        let pod = blueprint(&workload.template, &submitted.hash).map_err(|rejection| Note::Rejected(rejection.0))?;
        let restarted = pod.revised(workload.id.kind.revision_key(), &NEXT_HASH);
        let new = builder.add_set(submitted, Some(pod), None)?;
        // Another workload's pod could share a real hash, but never an imagined one.
        let spec = &workload.template.spec;
        let by_revision =
            spec.all_pod_terms().any(|it| !it.match_label_keys.is_empty() || !it.mismatch_label_keys.is_empty())
                || spec.hard_spread().any(|it| !it.match_label_keys.is_empty());
        let like = (submitted.hash == NEW_HASH || !by_revision).then_some(new);
        let next =
            builder.add_set(&Source { hash: NEXT_HASH, record: None, groups: Vec::new() }, Some(restarted), like)?;
        for group in departing {
            let kind = builder.add_kind(PodKind { shape: group.shape.clone(), blueprint: None, like: None })?;
            builder.residents.extend(group.seats().map(|node| Resident { node, kind }));
        }

        let Builder { kinds, residents, pods, sets, .. } = builder;
        let setting = Setting::new(cluster, question.nodes, &workload.namespace, own, lens, question.budget);
        Ok((Self { sets, pods, new, next }, Scene::new(setting, kinds, residents)))
    }
}

fn replicas_of(question: Question, revision: &Revision) -> u32 {
    let is_replica_set = question.workload.id.kind == WorkloadKind::Deployment;
    revision.active.as_ref().filter(|_| is_replica_set).map_or(0, |active| active.replicas)
}

/// The revisions with their pods, and the pods of a deleted workload of the same name, which are about to go.
fn sources<'a>(Question { cluster, workload, previous, .. }: Question<'a>) -> (Vec<Source<'a>>, Vec<&'a Group>) {
    let (namespace, id) = (&workload.namespace, &workload.id);
    let mut groups: Vec<_> = cluster.pods.of_workload(namespace, id).collect();
    let mut records: Vec<_> = cluster.revisions(namespace, id).iter().collect();
    let mut departing = Vec::new();
    if previous.is_none() {
        (departing, records) = (std::mem::take(&mut groups), Vec::new());
    }
    records.extend(cluster.adoptable_revisions(workload));
    records.sort_by_key(|record| (record.created, &record.name));
    if id.kind != WorkloadKind::Deployment {
        groups.extend(adoptable_pods(cluster, workload));
    } else {
        // An adopted ReplicaSet need not be named after its Deployment.
        for record in records.iter().filter(|record| record.active.is_some()) {
            let namesake = Owner::deployment_of(&record.name, Some(&record.hash));
            if namesake != *id || previous.is_none() {
                groups.extend(cluster.pods.of_workload(namespace, &namesake).filter(|it| it.owner.name == record.name));
                departing.retain(|group| group.owner.name != record.name);
            }
        }
    }
    let source = |record: &'a Revision| Source { hash: record.hash.clone(), record: Some(record), groups: Vec::new() };
    let mut sources: Vec<_> = records.into_iter().map(source).collect();
    for group in groups {
        let hash = group.shape.labels.get(id.kind.revision_key()).cloned().unwrap_or_default();
        match sources.iter_mut().find(|source| source.hash == hash) {
            Some(source) => source.groups.push(group),
            None => sources.push(Source { hash, record: None, groups: vec![group] }),
        }
    }
    (sources, departing)
}

/// Pods without a controller that a StatefulSet or a DaemonSet would take over. The first also asks for its name.
fn adoptable_pods<'a>(cluster: &'a Cluster, workload: &'a Workload) -> impl Iterator<Item = &'a Group> {
    let has_an_ordinal = |pod: &Text| {
        pod.rsplit_once('-').is_some_and(|(set, ordinal)| set == workload.id.name && ordinal.parse::<u32>().is_ok())
    };
    cluster.pods.matching(&workload.namespace, &workload.selector).filter(move |group| {
        group.owner.name.is_empty()
            && (workload.stateful.is_none()
                || group.members.iter().all(|pod| has_an_ordinal(cluster.pods.name_of(pod))))
    })
}

/// The revision that has the submitted template, as after a rollback or when the template is unchanged.
fn current(Question { workload, previous, .. }: Question, sources: &[Source]) -> Option<usize> {
    sources.iter().position(|source| source.record.is_some_and(|it| it.digest == workload.digest)).or_else(|| {
        // A snapshot may hold pods without their revisions.
        let stateful = previous.filter(|previous| previous.digest == workload.digest)?.stateful.as_ref();
        match stateful.map(|it| &it.update_revision).filter(|it| !it.is_empty()) {
            Some(hash) => sources.iter().position(|source| source.hash == *hash),
            None => matches!(sources, [Source { record: None, .. }]).then_some(0),
        }
    })
}

struct Builder<'a> {
    question: Question<'a>,
    /// Takes the Pending pods of the set at hand as deleted.
    skips_pending: bool,
    kinds: Vec<PodKind<'a>>,
    residents: Vec<Resident>,
    pods: Vec<OwnPod>,
    sets: Vec<Set>,
}

impl<'a> Builder<'a> {
    fn add_kind(&mut self, kind: PodKind<'a>) -> Result<KindId, Note> {
        if self.kinds.len() == KindSet::CAPACITY {
            return Err(Note::Unmodelled("its pods are of more than 64 kinds"));
        }
        self.kinds.push(kind);
        Ok(self.kinds.len() as KindId - 1)
    }

    /// Returns the id of the set's first kind, which is its maker if it has one.
    fn add_set(
        &mut self,
        source: &Source<'a>,
        maker: Option<Blueprint<'a>>,
        like: Option<KindId>,
    ) -> Result<KindId, Note> {
        let first = self.kinds.len();
        let maker = maker.map(|pod| self.add_kind(PodKind { shape: pod.shape.clone(), blueprint: Some(pod), like }));
        let mut set = Set { maker: maker.transpose()?, ..Set::default() };
        let is_stateful = self.question.workload.id.kind == WorkloadKind::StatefulSet;
        for group in &source.groups {
            let shape = self.common_shape(group);
            let kind = match self.kinds[first..].iter().position(|kind| kind.shape == shape) {
                Some(offset) => (first + offset) as KindId,
                None => self.add_kind(PodKind { shape, blueprint: None, like: None })?,
            };
            self.pods.reserve(group.members.len());
            for member in group.members.iter().filter(|pod| !(self.skips_pending && pod.state == PodState::Unbound)) {
                let name = is_stateful.then(|| self.question.cluster.pods.name_of(member));
                let ordinal = name.and_then(|name| name.rsplit_once('-')?.1.parse().ok());
                self.pods.push(OwnPod {
                    set: self.sets.len(),
                    kind,
                    node: member.node(),
                    state: member.state,
                    ordinal,
                });
                self.residents.extend(member.seat().map(|node| Resident { node, kind }));
                set.placed += u32::from(member.seat().is_some());
                set.pending += u32::from(member.state == PodState::Unbound);
            }
        }
        set.kinds = (first..self.kinds.len()).map(|kind| kind as KindId).collect();
        set.desired = source.record.map_or(set.placed + set.pending, |record| replicas_of(self.question, record));
        if let Some(active) = source.record.and_then(|record| record.active.as_ref()) {
            (set.sized_for, set.sized_for_at_most) = (active.sized_for, active.sized_for_at_most);
        }
        set.sized_for = set.sized_for.or(self.question.previous.map(|previous| previous.replicas));
        self.sets.push(set);
        Ok(first as KindId)
    }

    /// The group's shape without what is particular to one ordinal.
    fn common_shape(&self, group: &Group) -> Arc<PodShape> {
        let workload = self.question.workload;
        if workload.id.kind == WorkloadKind::Deployment {
            return group.shape.clone();
        }
        let templates = workload.stateful.iter().flat_map(|stateful| &stateful.claim_templates);
        let prefixes: Vec<_> = templates.map(|template| format!("{template}-{}-", workload.id.name)).collect();
        let shared = group.shape.claims.iter().filter(|claim| !prefixes.iter().any(|prefix| claim.starts_with(prefix)));
        let labels = group.shape.labels.without(&PER_POD_LABELS);
        Arc::new(PodShape { labels, claims: shared.cloned().collect(), ..PodShape::clone(&group.shape) })
    }
}
