use anyhow::Result;
use sandyard_protocol::socket::CHUNK_BYTES;
use serde_json::{Value, json};

use crate::output::Format;
use crate::stdio;

/// Prints bytes as they are, or a JSON value for each line.
pub struct Printer {
    format: Format,
    /// An object that says whose lines they are.
    origin: Value,
    line: Vec<u8>,
}

impl Printer {
    pub fn new(format: Format, origin: Value) -> Self {
        Self { format, origin, line: Vec::new() }
    }

    pub async fn print(&mut self, bytes: &[u8]) -> Result<()> {
        if self.format == Format::Text {
            return Ok(stdio::write(tokio::io::stdout(), bytes).await?);
        }
        for piece in bytes.split_inclusive(|&byte| byte == b'\n') {
            self.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || self.line.len() >= CHUNK_BYTES {
                self.end_line().await?;
            }
        }
        Ok(())
    }

    pub async fn end_line(&mut self) -> Result<()> {
        if !self.line.is_empty() {
            let line = String::from_utf8_lossy(self.line.strip_suffix(b"\n").unwrap_or(&self.line));
            let mut record = self.origin.clone();
            record["line"] = json!(line);
            stdio::write(tokio::io::stdout(), format!("{record}\n").as_bytes()).await?;
            self.line.clear();
        }
        Ok(())
    }
}
