"""What the adapters read from the protos' descriptors."""

from functools import cache
from importlib.resources import files
from typing import Any

from google.protobuf.descriptor_pb2 import FileDescriptorSet

from separatrix.v1 import monitoring_pb2, prediction_pb2, registry_pb2, training_pb2

SERVICES = [
    service
    for module in (training_pb2, prediction_pb2, registry_pb2, monitoring_pb2)
    for service in module.DESCRIPTOR.services_by_name.values()
]
RPCS = [method for service in SERVICES for method in service.methods]


def path_of(method: Any) -> str:
    """An RPC's path, which is the same in gRPC and over HTTP."""
    return f"/{method.containing_service.full_name}/{method.name}"


def is_unary(method: Any) -> bool:
    return not (method.client_streaming or method.server_streaming)


def is_map(field: Any) -> bool:
    return bool(field.message_type and field.message_type.GetOptions().map_entry)


def value_field(field: Any) -> Any:
    """The field of a map's values. Any other field is its own."""
    return field.message_type.fields_by_name["value"] if is_map(field) else field


def is_well_known(message: Any) -> bool:
    """Whether it is a Timestamp, a Struct or the like, which have JSON forms of their own."""
    return bool(message.file.package == "google.protobuf")


@cache
def proto_comments() -> dict[str, str]:
    """The comment on each service, RPC, message, field and enum value, by its full name.

    The stubs lack them, so they are read from the descriptor set that is stored beside those.
    """
    stored = files("separatrix.v1").joinpath("descriptors.binpb").read_bytes()
    comments = {}
    for file in FileDescriptorSet.FromString(stored).file:
        for location in file.source_code_info.location:
            # A path alternates field numbers and indices: (4, 2, 2, 0) is message 2, field 0.
            if location.leading_comments and len(location.path) % 2 == 0:
                node: Any = file
                names = [file.package]
                for number, index in zip(location.path[::2], location.path[1::2], strict=True):
                    node = getattr(node, node.DESCRIPTOR.fields_by_number[number].name)[index]
                    names.append(node.name)
                text = location.leading_comments.partition("buf:lint")[0]
                comments[".".join(names)] = " ".join(text.split())
    return comments
