//! `elbowroom check --fix`

use anyhow::{Result, ensure};

use super::inputs::Inputs;
use super::tell;
use crate::commands::check::mending::{Mended, Offer, mend};
use crate::files::editing::{self, Change};
use crate::files::manifests::Document;
use crate::findings::Finding;

/// Edits the files, and leaves `inputs` with their new content.
pub fn run(inputs: &mut Inputs) -> Result<()> {
    ensure!(
        inputs.documents.iter().all(|document| document.source.path.is_some()),
        "--fix cannot edit standard input; name a file with -f, or print the repairs with -o yaml"
    );
    let why_not: Vec<_> =
        inputs.workloads.iter().map(|it| inputs.kustomizations.why_not_to_edit(&inputs.document(it).value)).collect();
    let (outcomes, mended) = inputs.judge(|input| {
        let outcomes = mend(input, |index| why_not[index].is_none())?;
        Ok((outcomes, std::mem::take(&mut input.workloads)))
    })?;
    let own = inputs.workloads.iter().zip(mended).filter(|(input, _)| input.stand_in.is_none());
    let changes: Vec<_> =
        own.map(|(input, it)| Change { document: inputs.document(input), wanted: it.manifest }).collect();
    let files = editing::edit_files(&inputs.documents, &changes)?;

    // The report that follows points at the lines as they are now.
    let mut edited = Vec::new();
    for file in &files {
        edited.extend(file.documents()?);
    }
    editing::write_in_place(&files)?;
    for ((workload, mended), why_not) in inputs.workloads.iter().zip(&outcomes).zip(&why_not) {
        let document = &edited[workload.document];
        match why_not.as_ref().and_then(|why| Some((why, mended.next_offer(&document.value)?))) {
            Some((why, offer)) => tell_yours_to_decide(document, mended, &offer, why),
            None => tell_outcome(document, mended),
        }
    }
    inputs.documents = edited;
    Ok(())
}

fn tell_yours_to_decide(document: &Document, mended: &Mended, Offer { finding, fix, .. }: &Offer, why: &str) {
    let (place, report, code) = (document.place(""), &mended.report, finding.code.name());
    tell("not fixed", &format!("{place}: {report}: {why}, so this is yours to decide: {fix} [{code}]"));
}

fn tell_outcome(after: &Document, mended @ Mended { applied, harmful, report, .. }: &Mended) {
    for Offer { finding, fix, .. } in applied {
        tell("fixed", &format!("{}: {report}: {fix} [{}]", after.source.name, finding.code.name()));
    }
    if let Some(template) = &after.template
        && !applied.is_empty()
    {
        tell(
            "note",
            &format!("{report} was rendered from {template}; change the chart too, or the next render undoes the fix"),
        );
    }
    for (index, finding) in report.findings.iter().enumerate() {
        let is_the_stall = index == 0 && report.stalls();
        if let Some((offer, victim)) = harmful.iter().find(|(offer, _)| offer.finding.code == finding.code) {
            tell_yours_to_decide(after, mended, offer, &format!("the fix could make {victim} stall"));
        } else if let Some(why) = why_left(finding).or_else(|| is_the_stall.then(|| "no fix is known".into())) {
            tell("not fixed", &format!("{}: {report}: {why} [{}]", after.place(&finding.at), finding.code.name()));
        }
    }
}

/// `None` for a finding that offers no way out.
fn why_left(finding: &Finding) -> Option<String> {
    let fix = finding.fixes.first()?;
    Some(match fix.patch {
        Some(_) => format!("this is yours to decide: {fix}"),
        None => format!("this needs more than the manifest: {fix}"),
    })
}
