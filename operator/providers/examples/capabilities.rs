//! Prints the manual's table of what each vendor can do. It makes no call.

use sandyard_providers::{Capabilities, Connection, Vendor};
use serde_json::json;

type Test = fn(&Capabilities) -> bool;

const ROWS: [(&str, Test); 10] = [
    ("Goldens and promotion", |can| can.snapshots),
    ("Regions", |can| can.regions),
    ("`sleepMode: Pause`", |can| can.pause),
    ("Pauses unless told to stop", |can| can.pauses_by_default),
    ("`wakeOnTraffic`", |can| can.wake_on_traffic),
    ("`egress`", |can| can.egress_lists),
    ("Brokered credentials", |can| can.brokering),
    ("Preview links, without the plugin's tunnel", |can| can.previews),
    ("An address that outlives a stop", |can| can.stable_url),
    ("Stops by itself if the operator is gone", |can| can.leases),
];

const INTRODUCTION: &str = "\
# Vendors

The same YAML works at each, so leaving one is an edit to `providerRef`. What a vendor cannot do is refused with the reason
`Unsupported`, never dropped. A Provider's `status.capabilities` says the same of its own.

Docker is tested on a real engine. **The hosted vendors have been tested only against [simulators](simulator.md), never live.**
Each one's page says what checked its simulator, and how to run the same tests in your account.

<!-- Generated from the code by e2e/generate. -->
";

pub fn page() -> String {
    let vendors = [
        ("Docker", "docker", json!({})),
        ("Vercel", "vercel", json!({"teamId": "team", "projectId": "project"})),
        ("E2B", "e2b", json!({})),
        ("Blaxel", "blaxel", json!({"workspace": "workspace"})),
        ("Runtime Cloud", "runtime", json!({})),
        ("BoxCompute", "boxcompute", json!({})),
    ];
    let columns = vendors.map(|(title, field, settings)| {
        let connection = Connection {
            installation: "manual".into(),
            endpoint: None,
            key: Some("key".into()),
            budget: Default::default(),
        };
        let vendor: Vendor = serde_json::from_value(json!({field: settings})).expect("it is valid");
        let provider = vendor.connect(connection).expect("it is valid");
        (format!("[{title}](providers/{field}.md)"), provider.capabilities())
    });
    let line = |first: &str, cell: &dyn Fn(&(String, Capabilities)) -> &str| {
        format!("| {first} | {} |\n", columns.iter().map(cell).collect::<Vec<_>>().join(" | "))
    };
    let rows = ROWS.map(|(name, has)| line(name, &|(_, can)| if has(can) { "yes" } else { "no" }));
    let head = line("", &|(title, _)| title) + &line("---", &|_| "---");
    format!("{INTRODUCTION}\n{head}{}", rows.concat())
}

#[cfg_attr(test, allow(dead_code))]
fn main() {
    print!("{}", page());
}
