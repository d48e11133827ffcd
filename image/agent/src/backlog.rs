//! The end of a process's output, in memory, for readers that come and go.

use std::collections::VecDeque;
use std::ops::Range;

use sandyard_protocol::socket::CHUNK_BYTES;
use tokio::sync::watch;

/// Offsets count from the first byte ever pushed. A slow reader never holds up the writer.
#[derive(Clone)]
pub struct Backlog(watch::Sender<Ring>);

struct Ring {
    bytes: VecDeque<u8>,
    limit: usize,
    start: u64,
    exit_code: Option<i32>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Read {
    Bytes(Vec<u8>),
    /// The offset is older than what is kept.
    Dropped,
    Exit(i32),
}

impl Backlog {
    pub fn new(limit: usize) -> Self {
        Self(watch::Sender::new(Ring { bytes: VecDeque::new(), limit, start: 0, exit_code: None }))
    }

    pub fn push(&self, new: &[u8]) {
        self.0.send_modify(|ring| {
            let excess = (ring.bytes.len() + new.len()).saturating_sub(ring.limit);
            let from_old = excess.min(ring.bytes.len());
            ring.bytes.drain(..from_old);
            ring.start += excess as u64;
            let new = &new[excess - from_old..];
            // Left to itself, the deque would grow past the limit and then cycle through it all.
            let room = (ring.bytes.len() + new.len()).next_power_of_two().min(ring.limit);
            ring.bytes.reserve_exact(room - ring.bytes.len());
            ring.bytes.extend(new);
        });
    }

    pub fn end(&self, exit_code: i32) {
        self.0.send_modify(|ring| ring.exit_code = Some(exit_code));
    }

    pub fn kept(&self) -> Range<u64> {
        self.0.borrow().kept()
    }

    /// Waits until there is something at the offset, or the process has ended.
    pub async fn read(&self, offset: u64) -> Read {
        let mut changes = self.0.subscribe();
        let ready = |ring: &Ring| offset < ring.kept().end || ring.exit_code.is_some();
        let ring = changes.wait_for(ready).await.expect("this is a sender");
        match (offset.checked_sub(ring.start), ring.exit_code) {
            (None, _) => Read::Dropped,
            (_, Some(code)) if offset >= ring.kept().end => Read::Exit(code),
            (Some(skip), _) => {
                let (skip, (front, back)) = (skip as usize, ring.bytes.as_slices());
                let rest = skip
                    .checked_sub(front.len())
                    .map_or_else(|| &front[skip..], |skip| &back[skip..]);
                Read::Bytes(rest[..rest.len().min(CHUNK_BYTES)].to_vec())
            }
        }
    }
}

impl Ring {
    fn kept(&self) -> Range<u64> {
        self.start..self.start + self.bytes.len() as u64
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn any_kept_offset_reads_on_to_the_end() {
        let all: Vec<u8> = (0..100).collect();
        for chunk_length in [1, 3, 7, 10, 11, 100] {
            let backlog = Backlog::new(10);
            all.chunks(chunk_length).for_each(|chunk| backlog.push(chunk));
            backlog.end(3);
            assert_eq!((backlog.kept(), backlog.read(89).await), (90..100, Read::Dropped));
            for start in 90..=100 {
                let mut read = Vec::new();
                while let Read::Bytes(bytes) = backlog.read(start + read.len() as u64).await {
                    read.extend(bytes);
                }
                assert_eq!(read, all[start as usize..]);
            }
            assert_eq!(backlog.read(100).await, Read::Exit(3));
        }
    }
}
