//! The MCP server, through the official SDK's client.

use anyhow::{Context, Result};
use rmcp::ServiceExt;
use rmcp::model::CallToolRequestParams;
use rmcp::transport::TokioChildProcess;
use sandyard_api::Workspace;
use serde_json::{Value, json};

use super::laptop::Laptop;
use crate::scenarios::world::World;

scenarios! {
    vercel => [an_agent_works_in_a_workspace_of_its_own],
    docker => [an_agent_works_in_a_workspace_of_its_own],
}

async fn an_agent_works_in_a_workspace_of_its_own(world: &World) -> Result<()> {
    world.image_environment("").await?;
    let laptop = Laptop::new(world)?;
    let client = ().serve(TokioChildProcess::new(laptop.command("exec $S mcp"))?).await?;
    let tools = client.list_all_tools().await?;
    assert!(tools.len() == 8 && tools.iter().all(|tool| tool.description.is_some()));
    let delete = tools.iter().find(|tool| tool.name == "delete_workspace");
    assert_eq!(delete.and_then(|tool| tool.annotations.as_ref()?.destructive_hint), Some(true));

    // The inner error is a tool's.
    let try_call = async |tool: &'static str, arguments: Value| {
        let request = CallToolRequestParams::new(tool);
        let result = client.call_tool(request.with_arguments(serde_json::from_value(arguments)?));
        let result = result.await?;
        let text = result.content[0].as_text().context("not text")?.text.clone();
        anyhow::Ok(if result.is_error == Some(true) { Err(text) } else { Ok(text) })
    };
    let call = async |tool, arguments| try_call(tool, arguments).await?.map_err(anyhow::Error::msg);
    let parsed = async |tool, arguments| anyhow::Ok(call(tool, arguments).await?.parse::<Value>()?);

    assert_eq!(parsed("list_environments", json!({})).await?[0]["name"], "dev");
    assert_eq!(parsed("create_workspace", json!({"name": "job"})).await?["environment"], "dev");
    call("write_file", json!({"workspace": "job", "path": "new/a é", "text": "one\r\n"})).await?;
    assert_eq!(parsed("list_workspaces", json!({})).await?[0]["name"], "job");

    let command = "echo two >>'a é'; echo out; exit 2";
    let run = json!({"workspace": "job", "command": command, "cwd": "new", "idempotencyKey": "k"});
    let receipt = parsed("run_command", run.clone()).await?;
    assert_eq!([&receipt["stdout"], &receipt["exitCode"]], [&json!("out\n"), &json!(2)]);
    assert_eq!(parsed("run_command", run).await?, receipt);
    let at = |path| json!({"workspace": "job", "path": path});
    assert_eq!(call("read_file", at("new/a é")).await?, "one\r\ntwo\n");
    assert_eq!(parsed("list_files", at(".")).await?["entries"][0]["name"], "new");
    assert!(try_call("read_file", at("/etc/passwd")).await?.unwrap_err().contains("/workspace"));

    world.power("job", "Stopped").await?;
    assert!(try_call("list_files", at(".")).await?.unwrap_err().contains("wake: true"));
    call("delete_workspace", json!({"workspace": "job"})).await?;
    world.gone::<Workspace>("job").await?;
    assert!(try_call("list_files", at(".")).await?.unwrap_err().contains("not found"));
    client.cancel().await?;
    Ok(())
}
