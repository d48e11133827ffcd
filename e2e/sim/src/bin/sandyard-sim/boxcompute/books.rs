//! What the account keeps besides VMs: their groups, and the answers that idempotency keys replay.

use std::collections::HashMap;
use std::sync::Arc;

use axum::http::{HeaderMap, StatusCode};
use axum::{Extension, Json};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};

use super::error::{ApiError, Result};
use super::extract::Body;
use super::random_id;
use crate::cloud::clock;

const MAX_WORKSPACES: usize = 10;

#[derive(Default)]
pub struct Books {
    workspaces: Mutex<Vec<Value>>,
    /// For each key, the request and its first answer.
    receipts: Mutex<HashMap<String, (String, Value)>>,
}

impl Books {
    pub fn has_workspace(&self, id: &str) -> bool {
        self.workspaces.lock().iter().any(|workspace| workspace["id"] == id)
    }

    /// Acts once for each key. Says whether the answer is a replay, which may be long out of date.
    pub fn once(
        &self,
        headers: &HeaderMap,
        request: String,
        act: impl FnOnce() -> Result<Value>,
    ) -> Result<(Value, bool)> {
        let is_valid = |key: &&str| (1..=255).contains(&key.len()) && !key.contains(' ');
        let key = headers.get("idempotency-key").and_then(|key| key.to_str().ok()).filter(is_valid);
        let key =
            key.ok_or(ApiError::invalid("A key is needed").coded("INVALID_IDEMPOTENCY_KEY"))?;
        let mut receipts = self.receipts.lock();
        match receipts.get(key) {
            Some((first, answer)) if *first == request => Ok((answer.clone(), true)),
            Some(_) => Err(ApiError::conflict("IDEMPOTENCY_CONFLICT", "The key had another use")),
            None => {
                let answer = act()?;
                receipts.insert(key.to_owned(), (request, answer.clone()));
                Ok((answer, false))
            }
        }
    }
}

pub async fn workspaces(Extension(books): Extension<Arc<Books>>) -> Json<Value> {
    Json(json!({"workspaces": *books.workspaces.lock()}))
}

#[derive(Debug, Deserialize)]
pub struct NewWorkspace {
    name: String,
}

pub async fn add_workspace(
    Extension(books): Extension<Arc<Books>>,
    headers: HeaderMap,
    Body(new): Body<NewWorkspace>,
) -> Result<(StatusCode, Json<Value>)> {
    let (workspace, _) = books.once(&headers, format!("{new:?}"), || {
        let mut workspaces = books.workspaces.lock();
        if workspaces.len() == MAX_WORKSPACES {
            return Err(ApiError::conflict("WORKSPACE_QUOTA_EXCEEDED", "At most 10 workspaces"));
        }
        let id = format!("ws_{}", random_id());
        let workspace = json!({"id": id, "name": new.name, "createdAt": clock::now()});
        workspaces.push(workspace.clone());
        Ok(workspace)
    })?;
    Ok((StatusCode::CREATED, Json(json!({"workspace": workspace}))))
}
