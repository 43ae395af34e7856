fn main() {
    // Some clients unload the library when they are done, while the pool's threads still wait in its code.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux" || system == "android") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
