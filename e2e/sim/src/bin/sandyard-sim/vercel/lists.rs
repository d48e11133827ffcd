//! Paged lists. Here the project is called `project`, and not `projectId`.

use axum::Json;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use serde::ser::SerializeMap;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::json;

use super::error::{ApiError, Result, require};
use super::extract::Query;
use super::gate::Team;
use super::{Sim, wire};
use crate::cloud::{Account, Cloud, Fleet, Index, Project, Seek, Vm};

const DEFAULT_LIMIT: usize = 20;
const MAX_LIMIT: usize = 50;

/// Naming a parameter twice is an error, which is what limits a list to one tag.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Params {
    project: String,
    limit: Option<usize>,
    cursor: Option<String>,
    #[serde(default)]
    sort_order: SortOrder,
    #[serde(default)]
    sort_by: SortBy,
    name_prefix: Option<String>,
    tags: Option<String>,
    status: Option<String>,
    name: Option<String>,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum SortOrder {
    Asc,
    #[default]
    Desc,
}

#[derive(Default, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum SortBy {
    #[default]
    CreatedAt,
    Name,
    StatusUpdatedAt,
    CurrentSnapshotId,
}

pub async fn sandboxes(
    State(cloud): Sim,
    Team(team): Team,
    Query(params): Query<Params>,
) -> Result<Response> {
    let Params { sort_by, name_prefix, tags, status, .. } = &params;
    require(name_prefix.is_none() || *sort_by == SortBy::Name, "`namePrefix` needs sortBy=name")?;
    require(status.is_none() || *sort_by == SortBy::CreatedAt, "`status` needs sortBy=createdAt")?;
    require(tags.as_ref().is_none_or(|tag| tag.contains(':')), "`tags` must be key:value")?;

    let fleet = cloud.lock();
    let seek = Seek {
        label: tags.as_deref(),
        prefix: name_prefix.as_deref().unwrap_or_default(),
        ..Seek::default()
    };
    let project = params.project(&fleet, &team);
    // These orders change all the time and are seldom asked for, so no index is kept for them.
    let sorted = |key: fn(&Vm) -> String| {
        let mut index = Index::default();
        let vms = project.into_iter().flat_map(|project| project.by_age.walk(seek));
        for vm in vms.filter_map(|(_, id)| fleet.vm(id).ok()) {
            index.insert(&format!("{} {}", key(vm), vm.id), &vm.id, tags.as_slice());
        }
        index
    };
    let index = match sort_by {
        SortBy::CreatedAt => project.map(|project| &project.by_age),
        SortBy::Name => project.map(|project| &project.by_name),
        SortBy::StatusUpdatedAt => {
            Some(&sorted(|vm| format!("{:020}", vm.session().state_changed_at())))
        }
        SortBy::CurrentSnapshotId => {
            Some(&sorted(|vm| vm.current_snapshot.clone().unwrap_or_default()))
        }
    };
    params.page(cloud, "sandboxes", index, seek, |id| {
        let vm = fleet.vm(id).ok()?;
        let wanted = status.as_ref().is_none_or(|status| status == wire::sandbox_status(vm));
        wanted.then(|| wire::Sandbox::from(vm))
    })
}

pub async fn sessions(
    State(cloud): Sim,
    Team(team): Team,
    Query(params): Query<Params>,
) -> Result<Response> {
    let fleet = cloud.lock();
    let index = params.project(&fleet, &team).map(|project| &project.sessions);
    params.page(cloud, "sessions", index, params.by_name(), |id| {
        fleet.session(&team, id).ok().map(|(vm, session)| wire::Session::of(vm, session))
    })
}

pub async fn snapshots(
    State(cloud): Sim,
    Team(team): Team,
    Query(params): Query<Params>,
) -> Result<Response> {
    let fleet = cloud.lock();
    let index = params.project(&fleet, &team).map(|project| &project.snapshots);
    params.page(cloud, "snapshots", index, params.by_name(), |id| {
        fleet.snapshot(&team, id).ok().map(wire::Snapshot::from)
    })
}

impl Params {
    fn project<'a>(&self, fleet: &'a Fleet, team: &str) -> Option<&'a Project> {
        fleet.project(&Account { team: team.to_owned(), project: self.project.clone() })
    }

    fn by_name(&self) -> Seek<'_> {
        Seek { label: self.name.as_deref(), ..Seek::default() }
    }

    /// `item` renders the record with an id, or leaves it out.
    fn page<T: Serialize>(
        &self,
        cloud: &Cloud,
        field: &'static str,
        index: Option<&Index>,
        seek: Seek,
        item: impl Fn(&str) -> Option<T>,
    ) -> Result<Response> {
        let limit = self.limit.unwrap_or(DEFAULT_LIMIT);
        require((1..=MAX_LIMIT).contains(&limit), "`limit` must be from 1 to 50")?;
        let limit = limit.min(cloud.switches().page_size.unwrap_or(MAX_LIMIT));
        let after = self.cursor.as_deref().map(decode_cursor).transpose()?;
        let descending = self.sort_order == SortOrder::Desc;
        let seek = Seek { after: after.as_deref(), descending, ..seek };

        let entries = index.into_iter().flat_map(|index| index.walk(seek));
        let mut entries = entries.filter_map(|(key, id)| Some((key, item(id)?)));
        let (keys, items): (Vec<_>, _) = entries.by_ref().take(limit).unzip();
        let next = entries.next().and(keys.last()).map(hex::encode);
        Ok(Json(Page { field, items, next }).into_response())
    }
}

fn decode_cursor(cursor: &str) -> Result<String> {
    let key = hex::decode(cursor).ok().and_then(|key| String::from_utf8(key).ok());
    key.ok_or_else(|| ApiError::bad_request("`cursor` is not a cursor"))
}

struct Page<T> {
    field: &'static str,
    items: Vec<T>,
    next: Option<String>,
}

impl<T: Serialize> Serialize for Page<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let mut page = serializer.serialize_map(Some(2))?;
        page.serialize_entry(self.field, &self.items)?;
        page.serialize_entry("pagination", &json!({"count": self.items.len(), "next": self.next}))?;
        page.end()
    }
}
