//! Tunnels and services.

use reqwest::Method;

use super::{Error, TaskOutput, UserClient, fill, json, upgrade};
use crate::services::{self, ServiceStatus};
use crate::socket::ByteStream;
use crate::tasks::OutputQuery;
use crate::tunnel::TUNNEL;

impl UserClient {
    /// A connection to a port on the guest's loopback. Fails with status 422 if nothing listens.
    pub async fn tunnel(&self, port: u16) -> Result<ByteStream, Error> {
        Ok(upgrade(self.request(Method::GET, &fill(TUNNEL, &port.to_string()))).await?.into())
    }

    pub async fn services(&self) -> Result<Vec<ServiceStatus>, Error> {
        json(self.brief(Method::GET, services::SERVICES)).await
    }

    /// Returns once the old processes are gone.
    pub async fn restart_service(&self, name: &str) -> Result<ServiceStatus, Error> {
        json(self.brief(Method::POST, &fill(services::RESTART, name))).await
    }

    /// For a follower, the output ends when the service is taken out of the config.
    pub async fn service_logs(&self, name: &str, query: OutputQuery) -> Result<TaskOutput, Error> {
        TaskOutput::open(self.request(Method::GET, &fill(services::LOGS, name)).query(&query)).await
    }
}
