//! Ranks on the stand-in for NVIDIA's driver, whose even GPUs are of one kind.

use gridlane::{Client, Settings};
use gridlane_cuda_double::Double;

use crate::launcher::on_ranks;

#[test]
fn ranks_open_only_their_own_gpu() {
    on_ranks(&[3], |world| {
        let mut settings = Settings::from_env()?.with_nvrtc(gridlane_cuda_double::install());
        settings.device = None;
        let own = 2 * world.local_rank();
        for settings in [settings.clone().with_device("cuda"), settings.clone()] {
            let client = world.open_with(&settings)?;
            assert_eq!(client.properties().id, format!("cuda:{own}"));
        }
        let opened = Double::all().filter(|gpu| gpu.calls("cuDevicePrimaryCtxRetain") > 0);
        assert_eq!(Vec::from_iter(opened.map(Double::index)), [own]);

        let named = world.open_with(&settings.clone().with_device("cuda:1"))?;
        assert_eq!(named.properties().id, "cuda:1");
        let once_round = Double::all().count() / 2;
        let again = Client::open_in_turn(&settings, once_round + 1)?;
        assert_eq!(again.properties().id, "cuda:2");
        Ok(())
    });
}
