//! A simulator, and just enough of a client to talk to it.

use std::ops::Deref;
use std::path::Path;
use std::time::Duration;

use flate2::Compression;
use flate2::write::GzEncoder;
use reqwest::{Client, Method, RequestBuilder};
use sandyard_sim::{Simulator, VmState, VmView};
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_sandyard-sim");
pub const HOUR: Duration = Duration::from_hours(1);

pub struct Api {
    sim: Simulator,
    pub http: Client,
}

impl Deref for Api {
    type Target = Simulator;

    fn deref(&self) -> &Simulator {
        &self.sim
    }
}

#[derive(Debug)]
pub struct Answer {
    pub status: u16,
    /// The lines of a stream come as an array.
    pub body: Value,
}

impl Answer {
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{self:?}");
        self.body
    }

    pub fn error(&self) -> (u16, &str) {
        (self.status, self.body["error"]["code"].as_str().unwrap_or_default())
    }

    pub fn says(&self, words: &str) -> bool {
        self.body["error"]["message"].as_str().is_some_and(|message| message.contains(words))
    }
}

impl Api {
    pub fn start(args: &[&str]) -> Self {
        let sim = Simulator::start(Path::new(BINARY), "vercel", args).unwrap();
        Self { sim, http: Client::builder().no_proxy().tls_certs_only([]).build().unwrap() }
    }

    pub fn light() -> Self {
        Self::start(&["--light"])
    }

    /// Without a key, a team or a project.
    pub fn bare(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, format!("{}{path}", self.url()))
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.bare(method, path).bearer_auth("key").query(&[("teamId", "t"), ("projectId", "p")])
    }

    pub async fn get(&self, path: &str) -> Answer {
        send(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Answer {
        send(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn delete(&self, path: &str) -> Answer {
        send(self.request(Method::DELETE, path)).await
    }

    pub fn creation(&self, name: &str, mut config: Value) -> RequestBuilder {
        config["projectId"] = "p".into();
        config["name"] = name.into();
        self.request(Method::POST, "/v3/sandboxes").json(&config)
    }

    pub async fn create(&self, name: &str, config: Value) -> Answer {
        send(self.creation(name, config)).await
    }

    pub async fn fork(&self, source: &str, config: Value) -> Answer {
        self.post(&format!("/v2/sandboxes/{source}/fork"), config).await
    }

    pub async fn resume(&self, name: &str) -> Answer {
        self.get(&format!("/v2/sandboxes/{name}?resume=true")).await
    }

    pub async fn vm(&self, name: &str) -> VmView {
        self.vms().await.unwrap().into_iter().find(|vm| vm.name == name).unwrap()
    }

    /// The path of a route under the sandbox's latest session.
    pub async fn session(&self, name: &str, route: &str) -> String {
        format!("/v2/sandboxes/sessions/{}{route}", self.vm(name).await.session)
    }

    pub async fn tell(&self, name: &str, route: &str, body: Value) -> Answer {
        self.post(&self.session(name, route).await, body).await
    }

    /// Returns once it has stopped.
    pub async fn stop(&self, name: &str) -> VmView {
        self.tell(name, "/stop", json!({})).await.ok();
        self.stopped(name).await
    }

    pub async fn stopped(&self, name: &str) -> VmView {
        until(async || self.vm(name).await.state == VmState::Stopped).await;
        self.vm(name).await
    }

    /// Waits for a command, and gives its exit code and all its output.
    pub async fn run(&self, name: &str, mut command: Value) -> (i64, String) {
        command["wait"] = true.into();
        command["logs"] = true.into();
        let records = self.tell(name, "/cmd", command).await.ok();
        let records = records.as_array().unwrap();
        let code = records.last().unwrap()["command"]["exitCode"].as_i64().unwrap();
        (code, records.iter().filter_map(|record| record["data"].as_str()).collect())
    }

    pub async fn shell(&self, name: &str, script: &str) -> String {
        let (code, output) = self.run(name, json!({"command": "sh", "args": ["-c", script]})).await;
        assert_eq!(code, 0, "{output}");
        output
    }

    pub async fn upload(&self, name: &str, path: &str, content: &[u8]) -> Answer {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o755);
        let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::none()));
        archive.append_data(&mut header, path.trim_start_matches('/'), content).unwrap();
        let request = self.request(Method::POST, &self.session(name, "/fs/write").await);
        let request = request.header("content-type", "application/gzip").header("x-cwd", "/");
        send(request.body(archive.into_inner().unwrap().finish().unwrap())).await
    }
}

pub async fn send(request: RequestBuilder) -> Answer {
    let response = request.send().await.unwrap();
    let status = response.status().as_u16();
    let stream =
        response.headers().get("content-type").is_some_and(|t| t == "application/x-ndjson");
    let text = response.text().await.unwrap();
    let parse = |text| serde_json::from_str(text).unwrap_or(Value::Null);
    Answer { status, body: if stream { text.lines().map(parse).collect() } else { parse(&text) } }
}

pub async fn until(mut holds: impl AsyncFnMut() -> bool) {
    let wait = async {
        while !holds().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect("the condition never held");
}
