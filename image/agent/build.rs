//! With the `web` feature, installs the web terminal's pinned packages and compresses its files.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    #[cfg(feature = "web")]
    web::bundle().expect("cannot bundle the web terminal, which takes npm");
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
