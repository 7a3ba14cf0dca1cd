#!/bin/sh
# Writes the Python stubs. Usage: generate.sh PYTHON OUTPUT, with grpcio-tools installed in PYTHON.
set -eu
protoc="$1 -m grpc_tools.protoc -Iprotos"
v1=protos/separatrix/v1
$protoc --python_out="$2" --pyi_out="$2" $v1/*.proto
$protoc --grpc_python_out="$2" $v1/training.proto $v1/prediction.proto $v1/registry.proto
# The stubs hold no comments, and the parameters' comments are their help.
$protoc --include_source_info --descriptor_set_out="$2/separatrix/v1/descriptors.binpb" $v1/algorithms.proto
