//! A workload's revisions and the pods that really run, sorted into the types that a placement model needs.

use std::collections::BTreeSet;
use std::sync::Arc;

use smallvec::SmallVec;

use super::forecast::{Note, Phase, Unmodelled};
use super::ownership::{Conventions, Owned};
use super::question::Question;
use crate::cluster::records::pod::ordinal_in;
use crate::cluster::{
    DeletionCost, DryRun, Group, History, Labels, Member, NodeId, Place, PodShape, PodSpec, PodState, PodTerm, Quote,
    Revision, Text,
};
use crate::scheduler::constraints::{Assumptions, FilterContext, OwnPods, PodTypeId, PodTypeSet, Resident};
use crate::scheduler::lone_pod::add_departing;
use crate::scheduler::pod_admission::{Rejection, learned};
use crate::scheduler::{AdmittedPod, PlacementModel, PodType, Rule};

// No real label has these values, so they stand for hashes that the controller has yet to compute.
pub const NEW_HASH: Text = Text::new_static("<new>");
const NEXT_HASH: Text = Text::new_static("<next>");

/// Each cost that others wrote takes a type of pod, and the search slows with each.
const MOST_COSTS: usize = 8;

/// One revision's pods.
#[derive(Clone, Debug, Default)]
pub struct RevisionPods {
    pub types: PodTypeSet,
    /// The type of the pods that it makes. `None` if it can make none.
    pub makes: Option<PodTypeId>,
    pub desired: u32,
    pub placed: u32,
    pub pending: u32,
    pub sized_for: Option<u32>,
    pub sized_for_at_most: Option<u32>,
}

#[derive(Clone, Copy, Debug)]
pub struct OwnPod {
    pub place: Place,
    /// An index into [`Revisions::all`].
    pub revision: usize,
    pub pod_type: PodTypeId,
    pub node: Option<NodeId>,
    pub state: PodState,
    pub ordinal: Option<u32>,
}

pub struct Revisions {
    /// The old ones, oldest first; then the submitted one; then the one that a restart would make.
    pub all: Vec<RevisionPods>,
    pub pods: Vec<OwnPod>,
    /// The types of the pods that the last two make.
    pub new: PodTypeId,
    pub next: PodTypeId,
    pub submitted_hash: Text,
    /// By type of pod. `None` if they change as pods come and go, or are too many, so that any pod may be the cheapest.
    pub deletion_costs: Option<Vec<i32>>,
}

impl Revisions {
    pub fn submitted(&self) -> &RevisionPods {
        &self.all[self.all.len() - 2]
    }

    pub fn old(&self) -> &[RevisionPods] {
        &self.all[..self.all.len() - 2]
    }

    pub fn is_old(&self, revision: usize) -> bool {
        revision < self.old().len()
    }

    /// Those of the old revisions that have a pod on a node.
    pub fn old_types(&self) -> PodTypeSet {
        self.old().iter().filter(|old| old.placed > 0).fold(PodTypeSet::NONE, |all, old| all | old.types)
    }

    pub fn build<'a>(
        question: Question<'a>,
        conventions: &'static Conventions,
        assumptions: Assumptions,
    ) -> Result<(Self, PlacementModel<'a>), Note> {
        let Question { cluster, nodes, workload, work, .. } = question;
        let owned = Owned::of(question, conventions);
        let own_groups = owned.groups.iter().chain(&owned.departing).map(|group| group.id).collect();
        let deletion_costs = has_a_few_fixed_costs(question, &owned.groups).then(Vec::new);
        let mut old = by_revision(question, &owned);
        let submitted = current(question, &old).map_or_else(|| Stored::imagined(NEW_HASH), |index| old.remove(index));
        old.retain(|old| !old.groups.is_empty() || old.record.is_some_and(|record| replicas_of(question, record) > 0));

        let mut builder = Builder {
            question,
            conventions,
            types: Vec::new(),
            deletion_costs,
            residents: Vec::new(),
            pods: Vec::new(),
            all: Vec::new(),
        };
        let deletes_pending = !assumptions.heed(Rule::OutdatedPod) && workload.api().has_ordinals;
        let outdated = if deletes_pending { PendingPods::Deleted } else { PendingPods::Kept };
        for old in &old {
            let template = old.record.and_then(|record| Some(&record.active.as_ref()?.template));
            let template = template.or(question.previous.map(|previous| &previous.template));
            // Its next pods will be changed as its others were.
            let changed =
                old.groups.first().filter(|it| !it.made_from.is_as_written && cluster.template_of(it).is_some());
            let pod = template.and_then(|template| {
                builder
                    .admit(&template.labels, changed.map_or(&template.spec, |it| it.made_from.spec()), &old.hash)
                    .ok()
            });
            builder.add(old, pod, None, outdated)?;
        }
        if let Some(DryRun::Refused(Quote(why))) = learned::dry_run(cluster, workload) {
            return Err(Note::Rejected(Rejection::InADryRun(why.clone())));
        }
        let admit = |phase, hash: &Text| {
            let labels = (conventions.labels)(question, &submitted.hash, phase);
            let pod =
                builder.admit(labels.as_ref().unwrap_or(&workload.template.labels), &workload.template.spec, hash);
            pod.map(|pod| (pod, labels.is_some())).map_err(Note::Rejected)
        };
        let (pod, has_own_labels) = admit(Phase::Apply, &submitted.hash)?;
        let restarted = match has_own_labels {
            true => admit(Phase::NextRollout, &NEXT_HASH)?.0,
            false => pod.revised(workload.api().revision_key, &NEXT_HASH),
        };
        let new = builder.add(&submitted, Some(pod), None, PendingPods::Kept)?;
        // Another workload's pod could share a real hash, but never an imagined one.
        let is_alike =
            !has_own_labels && (submitted.hash == NEW_HASH || !selects_by_own_labels(&workload.template.spec));
        let like = is_alike.then_some(new);
        let next = builder.add(&Stored::imagined(NEXT_HASH), Some(restarted), like, PendingPods::Kept)?;
        let departing = add_departing(&owned.departing, &mut builder.types);
        builder.residents.extend(departing.ok_or(Note::Unmodelled(Unmodelled::TooManyPodTypes))?);

        let Builder { types, deletion_costs, residents, pods, all, .. } = builder;
        let mut context = FilterContext::new(cluster, nodes, &workload.namespace, own_groups, assumptions, work);
        context.claim_templates = workload.claim_templates();
        let model = PlacementModel::new(context, OwnPods::new(types, residents, nodes.all().len()));
        Ok((Self { all, pods, new, next, submitted_hash: submitted.hash, deletion_costs }, model))
    }
}

fn has_a_few_fixed_costs(question: Question, groups: &[&Group]) -> bool {
    let mut others = BTreeSet::new();
    let mut costs = groups.iter().flat_map(|group| &group.members).map(Member::deletion_cost);
    !question.is_ranked
        && costs.all(|cost| match cost {
            DeletionCost::NoAnnotations | DeletionCost::Unset => true,
            DeletionCost::Ours(_) => false,
            DeletionCost::Others(value) => !others.insert(value) || others.len() <= MOST_COSTS,
        })
}

fn selects_by_own_labels(spec: &PodSpec) -> bool {
    let has_label_keys = |term: &PodTerm| !term.match_label_keys.is_empty() || !term.mismatch_label_keys.is_empty();
    spec.all_pod_terms().any(has_label_keys) || spec.hard_spread().any(|spread| !spread.match_label_keys.is_empty())
}

/// One revision as the cluster has it.
struct Stored<'a> {
    hash: Text,
    record: Option<&'a Revision>,
    groups: Vec<&'a Group>,
}

impl Stored<'_> {
    fn imagined(hash: Text) -> Self {
        Self { hash, record: None, groups: Vec::new() }
    }
}

fn replicas_of(question: Question, revision: &Revision) -> u32 {
    match (question.workload.api().history, &revision.active) {
        (History::ReplicaSets, Some(active)) => active.replicas,
        _ => 0,
    }
}

fn by_revision<'a>(question: Question<'a>, owned: &Owned<'a>) -> Vec<Stored<'a>> {
    let without_pods =
        |&record: &&'a Revision| Stored { record: Some(record), ..Stored::imagined(record.hash.clone()) };
    let mut revisions: Vec<_> = owned.revisions.iter().map(without_pods).collect();
    for &group in &owned.groups {
        let hash = group.shape.labels.get(question.workload.api().revision_key).cloned().unwrap_or_default();
        match revisions.iter_mut().find(|revision| revision.hash == hash) {
            Some(revision) => revision.groups.push(group),
            None => revisions.push(Stored { hash, record: None, groups: vec![group] }),
        }
    }
    revisions
}

/// The revision that has the submitted template, as after a rollback or when the template is unchanged.
fn current(Question { workload, previous, .. }: Question, revisions: &[Stored]) -> Option<usize> {
    let alike = revisions.iter().enumerate().filter_map(|(index, revision)| Some((index, revision.record?)));
    let alike = alike.filter(|(_, record)| record.digest == workload.digest);
    // In a snapshot, those that differ only in what was cut look alike. The controller has marked the one that it uses.
    let is_in_use = |record: &Revision| previous.is_some_and(|previous| previous.update_revision == record.hash);
    let in_use = alike.max_by_key(|(_, record)| (is_in_use(record), record.number));
    in_use.map(|(index, _)| index).or_else(|| {
        // A snapshot may hold pods without their revisions, and Argo Rollouts edits the template of its own.
        let previous = previous.filter(|previous| previous.digest == workload.digest)?;
        match previous.update_revision.as_str() {
            "" if workload.argo.is_some() => revisions.len().checked_sub(1),
            "" => matches!(revisions, [Stored { record: None, .. }]).then_some(0),
            hash => revisions.iter().position(|revision| revision.hash == hash),
        }
    })
}

#[derive(Clone, Copy, PartialEq)]
enum PendingPods {
    Kept,
    Deleted,
}

struct Builder<'a> {
    question: Question<'a>,
    conventions: &'static Conventions,
    types: Vec<PodType<'a>>,
    deletion_costs: Option<Vec<i32>>,
    residents: Vec<Resident>,
    pods: Vec<OwnPod>,
    all: Vec<RevisionPods>,
}

impl<'a> Builder<'a> {
    fn admit(&self, labels: &Labels, spec: &'a PodSpec, hash: &Text) -> Result<AdmittedPod<'a>, Rejection> {
        let Question { cluster, workload, .. } = self.question;
        let labels = labels.with(workload.api().revision_key, hash.clone());
        AdmittedPod::new(cluster, &workload.namespace, spec, labels, (self.conventions.tolerations)(spec))
    }

    fn add_type(&mut self, pod_type: PodType<'a>, deletion_cost: i32) -> Result<PodTypeId, Note> {
        if self.types.len() == PodTypeSet::CAPACITY {
            return Err(Note::Unmodelled(Unmodelled::TooManyPodTypes));
        }
        self.types.push(pod_type);
        self.deletion_costs.iter_mut().for_each(|costs| costs.push(deletion_cost));
        Ok(self.types.len() as PodTypeId - 1)
    }

    /// The type of a stored pod, among those from `first` on.
    fn type_of(&mut self, first: usize, shape: &Arc<PodShape>, deletion_cost: i32) -> Result<PodTypeId, Note> {
        let costs_the_same = |known: usize| self.deletion_costs.as_ref().is_none_or(|it| it[known] == deletion_cost);
        match (first..self.types.len()).find(|&known| self.types[known].shape == *shape && costs_the_same(known)) {
            Some(known) => Ok(known as PodTypeId),
            None => self.add_type(PodType { shape: shape.clone(), admitted: None, like: None }, deletion_cost),
        }
    }

    /// Returns the revision's first type, which is the one that it makes if it makes any.
    fn add(
        &mut self,
        stored: &Stored<'a>,
        makes: Option<AdmittedPod<'a>>,
        like: Option<PodTypeId>,
        pending: PendingPods,
    ) -> Result<PodTypeId, Note> {
        let Question { cluster, workload, previous, .. } = self.question;
        let first = self.types.len();
        let makes = makes.map(|pod| self.add_type(PodType { shape: pod.shape.clone(), admitted: Some(pod), like }, 0));
        let mut revision = RevisionPods { makes: makes.transpose()?, ..RevisionPods::default() };
        let has_ordinals = workload.api().has_ordinals;
        for group in &stored.groups {
            let shape = (self.conventions.shared_shape)(workload, group);
            let mut types_by_cost = SmallVec::<[(i32, PodTypeId); 1]>::new();
            self.pods.reserve(group.members.len());
            self.residents.reserve(group.members.len());
            for (place, member) in
                group.places().filter(|(_, pod)| pending == PendingPods::Kept || pod.state != PodState::Unbound)
            {
                let cost = if self.deletion_costs.is_some() { member.deletion_cost().value() } else { 0 };
                let known = types_by_cost.iter().find(|(known, _)| *known == cost).map(|&(_, pod_type)| pod_type);
                let pod_type = known.map_or_else(|| self.type_of(first, &shape, cost), Ok)?;
                types_by_cost.extend(known.is_none().then_some((cost, pod_type)));
                let name = has_ordinals.then(|| cluster.pods.name_of(group, member));
                let ordinal = name.and_then(|name| ordinal_in(&name));
                self.pods.push(OwnPod {
                    place,
                    revision: self.all.len(),
                    pod_type,
                    node: member.node(),
                    state: member.state,
                    ordinal,
                });
                self.residents.extend(member.active_node().map(|node| Resident { node, pod_type }));
                revision.placed += u32::from(member.active_node().is_some());
                revision.pending += u32::from(member.state == PodState::Unbound);
            }
        }
        revision.types = (first..self.types.len()).map(|pod_type| pod_type as PodTypeId).collect();
        revision.desired =
            stored.record.map_or(revision.placed + revision.pending, |record| replicas_of(self.question, record));
        let active = stored.record.and_then(|record| record.active.as_ref());
        revision.sized_for = active.and_then(|active| active.sized_for).or(previous.map(|previous| previous.replicas));
        revision.sized_for_at_most = active.and_then(|active| active.sized_for_at_most);
        self.all.push(revision);
        Ok(first as PodTypeId)
    }
}
