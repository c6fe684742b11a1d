fn main() -> std::process::ExitCode {
    revenge::cli_main()
}
