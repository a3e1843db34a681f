//! The same program, under the name that makes it `kubectl elbowroom`.

fn main() -> std::process::ExitCode {
    elbowroom::run(std::env::args_os())
}
