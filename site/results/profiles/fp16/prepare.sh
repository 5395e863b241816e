# Debian's libfp16-dev. The library has no releases, so its version is a date and a commit.
cp -r /usr/include/fp16.h /usr/include/fp16 .
dpkg-query --show --showformat '${Version}' libfp16-dev | sed 's/.*git//; s/-.*//'
