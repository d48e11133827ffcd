//! Paged lists, always by name. Their one filter is a search for a piece of text.

use axum::Json;
use axum::extract::{Query, State};
use serde::Deserialize;
use serde_json::{Value, json};

use super::gate::At;
use super::record::show;
use crate::cloud::{Cloud, Seek, Vm};
use crate::table::Sim;

const DEFAULT_LIMIT: usize = 50;
const MAX_LIMIT: usize = 200;

#[derive(Deserialize)]
pub struct Params {
    #[serde(default)]
    q: String,
    limit: Option<usize>,
    cursor: Option<String>,
}

pub async fn sandboxes(State(cloud): Sim, at: At, Query(params): Query<Params>) -> Json<Value> {
    let is_found = |vm: &&Vm| {
        let labels = vm.spec.tags.iter().flat_map(|(key, value)| [key, value]);
        labels.chain([&vm.name]).any(|text| params.finds(text))
    };
    let (fleet, seek) = (cloud.lock(), Seek { after: params.cursor.as_deref(), ..Seek::default() });
    let entries = fleet.project(&at.account()).into_iter().flat_map(|it| it.by_name.walk(seek));
    let vms = entries.filter_map(|(_, id)| fleet.vm(id).ok()).filter(is_found);
    params.page(cloud, vms.map(|vm| (vm.name.clone(), show(cloud, vm))))
}

pub async fn snapshots(State(cloud): Sim, at: At, Query(params): Query<Params>) -> Json<Value> {
    let all = super::snapshots::all(cloud, &at.workspace).into_iter();
    params.page(
        cloud,
        all.filter(|(name, _)| Some(name) > params.cursor.as_ref() && params.finds(name)),
    )
}

impl Params {
    fn finds(&self, text: &str) -> bool {
        self.q.len() < 2 || text.to_lowercase().contains(&self.q.to_lowercase())
    }

    fn page(
        &self,
        cloud: &Cloud,
        mut entries: impl Iterator<Item = (String, Value)>,
    ) -> Json<Value> {
        let most = cloud.switches().page_size.unwrap_or(MAX_LIMIT);
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT).clamp(1, most);
        let (names, data): (Vec<_>, Vec<_>) = entries.by_ref().take(limit).unzip();
        // The last page has a cursor too.
        let meta = json!({"hasMore": entries.next().is_some(), "nextCursor": names.last()});
        Json(json!({"data": data, "meta": meta}))
    }
}
