//! What training through Burn's own API costs.

use burn::optim::{AdamConfig, GradientsParams};
use burn::prelude::*;
use burn_examples::cnn::{Cnn, learn};
use burn_examples::shapes;
use gridlane::{Client, Settings};

fn open(settings: impl FnOnce(Settings) -> Settings) -> (Client, Device) {
    let client =
        Client::open_with(&settings(Settings::from_env().unwrap().with_device("cpu"))).unwrap();
    let device = Device::new(gridlane_burn::Device::new(&client).unwrap());
    (client, device.autodiff())
}

/// Gives each step's loss to `after`.
fn train(device: &Device, steps: usize, mut after: impl FnMut(usize, f32)) {
    device.seed(1);
    let (mut model, mut optimiser) = (Cnn::new(24, [16, 16], 4, device), AdamConfig::new().init());
    let rng = &mut fastrand::Rng::with_seed(1);
    for step in 0..steps {
        let (images, labels) = shapes::batch(rng, 32, 24, device);
        let (scores, loss);
        scores = model.forward(images);
        (model, loss) = learn(model, &mut optimiser, scores, labels);
        after(step, loss.try_into_scalar().unwrap());
    }
}

#[test]
fn a_thousand_steps_hold_memory_flat_under_a_tight_budget() {
    let (client, device) = open(|it| it);
    train(&device, 5, |_, _| {});
    let budget = client.memory_usage().peak_live_bytes * 105 / 100;

    let (client, device) = open(|it| it.with_memory_budget(budget).with_spill(false));
    let (mut losses, mut live) = (Vec::new(), Vec::new());
    train(&device, 1000, |step, loss| {
        losses.push(loss);
        if step % 100 == 99 {
            live.push(device.memory_pool_usage().unwrap().bytes_in_use);
        }
    });
    assert_eq!(live, [live[0]; 10]);
    assert!(client.memory_usage().peak_reserved_bytes <= budget);
    let mean = |losses: &[f32]| losses.iter().sum::<f32>() / losses.len() as f32;
    assert!(mean(&losses[950..]) < mean(&losses[..50]) / 2.0);
}

#[test]
fn a_second_start_compiles_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let [first, second] = [(); 2].map(|()| {
        let (client, device) = open(|it| it.with_cache(folder.path()));
        train(&device, 3, |_, _| {});
        device.sync().unwrap();
        client.cache_stats()
    });
    assert!(first.kernels_compiled > 10);
    assert_eq!(second.kernels_compiled, 0);
}

#[test]
fn adam_takes_one_kernel_for_each_tensor() {
    let (client, device) = open(|it| it);
    let (mut model, mut optimiser) = (Cnn::new(12, [8, 8], 4, &device), AdamConfig::new().init());
    for _ in 0..3 {
        let loss = model.forward(Tensor::ones([2, 1, 12, 12], &device)).sum();
        let gradients = GradientsParams::from_grads(loss.backward(), &model);
        device.sync().unwrap();
        let step = client.profile_kernels(|| {
            let model = optimiser.step(1e-3, model, gradients);
            device.sync().unwrap();
            Ok(model)
        });
        let profile;
        (model, profile) = step.unwrap();
        assert_eq!(
            profile.kernels.iter().map(|it| it.launches).sum::<u64>(),
            6,
            "{profile}"
        );
    }
}

#[test]
fn a_step_still_fuses_when_it_follows_the_gradients_with_no_sync() {
    let (client, device) = open(|it| it);
    let run = client.profile_kernels(|| {
        train(&device, 10, |_, _| {});
        device.sync().unwrap();
        Ok(())
    });
    let profile = run.unwrap().1;
    let maps = profile.kernels.iter().filter(|it| it.name == "burn_map");
    assert!(
        maps.map(|it| it.launches).sum::<u64>() < 10 * 25,
        "{profile}"
    );
}
