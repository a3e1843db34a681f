//! The terminal.

mod audit;
mod certs;
mod check;
mod described;
mod fix;
mod inputs;
mod origin;
mod output;
mod place;
mod progress;
mod rehearsals;
mod selector;
mod size;
mod snapshot;
mod why;

use std::ffi::OsString;
use std::io::{BufWriter, ErrorKind, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use crate::findings::finding::printable;
use crate::webhook::server::{self, ServeOptions};

/// Finds, repairs and rejects Kubernetes rollouts that would deadlock
#[derive(Parser)]
#[command(
    name = "elbowroom",
    version,
    after_help = "Examples:
  elbowroom check -f deploy.yaml
  elbowroom why deployment/web -n shop
  elbowroom audit --without-zone eu-west-1a
  elbowroom snapshot > cluster.json"
)]
enum Command {
    /// Run the admission webhook
    #[command(after_help = "Examples:
  elbowroom serve --tls-secret elbowroom/elbowroom-tls
  elbowroom certs && elbowroom serve --snapshot cluster.json --listen 127.0.0.1:8443")]
    Serve(ServeOptions),

    /// Judge manifests before they reach the cluster
    #[command(after_help = "Examples:
  elbowroom check -f deploy.yaml --explain
  elbowroom check -f deploy.yaml --landing --by karpenter.sh/capacity-type
  helm template ./chart | elbowroom check -f - --nodes 3 --zones 3
  elbowroom check -k overlays/prod
  elbowroom check -f manifests/ --snapshot cluster.json -o sarif

Exit status: 0; 1 if a workload stalls as written or was not judged (see --fail-on); 2 for bad input.")]
    Check(check::CheckOptions),

    /// Write the rules that put a workload's replicas where you want them
    #[command(after_help = "Examples:
  elbowroom place -f deploy.yaml --one-per node --even-over zone
  elbowroom place -f deploy.yaml --prefer capacity=spot --at-least 1:capacity=on-demand --in-place

Exit status: 0; 1 if the wish cannot be met; 2 for bad input.")]
    Place(place::PlaceOptions),

    /// Judge what already runs, worst first. It only reads
    #[command(after_help = "Examples:
  elbowroom audit
  elbowroom audit --without-node node-7 --without-node node-8
  elbowroom audit --each-node --each-zone
  elbowroom audit --replace-nodes pool=blue --surge 2

Exit status: 0; 1 if a workload stalls or a rehearsal would hang or was not judged; 2 for bad input.")]
    Audit(audit::AuditOptions),

    /// Say why a pod or a workload is stuck, who is in its way, and what would get it out
    #[command(after_help = "Examples:
  elbowroom why web-7d9c-x2x4q -n shop
  elbowroom why statefulset/db -n shop -o json

Exit status: 0 if it runs or only waits its turn; 1 if it is stuck; 2 if it does not exist.")]
    Why(why::WhyOptions),

    /// Say how many nodes a pool takes to run, to roll, and to survive a loss, and which can go. It only reads
    #[command(after_help = "Examples:
  elbowroom size --pool pool=blue
  elbowroom size --pool pool=blue --node-room cpu=8 memory=32Gi --survive zone --at-peak
  helm template ./chart | elbowroom size -f - --node-room cpu=4 memory=16Gi

Exit status: 0; 1 if no count will do; 2 for bad input.")]
    Size(size::SizeOptions),

    /// Print what the engine needs of a cluster, without environment values, commands or images. Keep it private
    #[command(after_help = "Examples:
  elbowroom snapshot --context production > cluster.json")]
    Snapshot(origin::Origin),

    /// Write a CA and a serving certificate
    #[command(after_help = "Examples:
  elbowroom certs --name webhook.example.test --name 127.0.0.1")]
    Certs(certs::CertsOptions),

    /// Print a shell's completions
    #[command(after_help = "Examples:
  source <(elbowroom completions bash)")]
    Completions { shell: clap_complete::Shell },
}

pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let mut out = BufWriter::new(UntilClosed(std::io::stdout()));
    let has_failed = match Command::parse_from(arguments) {
        Command::Serve(options) => server::serve(options).map(|()| false),
        Command::Check(options) => check::run(options, &mut out),
        Command::Place(options) => place::run(options, &mut out),
        Command::Audit(options) => audit::run(options, &mut out),
        Command::Why(options) => why::run(options, &mut out),
        Command::Size(options) => size::run(options, &mut out),
        Command::Snapshot(origin) => snapshot::run(&origin, &mut out).map(|()| false),
        Command::Certs(options) => certs::run(options, &mut out).map(|()| false),
        Command::Completions { shell } => {
            clap_complete::generate(shell, &mut Command::command(), "elbowroom", &mut out);
            Ok(false)
        }
    };
    match has_failed.and_then(|has_failed| Ok(out.flush().map(|()| has_failed)?)) {
        Ok(has_failed) => ExitCode::from(u8::from(has_failed)),
        Err(error) => {
            tell("error", &format!("{error:#}"));
            ExitCode::from(2)
        }
    }
}

fn tell(what: &str, text: &str) {
    _ = writeln!(std::io::stderr(), "{what}: {}", printable(text));
}

/// A reader that has seen enough, such as `head`, changes neither the exit status nor what is said.
struct UntilClosed(std::io::Stdout);

impl Write for UntilClosed {
    fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
        self.0
            .write(bytes)
            .or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(bytes.len()) } else { Err(error) })
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.0.flush().or_else(|error| if error.kind() == ErrorKind::BrokenPipe { Ok(()) } else { Err(error) })
    }
}
