//! The flags that `serve`, `check` and `audit` share.

use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};

use crate::admission::waivers::code_named;
use crate::cluster::Text;
use crate::settings::{Choice, Elastic, Mode, Settings, SpreadMode, Waiver};

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Switch {
    On,
    Off,
}

#[derive(Clone, Debug, clap::Args)]
pub struct SettingsFlags {
    /// What to do about a certain deadlock. The label or annotation elbowroom.dev/mode overrides it
    #[arg(long, env = "ELBOWROOM_MODE", default_value = "auto", value_parser = one_of::<Mode>())]
    mode: Mode,

    /// Topology spread for Deployments without any. The label or annotation elbowroom.dev/spread overrides it
    #[arg(long, env = "ELBOWROOM_SPREAD", default_value = "soft", value_parser = one_of::<SpreadMode>())]
    spread: SpreadMode,

    /// The node labels to spread over
    #[arg(long, env = "ELBOWROOM_SPREAD_KEYS", value_name = "KEY,...", value_delimiter = ',', value_parser = trimmed)]
    #[arg(default_values_t = Settings::default().spread_keys)]
    spread_keys: Vec<Text>,

    /// Whether the server sets pods' deletion costs, so that a scale-down keeps a Deployment's spread
    #[arg(long, env = "ELBOWROOM_KEEP_SPREAD", default_value = "off")]
    keep_spread: Switch,

    /// Whether the nodes can grow in number
    #[arg(long, env = "ELBOWROOM_ELASTIC", default_value = "auto", value_parser = one_of::<Elastic>())]
    elastic: Elastic,

    /// The namespaces in which a ConfigMap named cluster-autoscaler-status is trusted
    #[arg(long, env = "ELBOWROOM_AUTOSCALER_NAMESPACES", value_name = "NAME,...", value_delimiter = ',')]
    #[arg(value_parser = trimmed, default_values_t = Settings::default().autoscaler_namespaces)]
    autoscaler_namespaces: Vec<Text>,
}

impl SettingsFlags {
    pub fn settings(&self) -> Settings {
        let Self { mode, spread, spread_keys, keep_spread, elastic, autoscaler_namespaces } = self.clone();
        let keeps_spread = keep_spread == Switch::On;
        Settings { mode, spread, spread_keys, keeps_spread, elastic, autoscaler_namespaces, ..Settings::default() }
    }
}

/// The same for the commands, which also take waivers.
#[derive(Clone, Debug, clap::Args)]
pub struct CommandFlags {
    /// Accept a finding, for all workloads or for one. Repeat it for several. The annotation elbowroom.dev/waive does the same
    #[arg(long, value_name = "CODE[=[NAMESPACE/]NAME]", value_parser = waiver)]
    waive: Vec<Waiver>,
    #[command(flatten)]
    shared: SettingsFlags,
}

impl CommandFlags {
    pub fn settings(&self) -> Settings {
        Settings { waivers: self.waive.clone(), names_everything: true, ..self.shared.settings() }
    }
}

fn waiver(text: &str) -> Result<Waiver, String> {
    let (code, workload) = text.split_once('=').map_or((text, None), |(code, workload)| (code, Some(workload.into())));
    Ok(Waiver { code: code_named(code)?.name(), workload })
}

fn one_of<T: Choice + Send + Sync>() -> impl TypedValueParser<Value = T> {
    let values = T::ALL.iter().map(|&(_, name, meaning)| PossibleValue::new(name).help(meaning));
    PossibleValuesParser::new(values).try_map(|name| T::named(&name).ok_or("no such value"))
}

fn trimmed(text: &str) -> Result<Text, std::convert::Infallible> {
    Ok(text.trim().into())
}
