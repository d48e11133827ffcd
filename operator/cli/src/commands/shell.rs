use std::sync::Arc;

use anyhow::Result;
use sandyard_protocol::user::{Error, Position, UserClient};
use sandyard_protocol::{scope, terminal};

use crate::access::Access;
use crate::cluster::Cluster;
use crate::stdio::{self, Console};

#[derive(clap::Args)]
pub struct Shell {
    /// The Workspace, which is woken if need be
    #[arg(value_name = "NAME")]
    workspace: String,
    /// Which of its shells to attach to or start
    #[arg(short, long, default_value = terminal::DEFAULT_NAME)]
    session: String,
}

impl Shell {
    pub async fn run(self, cluster: &Arc<Cluster>) -> Result<i32> {
        let access = Access::new(cluster, &self.workspace, &[scope::TERMINAL], true);
        let session = &self.session;
        let attach = |client: UserClient, resume: Option<Position>| async move {
            client.attach(session, stdio::size(), resume).await
        };
        let mut console = Console::new(true, true);
        let (mut input, mut output) = access.open(|client| attach(client, None)).await?;
        loop {
            // Between connections the terminal is not raw, so Ctrl-C gives up.
            match console.join(&input, &mut output).await? {
                Err(Error::Unreachable(_)) => {}
                ended => return ended.map_err(|error| access.explain(error)),
            }
            (input, output) = access.reopen(|client| attach(client, output.position())).await?;
        }
    }
}
