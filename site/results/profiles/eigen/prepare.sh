echo EIGEN_VERSION_STRING | c++ -E -P -x c++ -include eigen3/Eigen/Version - | grep -o '[0-9.]*'
