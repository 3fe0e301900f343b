fn main() -> std::process::ExitCode {
    rocount_top::main()
}
