//! An app's WebSocket, passed on unchanged but for pings.
//!
//! A page's socket can be silent for hours, and behind a vendor's proxy TCP does not tell that the
//! laptop was closed. The browser's pongs go on to the app, which the protocol obliges to bear them.

use std::io;
use std::time::Duration;

use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader,
    BufWriter, copy_buf, split,
};
use tokio::time::{Instant, timeout, timeout_at};

const PING: [u8; 2] = [0x89, 0];
const PING_INTERVAL: Duration = Duration::from_secs(20);
const MAX_SILENCE: Duration = Duration::from_secs(60);

pub async fn relay(
    browser: impl AsyncRead + AsyncWrite,
    app: impl AsyncRead + AsyncWrite,
) -> io::Result<()> {
    let ((from_browser, to_browser), (from_app, to_app)) = (split(browser), split(app));
    tokio::select! {
        outcome = until_silent(BufReader::new(from_browser), to_app) => outcome,
        outcome = with_pings(BufReader::new(from_app), BufWriter::new(to_browser)) => outcome,
    }
}

async fn until_silent(
    mut from: impl AsyncBufRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    while let bytes @ [_, ..] = timeout(MAX_SILENCE, from.fill_buf()).await?? {
        let count = bytes.len();
        to.write_all(bytes).await?;
        from.consume(count);
    }
    Ok(())
}

/// A ping may only stand between two frames, so their lengths are followed.
async fn with_pings(
    mut from: impl AsyncBufRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> io::Result<()> {
    let mut next_ping = Instant::now() + PING_INTERVAL;
    loop {
        match timeout_at(next_ping, from.fill_buf()).await.ok().transpose()? {
            Some([]) => return Ok(()),
            Some(_) => copy_frame(&mut from, &mut to).await?,
            None => {}
        }
        if Instant::now() >= next_ping {
            to.write_all(&PING).await?;
            next_ping = Instant::now() + PING_INTERVAL;
        }
        to.flush().await?;
    }
}

/// A server's frames have no mask.
async fn copy_frame(
    from: &mut (impl AsyncBufRead + Unpin),
    to: &mut (impl AsyncWrite + Unpin),
) -> io::Result<()> {
    let start = from.read_u16().await?;
    to.write_u16(start).await?;
    let length = match start & 0x7f {
        126 => {
            let length = from.read_u16().await?;
            to.write_u16(length).await.map(|()| length.into())?
        }
        127 => {
            let length = from.read_u64().await?;
            to.write_u64(length).await.map(|()| length)?
        }
        length => length.into(),
    };
    copy_buf(&mut from.take(length), to).await.map(drop)
}

#[cfg(test)]
mod tests {
    use tokio::io::duplex;
    use tokio::time::sleep;

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_browser_is_kept_while_it_answers_and_no_ping_splits_a_frame() {
        let ((mut browser, near), (mut app, far)) = (duplex(4096), duplex(4096));
        let relaying = tokio::spawn(relay(near, far));
        let frame = [&[0x82, 126, 1, 0][..], &[7; 256]].concat();
        app.write_all(&frame[..100]).await.unwrap();
        sleep(2 * PING_INTERVAL).await;
        app.write_all(&frame[100..]).await.unwrap();
        let mut received = vec![0; frame.len()];
        browser.read_exact(&mut received).await.unwrap();
        assert_eq!(received, frame);

        for _ in 0..10 {
            assert_eq!(browser.read_u16().await.unwrap().to_be_bytes(), PING);
            browser.write_all(&[0x8a, 0x80, 0, 0, 0, 0]).await.unwrap();
        }
        let last_heard = Instant::now();
        assert_eq!(relaying.await.unwrap().unwrap_err().kind(), io::ErrorKind::TimedOut);
        assert_eq!(last_heard.elapsed(), MAX_SILENCE);
    }
}
