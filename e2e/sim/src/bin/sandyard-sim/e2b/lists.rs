//! Lists are bare arrays, with the next page's token in a header.

use axum::Json;
use axum::extract::{Query, State};
use axum::response::{IntoResponse, Response};
use percent_encoding::percent_decode_str;
use serde::Deserialize;
use serde_json::Value;

use super::error::{Result, require};
use super::record::{self, Sandbox};
use super::snapshots::{self, Template};
use crate::cloud::{Cloud, Seek, Vm};
use crate::table::Sim;

const MAX_LIMIT: usize = 100;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase", deny_unknown_fields)]
pub struct Params {
    metadata: String,
    state: Option<String>,
    order: Option<String>,
    #[serde(rename = "sandboxID")]
    sandbox: Option<String>,
    limit: Option<usize>,
    next_token: Option<String>,
}

/// The order is by the latest start, so a resume moves a sandbox. One of which a snapshot is being
/// taken is left out.
pub async fn sandboxes(State(cloud): Sim, Query(params): Query<Params>) -> Result<Response> {
    let decode = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let filter = decode(&params.metadata);
    let wanted = filter.split('&').filter_map(|pair| pair.split_once('='));
    let wanted: Vec<_> = wanted.map(|(key, value)| (decode(key), decode(value))).collect();
    let is_listed = |vm: &&Vm| {
        wanted.iter().all(|(key, value)| vm.spec.tags.get(key) == Some(value))
            && params.state.as_ref().is_none_or(|states| states.contains(record::state(vm)))
            && !Sandbox::of(vm).is_being_snapshotted
    };

    let fleet = cloud.lock();
    let label = wanted.first().map(|(key, value)| format!("{key}:{value}"));
    let seek = Seek { label: label.as_deref(), ..Seek::default() };
    let ids = fleet.project(&record::account()).into_iter().flat_map(|it| it.by_age.walk(seek));
    let vms = ids.flat_map(|(_, id)| fleet.vm(id)).filter(is_listed);
    let keyed = vms.map(|vm| (format!("{:020}{}", vm.session().started_at, vm.id), vm));
    params.page(cloud, keyed, record::listed)
}

pub async fn snapshots(State(cloud): Sim, Query(params): Query<Params>) -> Result<Response> {
    let all = snapshots::all();
    let wanted = all.iter().filter(|it| params.sandbox.as_ref().is_none_or(|id| *id == it.sandbox));
    params.page(cloud, wanted.map(|it| (it.snapshot.clone(), it)), Template::describe)
}

impl Params {
    fn page<T>(
        &self,
        cloud: &Cloud,
        keyed: impl Iterator<Item = (String, T)>,
        describe: fn(T) -> Value,
    ) -> Result<Response> {
        let limit = self.limit.unwrap_or(MAX_LIMIT);
        require((1..=MAX_LIMIT).contains(&limit), "limit must be from 1 to 100")?;
        let limit = limit.min(cloud.switches().page_size.unwrap_or(MAX_LIMIT));
        let ascending = self.order.as_deref() == Some("asc");
        let compare = |a: &String, b: &String| if ascending { a.cmp(b) } else { b.cmp(a) };
        let is_ahead =
            |key: &String| self.next_token.as_ref().is_none_or(|it| compare(it, key).is_lt());

        let mut rest: Vec<_> = keyed.filter(|(key, _)| is_ahead(key)).collect();
        rest.sort_by(|a, b| compare(&a.0, &b.0));
        let next = (rest.len() > limit).then(|| [("x-next-token", rest[limit - 1].0.clone())]);
        let items: Vec<_> = rest.into_iter().take(limit).map(|(_, item)| describe(item)).collect();
        Ok((next, Json(items)).into_response())
    }
}
