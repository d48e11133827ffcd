//! Paging, order and filters.

use serde_json::json;

use crate::api::Api;

/// One field of each item, page by page.
async fn pages(api: &Api, kind: &str, query: &str, field: &str) -> Vec<Vec<String>> {
    let path = if kind == "sandboxes" { String::new() } else { format!("/{kind}") };
    let (mut pages, mut cursor) = (Vec::new(), String::new());
    loop {
        let page = api.get(&format!("/v2/sandboxes{path}?project=p&{query}{cursor}")).await.ok();
        let items = page[kind].as_array().unwrap().iter();
        pages.push(items.map(|item| item[field].as_str().unwrap().to_owned()).collect());
        let Some(next) = page["pagination"]["next"].as_str() else { return pages };
        cursor = format!("&cursor={next}");
    }
}

#[tokio::test]
async fn pages_hold_twenty_by_default_fifty_at_most_and_fewer_if_switched() {
    let api = Api::light();
    for n in 0..60 {
        api.create(&format!("n{n}"), json!({})).await.ok();
    }
    let sizes = async |query| {
        Vec::from_iter(pages(&api, "sandboxes", query, "name").await.iter().map(Vec::len))
    };
    assert_eq!(sizes("").await, [20, 20, 20]);
    assert_eq!(sizes("limit=50").await, [50, 10]);
    api.switch(|s| s.page_size = Some(25)).await.unwrap();
    assert_eq!(sizes("limit=50").await, [25, 25, 10]);
}

#[tokio::test]
async fn sandboxes_are_sorted_and_filtered() {
    let api = Api::light();
    for (name, team) in [("ws-2", "x"), ("other", "x"), ("ws-1", "y"), ("zed", "x")] {
        api.create(name, json!({"tags": {"team": team}})).await.ok();
    }
    api.stop("other").await;
    api.delete("/v2/sandboxes/zed").await.ok();

    for (query, expected) in [
        ("", "ws-1 other ws-2"),
        ("sortOrder=asc", "ws-2 other ws-1"),
        ("sortBy=name&namePrefix=ws-", "ws-2 ws-1"),
        ("sortBy=name&namePrefix=o&sortOrder=asc", "other"),
        ("tags=team:x", "other ws-2"),
        ("tags=team:z", ""),
        ("status=stopped", "other"),
        ("sortBy=currentSnapshotId&tags=team:x&sortOrder=asc", "ws-2 other"),
    ] {
        let names = pages(&api, "sandboxes", &format!("limit=1&{query}"), "name").await;
        assert_eq!(names.concat().join(" "), expected, "{query}");
    }
    for query in
        ["limit=51", "namePrefix=a", "sortBy=name&status=running", "tags=a:b&tags=c:d", "cursor=?"]
    {
        let answer = api.get(&format!("/v2/sandboxes?project=p&{query}")).await;
        assert_eq!(answer.error(), (400, "bad_request"), "{query}");
    }
}

#[tokio::test]
async fn sessions_and_snapshots_are_listed_by_name_in_either_order() {
    let api = Api::light();
    api.create("other", json!({})).await.ok();
    api.stop("other").await;
    api.create("a", json!({})).await.ok();
    let first = api.stop("a").await.session;
    api.resume("a").await.ok();
    let second = api.stop("a").await.session;

    for (kind, field) in [("sessions", "id"), ("snapshots", "sourceSessionId")] {
        let list = async |query| pages(&api, kind, query, field).await.concat();
        assert_eq!(list("name=a&limit=1").await, [&*second, &*first]);
        assert_eq!(list("name=a&sortOrder=asc").await, [&*first, &*second]);
        assert_eq!(list("").await.len(), 3);
    }
}
