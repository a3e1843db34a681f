//! Finds the upstream programs in `$KUBE_BIN` or on PATH, and else installs them from conda-forge under `target/`.

use std::path::PathBuf;
use std::process::Command;

use super::control_plane::PROGRAMS;
use super::in_repository;

fn on_path(name: &str) -> Option<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH")?).map(|folder| folder.join(name)).find(|path| path.is_file())
}

/// With `$KUBE_VERSION`, the control plane is that version's, whatever is on PATH.
pub fn find(name: &str) -> Result<PathBuf, String> {
    let version = std::env::var("KUBE_VERSION").ok();
    let (kubernetes, is_kubernetes) =
        (version.as_deref().unwrap_or("1.34.3"), name.starts_with("kube") || name == "etcd");
    if let Some(folder) = std::env::var_os("KUBE_BIN") {
        let path = PathBuf::from(folder).join(name);
        if path.is_file() || is_kubernetes {
            return path.is_file().then_some(path).ok_or(format!("{name} is not in $KUBE_BIN"));
        }
    }
    // A lone kubectl on PATH is seldom of the control plane's version.
    let path_has_the_control_plane = version.is_none() && PROGRAMS.into_iter().all(|name| on_path(name).is_some());
    if let Some(path) = on_path(name).filter(|_| path_has_the_control_plane || !is_kubernetes) {
        return Ok(path);
    }
    let (folder, packages) = match name {
        "helm" => (name.to_owned(), vec!["kubernetes-helm=4".to_owned()]),
        _ if !is_kubernetes => (name.to_owned(), vec![name.to_owned()]),
        _ => {
            let packages =
                [format!("kubernetes-server={kubernetes}"), format!("kubernetes-client={kubernetes}"), "etcd".into()];
            (format!("kubernetes-{kubernetes}"), packages.into())
        }
    };
    let missing = if is_kubernetes { "the control plane" } else { name };
    install(&folder, &packages)
        .map(|prefix| prefix.join("bin").join(name))
        .map_err(|why| format!("{missing} is not on PATH, and {why}"))
}

/// Of any version, to render kustomizations.
pub fn any_kubectl() -> PathBuf {
    on_path("kubectl").unwrap_or_else(|| find("kubectl").unwrap())
}

fn install(folder: &str, packages: &[String]) -> Result<PathBuf, String> {
    let programs = in_repository("target/programs");
    let (prefix, done) = (programs.join(folder), programs.join(format!("{folder}.installed")));
    std::fs::create_dir_all(&programs).map_err(|error| error.to_string())?;
    // Tests run side by side.
    let lock = std::fs::File::create(programs.join("lock")).map_err(|error| error.to_string())?;
    lock.lock().map_err(|error| error.to_string())?;
    if !done.exists() {
        let installer = ["micromamba", "mamba", "conda"].into_iter().find_map(on_path);
        let installer = installer.ok_or("there is no micromamba, mamba or conda to install it with")?;
        eprintln!("Installing {} under target/programs.", packages.join(" "));
        _ = std::fs::remove_dir_all(&prefix);
        let mut create = Command::new(installer);
        create
            .args(["create", "-y", "-q", "--override-channels", "-c", "conda-forge", "-p"])
            .arg(&prefix)
            .args(packages);
        let output = create.output().map_err(|error| error.to_string())?;
        if !output.status.success() {
            let complaint = String::from_utf8_lossy(&output.stderr);
            return Err(format!(
                "installing it failed: {}",
                complaint.lines().rfind(|line| !line.trim().is_empty()).unwrap_or_default()
            ));
        }
        std::fs::write(done, "").map_err(|error| error.to_string())?;
    }
    Ok(prefix)
}
