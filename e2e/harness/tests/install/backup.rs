//! The backup and the restore of `docs/backup.md`, from one cluster into another.

use anyhow::Result;
use sandyard_api::GoldenImage;
use sandyard_api::annotations::RESTART;
use sandyard_e2e::cluster::{Cluster, Storage};
use sandyard_e2e::install_tls;
use sandyard_e2e::operator::Operator;
use sandyard_e2e::site::Site;
use sandyard_git_server::GitServer;
use sandyard_sim::Op;

use crate::quickstart;

#[tokio::test]
async fn a_backup_takes_the_same_vms_back_in_a_new_cluster() -> Result<()> {
    install_tls();
    let (old, new) =
        tokio::try_join!(Cluster::start(Storage::Scratch), Cluster::start(Storage::Scratch))?;
    let operator = Operator::start(&old, &[]).await?;
    let site = Site::simulated("vercel", &GitServer::start(None)?, &[]).await?;
    let tenant = old.tenant("team").await?;
    quickstart::apply(&tenant, &site, site.sim().url()).await?;
    let vms = quickstart::vms(&tenant).await?;
    site.sh(&vms[0], "echo unpushed > /workspace/notes").await?;
    // An action that was carried out before the backup must not be carried out again.
    tenant.annotate::<sandyard_api::Workspace>("alice", RESTART, "1").await?;
    let boots = async || site.sh(&vms[0], "cat /workspace/notes /workspace/boots.log").await;
    sandyard_e2e::eventually("the restart", async || {
        Ok(boots().await.ok().filter(|log| log == "unpushed\nhello\nhello"))
    })
    .await?;

    let kinds =
        "providers.sandyard.dev,goldenimages,environments.sandyard.dev,workspaces.sandyard.dev";
    let objects = old.kubectl(&["get", kinds, "-A", "-o", "yaml"], "").await?;
    let keys = ["-n", "sandyard", "get", "secrets", "--field-selector=type=Opaque", "-o", "yaml"];
    let keys = old.kubectl(&keys, "").await?;
    drop((operator, old));
    site.sim().clear_calls().await?;

    let tenant = new.tenant("team").await?;
    for file in [keys, objects] {
        new.kubectl(&["create", "-f", "-"], &file).await?;
    }
    let _operator = Operator::start(&new, &[]).await?;
    assert_eq!(quickstart::vms(&tenant).await?, vms);
    assert_eq!(tenant.ready::<GoldenImage>("web").await?.latest_revision, Some(1));
    assert_eq!(boots().await?, "unpushed\nhello\nhello");
    let calls = site.sim().calls().await?;
    assert!(calls.iter().all(|call| call.op != Op::Create), "the golden was built again");
    Ok(())
}
