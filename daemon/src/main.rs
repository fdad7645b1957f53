fn main() -> std::process::ExitCode {
    penstock::cli::run(std::env::args_os().collect())
}
