use std::path::Path;
use std::time::Duration;

use sandyard_sim::Simulator;
use tokio::process::Command;

/// Runs the vendor's script in `sdk/`, which has to leave no VM behind.
async fn drive(vendor: &str) {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("sdk");
    assert!(folder.join("node_modules").exists(), "run `npm ci` in {}", folder.display());
    let binary = Path::new(env!("CARGO_BIN_EXE_sandyard-sim"));
    let sim = Simulator::start(binary, vendor, &["--stop-delay", "100ms"]).unwrap();

    let mut node = Command::new("node");
    node.arg(folder.join(format!("{vendor}.js"))).kill_on_drop(true);
    node.env("SIM_ORIGIN", sim.url()).env("VERCEL_TELEMETRY_DISABLED", "1");
    let output = tokio::time::timeout(Duration::from_mins(3), node.output()).await.unwrap();
    let output = output.expect("this test needs Node.js 26 or later");

    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(!sim.calls().await.unwrap().is_empty());
    assert_eq!(sim.vms().await.unwrap(), []);
}

#[tokio::test]
async fn blaxels_own_sdk_drives_real_guests() {
    drive("blaxel").await;
}

#[tokio::test]
async fn e2bs_own_sdk_drives_real_guests() {
    drive("e2b").await;
}

#[tokio::test]
async fn vercels_own_sdk_drives_real_guests() {
    drive("vercel").await;
}

#[tokio::test]
async fn boxcomputes_own_sdk_drives_real_guests() {
    let python = Path::new(env!("CARGO_TARGET_TMPDIR")).join("backend-python/bin/python");
    assert!(python.exists(), "there is no {}; use e2e/test", python.display());
    let sim =
        sandyard_sim::Simulator::start(crate::api::BINARY.as_ref(), "boxcompute", &[]).unwrap();
    sim.switch(|switches| switches.vm_quota = Some(1)).await.unwrap();

    let mut python = Command::new(python);
    python.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/sdk/drive_boxcompute.py")).kill_on_drop(true);
    // With no proxy among its variables.
    python.env_clear().env("SIM_ORIGIN", sim.url());
    let output = tokio::time::timeout(Duration::from_mins(3), python.output()).await;
    let output = output.unwrap().unwrap();

    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(!sim.calls().await.unwrap().is_empty());
    assert_eq!(sim.vms().await.unwrap(), []);
}
