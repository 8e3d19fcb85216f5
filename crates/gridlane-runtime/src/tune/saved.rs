//! Lets work be tried out on the real buffers, where there is no room for copies of them.

use std::sync::Arc;

use crate::buffer::{Hold, View};
use crate::server::{Action, Region, Step};
use crate::{Buffer, Client, Error, Result};

enum Contents {
    Written(Arc<Vec<u8>>),
    /// With the reason why it cannot be read, if it has one.
    Unwritten(Option<Error>),
}

/// What some regions held, in the host's memory.
pub(super) struct Saved(Vec<(Region, Contents)>);

fn fill(client: &Client, region: Region, action: Action) -> Result<()> {
    let step = Step {
        action,
        accesses: [region.written()][..].into(),
        nanos: 0,
    };
    client.run_steps(&[step])
}

impl Saved {
    /// The caller holds the regions' buffers.
    pub(super) fn of(client: &Client, regions: &[Region]) -> Result<Self> {
        let device = client.device();
        let save = |&region: &Region| {
            let Region { buffer, bytes } = region;
            if let Some(refusal) = device.channel.call(|server| server.unwritten(buffer)) {
                return Ok((region, Contents::Unwritten(refusal)));
            }
            assert!(device.channel.call(|server| server.hold(buffer)));
            let view = View::new(Hold::new(device, Some(buffer)), bytes.end).part(bytes);
            let data = client.read(&Buffer::of_bytes(view))?;
            Ok((region, Contents::Written(Arc::new(data))))
        };
        regions.iter().map(save).collect::<Result<_>>().map(Self)
    }

    /// Gives every candidate the same start, as a [`Shadow`](super::shadow::Shadow) does.
    pub(super) fn zero_unwritten(&self, client: &Client) -> Result<()> {
        let mut unwritten = (self.0.iter()).filter(|it| matches!(it.1, Contents::Unwritten(_)));
        unwritten.try_for_each(|&(region, _)| fill(client, region, Action::Zero))
    }

    /// Puts it all back, which also clears whatever failure the trial has left there.
    pub(super) fn restore(self, client: &Client) -> Result<()> {
        let channel = &client.device().channel;
        for (region, contents) in self.0 {
            match contents {
                Contents::Written(data) => {
                    let initial = false;
                    fill(client, region, Action::Write { data, initial })?;
                }
                Contents::Unwritten(refusal) => {
                    fill(client, region, Action::Discard)?;
                    channel.call(|server| server.set_unwritten(region.buffer, refusal));
                }
            }
        }
        client.sync()
    }
}
