//! Kustomizations are rendered. A patch is no workload, however whole it looks.

use std::path::Path;

use serde_json::{Value, json};

use crate::beside_kubectl;
use crate::support::control_plane::Output;
use crate::support::objects::*;
use crate::support::{items, programs};

fn write(folder: &Path, name: &str, content: &Value) {
    std::fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
    std::fs::write(folder.join(name), content.to_string()).unwrap();
}

fn read(folder: &Path, name: &str) -> Value {
    serde_json::from_slice(&std::fs::read(folder.join(name)).unwrap()).unwrap()
}

fn repository(base: &Value, overlay: Value, patch: &Value) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    write(folder.path(), "base/kustomization.yaml", &json!({"resources": ["web.yaml"]}));
    write(folder.path(), "base/web.yaml", base);
    write(folder.path(), "prod/kustomization.yaml", &overlay.with(json!({"resources": ["../base"]})));
    write(folder.path(), "prod/patches/web.yaml", patch);
    folder
}

fn fix(path: &Path) -> Output {
    Output::of(beside_kubectl().args("check --fix --nodes 3 -o json -f".split(' ')).arg(path), b"")
}

fn recreating(workload: Value) -> Value {
    workload.spec(json!({"strategy": {"type": "Recreate"}}))
}

#[test]
fn a_patch_is_neither_judged_nor_edited() {
    for overlay in [
        json!({"patches": [{"path": "patches/web.yaml"}]}),
        json!({"patches": [{"path": "./patches/../patches/web.yaml", "target": {"kind": "Deployment"}}]}),
        json!({"patchesStrategicMerge": ["patches/web.yaml"]}),
    ] {
        for patch in [classic(), classic().spec(json!({"selector": null}))] {
            let folder = repository(&recreating(classic()), overlay.clone(), &patch);
            let output = fix(folder.path()).succeeded();
            assert_eq!(items(&output.json()["workloads"]).count(), 1);
            assert!(output.stderr.contains("patches/web.yaml: this is a kustomize patch"), "{output:?}");

            let alone = fix(&folder.path().join("prod/patches/web.yaml"));
            assert!(alone.code == Some(2) && alone.stderr.contains("check -k"), "{alone:?}");
            assert_eq!(read(folder.path(), "prod/patches/web.yaml"), patch);
        }
    }
}

#[test]
fn a_base_is_edited_only_if_no_overlay_can_clash_with_that() {
    let named = object("apps/v1", "Deployment", "web");
    let by_file = json!({"patches": [{"path": "patches/web.yaml"}]});
    let operation = json!([{"op": "add", "path": "/spec/strategy", "value": {"type": "Recreate"}}]).to_string();
    let with_a_label = named.clone().labelled("tier", "prod");
    for (overlay, patch, is_edited) in [
        (by_file.clone(), recreating(named.clone()), false),
        (
            json!({"patches": [{"path": "patches/web.yaml", "target": {"name": "api"}}]}),
            recreating(named.clone()),
            true,
        ),
        (by_file, with_a_label, true),
        (json!({"patches": [{"patch": operation, "target": {"name": "w.*"}}]}), json!({}), false),
        (json!({"replicas": [{"name": "web", "count": 1}]}), json!({}), false),
    ] {
        let folder = repository(&classic(), overlay.clone(), &patch);
        let output = fix(folder.path());
        assert_eq!(read(folder.path(), "base/web.yaml") != classic(), is_edited, "{overlay}: {output:?}");
        assert_eq!(output.stderr.contains("prod/kustomization.yaml patches its"), !is_edited, "{output:?}");
        // Each overlay is sound as it is rendered.
        assert_eq!(output.code, Some(0));
    }
}

#[test]
fn without_its_kustomization_a_patch_is_known_by_its_shape() {
    for patch in [classic().pod(json!({"$patch": "replace"})), classic().container(json!({"image": null}))] {
        let folder = tempfile::tempdir().unwrap();
        write(folder.path(), "web.yaml", &patch);
        let output = fix(folder.path());
        assert!(output.code != Some(0) && output.stderr.contains(" patch"), "{output:?}");
        assert_eq!(read(folder.path(), "web.yaml"), patch);
    }
}

/// A base, two overlays of which one asks for too much, a component, and a file that none names.
fn with_overlays() -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let replicas = |count: u32| json!([{"name": "web", "count": count}]);
    for (name, content) in [
        ("base/kustomization.yaml", json!({"resources": ["web.yaml"]})),
        ("base/web.yaml", deployment("web", 9).apart(HOST).unavailable(0)),
        (
            "overlays/dev/kustomization.yaml",
            json!({"resources": ["../../base", "quota.yaml"], "replicas": replicas(1), "components": ["../../tier"]}),
        ),
        ("overlays/dev/quota.yaml", quota(json!({"pods": "2"}))),
        (
            "overlays/prod/Kustomization",
            json!({"resources": ["../../base"], "replicas": replicas(3), "namePrefix": "prod-"}),
        ),
        (
            "tier/kustomization.yaml",
            json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component", "commonAnnotations": {"tier": "low"}}),
        ),
        ("unused/kustomization.yaml", json!({"apiVersion": "kustomize.config.k8s.io/v1alpha1", "kind": "Component"})),
        ("tools/debug.yaml", deployment("debug", 1)),
        ("cluster", list(&nodes(3, 0))),
    ] {
        write(folder.path(), name, &content);
    }
    folder
}

fn check_in(folder: &Path, arguments: &str) -> Output {
    Output::of(
        beside_kubectl().current_dir(folder).args(format!("check --snapshot cluster {arguments}").split(' ')),
        b"",
    )
}

#[test]
fn a_folder_is_read_through_its_outermost_kustomizations_each_by_itself() {
    let folder = with_overlays();
    let output = check_in(folder.path(), "-f . -o json");
    let told = |it: &Value| json!([it["name"], it["overlay"], it["apply"], it["nextRollout"]]);
    let expected = json!([
        ["debug", null, "completes", "completes"],
        ["web", "./overlays/dev", "completes", "completes"],
        ["prod-web", "./overlays/prod", "completes", "stalls"],
    ]);
    assert_eq!((items(&output.json()["workloads"]).map(told).collect(), output.code), (expected, Some(1)));
    assert_eq!(check_in(folder.path(), "-k overlays/dev").code, Some(0));
    assert_eq!(check_in(folder.path(), "-k overlays/dev -k base").code, Some(1));
    let sarif = check_in(folder.path(), "-k overlays/prod -o sarif").json();
    assert_eq!(
        sarif["runs"][0]["results"][0]["locations"][0]["physicalLocation"]["artifactLocation"]["uri"],
        "overlays/prod/Kustomization"
    );
}

#[test]
fn the_patch_that_is_printed_mends_the_overlay() {
    let folder = with_overlays();
    let printed = check_in(folder.path(), "-k overlays/prod").stdout;
    assert!(printed.starts_with("Deployment shop/prod-web in overlays/prod: "), "{printed}");
    let from_there = printed.lines().skip_while(|line| !line.ends_with(" patches:"));
    let snippet: Vec<_> = from_there.map_while(|line| line.strip_prefix("           ")).collect();
    let written = "resources: [../../base]\nreplicas: [{name: web, count: 3}]\nnamePrefix: prod-\n";
    std::fs::write(folder.path().join("overlays/prod/Kustomization"), written.to_owned() + &snippet.join("\n"))
        .unwrap();
    check_in(folder.path(), "-k overlays/prod").succeeded();
}

#[test]
fn what_cannot_be_rendered_is_an_error_that_says_why() {
    let folder = with_overlays();
    let is_refused =
        |output: Output, words: &str| assert!(output.code == Some(2) && output.stderr.contains(words), "{output:?}");
    let mut without_a_program = beside_kubectl();
    without_a_program.env("PATH", folder.path()).args(["check", "--nodes", "3", "--fix", "-f"]).arg(folder.path());
    is_refused(Output::of(&mut without_a_program, b""), "neither kubectl nor kustomize is on the PATH");
    is_refused(check_in(folder.path(), "-k tools"), "tools is no folder with a kustomization.yaml");
    is_refused(check_in(folder.path(), "-k base --fix"), "cannot be used with");
    write(folder.path(), "base/kustomization.yaml", &json!({"resources": ["gone.yaml"]}));
    is_refused(check_in(folder.path(), "-f overlays"), "gone.yaml");
    write(folder.path(), "base/kustomization.yaml", &json!({"resources": ["../overlays/dev", "../overlays/prod"]}));
    is_refused(check_in(folder.path(), "-f ."), "cycle");
}

#[test]
fn kustomize_stands_in_where_there_is_no_kubectl() {
    use std::os::unix::fs::PermissionsExt;
    let (folder, programs) = (with_overlays(), tempfile::tempdir().unwrap());
    let script = format!("[ \"$1\" = build ] && exec '{}' kustomize \"$2\"", programs::any_kubectl().display());
    std::fs::write(programs.path().join("script"), script).unwrap();
    // Written by another process, since a file that any thread here has open for writing cannot be run.
    let install = "{ echo '#!/bin/sh'; cat script; } > kustomize";
    Output::of(std::process::Command::new("sh").args(["-c", install]).current_dir(programs.path()), b"").succeeded();
    std::fs::set_permissions(programs.path().join("kustomize"), PermissionsExt::from_mode(0o755)).unwrap();
    let mut command = beside_kubectl();
    command.env("PATH", programs.path()).args(["check", "--nodes", "3", "-k"]).arg(folder.path().join("overlays/dev"));
    Output::of(&mut command, b"").succeeded();
}
