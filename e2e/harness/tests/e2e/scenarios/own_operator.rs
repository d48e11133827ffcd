//! For scenarios that run operators with settings of their own, in place of the shared one.

use std::fs;

use anyhow::{Context, Result};
use sandyard_e2e::operator::Operator;
use sandyard_e2e::unique;
use serde_json::Value;

use super::world::World;

impl World {
    /// Returns once it is ready. `args` are separated by spaces.
    pub async fn own_operator(&self, args: &str, env: &[(&str, &str)]) -> Result<Operator> {
        self.stack.kill_operator().await;
        let args: Vec<_> = args.split_whitespace().collect();
        Operator::spawn(&self.stack.cluster, &args, env)?.ready().await
    }

    /// The path of an edited copy of the cluster's kubeconfig.
    pub fn kubeconfig_with(&self, edit: impl FnOnce(&mut Value)) -> Result<String> {
        let copy = self.stack.cluster.dir().join(unique("kubeconfig"));
        let mut config = self.kubeconfig()?;
        edit(&mut config);
        fs::write(&copy, config.to_string())?;
        Ok(copy.display().to_string())
    }

    pub fn api_server_port(&self) -> Result<u16> {
        let config = self.kubeconfig()?;
        let url = config["clusters"][0]["cluster"]["server"].as_str().unwrap_or_default();
        reqwest::Url::parse(url)?.port().context("the API server has no port")
    }

    fn kubeconfig(&self) -> Result<Value> {
        Ok(serde_json::from_slice(&fs::read(self.stack.cluster.kubeconfig())?)?)
    }
}
