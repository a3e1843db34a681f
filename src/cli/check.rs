//! `elbowroom check`

use std::io::Write;

use anyhow::{Result, ensure};

use super::inputs::InputOptions;
use super::landing::LandingOptions;
use super::output::{self, Checked};
use super::{drawing, fix};
use crate::policy::advice::finding::Action;
use crate::policy::assessment::Assessor;
use crate::policy::offline::Report;
use crate::policy::offline::landing::Landing;
use crate::workloads::Verdict;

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
    /// It stalls as written
    Stall,
    /// It stalls, or may
    MayStall,
    /// It stalls, or draws any warning
    Warning,
}

impl FailOn {
    fn fails(self, report: &Report) -> bool {
        let may_stall = [Some(report.apply), report.next_rollout].contains(&Some(Verdict::MayStall));
        match self {
            Self::Never => false,
            Self::Deny => report.action == Action::Deny,
            Self::Stall => report.stalls(),
            Self::MayStall => report.stalls() || may_stall,
            Self::Warning => report.stalls() || report.action != Action::Allow,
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

    /// Write the least harmful fixes into the files, then judge the result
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
    let mut results = Vec::new();
    for input in &inputs.workloads {
        let document = inputs.document(input);
        let mut drawing = String::new();
        let mut landing = None;
        let report = inputs.check(input, &document.value, |assessor: &Assessor| {
            drawing.extend(options.explain.then(|| drawing::draw(assessor)));
            landing = landing_by.map(|labels| Landing::of(assessor, labels));
        })?;
        let report = Report { landing, ..report };
        results.push(Checked { document, fails: options.fail_on.fails(&report), report, drawing });
    }

    match options.output {
        Format::Text => output::text::checked(&results, out)?,
        Format::Json => output::json(&results, out)?,
        Format::Sarif => output::sarif::write(&results, out)?,
        Format::Junit => output::junit::write(&results, out)?,
        Format::Yaml => output::yaml(&inputs.documents, &results, out)?,
    }
    Ok(results.iter().any(|result| result.fails))
}
