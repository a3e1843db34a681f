//! `elbowroom check --fix`

use anyhow::{Result, ensure};

use super::inputs::Inputs;
use super::tell;
use crate::commands::check::mending::{Applied, Mended, mend};
use crate::files::editing::{self, Change};
use crate::files::manifests::Document;
use crate::findings::finding::Finding;

/// Edits the files, and leaves `inputs` with their new content.
pub fn run(inputs: &mut Inputs) -> Result<()> {
    ensure!(
        inputs.documents.iter().all(|document| document.source.path.is_some()),
        "--fix cannot edit standard input; name a file with -f, or print the repairs with -o yaml"
    );
    let mut outcomes = inputs.in_turn(|input, document, subject| {
        let check =
            |manifest: &_| subject.check(manifest, |_| {}).map_err(|invalid| input.rejection(document, invalid));
        Ok((input.document, mend(&document.value, check)?))
    })?;
    outcomes.retain(|(index, Mended { applied, report, .. })| {
        let document = &inputs.documents[*index];
        let (Some(Applied { finding, fix }), Some(why)) =
            (applied.first(), inputs.kustomizations.why_not_to_edit(&document.value))
        else {
            return true;
        };
        let (place, code) = (document.place(""), finding.code.name());
        tell("not fixed", &format!("{place}: {report}: {why}, so this is yours to decide: {fix} [{code}]"));
        false
    });
    let change = |(index, mended): &(usize, Mended)| Change {
        document: &inputs.documents[*index],
        wanted: mended.manifest.clone(),
    };
    let changes: Vec<_> = outcomes.iter().map(change).collect();
    let files = editing::edit_files(&inputs.documents, &changes)?;

    // The report that follows points at the lines as they are now.
    let mut edited = Vec::new();
    for file in &files {
        edited.extend(file.documents()?);
    }
    editing::write_in_place(&files)?;
    for (index, mended) in &outcomes {
        tell_outcome(&edited[*index], mended);
    }
    inputs.documents = edited;
    Ok(())
}

fn tell_outcome(after: &Document, Mended { applied, report, .. }: &Mended) {
    for Applied { finding, fix } in applied {
        tell("fixed", &format!("{}: {report}: {fix} [{}]", after.file, finding.code.name()));
    }
    if let Some(template) = after.template.as_ref().filter(|_| !applied.is_empty()) {
        tell(
            "note",
            &format!("{report} was rendered from {template}; change the chart too, or the next render undoes the fix"),
        );
    }
    for (index, finding) in report.findings.iter().enumerate() {
        let is_the_stall = index == 0 && report.stalls();
        if let Some(why) = why_left(finding).or_else(|| is_the_stall.then(|| "no fix is known".into())) {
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
