#!/usr/bin/env bash
# Rebuilds the generated files of this directory. It needs protoc.
set -euo pipefail
cd "$(dirname "$0")"
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
go build -o "$tools" google.golang.org/protobuf/cmd/protoc-gen-go
GOBIN=$tools go install google.golang.org/grpc/cmd/protoc-gen-go-grpc@v1.6.2
PATH=$tools:$PATH protoc --go_out=paths=source_relative:. --go-grpc_out=paths=source_relative:. driver.proto
