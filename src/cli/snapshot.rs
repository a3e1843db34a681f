//! `elbowroom snapshot`

use std::io::Write;

use anyhow::{Context, Result};

use super::origin::Origin;
use crate::cluster::autoscalers::STATUS_CONFIG_MAP;
use crate::cluster::record::Kind;
use crate::cluster::workload::WorkloadKind;
use crate::source::redact::redact;
use crate::source::snapshot::{VERSION, VERSION_FIELD, coverage_items};

/// A JSON List with one object a line, which diffs well. A run that fails leaves it unclosed, so it is never misread.
pub fn run(origin: &Origin, out: &mut dyn Write) -> Result<()> {
    let mut before = format!(r#"{{"apiVersion":"v1","kind":"List","{VERSION_FIELD}":{VERSION},"items":["#);
    let coverage = origin.read(|object| {
        let is_read = match object.kind {
            Kind::AutoscalerStatus => object.name == STATUS_CONFIG_MAP,
            Kind::CreateFailure | Kind::Workload(WorkloadKind::Job) => {
                !matches!(object.kind.decode(&object.json), Ok(None))
            }
            _ => true,
        };
        if is_read {
            write!(out, "{before}\n{}", redact(&object).with_context(|| object.to_string())?)?;
            before = ",".into();
        }
        Ok(())
    })?;
    coverage_items(&coverage).try_for_each(|item| write!(out, ",\n{item}"))?;
    Ok(writeln!(out, "\n]}}")?)
}
