//! Linker flags that keep the binary, and so an idle server, small.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    // Both need lld, which Rust uses for this target.
    if std::env::var("TARGET").is_ok_and(|target| target == "x86_64-unknown-linux-gnu") {
        // Start-up reads every relocation, and packed ones are a fiftieth of the size. Needs glibc 2.36.
        println!("cargo::rustc-link-arg-bins=-Wl,-z,pack-relative-relocs");
        // Code for errors and panics goes apart from the code that runs.
        println!("cargo::rustc-link-arg-bins=-Wl,-z,keep-text-section-prefix");
    }
}
