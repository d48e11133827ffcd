use std::sync::Arc;

use anyhow::Result;
use sandyard_api::units::Duration;
use sandyard_protocol::scope;

use super::{Target, duration};
use crate::access::Ask;
use crate::cluster::Cluster;
use crate::output::{Format, note};

#[derive(clap::Args)]
pub struct Token {
    #[command(flatten)]
    target: Target,
    /// exec, files, terminal, tunnel or preview:SERVICE; repeatable
    #[arg(long, value_delimiter = ',', default_values = scope::API)]
    scope: Vec<String>,
    /// How long it lasts: 10m by default and at most, or up to 7d if every scope is a preview
    #[arg(long, value_parser = duration)]
    ttl: Option<Duration>,
}

impl Token {
    /// Never from the cache, so that the token has its whole life before it.
    pub async fn run(self, cluster: &Arc<Cluster>) -> Result<()> {
        let Target { workspace, wake } = self.target;
        let pass = Ask { workspace, scopes: self.scope, wake, ttl: self.ttl }.send(cluster).await?;
        if !pass.running {
            note("The Workspace is asleep, so nothing answers yet. Pass --wake to start it.");
        }
        Ok(Format::Json.print("", &pass.grant)?)
    }
}
