DOTNET_CLI_TELEMETRY_OPTOUT=1 dotnet build --configuration Release --output out --disable-build-servers >&2
dotnet --list-runtimes | awk '/NETCore/ { print $2 }'
