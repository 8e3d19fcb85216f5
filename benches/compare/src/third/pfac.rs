//! Many patterns sought in a text at once, as in intrusion detection: each unit walks a trie from
//! its own byte (parallel failureless Aho-Corasick).

use crate::case::prelude::*;

/// No edge leads back to the root, so its number marks a missing edge.
const TRAP: u16 = 0;

/// The longest pattern that starts at `start`, counted from 1, or 0.
#[device]
#[inline(always)]
fn longest(next: &[u16], accepts: &[u16], text: &[u8], start: usize) -> u16 {
    let (mut state, mut found) = (0u16, 0);
    for &byte in &text[start..] {
        state = next[usize::from(state) * 256 + usize::from(byte)];
        if state == TRAP {
            break;
        }
        let pattern = accepts[usize::from(state)];
        if pattern != 0 {
            found = pattern;
        }
    }
    found
}

#[kernel]
fn pfac(next: &[u16], accepts: &[u16], text: &[u8], matches: &mut [u16]) {
    let start = ABSOLUTE_POS;
    if start < text.len() {
        matches[start] = longest(next, accepts, text, start);
    }
}

pub fn run(trial: &Trial) -> Result<()> {
    let (n, patterns) = std::hint::black_box((1 << 20, 1000u16));
    let word = |id: usize| {
        (0..3 + hash(id, 33) as usize % 8).map(move |k| b'a' + (hash(16 * id + k, 34) % 26) as u8)
    };
    let (mut trie, mut ends) = (vec![TRAP; 256], vec![0u16]);
    for pattern in 0..patterns {
        let mut state = 0;
        for byte in word(pattern.into()) {
            let edge = state * 256 + usize::from(byte);
            if trie[edge] == TRAP {
                trie[edge] = ends.len() as u16;
                trie.extend([TRAP; 256]);
                ends.push(0);
            }
            state = trie[edge].into();
        }
        ends[state] = pattern + 1;
    }
    // One word in 20 is a pattern.
    let words = (0..).map(|i| word(hash(i, 35) as usize % (20 * usize::from(patterns))));
    let prose: Vec<u8> = words.flat_map(|word| word.chain(*b" ")).take(n).collect();
    let mut want = vec![0u16; n];
    trial.rayon(|| {
        want.par_iter_mut()
            .enumerate()
            .for_each(|(start, found)| *found = longest(&trie, &ends, &prose, start));
    })?;

    let grid = Grid::new(n / 256, 256);
    let got = match trial.contestant {
        Rayon => return Ok(()),
        Gridlane(client) => {
            let (next, accepts) = (client.create(&trie)?, client.create(&ends)?);
            let (text, mut matches) = (client.create(&prose)?, client.zeros(n)?);
            trial.time(|| launch!(pfac(client, grid, &next, &accepts, &text, &mut matches)))?;
            client.read(&matches)?
        }
        Peer(peer) => {
            let (next, accepts) = (peer.create(&trie)?, peer.create(&ends)?);
            let (text, matches) = (peer.create(&prose)?, peer.zeros(n)?);
            trial.time(|| peer.launch(grid, &(next, accepts, text, matches, n as i32)))?;
            peer.read(matches)?
        }
    };
    Tolerance::EXACT.check::<u16>(&got, &want)
}
