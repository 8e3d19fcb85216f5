//! A kernel is traced and compiled once, and so is one that is refused.

use std::cell::Cell;
use std::fs;
use std::sync::mpsc;

use gridlane::{Client, Error, Result, Settings};
use gridlane_conformance::{on_every_device, reopen};

use super::kernels::{constant, mix, refused};
use super::{assert_fails, scratch_path, shuffled};

on_every_device!(
    each_key_is_traced_once,
    a_refusal_is_the_same_each_time_and_writes_nothing,
    a_panic_while_tracing_is_an_error_and_leaves_no_mark,
    tracing_holds_up_no_other_kernel,
    the_dump_folder_gets_each_kernel,
);

fn each_key_is_traced_once(client: &Client) -> Result<()> {
    let (traces, mut out) = (Cell::new(0), client.empty(1)?);
    for value in [1, 2, 1, 2, 1] {
        constant(&client.stream(), &mut out, (value, 1), || {
            traces.set(traces.get() + 1)
        })?;
        assert_eq!(client.read(&out)?, [value]);
    }
    assert_eq!(traces.get(), 2);
    Ok(())
}

fn a_refusal_is_the_same_each_time_and_writes_nothing(client: &Client) -> Result<()> {
    let (traces, mut out) = (Cell::new(0), client.create(&[9])?);
    let errors = [(); 3].map(|()| refused(client, &mut out, || traces.set(traces.get() + 1)));
    assert!(matches!(errors[0], Err(Error::Unsupported { .. })));
    let first = errors[0].clone().unwrap_err().to_string();
    let limit = client.properties().max_shared_bytes.to_string();
    errors
        .into_iter()
        .for_each(|error| assert_fails(error, &[&first, "`constant`", &limit]));
    assert_eq!((traces.get(), client.read(&out)?), (1, vec![9]));
    Ok(())
}

fn a_panic_while_tracing_is_an_error_and_leaves_no_mark(client: &Client) -> Result<()> {
    let mut out = client.create(&[9])?;
    let panicked = constant(client, &mut out, (5, 1), || panic!("no such width"));
    assert_fails(panicked, &["`constant`", "no such width"]);
    assert_eq!(client.read(&out)?, [9]);
    constant(client, &mut out, (5, 1), || ())?;
    assert_eq!(client.read(&out)?, [5]);
    Ok(())
}

fn tracing_holds_up_no_other_kernel(client: &Client) -> Result<()> {
    let ((started, has_started), (finish, may_finish)) = (mpsc::channel(), mpsc::channel());
    let (x, mut slow, mut quick) = (client.create(&[1])?, client.empty(1)?, client.empty(1)?);
    std::thread::scope(|scope| {
        let tracer = scope.spawn(|| {
            constant(client, &mut slow, (7, 1), move || {
                started.send(()).unwrap();
                may_finish.recv().unwrap()
            })
        });
        has_started.recv().unwrap();
        let read = mix(client, [&x, &x], &mut quick).and_then(|()| client.read(&quick));
        finish.send(()).unwrap();
        assert_eq!(read?, [4]);
        tracer.join().unwrap()
    })?;
    assert_eq!(client.read(&slow)?, [7]);
    Ok(())
}

fn the_dump_folder_gets_each_kernel(client: &Client) -> Result<()> {
    let folder = scratch_path().join("nested");
    let client = reopen(client, |settings| settings.with_dump(&folder));
    for value in [1234, 5678, 1234] {
        constant(&client, &mut client.empty(1)?, (value, 1), || ())?;
    }
    let files: Vec<_> = fs::read_dir(&folder)
        .unwrap()
        .map(|file| file.unwrap().path())
        .collect();
    let (ir, code): (Vec<_>, Vec<_>) = files
        .iter()
        .partition(|file| file.extension().unwrap() == "ir");
    let listings: Vec<_> = ir
        .iter()
        .map(|file| fs::read_to_string(file).unwrap())
        .collect();
    assert_eq!(listings.len(), 2);
    assert!(
        ["1234", "5678"]
            .iter()
            .all(|value| listings.iter().any(|text| text.contains(value)))
    );
    assert!(files.iter().all(|file| {
        file.file_name()
            .unwrap()
            .to_str()
            .unwrap()
            .starts_with("constant-")
    }));
    assert_eq!(code.is_empty(), client.properties().id == "interpreter");

    let beneath_a_file = client.settings().clone().with_dump(files[0].join("folder"));
    assert_fails(
        Client::open_with(&beneath_a_file),
        &["GRIDLANE_DUMP", "folder"],
    );
    Ok(())
}

#[test]
fn endless_variants_push_out_only_kernels_that_are_not_in_use() -> Result<()> {
    let (client, _) = shuffled::open(&Settings::default());
    let (traces, mut out) = (Cell::new(0), client.empty(1)?);
    let mut launch = |value| {
        constant(&client, &mut out, (value, 1), || {
            traces.set(traces.get() + 1)
        })
    };
    for value in 1..=4200 {
        launch(0)?;
        launch(value)?;
    }
    assert_eq!(traces.get(), 4201);
    launch(1)?;
    assert_eq!((traces.get(), client.read(&out)?), (4202, vec![1]));
    Ok(())
}
