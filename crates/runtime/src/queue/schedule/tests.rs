use super::{Priority::*, *};

fn started(schedule: &mut Schedule<char>, workers: usize, now: Instant) -> String {
    std::iter::from_fn(|| schedule.next(workers, now)).map(|(key, _)| key).collect()
}

#[test]
fn fresh_keys_go_first_but_nothing_starves() {
    let mut schedule = Schedule::default();
    for (keys, priority) in [("xy", Idle), ("pqr", Replay), ("abcq", Fresh), ("a", Idle)] {
        keys.chars().for_each(|key| schedule.add(key, priority));
    }
    assert_eq!((schedule.depth(), schedule.backlog()), (8, 6));
    assert_eq!(started(&mut schedule, 6, Instant::now()), "apxbcq");
}

#[test]
fn a_key_added_while_it_runs_runs_once_more_afterwards() {
    let (mut schedule, now) = (Schedule::default(), Instant::now());
    schedule.add('a', Idle);
    assert_eq!(started(&mut schedule, 4, now), "a");
    schedule.add('a', Fresh);
    schedule.add('a', Idle);
    assert_eq!(started(&mut schedule, 4, now), "");
    schedule.finish(&'a', true, now);
    assert_eq!(schedule.next(4, now), Some(('a', Fresh)));
}

#[test]
fn a_replay_leaves_a_worker_for_a_fresh_key() {
    let (mut schedule, now) = (Schedule::default(), Instant::now());
    "pqrst".chars().for_each(|key| schedule.add(key, Replay));
    assert_eq!(started(&mut schedule, 4, now), "pqr");
    schedule.add('a', Fresh);
    assert_eq!(started(&mut schedule, 4, now), "a");
}

#[test]
fn a_pass_is_not_repeated_for_its_own_writes_but_is_for_any_other() {
    for (causes, again) in [(&[7][..], None), (&[7, 8], Some(('a', Fresh))), (&[0], Some(('a', Fresh)))] {
        let (mut schedule, now) = (Schedule::default(), Instant::now());
        schedule.add('a', Fresh);
        assert_eq!(started(&mut schedule, 4, now), "a");
        assert!(causes.iter().all(|revision| !schedule.add_for('a', Fresh, *revision)));
        [0, 7].into_iter().for_each(|revision| schedule.wrote(&'a', revision));
        schedule.finish(&'a', true, now);
        assert_eq!(schedule.next(4, now), again, "{causes:?}");
    }
}

#[test]
fn backoff_grows_to_its_limit_and_can_be_cut_short() {
    let (mut schedule, mut now) = (Schedule::default(), Instant::now());
    schedule.add('a', Fresh);
    let mut pauses = Vec::new();
    for _ in 0..40 {
        let (key, _) = schedule.next(1, now).unwrap();
        schedule.finish(&key, false, now);
        assert_eq!(schedule.next(1, now), None);
        let due = schedule.next_timer().unwrap();
        pauses.push(due - std::mem::replace(&mut now, due));
    }
    assert!(pauses[0] <= Duration::from_millis(25) && (15..=30).contains(&pauses[39].as_secs()), "{pauses:?}");
    schedule.retry_now();
    assert_eq!(schedule.next(1, now - pauses[39]), Some(('a', Fresh)));
}

#[test]
fn a_running_key_knows_why_and_since_when_it_was_queued() {
    let mut schedule = Schedule::default();
    let (start, later) = (schedule.now, schedule.now + Duration::from_secs(60));
    schedule.add('r', Fresh);
    assert_eq!(started(&mut schedule, 8, start), "r");
    schedule.finish(&'r', false, start);
    schedule.add('c', Fresh);
    schedule.add('p', Replay);
    schedule.add_at('t', Replay, later);
    schedule.add_at('i', Idle, later);
    assert_eq!(started(&mut schedule, 8, later).len(), 5);
    let origins = ['c', 'p', 't', 'i', 'r'].map(|key| schedule.origin(&key).unwrap());
    assert_eq!(origins.map(|it| it.cause.name()), ["change", "replay", "timer", "report", "retry"]);
    assert_eq!((origins[0].since, origins[2].since, schedule.added), (start, later, 6));
}

#[test]
fn it_is_busy_while_a_key_waits_runs_or_may_only_have_lost_a_race() {
    let (mut schedule, mut now) = (Schedule::default(), Instant::now());
    assert!(!schedule.is_busy());
    schedule.add('a', Fresh);
    for _ in 0..=URGENT_TRIES {
        assert!(schedule.is_busy());
        assert_eq!(started(&mut schedule, 4, now), "a");
        assert!(schedule.is_busy() && schedule.depth() == 0);
        schedule.finish(&'a', false, now);
        now += Duration::from_secs(60);
    }
    assert!(!schedule.is_busy() && schedule.is_stuck(&'a'));
    schedule.retry_now();
    assert_eq!(started(&mut schedule, 4, now), "a");
    schedule.finish(&'a', true, now);
    assert!(!schedule.is_busy());
}
