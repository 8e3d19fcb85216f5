//! Downloads, from a hub of our own on the loopback address.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use crate::reference::Tiny;
use crate::{fails, gpt2, succeeds};

/// Serves the tiny model as `org/tiny` to those who have the token, and breaks off its weights the first time. Gives its address.
fn serve() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = format!("http://{}", listener.local_addr().unwrap());
    let answer = move |files: Vec<(&str, Vec<u8>)>| {
        let mut has_broken_off = false;
        for stream in listener.incoming() {
            let mut stream = stream.unwrap();
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request: Vec<String> = lines.take_while(|line| !line.is_empty()).collect();
            let has_token = request.iter().any(|line| line.ends_with("Bearer saved"));
            let asked = |(name, _): &&(&str, _)| {
                has_token && request[0].contains(&format!(" /org/tiny/resolve/main/{name} "))
            };
            let Some((name, body)) = files.iter().find(asked) else {
                let head = "HTTP/1.1 404 Not Found\r\nConnection: close\r\nContent-Length: 0";
                write!(stream, "{head}\r\n\r\n").unwrap();
                continue;
            };
            let (len, commit) = (body.len(), "c".repeat(40));
            let head = format!("HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Length: {len}");
            write!(
                stream,
                "{head}\r\nETag: \"{len}\"\r\nX-Repo-Commit: {commit}\r\n\r\n"
            )
            .unwrap();
            if request[0].starts_with("HEAD") {
                continue;
            }
            let breaks_off =
                *name == "model.safetensors" && !std::mem::replace(&mut has_broken_off, true);
            stream
                .write_all(&body[..body.len() - usize::from(breaks_off)])
                .unwrap();
        }
    };
    let folder = Tiny::new().folder();
    let files = ["config.json", "tokenizer.json", "model.safetensors"]
        .map(|name| (name, fs::read(folder.path().join(name)).unwrap()));
    thread::spawn(move || answer(files.into()));
    address
}

fn from(hub: &str, home: &Path, name: &str) -> Command {
    let mut command = gpt2();
    command.args(["--prompt", "a", "--tokens", "0", "--model", name]);
    command
        .env("HF_ENDPOINT", hub)
        .env("HF_HOME", home)
        .env("NO_PROXY", "127.0.0.1");
    command
        .env_remove("HF_HUB_CACHE")
        .env_remove("HF_HUB_OFFLINE")
        .env_remove("HF_TOKEN_PATH")
        .env_remove("HF_TOKEN");
    command
}

#[test]
fn only_whole_downloads_are_kept() {
    let (hub, home) = (serve(), tempfile::tempdir().unwrap());
    let run = |name| from(&hub, home.path(), name);
    fails(
        &mut run("org/tiny"),
        1,
        "cannot download `config.json` of `org/tiny`",
    );
    fs::write(home.path().join("token"), "saved\n").unwrap();
    fails(&mut run("org/absent"), 1, "check the name");
    fails(&mut run("org/../tiny"), 1, "neither a folder nor a name");
    fails(
        run("org/tiny").env("HF_HUB_OFFLINE", "1"),
        1,
        "HF_HUB_OFFLINE is set",
    );
    fails(
        &mut run("org/tiny"),
        1,
        "cannot download `model.safetensors`",
    );
    succeeds(run("org/tiny").env("HF_HUB_OFFLINE", "False"));
    let snapshot = home
        .path()
        .join("hub/models--org--tiny/snapshots")
        .join("c".repeat(40));
    assert_eq!(fs::read_dir(snapshot).unwrap().count(), 3);
    succeeds(run("org/tiny").env("HF_HUB_OFFLINE", "1"));

    let cached = home.path().join("hub/models--org--cached");
    Tiny::new().write_to(&cached.join("snapshots/abc"));
    fs::create_dir(cached.join("refs")).unwrap();
    fs::write(cached.join("refs/main"), "abc").unwrap();
    succeeds(&mut run("org/cached"));
}
