//! Paged lists, and the filters that they take.

use axum::Json;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{Result, require};
use crate::cloud::Cloud;

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 200;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct Paging {
    pub label: Option<String>,
    pub name: Option<String>,
    pub sandbox_id: Option<String>,
    /// The id of the item at which the previous page ended.
    pub cursor: Option<String>,
    limit: Option<usize>,
}

impl Paging {
    /// `items` start after the cursor.
    pub fn page(
        &self,
        cloud: &Cloud,
        mut items: impl Iterator<Item = Value>,
    ) -> Result<Json<Value>> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        require((1..=MAX_LIMIT).contains(&limit), "limit must be from 1 to 200")?;
        let limit = limit.min(cloud.switches().page_size.unwrap_or(MAX_LIMIT));
        let page: Vec<_> = items.by_ref().take(limit).collect();
        Ok(Json(match items.next().and(page.last()) {
            Some(last) => json!({"items": page, "next": last["id"]}),
            None => json!({"items": page}),
        }))
    }
}
