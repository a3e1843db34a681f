//! `elbowroom size`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, bail, ensure};

use super::described::{Description, amount, pair};
use super::inputs::InputOptions;
use super::origin::Origin;
use super::progress::Progress;
use super::selector::{nearest_match, selector};
use super::{output, tell};
use crate::cluster::fields::resources::{Resources, is_extended};
use crate::cluster::{Cluster, NodeId, Selector, Text, Workload};
use crate::commands::size::selection::{self, Alike, Mismatch};
use crate::commands::size::{Goal, Question, size};
use crate::files::manifests::Kustomize;
use crate::findings::counted;
use crate::findings::nearest::{closest, hint};
use crate::findings::way_out::quoted;
use crate::flags::CommandFlags;
use crate::live::connection;
use crate::settings::Settings;

const USUAL_ZONES: u16 = 3;
const MOST_POOLS_NAMED: usize = 30;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Loss {
    Node,
    Zone,
}

#[derive(clap::Args)]
pub struct SizeOptions {
    /// The nodes to size, by their labels, such as pool=blue. '' selects all. Without it, -f sizes a new cluster
    #[arg(long, value_name = "SELECTOR", value_parser = selector)]
    pool: Option<Selector>,

    /// Try machines of another size, such as cpu=8 memory=32Gi. They reserve as much as today's
    #[arg(long, value_name = "RESOURCE=AMOUNT", num_args = 1.., value_delimiter = ',', value_parser = amount)]
    node_room: Vec<(Text, i64)>,

    /// Ask the same after the worst loss of one node, or of one zone
    #[arg(long, value_name = "LOSS", value_enum)]
    survive: Option<Loss>,

    /// Take each HorizontalPodAutoscaler and ScaledObject at its maximum
    #[arg(long)]
    at_peak: bool,

    /// Also apply these files or folders of manifests, or - for standard input
    #[arg(short, long, value_name = "FILE", num_args = 1..)]
    filename: Vec<PathBuf>,

    /// The namespace of manifests that name none
    #[arg(short, long, requires = "filename")]
    namespace: Option<String>,

    /// Compare a new cluster with one of this many nodes, as `check --nodes` describes it
    #[arg(long, value_name = "COUNT", requires = "filename", conflicts_with_all = ["snapshot", "context", "kubeconfig"])]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=10_000))]
    nodes: Option<u16>,

    /// Deal a new cluster's nodes out over this many zones [default: 3, or none with --nodes]
    #[arg(long, value_name = "COUNT", requires = "filename", conflicts_with_all = ["snapshot", "context", "kubeconfig"])]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=32))]
    zones: Option<u16>,

    /// Give a new cluster's nodes this label. Repeat it for several
    #[arg(long, value_name = "KEY=VALUE", requires = "filename", value_parser = pair)]
    #[arg(conflicts_with_all = ["snapshot", "context", "kubeconfig"])]
    node_label: Vec<(Text, Text)>,

    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = Format::Text)]
    output: Format,

    #[command(flatten)]
    origin: Origin,

    #[command(flatten)]
    settings: CommandFlags,
}

pub fn run(mut options: SizeOptions, out: &mut dyn Write) -> Result<bool> {
    let is_new = options.is_for_a_new_cluster();
    let settings = options.origin.point(options.settings.settings());
    let room = options.room(is_new)?;
    let (mut cluster, input) = options.load(&settings, is_new)?;
    let pool = if is_new { Some(Selector::default()) } else { options.pool.clone() };
    let nodes = select(&cluster, pool.as_ref(), room.as_ref())?;
    let goal = match options.survive {
        None => Goal::Roll,
        Some(Loss::Node) => Goal::SurviveNode,
        Some(Loss::Zone) => Goal::SurviveZone,
    };
    let question =
        Question { nodes, is_new: is_new && options.nodes.is_none(), room, goal, is_at_peak: options.at_peak, input };
    let progress = Progress::default();
    progress.tell("Sizing the pool".into());
    let trying = |goal, nodes| {
        progress.tell(format!("Sizing the pool {}: {}", output::size::purpose(goal), counted(nodes, "node")))
    };
    let size = progress.show_during(|| size(&mut cluster, &settings, question, &trying)).map_err(anyhow::Error::msg)?;
    match options.output {
        Format::Text => {
            let pool = options.pool.as_ref().filter(|_| !is_new);
            output::size::write(&size, pool, options.at_peak, out)?
        }
        Format::Json => writeln!(out, "{:#}", serde_json::json!({"size": size}))?,
    }
    Ok(size.nodes.is_none())
}

impl SizeOptions {
    fn is_for_a_new_cluster(&self) -> bool {
        if self.filename.is_empty() || self.origin.is_named() {
            return false;
        }
        if self.pool.is_none() || self.nodes.or(self.zones).is_some() || !self.node_label.is_empty() {
            return true;
        }
        let is_absent = connection::is_unconfigured();
        if is_absent {
            tell("note", "there is no kubeconfig, so a new cluster is sized");
        }
        is_absent
    }

    /// With the workloads to apply.
    fn load(&mut self, settings: &Settings, is_new: bool) -> Result<(Cluster, Vec<Workload>)> {
        if self.filename.is_empty() {
            return Ok((self.origin.load(settings, |_| {})?, Vec::new()));
        }
        // One node in each zone is pattern enough.
        let zones = self.zones.or(self.nodes.is_none().then_some(USUAL_ZONES));
        let nodes = self.nodes.or(zones).filter(|_| is_new);
        let of_the_pool =
            self.pool.iter().flat_map(Selector::required_pairs).map(|(key, it)| (key.clone(), it.clone()));
        let node_label = self.node_label.iter().cloned().chain(of_the_pool).collect();
        let options = InputOptions {
            filename: std::mem::take(&mut self.filename),
            namespace: self.namespace.take(),
            server_dry_run: false,
            origin: std::mem::take(&mut self.origin),
            description: Description { nodes, zones, node_label, node_room: self.node_room.clone() },
            settings: self.settings.clone(),
        };
        let mut inputs = options.load(options.read(Kustomize::Render(&[]))?)?;
        ensure!(inputs.sets.len() == 1, "the input has several kustomizations; name the one that is to be applied");
        let workloads = inputs.judge(|input| input.in_turn())?;
        Ok((inputs.cluster, workloads))
    }

    /// A mistyped resource would change nothing, and nobody would notice.
    fn room(&self, is_new: bool) -> Result<Option<Resources>> {
        const BUILT_IN: [&str; 4] = ["cpu", "memory", "pods", "ephemeral-storage"];
        for (name, amount) in &self.node_room {
            let is_known = BUILT_IN.contains(&name.as_str()) || is_extended(name) || name.starts_with("hugepages-");
            let nearest = || closest(name, BUILT_IN.into_iter());
            ensure!(is_known, "--node-room: nodes have no resource {name}{}", hint(nearest()));
            ensure!(*amount >= 0, "--node-room: {name} cannot be negative");
        }
        Ok((is_new || !self.node_room.is_empty()).then(|| self.node_room.iter().cloned().collect()))
    }
}

/// Before it fails, it names the pools.
fn select(cluster: &Cluster, pool: Option<&Selector>, room: Option<&Resources>) -> Result<Vec<NodeId>> {
    let why = match pool.map(|pool| (pool, selection::select(cluster, pool, room))) {
        Some((_, Ok(nodes))) => return Ok(nodes),
        _ if cluster.nodes.count() == 0 => "the cluster has no node, so there is nothing to size".into(),
        Some((pool, Err(Mismatch::NoNode))) => {
            format!("--pool: no node matches {pool}{}", hint(nearest_match(&cluster.nodes, pool)))
        }
        Some((_, Err(Mismatch::Unlike))) => {
            "--pool: those nodes differ in size, taints or platform. Size one sort at a \
            time, or give them one size with --node-room"
                .into()
        }
        None => "say with --pool which nodes to size".into(),
    };
    let pools = selection::pools(cluster, &pool.cloned().unwrap_or_default());
    for Alike { selector, count, machine } in pools.iter().take(MOST_POOLS_NAMED) {
        tell("note", &format!("--pool {} has {} with {machine}", quoted(selector), counted(*count, "node")));
    }
    if pools.len() > MOST_POOLS_NAMED {
        tell("note", &format!("there are {} such pools in all", pools.len()));
    }
    bail!(why)
}
