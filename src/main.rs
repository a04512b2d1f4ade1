fn main() -> std::process::ExitCode {
    rdmactl::run()
}
