//! `elbowroom why`

use std::collections::BTreeSet;
use std::io::Write;

use anyhow::{Result, bail};

use super::origin::Origin;
use super::output;
use crate::cluster::{Cluster, Kind, Text, WorkloadKind};
use crate::commands::why::{Answer, Subject, why};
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

pub fn run(options: WhyOptions, out: &mut dyn Write) -> Result<bool> {
    let written = options.subject.join("/");
    let (kind, name) = written.split_once('/').map_or((None, &*written), |(kind, name)| (Some(kind), name));
    let namespace = Text::from(options.namespace.map_or_else(|| options.origin.default_namespace(), Ok)?);
    let settings = Settings { names_everything: true, ..options.settings.settings() };
    // The cluster keeps no record of a pod or a Job that has finished.
    let mut namesakes = BTreeSet::new();
    let mut cluster = options.origin.load(&settings, |listing| {
        if let Listing::Object(object) = listing
            && object.name == name
            && matches!(object.kind, Kind::Pod | Kind::Workload(_))
        {
            let has_finished = matches!(object.kind.decode(&object.json), Ok(None));
            namesakes.insert((object.namespace.clone(), Text::from(object.kind.endpoint().kind), has_finished));
        }
    })?;
    let mut known = subjects_in(&cluster, &namespace);
    let listed = namesakes.iter().filter(|(within, ..)| *within == namespace);
    known.extend(listed.map(|(_, kind, _)| (kind.clone(), name.into())));
    let is_meant = |known: &&Text| kind.is_none_or(|written| names_the_kind(written, known));
    let kinds: Vec<_> =
        known.iter().filter(|(_, known)| known == name).map(|(kind, _)| kind).filter(is_meant).collect();
    // A pod comes first, and a built-in kind before its namesakes.
    let is_first = |known: &&Text| *known == "Pod" || (kind.is_some() && WorkloadKind::named(known).is_some());
    let kind = match (kinds.iter().copied().find(is_first), &kinds[..]) {
        (Some(kind), _) | (None, &[kind]) => kind.clone(),
        (None, []) => {
            let elsewhere: BTreeSet<_> =
                namesakes.iter().filter(|(_, kind, _)| is_meant(&kind)).map(|(it, ..)| it.to_string()).collect();
            let nearest =
                closest(name, known.iter().filter(|(kind, _)| is_meant(&kind)).map(|(_, name)| name.as_str()));
            let hint = match nearest {
                _ if !elsewhere.is_empty() => format!("; try -n with {}", some_of(elsewhere.into_iter(), 3)),
                Some(nearest) => format!("; the nearest name is {nearest}"),
                None => String::new(),
            };
            bail!("namespace {namespace} has no pod, workload or owner of pods called {written}{hint}")
        }
        (None, _) => bail!("{name} could be {}", some_of(kinds.iter().map(|kind| format!("{kind}/{name}")), 5)),
    };
    let subject = Subject { kind, namespace, name: name.into() };
    let answer = match why(&mut cluster, &settings, &subject) {
        Some(answer) => answer,
        None if namesakes.contains(&(subject.namespace.clone(), subject.kind.clone(), true))
            || subject.kind == "Pod" && cluster.lingering.get(&subject.namespace, name).is_some() =>
        {
            Answer { state: "It has finished.".into(), ..Answer::default() }
        }
        None => bail!("{written} could not be read"),
    };
    match options.output {
        Format::Text => output::why::text(&subject, &answer, out)?,
        Format::Json => output::why::json(&subject, &answer, out)?,
    }
    Ok(answer.is_stuck)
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
