//! `elbowroom check`

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};

use super::fix;
use super::inputs::{InputOptions, Inputs};
use super::output::landing::LandingOptions;
use super::output::{self, Checked, drawing};
use crate::commands::landing::{Landing, LandingRequest};
use crate::commands::report::Report;
use crate::files::manifests::Kustomize;
use crate::findings::{Action, Code};
use crate::rollout::Verdict;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
    Sarif,
    Junit,
    /// The input with repairs and spread, ready to commit
    Yaml,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum FailOn {
    Never,
    /// The webhook would deny it
    Deny,
    /// It stalls as written, preempts a pod for good, or was not judged
    Stall,
    /// The same, or it may stall
    MayStall,
    /// It stalls, is not judged in full, or draws any warning
    Warning,
}

impl FailOn {
    fn fails(self, report: &Report) -> bool {
        match self {
            Self::Never => false,
            Self::Deny => report.action == Action::Deny,
            Self::Stall => report.stalls() || report.fails_others() || report.is_unjudged(),
            Self::MayStall => Self::Stall.fails(report) || report.has(Verdict::MayStall),
            Self::Warning => {
                Self::Stall.fails(report) || report.action != Action::Allow || report.finding(Code::NotJudged).is_some()
            }
        }
    }
}

#[derive(clap::Args)]
pub struct CheckOptions {
    #[command(flatten)]
    inputs: InputOptions,

    /// A folder with a kustomization, which kubectl or kustomize renders. Repeat it to judge several, each by itself
    #[arg(short, long, value_name = "DIR", group = "input", conflicts_with = "fix")]
    kustomize: Vec<PathBuf>,

    #[arg(short, long, value_name = "FORMAT", value_enum, default_value_t = Format::Text)]
    output: Format,

    /// What makes the exit status 1
    #[arg(long, value_name = "LEVEL", value_enum, default_value_t = FailOn::Stall)]
    fail_on: FailOn,

    /// Draw each rollout, up to the step that sticks
    #[arg(long)]
    explain: bool,

    #[command(flatten)]
    landing: LandingOptions,

    /// Write the gentle fixes into the files, then judge the result
    #[arg(long)]
    fix: bool,
}

pub fn run(options: CheckOptions, out: &mut dyn Write) -> Result<bool> {
    ensure!(!options.explain || options.output == Format::Text, "--explain goes with -o text only");
    let read = || options.inputs.read(Kustomize::Render(&options.kustomize));
    let manifests = read()?;
    let mut inputs = if options.fix && manifests.has_overlays() {
        // The files are edited as they are written, and then judged as they are rendered.
        fix::run(&mut options.inputs.load(options.inputs.read(Kustomize::LeaveUnrendered)?)?)?;
        options.inputs.load(read()?)?
    } else {
        options.inputs.load(manifests)?
    };
    let mut judged = Vec::new();
    for set in 0..inputs.sets.len() {
        if set > 0 {
            inputs.select(set)?;
        }
        if !inputs.workloads.is_empty() {
            judged.extend(judge(&mut inputs, &options)?);
        }
    }
    let checked = |(document, report, drawing)| Checked {
        document: &inputs.documents[document],
        fails: options.fail_on.fails(&report),
        report,
        drawing,
    };
    let mut results: Vec<_> = judged.into_iter().map(checked).collect();
    results.dedup_by(|part, whole| std::ptr::eq(part.document, whole.document) && whole.absorb(part));
    match options.output {
        Format::Text => output::text::checked(&results, &inputs.skipped, out)?,
        Format::Json => output::json(&results, &inputs.skipped, out)?,
        Format::Sarif => output::sarif::write(&results, out)?,
        Format::Junit => output::junit::write(&results, out)?,
        Format::Yaml => output::yaml(&inputs.documents, &results, out)?,
    }
    Ok(results.iter().any(|result| result.fails))
}

/// For each workload of the selected set: the index of its document, its report and its drawing.
fn judge(inputs: &mut Inputs, options: &CheckOptions) -> Result<Vec<(usize, Report, String)>> {
    let landing_by = options.landing.labels(&inputs.cluster.nodes)?;
    if options.fix && inputs.sets.len() == 1 {
        fix::run(inputs)?;
    }
    let mut extras: Vec<_> = inputs.workloads.iter().map(|_| (String::new(), None)).collect();
    let reports = inputs.judge(|input| {
        input.check(|index, assessor| {
            let drawing = if options.explain { drawing::draw(assessor) } else { String::new() };
            extras[index] = (drawing, landing_by.map(|labels| Landing::of(assessor, LandingRequest::by(labels))));
        })
    })?;
    let judged = inputs.workloads.iter().zip(reports).zip(extras);
    Ok(judged
        .map(|((input, report), (drawing, landing))| (input.document, Report { landing, ..report }, drawing))
        .collect())
}
