//! Ordered look-ups, so that a page of a list costs the same however many records there are.

use std::collections::{BTreeMap, HashMap};
use std::ops::Bound::{Excluded, Included, Unbounded};

type Entries = BTreeMap<String, String>;

/// Maps sort keys to ids, both in all and under each label.
#[derive(Default)]
pub struct Index {
    all: Entries,
    labelled: HashMap<String, Entries>,
}

/// Which entries to walk, and in which direction.
#[derive(Clone, Copy, Default)]
pub struct Seek<'a> {
    pub label: Option<&'a str>,
    pub prefix: &'a str,
    /// The key at which the previous page ended.
    pub after: Option<&'a str>,
    pub descending: bool,
}

impl Index {
    pub fn get(&self, key: &str) -> Option<&str> {
        self.all.get(key).map(String::as_str)
    }

    pub fn insert(&mut self, key: &str, id: &str, labels: &[String]) {
        self.all.insert(key.to_owned(), id.to_owned());
        for label in labels {
            self.labelled.entry(label.clone()).or_default().insert(key.to_owned(), id.to_owned());
        }
    }

    pub fn remove(&mut self, key: &str, labels: &[String]) {
        self.all.remove(key);
        for label in labels {
            if let Some(entries) = self.labelled.get_mut(label) {
                entries.remove(key);
                if entries.is_empty() {
                    self.labelled.remove(label);
                }
            }
        }
    }

    /// Yields keys with their ids.
    pub fn walk<'a>(&'a self, seek: Seek<'a>) -> impl Iterator<Item = (&'a str, &'a str)> {
        let entries = seek.label.map_or(Some(&self.all), |label| self.labelled.get(label));
        let last = format!("{}{}", seek.prefix, char::MAX);
        let bounds = match seek.descending {
            false => (seek.after.map_or(Included(seek.prefix), Excluded), Unbounded),
            true => (Unbounded, Excluded(seek.after.unwrap_or(&last))),
        };
        let mut range = entries.map(|entries| entries.range::<str, _>(bounds)).unwrap_or_default();
        std::iter::from_fn(move || if seek.descending { range.next_back() } else { range.next() })
            .map(|(key, id)| (key.as_str(), id.as_str()))
            .take_while(move |(key, _)| key.starts_with(seek.prefix))
    }
}
