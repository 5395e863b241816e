echo IMATH_VERSION_STRING | cc -E -P -include Imath/ImathConfig.h - | tail -n 1 | tr -d '"'
