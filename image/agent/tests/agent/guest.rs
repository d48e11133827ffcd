//! A stand-in for a VM: its own root, processes and `/dev`, and a shell for the vendor's channel.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::TempDir;

pub const AGENT: &str = "/var/tmp/sandyard-agent-test";
pub const DEADLINE: Duration = Duration::from_secs(120);

pub struct Guest {
    root: TempDir,
    shell: Child,
}

impl Guest {
    /// An ordinary user's guest.
    pub fn new() -> Self {
        Self::with(&[])
    }

    /// A guest in which this program is covered with something that cannot be run.
    pub fn without(program: &str) -> Self {
        let copies = Self::new().sh(&format!("find /bin/ /usr/bin /usr/local/bin -name {program}"));
        let covers = copies.lines().flat_map(|copy| ["--ro-bind", "/dev/null", copy]);
        Self::with(&covers.collect::<Vec<_>>())
    }

    /// `options` go to bubblewrap after the usual ones.
    pub fn with(options: &[&str]) -> Self {
        let root = TempDir::with_prefix("sandyard-guest-").unwrap();
        for folder in ["etc", "home/dev", "tmp", "var/tmp"] {
            fs::create_dir_all(root.path().join(folder)).unwrap();
        }
        fs::write(root.path().join("etc/passwd"), "dev:*:1000:1000::/home/dev:/bin/sh\n").unwrap();
        Self { shell: power_on(&root, options), root }
    }

    /// Keeps the disk and loses every process.
    pub fn reboot(&mut self, options: &[&str]) {
        self.power_off();
        self.shell = power_on(&self.root, options);
    }

    /// Returns the exit code and the output. Like a vendor's exec, it ends only when nothing holds
    /// the output open.
    pub fn exec(&mut self, script: &str) -> (i32, String) {
        let script = script.replace('\'', r"'\''");
        let call =
            format!(r#"said=$(sh -ec '{script}' 2>&1 </dev/null); printf '%s %s\0' $? "$said""#);
        writeln!(self.shell.stdin.as_mut().unwrap(), "{call}").unwrap();
        let mut answer = Vec::new();
        BufReader::new(self.shell.stdout.as_mut().unwrap()).read_until(0, &mut answer).unwrap();
        let answer = String::from_utf8(answer).unwrap();
        let (code, said) = answer.trim_end_matches('\0').split_once(' ').expect("the guest runs");
        (code.parse().unwrap(), said.to_owned())
    }

    #[track_caller]
    pub fn sh(&mut self, script: &str) -> String {
        let (code, said) = self.exec(script);
        assert_eq!(code, 0, "{script}: {said}");
        said
    }

    #[track_caller]
    pub fn wait_until(&mut self, condition: &str) {
        let began = Instant::now();
        while self.exec(condition).0 != 0 {
            assert!(began.elapsed() < DEADLINE, "never true: {condition}");
            std::thread::sleep(Duration::from_millis(20));
        }
    }

    /// The ids, in this guest, of the agent's servers.
    pub fn servers(&mut self) -> Vec<String> {
        let found = self.sh("grep -als 'serve.--liste[n]' /proc/[0-9]*/cmdline | cut -d/ -f3");
        found.lines().map(str::to_owned).collect()
    }

    pub fn kill_server(&mut self) {
        let [pid] = &self.servers()[..] else { panic!("not exactly one server") };
        self.sh(&format!("kill -KILL {pid}"));
        self.wait_until(&format!("test ! -e /proc/{pid}"));
    }

    /// Where a path of the guest is on the host.
    pub fn path(&self, path: &str) -> PathBuf {
        self.root.path().join(path.trim_start_matches('/'))
    }

    pub fn has(&self, path: &str) -> bool {
        self.path(path).symlink_metadata().is_ok()
    }

    #[track_caller]
    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.path(path)).expect(path)
    }

    pub fn write(&self, path: &str, content: &str) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        fs::write(self.path(path), content).unwrap();
    }

    pub fn boot_log(&self) -> String {
        self.read("/var/lib/sandyard/boot.log")
    }

    #[track_caller]
    pub fn assert_not_on_disk(&self, text: &str) {
        let grep = Command::new("grep").args(["-rlF", "--", text]).arg(self.root.path()).output();
        let grep = grep.unwrap();
        assert_eq!(grep.status.code(), Some(1), "{}", String::from_utf8_lossy(&grep.stdout));
    }

    /// The shell is the guest's first process: it ends with its input, and takes all others along.
    fn power_off(&mut self) {
        drop(self.shell.stdin.take());
        self.shell.wait().unwrap();
    }
}

impl Drop for Guest {
    fn drop(&mut self) {
        self.power_off();
    }
}

fn power_on(root: &TempDir, options: &[&str]) -> Child {
    let mut bwrap = Command::new("bwrap");
    bwrap.args(["--unshare-user", "--unshare-pid", "--unshare-ipc", "--die-with-parent"]);
    bwrap.args(["--cap-drop", "ALL", "--as-pid-1", "--clearenv"]);
    if !options.contains(&"--uid") {
        bwrap.args(["--uid", "1000", "--gid", "1000"]);
    }
    bwrap.arg("--bind").arg(root.path()).args(["/", "--chdir", "/"]);
    for folder in ["/usr", "/bin", "/sbin", "/lib", "/lib64"] {
        bwrap.args(["--ro-bind-try", folder, folder]);
    }
    bwrap.args(["--proc", "/proc", "--dev", "/dev"]);
    bwrap.args(["--ro-bind", env!("CARGO_BIN_EXE_sandyard-agent"), AGENT]);
    bwrap.args(options).arg("/bin/sh").stdin(Stdio::piped()).stdout(Stdio::piped());
    bwrap.spawn().expect("bubblewrap is installed")
}
