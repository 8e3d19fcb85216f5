//! What no client can see or bring about, such as what only Metal can do to a submission.

use std::sync::Arc;
use std::time::Instant;

use futures_channel::mpsc::unbounded;
use gridlane_lower::Lowered;
use gridlane_runtime::Settings;
use pollster::block_on;

use super::clock::TickScale;
use super::launch::Arguments;
use super::record::{MAX_PASSES, Recorder};
use super::transfer::part;
use super::{Timeline, finish};
use crate::adapter::{self, Demands};
use crate::gpu::Gpu;
use crate::pages::Pages;
use crate::program::Program;
use crate::wgsl::Binding;

const COPY: &str = r#"kernel "copy", cube 1x1x1, unchecked, fused
  m0 "from": buffer 0, size 4, align 4
  m1 "to": mut buffer 1, size 4, align 4
{
  %0: usize = cubepos(x)
  %1: u32 = load m0[%0]
  store m1[%0], %1
}"#;

/// Runs `test` with a recorder that has each submission confirmed, and a way to add a pass to it.
fn with_recorder(test: impl FnOnce(&mut Recorder, &dyn Fn(&mut Recorder))) {
    let (device, queue) = adapter::request_device(0, Demands::Least).unwrap();
    let target = adapter::target(&device, &[], &Settings::default()).unwrap();
    let properties = adapter::properties("wgpu".into(), &device, &target);
    let gpu = Arc::new(Gpu::new(device, queue, target));
    let pages = Arc::new(Pages::new(Arc::clone(&gpu)));
    let page = pages
        .add(256)
        .map_err(gridlane_runtime::Error::from)
        .unwrap();
    let ((submissions, to_finish), timeline) = (unbounded(), Arc::<Timeline>::default());
    let finisher = (submissions, Arc::clone(&timeline));
    let mut recorder = Recorder::new(Arc::clone(&gpu), pages, properties, finisher, true).unwrap();
    let scale = TickScale::new(&gpu);
    let finishing =
        std::thread::spawn(move || block_on(finish::run(gpu, timeline, scale, to_finish)));
    test(&mut recorder, &|recorder| {
        recorder.zero(page).unwrap();
        // Only a shader can copy a single byte.
        recorder.copy(part(page, 0, 1), part(page, 9, 1)).unwrap();
    });
    drop(recorder);
    finishing.join().unwrap();
}

#[test]
fn a_pass_that_was_cut_off_fails_its_submission_and_no_other() {
    with_recorder(|recorder, add_pass| {
        for killed in [None, Some(0), None, Some(1), Some(2), None] {
            for pass in 0..3 {
                add_pass(recorder);
                if killed == Some(pass) {
                    recorder.kill_pass();
                }
            }
            assert_eq!(
                block_on(recorder.flush_and_wait()),
                killed.is_none(),
                "{killed:?}"
            );
        }
    });
}

#[test]
fn many_passes_are_spread_over_submissions() {
    with_recorder(|recorder, add_pass| {
        for _ in 0..1500 {
            add_pass(recorder);
            assert!(recorder.passes <= MAX_PASSES);
        }
        assert!(block_on(recorder.flush_and_wait()));
    });
}

#[test]
fn a_kernel_that_runs_often_gets_bindings_for_reading_where_its_pages_allow() {
    with_recorder(|recorder, _| {
        let kernel = COPY.parse().unwrap();
        let variant = Lowered::new(&kernel, &recorder.gpu.target.capabilities())
            .unwrap()
            .general();
        let program = Program::new(&recorder.gpu, variant, false).unwrap();
        let [from, to] = [(); 2].map(|()| {
            recorder
                .pages
                .add(256)
                .map_err(gridlane_runtime::Error::from)
                .unwrap()
        });
        let start = Instant::now();
        while program.pipeline_for(u64::from).number == program.pipeline.number {
            assert!(start.elapsed().as_secs() < 120, "it was never compiled");
            std::thread::yield_now();
        }
        assert_eq!(program.pipeline_for(|_| 1).number, program.pipeline.number);

        let (pipeline, mut copied) = (program.pipeline_for(u64::from), [0_u8; 4]);
        assert_eq!(pipeline.interface.read_only, [Binding::Buffer(0)]);
        recorder.write(&[1, 2, 3, 4], part(from, 0, 4)).unwrap();
        let arguments = Arguments {
            cubes: [1; 3],
            buffers: &[from, to],
            scalars: &[],
            gathered: None,
        };
        recorder.dispatch(pipeline, &arguments).unwrap();
        recorder.read(part(to, 0, 4), copied.as_mut_ptr()).unwrap();
        assert!(block_on(recorder.flush_and_wait()));
        assert_eq!(copied, [1, 2, 3, 4]);
    });
}
