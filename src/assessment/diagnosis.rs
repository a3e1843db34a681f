//! A stall with all that is known of it.

use super::assessor::Assessor;
use super::causes::Causes;
use super::doubt::Doubt;
use super::stall::Stall;

pub struct Diagnosis {
    pub stall: Stall,
    pub causes: Causes,
    pub doubt: Option<Doubt>,
    /// An autoscaler would cure it, and is held up for now.
    pub awaits_the_autoscaler: bool,
}

impl Diagnosis {
    pub fn of(assessor: &Assessor, stall: Stall) -> Self {
        let doubt = if stall.self_inflicted { Doubt::about(assessor, &stall) } else { None };
        Self { causes: Causes::of(assessor, &stall), doubt, stall, awaits_the_autoscaler: false }
    }
}
