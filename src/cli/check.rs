//! `elbowroom check`

use std::io::Write;

use anyhow::{Result, ensure};

use super::fix;
use super::inputs::InputOptions;
use super::output::landing::LandingOptions;
use super::output::{self, Checked, drawing};
use crate::commands::landing::{Landing, LandingRequest};
use crate::commands::report::Report;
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
    let mut inputs = options.inputs.load()?;
    let landing_by = options.landing.labels(&inputs.cluster.nodes)?;
    if options.fix {
        fix::run(&mut inputs)?;
    }
    let mut extras: Vec<_> = inputs.workloads.iter().map(|_| (String::new(), None)).collect();
    let reports = inputs.judge(|input| {
        input.check(|index, assessor| {
            let drawing = if options.explain { drawing::draw(assessor) } else { String::new() };
            extras[index] = (drawing, landing_by.map(|labels| Landing::of(assessor, LandingRequest::by(labels))));
        })
    })?;
    let checked = |((input, report), (drawing, landing))| {
        let report = Report { landing, ..report };
        Checked { document: inputs.document(input), fails: options.fail_on.fails(&report), report, drawing }
    };
    let results: Vec<_> = inputs.workloads.iter().zip(reports).zip(extras).map(checked).collect();
    match options.output {
        Format::Text => output::text::checked(&results, out)?,
        Format::Json => output::json(&results, out)?,
        Format::Sarif => output::sarif::write(&results, out)?,
        Format::Junit => output::junit::write(&results, out)?,
        Format::Yaml => output::yaml(&inputs.documents, &results, out)?,
    }
    Ok(results.iter().any(|result| result.fails))
}
