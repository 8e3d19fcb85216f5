//! Runs CubeCL in a process of its own, which is stopped between its turns. Its server's thread
//! wakes every 150 µs even when idle, and took up to a quarter of two cores from the other side.

use std::io::{BufRead, BufReader, Lines, Write, stdin};
use std::process::{Child, ChildStdout, Command, Stdio};

use crate::cube::Cube;
use crate::suite::{Side, prepare};
use crate::{Outcome, milliseconds};

/// The argument that makes this program the child.
pub const FLAG: &str = "--serve-cubecl";

/// The child: names its adapter, and then answers each line with the time of one run.
pub fn serve(name: &str) -> Outcome {
    let cube = Cube::open();
    let mut run = prepare(name, Side::CubeCl(&cube))?;
    println!("{}", cube.adapter);
    for _ in stdin().lines() {
        println!("{}", milliseconds(&mut run)?);
    }
    Ok(())
}

pub struct Apart {
    child: Child,
    answers: Lines<BufReader<ChildStdout>>,
    pub adapter: String,
}

impl Apart {
    pub fn start(name: &str) -> Outcome<Self> {
        let mut child = Command::new(std::env::current_exe()?)
            .args([FLAG, name])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let answers = BufReader::new(child.stdout.take().ok_or("no pipe")?).lines();
        let mut apart = Self {
            child,
            answers,
            adapter: String::new(),
        };
        apart.adapter = apart.answer()?;
        Ok(apart)
    }

    pub fn milliseconds(&mut self) -> Outcome<f64> {
        self.signal(libc::SIGCONT);
        writeln!(self.child.stdin.as_ref().ok_or("no pipe")?)?;
        Ok(self.answer()?.parse()?)
    }

    fn answer(&mut self) -> Outcome<String> {
        let answer = self.answers.next().ok_or("CubeCL's process failed")??;
        self.signal(libc::SIGSTOP);
        Ok(answer)
    }

    fn signal(&self, signal: i32) {
        // SAFETY: the child has not been waited for, so the id is still its own.
        unsafe { libc::kill(self.child.id() as i32, signal) };
    }
}

impl Drop for Apart {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
