//! The annotation by which an author accepts a finding. It silences a warning, and never stops a repair or a denial.

use crate::cluster::Workload;
use crate::cluster::fields::meta::WAIVED_KEY;
use crate::findings::nearest::{closest, hint};
use crate::findings::{Code, Finding};

fn named_codes(workload: &Workload) -> impl Iterator<Item = &str> {
    workload.waived.iter().flat_map(|list| list.split([',', ' ', '\n'])).filter(|name| !name.is_empty())
}

pub fn is_waived(workload: &Workload, code: Code) -> bool {
    named_codes(workload).any(|name| name == code.name())
}

/// The code, or what to say of a name that is none.
pub fn code_named(name: &str) -> Result<Code, String> {
    Code::named(name).ok_or_else(|| {
        let nearest = closest(name, Code::ALL.iter().map(|code| code.name()));
        let name: String = name.chars().take(40).collect();
        format!("{name:?} is no finding's code{}", hint(nearest))
    })
}

pub fn misspellings(workload: &Workload) -> Option<Finding> {
    let why = named_codes(workload).take(64).find_map(|name| code_named(name).err())?;
    Some(Finding::new(Code::InvalidSetting, format!("In the annotation {WAIVED_KEY}, {why}.")))
}
