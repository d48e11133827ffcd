//! Text from outside, made fit to show in status.

const MAX_QUOTE_BYTES: usize = 400;

/// A vendor's words on one short line, less the parts that differ each time that a fault recurs.
pub(crate) fn quote(words: &str) -> String {
    let mut line = words.split_whitespace().map(steady).collect::<Vec<_>>().join(" ");
    line.retain(|c| !c.is_control());
    if line.len() > MAX_QUOTE_BYTES {
        line.truncate(line.floor_char_boundary(MAX_QUOTE_BYTES));
        line.push('…');
    }
    line
}

fn steady(word: &str) -> String {
    // Go names a connection `local:port->remote:port`, and the local port is a new one each time.
    let word = word.split_once("->").map_or(word, |(_, remote)| remote);
    let is_boundary = |c: char| !(c.is_ascii_alphanumeric() || c == '-' || c == '_');
    word.split_inclusive(is_boundary)
        .flat_map(|piece| {
            let (token, boundary) = piece.split_at(piece.trim_end_matches(is_boundary).len());
            [if is_random(token) { "…" } else { token }, boundary]
        })
        .collect()
}

/// A request id, a UUID or a long hash.
fn is_random(token: &str) -> bool {
    token.starts_with("req_")
        || token.len() >= 32 && token.chars().all(|c| c.is_ascii_hexdigit() || c == '-')
}

/// The innermost cause, such as `Connection refused`. Outer ones repeat the URL, and say less.
pub(crate) fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| quote(&error.to_string()), root_cause)
}

/// Gathers the start of a command's output.
#[derive(Default)]
pub(crate) struct Head(Vec<u8>);

impl Head {
    const MAX_BYTES: usize = 4096;

    pub fn push(&mut self, chunk: &[u8]) {
        self.0.extend(chunk.iter().take(Self::MAX_BYTES - self.0.len()));
    }

    pub fn into_text(self) -> String {
        let mut text = String::from_utf8_lossy(&self.0).into_owned();
        text.truncate(text.floor_char_boundary(Self::MAX_BYTES));
        text
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_quote_drops_what_changes_and_keeps_the_cause() {
        for (words, quoted) in [
            ("read tcp 127.0.0.1:40312->127.0.0.1:5000: EOF", "read tcp 127.0.0.1:5000: EOF"),
            ("failed (id: 0b9e6f3c-8f0e-4c57-9d0a-3f1f4f8a7c21).", "failed (id: …)."),
            ("try\n  again, req_8Hq2", "try again, …"),
            ("no image team/dev-base:7 für ws-0a1b2c", "no image team/dev-base:7 für ws-0a1b2c"),
        ] {
            assert_eq!(quote(words), quoted);
        }
    }

    #[test]
    fn long_text_is_cut_between_characters() {
        let long = "€".repeat(5000);
        assert_eq!(quote(&long), "€".repeat(133) + "…");
        let mut head = Head::default();
        head.push(long.as_bytes());
        head.push(b"more");
        assert_eq!(head.into_text(), "€".repeat(1365));
    }
}
