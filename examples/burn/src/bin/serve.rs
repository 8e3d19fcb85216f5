//! Serves a Gridlane device to Burn programs that have not been patched.

use std::error::Error;
use std::net::{SocketAddr, TcpListener};
use std::process::ExitCode;

use burn_remote::server::{BackendServer, WebSocketTransport};
use clap::Parser;
use gridlane_burn::{Device, Fused};

/// Serves a device to `burn-remote` clients. GRIDLANE_DEVICE chooses it.
#[derive(Parser)]
struct Options {
    /// Where to listen. Whoever can reach it can use the device, with no password
    #[arg(long, default_value = "127.0.0.1:3000")]
    address: SocketAddr,
}

fn serve(Options { address }: Options) -> Result<(), Box<dyn Error>> {
    let device = Device::default();
    device.client()?;
    let listener = TcpListener::bind(address)
        .map_err(|cause| format!("cannot listen on {address}: {cause}"))?;
    println!("serving {device} at ws://{}", listener.local_addr()?);
    Ok(BackendServer::<Fused>::new([device]).serve(WebSocketTransport::from_listener(listener))?)
}

fn main() -> ExitCode {
    serve(Options::parse()).map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
