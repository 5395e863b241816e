# Debian's qemu-user, gcc-aarch64-linux-gnu and libc6-dev-arm64-cross.
aarch64-linux-gnu-gcc -O2 -static -march=armv8.6-a+fp16 glue.c -o glue
qemu-aarch64 --version | awk 'NR == 1 { print "QEMU", $3 }'
