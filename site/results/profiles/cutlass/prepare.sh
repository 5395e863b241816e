# It needs CUDA's headers, which come from PyPI.
ln -s "$(python -c 'import nvidia.cu13 as cuda; print(*cuda.__path__)')" cuda
echo CUTLASS_MAJOR CUTLASS_MINOR CUTLASS_PATCH | c++ -E -P -x c++ -include cutlass/version.h - | tail -n 1 | tr ' ' .
