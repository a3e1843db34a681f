//! What the engine makes of a workload, before any mode has its say.

use super::finding::{Code, Finding};
use super::fixes;
use super::wording::neighbours::{Reader, held_by_others, room_taken};
use super::wording::{autoscalers, notes, stall};
use crate::assessment::growth::WayOut;
use crate::assessment::neighbours::holders::{holder, rule_holders};
use crate::assessment::{Assessor, Diagnosis, Stall};
use crate::autoscaler::Uncertainty;
use crate::rollout::{Forecast, Simulation, Verdict};
use crate::scheduler::{Rule, WorkLimit};

const MOST_REPLICAS_SEARCHED: u32 = 12;

pub struct Judgement {
    /// As it is reported: a stall that only new nodes would cure is a possible one.
    pub forecast: Forecast,
    pub diagnosis: Option<Diagnosis>,
    /// About the stall, or about why there is no definite verdict.
    pub finding: Option<Finding>,
}

impl Judgement {
    /// The finding comes without its fixes, which cost most.
    pub fn of(assessor: &Assessor) -> Self {
        let plan = assessor.plan();
        let today = assessor.today.forecast(plan);
        let grown = assessor.with_growth(plan, today.clone());
        if let Some(stall) = Stall::in_forecast(assessor, plan, &grown) {
            return Self::of_a_stall(assessor, &today, stall);
        }
        let finding = notes::not_judged(assessor.context.cluster, assessor.workload(), &grown)
            .or_else(|| today.trouble().map(|_| notes::needs_new_nodes(assessor.workload())));
        Self { forecast: reported(&today, grown), diagnosis: None, finding }
    }

    fn of_a_stall(assessor: &Assessor, today: &Forecast, stall: Stall) -> Self {
        let (growth, settings) = (assessor.growth(), assessor.context.settings);
        let way_out = WayOut::of(assessor, stall.plan, &stall.forecast);
        let mut diagnosis = Diagnosis::of(assessor, stall);
        let mut finding = None;
        if let Some(WayOut { forecast, obstacle }) = &way_out {
            diagnosis.awaits_the_autoscaler = obstacle.why <= Uncertainty::SPARING_A_REPAIR;
            // Only the wording of a certain stall tells why no node takes even one pod.
            let fits_nowhere = !assessor.deciding().after_preemption().is_some_and(Simulation::one_pod_fits);
            finding = fits_nowhere.then(|| stall::finding(assessor, &diagnosis));
            let stall = Stall { certain: false, self_inflicted: false, forecast: forecast.clone(), ..diagnosis.stall };
            diagnosis.stall = stall;
        }
        let mut finding = finding.unwrap_or_else(|| stall::finding(assessor, &diagnosis));
        if let Some(sentence) = way_out.map(|way_out| autoscalers::obstacle(settings, way_out.obstacle)) {
            finding.end_with(&sentence);
        } else if growth.is_coming() {
            finding.add_sentence(autoscalers::DESPITE_NEW_NODES);
        }
        for sentence in growth.misfits.iter().take(3).map(|misfit| autoscalers::misfit(settings, misfit)) {
            finding.add_to_warning_if_it_fits(&sentence);
            finding.add_sentence(&sentence);
        }
        let lacks_room = diagnosis.causes.all().any(|rule| rule == Rule::Resources);
        if let Some(holder) = lacks_room.then(|| holder(assessor)).flatten() {
            let sentence = room_taken(Reader { settings, workload: assessor.workload() }, &holder);
            finding.add_to_warning_if_it_fits(&sentence);
            finding.add_sentence(&sentence);
        }
        if let Some(sentence) =
            held_by_others(Reader { settings, workload: assessor.workload() }, &rule_holders(assessor))
        {
            // Elsewhere a warning has a fix, which is of more use.
            if finding.code == Code::NoNodeFits && !assessor.workload().api().runs_once {
                finding.add_to_warning_if_it_fits(&sentence);
            }
            finding.add_sentence(&sentence);
        }
        let forecast = reported(today, diagnosis.stall.forecast.clone());
        Self { forecast, diagnosis: Some(diagnosis), finding: Some(finding) }
    }

    /// Only the verdicts.
    pub fn forecast_of(assessor: &Assessor) -> Forecast {
        let today = assessor.today.forecast(assessor.plan());
        let grown = assessor.with_growth(assessor.plan(), today.clone());
        let way_out = WayOut::of(assessor, assessor.plan(), &grown);
        reported(&today, way_out.map_or(grown, |way_out| way_out.forecast))
    }

    pub fn with_fixes(mut self, assessor: &Assessor) -> Self {
        if let (Some(diagnosis), Some(finding)) = (&self.diagnosis, &mut self.finding) {
            let work = assessor.context.work;
            let fixes = || work.limited(WorkLimit::FIXES, || fixes::for_stall(assessor, diagnosis));
            // A rollout that can end both ways has too many orders of events to try them all again for each fix.
            let is_vast = !diagnosis.stall.certain && diagnosis.stall.plan.replicas > MOST_REPLICAS_SEARCHED;
            finding.fixes = if is_vast { work.counting_only(fixes) } else { fixes() };
        }
        self
    }

    pub fn stall(&self) -> Option<&Stall> {
        self.diagnosis.as_ref().map(|diagnosis| &diagnosis.stall)
    }
}

fn reported(today: &Forecast, grown: Forecast) -> Forecast {
    let blend = |today: Option<Verdict>, grown: Verdict| match (today, grown) {
        (Some(Verdict::Completes), _) => Verdict::Completes,
        (Some(Verdict::Unknown), _) | (_, Verdict::Stalls | Verdict::Unknown) => grown,
        _ => Verdict::MayStall,
    };
    let apply = blend(Some(today.apply), grown.apply);
    let next_rollout = match grown.next_rollout {
        _ if apply == Verdict::Stalls => None,
        Some(next) => Some(blend(today.next_rollout, next)),
        None => today.next_rollout,
    };
    Forecast { apply, next_rollout, ..grown }
}
