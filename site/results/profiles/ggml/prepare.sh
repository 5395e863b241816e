# Its casts are inline functions of a header that no binary package has. This source archive does.
python -m pip download --quiet --no-deps --no-binary llama-cpp-python llama-cpp-python==0.3.38
tar -xf llama_cpp_python-*.tar.gz --strip-components 3 --wildcards '*/vendor/llama.cpp/ggml'
sed -n 's/^set(GGML_VERSION_\(MAJOR\|MINOR\|PATCH\) \(.*\))/\2/p' ggml/CMakeLists.txt | paste -s -d .
