//! `elbowroom why`

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Result, bail};

use super::origin::Origin;
use super::output;
use crate::cluster::{Cluster, Kind, Pod, Record, Text, WorkloadKind};
use crate::commands::subject::Subject;
use crate::commands::why::{Answer, why};
use crate::findings::nearest::closest;
use crate::findings::wording::lists::some_of;
use crate::flags::SettingsFlags;
use crate::live::api::Listing;
use crate::settings::Settings;

/// Those that kubectl has.
const SHORT_NAMES: [(&str, &str); 7] = [
    ("po", "pod"),
    ("deploy", "deployment"),
    ("sts", "statefulset"),
    ("ds", "daemonset"),
    ("ro", "rollout"),
    ("cj", "cronjob"),
    ("rs", "replicaset"),
];

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(clap::Args)]
pub struct WhyOptions {
    /// A pod's name, or KIND/NAME, or KIND NAME. The kind may be any that owns pods
    #[arg(value_name = "POD | KIND/NAME", required = true, num_args = 1..=2)]
    subject: Vec<String>,

    /// Its namespace. The default is that of the context
    #[arg(short, long)]
    namespace: Option<String>,

    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = Format::Text)]
    output: Format,

    #[command(flatten)]
    origin: Origin,

    #[command(flatten)]
    settings: SettingsFlags,
}

/// A pod or a workload of the name that was asked for, as it was listed. One that has finished gets no record.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Namesake {
    namespace: Text,
    kind: Text,
    has_finished: bool,
}

pub fn run(options: WhyOptions, out: &mut dyn Write) -> Result<bool> {
    let written = options.subject.join("/");
    let (kind, name) = written.split_once('/').map_or((None, &*written), |(kind, name)| (Some(kind), name));
    let namespace = Text::from(options.namespace.map_or_else(|| options.origin.default_namespace(), Ok)?);
    let settings = options.origin.point(Settings { names_everything: true, ..options.settings.settings() });
    let mut namesakes = BTreeSet::new();
    let mut cluster = options.origin.load(&settings, |listing| {
        if let Listing::Object(object) = listing
            && object.name == name
            && matches!(object.kind, Kind::Pod | Kind::Workload(_))
        {
            let has_finished = matches!(
                object.kind.decode(&object.json),
                Ok(None | Some(Record::Pod(Pod { has_finished: true, .. })))
            );
            namesakes.insert(Namesake {
                namespace: object.namespace.clone(),
                kind: object.kind.endpoint().kind.into(),
                has_finished,
            });
        }
    })?;
    let kind = kind_meant(&cluster, &namesakes, &namespace, kind, name)?;
    let has_finished =
        namesakes.contains(&Namesake { namespace: namespace.clone(), kind: kind.clone(), has_finished: true });
    let subject = Subject { kind, namespace, name: name.into() };
    let answer = match why(&mut cluster, &settings, &subject) {
        Some(answer) => answer,
        None if has_finished => Answer { state: "It has finished.".into(), ..Answer::default() },
        None => bail!("{written} could not be read"),
    };
    match options.output {
        Format::Text => output::why::text(&subject, &answer, out)?,
        Format::Json => output::why::json(&subject, &answer, out)?,
    }
    Ok(answer.is_stuck)
}

/// The kind of the one object that has this name, and the kind that was `written`, if any was.
fn kind_meant(
    cluster: &Cluster,
    namesakes: &BTreeSet<Namesake>,
    namespace: &Text,
    written: Option<&str>,
    name: &str,
) -> Result<Text> {
    let is_meant = |kind: &Text| written.is_none_or(|written| names_the_kind(written, kind));
    let mut known = subjects_in(cluster, namespace);
    known.extend(namesakes.iter().filter(|it| it.namespace == *namespace).map(|it| (it.kind.clone(), name.into())));
    known.retain(|(kind, _)| is_meant(kind));
    let kinds: Vec<_> = known.iter().filter(|(_, known)| known == name).map(|(kind, _)| kind).collect();
    // A pod comes first, and a built-in kind before another group's of that name.
    let is_first = |kind: &&Text| *kind == "Pod" || (written.is_some() && WorkloadKind::named(kind).is_some());
    match (kinds.iter().copied().find(is_first), &kinds[..]) {
        (Some(kind), _) | (None, &[kind]) => Ok(kind.clone()),
        (None, []) => {
            let elsewhere: BTreeSet<_> =
                namesakes.iter().filter(|it| is_meant(&it.kind)).map(|it| it.namespace.to_string()).collect();
            let hint = match closest(name, known.iter().map(|(_, name)| name.as_str())) {
                _ if !elsewhere.is_empty() => format!("; try -n with {}", some_of(elsewhere.into_iter(), 3)),
                Some(nearest) => format!("; the nearest name is {nearest}"),
                None => String::new(),
            };
            let kind = written.map(|kind| format!("{kind}/")).unwrap_or_default();
            bail!("namespace {namespace} has no pod, workload or owner of pods called {kind}{name}{hint}")
        }
        (None, _) => bail!("{name} could be {}", some_of(kinds.iter().map(|kind| format!("{kind}/{name}")), 5)),
    }
}

/// The kind and the name of each pod, workload and other owner of pods.
fn subjects_in(cluster: &Cluster, namespace: &Text) -> BTreeSet<(Text, Text)> {
    let workloads = WorkloadKind::ALL.into_iter().flat_map(|kind| cluster.workloads_in(namespace, kind));
    let mut all: BTreeSet<_> = workloads.map(|it| (it.id.kind.name().into(), it.id.name.clone())).collect();
    let groups = cluster.pods.in_namespace(namespace);
    let active = groups.flat_map(|group| cluster.pods.names_in(group, |_| true).map(|pod| (pod, &group.owner)));
    for (pod, owner) in active.chain(cluster.lingering.within(namespace).map(|(pod, it)| (pod.clone(), &it.owner))) {
        all.extend([owner.known_as(&pod), ("Pod".into(), pod)]);
    }
    all
}

/// In any case, singular or plural, short or with its group.
fn names_the_kind(written: &str, kind: &str) -> bool {
    let [written, kind] = [written, kind].map(str::to_lowercase);
    let ((word, group), (kind, its_group)) =
        (written.split_once('.').unwrap_or((&written, "")), kind.split_once('.').unwrap_or((&kind, "")));
    let word = SHORT_NAMES.iter().find(|(short, _)| *short == word).map_or(word, |(_, long)| long);
    let built_in =
        WorkloadKind::ALL.into_iter().find(|it| it.name().eq_ignore_ascii_case(kind)).map(|it| it.api().group);
    let its_group = Some(its_group).filter(|it| !it.is_empty()).or(built_in);
    let is_its_group =
        group.is_empty() || its_group.is_none_or(|its| group == its || group.ends_with(&format!(".{its}")));
    is_its_group && matches!(word.strip_prefix(kind), Some("" | "s" | "es"))
}
