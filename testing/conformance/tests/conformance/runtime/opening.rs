//! Which device an id gives. Each test that sets variables runs in a process of its own.

use gridlane::{Client, Error, Result, Settings, devices};

use super::assert_fails;
use super::kernels::mix;
use gridlane_conformance::process::{is_child, run_child};

fn assert_works(client: &Client) {
    let (x, mut out) = (client.create(&[1, 2]).unwrap(), client.empty(2).unwrap());
    mix(client, [&x, &x], &mut out).unwrap();
    assert_eq!(client.read(&out).unwrap(), [4, 8]);
}

#[test]
fn opening_twice_shares_a_server_and_a_budget() -> Result<()> {
    if !is_child() {
        assert_eq!(run_child(&[("GRIDLANE_MEMORY_BUDGET", "4 MiB")]), "");
        return Ok(());
    }
    let buffer = Client::open("interpreter")?.zeros::<u8>(3 << 20)?;
    let again = Client::open(" Interpreter:0")?;
    assert_eq!(again.read(&buffer.slice(..2)?)?, [0, 0]);
    assert_fails(again.empty::<u8>(3 << 20), &["out of memory", "4.0 MiB"]);

    let private = Client::open_with(&Settings::from_env()?.with_device("interpreter"))?;
    assert!(again.same_device(&again.stream()) && !again.same_device(&private));
    private.empty::<u8>(3 << 20).map(drop)
}

#[test]
fn a_missing_device_is_an_error_and_the_cpu_still_opens() -> Result<()> {
    for id in ["cuda:99", "wgpu:99"] {
        assert!(
            matches!(Client::open(id), Err(Error::Unavailable { .. })),
            "{id}"
        );
    }
    for id in ["", "gpu", "cpu:1", "cuda:", "cuda:-1", "wgpu:1:2"] {
        assert_fails(Client::open(id), &[&format!("`{id}`"), "`interpreter`"]);
    }
    assert_fails(
        Client::open_with(&Settings::default().with_cpu_threads(0)),
        &["GRIDLANE_CPU_THREADS"],
    );
    assert_works(&Client::open("cpu")?);
    Ok(())
}

#[test]
fn every_listed_device_opens() -> Result<()> {
    let listed = devices()?;
    assert!(
        ["cpu", "interpreter"]
            .iter()
            .all(|id| listed.iter().any(|device| device.id == *id))
    );
    for device in listed {
        let client = Client::open(&device.id)?;
        assert_eq!(client.properties().engine, device.engine);
        assert_works(&client);
    }
    Ok(())
}

#[test]
fn the_default_device_comes_from_the_environment() -> Result<()> {
    if !is_child() {
        assert_eq!(
            run_child(&[("GRIDLANE_DEVICE", "interpreter")]),
            "interpreter\n"
        );
        let refusal = run_child(&[("GRIDLANE_DEVICE", "abacus")]);
        assert!(
            refusal.starts_with("GRIDLANE_DEVICE is `abacus`, but it takes `cpu`"),
            "{refusal}"
        );
        let refusal = run_child(&[("GRIDLANE_MEMORY_BUDGET", "lots")]);
        assert!(
            refusal.starts_with("GRIDLANE_MEMORY_BUDGET is `lots`"),
            "{refusal}"
        );
        return Ok(());
    }
    match Client::open_default() {
        Ok(client) => eprintln!("{}", client.properties().id),
        Err(error) => eprintln!("{error}"),
    }
    Ok(())
}

#[test]
fn sanitizing_sends_every_open_to_the_sanitizer() -> Result<()> {
    if !is_child() {
        assert_eq!(run_child(&[("GRIDLANE_SANITIZE", "1")]), "");
        return Ok(());
    }
    for client in [
        Client::open("cpu")?,
        Client::open("cuda:3")?,
        Client::open_default()?,
    ] {
        let (unwritten, mut out) = (client.empty(1)?, client.empty(1)?);
        mix(&client, [&unwritten, &unwritten], &mut out)?;
        assert!(matches!(client.read(&out), Err(Error::Sanitizer(_))));
        assert_works(&client);
    }
    Ok(())
}
