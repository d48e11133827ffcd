//! Bounded commands and tasks.

use std::time::Duration;

use bytes::Bytes;
use reqwest::{Method, RequestBuilder, Response};

use super::{ANSWER_TIMEOUT, Error, UserClient, fill, json, send};
use crate::exec::{self, DEFAULT_TIMEOUT_MS, ExecRequest, Receipt};
use crate::tasks::{self, OFFSET_HEADER, OutputQuery, Task, TaskRequest};

impl UserClient {
    /// Waits for the command to end. With a key, it is safe to repeat after any error.
    pub async fn exec(&self, request: &ExecRequest) -> Result<Receipt, Error> {
        let limit = Duration::from_millis(request.timeout_ms.unwrap_or(DEFAULT_TIMEOUT_MS));
        let call = self.request(Method::POST, exec::EXEC).timeout(limit + ANSWER_TIMEOUT);
        json(call.json(request)).await
    }

    pub async fn receipts(&self) -> Result<Vec<Receipt>, Error> {
        json(self.brief(Method::GET, exec::RECEIPTS)).await
    }

    pub async fn receipt(&self, id: &str) -> Result<Receipt, Error> {
        json(self.brief(Method::GET, &fill(exec::RECEIPT, id))).await
    }

    pub async fn start_task(&self, request: &TaskRequest) -> Result<Task, Error> {
        json(self.brief(Method::POST, tasks::TASKS).json(request)).await
    }

    pub async fn tasks(&self) -> Result<Vec<Task>, Error> {
        json(self.brief(Method::GET, tasks::TASKS)).await
    }

    pub async fn task(&self, id: &str) -> Result<Task, Error> {
        json(self.brief(Method::GET, &fill(tasks::TASK, id))).await
    }

    /// Returns once the task has ended.
    pub async fn cancel_task(&self, id: &str) -> Result<Task, Error> {
        json(self.brief(Method::POST, &fill(tasks::CANCEL, id))).await
    }

    /// Fails with status 410 if the offset has been dropped.
    pub async fn task_output(&self, id: &str, query: OutputQuery) -> Result<TaskOutput, Error> {
        TaskOutput::open(self.request(Method::GET, &fill(tasks::OUTPUT, id)).query(&query)).await
    }
}

#[derive(Debug)]
pub struct TaskOutput {
    body: Response,
    offset: u64,
}

impl TaskOutput {
    pub(super) async fn open(request: RequestBuilder) -> Result<Self, Error> {
        let body = send(request).await?;
        let offset = body.headers().get(OFFSET_HEADER).and_then(|value| value.to_str().ok());
        let offset = offset.and_then(|offset| offset.parse().ok()).ok_or(Error::Garbled)?;
        Ok(Self { body, offset })
    }

    /// `None` at the end, which for a follower means that the task has ended.
    pub async fn next(&mut self) -> Result<Option<Bytes>, Error> {
        let chunk = self.body.chunk().await?;
        self.offset += chunk.as_ref().map_or(0, |chunk| chunk.len() as u64);
        Ok(chunk)
    }

    /// That of the next byte, from which to resume after an error.
    pub fn offset(&self) -> u64 {
        self.offset
    }
}
