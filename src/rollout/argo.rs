//! Why the verdict on an Argo Rollout is `unknown`.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum UnmodelledRollout {
    BorrowedTemplate,
    NeedsARouter,
    ThresholdOutOfReach,
    Migration,
    Experiment,
    ExtraCanaries,
    FallingWeight,
    SkippedSteps,
    Interrupted,
    Aborted,
}
