//! OpenSSH's clients and rsync against the agent's SSH server.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::{Output, Stdio};

use sandyard_protocol::process::{Program, Size, Start};
use tempfile::TempDir;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, UnixStream};
use tokio::process::Command;
use tokio::time::timeout;

use crate::agent::Agent;
use crate::guest::{DEADLINE, Guest};
use crate::user::{SECRET, binary, eventually, read_until, to_end, workspace};

/// A folder to run clients in. Its `config` leads the host `ws` to the agent.
struct Laptop(TempDir);

async fn connected() -> (Guest, Agent, Laptop) {
    let (guest, agent, user) = workspace().await;
    let bridge = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = bridge.local_addr().unwrap().port();
    tokio::spawn(async move {
        while let Ok((mut client, _)) = bridge.accept().await {
            let mut server = user.ssh().await.unwrap();
            tokio::spawn(async move { copy_bidirectional(&mut client, &mut server).await });
        }
    });
    let folder = TempDir::with_prefix("sandyard-laptop-").unwrap();
    let config = format!(
        "HostName 127.0.0.1\nPort {port}\nUser anyone\nBatchMode yes\nLogLevel ERROR\n\
         StrictHostKeyChecking no\nUserKnownHostsFile /dev/null\nIdentityAgent none\n\
         IdentityFile none\n"
    );
    fs::write(folder.path().join("config"), config).unwrap();
    (guest, agent, Laptop(folder))
}

impl Laptop {
    fn command(&self, script: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(self.0.path()).kill_on_drop(true);
        command.stdin(Stdio::null());
        command
    }

    async fn run(&self, script: &str) -> Output {
        timeout(DEADLINE, self.command(script).output()).await.expect(script).unwrap()
    }

    async fn sh(&self, script: &str) -> String {
        let Output { status, stdout, stderr } = self.run(script).await;
        assert!(status.success(), "{script}: {status}: {}", String::from_utf8_lossy(&stderr));
        String::from_utf8(stdout).unwrap()
    }

    /// Makes `tree`, with awkward names, a large file and more entries than one answer lists.
    async fn make_tree(&self) {
        self.sh("mkdir -p tree/many tree/empty; cd tree/many; touch $(seq 250)").await;
        fs::write(self.0.path().join("tree/a 'b' é"), binary(3 << 20)).unwrap();
        self.sh(r#"cd tree; printf 'a\r\n' >run; chmod 751 run; touch -d @1000000000 run"#).await;
        self.sh(r#"touch "tree/$(printf 'latin\351')""#).await;
    }
}

#[tokio::test]
async fn a_command_has_its_streams_variables_and_status() {
    let (_guest, _agent, laptop) = connected().await;
    let script = "ssh -F config -o SetEnv=SENT=x ws 'echo $PWD $SENT $SECRET; echo e >&2; exit 7'";
    let Output { status, stdout, stderr } = laptop.run(script).await;
    assert_eq!(String::from_utf8(stdout).unwrap(), format!("/home/dev x {SECRET}\n"));
    assert_eq!((status.code(), &stderr[..]), (Some(7), &b"e\n"[..]));
    assert_eq!(laptop.run("ssh -F config ws 'kill $$'").await.status.code(), Some(143));
    assert_eq!(laptop.run("ssh -F config -s ws nonsense").await.status.code(), Some(255));
}

#[tokio::test]
async fn bytes_pass_both_ways_at_once_in_bounded_memory() {
    let (mut guest, _agent, laptop) = connected().await;
    fs::write(laptop.0.path().join("data"), binary(24 << 20)).unwrap();
    laptop.sh("ssh -F config ws cat <data >echoed; cmp data echoed").await;
    guest.assert_agent_memory_below(16);
}

#[tokio::test]
async fn a_login_gets_a_terminal_that_follows_the_window() {
    let (guest, agent, laptop) = connected().await;
    // The guest has the host's programs and loopback, so a terminal there can host the client.
    guest.write("/tmp/config", &fs::read_to_string(laptop.0.path().join("config")).unwrap());
    let mut program = Program::argv(["ssh", "-F", "/tmp/config", "ws"]);
    program.env.insert("TERM".into(), "vt220".into());
    let tty = Some(Size { cols: 91, rows: 17 });
    let user = agent.user_with(&["exec"]);
    let (input, mut output) = user.exec_stream(&Start { program, tty }).await.unwrap();
    input.write(b"echo $0 $TERM $PWD $(stty size)\n").await.unwrap();
    read_until(&mut output, "-sh vt220 /workspace 17 91").await;
    input.resize(Size { cols: 60, rows: 20 }).await.unwrap();
    input
        .write(b"until [ \"$(stty size)\" = '20 60' ]; do sleep 0.02; done; exit 3\n")
        .await
        .unwrap();
    assert_eq!(to_end(output).await.2, 3);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_holds_the_vm_and_its_command_ends_with_it() {
    let (mut guest, agent, laptop) = connected().await;
    let mut ssh = laptop.command(
        "exec ssh -F config ws 'echo $$ >/workspace/pid; echo up; exec sleep 600' </dev/zero",
    );
    let mut ssh = ssh.stdout(Stdio::piped()).spawn().unwrap();
    BufReader::new(ssh.stdout.as_mut().unwrap()).read_line(&mut String::new()).await.unwrap();
    assert!(agent.is_held().await);
    ssh.kill().await.unwrap();
    guest.wait_for_end_of("pid");
    eventually("the hold ends", async || !agent.is_held().await).await;
}

#[tokio::test]
async fn scp_copies_trees_both_ways() {
    let (guest, _agent, laptop) = connected().await;
    laptop.make_tree().await;
    laptop
        .sh("scp -F config -rp tree ws:/workspace/copy; scp -F config -rp ws:/workspace/copy back")
        .await;
    laptop
        .sh("diff -r tree back; scp -F config tree/run ws:; scp -F config -O tree/run ws:old")
        .await;
    let run = guest.path("/workspace/copy/run").metadata().unwrap();
    assert_eq!((run.mode() & 0o777, run.mtime()), (0o751, 1_000_000_000));
    assert_eq!(guest.read("/home/dev/run") + &guest.read("/home/dev/old"), "a\r\na\r\n");
    let missing = laptop.run("scp -F config ws:absent .").await;
    assert!(String::from_utf8(missing.stderr).unwrap().contains("No such file"));
}

#[tokio::test]
async fn sftp_manages_files() {
    let (mut guest, _agent, laptop) = connected().await;
    let batch = "mkdir d\nmkdir gone\nrmdir gone\ncd d\nput config a\nput config b\nrm b\n\
                 rename a c\nchmod 600 c\nln -s c link\nls -l\nget link fetched\n";
    fs::write(laptop.0.path().join("batch"), batch).unwrap();
    let said = laptop.sh("sftp -F config -b batch ws; cmp config fetched").await;
    assert!(said.contains("-rw-------"), "{said}");
    assert_eq!(guest.sh("cd /home/dev; echo * d/* $(readlink d/link)"), "d d/c d/link c");
    assert!(
        !laptop.run("echo 'put config /usr/x' | sftp -F config -b - ws").await.status.success()
    );
}

#[tokio::test]
async fn rsync_mirrors_a_tree() {
    let (_guest, _agent, laptop) = connected().await;
    laptop.make_tree().await;
    let rsync = "rsync -rlpt -e 'ssh -F config'";
    laptop.sh(&format!("ln -s run tree/link; {rsync} tree/ ws:/workspace/copy/")).await;
    laptop.sh(&format!("{rsync} ws:/workspace/copy/ back/; diff -r tree back")).await;
    assert_eq!(laptop.sh(&format!("{rsync} -i tree/ ws:/workspace/copy/")).await, "");
}

#[tokio::test]
async fn a_local_forward_reaches_the_guests_loopback() {
    let (_guest, _agent, laptop) = connected().await;
    let server = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = server.local_addr().unwrap().port();
    let forward = format!("exec ssh -F config -N -L ./socket:localhost:{port} ws");
    let _ssh = laptop.command(&forward).spawn().unwrap();
    let mut client = None;
    eventually("ssh listens", async || {
        client = UnixStream::connect(laptop.0.path().join("socket")).await.ok();
        client.is_some()
    })
    .await;

    // The answer comes only after the request's end, so this takes a half-close.
    let (mut client, sent, mut answer) = (client.unwrap(), binary(3 << 20), Vec::new());
    let asking = async {
        client.write_all(&sent).await.unwrap();
        client.shutdown().await.unwrap();
        client.read_to_end(&mut answer).await.unwrap();
    };
    let answering = async {
        let (mut connection, mut request) = (server.accept().await.unwrap().0, Vec::new());
        connection.read_to_end(&mut request).await.unwrap();
        connection.write_all(&request).await.unwrap();
    };
    timeout(DEADLINE, async { tokio::join!(asking, answering) }).await.unwrap();
    assert!(answer == sent);
}
