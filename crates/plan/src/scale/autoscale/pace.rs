//! How fast a recommendation may be followed: stabilization windows and scaling policies.

use flotilla_api::autoscaling::{FederatedHpa, FederatedHpaSpec, ScalingPolicy, ScalingRules};
use flotilla_object::Time;

const DOWN_WINDOW: i32 = 300;
const DEFAULT_PERIOD: i32 = 15;
/// Admission allows no longer window or period.
const MEMORY: i64 = 3600;

/// What one autoscaler has recommended and done lately. It is not stored: an empty one assumes the most cautious past.
#[derive(Clone, Debug, Default)]
pub struct History {
    recommendations: Vec<(Time, i32)>,
    changes: Vec<(Time, i32)>,
}

pub(super) fn rules(spec: &FederatedHpaSpec, up: bool) -> Option<&ScalingRules> {
    let behavior = spec.behavior.as_ref()?;
    if up { behavior.scale_up.as_ref() } else { behavior.scale_down.as_ref() }
}

impl History {
    /// Moves from `current` only as far as every recommendation in the window agrees.
    pub(super) fn stabilize(&mut self, spec: &FederatedHpaSpec, current: i32, recommended: i32, now: Time) -> i32 {
        self.recommendations.retain(|(time, _)| now.seconds_since(*time) < MEMORY);
        // After a start, the present size counts as just recommended, so that a whole window passes before a change.
        if self.recommendations.is_empty() {
            self.recommendations.push((now, current));
        }
        let up = recommended > current;
        let window = rules(spec, up).and_then(|rules| rules.stabilization_window_seconds);
        let window = window.unwrap_or(if up { 0 } else { DOWN_WINDOW });
        let recent = since(&self.recommendations, window, now);
        let stable = match up {
            true => recent.fold(recommended, i32::min).max(current),
            false => recent.fold(recommended, i32::max).min(current),
        };
        self.recommendations.push((now, recommended));
        stable
    }

    /// Moves from `current` towards `wanted` as far as the policies allow.
    pub(super) fn pace(&self, hpa: &FederatedHpa, current: i32, wanted: i32, now: Time) -> i32 {
        let up = wanted > current;
        let rules = rules(&hpa.spec, up).cloned().unwrap_or_default();
        let policy = |type_: &str, value| ScalingPolicy { type_: type_.into(), value, period_seconds: DEFAULT_PERIOD };
        let policies = match (rules.policies.is_empty(), up) {
            (false, _) => rules.policies,
            (true, true) => vec![policy("Percent", 100), policy("Pods", 4)],
            (true, false) => vec![policy("Percent", 100)],
        };
        // A change from before the start is of unknown size, so it is taken to have used up its periods.
        let unknown = hpa.status.last_scale_time.filter(|_| self.changes.is_empty());
        let steps = policies.iter().map(|policy| {
            if unknown.is_some_and(|time| now.seconds_since(time) < policy.period_seconds.into()) {
                return 0;
            }
            let moved: i64 = since(&self.changes, policy.period_seconds, now).map(i64::from).sum();
            let (start, value) = ((i64::from(current) - moved).max(0), i64::from(policy.value));
            let allowed =
                if policy.type_ == "Pods" { value } else { start.saturating_mul(value).saturating_add(99) / 100 };
            if up { allowed - moved } else { allowed + moved }
        });
        let step = match rules.select_policy.as_deref() {
            Some("Disabled") => None,
            Some("Min") => steps.min(),
            _ => steps.max(),
        };
        let step = i32::try_from(step.unwrap_or(0).max(0)).unwrap_or(i32::MAX);
        wanted.clamp(current.saturating_sub(step), current.saturating_add(step))
    }

    pub(super) fn scaled(&mut self, change: i32, now: Time) {
        self.changes.retain(|(time, _)| now.seconds_since(*time) < MEMORY);
        self.changes.push((now, change));
    }

    /// For a time in which nothing can be recommended, after which the windows start again.
    pub fn forget(&mut self) {
        self.recommendations.clear();
    }
}

fn since(entries: &[(Time, i32)], seconds: i32, now: Time) -> impl Iterator<Item = i32> {
    entries.iter().filter(move |(time, _)| now.seconds_since(*time) < seconds.into()).map(|(_, value)| *value)
}
