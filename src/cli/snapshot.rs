//! `elbowroom snapshot`

use std::io::Write;

use anyhow::{Context, Result};

use super::origin::Origin;
use super::progress::Progress;
use crate::cluster::{Kind, STATUS_CONFIG_MAP, WorkloadKind};
use crate::files::object::RawObject;
use crate::files::redact::redact;
use crate::files::snapshot::{VERSION, VERSION_FIELD, coverage_items};
use crate::live::api::Listing;

/// A JSON List with one object a line, which diffs well. A run that fails leaves it unclosed, so it is never misread.
pub fn run(origin: &Origin, out: &mut dyn Write) -> Result<()> {
    let mut before = format!(r#"{{"apiVersion":"v1","kind":"List","{VERSION_FIELD}":{VERSION},"items":["#);
    let mut print = |lines: &mut Vec<String>| {
        lines.drain(..).try_for_each(|line| write!(out, "{}\n{line}", std::mem::replace(&mut before, ",".into())))
    };
    // A kind's lines are held until the next kind begins, since its list may restart.
    let (mut held, mut held_kind) = (Vec::new(), None);
    let coverage = origin.read(&Progress::default(), |listing| {
        let (Listing::Object(RawObject { kind, .. }) | Listing::Restart(kind)) = listing;
        if held_kind.replace(kind) != Some(kind) {
            print(&mut held)?;
        }
        match listing {
            Listing::Restart(_) => held.clear(),
            Listing::Object(object) if is_read(&object) => {
                held.push(redact(&object).with_context(|| object.to_string())?.to_string())
            }
            Listing::Object(_) => {}
        }
        Ok(())
    })?;
    print(&mut held)?;
    coverage_items(&coverage).try_for_each(|item| write!(out, ",\n{item}"))?;
    Ok(writeln!(out, "\n]}}")?)
}

fn is_read(object: &RawObject) -> bool {
    match object.kind {
        Kind::AutoscalerStatus => object.name == STATUS_CONFIG_MAP,
        Kind::Pod | Kind::CreateFailure | Kind::Workload(WorkloadKind::Job) => {
            !matches!(object.kind.decode(&object.json), Ok(None))
        }
        _ => true,
    }
}
