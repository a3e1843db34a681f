//! Makes `kubectl elbowroom` work, by running the `elbowroom` that is installed beside it.

use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

fn main() -> ExitCode {
    let program = std::env::current_exe().unwrap_or_default().with_file_name("elbowroom");
    let error = Command::new(&program).arg0("kubectl elbowroom").args(std::env::args_os().skip(1)).exec();
    eprintln!("error: cannot run {}: {error}", program.display());
    ExitCode::from(2)
}
