# Everything that CI runs on Kubernetes 1.34, but for the demo
ci: lint test e2e

# rustfmt, clippy, cargo-deny, ShellCheck and actionlint
lint:
    cargo fmt --check
    cargo fmt --check --manifest-path fuzz/Cargo.toml
    cargo clippy --locked --all-targets -- -D warnings
    @# --all-targets leaves out a target with `test = false`, even one that is named beside it.
    cargo clippy --locked --test e2e --test kubelets -- -D warnings
    cargo clippy --locked --manifest-path fuzz/Cargo.toml --target-dir target --no-default-features -- -D warnings
    cargo deny --locked check licenses bans sources
    shellcheck .ci/run .github/package-release
    actionlint .github/workflows/release.yaml

# The tests that need no control plane
test:
    cargo test --locked

# The tests on a real control plane. KUBE_VERSION=1.31.4 picks another version
e2e *filter:
    RUST_TEST_THREADS="${RUST_TEST_THREADS:-4}" cargo test --locked --test e2e -- {{ filter }}

# Those of them that meet what differs between versions: scheduling, defaults, field ownership, watches and the manifests
e2e-version-dependent: (e2e "agreement:: differential:: install:: spread:: workloads:: faults:: landings:: keeping::")

# The image under real kubelets, on a disposable cluster whose nodes have it. See docs/development.md
e2e-kubelets kubeconfig image="localhost/elbowroom:0.1.0":
    DISPOSABLE_KUBECONFIG={{ quote(absolute_path(kubeconfig)) }} TEST_IMAGE={{ quote(image) }} cargo test --locked --test kubelets -- --test-threads=1 --nocapture

# Compare the engine with a real control plane on random cases
differential cases="300" seed="3000":
    CASES={{ cases }} SEED={{ seed }} PLANES=4 cargo test --locked --test e2e -- differential --nocapture
    CASES=$(({{ cases }} / 3)) SEED={{ seed }} PLANES=4 SORT=devices cargo test --locked --test e2e -- differential --nocapture
    CASES=$(({{ cases }} / 3)) SEED={{ seed }} PLANES=4 SORT=capacity cargo test --locked --test e2e -- differential --nocapture
    CLUSTERS=$(({{ cases }} / 3)) SEED={{ seed }} PLANES=4 cargo test --locked --test e2e -- random_rehearsals --nocapture
    SIZES=$(({{ cases }} * 7 / 30)) SEED={{ seed }} PLANES=4 cargo test --locked --test e2e -- random_sizes --nocapture
    PREEMPTIONS=$(({{ cases }} * 2 / 3)) SEED={{ seed }} PLANES=4 cargo test --locked --test e2e -- random_preemptions --nocapture
    EVERY=1 PLANES=4 cargo test --locked --test e2e -- what_it_names --nocapture
    LANDINGS=$(({{ cases }} / 3)) SEED={{ seed }} cargo test --locked --test e2e -- random_landings --nocapture

# The server's latency and memory. Parts: busy, latency, memory, tenant, landing, audit, scale, why, size, watch, keep, real, confirm
bench *parts:
    cargo bench --locked --bench server -- {{ parts }}

# The engine alone, with criterion
bench-engine *filter:
    cargo bench --locked --bench engine -- {{ filter }}

# Fuzz `review` or `quantity`. It needs cargo-fuzz
fuzz target seconds="600":
    mkdir -p fuzz/corpus/{{ target }}
    cargo fuzz run --sanitizer none --codegen-units 16 {{ target }} fuzz/corpus/{{ target }} fuzz/seeds/{{ target }} -- -max_total_time={{ seconds }}

# Copy the alerts into the chart, and render the plain manifests from it
manifests:
    cp examples/alerts.yaml webhook-manifests/chart/files/alerts.yaml
    echo '# Generated from chart/ by `just manifests`. Change the chart, or patch this with kustomize.' > webhook-manifests/elbowroom.yaml
    helm template elbowroom webhook-manifests/chart --namespace elbowroom >> webhook-manifests/elbowroom.yaml
