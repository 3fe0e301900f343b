# Build it in a folder that holds the binary. docs/kubernetes.md has the commands.
FROM debian:12-slim
COPY rocount-top /usr/bin/rocount-top
ENTRYPOINT ["/usr/bin/rocount-top"]
