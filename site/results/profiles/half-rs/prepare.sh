cargo build --quiet --release
cp target/release/glue .
cargo pkgid half | sed 's/.*@//'
