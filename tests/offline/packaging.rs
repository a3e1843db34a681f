//! What a release offers for download.

use std::process::Command;

use crate::support::control_plane::Output;
use crate::support::{in_repository, items, read_yaml, text};

#[test]
fn the_krew_manifest_leads_to_each_platform_s_program() {
    let folder = tempfile::tempdir().unwrap();
    let platforms = ["darwin-arm64", "linux-amd64"];
    for platform in platforms {
        let build = folder.path().join("builds").join(platform);
        std::fs::create_dir_all(&build).unwrap();
        std::fs::write(build.join("elbowroom"), format!("#!/bin/sh\necho {platform}\n")).unwrap();
        std::fs::copy(in_repository("LICENSE"), build.join("LICENSE")).unwrap();
    }
    let run = |command: &mut Command| Output::of(command.current_dir(folder.path()), b"").succeeded().stdout;
    let shell = |script: &str| run(Command::new("sh").args(["-ec", script]));
    let arguments = ["v1.2.3", "https://example.com/elbowroom", "builds", "out"];
    run(Command::new(in_repository(".github/package-release")).args(arguments));

    let manifest = read_yaml(folder.path().join("out/elbowroom.yaml")).remove(0);
    assert_eq!(manifest["spec"]["version"], "v1.2.3");
    let mut sums = String::new();
    for (offer, platform) in items(&manifest["spec"]["platforms"]).zip(platforms) {
        let labels = &offer["selector"]["matchLabels"];
        assert_eq!(format!("{}-{}", text(&labels["os"]), text(&labels["arch"])), platform);
        let archive = text(&offer["uri"]).strip_prefix("https://example.com/elbowroom/releases/download/v1.2.3/");
        let (archive, program) = (archive.unwrap(), text(&offer["bin"]));
        assert_eq!(shell(&format!("tar -xzf out/{archive}; test -s LICENSE; ./{program}")).trim(), platform);
        sums += &format!("{}  {archive}\n", text(&offer["sha256"]));
    }
    assert_eq!(shell("cat out/SHA256SUMS"), sums);
    assert_eq!(shell("cd out; sha256sum --check SHA256SUMS").lines().count(), platforms.len());
}
