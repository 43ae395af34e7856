fn main() {
    println!("cargo::rerun-if-changed=src/custom/catch.cc");
    cc::Build::new().cpp(true).file("src/custom/catch.cc").compile("catch");
    // Some clients unload the library when they are done, while the pool's threads still wait in its code.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux" || system == "android") {
        println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");
    }
}
