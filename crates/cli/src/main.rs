use std::process::ExitCode;

fn main() -> ExitCode {
    sardonyx_cli::main(std::env::args_os()).into()
}
