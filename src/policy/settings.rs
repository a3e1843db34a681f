//! The modes, and where each one comes from.

use clap::ValueEnum;

use super::Context;
use super::finding::{Code, Finding};
use crate::cluster::Cluster;
use crate::cluster::labels::Text;
use crate::cluster::meta::{HOST_KEY, MODE_KEY, SPREAD_KEY, ZONE_KEY};
use crate::rollout::growth::Elastic;

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum Mode {
    /// Repair what the author left at its default, and deny the rest
    #[default]
    Auto,
    /// Repair whenever possible, even over a written value or with downtime
    Patch,
    /// Deny, and never repair
    Deny,
    /// Only warn
    Warn,
    /// Do nothing at all
    Off,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum SpreadMode {
    /// Add ScheduleAnyway constraints
    #[default]
    Soft,
    /// Make the widest key DoNotSchedule, where that cannot stall
    Hard,
    /// Add none
    Off,
}

#[derive(Clone, Debug, clap::Args)]
pub struct Settings {
    /// What to do about a certain deadlock. The label or annotation elbowroom.dev/mode overrides it
    #[arg(long, env = "ELBOWROOM_MODE", value_enum, default_value_t)]
    pub mode: Mode,

    /// Topology spread for Deployments without any. The label or annotation elbowroom.dev/spread overrides it
    #[arg(long, env = "ELBOWROOM_SPREAD", value_enum, default_value_t)]
    pub spread: SpreadMode,

    /// The node labels to spread over
    #[arg(long, env = "ELBOWROOM_SPREAD_KEYS", value_name = "KEY,...", value_delimiter = ',')]
    #[arg(default_values = [HOST_KEY, ZONE_KEY], value_parser = |key: &str| Ok::<_, String>(Text::from(key.trim())))]
    pub spread_keys: Vec<Text>,

    /// Whether the nodes can grow in number
    #[arg(long, env = "ELBOWROOM_ELASTIC", value_enum, default_value_t)]
    pub elastic: Elastic,

    /// The namespaces in which a ConfigMap named cluster-autoscaler-status is trusted
    #[arg(long, env = "ELBOWROOM_AUTOSCALER_NAMESPACES", value_name = "NAME,...", value_delimiter = ',')]
    #[arg(default_value = "kube-system", value_parser = |name: &str| Ok::<_, String>(Text::from(name.trim())))]
    pub autoscaler_namespaces: Vec<Text>,
}

impl Default for Settings {
    fn default() -> Self {
        let spread_keys = vec![HOST_KEY.into(), ZONE_KEY.into()];
        Self {
            mode: Mode::default(),
            spread: SpreadMode::default(),
            spread_keys,
            elastic: Elastic::default(),
            autoscaler_namespaces: vec!["kube-system".into()],
        }
    }
}

/// No annotation undoes this.
pub fn is_opted_out(cluster: &Cluster, namespace: &str) -> bool {
    cluster.namespaces.named(namespace).and_then(|it| it.labels.get(MODE_KEY)).is_some_and(|mode| mode == "off")
}

pub fn mode(context: Context, namespace: &str, annotation: Option<&Text>, complaints: &mut Vec<Finding>) -> Mode {
    if is_opted_out(context.cluster, namespace) {
        return Mode::Off;
    }
    choose(context, namespace, MODE_KEY, annotation, complaints).unwrap_or(context.settings.mode)
}

pub fn spread(
    context: Context,
    namespace: &str,
    annotation: Option<&Text>,
    complaints: &mut Vec<Finding>,
) -> SpreadMode {
    choose(context, namespace, SPREAD_KEY, annotation, complaints).unwrap_or(context.settings.spread)
}

/// The workload's annotation, else the namespace's label. A misspelt value is passed over.
fn choose<T: ValueEnum>(
    context: Context,
    namespace: &str,
    key: &str,
    annotation: Option<&Text>,
    complaints: &mut Vec<Finding>,
) -> Option<T> {
    let label = context.cluster.namespaces.named(namespace).and_then(|it| it.labels.get(key));
    [("annotation", annotation), ("namespace label", label)].into_iter().find_map(|(source, value)| {
        let chosen = T::from_str(value?, false).ok();
        if chosen.is_none() {
            let known = T::value_variants().iter().filter_map(|it| Some(it.to_possible_value()?.get_name().to_owned()));
            let (value, known): (String, Vec<_>) = (value?.chars().take(40).collect(), known.collect());
            let message = format!("Ignored the {source} {key}={value:?}. Use one of: {}.", known.join(", "));
            complaints.push(Finding::new(Code::InvalidSetting, message));
        }
        chosen
    })
}
