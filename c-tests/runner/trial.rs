//! Runs named tests a few at a time, and reports them.

use std::num::NonZeroUsize;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use anyhow::Result;

pub struct Trial<'a> {
    pub name: String,
    body: Body<'a>,
}

enum Body<'a> {
    Run(Box<dyn Fn() -> Result<()> + Sync + 'a>),
    LeftOut { reason: String },
}

#[derive(PartialEq)]
enum TestResult {
    Passed,
    Failed,
    LeftOut,
}

impl<'a> Trial<'a> {
    pub fn new(name: String, body: impl Fn() -> Result<()> + Sync + 'a) -> Self {
        Self { name, body: Body::Run(Box::new(body)) }
    }

    pub fn left_out(name: String, reason: &str) -> Self {
        Self { name, body: Body::LeftOut { reason: reason.into() } }
    }

    fn run(&self) -> TestResult {
        let start = Instant::now();
        let result = match &self.body {
            Body::Run(body) => body(),
            Body::LeftOut { reason } => {
                println!("left out {}: {reason}", self.name);
                return TestResult::LeftOut;
            }
        };
        let heading = format!("{} ({:.2} s)", self.name, start.elapsed().as_secs_f64());
        match result {
            Ok(()) => {
                println!("ok       {heading}");
                TestResult::Passed
            }
            Err(error) => {
                println!("FAILED   {heading}\n    {}", format!("{error:#}").trim_end().replace('\n', "\n    "));
                TestResult::Failed
            }
        }
    }
}

/// Returns whether something passed and nothing failed.
pub fn run_all(trials: &[Trial], jobs: NonZeroUsize) -> bool {
    let results = map_in_parallel(trials, jobs, Trial::run);
    let count = |wanted: TestResult| results.iter().filter(|result| **result == wanted).count();
    let (passed, failed, left_out) = (count(TestResult::Passed), count(TestResult::Failed), count(TestResult::LeftOut));
    println!();
    for (trial, _) in trials.iter().zip(&results).filter(|(_, result)| **result == TestResult::Failed) {
        println!("failed: {}", trial.name);
    }
    if left_out > 0 {
        println!("{left_out} left out");
    }
    println!("{passed} passed, {failed} failed");
    passed > 0 && failed == 0
}

pub fn map_in_parallel<T: Sync, R: Send>(items: &[T], threads: NonZeroUsize, map: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::new()));
    std::thread::scope(|scope| {
        for _ in 0..threads.get() {
            scope.spawn(|| {
                while let index = next.fetch_add(1, Relaxed)
                    && let Some(item) = items.get(index)
                {
                    let result = map(item);
                    results.lock().expect("a push does not panic").push((index, result));
                }
            });
        }
    });
    let mut results = results.into_inner().expect("a push does not panic");
    results.sort_by_key(|(index, _)| *index);
    results.into_iter().map(|(_, result)| result).collect()
}
