//! An MCP server whose tools work in one namespace, with the rights of the kubeconfig's user.

mod arguments;

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use k8s_openapi::NamespaceResourceScope;
use kube::{Resource, ResourceExt};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{ContentBlock, Implementation, IntoContents, ServerCapabilities, ServerConfig};
use rmcp::{ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use sandyard_api::{Environment, Workspace};
use sandyard_protocol::exec::ExecRequest;
use sandyard_protocol::scope;
use sandyard_protocol::user::{self, UserClient};
use serde_json::{Value, json};

use self::arguments::{Create, Delete, Place, Run, Target, Write};
use crate::access::{Access, Asleep};
use crate::cluster::Cluster;
use crate::commands::create;
use crate::output::one_line;
use crate::wait::{Watched, until_ready};

/// After this, `create_workspace` answers with how far the Workspace has got.
const CREATE_PATIENCE: Duration = Duration::from_secs(50);

pub async fn serve(cluster: Arc<Cluster>) -> Result<()> {
    Server { cluster }.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(())
}

struct Server {
    cluster: Arc<Cluster>,
}

/// A tool's error, which the model gets to read.
struct Failure(anyhow::Error);

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoContents for Failure {
    fn into_contents(self) -> Vec<ContentBlock> {
        match self.0.downcast_ref() {
            Some(Asleep(name)) => {
                format!("Workspace {name} is asleep. Call again with wake: true.")
            }
            None => one_line(&self.0),
        }
        .into_contents()
    }
}

type Answer = Result<String, Failure>;

#[tool_router]
impl Server {
    /// List the Environments, which are the templates that workspaces are made from.
    #[tool(annotations(read_only_hint = true))]
    async fn list_environments(&self) -> Answer {
        self.list::<Environment>(describe).await
    }

    /// List the workspaces, and how each stands.
    #[tool(annotations(read_only_hint = true))]
    async fn list_workspaces(&self) -> Answer {
        self.list(describe_workspace).await
    }

    /// Create a workspace, which is a Linux VM, and wait for it. If it is not ready in the answer,
    /// it is still starting: follow it with list_workspaces.
    #[tool(annotations(destructive_hint = false))]
    async fn create_workspace(&self, Parameters(arguments): Parameters<Create>) -> Answer {
        let Create { name, environment, reference } = arguments;
        let create = create::Create { name, environment, reference, ..Default::default() };
        let ready = until_ready(&self.cluster, create.submit(&self.cluster).await?, |_| true);
        let workspace = match tokio::time::timeout(CREATE_PATIENCE, ready).await {
            Ok(ready) => ready?,
            Err(_) => self.cluster.workspace(&create.name).await?,
        };
        Ok(describe_workspace(&workspace).to_string())
    }

    /// Delete a workspace, with its VM and all its files.
    #[tool(annotations(destructive_hint = true))]
    async fn delete_workspace(&self, Parameters(arguments): Parameters<Delete>) -> Answer {
        let (workspaces, name) = (self.cluster.api::<Workspace>().await?, arguments.workspace);
        let deleted = workspaces.delete(&name, &Default::default()).await;
        deleted.map_err(|error| self.cluster.explain(error))?;
        Ok(format!("Workspace {name} is being deleted."))
    }

    /// Run a shell command to its end, and get its status, exit code and up to 128 KiB of output.
    /// A background process goes on running.
    #[tool]
    async fn run_command(&self, Parameters(arguments): Parameters<Run>) -> Answer {
        let Run { target, command, cwd, timeout_seconds, idempotency_key } = arguments;
        let timeout_ms = timeout_seconds.map(|seconds| u64::from(seconds) * 1000);
        let request =
            ExecRequest { command, cwd, timeout_ms, idempotency_key, ..Default::default() };
        let run = |client: UserClient| async move { client.exec(&request).await };
        Ok(serde_json::to_string(&self.call(&target, scope::EXEC, run).await?)?)
    }

    /// List a folder of up to 1000 entries. The path "." is /workspace.
    #[tool(annotations(read_only_hint = true))]
    async fn list_files(&self, Parameters(Place { target, path }): Parameters<Place>) -> Answer {
        let list = |client: UserClient| async move { client.list(path).await };
        Ok(serde_json::to_string(&self.call(&target, scope::FILES, list).await?)?)
    }

    /// Read a UTF-8 text file of up to 256 KiB.
    #[tool(annotations(read_only_hint = true))]
    async fn read_file(&self, Parameters(Place { target, path }): Parameters<Place>) -> Answer {
        let read = |client: UserClient| async move { client.read_text(path).await };
        Ok(self.call(&target, scope::FILES, read).await?.text)
    }

    /// Create or replace a text file, and create the folders that lead to it.
    #[tool(annotations(idempotent_hint = true))]
    async fn write_file(&self, Parameters(arguments): Parameters<Write>) -> Answer {
        let Write { place: Place { target, path }, text } = arguments;
        let write = |client: UserClient| async move {
            if let Some(folder) = Path::new(&path).parent() {
                client.mkdir(folder).await?;
            }
            client.write_text(path, &text).await
        };
        Ok(format!("Wrote {}.", self.call(&target, scope::FILES, write).await?.path))
    }
}

impl Server {
    async fn list<K>(&self, describe: fn(&K) -> Value) -> Answer
    where
        K: Watched + Resource<Scope = NamespaceResourceScope>,
    {
        let objects = self.cluster.api::<K>().await?.list(&Default::default()).await;
        let objects = objects.map_err(|error| self.cluster.explain(error))?;
        Ok(Value::from_iter(objects.iter().map(describe)).to_string())
    }

    /// Calls the agent once, whatever happens.
    async fn call<T, F>(
        &self,
        target: &Target,
        scope: &str,
        call: impl FnOnce(UserClient) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T, user::Error>>,
    {
        let access = Access::new(&self.cluster, &target.workspace, &[scope], target.wake);
        call(access.client().await?).await.map_err(|error| match error {
            user::Error::Unreachable(_) => {
                anyhow!("The connection was lost, so the call may or may not have taken effect.")
            }
            other => access.explain(other),
        })
    }
}

#[tool_handler]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("sandyard", env!("CARGO_PKG_VERSION")))
            .with_instructions(
                "A workspace is a Linux VM. Its files last until it is deleted, and its project is \
                 in /workspace. An idle one falls asleep, which ends its processes.",
            )
    }
}

fn describe<K: Watched>(object: &K) -> Value {
    let message = object.verdict().map(|verdict| verdict.message);
    json!({"name": object.name_any(), "ready": object.is_ready(), "message": message})
}

fn describe_workspace(workspace: &Workspace) -> Value {
    let mut description = describe(workspace);
    description["environment"] = json!(workspace.spec.environment_ref.name);
    description["phase"] = json!(workspace.status.as_ref().and_then(|status| status.phase));
    description
}
