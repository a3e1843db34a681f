//! The terminal.

mod certs;
mod check;

use std::ffi::OsString;
use std::io::{BufWriter, Write};
use std::process::ExitCode;

use clap::Parser;

use crate::policy::finding::printable;
use crate::webhook::server::{self, ServeOptions};

/// Finds, repairs and rejects Kubernetes rollouts that would deadlock
#[derive(Parser)]
#[command(name = "elbowroom", version)]
enum Command {
    /// Run the admission webhook
    Serve(ServeOptions),
    /// Judge manifests before they reach the cluster
    Check(check::CheckOptions),
    /// Write a CA and a serving certificate
    Certs(certs::CertsOptions),
}

pub fn run(arguments: impl IntoIterator<Item = OsString>) -> ExitCode {
    let mut out = BufWriter::new(std::io::stdout());
    let result = match Command::parse_from(arguments) {
        Command::Serve(options) => server::serve(options).map(|()| false),
        Command::Check(options) => check::run(options, &mut out),
        Command::Certs(options) => certs::run(options, &mut out).map(|()| false),
    };
    _ = out.flush();
    match result {
        Ok(failed) => ExitCode::from(u8::from(failed)),
        Err(error) => {
            eprintln!("error: {}", printable(&format!("{error:#}")));
            ExitCode::from(2)
        }
    }
}
