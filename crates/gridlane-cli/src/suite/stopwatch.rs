//! Times launches, each with its wait.

use std::cell::RefCell;
use std::time::Instant;

use gridlane::{Buffer, Client, Element, Shader, Source};

use super::reference::Verdict;
use crate::output::Failure;

const RUNS: usize = 15;

/// Milliseconds.
pub struct Times {
    /// With tracing and compiling.
    pub first: f64,
    pub min: f64,
    pub median: f64,
}

pub struct Stopwatch<'a> {
    pub client: &'a Client,
    pub checked: bool,
    pub is_wgsl: bool,
    /// The latest.
    pub shader: RefCell<Option<Shader>>,
}

impl Stopwatch<'_> {
    pub(super) fn shader(&self, name: &str) -> gridlane::Result<Shader> {
        let shader = match self.shader.take().filter(|it| it.entry() == name) {
            Some(latest) => latest,
            None => {
                let source = Source::wgsl(super::wgsl::text(name).unwrap_or_default(), name);
                self.client
                    .compile_shader(source.with_file(format!("{name}.wgsl")))?
            }
        };
        self.shader.replace(Some(shader.clone()));
        Ok(shader)
    }

    /// Launches once, compares `output` with `wanted`, and then times further launches.
    pub(super) fn time<T: Element>(
        &self,
        mut output: Buffer<T>,
        wanted: Vec<T>,
        compare: fn(&[T], &[T]) -> Verdict,
        launch: impl Fn(&mut Buffer<T>) -> gridlane::Result<()>,
    ) -> Result<Times, Failure> {
        let once = |output: &mut Buffer<T>| -> gridlane::Result<f64> {
            let start = Instant::now();
            launch(output)?;
            self.client.sync()?;
            Ok(start.elapsed().as_secs_f64() * 1e3)
        };
        self.client.sync()?;
        let first = once(&mut output)?;
        compare(&self.client.read(&output)?, &wanted)
            .map_err(|reason| Failure::Failed(format!("wrong result: {reason}")))?;
        let mut times = [0.0; RUNS];
        for time in &mut times {
            *time = once(&mut output)?;
        }
        times.sort_by(f64::total_cmp);
        Ok(Times {
            first,
            min: times[0],
            median: times[RUNS / 2],
        })
    }
}

#[test]
fn a_wrong_result_gets_no_time() {
    let client = &Client::open("interpreter").unwrap();
    let watch = Stopwatch {
        client,
        checked: true,
        is_wgsl: false,
        shader: RefCell::default(),
    };
    let output = client.create(vec![1u32, 2]).unwrap();
    let outcome = watch.time(output, vec![1, 3], super::exact, |_| Ok(()));
    assert!(matches!(outcome, Err(Failure::Failed(message)) if message.contains("is 2, not 3")));
}
