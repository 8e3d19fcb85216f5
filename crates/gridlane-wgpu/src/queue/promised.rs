//! Commands on pages that have only been [promised](crate::promise).
//!
//! While the browser refuses such a page, its bytes are kept on the host. So a relocation that has gone on without
//! waiting loses nothing, and only launches fail.

use gridlane_runtime::backend::{Command, Cubes, Page, Span};
use gridlane_runtime::{Error, Result};

use super::finish::Completion;
use super::record::Recorder;
use super::staging::CHUNK_BYTES;
use super::transfer::{part, pieces};
use crate::promise::no_memory;

/// A read of so much fits one staging chunk.
const PIECE_BYTES: u64 = CHUNK_BYTES / 2;

fn spans(command: Command<'_>) -> impl Iterator<Item = Span> {
    let (first, second, bound) = match command {
        Command::Write { to: span, .. }
        | Command::Read { from: span, .. }
        | Command::Zero(span) => (Some(span), None, &[][..]),
        Command::Copy { from, to } => (Some(from), Some(to), &[][..]),
        Command::Launch(launch) => match launch.cubes {
            Cubes::Direct(_) => (None, None, launch.buffers),
            Cubes::Indirect(counts) => (Some(counts), None, launch.buffers),
        },
        _ => (None, None, &[][..]),
    };
    let all = first.into_iter().chain(second).chain(bound.iter().copied());
    all.filter(|span| span.bytes > 0)
}

impl Recorder {
    /// Gets buffers for a command's pages, and says whether it has them all.
    pub(super) async fn fulfil(&mut self, command: Command<'_>) -> Result<bool> {
        let mut has_all = true;
        for span in spans(command) {
            if self.pages.is_promised(span.page) {
                has_all &= self.fulfil_page(span.page).await?;
            }
        }
        Ok(has_all)
    }

    async fn fulfil_page(&mut self, page: Page) -> Result<bool> {
        // Pages that the pool gave up before it took this one are destroyed by then.
        self.flush_and_wait().await;
        let Some(promise) = self.pages.fulfil(page).await? else {
            return Ok(false);
        };
        let mut outcome = Ok(true);
        for (offset, block) in promise.into_blocks() {
            let bytes = (page.bytes() - offset).min(block.len() as u64);
            let to = Span {
                page,
                offset,
                bytes,
            };
            outcome = self.write(&block[..bytes as usize], to).and(outcome);
            self.uploads.shrink().await;
        }
        self.flush(Completion::Nothing);
        self.pages.end_promise(page);
        outcome
    }

    /// Carries out a command with a page that was refused. All earlier work has ended.
    pub(super) async fn run_on_host(&mut self, command: Command<'_>) -> Result<()> {
        let span = spans(command).next().ok_or_else(no_memory)?;
        for (start, bytes) in pieces(span.bytes, PIECE_BYTES) {
            let piece = |span| part(span, start, bytes);
            let (start, len) = (start as usize, bytes as usize);
            match command {
                Command::Write { from, to } => self.store(&from[start..][..len], piece(to)).await?,
                Command::Zero(span) => self.store(&vec![0; len], piece(span)).await?,
                Command::Copy { from, to } => {
                    let bytes = self.fetch(piece(from)).await?;
                    self.store(&bytes, piece(to)).await?;
                }
                Command::Read { from, to } => {
                    let bytes = self.fetch(piece(from)).await?;
                    // SAFETY: the command has room for the whole span at `to`, which nothing else uses meanwhile.
                    unsafe { to.add(start).copy_from_nonoverlapping(bytes.as_ptr(), len) };
                }
                _ => return Err(no_memory()),
            }
        }
        Ok(())
    }

    async fn fetch(&mut self, from: Span) -> Result<Vec<u8>> {
        if let Some(bytes) = self.pages.read_promised(from) {
            return Ok(bytes);
        }
        let mut bytes = vec![0; from.bytes as usize];
        self.read(from, bytes.as_mut_ptr())?;
        match self.flush_and_wait().await {
            true => Ok(bytes),
            false => Err(Error::Device("a copy's source could not be read".into())),
        }
    }

    async fn store(&mut self, from: &[u8], to: Span) -> Result<()> {
        if self.pages.is_promised(to.page) {
            return self.pages.write_promised(from, to).ok_or_else(no_memory);
        }
        self.write(from, to)?;
        self.uploads.shrink().await;
        Ok(())
    }
}
