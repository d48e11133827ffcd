//! The values that may show neither in output nor on a golden's disk.

use std::io::{self, Read};
use std::iter;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD as BASE64;
use memchr::memmem;
use sandyard_protocol::boot::{Config, GitCredentials, MAX_OUTPUT_BYTES};
use secrecy::{ExposeSecret, SecretString};

const REDACTED: &[u8] = b"[redacted]";

/// A shorter line of a secret, such as a lone brace, gives nothing away.
const MIN_REDACTED_LINE: usize = 4;

/// A shorter value would turn up in files by chance.
const MIN_SEARCHED_VALUE: usize = 8;

const CHUNK_BYTES: u64 = 256 << 10;

#[derive(Default)]
pub struct Secrets(Vec<Secret>);

struct Secret {
    /// What to call it in a message.
    label: String,
    value: SecretString,
}

impl Secrets {
    pub fn learn(&mut self, config: &Config) {
        for variable in config.env.iter().filter(|variable| variable.secret) {
            self.add(&format!("the value of {}", variable.name), variable.value.expose_secret());
        }
        match config.checkout.as_ref().and_then(|checkout| checkout.credentials.as_ref()) {
            Some(GitCredentials::Basic { username, password }) => {
                let password = password.expose_secret().trim();
                let in_a_header = BASE64.encode(format!("{}:{password}", username.trim()));
                self.add("the git password", password);
                self.add("the git password", &in_a_header);
            }
            Some(GitCredentials::Ssh { identity, .. }) => {
                self.add("the git SSH key", identity.expose_secret());
            }
            None => {}
        }
    }

    fn add(&mut self, label: &str, value: &str) {
        // Shells drop the newline with which many secrets are saved.
        let value = value.trim();
        if !value.is_empty() && self.values().all(|known| known != value) {
            self.0.push(Secret { label: label.to_owned(), value: value.into() });
        }
    }

    fn values(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|secret| secret.value.expose_secret())
    }

    fn longest(&self) -> usize {
        self.values().map(str::len).max().unwrap_or(0)
    }

    fn searched(&self) -> impl Iterator<Item = &Secret> {
        self.0.iter().filter(|secret| secret.value.expose_secret().len() >= MIN_SEARCHED_VALUE)
    }

    pub fn any_to_search_for(&self) -> bool {
        self.searched().next().is_some()
    }

    /// The label of a secret that the source holds, found in bounded memory.
    pub fn search(&self, mut source: impl Read) -> io::Result<Option<&str>> {
        let mut window = Vec::new();
        while source.by_ref().take(CHUNK_BYTES).read_to_end(&mut window)? > 0 {
            let found = self.searched().find(|secret| {
                memmem::find(&window, secret.value.expose_secret().as_bytes()).is_some()
            });
            if let Some(secret) = found {
                return Ok(Some(&secret.label));
            }
            keep_last(&mut window, self.longest());
        }
        Ok(None)
    }

    pub fn redact(&self, text: &str) -> String {
        self.redact_from(text.as_bytes(), 0)
    }

    /// Returns `bytes[start..]`. What comes before serves to know a secret that straddles the cut.
    fn redact_from(&self, bytes: &[u8], start: usize) -> String {
        String::from_utf8_lossy(&self.redact_part(bytes, start..bytes.len())).into_owned()
    }

    fn redact_part(&self, bytes: &[u8], Range { start, end }: Range<usize>) -> Vec<u8> {
        // Marking before replacing leaves no part of two secrets that overlap.
        let mut hidden = vec![false; bytes.len()];
        for pattern in self.values().flat_map(with_its_lines) {
            let finder = memmem::Finder::new(pattern);
            let mut from = start.saturating_sub(pattern.len());
            while let Some(at) = finder.find(&bytes[from..]).map(|offset| from + offset) {
                hidden[at..at + pattern.len()].fill(true);
                from = at + 1;
            }
        }
        let mut shown = Vec::new();
        for at in start..end {
            if !hidden[at] {
                shown.push(bytes[at]);
            } else if at == start || !hidden[at - 1] {
                shown.extend(REDACTED);
            }
        }
        shown
    }

    /// Where the longest end of `bytes` begins that more of them could turn into a secret.
    fn undecided_from(&self, bytes: &[u8]) -> usize {
        let begins = |pattern: &str| {
            let earliest = bytes.len().saturating_sub(pattern.len() - 1);
            (earliest..bytes.len()).find(|&at| pattern.as_bytes().starts_with(&bytes[at..]))
        };
        self.values().flat_map(with_its_lines).filter_map(begins).min().unwrap_or(bytes.len())
    }
}

/// Programs indent, prefix or re-end the lines of what they print.
fn with_its_lines(value: &str) -> impl Iterator<Item = &str> {
    let lines = value.lines().map(str::trim).filter(|line| line.len() >= MIN_REDACTED_LINE);
    iter::once(value).chain(lines)
}

fn keep_last(bytes: &mut Vec<u8>, count: usize) {
    bytes.drain(..bytes.len().saturating_sub(count));
}

/// Redacts output as it comes, and holds back only what may turn out to begin a secret.
pub struct Redactor<'a> {
    secrets: &'a Secrets,
    /// The end of what was passed on, and then what is held back.
    window: Vec<u8>,
    held: usize,
}

impl<'a> Redactor<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, window: Vec::new(), held: 0 }
    }

    pub fn push(&mut self, bytes: &[u8]) -> Vec<u8> {
        let start = self.window.len() - self.held;
        self.window.extend(bytes);
        let end = self.secrets.undecided_from(&self.window).max(start);
        let shown = self.secrets.redact_part(&self.window, start..end);
        self.held = self.window.len() - end;
        keep_last(&mut self.window, self.held + self.secrets.longest());
        shown
    }

    pub fn finish(self) -> Vec<u8> {
        self.secrets.redact_part(&self.window, self.window.len() - self.held..self.window.len())
    }
}

/// The end of a process's output. A flood costs no more memory than a trickle, and no searching.
pub struct Tail<'a> {
    secrets: &'a Secrets,
    raw: Vec<u8>,
}

impl<'a> Tail<'a> {
    pub fn new(secrets: &'a Secrets) -> Self {
        Self { secrets, raw: Vec::new() }
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.raw.extend(bytes);
        keep_last(&mut self.raw, MAX_OUTPUT_BYTES + self.secrets.longest());
    }

    pub fn redacted(&self) -> String {
        let start = self.raw.len().saturating_sub(MAX_OUTPUT_BYTES);
        let mut text = self.secrets.redact_from(&self.raw, start);
        // What stands in for a secret or for invalid UTF-8 can be longer than it was.
        text.split_off(text.ceil_char_boundary(text.len().saturating_sub(MAX_OUTPUT_BYTES)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn secrets(values: &[&str]) -> Secrets {
        let mut secrets = Secrets::default();
        values.iter().for_each(|value| secrets.add("it", value));
        secrets
    }

    fn tail(secrets: &Secrets, output: &[u8], read_size: usize) -> String {
        let mut tail = Tail::new(secrets);
        output.chunks(read_size).for_each(|chunk| tail.push(chunk));
        tail.redacted()
    }

    #[test]
    fn a_secret_split_across_reads_is_redacted() {
        for read_size in 1..20 {
            let shown = tail(&secrets(&["swordfish\n"]), b"it is swordfish.", read_size);
            assert_eq!(shown, "it is [redacted].");
        }
    }

    #[test]
    fn a_secret_cut_by_the_edge_leaves_no_part() {
        let secret = "QWERTYUIOPASDFGHJKLZXCVBNM";
        for padding in MAX_OUTPUT_BYTES - 40..MAX_OUTPUT_BYTES + 5 {
            let output = format!("{}{secret}{}", "-".repeat(5000), "-".repeat(padding));
            let shown = tail(&secrets(&[secret]), output.as_bytes(), 100);
            assert!(!shown.contains(char::is_uppercase), "{shown}");
        }
    }

    #[test]
    fn secrets_that_overlap_leave_no_part() {
        assert_eq!(secrets(&["abcdef", "defghi"]).redact("<abcdefghi>"), "<[redacted]>");
        assert_eq!(secrets(&["abab"]).redact("<ababab>"), "<[redacted]>");
    }

    #[test]
    fn each_line_of_a_secret_is_redacted_by_itself() {
        let secrets = secrets(&["{\r\n  first line\r\n  second line\r\n}", ""]);
        assert_eq!(secrets.redact("> second line {}"), "> [redacted] {}");
    }

    #[test]
    fn a_tail_stays_within_its_bound_when_it_grows_in_redaction() {
        for output in [b"x ".repeat(4000), vec![0xff; 8000]] {
            let length = tail(&secrets(&["x"]), &output, 512).len();
            assert!((MAX_OUTPUT_BYTES - 3..=MAX_OUTPUT_BYTES).contains(&length), "{length}");
        }
    }

    #[test]
    fn a_search_sees_across_chunks_and_ignores_short_values() {
        let secrets = secrets(&["12345678", "abcdefg"]);
        for padding in CHUNK_BYTES - 9..=CHUNK_BYTES {
            let source = io::repeat(0).take(padding).chain(&b"12345678"[..]);
            assert_eq!(secrets.search(source).unwrap(), Some("it"));
        }
        assert_eq!(secrets.search(&b"abcdefg 1234567"[..]).unwrap(), None);
    }

    #[test]
    fn a_stream_gives_no_secret_away_wherever_it_is_cut() {
        let mut secrets = Secrets::default();
        ["XYZXYZ", "YZ12", "ABCD\nEFGH"].iter().for_each(|value| secrets.add("", value));
        let text = b"a XYZXYZ12 b\xff ABCD\r\nEFGH c X";
        for length in 1..=text.len() {
            let mut redactor = Redactor::new(&secrets);
            let mut shown: Vec<u8> = text.chunks(length).flat_map(|it| redactor.push(it)).collect();
            shown.extend(redactor.finish());
            let rest = shown.escape_ascii().to_string().replace("[redacted]", "");
            assert_eq!(rest, r"a  b\xff \r\n c X", "{length}");
        }
    }
}
