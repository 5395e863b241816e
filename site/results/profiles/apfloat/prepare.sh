c++ -O2 glue.cpp -o glue $(llvm-config --libs)
llvm-config --version
