//! What only Metal can do to a submission, done by hand on whichever adapter there is.

use std::sync::Arc;
use std::sync::mpsc::channel;

use gridlane_runtime::Settings;

use super::record::{MAX_PASSES, Recorder};
use super::transfer::part;
use super::{Timeline, finish};
use crate::adapter::{self, Demands};
use crate::gpu::Gpu;
use crate::pages::Pages;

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
    let ((submissions, to_finish), timeline) = (channel(), Arc::<Timeline>::default());
    let finisher = (submissions, Arc::clone(&timeline));
    let mut recorder = Recorder::new(Arc::clone(&gpu), pages, properties, finisher, true).unwrap();
    let finishing = std::thread::spawn(move || finish::run(&gpu, &timeline, &to_finish));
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
            assert_eq!(recorder.flush_and_wait(), killed.is_none(), "{killed:?}");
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
        assert!(recorder.flush_and_wait());
    });
}
