fn main() -> std::process::ExitCode {
    elbowroom::run(std::env::args_os())
}
