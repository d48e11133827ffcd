use std::path::Path;
use std::time::Duration;

use tokio::process::Command;

use crate::api::Api;

#[tokio::test]
async fn vercels_own_sdk_drives_real_guests() {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("sdk");
    assert!(folder.join("node_modules").exists(), "run `npm ci` in {}", folder.display());
    let api = Api::start(&["--stop-delay", "100ms"]);

    let mut node = Command::new("node");
    node.arg(folder.join("vercel.js")).kill_on_drop(true);
    node.env("SIM_ORIGIN", api.url()).env("VERCEL_TELEMETRY_DISABLED", "1");
    let output = tokio::time::timeout(Duration::from_mins(3), node.output()).await.unwrap();
    let output = output.expect("this test needs Node.js 20 or later");

    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(!api.calls().await.unwrap().is_empty());
    assert_eq!(api.vms().await.unwrap(), []);
}
