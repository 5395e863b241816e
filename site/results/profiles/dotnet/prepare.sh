dotnet build --configuration Release --output out --disable-build-servers >&2
dotnet --list-runtimes | awk '/NETCore/ { print $2 }'
