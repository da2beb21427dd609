use serde_json::{Value, json};

use super::*;

/// `2026-03-01T00:00`, with or without seconds, in UTC.
fn at(text: &str) -> Time {
    format!("{text}Z").parse().unwrap()
}

fn series(schedule: &str, zone: &str, after: &str, expected: &str) {
    let timetable = Timetable::new(schedule, zone).unwrap();
    let expected: Vec<Time> = expected.split_whitespace().map(at).collect();
    let found = std::iter::successors(timetable.next_after(at(after)), |time| timetable.next_after(*time));
    assert_eq!(Vec::from_iter(found.take(expected.len().max(1))), expected, "{schedule} in {zone}");
}

#[test]
fn syntax() {
    for good in ["0 3 * * *", "*/5 1-4,7 L jan-Mar MON#2", "0 0 3 15W * ?", "0 3 * * 5L 2030", "@daily"] {
        assert!(good.parse::<Expression>().is_ok(), "{good}");
    }
    for bad in ["", "at noon", "60 * * * *", "* * 0 * *", "*/0 * * * *", "5-1 * * * *", "* L * * *", "1, * * * *"] {
        assert!(bad.parse::<Expression>().is_err(), "{bad}");
    }
}

#[test]
fn expressions_name_their_times() {
    // The 1st of May 2026 is a Friday.
    for (schedule, expected) in [
        ("* * * * *", "2026-05-01T00:01 2026-05-01T00:02"),
        ("*/20 * * * * *", "2026-05-01T00:00:20 2026-05-01T00:00:40 2026-05-01T00:01"),
        ("50/5 9-17/8 * * *", "2026-05-01T09:50 2026-05-01T09:55 2026-05-01T17:50"),
        ("@weekly", "2026-05-03T00:00 2026-05-10T00:00"),
        ("0 0 * * 7", "2026-05-03T00:00"),
        ("0 0 5 * MON", "2026-05-04T00:00 2026-05-05T00:00 2026-05-11T00:00"),
        ("0 0 */1 * MON", "2026-05-04T00:00 2026-05-11T00:00"),
        ("@15minutes", "2026-05-01T00:15 2026-05-01T00:30"),
        ("30 ? * * *", "2026-05-01T00:30 2026-05-01T01:30"),
        ("0 0 L * *", "2026-05-31T00:00 2026-06-30T00:00"),
        ("0 0 * * 5L", "2026-05-29T00:00"),
        ("0 0 ? * MON#2", "2026-05-11T00:00 2026-06-08T00:00"),
        ("0 0 1W * *", "2026-06-01T00:00 2026-07-01T00:00 2026-08-03T00:00"),
        ("0 0 31W * *", "2026-05-29T00:00 2026-07-31T00:00"),
        ("0 0 29 FEB *", "2028-02-29T00:00 2032-02-29T00:00"),
        ("0 0 1 1 * 2999", "2999-01-01T00:00"),
        ("0 0 1 1 * 2020", ""),
        ("0 0 30 2 *", ""),
    ] {
        series(schedule, "", "2026-05-01T00:00", expected);
    }
}

#[test]
fn zones_and_changes_of_the_clocks() {
    series("0 9 * * *", "Asia/Tokyo", "2026-05-01T00:00", "2026-05-02T00:00");
    series("0 9 1 1,7 *", "Europe/Oslo", "2026-02-01T00:00", "2026-07-01T07:00 2027-01-01T08:00");
    // Oslo skips from 02:00 to 03:00 at 01:00 UTC on the 29th of March, and repeats that hour on the 25th of October.
    series("15,45 2 * * *", "Europe/Oslo", "2026-03-28T12:00", "2026-03-29T01:00 2026-03-30T00:15");
    series("30 2 * * *", "Europe/Oslo", "2026-03-29T00:59:59", "2026-03-29T01:00");
    series("30 2 * * *", "Europe/Oslo", "2026-10-24T12:00", "2026-10-25T00:30 2026-10-26T01:30");
    series("30 * * * *", "Europe/Oslo", "2026-10-25T00:00", "2026-10-25T00:30 2026-10-25T01:30 2026-10-25T02:30");
}

fn cron(api_version: &str, rules: Value) -> CronFederatedHpa {
    let target = json!({"apiVersion": api_version, "kind": "Any", "name": "web"});
    serde_json::from_value(json!({"spec": {"scaleTargetRef": target, "rules": rules}})).unwrap()
}

fn day_and_night() -> CronFederatedHpa {
    let rules = json!([
        {"name": "day", "schedule": "0 8 * * *", "targetReplicas": 9, "successfulHistoryLimit": 2},
        {"name": "night", "schedule": "0 20 * * *", "targetReplicas": 1, "failedHistoryLimit": 0},
    ]);
    let mut cron = cron("apps/v1", rules);
    assert_eq!(pass(&mut cron, "2026-05-01T07:00", None).replicas, None);
    cron
}

fn pass(cron: &mut CronFederatedHpa, now: &str, failure: Option<&str>) -> Setting {
    let (runs, setting) = due(cron, at(now));
    cron.status = status(cron, &runs, failure, at(now));
    assert_eq!((due(cron, at(now)).0, &status(cron, &[], None, at(now))), (vec![], &cron.status), "a second pass");
    setting
}

#[test]
fn a_rule_runs_once_and_its_history_is_bounded() {
    let mut cron = day_and_night();
    for day in 1..=3 {
        assert_eq!(pass(&mut cron, &format!("2026-05-0{day}T08:00"), None).replicas, Some(9));
        assert_eq!(pass(&mut cron, &format!("2026-05-0{day}T07:59"), None).replicas, None, "the clock went back");
        assert_eq!(pass(&mut cron, &format!("2026-05-0{day}T08:01"), None).replicas, None);
        assert_eq!(pass(&mut cron, &format!("2026-05-0{day}T20:00"), Some("gone")).replicas, Some(1));
    }
    let [day, night] = &cron.status.execution_histories[..] else { panic!() };
    let times = Vec::from_iter(day.successful_executions.iter().map(|run| run.schedule_time));
    assert_eq!(times, [at("2026-05-03T08:00"), at("2026-05-02T08:00")]);
    assert!(night.failed_executions.is_empty() && night.successful_executions.is_empty());
}

#[test]
fn after_an_outage_the_latest_run_decides() {
    for (now, replicas, day) in [("2026-06-09T12:00", 9, Some(9)), ("2026-06-10T03:00", 1, None)] {
        let mut cron = day_and_night();
        assert_eq!(pass(&mut cron, now, None).replicas, Some(replicas));
        let [run] = &cron.status.execution_histories[0].successful_executions[..] else { panic!() };
        assert_eq!((run.schedule_time, run.applied_replicas), (at("2026-06-09T08:00"), day));
    }
}

#[test]
fn a_suspended_or_edited_rule_owes_nothing() {
    let mut cron = day_and_night();
    cron.spec.rules[0].suspend = true;
    cron.spec.rules[1].schedule = "0 22 * * *".into();
    assert_eq!(pass(&mut cron, "2026-05-01T21:00", None).replicas, None);
    cron.spec.rules[0].suspend = false;
    assert_eq!(pass(&mut cron, "2026-05-01T21:30", None).replicas, None);
    let next = Vec::from_iter(cron.status.execution_histories.iter().filter_map(|it| it.next_execution_time));
    assert_eq!(next, [at("2026-05-02T08:00"), at("2026-05-01T22:00")]);
}

#[test]
fn bounds_of_several_rules_are_set_together() {
    let rules = json!([
        {"name": "a", "schedule": "0 8 * * *", "targetMinReplicas": 2, "targetMaxReplicas": 9, "targetReplicas": 5},
        {"name": "b", "schedule": "0 8 * * *", "targetMinReplicas": 4},
    ]);
    let mut cron = cron("autoscaling.karmada.io/v1alpha1", rules);
    pass(&mut cron, "2026-05-01T07:00", None);
    let expected = Setting { replicas: None, min_replicas: Some(4), max_replicas: Some(9) };
    assert_eq!(pass(&mut cron, "2026-05-01T08:00", Some("refused")), expected);
    assert_eq!(cron.status.execution_histories[1].failed_executions[0].message, "refused");
}
