//! Refuses an install that is unfit for VMs. With the `web` feature, also installs the web
//! terminal's pinned packages and compresses its files.

use std::env;
use std::path::Path;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    refuse_a_dynamic_install();
    #[cfg(feature = "web")]
    web::bundle().expect("cannot bundle the web terminal, which takes npm");
}

/// `cargo install --git` cannot use `cargo build-agent`. Left alone, it would put an agent that
/// needs this machine's libc just where the operator looks for one.
fn refuse_a_dynamic_install() {
    // Cargo leaves this file in the checkouts that it makes.
    let is_install = Path::new("../../.cargo-ok").exists();
    let is_static = env::var("CARGO_CFG_TARGET_FEATURE").is_ok_and(|it| it.contains("crt-static"));
    if is_install && !is_static {
        println!(
            "cargo::error=the agent must be static to run in any image. Install it with: \
             RUSTFLAGS='-C target-feature=+crt-static' cargo install --locked --git URL \
             --target host-tuple --profile agent --features web sandyard-agent"
        );
    }
}

#[cfg(feature = "web")]
mod web {
    use std::error::Error;
    use std::fs::{self, File};
    use std::path::{Path, PathBuf};
    use std::process::Command;
    use std::{env, io};

    use flate2::Compression;
    use flate2::write::GzEncoder;

    const MANIFESTS: [&str; 2] = ["package.json", "package-lock.json"];
    const OWN: [&str; 3] = ["page.html", "page.css", "page.js"];
    const INSTALLED: [&str; 3] = [
        "node_modules/@xterm/xterm/css/xterm.css",
        "node_modules/@xterm/xterm/lib/xterm.mjs",
        "node_modules/@xterm/addon-fit/lib/addon-fit.mjs",
    ];

    pub fn bundle() -> Result<(), Box<dyn Error>> {
        let out = PathBuf::from(env::var("OUT_DIR")?);
        for name in MANIFESTS.into_iter().chain(OWN) {
            println!("cargo::rerun-if-changed=web/{name}");
            fs::copy(Path::new("web").join(name), out.join(name))?;
        }
        let mut npm = Command::new("npm");
        npm.args(["ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund"]);
        if !npm.current_dir(&out).status()?.success() {
            return Err("npm ci failed".into());
        }
        for path in OWN.into_iter().chain(INSTALLED) {
            let name = path.rsplit('/').next().unwrap_or(path);
            let target = File::create(out.join(format!("{name}.gz")))?;
            let mut encoder = GzEncoder::new(target, Compression::best());
            io::copy(&mut File::open(out.join(path))?, &mut encoder)?;
            encoder.finish()?;
        }
        Ok(())
    }
}
