//! `elbowroom place`

use std::io::Write;

use anyhow::{Result, bail, ensure};

use super::inputs::{InputOptions, InputWorkload, Inputs};
use super::output::text;
use crate::assessment::{Label, Wish};
use crate::cluster::{HOST_KEY, Text, ZONE_KEY};
use crate::commands::place::{Placement, place};
use crate::files::editing::{self, Change};
use crate::files::manifests::Kustomize;

#[derive(clap::Args)]
#[command(group = clap::ArgGroup::new("wish").required(true).multiple(true))]
pub struct PlaceOptions {
    /// Never two replicas of a revision in one DOMAIN: node, zone or a node label's key
    #[arg(long, value_name = "DOMAIN", group = "wish", value_parser = |text: &str| domain(text).map(Wish::OnePer))]
    one_per: Vec<Wish>,

    /// Counts that differ by at most one, after every rollout too
    #[arg(long, value_name = "DOMAIN", group = "wish", value_parser = |text: &str| domain(text).map(Wish::EvenOver))]
    even_over: Vec<Wish>,

    /// On these nodes, as far as the other wishes and their room allow. Repeat it for a second choice
    #[arg(long, value_name = "KEY=VALUE", group = "wish", value_parser = |text: &str| label(text).map(Wish::Prefer))]
    prefer: Vec<Wish>,

    /// N replicas or more on these nodes
    #[arg(long, value_name = "N:KEY=VALUE", group = "wish", value_parser = at_least)]
    at_least: Vec<Wish>,

    /// The workload to place, if the input has several
    #[arg(long, value_name = "[KIND/]NAME")]
    workload: Option<String>,

    /// Write the file instead of printing it
    #[arg(long)]
    in_place: bool,

    #[command(flatten)]
    inputs: InputOptions,
}

fn domain(text: &str) -> Result<Text, &'static str> {
    match text {
        "" => Err("expected node, zone or a node label's key"),
        _ if text.contains('=') => Err("expected a label's key alone, without a value"),
        "node" => Ok(HOST_KEY.into()),
        "zone" => Ok(ZONE_KEY.into()),
        key => Ok(key.into()),
    }
}

fn label(text: &str) -> Result<Label, &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE, such as capacity=spot")?;
    Ok(Label { key: domain(key)?, value: value.into() })
}

fn at_least(text: &str) -> Result<Wish, &'static str> {
    let expected = "expected N:KEY=VALUE with N above 0, such as 1:capacity=on-demand";
    let (least, nodes) = text.split_once(':').ok_or(expected)?;
    Ok(Wish::AtLeast(least.parse().ok().filter(|&least| least > 0).ok_or(expected)?, label(nodes)?))
}

fn chosen<'i>(inputs: &'i Inputs, wanted: Option<&str>) -> Result<&'i InputWorkload> {
    let own = || inputs.workloads.iter().filter(|input| input.stand_in.is_none());
    ensure!(own().next().is_some(), "the input has no workload whose placement rules can be written");
    let full_name = |input: &InputWorkload| format!("{}/{}", input.kind.api().name.to_lowercase(), input.object.name);
    let is_wanted = |input: &&InputWorkload| {
        let is_the_only_sort = !input.kind.api().runs_once || own().count() == 1;
        wanted.map_or(is_the_only_sort, |name| input.object.name == name || full_name(input).eq_ignore_ascii_case(name))
    };
    let all = || own().map(full_name).collect::<Vec<_>>().join(", ");
    match own().filter(is_wanted).collect::<Vec<_>>()[..] {
        [only] => Ok(only),
        [] => bail!("the input has no workload {}; it has {}", wanted.unwrap_or_default(), all()),
        _ => bail!("pick one workload with --workload: {}", all()),
    }
}

pub fn run(options: PlaceOptions, out: &mut dyn Write) -> Result<bool> {
    let wishes = [options.one_per, options.even_over, options.at_least, options.prefer].concat();
    let mut inputs = options.inputs.load(options.inputs.read(Kustomize::LeaveUnrendered)?)?;
    let input = chosen(&inputs, options.workload.as_deref())?;
    let (index, name) = (input.document, input.object.to_string());
    ensure!(!input.kind.api().runs_once, "{name} has no replicas to place");
    if options.in_place
        && let Some(why) = inputs.kustomizations.why_not_to_edit(&inputs.document(input).value)
    {
        bail!("cannot edit {name} in place: {why}");
    }
    let position = inputs.workloads.partition_point(|input| input.document < index);
    let (placement, split) = inputs.judge(|input| place(input, position, &wishes))?;
    let document = &inputs.documents[index];
    if let Placement::Found { manifest, .. } = &placement {
        let files = editing::edit_files(&inputs.documents, &[Change { document, wanted: manifest.clone() }])?;
        if options.in_place {
            editing::write_in_place(&files)?
        } else {
            editing::print(&files, out)?
        }
        out.flush()?;
    }
    text::placed(&name, &placement, &mut std::io::stderr())?;
    split.iter().try_for_each(|split| text::split(split, &mut std::io::stderr()))?;
    Ok(matches!(placement, Placement::Impossible(_)))
}
