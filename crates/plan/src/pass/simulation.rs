//! The whole loop in memory: users, an API server, the controller's passes, and members.
//!
//! A seed gives a list of [moves](moves::Move). The controller's caches lag, it crashes after any write, its successor
//! delivers early, and members fail, leave and join. [`checks`] says what must hold at each write to a member, and once
//! all has settled. A second set of stories runs under a rollout policy, and [`gates`] says what must hold of those.
//!
//! `FLOTILLA_SEEDS=FIRST..END` chooses the seeds. A failure prints its seed, and the fewest moves that still fail.

mod checks;
mod controller;
mod fleet;
mod gates;
mod member;
mod moves;
mod rollouts;
mod server;

use std::{env, ops::Range, thread, time::Instant};

use proptest::{
    strategy::{BoxedStrategy, Strategy},
    test_runner::{Config, RngSeed, TestError, TestRunner},
};

use self::fleet::Fleet;

const SEEDS: Range<u64> = 0..1000;

#[test]
fn the_loop_is_safe_and_settles() {
    run_all(Fleet::running, || moves::story().boxed(), Fleet::settle);
}

#[test]
fn rollouts_keep_to_their_gates() {
    run_all(Fleet::staged, || moves::staged_story().boxed(), Fleet::see_through);
}

#[test]
fn drains_tenants_and_failback_are_safe_and_settle() {
    run_all(Fleet::running, || moves::maintenance_story().boxed(), Fleet::settle);
}

type Stories = fn() -> BoxedStrategy<Vec<moves::Move>>;
type Ending = fn(&mut Fleet) -> checks::Verdict;

fn run_all(start: fn() -> Fleet, stories: Stories, ending: Ending) {
    let given = env::var("FLOTILLA_SEEDS").ok().map(|text| {
        let (first, end) = text.split_once("..").expect("FLOTILLA_SEEDS is FIRST..END");
        first.parse().unwrap()..end.parse().unwrap()
    });
    let (seeds, began) = (given.unwrap_or(SEEDS), Instant::now());
    let threads = thread::available_parallelism().unwrap().get();
    thread::scope(|scope| {
        for own in (0..threads).map(|thread| seeds.clone().skip(thread).step_by(threads)) {
            scope.spawn(move || {
                let start = start();
                own.for_each(|seed| run(&start, stories, ending, seed));
            });
        }
    });
    println!("{:.0} seeds a second", seeds.count() as f64 / began.elapsed().as_secs_f64());
}

/// Each of these once lost ready replicas.
#[test]
fn the_old_copies_stay_while_nothing_takes_their_place() {
    use self::moves::{Move::*, Object::Web, Watch::Policies};
    let (start, on) =
        (Fleet::running(), |clusters: &[&'static str], divided| Policy { clusters: clusters.into(), divided });
    let round = || Round { lagging: Vec::new() };
    for story in [
        vec![on(&["east"], false)],
        vec![on(&["north"], false), See(Policies), Crash(Web, 1), DeletePolicy],
        vec![DeleteWork(Web, "north"), on(&["west"], false), Outage("north"), round(), round()],
        vec![on(&["west"], false), round(), Membership("west")],
        vec![on(&["west"], true), round(), Membership("west"), DeletePolicy],
        vec![
            on(&moves::CLUSTERS, true),
            See(Policies),
            Pass(Web),
            Membership("north"),
            Membership("west"),
            on(&["north"], true),
        ],
    ] {
        let mut fleet = start.clone();
        let outcome = story.iter().try_for_each(|step| fleet.make(step)).and_then(|()| fleet.settle());
        assert!(outcome.is_ok(), "{story:?}: {outcome:?}");
    }
}

fn run(start: &Fleet, stories: Stories, ending: Ending, seed: u64) {
    let rng_seed = RngSeed::Fixed(seed);
    let config = Config { cases: 1, rng_seed, max_shrink_iters: 1000, failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(config).run(&stories(), |story| {
        let mut fleet = start.clone();
        story.iter().try_for_each(|step| fleet.make(step))?;
        ending(&mut fleet)
    });
    if let Err(TestError::Fail(why, story)) = &outcome {
        let story = Vec::from_iter(story.iter().map(|step| format!("{step:?}"))).join("\n  ");
        panic!("seed {seed}: {why}\n  {story}\nrepeat it with FLOTILLA_SEEDS={seed}..{}", seed + 1);
    }
    outcome.unwrap();
}
